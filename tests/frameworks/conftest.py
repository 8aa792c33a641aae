import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from traingate.workflow.prepare import find_conda

ROOT = Path(__file__).parents[2]
# torchrun, TensorFlow, Paddle and mpirun listen on every interface, whatever address they are given.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
PREFIX = "import pathlib, sys; pathlib.Path('prefix').write_text(sys.prefix)"
OWN_TORCH = "import importlib.metadata as packages; print('torch==' + packages.version('torch'))"
TORCHRUN = '#!/bin/sh\nexec "$(dirname "$0")/python" -m torch.distributed.run "$@"\n'


class Frameworks:
    """Runs suites in one folder of results, so that each environment is built once."""

    def __init__(self, folder, results):
        self.folder, self.results = folder, results
        self.prefixes = {}

    def environment(self, name):
        """Has traingate build it, which is the only step that needs the network."""
        if name not in self.prefixes:
            if not find_conda():
                pytest.skip("needs micromamba, mamba or conda")
            run = {"conda": str(ROOT / "envs" / f"{name}.yaml"), "command": ["{{ python }}", "-c", PREFIX]}
            (self.folder / "build.yaml").write_text(json.dumps({"run": run}))
            self._traingate([], ["build.yaml"], "pass")
            (answer,) = self.results.glob("latest/cases/build/*/work/prefix")
            self.prefixes[name] = answer.read_text()
        return self.prefixes[name]

    def run(self, environment, suite, *arguments, verdict, env=None):
        self.environment(environment)
        if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"]).returncode:
            pytest.skip("needs a network namespace of its own: unshare and ip")
        return self._traingate(LOOPBACK_ONLY, [ROOT / "examples" / suite, *arguments], verdict, env)

    def _traingate(self, prefix, arguments, verdict, env=None):
        done = subprocess.run(
            [*prefix, sys.executable, "-m", "traingate", "run", "--results", self.results, *arguments],
            cwd=self.folder,
            env={**os.environ, **AS_ROOT, **(env or {})},
            capture_output=True,
            text=True,
        )
        assert done.returncode == (verdict != "pass"), done.stdout + done.stderr
        summary = json.loads((self.results / "latest/summary.json").read_text())
        assert summary["verdict"] == verdict, done.stdout + done.stderr
        return summary


@pytest.fixture(scope="session")
def frameworks(tmp_path_factory, pytestconfig):
    if "frameworks" not in pytestconfig.option.markexpr:
        pytest.skip("builds a conda environment; run it with -m frameworks")
    # Environments are large and slow to build, so they stay in pytest's cache.
    return Frameworks(tmp_path_factory.mktemp("frameworks"), pytestconfig.cache.mkdir("frameworks"))


@pytest.fixture
def examples():
    return ROOT / "examples"


@pytest.fixture
def checks():
    """The checks of a summary that have this verdict, by name."""

    def with_verdict(summary, verdict):
        everything = (check for suite in summary["suites"] for check in suite["checks"])
        return {check["name"]: check for check in everything if check["verdict"] == verdict}

    return with_verdict


@pytest.fixture
def planned(traingate):
    """The cases of each suite in `traingate plan --json`."""

    def plan(*arguments):
        done = traingate("plan", "--json", "--set", "max_ranks=1000", *arguments)
        assert done.returncode == 0, done.stderr
        return {suite["name"]: suite["cases"] for suite in json.loads(done.stdout)["suites"]}

    return plan


@pytest.fixture
def real_logs():
    if not (folder := os.environ.get("TRAINGATE_REAL_LOGS")):
        pytest.skip("set TRAINGATE_REAL_LOGS to a folder with lbann/, lbann_expected/ and tf_cnn_benchmarks/")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def python_with(trainer_python, pytestconfig):
    """Gives a Python that has these packages. It borrows PyTorch, so pip fetches no other build of it."""
    if "frameworks" not in pytestconfig.option.markexpr:
        pytest.skip("installs frameworks; run it with -m frameworks")

    pinned = subprocess.check_output([trainer_python, "-c", OWN_TORCH], text=True).strip()

    def python(packages):
        home = pytestconfig.cache.mkdir(packages.replace(" ", "+").replace("=", "-"))
        if not (home / "ready").exists():
            subprocess.run([trainer_python, "-m", "venv", "--clear", home], check=True)
            asked = [trainer_python, "-c", "import site; print(site.getsitepackages()[0])"]
            (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_bytes(
                subprocess.check_output(asked)
            )
            for words in packages.replace(" --no-deps", "\n--no-deps").splitlines():
                subprocess.run([home / "bin/pip", "install", "-q", pinned, *words.split()], check=True)
            (home / "bin/torchrun").write_text(TORCHRUN)
            (home / "bin/torchrun").chmod(0o755)
            (home / "ready").touch()
        return str(home / "bin/python")

    return python
