"""Grid Engine and its descendants, through qsub, qstat, qdel, qacct and qrsh."""

from __future__ import annotations

import os
import re
from functools import cached_property

from traingate.schedulers.base import Scheduler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.schedulers.base import Allocation, State
    from traingate.schedulers.request import Request

_NO_CLIENT = "neither submit nor admin host"


class GridEngine(Scheduler):
    name = "gridengine"
    title = "Grid Engine"
    job_variable = "JOB_ID"
    program = "qconf"  # PBS has a qsub too.

    def submit(self, request: Request, *more: str) -> str:
        import shlex

        # A job starts in a login shell, whose profile may replace these.
        kept = [
            f"export {name}={shlex.quote(os.environ.get(name, ''))}" for name in ("PATH", "LD_LIBRARY_PATH")
        ]
        script = "\n".join([*(line for line in kept if not line.endswith("=''")), request.script])
        try:
            return self.run("qsub", "-terse", *self._flags(request), *more, script=script).split()[-1]
        except OSError as error:
            if "jobs are allowed per" in str(error):
                raise BlockingIOError(str(error)) from None
            raise

    def diagnose(self, request: Request) -> None:
        self.cancel([self.submit(request, "-h")])

    def poll(self, tag: str, jobs: list[str]) -> dict[str, State]:
        from xml.etree import ElementTree

        try:
            listed = ElementTree.fromstring(self.run("qstat", "-f", "-ne", "-xml"))
        except ElementTree.ParseError as error:
            raise OSError(f"qstat gave no list of jobs: {error}") from None
        silent = [queue for queue in listed.iter("Queue-List") if "u" in queue.findtext("state", "")]
        cut_off = {number.text for queue in silent for number in queue.iter("JB_job_number")}
        states = {}
        for job in listed.iter("job_list"):
            if job.findtext("JB_name", "").endswith(tag):
                number = job.findtext("JB_job_number", "")
                states[number] = _state(job.findtext("state", ""), number in cut_off)
        return states

    def state(self, job: str) -> State | None:
        try:
            if state := self.poll("", []).get(job):
                return state
        except OSError as error:
            # Then nothing is lost: Grid Engine ends a job by SIGKILL, and warns only the runner.
            if _NO_CLIENT in str(error):
                return None
            raise
        if job == os.environ.get(self.job_variable):
            return "killed", "vanished from the queue"
        try:
            account = self.run("qacct", "-j", job)
        except OSError:
            return None  # It is written some seconds after the job's end.
        # Tasks on other nodes have entries too; the job's own is the last.
        failed, status = (
            re.findall(rf"(?m)^{key}\s+(\d+)", account)[-1] for key in ("failed", "exit_status")
        )
        if failed in ("37", "44"):  # Univa's has the second.
            return "timeout", "reached its limit of time or memory"
        if failed != "0":
            return "killed", "was deleted or killed"
        return ("done", "") if status == "0" else ("failed", f"status {status}")

    def cancel(self, jobs: list[str]) -> None:
        self.run("qdel", *jobs)

    def hosts(self, job: str) -> dict[str, int]:
        if not (path := os.environ.get("PE_HOSTFILE")):
            return super().hosts(job)
        cpus: dict[str, int] = {}
        with open(path) as file:
            for host, slots, *_ in map(str.split, file):
                cpus[host] = cpus.get(host, 0) + int(slots)
        return cpus

    def remote(self, host: str) -> list[str]:
        return ["qrsh", "-inherit", "-noshell", "-nostdin", "-V", host]

    def allocation(self) -> Allocation | None:
        return super().allocation() if "SGE_JOB_SPOOL_DIR" in os.environ else None  # Others set JOB_ID too.

    def cluster(self) -> str:
        return os.environ.get("SGE_CLUSTER_NAME", "")

    def _flags(self, request: Request) -> list[str]:
        per_node = request.ranks_per_node * request.cpus_per_rank
        words = ["-V", "-S", "/bin/bash", "-wd", "/", "-o", "/dev/null", "-j", "y", "-r", "n"]
        if per_node * request.nodes > 1 and "-pe" not in request.options:
            # Slots can be reserved only through a parallel environment, and its rule spreads them.
            rules = [str(per_node), "$round_robin", "$fill_up"]
            rules.insert(0 if request.nodes == 1 else len(rules), "$pe_slots")
            names = [self._environments[rule] for rule in rules if rule in self._environments]
            words += ["-pe", names[0], str(per_node * request.nodes)] if names else []
        limits = [f"h_rt={request.minutes * 60}"] if request.minutes else []
        slots = per_node if "-pe" in (*words, *request.options) else 1
        limits += (
            [f"mem_free={self._share('mem_free', request.memory_mb, slots)}M"] if request.memory_mb else []
        )
        limits += [f"gpu={self._share('gpu', request.gpus_per_node, slots)}"] if request.gpus_per_node else []
        limits += ["exclusive=true"] if request.exclusive else []
        limits += [f"hostname=!({'|'.join(request.exclude_nodes)})"] if request.exclude_nodes else []
        words += ["-l", ",".join(limits)] if limits else []
        words += ["-q", request.partition] if request.partition else []
        words += ["-A", request.account] if request.account else []
        # This refuses a job that no queue could ever run. It cannot judge a measured value like free memory.
        words += [] if request.memory_mb or "-l" in request.options else ["-w", "e"]
        return [*words, *request.options, "-N", request.name]

    def _share(self, resource: str, per_node: int, slots: int) -> str:
        """A consumable is multiplied by the job's slots, unless the site counts it by the job or the host."""
        for row in map(str.split, self.run("qconf", "-sc").splitlines() if slots > 1 else []):
            if resource in row[:2] and row[5:6] == ["YES"]:
                return f"{per_node / slots:g}" if row[2] == "DOUBLE" else str(-(-per_node // slots))
        return str(per_node)

    @cached_property
    def _environments(self) -> dict[str, str]:
        """For each allocation rule, the first parallel environment that some queue offers."""
        found: dict[str, str] = {}
        for name in self._lines("qconf", "-spl"):
            rule = re.search(r"allocation_rule\s+(\S+)", self.run("qconf", "-sp", name))
            if rule and self._lines("qselect", "-pe", name):
                found.setdefault(rule[1], name)
        return found

    def _lines(self, *command: str) -> list[str]:
        """These commands fail where their list is empty."""
        try:
            return self.run(*command).split()
        except OSError as error:
            if re.search("no parallel environment|no queues|exited with status", str(error)):
                return []
            raise


def _state(letters: str, is_cut_off: bool) -> State:
    if "d" in letters:
        return "ending", "was deleted or killed"
    if "E" in letters:
        return "stuck", f"state {letters}; qstat -j tells why"
    if "q" in letters:
        return "queued", "held" if "h" in letters else ""
    return "unreachable" if is_cut_off else "running", ""
