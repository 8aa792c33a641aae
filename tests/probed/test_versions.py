"""`traingate compare` on two versions, and the weekly check with `accept` and `bisect`."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
from contextlib import ExitStack
from pathlib import Path

import pytest

from traingate.commands import main
from traingate.config.load_settings import load_settings
from traingate.generate.versions import version_named, versions_suite
from traingate.plan.build import make_plan

SMALL = Path(__file__).parent / "trainers/small.py"


def git(folder, *words):
    names = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.check_output(["git", *names, *words], cwd=folder, text=True).strip()


def commit(folder, old="", new="", message="Start"):
    file = folder / "train.py"
    file.write_text(file.read_text().replace(old, new))
    git(folder, "commit", "--allow-empty", "-qam", message)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SMALL, "train.py")
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    commit(tmp_path)
    return tmp_path


def stages(old, new):
    Path("s.yaml").write_text(json.dumps(versions_suite(old, new, (None, None), {"steps": 3})))
    return [
        case["job"]["stages"][0]
        for case in make_plan(load_settings({"suites": ["s.yaml"]}))["suites"][0]["cases"]
    ]


def test_a_commit_runs_in_its_own_tree_with_the_untracked_data(repository):
    for name in ("rows.csv", "kernel.so"):
        Path(name).touch()
    words = ["python", f"{repository}/train.py", "--name={{ x }}"]
    with ExitStack() as stack:
        old, new = stages(*(version_named(name, words, Path("results"), stack) for name in ("HEAD", ".")))
        tree = Path(old["cwd"])
        assert {path.name for path in tree.iterdir()} == {
            ".git",
            ".traingate-commit.json",
            "train.py",
            "rows.csv",
        }
    assert old["command"] == ["python", f"{tree}/train.py", "--name={{ x }}"]
    assert (new["command"], new["cwd"]) == (words, str(repository))
    assert not tree.exists() and Path("rows.csv").exists()
    assert len(git(repository, "worktree", "list").splitlines()) == 1


FINDER = """import sys, importlib.util as u
class Finder:
    def find_spec(name, *_):
        return u.spec_from_file_location(name, "ROOT/lib/mine/__init__.py") if name == "mine" else None
sys.meta_path.append(Finder)"""


@pytest.mark.parametrize(
    ("way_in", "said"),
    [
        ("import site; site.addsitedir('ROOT/lib')", "old"),
        ("import sys; sys.path.insert(0, 'ROOT/link')", "old"),
        (FINDER, "old"),
        ("import sys; sys.path.append('ROOT/env/site-packages')", "is an installed copy of lib/mine/"),
        ("import os, sys; os.execl(sys.executable, 'python', 'ROOT/train.py')", "is the working tree's"),
    ],
)
def test_a_commit_never_imports_the_working_tree(repository, way_in, said):
    Path("lib/mine").mkdir(parents=True)
    Path("lib/mine/__init__.py").write_text("print('old')")
    Path("train.py").write_text(way_in.replace("ROOT", str(repository)) + "\nimport mine")
    git(repository, "add", ".")
    commit(repository)
    Path("lib/mine/__init__.py").write_text("print('new')")
    Path("link").symlink_to("lib")
    shutil.copytree("lib", "env/site-packages")
    with ExitStack() as stack:
        old, _ = stages(
            *(
                version_named(name, [sys.executable, "train.py"], Path("results"), stack)
                for name in ("HEAD", ".")
            )
        )
        env = os.environ | old["env"] | {"PYTHONPATH": old["env"]["PYTHONPATH"].partition(":")[0]}
        done = subprocess.run(old["command"], cwd=old["cwd"], env=env, capture_output=True, text=True)
    assert said in done.stdout + done.stderr and done.returncode == (said != "old")


def test_an_environment_supplies_the_launcher_and_no_other_python_trains(repository):
    for name in ("a", "b"):
        venv.create(name, symlinks=True)
        Path(name, "bin/torchrun").touch(0o755)
    words = ["torchrun", "--nproc-per-node=2", "train.py"]
    found = stages(
        *(version_named(name, words, Path("results"), ExitStack()) for name in ("a", "b/bin/python"))
    )
    assert [(stage["command"], stage["ranks"], stage["launcher"]["kind"]) for stage in found] == [
        ([f"{repository}/{name}/bin/torchrun", *words[1:]], 2, "itself") for name in "ab"
    ]
    Path("torch.py").touch()
    done = subprocess.run(["b/bin/python", "-c", "import torch"], env=found[0]["env"], capture_output=True)
    assert done.returncode == 1 and b"and not the Python of" in done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("nowhere . -- python train.py", "nowhere: is no Python"),
        (". . -- python train.py", "nothing to compare"),
        ("HEAD -- python train.py", "give two builds, or"),
        ("-- python train.py --versus", "give two builds, or"),
    ],
)
def test_a_mistake_is_refused(repository, capsys, words, message):
    assert main(["compare", *words.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.torch
def test_an_edit_is_compared_with_the_last_commit(repository, traingate, trainer_python):
    Path("train.py").write_text(SMALL.read_text().replace("else 0.3)", "else 0.6)"))
    done = traingate("compare", "HEAD", ".", "--steps=3", "--", trainer_python, "train.py")
    assert done.returncode == 1 and "update 1, clipping" in done.stdout, done.stdout


@pytest.mark.torch
def test_a_weekly_change_is_bisected_and_accepted(repository, traingate, trainer_python):
    run = {"command": [trainer_python, "{{ suite_dir }}/train.py"], "probe": {"steps": 3}}
    traingate.write("weekly.yaml", json.dumps({"run": run, "checks": [{"kind": "unchanged"}]}))
    traingate.write(".gitignore", "results\narchive\n.snakemake\n")
    git(repository, "add", ".")
    commit(repository)
    assert "this one is the baseline" in traingate("run", "weekly.yaml").stdout
    commit(repository, "else 0.01", "else 0.02", "Decay more")
    assert "update 1, update: weight_decay is 0.02" in traingate("run", "weekly.yaml").stdout
    assert "Decay more" in traingate("bisect", "HEAD~", "HEAD").stdout
    assert traingate("accept", "latest", "--reason", "meant").returncode == 0
    assert traingate("run", "weekly.yaml").returncode == 0


def test_the_command_offered_after_a_comparison_checks_the_commit_out_again(repository, traingate):
    first = traingate("compare", "HEAD", ".", "--build", "b", "--", "sh", "-c", "echo KeyError: lost; exit 1")
    offered = [line for line in first.stdout.splitlines() if line.strip().startswith("traingate ")]
    assert len(offered) == 1, first.stdout
    again = traingate(*shlex.split(offered[0])[1:])
    assert "2 of 2 cases crashed: KeyError: lost" in again.stdout, again.stdout + again.stderr
