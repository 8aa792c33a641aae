"""Commands that start their own ranks."""

import sys
from pathlib import Path

import pytest

from launch_support import conducted, explained, output_of, run, sh
from traingate.launch import came_up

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
