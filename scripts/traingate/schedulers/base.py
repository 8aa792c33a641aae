"""What traingate needs of a batch system."""

from __future__ import annotations

import os

from traingate import plugins
from traingate.schedulers.allocation import Allocation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Literal

    from traingate.schedulers.request import Request

    Kind = Literal[
        "queued",
        "stuck",  # It can never start.
        "running",
        "unreachable",  # Its node does not answer.
        "ending",
        "done",  # It ended by itself, with status 0.
        "failed",  # It ended by itself, with another status.
        "killed",  # The scheduler ended it: cancelled, preempted, or its node failed.
        "timeout",
        "memory",
    ]
    State = tuple[Kind, str]  # with the scheduler's own reason, or ""

ANSWER_SECONDS = 60


class Scheduler:
    """Subclass this, set `name`, and write `submit`, `poll` and `cancel`.

    Each method raises OSError where the scheduler refuses or does not answer, as `run` does.
    """

    name = ""
    job_variable = ""
    """The variable that holds a job's id inside that job."""

    def submit(self, request: Request) -> str:
        """The new job's id. Raise BlockingIOError if the queue takes no more jobs for now."""
        raise NotImplementedError

    def poll(self, tag: str, jobs: list[str]) -> dict[str, State]:
        """The state of each job whose name ends with `tag`. `jobs` are the ids known so far.

        A job that has ended may be left out.
        """
        raise NotImplementedError

    def cancel(self, jobs: list[str]) -> None:
        raise NotImplementedError

    def state(self, job: str) -> State | None:
        """Of one job, or None if the scheduler cannot tell.

        It is asked inside the job after each case, which counts only if the job is still `running`.
        It is also asked why a job has left the queue.
        """
        return None

    def hosts(self, job: str) -> dict[str, int]:
        """Inside a job: its CPUs on each of its nodes."""
        return {os.uname().nodename: 1}

    def remote(self, host: str) -> list[str]:
        """Inside a job: the words that run a command on another of its nodes."""
        return ["ssh", host]

    def diagnose(self, request: Request) -> None:
        """For `traingate doctor`: raise OSError if the scheduler would refuse this request."""

    @staticmethod
    def run(*command: str, script: str = "", env: Mapping[str, str] | None = None) -> str:
        """The output of one of the scheduler's commands, which reads `script`."""
        import subprocess

        try:
            done = subprocess.run(
                command,
                input=script,
                env=env,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=ANSWER_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"{command[0]} did not answer within {ANSWER_SECONDS} s") from None
        except FileNotFoundError:
            raise OSError(f"{command[0]} is not on PATH") from None
        if done.returncode:
            said = " ".join((done.stderr or done.stdout).split())
            raise OSError(said or f"{command[0]} exited with status {done.returncode}")
        return done.stdout

    # The rest is private.

    title = ""  # as messages name it
    program = ""  # It is installed where this is on PATH.
    poll_seconds = 1.0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cls.title = vars(cls).get("title", cls.name)
            plugins.register("scheduler", cls.name, cls)

    def allocation(self) -> Allocation | None:
        """The job that this process runs in."""
        job = os.environ.get(self.job_variable)
        return Allocation(self, job) if job else None

    def cluster(self) -> str:
        """The name by which a site file can match this cluster."""
        return ""
