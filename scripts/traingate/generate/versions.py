"""The suite that compares two versions of a trainer: two commands, environments or commits."""

import json
import os
import re
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from traingate.audit.folders import MAIN, TWIN
from traingate.errors import UserError
from traingate.generate.audit import OneRank, as_text, one_rank
from traingate.records.git import commit_of, git, try_git, work_tree

_PYTHON = re.compile(r"python[\d.]*")
_BUILT = (".so", ".pyc", "__pycache__", ".egg-info")  # Another commit's must not stand in for this one's.
_SUBMODULE = "160000"  # its mode in git
Version = tuple[OneRank, Path]  # what to start, and in which folder


def version_named(name: str, words: list[str], results: Path, stack: ExitStack) -> Version:
    """`name` is a Python, an environment's folder, a git revision, or . for everything as it is."""
    here, path = Path.cwd(), Path(name).expanduser().absolute()
    if name == ".":
        return one_rank(words), here
    if (python := path / "bin/python").exists() or ((python := path).is_file() and os.access(path, os.X_OK)):
        return _in_environment(one_rank(words), python), here
    root = try_git(here, "rev-parse", "--show-toplevel")
    if not (root and (commit := commit_of(here, name))):
        raise UserError(f"{name}: is no Python, no environment's folder, and no commit of a repository here")
    tree = results.absolute() / ".commits" / f"{commit[:12]}-{os.urandom(2).hex()}"
    stack.enter_context(work_tree(Path(root), tree, commit))
    changed = git(Path(root), "diff", "--name-only", "--no-renames", "-z", commit, "--").split("\0")
    linked = _link_untracked(Path(root), tree, results.resolve()) + _link_submodules(
        Path(root), tree, changed
    )
    facts = {
        "root": root,
        "checkout": str(tree.resolve()),
        "changed": [p for p in changed if p.endswith(".py")],
    }
    (description := tree / ".traingate-commit.json").write_text(json.dumps(facts | {"untracked": linked}))
    rank = one_rank([_moved(word, root, tree) for word in words])
    rank.env["TRAINGATE_OTHER_COMMIT"] = as_text(str(description))
    folder = tree / here.resolve().relative_to(root)
    if not folder.is_dir():
        raise UserError(f"{name}: this commit has no folder {folder.relative_to(tree)}")
    return rank, folder


def versions_suite(old: Version, new: Version, ranks: int | None, probe: dict[str, Any]) -> dict[str, Any]:
    if old == new:
        raise UserError("the two versions are the same command in the same place: nothing to compare")
    sides = {
        name: {
            "command": [as_text(word) for word in rank.command],
            "cwd": as_text(str(folder)),
            "env": {
                key: value.replace("{{ ranks }}", str(ranks or rank.ranks or 1))
                for key, value in rank.env.items()
            },
            "count": ranks or rank.ranks or 1,
        }
        for name, (rank, folder) in {"old": old, "new": new}.items()
    }
    stage = {"command": "{{ side.command }}"}
    return {
        "matrix": {"version": list(sides)},
        "derive": {**sides, "side": "{{ old if version == 'old' else new }}"},
        "run": {
            "ranks": "{{ side.count }}",
            "cwd": "{{ side.cwd }}",
            "env": "{{ side.env }}",
            "serial": True,  # They may share a folder, and so whatever the trainer writes there.
            "stages": {
                MAIN: stage | {"probe": dict(probe)},
                TWIN: stage | {"probe": probe | {"perturb": True}},
            },
        },
        "checks": [
            {"name": "same_training", "kind": "parity", "probe": True, "reference": {"version": "old"}}
            | {"stage": MAIN, "twin": TWIN}
        ],
    }


def _in_environment(rank: OneRank, python: Path) -> OneRank:
    program, *arguments = rank.command
    if _PYTHON.fullmatch(os.path.basename(program)):
        program = str(python)
    elif os.sep not in program:  # Such as a console script, of which each environment has its own.
        program = shutil.which(program, path=python.parent) or program
    return replace(
        rank, command=[program, *arguments], env=rank.env | {"PATH": as_text(f"{python.parent}:${{PATH}}")}
    )


def _link_untracked(root: Path, tree: Path, results: Path) -> list[str]:
    """Data and environments are seldom committed, yet the trainer needs them."""
    linked = []
    for name in filter(None, git(root, "ls-files", "--others", "--directory", "-z").split("\0")):
        source, link = root / name, tree / name
        if not (source.name.endswith(_BUILT) or results.is_relative_to(source) or os.path.lexists(link)):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
            linked.append(name.rstrip("/"))
    return linked


def _link_submodules(root: Path, tree: Path, changed: list[str]) -> list[str]:
    """Those that are the same in both versions. The others stay empty."""
    entries = [entry.partition("\t") for entry in git(tree, "ls-files", "--stage", "-z").split("\0")]
    same = [name for facts, _, name in entries if facts.startswith(_SUBMODULE) and name not in changed]
    for name in same:
        (tree / name).rmdir()
        (tree / name).symlink_to(root / name)
    return same


def _moved(word: str, root: str, tree: Path) -> str:
    return re.sub(rf"(?<![\w./-]){re.escape(root)}(?![\w.-])", lambda _: str(tree), word)
