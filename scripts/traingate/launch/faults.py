"""Tell a crash from the cluster's fault, by statuses, launcher and disk. No output excuses a crash."""

from __future__ import annotations

import errno
import os
import signal

from traingate.launch.failure import Failure
from traingate.launch.launcher import find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.launch import Launch, Member
    from traingate.launch.shapes import Ending
    from traingate.schedulers.base import Allocation

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT)


def signal_name(number: int) -> str:
    try:
        return f"signal {number} ({signal.Signals(number).name})"
    except ValueError:
        return f"signal {number}"


def listed(items: list[str], separator: str) -> str:
    return separator.join(items[:4]) + (f" and {len(items) - 4} more" if len(items) > 4 else "")


def describe(name: str, ending: Ending) -> str:
    if ending["error"]:
        return f"{name} could not start: {ending['error']}"
    code = ending["code"]
    how = f"was killed by {signal_name(-code)}" if code < 0 else f"exited with status {code}"
    return f"{name} {'ran out of memory and ' if ending['out_of_memory'] else ''}{how}"


def culprits(members: list[Member]) -> list[tuple[Member, Ending]]:
    """Those that failed unasked, likeliest cause first: ranks before launchers, signals before statuses."""
    failed = [(m, e) for m in members if (e := m.ended()) and e["code"] and not e["stopped"]]
    # A launcher answers a crash with SIGTERM or SIGKILL, which can reach a rank before its shim.
    own = [(m, e) for m, e in failed if not m.depth or e["code"] != -signal.SIGTERM]

    def order(pair: tuple[Member, Ending]) -> tuple[int, bool, float]:
        member, ending = pair
        answer = member.depth > 0 and ending["code"] == -signal.SIGKILL and not ending["out_of_memory"]
        return -member.depth, ending["code"] > 0 or answer, ending["time"]

    return sorted(own if any(m.depth for m, _ in own) else failed, key=order)


def judge(launch: Launch, allocation: Allocation | None) -> Failure | None:
    """A launch is ok only if every planned process is known to have started once and ended well."""
    failure = _by_endings(launch)
    launcher = launch.members[0]
    if not launch.shimmed or launcher.process["name"] == "torchrun":  # which may quote a rank's error
        return failure
    text = tail(launch.path(launcher), 2**20)
    # A launcher or scheduler that ends the ranks may reach one before its shim.
    endings = [ending for _, ending in culprits(launch.members[1:])]
    rank_failed = any(
        e["out_of_memory"] or -e["code"] not in (signal.SIGTERM, signal.SIGKILL) for e in endings
    )
    if failure and not rank_failed and (rank := _aborting_rank(launch, text)):
        reason = f"{rank.process['name']} called MPI_Abort; {failure.reason}"
        failure, rank_failed = Failure("crashed", reason, rank.process["log"]), True
    # In an allocation, mpirun too starts its ranks through the scheduler's launcher.
    kind = launch.layers[0].get("kind") or (allocation and allocation.launcher)
    return (
        find(kind).explain(text, launcher.process["log"], failure, rank_failed) if kind else None
    ) or failure


def tail(path: str, size: int) -> str:
    with open(path, "rb") as log:
        log.seek(max(0, os.fstat(log.fileno()).st_size - size))
        return log.read().decode(errors="replace")


def _aborting_rank(launch: Launch, launchers_text: str) -> Member | None:
    """MPI_Abort has the launcher kill every shim at once, so only MPI's message tells who called it."""
    for member in launch.ranks:
        text = tail(launch.path(member), 4096)
        invoked = f"MPI_ABORT was invoked on rank {member.index} "
        if "application called MPI_Abort(" in text or invoked in text or invoked in launchers_text:
            return member
    return None


def _by_endings(launch: Launch) -> Failure | None:
    launcher = launch.members[0].process
    if failed := culprits(launch.members):
        first = failed[0][0]
        reasons = [describe(m.process["name"], ending) for m, ending in failed if m.depth == first.depth]
        return Failure("crashed", listed(reasons, "; "), first.process["log"])
    for member in launch.ranks:
        name, ending = member.process["name"], member.ended()
        if member.starts != 1:
            how = f"started {name} {member.starts} times" if member.starts else f"never started {name}"
            return Failure("crashed", f"{launcher['name']} {how}", launcher["log"])
        if not member.process["server"] and (not ending or ending["stopped"]):
            return Failure("crashed", f"{name} was stopped before its end", member.process["log"])
    return None


def full_disk(folder: str, suspicious: bool) -> Failure | None:
    is_full = os.path.isdir(folder) and _is_full(folder, suspicious)
    return Failure("lost", f"the disk of {folder} is full") if is_full else None


def _is_full(folder: str, suspicious: bool) -> bool:
    """A quota shows only when writing, which is tried only after a failure."""
    disk = os.statvfs(folder)
    if disk.f_blocks and not (disk.f_bavail if os.geteuid() else disk.f_bfree):
        return True
    if not suspicious:
        return False
    path = os.path.join(folder, ".probe")
    try:
        with open(path, "wb") as probe:
            probe.write(os.urandom(2**16))
    except OSError as error:
        return error.errno in DISK_ERRORS
    finally:
        if os.path.lexists(path):
            os.unlink(path)
    return False
