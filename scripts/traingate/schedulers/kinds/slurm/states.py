"""Slurm's states and reasons, in ours."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.schedulers.base import State

_NEVER_STARTS = (
    r"Partition(TimeLimit|Config)|BadConstraints|\w*Max\w*Per(Job|Node)\w*|QOSMin\w*|MaxMemPerLimit"
    r"|InvalidQOS|(Account|QOS)NotAllowed"
)


def field(text: str, name: str) -> str:
    """One value in the output of `scontrol show`."""
    found = re.search(rf"(?:^|\s){name}=(\S*)", text)
    return found[1] if found else ""


def state_of(state: str, reason: str) -> State:
    if state == "PENDING":
        return "stuck" if re.fullmatch(_NEVER_STARTS, reason) else "queued", reason
    if state in ("COMPLETING", "STAGE_OUT"):
        return "ending", "was cancelled or preempted"
    ended: dict[str, State] = {
        "COMPLETED": ("done", ""),
        "FAILED": ("failed", reason),
        "TIMEOUT": ("timeout", "reached its time limit"),
        "DEADLINE": ("timeout", "reached its time limit"),
        "OUT_OF_MEMORY": ("memory", "ran out of memory"),
        "NODE_FAIL": ("killed", "lost a node"),
        "BOOT_FAIL": ("killed", "lost a node"),
        "CANCELLED": ("killed", "was cancelled or preempted"),
        "PREEMPTED": ("killed", "was preempted"),
    }
    if state in ("RUNNING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING", "CONFIGURING", "REVOKED"):
        return "running", ""
    return ended.get(state, ("queued", state))


def is_too_wide(nodes: int, partitions: list[str], listing: str) -> bool:
    """Whether none of the partitions could take this many nodes, even with all of them up."""
    lines = [line for line in listing.splitlines() if field(line, "PartitionName") in partitions]

    def fits(line: str) -> bool:
        most = [int(limit) for key in ("MaxNodes", "TotalNodes") if (limit := field(line, key)).isdecimal()]
        return int(field(line, "MinNodes") or 0) <= nodes <= min(most, default=nodes)

    return bool(lines) and not any(map(fits, lines))
