"""What Slurm says about the allocation that we run in. Of its variables only SLURM_JOB_ID is relied on."""

from __future__ import annotations

import os
import re
import subprocess
from functools import cached_property

from traingate.launch.failure import Failure

OWN_JOB_VARIABLE = "TRAINGATE_OWN_JOB"
_PATIENCE = 60.0


def _scontrol(*arguments: str, seconds: float = _PATIENCE) -> str:
    try:
        done = subprocess.run(
            ["scontrol", "show", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise Failure("lost", f"Slurm did not answer within {seconds:g} s") from None
    except OSError as error:
        raise Failure("lost", f"cannot reach Slurm: scontrol: {error.strerror}") from None
    if done.returncode:
        raise Failure("lost", f"cannot reach Slurm: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout


def _field(text: str, name: str) -> str:
    found = re.search(rf"(?:^|\s){name}=(\S*)", text)
    return found[1] if found else ""


def _host_names(hosts: str) -> list[str]:
    return _scontrol("hostnames", hosts).split() if "[" in hosts else hosts.split(",")


def node_address(node: str) -> str:
    try:
        return _field(_scontrol("node", node), "NodeAddr") or node
    except Failure:
        return node  # A container has no scontrol, and on most clusters the name is the address.


class Allocation:
    def __init__(self, job_id: str) -> None:
        self.job_id = job_id
        self.is_own = os.environ.get(OWN_JOB_VARIABLE) == job_id  # and not shared with other cases

    @cached_property
    def _cpus(self) -> dict[str, int]:
        cpus = {}
        for hosts, ids in re.findall(r"\sNodes=(\S+) CPU_IDs=(\S+)", _scontrol("-d", "job", self.job_id)):
            spans = [span.split("-") for span in ids.split(",")]
            count = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
            cpus.update(dict.fromkeys(_host_names(hosts), count))
        if not cpus:
            raise Failure("lost", f"Slurm job {self.job_id} has no nodes any more")
        return cpus

    def cpus(self) -> dict[str, int]:
        """The job's CPUs on each of its nodes."""
        return self._cpus

    def nodes(self) -> list[str]:
        return list(self._cpus)

    def address(self, node: str | None = None) -> str:
        return node_address(node or self.nodes()[0])

    def variables(self, cpus_per_rank: int) -> dict[str, str | None]:
        """Those by which mpirun and scripts know the allocation, where Snakemake has removed them."""
        hosts, count = ",".join(self._cpus), str(len(self._cpus))
        known = {
            "SLURM_JOBID": self.job_id,
            "SLURM_NODELIST": hosts,
            "SLURM_JOB_NODELIST": hosts,
            "SLURM_NNODES": count,
            "SLURM_JOB_NUM_NODES": count,
            "SLURM_JOB_CPUS_PER_NODE": ",".join(map(str, self._cpus.values())),
            "SLURM_TASKS_PER_NODE": ",".join(str(cpus // cpus_per_rank or 1) for cpus in self._cpus.values()),
        }
        return {name: value for name, value in known.items() if name not in os.environ}

    def ending(self) -> Failure | None:
        """Why Slurm is ending the job, if it is. Asked in the seconds between its SIGTERM and SIGKILL."""
        try:
            text = _scontrol("job", self.job_id, seconds=_PATIENCE)
        except Failure as failure:
            return failure
        return job_ending(self.job_id, _field(text, "JobState"), _field(text, "Reason"))


def job_ending(job_id: str, state: str, reason: str) -> Failure | None:
    """While a job's processes are being ended its state is COMPLETING, and only the reason tells why."""
    if state in ("RUNNING", "SUSPENDED", ""):
        return None
    if state in ("TIMEOUT", "DEADLINE") or reason == "TimeLimit":
        return Failure("timeout", f"Slurm job {job_id} reached its time limit")
    if state == "OUT_OF_MEMORY" or reason == "OutOfMemory":
        return Failure("crashed", f"Slurm job {job_id} ran out of memory")
    if state == "NODE_FAIL" or reason == "NodeDown":
        return Failure("lost", f"a node of Slurm job {job_id} failed")
    return Failure("lost", f"Slurm job {job_id} was cancelled or preempted")
