"""The job that this process runs in, as launchers see it."""

from __future__ import annotations

import os
from functools import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from traingate.schedulers.base import Scheduler

OWN_JOB_VARIABLE = "TRAINGATE_OWN_JOB"


def is_among(node: str, nodes: Sequence[str]) -> bool:
    """
    >>> is_among("n1.cluster", ["n1"]), is_among("n1", ["n1.cluster"]), is_among("10.0.0.1", ["10.0.0.2"])
    (True, True, False)
    """
    return any(f"{node}.".startswith(f"{other}.") or other.startswith(f"{node}.") for other in nodes)


class Allocation:
    launcher = ""  # the launcher that gives each case its share of the job, if the scheduler has one
    own_variables: tuple[str, ...] = ()  # globs of those that the scheduler sets anew for each rank

    def __init__(self, scheduler: Scheduler, job: str) -> None:
        self.scheduler, self.job = scheduler, job
        self.label = f"{scheduler.title} job {job}"
        self.is_own = os.environ.get(OWN_JOB_VARIABLE) == job  # and not shared with other cases

    @cached_property
    def cpus(self) -> dict[str, int]:
        """On each of its nodes."""
        return self.scheduler.hosts(self.job)

    def nodes(self, excluded: Sequence[str] = ()) -> list[str]:
        if nodes := [node for node in self.cpus if not is_among(node, excluded)]:
            return nodes
        raise OSError(f"{self.label} has no node that may be used")

    def this_node(self) -> str:
        return os.uname().nodename

    def address(self, node: str) -> str:
        return node

    def variables(self, cpus_per_rank: int) -> dict[str, str | None]:
        """Those by which mpirun and scripts know the job, where this process lacks them."""
        return {}
