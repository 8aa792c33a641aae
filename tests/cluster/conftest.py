"""A workflow folder in which builds can be started, disturbed and inspected."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from xml.etree import ElementTree

import psutil
import pytest

from batch_systems import gridengine, lsf  # noqa: F401
from rank_budget import limit
from traingate import SNAKEFILE

# Every start is noted in marks/NAME. A case named slow* then waits until the file `go` exists.
TRAINER = """
echo $$ >>"$1/marks/$2"
case $2 in slow*) while [ ! -e "$1/go" ]; do sleep 0.1; done ;; esac
echo loss=1
"""


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.results = folder / "results"
        self.env = os.environ | limit()
        self.started = []
        (folder / "marks").mkdir()
        (folder / "trainer.sh").write_text(TRAINER)
        (folder / "config/suites").mkdir(parents=True)
        (folder / "slurm").symlink_to(os.path.join(os.path.dirname(SNAKEFILE), "slurm"))

    def init(self):
        """Makes this a folder as `init` does, but with none of its suites."""
        shutil.rmtree(self.folder / "config")
        (self.folder / "slurm").unlink()
        self.end(self.start(".", program=("-m", "traingate", "init")), 0)
        (self.folder / "config/suites").rename(self.folder / "shipped")
        (self.folder / "config/suites").mkdir()

    def suite(self, *cases, name="s", **run):
        command = ["sh", f"{self.folder}/trainer.sh", str(self.folder), "{{ case }}"]
        suite = {
            "matrix": {"case": cases},
            "run": {"command": command, "timeout": "5m", **run},
            "metrics": [{"format": "key_value"}],
            "checks": [{"kind": "bounds", "metric": "loss", "max": 2}],
        }
        (self.folder / f"config/suites/{name}.yaml").write_text(json.dumps(suite))

    def start(self, *flags, program=("-m", "traingate", "run")):
        return self.start_command([sys.executable, *program, *map(str, flags)])

    def start_plain(self, *flags):
        return self.start("--snakefile", SNAKEFILE, *flags, program=("-m", "snakemake"))

    def start_command(self, command):
        log = self.folder / f"output-{len(self.started)}.txt"
        with log.open("w") as file:
            process = subprocess.Popen(
                ["env", "--default-signal", *command],  # The tests may run under nohup.
                cwd=self.folder,
                env=self.env,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.log = log
        self.started.append(process)
        return process

    def end(self, process, status):
        """The output of a call that has to end with this status."""
        process.wait(400)
        output = process.log.read_text()
        assert process.returncode == status, output
        assert "Traceback" not in output, output
        return output

    def run(self, *flags, status=0):
        return self.end(self.start(*flags), status)

    def wait_for(self, condition):
        give_up = time.monotonic() + 200
        while not (found := condition()):
            assert time.monotonic() < give_up, [process.log.read_text() for process in self.started]
            time.sleep(0.05)
        return found

    def starts(self, case):
        path = self.folder / "marks" / case
        return [int(pid) for pid in path.read_text().split()] if path.exists() else []

    def wait_until_training(self, *cases, times=1):
        self.wait_for(lambda: all(len(self.starts(case)) >= times for case in cases))

    def wait_until_ended(self, process, case):
        self.wait_for(lambda: f"case={case} (" in process.log.read_text())

    def let_slow_cases_end(self):
        (self.folder / "go").touch()

    def summary(self, build="latest"):
        return json.loads((self.results / build / "summary.json").read_text())

    def cases(self, build="latest"):
        suites = self.summary(build)["suites"]
        return {case["params"]["case"]: case for suite in suites for case in suite["cases"]}

    def records(self):
        return [json.loads(path.read_text()) for path in self.results.glob("latest/cases/*/*/record.json")]

    def statuses(self, build="latest"):
        return {name: case["status"] for name, case in self.cases(build).items()}

    def assert_red(self, words):
        """The three files that people and CI read all give the reason."""
        assert self.summary()["verdict"] == "error"
        assert words in json.dumps(self.summary())
        assert words in (self.results / "latest/report.html").read_text()
        errors = ElementTree.parse(self.results / "latest/junit.xml").iter("error")
        assert any(words in error.get("message") + (error.text or "") for error in errors)

    def processes(self):
        """All that work in this folder, or name it."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if any(f"{self.folder}/" in f"{word}/" for word in [process.cwd(), *process.cmdline()]):
                    found.append(process)
        return found

    def slurm(self, *command):
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=True, timeout=60)
        return done.stdout

    def jobs(self, *flags, fields="%i"):
        lines = self.slurm("squeue", "--noheader", f"--format=%Z|{fields}", *flags).splitlines()
        return [line.partition("|")[2] for line in lines if line.startswith(f"{self.folder}|")]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.let_slow_cases_end()
    for process in site.started:
        if process.poll() is None:
            process.send_signal(signal.SIGTERM)
            process.wait(120)


@pytest.fixture
def cluster(site, slurm):
    site.env |= slurm
    return site
