"""Did the scheduler end the job? Asked after every case, since a trainer may answer SIGTERM with status 0.

A scheduler notes that it is ending a job before it signals anyone. So if it still calls the job running
once the last rank is gone, it did not cut the case short. With no answer, the case does not count.
"""

from __future__ import annotations

import time

from traingate import schedulers
from traingate.launch.failure import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.children import Children
    from traingate.schedulers.base import Allocation, Scheduler, State

PATIENCE_SECONDS = 90


def of_own_job(allocation: Allocation, children: Children, has_failed: bool) -> Failure | None:
    try:
        state = _ask(allocation.scheduler, allocation.job, children, 0 if has_failed else PATIENCE_SECONDS)
    except OSError as error:
        return None if has_failed else _unconfirmed(allocation.label, error)
    return failure_of(allocation.label, state) if state and state[0] != "running" else None


def of_other_job(name: str, job: str, children: Children) -> Failure | None:
    """A launcher outside any allocation gets a job of its own, which ends with it."""
    scheduler = schedulers.find(name)
    label = f"{scheduler.title} job {job}"
    try:
        state = _ask(scheduler, job, children, PATIENCE_SECONDS, unclear="ending")
    except OSError as error:
        return _unconfirmed(label, error)
    return failure_of(label, state) if state and state[0] not in ("running", "done") else None


def failure_of(label: str, state: State) -> Failure:
    kind, reason = state
    if kind == "timeout":
        return Failure("timeout", f"{label} reached its time limit")
    if kind == "memory":
        return Failure("crashed", f"{label} ran out of memory")
    if kind in ("killed", "ending"):
        return Failure("lost", f"{label} {reason or 'was ended by the scheduler'}")
    how = {
        "queued": "was put back in the queue",
        "stuck": "could never start",
        "unreachable": "lost its node",
        "done": "ended",
    }
    return Failure("lost", f"{label} {how.get(kind, kind)}" + (f" ({reason})" if reason else ""))


def _unconfirmed(label: str, error: OSError) -> Failure:
    return Failure("lost", f"it is not known whether {label} was cut short: {error}")


def _ask(
    scheduler: Scheduler, job: str, children: Children, seconds: float, unclear: str = ""
) -> State | None:
    give_up, pause = time.monotonic() + seconds, 0.05
    while True:
        is_last = children.interrupted or time.monotonic() >= give_up
        try:
            state = scheduler.state(job)
            if is_last or not state or state[0] != unclear:
                return state
        except OSError:
            if is_last:
                raise
        children.wait(pause)
        pause = min(2 * pause, 5)
