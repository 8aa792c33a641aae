"""Cases on one machine and its GPUs. Only the variable that lists them is real."""

import json
import os
import subprocess

import pytest

from launch_support import make_job, output_of, record_of, sh, wait_for
from traingate.launch import RUNNER


@pytest.fixture
def start(tmp_path):
    """Starts a case that says what it sees, and lasts until `go` exists."""
    runners = []

    def start(name, **keys):
        script = f'echo "[$CUDA_VISIBLE_DEVICES]"; until [ -e {tmp_path}/go ]; do sleep 0.01; done'
        job = make_job(tmp_path / name, sh(script), **keys)
        path = tmp_path / f"{name}.json"
        path.write_text(json.dumps({"format": 1, "commit": None, "call": str(tmp_path), "cases": [job]}))
        runners.append(subprocess.Popen([*RUNNER, path], env=os.environ | {"CUDA_VISIBLE_DEVICES": "4,5,6"}))
        wait_for((tmp_path / name / "work").exists)
        return job

    yield start
    (tmp_path / "go").touch()
    assert not any(runner.wait(60) for runner in runners)


def seen_by(job):
    log = os.path.join(job["folder"], "logs/main.rank0.log")
    return wait_for(lambda: os.path.exists(log) and output_of(job)[0])


@pytest.mark.ranks(4)
def test_cases_share_no_gpu_unless_they_name_their_own(start, tmp_path):
    assert seen_by(start("a")) == "[4]"
    assert seen_by(start("b", gpus_per_node=2)) == "[5,6]"
    waiting = start("c", launcher="none")
    assert seen_by(start("d", env={"CUDA_VISIBLE_DEVICES": "4"})) == "[4]"
    assert not record_of(waiting)["stages"]
    (tmp_path / "go").touch()
    assert seen_by(waiting) == "[4,5,6]"
