"""The little of git that a bisection needs."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from traingate.errors import UserError

GIT = ["git", "-c", f"core.hooksPath={os.devnull}", "-c", "advice.detachedHead=false"]


def environment() -> dict[str, str]:
    """In a git hook these variables would point every command back at the user's checkout."""
    pointers = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
    return {name: value for name, value in os.environ.items() if name not in pointers}


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(
        [*GIT, *arguments], cwd=folder, env=environment(), capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise UserError(f"git {arguments[0]}, in {folder}: {done.stderr.strip() or 'failed'}")
    return done.stdout.rstrip("\n")


def try_git(folder: Path, *arguments: str) -> str | None:
    try:
        return git(folder, *arguments)
    except UserError:
        return None


def commit_of(repository: Path, revision: str) -> str | None:
    return try_git(
        repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"
    )


def title(repository: Path, commit: str) -> str:
    return git(repository, "show", "--no-patch", "--no-show-signature", "--format=%h %s", commit)


def clean(tree: Path) -> None:
    """No product of another commit's build may be left to stand in for this one's."""
    git(tree, "reset", "--hard", "--quiet")
    git(tree, "clean", "-ffdxq")


@contextmanager
def work_tree(repository: Path, tree: Path, commit: str) -> Iterator[None]:
    git(repository, "worktree", "add", "--detach", str(tree), commit)
    try:
        yield
    finally:
        shutil.rmtree(tree, ignore_errors=True)
        try_git(repository, "worktree", "remove", "--force", str(tree))
