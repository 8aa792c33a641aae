"""The files that a case wrote: finding them by glob, and making sure that they are its own."""

import glob
import os
import re
from pathlib import Path

from traingate.errors import UserError
from traingate.records.job import Record
from traingate.records.origin import Leftover, sample

# A file's time lags the clock by a tick, or by far more on a file system that keeps whole seconds.
_TICK_SECONDS, _COARSE_SECONDS = 0.02, 2


def matching_files(pattern: str, cwd: str, stage: str) -> list[tuple[str, int | None]]:
    """Names in natural order, each with the rank that {rank} stood for."""
    pattern = pattern.replace("{stage}", glob.escape(stage))
    names = sorted(
        set(glob.glob(pattern.replace("{rank}", "[0-9]*"), root_dir=cwd, recursive=True)), key=_natural
    )
    if "{rank}" not in pattern:
        return [(name, None) for name in names]
    ranks = _rank_finder(pattern)
    return [
        (name, int(match["rank"])) for name in names if (match := ranks.fullmatch(os.path.normpath(name)))
    ]


def refuse_unless_own(path: Path, folder: str | Path, record: Record, stage: str) -> None:
    """Files are read after the last stage. The case's folder is new, but a copy may keep an old time."""
    status = path.stat()
    handed_over = next((s.get("handed_over_ns") for s in record["stages"] if s["name"] == stage), None)
    if handed_over and status.st_mtime_ns >= handed_over and not path.is_dir():
        raise UserError(f"{path}: was written after the stage {stage}; give each stage its own file")
    is_inside = Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
    if is_inside and path.is_dir():
        return
    # A file server has a clock of its own. Another file system may go by that one, or by the node's.
    ahead = record["origin"]["clock_ahead"] if "origin" in record else 0
    clocks = [ahead] if status.st_dev == os.stat(folder).st_dev else [ahead, 0]
    written, left = status.st_mtime, _leftover(path, record)
    slack = _COARSE_SECONDS if written.is_integer() else _TICK_SECONDS
    untouched = left and (left.size, left.mtime_ns) == (status.st_size, status.st_mtime_ns)
    if untouched and written >= record["started"] + min(clocks) - slack:
        cause = "it holds what it held before this run; let the trainer write it under the case's folder"
        raise UserError(f"{path}: is stale; {cause}")
    if untouched or written < record["started"] + min(clocks) - slack:
        raise UserError(f"{path}: is stale; it was last written before this run started")
    if not is_inside and record["ended"] and written > record["ended"] + max(clocks) + _COARSE_SECONDS:
        raise UserError(f"{path}: was written after this run ended")


def inherited_bytes(path: Path, record: Record) -> int:
    """How much of a file's start was there before this attempt, which appended the rest.

    A file that is the same as before but newer was written anew, by a trainer that repeats itself exactly.
    """
    left = _leftover(path, record)
    if left and path.stat().st_size > left.size and sample(str(path), left.size) == left.sample:
        return int(left.size)
    return 0


def _leftover(path: Path, record: Record) -> Leftover | None:
    found = record["origin"]["leftovers"].get(os.path.realpath(path)) if "origin" in record else None
    return Leftover(*found) if found else None


def _natural(name: str) -> list[tuple[int, str]]:
    return [(int(digits or 0), text) for digits, text in re.findall(r"([0-9]*)([^0-9]*)", name)]


def _rank_finder(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*?", "?": "[^/]"}
    rank = r"(?<!\d)(?P<rank>\d{1,9})(?!\d)"
    regex = ""
    for part in re.findall(r"\{rank\}|\*\*/?|\[!?\]?[^\]]*\]|.", os.path.normpath(pattern), re.DOTALL):
        if part == "{rank}":
            regex += rank if regex.endswith("*?") or "(?P=" in rank else rank.removeprefix(r"(?<!\d)")
            rank = "(?P=rank)"
        else:
            regex += "[^/]" if len(part) > 2 and part[0] == "[" else wildcards.get(part, re.escape(part))
    return re.compile(regex, re.DOTALL)
