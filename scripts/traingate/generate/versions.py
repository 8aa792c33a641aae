"""The suite that compares two versions of a trainer: two commands, environments or commits."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from traingate.audit.folders import MAIN, TWIN
from traingate.errors import UserError
from traingate.generate.pasted import Pasted, as_text, read_pasted
from traingate.records.git import commit_of, git, try_git, work_tree

_PYTHON = re.compile(r"python[\d.]*")
_BUILT = (".so", ".pyc", "__pycache__", ".egg-info")  # Another commit's must not stand in for this one's.
_SUBMODULE = "160000"  # its mode in git
Version = tuple[Pasted, Path]  # what to start, and in which folder


def version_named(name: str, words: list[str], results: Path, stack: ExitStack) -> Version:
    """`name` is a Python, an environment's folder, a git revision, or . for everything as it is."""
    here, path = Path.cwd(), Path(name).expanduser().absolute()
    if name == ".":
        return read_pasted(words), here
    if (python := path / "bin/python").exists() or ((python := path).is_file() and os.access(path, os.X_OK)):
        return _in_environment(read_pasted(words), python), here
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
    pasted = read_pasted([_moved(word, root, tree) for word in words])
    pasted.env["TRAINGATE_OTHER_COMMIT"] = as_text(str(description))
    folder = tree / here.resolve().relative_to(root)
    if not folder.is_dir():
        raise UserError(f"{name}: this commit has no folder {folder.relative_to(tree)}")
    return pasted, folder


def versions_suite(
    old: Version, new: Version, ranks: tuple[int | None, int | None], probe: dict[str, Any]
) -> dict[str, Any]:
    if old == new and ranks[0] == ranks[1]:
        raise UserError("the two versions are the same command in the same place: nothing to compare")
    sides = {
        name: {"env": {}, "launcher": "local", "nodes": 1, **pasted.run_keys()}
        | {
            "cwd": as_text(str(folder)),
            "count": count or pasted.ranks or pasted.nodes,
            "any": not (count or pasted.ranks),
        }
        for name, (pasted, folder), count in zip(("old", "new"), (old, new), ranks, strict=True)
    }
    used = {key for pasted, _ in (old, new) for key in pasted.run_keys()} - {"command"}
    if bool(old[0].container) != bool(new[0].container):
        raise UserError("give both versions a container, or neither")
    probe = probe | {"any_ranks": "{{ side.any }}"}
    stage = {"command": "{{ side.command }}"}
    return {
        "matrix": {"version": list(sides)},
        "derive": {**sides, "side": "{{ old if version == 'old' else new }}"},
        "run": {
            "ranks": "{{ side.count }}",
            "cwd": "{{ side.cwd }}",
            **{key: f"{{{{ side.{key} }}}}" for key in sorted(used)},
            "serial": True,  # In place, they may share a folder, and so whatever the trainer writes there.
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


def _in_environment(pasted: Pasted, python: Path) -> Pasted:
    """The probe makes sure that it is this Python that trains, whatever the command does."""
    try:
        prefix = subprocess.check_output([python, "-c", "import sys; print(sys.prefix)"], text=True).strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise UserError(f"{python}: does not run as a Python ({error})") from None
    program, *arguments = pasted.command
    if _PYTHON.fullmatch(name := os.path.basename(program)):
        program = str(python)
    elif name == program or Path(program).with_name("python").exists():  # a console script, such as torchrun
        program = shutil.which(name, path=python.parent) or program
    env = {"PATH": as_text(f"{python.parent}:${{PATH}}"), "TRAINGATE_ENVIRONMENT": as_text(prefix)}
    return replace(pasted, command=[program, *arguments], env=pasted.env | env)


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
