import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from launch_support import alive, sh, wait_for
from traingate.launch.failure import Failure
from traingate.workflow.prepare import conda_command

CALL = "import json, sys, traingate.workflow.prepare as p; sys.exit(not p.prepare(json.loads(sys.argv[1])))"


def start(folder, script, timeout=60):
    preparation = {"name": "data", "folder": str(folder), "command": sh(script), "conda_file": None}
    return subprocess.Popen([sys.executable, "-c", CALL, json.dumps({**preparation, "timeout": timeout})])


def test_concurrent_builds_prepare_once(tmp_path):
    builds = [start(tmp_path / "data", "echo x >> ../runs; sleep 0.3; touch made") for _ in range(3)]
    assert [build.wait(60) for build in builds] == [0, 0, 0]
    assert (tmp_path / "runs").read_text() == "x\n"
    assert (tmp_path / "data" / "made").exists()


@pytest.mark.parametrize(
    ("script", "timeout", "said"),
    [("exit 3", 60, "data exited with status 3"), ("sleep 300", 0.2, "data timed out after 0.2 s")],
)
def test_a_failure_is_logged_and_the_next_call_starts_afresh(tmp_path, script, timeout, said):
    assert start(tmp_path / "data", f"touch half; {script}", timeout).wait(60) == 1
    assert said in (tmp_path / "data.log").read_text()
    assert not (tmp_path / "data.ready").exists()
    assert start(tmp_path / "data", "test ! -e half").wait(60) == 0


def test_a_deleted_folder_is_made_again(tmp_path):
    (tmp_path / "data.ready").touch()
    assert start(tmp_path / "data", "touch made").wait(60) == 0
    assert (tmp_path / "data" / "made").exists()


def test_a_killed_predecessor_holds_nobody_up(tmp_path):
    first = start(tmp_path / "data", "echo $PPID $$ > ../p; mv ../p ../pids; exec sleep 300")
    wait_for((tmp_path / "pids").exists)
    worker, command = map(int, (tmp_path / "pids").read_text().split())
    os.kill(worker, signal.SIGKILL)
    first.wait(60)
    assert not alive([command])
    assert start(tmp_path / "data", "true").wait(60) == 0


def test_whichever_conda_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("MAMBA_EXE", raising=False)
    monkeypatch.delenv("CONDA_EXE", raising=False)
    with pytest.raises(Failure, match="needs micromamba, mamba or conda"):
        conda_command("env.yaml", "/env")
    for name in ("conda", "mamba", "micromamba"):
        (tmp_path / name).touch(0o755)
        assert Path(conda_command("env.yaml", "/env")[0]).name == name
