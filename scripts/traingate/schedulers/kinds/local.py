"""This machine. Under a cluster's profile it runs the jobs of a build that is inside an allocation."""

from __future__ import annotations

import os
from contextlib import suppress

from traingate.schedulers.base import Scheduler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from subprocess import Popen

    from traingate.schedulers.base import State
    from traingate.schedulers.request import Request

_NAME_VARIABLE = "TRAINGATE_JOB_NAME"


class LocalScheduler(Scheduler):
    name = "local"
    poll_seconds = 0.05

    def __init__(self) -> None:
        self._children: dict[str, Popen[bytes]] = {}

    def submit(self, request: Request) -> str:
        import subprocess

        child = subprocess.Popen(
            ["bash", "-c", request.script],
            stdin=subprocess.DEVNULL,
            env={**os.environ, _NAME_VARIABLE: request.name},
            start_new_session=True,
        )
        self._children[str(child.pid)] = child
        return str(child.pid)

    def poll(self, tag: str, jobs: list[str]) -> dict[str, State]:
        import psutil

        states = {job: state for job in jobs if (state := self.state(job))}
        for job in set(jobs) - set(states):  # Another process started it, and its id may be reused.
            with suppress(psutil.Error):
                if psutil.Process(int(job)).environ().get(_NAME_VARIABLE, "").endswith(tag):
                    states[job] = "running", ""
        return states

    def state(self, job: str) -> State | None:
        if job not in self._children:
            return None
        status = self._children[job].poll()
        if status is None:
            return "running", ""
        if status < 0 or status > 128:
            return "killed", f"was ended by signal {abs(status) % 128}"
        return ("failed", f"status {status}") if status else ("done", "")

    def cancel(self, jobs: list[str]) -> None:
        import signal

        for job in jobs:
            with suppress(ProcessLookupError):
                os.killpg(int(job), signal.SIGTERM)
