"""Slurm, through sbatch, squeue, scontrol and scancel. Many clusters have no working sacct."""

from __future__ import annotations

import math
import os
import re

from traingate.schedulers.base import Allocation, Scheduler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from traingate.schedulers.base import State
    from traingate.schedulers.request import Request

# The user's defaults for these would hide jobs, ask for confirmation, or make one job wait or multiply.
_HARMFUL = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY_INX")
_QUEUE_IS_FULL = r"MaxSubmit|SubmitJobs?Limit|temporarily un"
_POLICY = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit"
_SHAPE_VARIABLES = "NODELIST JOB_NODELIST NNODES JOB_NUM_NODES JOB_CPUS_PER_NODE TASKS_PER_NODE NTASKS NPROCS"
_CUT_AT = 127  # Up to 24.11, Slurm prints no more characters of a node's CPU_IDs.
_GPU_OPTION = re.compile(r"(?:^| )(?:--gpus|-G|--gres[= ]\S*gpu)")
_PARTITION = re.compile(r"(?:^| )(?:--partition[= ]|-p ?)(\S+)")
_WARNING = re.compile(r"--signal[= ][^ @]+(?:@(\d+))?")
_EXCLUDED = re.compile(r"(?:^| )(?:--exclude[= ]|-x ?)(\S+)")
_NEVER_STARTS = (
    r"Partition(TimeLimit|Config)|BadConstraints|\w*Max\w*Per(Job|Node)\w*|QOSMin\w*|MaxMemPerLimit"
    r"|InvalidQOS|(Account|QOS)NotAllowed"
)


class Slurm(Scheduler):
    """A job on another cluster has the id that sbatch gives it, NUMBER;CLUSTER."""

    name = "slurm"
    title = "Slurm"
    job_variable = "SLURM_JOB_ID"
    program = "sbatch"

    def submit(self, request: Request) -> str:

        try:
            return self.ask(
                "sbatch", "--parsable", *flags(self._fitted(request)), script=request.script
            ).split()[-1]
        except OSError as error:
            # Slurm names any other broken policy first.
            if re.search(_QUEUE_IS_FULL, str(error)) or str(error).startswith(_POLICY):
                raise BlockingIOError(str(error)) from None
            raise

    def diagnose(self, request: Request) -> None:

        self.ask("sbatch", "--test-only", *flags(self._fitted(request)), script=request.script)

    def _fitted(self, request: Request) -> Request:
        if not (request.may_be_shorter and request.minutes):
            return request
        from dataclasses import replace

        asked = _PARTITION.findall(" ".join(request.options)) or [
            request.partition or os.environ.get("SBATCH_PARTITION")
        ]
        limit = longest_minutes(asked[-1], self.ask("scontrol", "--all", "--oneliner", "show", "partition"))
        return replace(request, minutes=min(request.minutes, limit or request.minutes))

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

        # Slurm gives this reason also while too many of the partition's nodes are drained.
        if (state, reason) == ("PENDING", "PartitionNodeLimit"):
            where = [f"--clusters={cluster}"] if cluster else []
            limits = self.ask("scontrol", *where, "--all", "--oneliner", "show", "partition")
            if is_too_wide(int(nodes.partition("-")[0]), partitions.split(","), limits):
                return "stuck", reason
        return state_of(state, reason)

    def state(self, job: str) -> State:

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

        def expand(hosts: str) -> list[str]:
            return (
                self.ask("scontrol", "show", "hostnames", hosts).split() if "[" in hosts else hosts.split(",")
            )

        return cpus_by_node(self.ask("scontrol", "show", "-d", "job", job), expand)

    def allocation(self) -> Allocation | None:
        if job := os.environ.get(self.job_variable):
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


