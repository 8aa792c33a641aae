"""The jobs that a call has submitted, noted in its folder so that any process can find and cancel them."""

import contextlib
import time
from pathlib import Path

from traingate import plugins, schedulers
from traingate.errors import UserError
from traingate.records.build_folder import load_plan
from traingate.records.files import read_json, write_json
from traingate.schedulers.base import Scheduler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.schedulers.base import State

ENDED = ("done", "failed", "killed", "timeout", "memory")
CANCEL_SECONDS = 45  # Schedulers give a job about 30 s to end by itself.


def begin(call: Path, scheduler: Scheduler) -> None:
    """Before the first job, whose id may never be noted."""
    if not (call / "scheduler.json").exists():
        (call / "submitted.txt").touch()
        write_json(call / "scheduler.json", {"name": scheduler.name})


def note(call: Path, job: str) -> None:
    with contextlib.suppress(OSError), open(call / "submitted.txt", "a") as file:
        print(job, file=file)


def scheduler_of(call: Path) -> Scheduler | None:
    if not (call / "scheduler.json").exists():
        return None
    name = read_json(call / "scheduler.json")["name"]
    if name not in plugins.built_in("scheduler"):
        load_plan(call.parents[1])  # and with it its plugins
    return schedulers.find(name)


def unfinished(call: Path) -> "dict[str, State] | None":
    """None if the scheduler gives no answer."""
    try:
        scheduler = scheduler_of(call)
        states = scheduler.poll(call.name, (call / "submitted.txt").read_text().split()) if scheduler else {}
    except Exception as error:
        if isinstance(error, OSError | UserError) or plugins.blame(error):
            return None
        raise
    return {job: state for job, state in states.items() if state[0] not in ENDED}


def cancel_all(call: Path) -> bool:
    """Whether the scheduler has confirmed that none of the call's jobs waits or runs any more."""
    give_up = time.monotonic() + CANCEL_SECONDS
    pause = 0.1
    while (jobs := unfinished(call)) != {}:
        if jobs is None and not (call / "submitted.txt").stat().st_size:
            break  # The scheduler never took a job. One that it did not acknowledge finds nothing to do.
        active = [job for job, (kind, _) in (jobs or {}).items() if kind != "ending"]
        if time.monotonic() > give_up:
            return (
                jobs is not None and not active
            )  # A job on a dead node ends only when the node is given up.
        if active and (scheduler := scheduler_of(call)):
            with contextlib.suppress(Exception):  # The next look tells whether it worked.
                scheduler.cancel(active)
        time.sleep(pause)
        pause = min(2 * pause, 2)
    return True
