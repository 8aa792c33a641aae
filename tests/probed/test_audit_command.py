"""`traingate audit` as a user types it."""

import shutil
import sys
from pathlib import Path

import pytest

from traingate.commands import main
from traingate.config.load_settings import load_settings
from traingate.errors import UserError
from traingate.generate.audit import one_rank
from traingate.plan.build import make_plan
from traingate.records.starts import probe_options

TAGGER = Path(__file__).parent / "trainers/tagger.py"


@pytest.mark.parametrize(
    ("typed", "command", "ranks"),
    [
        ("python train.py --ranks 3", "python train.py --ranks 3", None),
        ("torchrun --standalone --nproc_per_node 4 train.py -m x", "train.py -m x", 4),
        ("torchrun --nproc-per-node=gpu -m package.train", "-m package.train", None),
        ("accelerate launch --num_processes 3 --cpu train.py --cpu", "train.py --cpu", 3),
    ],
)
def test_a_pasted_launcher_gives_way(typed, command, ranks):
    rank = one_rank(typed.split())
    assert " ".join(rank.command).endswith(command) and rank.command[0].endswith("python")
    assert rank.ranks == ranks


@pytest.mark.parametrize("typed", ["", "mpirun -n 2 python t.py", "accelerate launch --use_fsdp t.py"])
def test_a_launcher_that_cannot_be_followed_is_refused(typed):
    with pytest.raises(UserError, match="command"):
        one_rank(typed.split())


def test_the_printed_suite_plans_the_same_command(traingate, capsys):
    assert main(["audit", "--yaml", "--ranks", "3", "--", "python", "t.py", "{{ 1 + 1 }}", "to/{stage}"]) == 0
    traingate.write("a.yaml", capsys.readouterr().out)
    commands = traingate("plan", "a.yaml", "--commands").stdout
    assert "t.py '{{ 1 + 1 }}' to/main" in commands and "to/reference" in commands


def test_a_second_layout_and_a_resume_reach_the_plan(traingate, capsys):
    flags = ["--yaml", "--versus-ranks=2", "--resume-with", "--resume '{checkpoint}/a b'", "--keep-rows"]
    assert main(["audit", *flags, "--", "sh", "--tp=4", "--versus", "A=1", "sh", "--tp=2"]) == 0
    suite = traingate.write("a.yaml", capsys.readouterr().out)
    job = make_plan(load_settings({"suites": [str(suite)]}))["suites"][0]["cases"][0]["job"]
    other = next(stage for stage in job["stages"] if stage["name"] == "reference")
    assert (other["command"], other["ranks"], job["keep_rows"]) == (["env", "A=1", "sh", "--tp=2"], 2, True)
    assert probe_options(other)["resume_with"] == ["--resume", "{checkpoint}/a b"]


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
