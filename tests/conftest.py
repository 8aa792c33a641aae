import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

import warm_start
from rank_budget import (  # noqa: F401 (hooks)
    limit,
    pytest_collection_modifyitems,
    pytest_runtest_protocol,
    pytest_xdist_auto_num_workers,
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["slurm_fixture"]

os.environ["TRAINGATE_MAX_RANKS"] = "6"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
# The tests' builds must not take on the identity of the CI job or allocation that runs them.
for name in list(os.environ):
    if name.startswith(("bamboo_", "GITHUB_", "GITLAB_", "CI_", "JENKINS_", "SLURM_JOB")):
        del os.environ[name]


class Traingate:
    """The real command, in a folder of the test's own."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, env=None, timeout=600):
        words = list(map(str, arguments))
        variables = os.environ | (limit() if words[:1] != ["plan"] else {}) | (env or {})
        if env:  # Python reads some variables only as it starts.
            options = {"capture_output": True, "text": True, "timeout": timeout}
            command = [sys.executable, "-m", "traingate", *words]
            done = subprocess.run(command, cwd=self.folder, env=variables, **options)
        else:
            done = warm_start.run(words, self.folder, variables, timeout)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def summary(self, build="latest"):
        return json.loads((self.folder / "results" / build / "summary.json").read_text())


@pytest.fixture(scope="session")
def trainer_python():
    installed = Path(__file__).parents[1] / ".venv/torch"
    own = str(installed / "bin/python") if (installed / "installed").exists() else None
    return os.environ.get("TRAINER_PYTHON") or own or pytest.skip("needs PyTorch: run scripts/setup-torch")


@pytest.fixture
def traingate(tmp_path):
    return Traingate(tmp_path)


@pytest.fixture(scope="module")
def module_traingate(tmp_path_factory):
    """For a build that several tests share."""
    return Traingate(tmp_path_factory.mktemp("shared"))


@pytest.fixture
def image(tmp_path):
    """For Apptainer: an empty folder into which the host's /usr is bound, so nothing is downloaded."""
    if not shutil.which("apptainer"):
        pytest.skip("needs Apptainer")
    image = tmp_path / "image"
    for name in ("usr", "etc", "proc", "sys", "dev", "tmp"):
        (image / name).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (image / name).symlink_to(f"usr/{name}")
    if subprocess.run(
        ["apptainer", "exec", "--userns", "--bind", "/usr", image, "/bin/true"], capture_output=True
    ).returncode:
        pytest.skip("Apptainer cannot run here")
    return image
