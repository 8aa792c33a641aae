"""Submits jobs as the queue takes them, and follows each to its end, under any scheduler."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from traingate import plugins
from traingate.launch.endings import failure_of
from traingate.launch.failure import Failure
from traingate.launch.runner import STOPPED
from traingate.schedulers.base import Scheduler
from traingate.schedulers.request import Request
from traingate.workflow import submitted
from traingate.workflow.progress import say
from traingate.workflow.work import Work

if TYPE_CHECKING:
    from traingate.schedulers.base import State

SLOWEST_POLL = 30  # times the scheduler's fastest
ENDING_SECONDS = 30  # A job that has left its records need not be waited for through a long epilog.
UNREACHABLE_SECONDS = 300


@dataclass(eq=False)
class Followed:
    request: Request
    work: Work
    job: str = ""  # its id, once it is submitted
    kind: str = ""
    since: float = 0  # when it was first seen in this kind of state
    is_over: bool = False
    problem: str = ""  # why its work is not done, once it is over


class Follower:
    def __init__(self, scheduler: Scheduler, call: Path, latency: float, log: Callable[[str], None]) -> None:
        """`latency` is how long the shared file system may take to show a file."""
        self.scheduler, self.call, self.latency, self.log = scheduler, call, latency, log
        self._polled = self._changed = self._refused = 0.0

    def advance(self, jobs: list[Followed]) -> None:
        """Call it often: the scheduler is asked ever less while nothing happens."""
        fastest, now = self.scheduler.poll_seconds, time.monotonic()
        pause = min(max(fastest, (now - self._changed) / 5), SLOWEST_POLL * fastest)
        try:
            if now - self._polled >= pause and (queued := [job for job in jobs if job.job]):
                self._polled = now
                self._poll(queued)
            if now - self._refused >= pause:
                self._submit([job for job in jobs if not job.job])
        except Exception as error:
            if not (place := plugins.blame(error)):
                raise
            for job in (job for job in jobs if not job.is_over):
                self._give_up(job, Failure("lost", f"the scheduler {self.scheduler.name} failed: {place}"))

    def _submit(self, jobs: list[Followed]) -> None:
        for job in jobs:
            if (self.call / STOPPED).exists():
                return
            if job.work.would_only_crash():
                self._close(job, Failure("lost", "it was not submitted"))
                continue
            try:
                job.job = self.scheduler.submit(job.request)
            except BlockingIOError as error:
                message = f"{self.scheduler.title} takes no more jobs for now, so the rest wait: {error}"
                (self.log if self._refused else say)(message)
                self._refused = time.monotonic()
                return
            except OSError as error:
                self._close(job, Failure("lost", f"{self.scheduler.title} refused the job: {error}"))
            else:
                submitted.note(self.call, job.job)
                self.log(f"{job.request.name} is {self._label(job)}")
                self._changed = time.monotonic()

    def _poll(self, jobs: list[Followed]) -> None:
        try:
            states = self.scheduler.poll(self.call.name, [job.job for job in jobs])
        except OSError as error:
            self.log(f"{self.scheduler.title} does not answer: {error}")
            return
        for job in jobs:
            self._follow(job, states.get(job.job))

    def _follow(self, job: Followed, state: State | None) -> None:
        if state is None and not job.work.has_answered():
            with contextlib.suppress(OSError):
                state = self.scheduler.state(job.job)
        kind = state[0] if state else "forgotten"
        if kind != job.kind:
            job.kind, job.since = kind, time.monotonic()
        waited = time.monotonic() - job.since
        failure = failure_of(self._label(job), state or ("killed", "vanished from the queue"))
        if (
            kind == "stuck"
            or (kind == "unreachable" and waited >= UNREACHABLE_SECONDS)
            or (kind == "queued" and job.work.would_only_crash())
        ):
            self._give_up(job, failure)
        elif kind in ("killed", "timeout", "memory", "failed"):
            self._close(job, failure, was_ended=kind in ("killed", "timeout"))
        elif (kind in ("done", "forgotten") and (waited >= self.latency or job.work.has_answered())) or (
            kind == "ending" and waited >= ENDING_SECONDS and job.work.has_answered()
        ):
            self._close(job, failure)

    def _give_up(self, job: Followed, failure: Failure) -> None:
        if job.job:
            with contextlib.suppress(Exception):  # The call's end cancels whatever is left.
                self.scheduler.cancel([job.job])
        self._close(job, failure)

    def _close(self, job: Followed, failure: Failure, was_ended: bool = False) -> None:
        if job.kind in ("done", "failed"):
            with contextlib.suppress(OSError, IndexError):
                failure.reason += (
                    f": {job.work.log.read_text(errors='replace').strip().splitlines()[-1][:300]}"
                )
        try:
            job.problem = "" if job.work.close(failure, was_ended) else failure.reason
        except OSError as error:
            job.problem = str(error)
        job.is_over, self._changed = True, time.monotonic()

    def _label(self, job: Followed) -> str:
        return f"{self.scheduler.title} job {job.job}"
