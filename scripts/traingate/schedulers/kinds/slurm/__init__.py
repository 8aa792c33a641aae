"""Slurm, through sbatch, squeue, scontrol and scancel. Many clusters have no working sacct."""

from __future__ import annotations

import os
import re

from traingate.schedulers.base import Scheduler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.schedulers.allocation import Allocation
    from traingate.schedulers.base import State
    from traingate.schedulers.request import Request

# The user's defaults for these would hide jobs, ask for confirmation, or make one job wait or multiply.
_HARMFUL = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX")
_QUEUE_IS_FULL = r"MaxSubmit|SubmitJobs?Limit|temporarily un"
_POLICY = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit"


class Slurm(Scheduler):
    """A job on another cluster has the id that sbatch gives it, NUMBER;CLUSTER."""

    name = "slurm"
    title = "Slurm"
    job_variable = "SLURM_JOB_ID"
    program = "sbatch"

    def submit(self, request: Request) -> str:
        from traingate.schedulers.kinds.slurm.flags import flags

        try:
            return self.ask("sbatch", "--parsable", *flags(request), script=request.script).split()[-1]
        except OSError as error:
            # Slurm names any other broken policy first.
            if re.search(_QUEUE_IS_FULL, str(error)) or str(error).startswith(_POLICY):
                raise BlockingIOError(str(error)) from None
            raise

    def diagnose(self, request: Request) -> None:
        from traingate.schedulers.kinds.slurm.flags import flags

        self.ask("sbatch", "--test-only", *flags(request), script=request.script)

    def poll(self, tag: str, jobs: list[str]) -> dict[str, State]:
        states: dict[str, State] = {}
        for cluster in sorted(_by_cluster(jobs) or [""]):
            where = [f"--clusters={cluster}"] if cluster else ["--federation"]
            mine = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}"]
            listed = self.ask("squeue", *mine, *where, "--format=%i|%T|%r|%P|%D|%j").splitlines()
            rows = [row for line in listed if len(row := line.strip().split("|", 5)) == 6]
            # In a federation a job's copy is REVOKED while a sibling cluster runs it.
            for number, *row, name in sorted(rows, key=lambda row: row[1] != "REVOKED"):
                if name.endswith(tag):
                    job = f"{number};{cluster}" if cluster else number
                    states[job] = self._state(cluster, *row)
        return states

    def _state(self, cluster: str, state: str, reason: str, partitions: str, nodes: str) -> State:
        from traingate.schedulers.kinds.slurm.states import is_too_wide, state_of

        # Slurm gives this reason also while too many of the partition's nodes are drained.
        if (state, reason) == ("PENDING", "PartitionNodeLimit"):
            where = [f"--clusters={cluster}"] if cluster else []
            limits = self.ask("scontrol", *where, "--all", "--oneliner", "show", "partition")
            if is_too_wide(int(nodes.partition("-")[0]), partitions.split(","), limits):
                return "stuck", reason
        return state_of(state, reason)

    def state(self, job: str) -> State:
        from traingate.schedulers.kinds.slurm.states import field, state_of

        number, _, cluster = job.partition(";")
        try:
            text = self.ask(
                "scontrol", *([f"--clusters={cluster}"] if cluster else []), "show", "job", number
            )
        except OSError as error:
            if "Invalid job id" in str(error):
                return "killed", "vanished from the queue"
            raise
        # A preempted job is signalled at once, and stays RUNNING through its grace time.
        if field(text, "PreemptTime") not in ("", "None"):
            return "killed", "was preempted"
        state, reason = field(text, "JobState"), field(text, "Reason")
        if state == "COMPLETING":  # Then only the reason tells why.
            state = {"TimeLimit": "TIMEOUT", "OutOfMemory": "OUT_OF_MEMORY", "NodeDown": "NODE_FAIL"}.get(
                reason, state
            )
        return state_of(state, reason)

    def cancel(self, jobs: list[str]) -> None:
        for cluster, numbers in _by_cluster(jobs).items():
            self.ask("scancel", *([f"--clusters={cluster}"] if cluster else []), *numbers)

    def hosts(self, job: str) -> dict[str, int]:
        from traingate.schedulers.kinds.slurm.allocation import cpus_by_node

        def expand(hosts: str) -> list[str]:
            return (
                self.ask("scontrol", "show", "hostnames", hosts).split() if "[" in hosts else hosts.split(",")
            )

        return cpus_by_node(self.ask("scontrol", "show", "-d", "job", job), expand)

    def allocation(self) -> Allocation | None:
        if job := os.environ.get(self.job_variable):
            from traingate.schedulers.kinds.slurm.allocation import SlurmAllocation

            return SlurmAllocation(self, job)
        return None

    def cluster(self) -> str:
        if name := os.environ.get("SLURM_CLUSTER_NAME"):
            return name
        found = re.search(r"^ClusterName\s*=\s*(\S+)", self.ask("scontrol", "show", "config"), re.MULTILINE)
        return found[1] if found else ""

    def ask(self, *command: str, script: str = "") -> str:
        env = {name: value for name, value in os.environ.items() if not name.startswith(_HARMFUL)}
        return self.run(*command, script=script, env=env)


def _by_cluster(jobs: list[str]) -> dict[str, list[str]]:
    numbers: dict[str, list[str]] = {}
    for job in jobs:
        number, _, cluster = job.partition(";")
        numbers.setdefault(cluster, []).append(number)
    return numbers
