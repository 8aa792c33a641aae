"""Batch systems. Each is a class in kinds/, or a plugin's, and nothing else knows its words.

The runner imports this package for every job, so slow modules are imported where they are needed.
"""

from __future__ import annotations

from traingate import plugins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from traingate.schedulers.base import Allocation, Scheduler


def find(name: str) -> Scheduler:
    scheduler: Scheduler = plugins.find("scheduler", name)()
    return scheduler


def current_allocation(names: Iterable[str]) -> Allocation | None:
    """The job that this process runs in, under one of the named schedulers."""
    found = [allocation for name in sorted(names) if (allocation := find(name).allocation())]
    return max(found, key=lambda allocation: allocation.is_own, default=None)
