"""What `traingate doctor` checks on a scheduler: it takes each request, and a node can do our work."""

import contextlib
import dataclasses
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from traingate import plugins, schedulers
from traingate.records.build_folder import jobs_of
from traingate.records.plan import Plan
from traingate.schedulers.base import Scheduler, job_script
from traingate.schedulers.request import Request, request_for
from traingate.workflow.diagnosis import Observation, nearest_folder, weekly_scheduler
from traingate.workflow.submitted import ENDED

QUEUE_SECONDS = 60
# As the runner does after every case.
_PROBE = """
import os, sys, traingate.plugins, traingate.schedulers
traingate.plugins.load(sys.argv[3:])
scheduler = traingate.schedulers.find(sys.argv[2])
scheduler.state(os.environ.get(scheduler.job_variable, ""))
open(sys.argv[1], "x")
"""


def check_schedulers(plan: Plan, name: str | None) -> Iterator[Observation]:
    """The named one, else that of a weekly build's script, else each that is installed."""
    if allocation := schedulers.current_allocation(plugins.names("scheduler")):
        yield Observation("ok", f"cases run inside the allocation, {allocation.label}")
        return
    weekly = weekly_scheduler() if plan["tier"] == "weekly" and not name else None
    name = name or weekly
    known = map(schedulers.find, [name] if name else plugins.names("scheduler"))
    silent, answered = [], False
    for scheduler in (scheduler for scheduler in known if name or shutil.which(scheduler.program)):
        try:
            scheduler.poll(plan["call"], [])
        except OSError as error:
            silent.append(f"{scheduler.title} does not answer: {error}")
        else:
            answered = True
            yield from _check(plan, scheduler)
    if not answered:
        cause = "; ".join(silent) or "no scheduler is installed"
        if weekly:
            yield Observation("FAILED", f"weekly.sh has `--profile {weekly}`, but {cause}")
        elif name or any(cases[0]["partition"] or cases[0]["account"] for cases in jobs_of(plan)):
            yield Observation(
                "FAILED", cause if name else f"cases name a partition or an account, but {cause}"
            )
        else:
            yield Observation("warning", f"builds can run only on this machine, since {cause}")


def _check(plan: Plan, scheduler: Scheduler) -> Iterator[Observation]:
    title = scheduler.title
    if plan["site"] == "local":
        limit = f"at most {plan['max_ranks']} ranks run at once, and larger cases are skipped"
        yield Observation("warning", f"{title}: no site file matches this cluster, so {limit}")
    requests = {}
    for cases, job in zip(jobs_of(plan), plan["jobs"], strict=True):
        request = request_for(cases, f"tg.doctor.{plan['call']}", "#!/bin/bash\ntrue\n")
        requests[repr(request)] = request, job["suite"]
    accepted = []
    for request, suite in requests.values():
        try:
            scheduler.diagnose(request)
            accepted.append(request)
        except OSError as error:
            shape = f"{request.ranks} ranks on {request.nodes} nodes"
            yield Observation("FAILED", f"{title} refuses a job of {suite} ({shape}): {error}")
    if accepted:
        yield Observation("ok", f"{title} accepts {len(accepted)} of {len(requests)} different requests")
        yield _probe(plan, scheduler, min(accepted, key=lambda request: request.ranks))


def _probe(plan: Plan, scheduler: Scheduler, smallest: Request) -> Observation:
    """One task for a moment, where the smallest case would run."""
    results = Path(plan["settings"]["results"])
    with tempfile.TemporaryDirectory(dir=nearest_folder(results), prefix=".doctor-") as trial:
        words = [
            sys.executable,
            "-P",
            "-c",
            _PROBE,
            f"{trial}/seen",
            scheduler.name,
            *plan["settings"]["plugins"],
        ]
        log = Path(trial, "log")
        shape = {"nodes": 1, "ranks": 1, "ranks_per_node": 1, "minutes": 2, "exclusive": False}
        request = dataclasses.replace(smallest, script=job_script(shlex.join(words), log, scheduler), **shape)  # type: ignore[arg-type]
        try:
            has_ended = _run(scheduler, request, plan["call"])
        except OSError as error:
            return Observation("warning", f"{scheduler.title}: no node was tried: {error}")
        if "seen" in os.listdir(trial):
            return Observation("ok", f"a node runs {sys.executable} and writes in {results}")
        if not has_ended:
            return Observation("warning", f"{scheduler.title}: no node was free within {QUEUE_SECONDS} s")
        said = log.read_text(errors="replace").strip()[-400:] if log.exists() else "it left no output"
        return Observation(
            "FAILED",
            f"a node cannot run {sys.executable}, ask for its job's state and write in {results}: {said}",
        )


def _run(scheduler: Scheduler, request: Request, tag: str) -> bool:
    job, give_up = scheduler.submit(request), time.monotonic() + QUEUE_SECONDS
    try:
        while (state := scheduler.poll(tag, [job]).get(job)) and state[0] not in ENDED:
            if time.monotonic() > give_up:
                return False
            time.sleep(scheduler.poll_seconds / 2)
        return True
    finally:
        with contextlib.suppress(OSError):
            scheduler.cancel([job])
