"""What traingate needs of a batch system, and the job of one that this process runs in."""

from __future__ import annotations

import os
from functools import cached_property

from traingate import plugins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path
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
    from collections.abc import Sequence


ANSWER_SECONDS = 60
OWN_JOB_VARIABLE = "TRAINGATE_OWN_JOB"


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

    def keep_only(self, nodes: list[str], folder: str) -> None:
        """Gives the job's other nodes back, if the scheduler can take them. It may write in `folder`."""

    def this_node(self) -> str:
        return os.uname().nodename

    def address(self, node: str) -> str:
        return node

    def variables(self, cpus_per_rank: int) -> dict[str, str | None]:
        """Those by which mpirun and scripts know the job, where this process lacks them."""
        return {}


def job_script(command: str, log: Path, scheduler: Scheduler) -> str:
    """It finds its own log and folder, since schedulers read some characters of a path as placeholders."""
    import shlex

    lines = ["#!/bin/bash", f"exec >>{shlex.quote(str(log))} 2>&1", f"cd {shlex.quote(os.getcwd())} || exit"]
    if scheduler.job_variable:
        lines.append(f"export {OWN_JOB_VARIABLE}=${scheduler.job_variable}")
    return "\n".join([*lines, "set -euo pipefail", command, ""])
