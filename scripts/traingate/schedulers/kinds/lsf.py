"""IBM Spectrum LSF 10.1, through bsub, bjobs, bkill and blaunch."""

from __future__ import annotations

import os
import re

from traingate.schedulers.base import Scheduler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.schedulers.base import State
    from traingate.schedulers.request import Request

_FIELDS = "jobid stat exit_reason pend_reason delimiter='|'"
_NOT_FOUND = r"is not found|No (\w+ )?job found"


class Lsf(Scheduler):
    name = "lsf"
    title = "LSF"
    job_variable = "LSB_JOBID"
    program = "bsub"

    def submit(self, request: Request, *more: str) -> str:
        try:
            answer = self._ask("bsub", *more, *_flags(request), script=request.script)
        except OSError as error:
            if "threshold reached" in str(error):
                raise BlockingIOError(str(error)) from None
            raise
        if found := re.search(r"Job <(\d+)> is submitted", answer):
            return found[1]
        raise OSError(f"bsub named no job: {answer.strip()}")

    def diagnose(self, request: Request) -> None:
        """bsub has no trial run, so the job is submitted on hold and removed."""
        self.cancel([self.submit(request, "-H")])

    def poll(self, tag: str, jobs: list[str]) -> dict[str, State]:
        return self._states("-J", f"*{tag}")

    def state(self, job: str) -> State:
        return self._states(job).get(job, ("killed", "vanished from the queue"))

    def cancel(self, jobs: list[str]) -> None:
        self._ask("bkill", *jobs)

    def hosts(self, job: str) -> dict[str, int]:
        words = os.environ.get("LSB_MCPU_HOSTS", "").split()
        if "CSM_ALLOCATION_ID" in os.environ:  # The first is the launch node, where no rank may run.
            words = words[2:]
        return dict(zip(words[::2], map(int, words[1::2]), strict=True)) or super().hosts(job)

    def remote(self, host: str) -> list[str]:
        return ["blaunch", "-no-shell", host]

    def cluster(self) -> str:
        found = re.search(r"My cluster name is (\S+)", self._ask("lsid"))
        return found[1] if found else ""

    def _states(self, *selection: str) -> dict[str, State]:
        try:
            listed = self._ask("bjobs", "-a", "-noheader", "-o", _FIELDS, *selection)
        except OSError as error:
            if re.search(_NOT_FOUND, str(error)):
                return {}
            raise
        rows = (line.split("|", 3) for line in listed.splitlines())
        return {row[0]: _state(*row[1:]) for row in rows if len(row) == 4}

    def _ask(self, *command: str, script: str = "") -> str:
        """Left alone, LSF's commands try again for ever."""
        return self.run(*command, script=script, env={**os.environ, "LSB_NTRIES": "1"})


def _flags(request: Request) -> list[str]:
    options = request.options
    words, needs = [], []
    if request.exclude_nodes:
        others = " && ".join(f"hname!='{node}'" for node in request.exclude_nodes)
        needs.append(f"select[{others}]")
    if request.launcher == "jsrun" or "-nnodes" in options:  # Such clusters give whole nodes.
        words += [] if "-nnodes" in options else ["-nnodes", str(request.nodes)]
    else:
        slots = request.ranks_per_node * request.cpus_per_rank
        words += [] if "-n" in options else ["-n", str(slots * request.nodes)]
        needs += [] if "span[" in " ".join(options) else [f"span[ptile={slots}]"]
        needs += [f"rusage[mem={request.memory_mb}MB/host]"] if request.memory_mb else []
        words += ["-gpu", f"num={request.gpus_per_node}"] * bool(
            request.gpus_per_node and "-gpu" not in options
        )
        words += ["-x"] if request.exclusive else []
    words += ["-R", " ".join(needs)] if needs else []
    for flag, value in (("-W", request.minutes), ("-q", request.partition), ("-P", request.account)):
        words += [flag, str(value)] if value and flag not in options else []
    return [*words, *options, "-J", request.name, "-o", "/dev/null", "-rn"]


def _state(state: str, exit_reason: str, pending_reason: str) -> State:
    """A job that LSF ends has a TERM_ reason, whatever its exit status."""
    cause = exit_reason.partition(":")[0].strip()
    if cause in ("TERM_RUNLIMIT", "TERM_CPULIMIT", "TERM_DEADLINE"):
        return "timeout", "reached its time limit"
    if cause in ("TERM_MEMLIMIT", "TERM_SWAP"):
        return "memory", "ran out of memory"
    if cause.startswith("TERM_"):
        return "killed", f"was ended ({exit_reason.strip()})"
    known: dict[str, State] = {
        "DONE": ("done", ""),
        "EXIT": ("failed", ""),
        "UNKWN": ("unreachable", ""),
        "ZOMBI": ("killed", "lost a node"),
        **dict.fromkeys(["RUN", "USUSP", "SSUSP"], ("running", "")),
    }
    return known.get(state, ("queued", pending_reason.strip(" -;")))
