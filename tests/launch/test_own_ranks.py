"""Commands that start their own ranks."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from launch_support import JOINING, conducted, explained, output_of, run, sh, wait_for
from traingate.launch import came_up, system, unprobed
from traingate.launch.system import cpu_seconds_and_bytes_written as cpu_of

SMALL = Path(__file__).parents[1] / "probed/trainers/small.py"
BOTH = 'start("main"); start("second", like="reference", may_fail=True)'
SAY = f"{sys.executable} -c \"import os; print(os.environ['RANK'] + os.environ['WORLD_SIZE'], end=' ')\""
SPAWNING = """
import torch, torch.distributed as dist
def train(rank):
    dist.init_process_group("gloo", "file:///tmp/meeting", rank=rank, world_size=2)
    model = torch.nn.Linear(1, 1); optimizer = torch.optim.SGD(model.parameters(), 0.1)
    while True:
        model(torch.ones(1)).sum().backward(); dist.barrier(); optimizer.step()
torch.multiprocessing.start_processes(train, nprocs=2, start_method="fork")
torch.load("last.pt")
"""


def test_a_launcher_that_nobody_knows_runs_once(case, tmp_path):
    launcher = f"echo >> made; for rank in 0 1; do RANK=$rank WORLD_SIZE=2 {SAY}; done; wc -l < made"
    job = conducted(case, sh(launcher), BOTH, cwd=str(tmp_path))
    assert run(job)["status"] == "ok", explained(job)
    assert (output_of(job, 0), output_of(job, 1)) == (["02 12 1"], ["01 1"])


def test_a_script_for_one_rank_runs_for_each(case):
    job = conducted(case, sh(f"{SAY}; env -u RANK {sys.executable} -c pass"), BOTH)
    assert run(job)["status"] == "ok", explained(job)
    assert (output_of(job, 0), output_of(job, 1)) == (["02", "12"], ["01"])


def test_a_command_is_ended_once_the_probe_has_ended_its_ranks(tmp_path, monkeypatch):
    monkeypatch.setattr(came_up, "_SECONDS_TO_END", -1)
    watch = came_up.CameUp(conducted(tmp_path, [], "")["stages"][0])
    assert watch.objection() is None
    Path(watch.folder).mkdir(parents=True)
    Path(watch.folder, "finished").touch()
    assert watch.objection() and watch.is_finished()


@pytest.mark.torch
def test_spawned_ranks_are_counted_and_cannot_be_cut_down(case, trainer_python):
    job = conducted(case, [trainer_python, "-c", SPAWNING], BOTH, 1, {"any_ranks": True})
    job["stages"][1] = conducted(case, job["stages"][0]["command"], "")["stages"][1]
    record = run(job)
    first, second = record["stages"]
    assert (record["status"], first["ranks"]) == ("ok", 2), explained(job)
    assert "Traceback" not in output_of(job, 0)[0] and "starts 2 ranks by itself" in second["reason"]


@pytest.mark.torch
def test_torchrun_is_audited_as_it_is_pasted(traingate, trainer_python):
    torchrun = [Path(trainer_python).with_name("torchrun"), "--nproc-per-node=2"]
    done = traingate("audit", "--steps=3", "--", *torchrun, SMALL)
    assert done.returncode == 0, done.stdout


@pytest.mark.torch
@pytest.mark.parametrize(
    ("before", "flags", "keys"),
    [
        ([], ["-I"], {}),
        (["env", "-i", "GLOO_SOCKET_IFNAME=lo"], [], {"probe": {"in_place": True}}),
    ],
)
def test_a_trainer_without_the_probe_is_ended(case, trainer_python, before, flags, keys):
    job = conducted(case, [*before, trainer_python, *flags, "-c", JOINING], 'start("main")', 1, **keys)
    reason = run(job, env={"GLOO_SOCKET_IFNAME": "lo"})["reason"]
    assert "the probe never attached" in reason and "runs PyTorch without it" in reason, explained(job)


LOADING = """import mmap, sys, time
file = open(sys.argv[1], "rb"); mapped = mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_READ)
sink = open("/dev/null", "wb", 0); print(flush=True)
while True: exec(sys.argv[2])"""


@pytest.mark.parametrize(
    ("library", "flag", "work", "said"),
    [
        ("libtorch_python.so", "-I", "pass", "runs PyTorch without it"),
        ("libtensorflow_cc.so", "-B", "pass", "runs TensorFlow"),
        ("libtorch_python.so", "-B", "pass", None),
        ("libtorch_python.so", "-I", "time.sleep(9)", None),
        ("libtorch_python.so", "-I", "sink.write(bytes(9999))", None),
        ("libz.so", "-I", "pass", None),
    ],
)
def test_only_long_work_without_the_probe_counts_as_training(case, monkeypatch, library, flag, work, said):
    """A download waits or writes."""
    for name, value in (("SECONDS", 0), ("_SECONDS_OF_WORK", 0.05), ("_BUSY_SHARE", 0.01)):
        monkeypatch.setattr(unprobed, name, value)
    (mapped := case.parent / library).write_text("x")
    env = conducted(case, [], "")["stages"][0]["env"]
    watch = unprobed.Unprobed(options := unprobed.options_in(env))
    command = [sys.executable, flag, "-c", LOADING, mapped, work]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        monkeypatch.setattr(system, "descendants", lambda: [process.pid])
        process.stdout.readline()
        wait_for(lambda: watch.look() or "sleep" in work or cpu_of(process.pid)[0] > 0.4)
        time.sleep(0.2)
        watch.look()
        process.kill()
    note = Path(options["folder"], unprobed.NOTE)
    assert said in note.read_text() if said else not note.exists()


@pytest.mark.torch
def test_a_ranks_error_is_told_instead_of_its_launchers(case, trainer_python):
    launcher = "import os, torch; os.fork() or 1 / 0; os.wait(); raise OSError('a child failed')"
    job = conducted(case, [trainer_python, "-c", launcher], 'start("main")', 1, launcher="itself")
    assert run(job)["reason"].endswith("status 1, after ZeroDivisionError: division by zero (<string>:1)")
