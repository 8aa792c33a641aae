"""What an attempt found when it began, so that later steps can tell its own work from what was there."""

from __future__ import annotations

import os
import re
import time
from collections import namedtuple
from contextlib import suppress
from itertools import islice

TYPE_CHECKING = False  # The runner imports this for every case, so slow modules wait until they are needed.
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from traingate.records.job import Job, Origin

HASHED_BYTES = 16 * 2**20  # a larger input is known by its size and time
LISTED_FILES = 1000  # a folder is known by the sizes and times of so many
_SAMPLED_BYTES = 2**16

Leftover = namedtuple("Leftover", ["size", "mtime_ns", "sample", "inode", "atime_ns"], defaults=[None, None])


def survey(job: Job) -> Origin:
    """The runner calls this just before the first stage."""
    own = os.path.realpath(job["folder"]) + os.sep
    read = _matches(job.get("reads", []))
    named = {path for path in named_files(_words(job)) if path not in job["programs"]}
    arguments = ((stage["cwd"], word) for stage in job["stages"] for word in stage["command"])
    named |= set(named_folders(arguments, job["folder"]))
    os.utime(job["folder"])
    return {
        "clock_ahead": os.stat(job["folder"]).st_mtime - time.time(),
        "code": job.get("code", ""),
        "reads": job.get("reads", []),
        "inputs": {
            path: signature(path)
            for path in sorted(named)
            if (real := os.path.realpath(path)) not in read and not real.startswith(own)
        },
        "leftovers": {path: left for path in read if not path.startswith(own) and (left := _leftover(path))},
    }


def _matches(globs: list[str]) -> set[str]:
    if not globs:
        return set()
    import glob

    return {os.path.realpath(path) for pattern in globs for path in glob.glob(pattern, recursive=True)}


def drop_outputs(origin: Origin) -> None:
    """After the last stage: a named file that changed meanwhile was written, not read.

    A JSON file stays, since it may as well be a configuration that someone edited during the run.
    """
    inputs = origin["inputs"]
    origin["inputs"] = {p: inputs[p] for p in inputs if p.endswith(".json") or signature(p) == inputs[p]}


def note_touched(origin: Origin) -> None:
    """After the last stage: a leftover that was only touched is still one.

    A trainer that repeats itself leaves the same bytes too, but writing does not set the time of access.
    """
    for path, found in origin["leftovers"].items():
        left = Leftover(*found)
        with suppress(OSError):
            now = os.stat(path)
            is_touched = left.atime_ns != now.st_atime_ns >= now.st_mtime_ns
            is_same = (now.st_ino, now.st_size) == (left.inode, left.size)
            if is_touched and is_same and sample(path, left.size) == left.sample:
                origin["leftovers"][path] = left._replace(mtime_ns=now.st_mtime_ns)


def signature(path: str) -> str:
    """Empty for a file that cannot be read."""
    import hashlib

    try:
        if os.path.isdir(path):
            listing = repr(list(islice(_listing(path), LISTED_FILES)))
            return hashlib.sha256(listing.encode()).hexdigest()
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size > HASHED_BYTES:
                return f"{status.st_size} bytes at {status.st_mtime_ns}"
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _listing(folder: str) -> Iterator[tuple[str, int, int]]:
    for parent, children, names in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith((".", "__pycache__")))
        for name in sorted(names):
            with suppress(OSError):
                status = os.stat(path := os.path.join(parent, name))
                yield path, status.st_size, status.st_mtime_ns


def sample(path: str, size: int) -> str:
    """A digest of both ends of a file's first `size` bytes."""
    import hashlib

    with open(path, "rb") as file:
        head = file.read(min(size, _SAMPLED_BYTES))
        file.seek(max(0, size - _SAMPLED_BYTES))
        return hashlib.sha256(head + file.read(min(size, _SAMPLED_BYTES))).hexdigest()


def _leftover(path: str) -> Leftover | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return None
    digest = sample(path, os.path.getsize(path))
    status = os.stat(path)  # Reading may have changed its time of access.
    return Leftover(status.st_size, status.st_mtime_ns, digest, status.st_ino, status.st_atime_ns)


def named_files(words: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each word comes with the folder that it is relative to."""
    return filter(os.path.isfile, _named_paths(words))


def named_folders(words: Iterable[tuple[str, str]], results: str) -> Iterator[str]:
    """Less those that hold `results`, which change with every build."""
    folders = filter(os.path.isdir, _named_paths(words))
    own = os.path.realpath(results)
    return (path for path in folders if not own.startswith(os.path.join(os.path.realpath(path), "")))


def _named_paths(words: Iterable[tuple[str, str]]) -> Iterator[str]:
    for cwd, word in words:
        quoted = re.findall(r"""["']([^"']+)["']""", word)
        pieces = re.split(r"""[][\s="';,:@<>(){}`|&]+""", word)
        for piece in {word, word.partition("=")[2], re.sub(r"^-\w", "", word), *quoted, *pieces}:
            path = os.path.normpath(os.path.join(cwd, piece))
            # What /proc and /sys hold changes by itself.
            if piece and not f"{path}/".startswith(("/proc/", "/sys/", "/dev/")):
                yield path


def _words(job: Job) -> Iterator[tuple[str, str]]:
    for hook in job["before"]:
        yield from ((os.path.join(job["folder"], "work"), word) for word in hook["command"])
    for stage in job["stages"]:
        words = [*job["wrapper"], *stage["command"], *stage["env"].values()]
        for role in stage["roles"].values():
            words += [*role["command"], *role["env"].values()]
        yield from ((stage["cwd"], word) for word in words if word)
