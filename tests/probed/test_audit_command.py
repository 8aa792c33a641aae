"""`traingate audit` as a user types it."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from traingate.commands import main
from traingate.config.load_settings import load_settings
from traingate.errors import UserError
from traingate.generate.pasted import read_pasted
from traingate.plan.build import make_plan
from traingate.records.starts import probe_options

TAGGER = Path(__file__).parent / "trainers/tagger.py"


@pytest.mark.parametrize(
    ("typed", "launches", "ranks"),
    [
        ("python train.py --ranks 3 torchrun", False, None),
        ("python -m train --strategy deepspeed -n 4", False, None),
        ("uv run --extra deepspeed python train.py", False, None),
        ("torchrun --standalone --nproc_per_node 4 train.py --gpu -n 2", True, 4),
        ("torchrun --nproc-per-node=gpu -m package.train -n 2", True, None),
        ("env A=1 python -u -m torch.distributed.run --nproc-per-node=3 t.py", True, 3),
        ("uv run accelerate launch --num_processes 3 --use_fsdp train.py", True, 3),
        ("accelerate launch --config_file fsdp.yaml train.py", True, None),
        ("/opt/bin/deepspeed --num_gpus=2 train.py", True, 2),
        ("mpirun -np 4 python train.py", True, 4),
        ("srun -N2 --ntasks-per-node 4 python train.py", True, 8),
        ("srun -N 2 torchrun --nnodes=2 --nproc-per-node=4 train.py", True, 8),
        ("tune run --nproc_per_node 2 full_finetune --config x", True, 2),
        ("bash launch.sh", True, None),
        ("one_rank.sh", False, None),
        ("sh -c 'cd src && composer -n 2 train.py'", True, None),
    ],
)
def test_a_pasted_command_stays_as_it_is(tmp_path, monkeypatch, typed, launches, ranks):
    monkeypatch.chdir(tmp_path)
    Path("launch.sh").write_text("set -e\nA=1 torchrun \\\n  train.py\n")
    Path("one_rank.sh").write_text("# not torchrun -m x\npython train.py --deepspeed --x\n")
    pasted = read_pasted(words := shlex.split(typed))
    assert (pasted.command[-len(words) :], pasted.launches, pasted.ranks) == (words, launches, ranks)


@pytest.mark.parametrize("typed", ["", "A=1", "torchrun --nnodes 2 t.py", "apptainer exec --nv"])
def test_a_command_that_cannot_run_alone_is_refused(typed):
    with pytest.raises(UserError, match=r"command|image"):
        read_pasted(typed.split())


@pytest.mark.parametrize(
    ("devices", "flags", "ranks"),
    [
        ("", [], 2),
        ("3", [], 1),
        ("0,1,2", [], 2),
        ("3", ["--profile=slurm"], 2),
        ("", ["--set=run.nodes=3"], 3),
    ],
)
def test_the_usual_ranks_fit_the_devices(monkeypatch, capsys, devices, flags, ranks):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", devices)
    assert main(["audit", "--yaml", *flags, "--", "python", "t.py"]) == 0
    assert f"ranks: [{ranks}]" in capsys.readouterr().out


def test_the_printed_suite_plans_the_same_command(traingate, capsys):
    assert main(["audit", "--yaml", "--ranks", "3", "--", "python", "t.py", "{{ 1 + 1 }}", "to/{stage}"]) == 0
    traingate.write("a.yaml", capsys.readouterr().out)
    commands = traingate("plan", "a.yaml", "--commands").stdout
    assert "t.py '{{ 1 + 1 }}' to/main" in commands and "to/reference" in commands


def test_a_saved_suite_audits_the_checkout_that_it_is_in(traingate):
    with traingate.write("old/suites/a.yaml", "").open("w") as file:
        command = [sys.executable, "-m", "traingate", "audit", "--yaml", "--", "python", "t.py"]
        subprocess.run(command, cwd=traingate.folder / "old", stdout=file, check=True)
    new = (traingate.folder / "old").rename(traingate.folder / "new")
    plan = make_plan(load_settings({"suites": [str(new / "suites/a.yaml")]}))
    assert {os.path.normpath(stage["cwd"]) for stage in plan["suites"][0]["cases"][0]["job"]["stages"]} == {
        str(new)
    }


def test_a_second_layout_and_a_resume_reach_the_plan(traingate, capsys):
    flags = ["--yaml", "--versus-ranks=2", "--resume-with", "--resume '{checkpoint}/a b'", "--keep-rows"]
    assert main(["audit", *flags, "--", "sh", "--tp=4", "--versus", "A=1", "sh", "--tp=2"]) == 0
    suite = traingate.write("a.yaml", capsys.readouterr().out)
    job = make_plan(load_settings({"suites": [str(suite)]}))["suites"][0]["cases"][0]["job"]
    other = next(stage for stage in job["stages"] if stage["name"] == "reference")
    assert (other["command"], other["ranks"], job["keep_rows"]) == (["env", "A=1", "sh", "--tp=2"], 2, True)
    assert job["is_short"] and probe_options(other)["resume_with"] == ["--resume", "{checkpoint}/a b"]


@pytest.mark.parametrize(
    ("flags", "reason"), [([], "other frameworks are not covered"), (["-I"], "reads PYTHONPATH")]
)
def test_a_probe_that_never_attaches_is_an_error(traingate, flags, reason):
    done = traingate("audit", "--ranks=1", "--", sys.executable, *flags, "-c", "print('loss 1')")
    assert done.returncode == 1 and reason in " ".join(done.stdout.split())
    assert traingate.summary()["verdict"] == "error"


@pytest.mark.torch
def test_a_hang_names_the_odd_rank_first_and_the_own_sitecustomize_runs(traingate, trainer_python):
    shutil.copy(TAGGER, traingate.folder)
    traingate.write("own/sitecustomize.py", "print('my own start')")
    variables = {"PYTHONPATH": str(traingate.folder / "own"), "GLOO_SOCKET_IFNAME": "lo"}
    command = ["--set=run.silence=15s", "--", trainer_python, "tagger.py", "hang"]
    assert traingate("audit", *command, env=variables).returncode == 1
    (case,) = traingate.summary()["suites"][0]["cases"]
    odd, other = case["reason"].split("\nrank ")[1:]
    assert odd.startswith("1 after 2 updates") and "wait_for_ever (tagger.py" in odd
    assert other.startswith("0 after 2 updates") and "all_reduce" in other
    (log,) = traingate.folder.glob("results/latest/cases/*/*/logs/main.rank1.log")
    assert "my own start" in log.read_text()


@pytest.mark.torch
@pytest.mark.slurm
@pytest.mark.frameworks
@pytest.mark.parametrize(("node", "rank"), [("n1", 0), ("n2", 1)])
def test_a_node_that_miscomputes_is_named_whichever_it_is(traingate, slurm, trainer_python, node, rank):
    flags = ["--profile=slurm", "--steps=3", "--set=run.nodes=2"]
    variables = slurm | {"GLOO_SOCKET_IFNAME": "lo"}
    done = traingate("audit", *flags, "--", trainer_python, TAGGER, f"bad_node={node}", env=variables)
    message = traingate.summary()["suites"][0]["checks"][0]["message"]
    assert f"products on {node} (cpu)" in message and message.endswith(f"that was rank {rank}"), done.stdout