class SlurmAllocation(Allocation):
    """The Slurm job that we run in. Of its variables only SLURM_JOB_ID is relied on."""

    launcher = "srun"
    own_variables = ("SLURM_*", "SLURMD_*")

    def keep_only(self, nodes: list[str], folder: str) -> None:
        """scontrol leaves two scripts in the current folder, which would set the variables anew."""
        update = ["scontrol", "update", f"JobId={self.job}", f"NodeList={','.join(nodes)}"]
        self.scheduler.run("sh", "-c", 'cd "$0" && "$@" && rm -f slurm_job_*_resize.*sh', folder, *update)
        del self.cpus
        for name in _SHAPE_VARIABLES.split():
            os.environ.pop(f"SLURM_{name}", None)

    def this_node(self) -> str:
        return os.environ.get("SLURMD_NODENAME") or super().this_node()

    def address(self, node: str) -> str:
        try:
            return field(self.scheduler.run("scontrol", "show", "node", node), "NodeAddr") or node
        except OSError:
            return node  # A container has no scontrol, and on most clusters the name is the address.

    def variables(self, cpus_per_rank: int) -> dict[str, str | None]:
        hosts, count = ",".join(self.cpus), str(len(self.cpus))
        known = {
            "SLURM_JOBID": self.job,
            "SLURM_NODELIST": hosts,
            "SLURM_JOB_NODELIST": hosts,
            "SLURM_NNODES": count,
            "SLURM_JOB_NUM_NODES": count,
            "SLURM_JOB_CPUS_PER_NODE": ",".join(map(str, self.cpus.values())),
            "SLURM_TASKS_PER_NODE": ",".join(str(cpus // cpus_per_rank or 1) for cpus in self.cpus.values()),
        }
        return {name: value for name, value in known.items() if name not in os.environ}


def cpus_by_node(details: str, expand: Callable[[str], list[str]]) -> dict[str, int]:
    """From `scontrol show -d job`. Nodes whose list was cut share what the others leave of the total."""
    cpus = {}
    for hosts, ids in re.findall(r"\sNodes=(\S+) CPU_IDs=(\S+)", details):
        spans = [] if len(ids) >= _CUT_AT else [span.split("-") for span in ids.split(",")]
        cpus.update(dict.fromkeys(expand(hosts), sum(int(span[-1]) - int(span[0]) + 1 for span in spans)))
    if cut := [node for node in cpus if not cpus[node]]:
        cpus.update(dict.fromkeys(cut, (int(field(details, "NumCPUs")) - sum(cpus.values())) // len(cut)))
    return cpus


def flags(request: Request) -> list[str]:
    """The user's options come after those that they may replace, and before those that they may not."""
    options = " ".join(request.options)
    words = [f"--nodes={request.nodes}", f"--ntasks={request.ranks}"]
    words += [f"--ntasks-per-node={request.ranks_per_node}"] if request.ranks > 1 else []
    words += [f"--cpus-per-task={request.cpus_per_rank}"]
    words += [f"--time={request.minutes + _warning_minutes(options)}"] if request.minutes else []
    if request.gpus_per_node and not _GPU_OPTION.search(options):  # sbatch takes only one such request.
        words.append(f"--gpus-per-node={request.gpus_per_node}")
    if request.memory_mb and "--mem-per-" not in options:
        words.append(f"--mem={request.memory_mb}M")
    words += [f"--partition={request.partition}"] if request.partition else []
    words += [f"--account={request.account}"] if request.account else []
    words += ["--exclusive"] if request.exclusive else []
    words += ["--export=ALL", *request.options]
    if request.exclude_nodes:
        words.append(f"--exclude={','.join([*_EXCLUDED.findall(options), *request.exclude_nodes])}")
    return [*words, f"--job-name={request.name}", "--output=/dev/null", "--no-requeue"]


def _warning_minutes(options: str) -> int:
    """--signal reaches a job that still counts as running, up to a minute early. So it must come late."""
    warning = _WARNING.search(options)
    return math.ceil(int(warning[1] or 60) / 60) + 1 if warning else 0


def field(text: str, name: str) -> str:
    """One value in the output of `scontrol show`."""
    found = re.search(rf"(?:^|\s){name}=(\S*)", text)
    return found[1] if found else ""


def state_of(state: str, reason: str) -> State:
    if state == "PENDING":
        return "stuck" if re.fullmatch(_NEVER_STARTS, reason) else "queued", reason
    if state in ("COMPLETING", "STAGE_OUT"):
        return "ending", "was cancelled or preempted"
    ended: dict[str, State] = {
        "COMPLETED": ("done", ""),
        "FAILED": ("failed", reason),
        "TIMEOUT": ("timeout", "reached its time limit"),
        "DEADLINE": ("timeout", "reached its time limit"),
        "OUT_OF_MEMORY": ("memory", "ran out of memory"),
        "NODE_FAIL": ("killed", "lost a node"),
        "BOOT_FAIL": ("killed", "lost a node"),
        "CANCELLED": ("killed", "was cancelled or preempted"),
        "PREEMPTED": ("killed", "was preempted"),
    }
    if state in ("RUNNING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING", "CONFIGURING", "REVOKED"):
        return "running", ""
    return ended.get(state, ("queued", state))


def longest_minutes(partitions: str | None, listing: str) -> int | None:
    """The time limit of the named partitions, or of the default one.

    >>> longest_minutes(None, "PartitionName=a Default=NO MaxTime=00:05:00\\nDefault=YES MaxTime=1-01:30:00")
    1530
    """
    limits = []
    for line in listing.splitlines():
        is_meant = (
            field(line, "PartitionName") in partitions.split(",") if partitions else "Default=YES" in line
        )
        if is_meant and (time := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", field(line, "MaxTime"))):
            limits.append((int(time[1] or 0) * 24 + int(time[2])) * 60 + int(time[3]))
    return min(limits, default=None)


def is_too_wide(nodes: int, partitions: list[str], listing: str) -> bool:
    """Whether none of the partitions could take this many nodes, even with all of them up."""
    lines = [line for line in listing.splitlines() if field(line, "PartitionName") in partitions]

    def fits(line: str) -> bool:
        most = [int(limit) for key in ("MaxNodes", "TotalNodes") if (limit := field(line, key)).isdecimal()]
        return int(field(line, "MinNodes") or 0) <= nodes <= min(most, default=nodes)

    return bool(lines) and not any(map(fits, lines))
