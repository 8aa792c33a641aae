"""The ranks as one Slurm step. Outside an allocation srun asks for one itself."""

from __future__ import annotations

import os
import re

from traingate.launch import layers as parts
from traingate.launch import software
from traingate.launch.failure import Failure
from traingate.launch.launcher import Launcher, Placement

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.base import Allocation

# srun would read the allocation's shape from these as if it were the step's.
_INHERITED_SHAPE = (
    *("SLURM_NTASKS", "SLURM_NPROCS", "SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK"),
    *("SLURM_MEM_PER_", "SLURM_CPU_BIND", "SLURM_DISTRIBUTION", "SLURM_GPUS"),
)
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # the batch and interactive steps, which hold no CPUs
_OUT_OF_MEMORY = "oom.kill|Out Of Memory|[Ee]xceeded .*memory limit"
_NODE_FAILURE = "DUE TO NODE FAILURE|Node failure on"
_UNREACHABLE = (
    "Unable to contact slurm|Socket timed out|Communication connection failure|Zero Bytes were"
    "|Unable to confirm allocation|job \\d+ has expired|already completing or completed"
    "|Task launch for .* failed|Job allocation \\d+ has been revoked"
)


class Srun(Launcher):
    name = "srun"
    keys = ("program", "options", "ranks_per_node")
    rank_variables = (("SLURM_PROCID", "SLURM_LOCALID"),)

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        return self.spread(parts.ranks(job, stage), job, stage, allocation)

    def spread(self, layer: Layer, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        if allocation and allocation.launcher != self.name:
            allocation = None
        nodes, pyxis = min(job["nodes"], stage["ranks"]), _pyxis(job, stage)
        words = [*parts.program(stage, "srun"), f"--nodes={nodes}", f"--ntasks={stage['ranks']}"]
        share = _share(job, stage, nodes, allocation, is_agent=layer.get("launches", False))
        words += (
            _on_chosen_nodes(share, job, stage, allocation) if allocation and "rotate" in stage else share
        )
        words += ["--kill-on-bad-exit=1", "--wait=0", "--export=ALL"]
        if job["gpus_per_node"] and not _gpu_options(job):
            words.append(f"--gpus-per-node={job['gpus_per_node']}")
        if job["memory_mb"]:
            words.append(f"--mem={job['memory_mb']}M")
        elif allocation:
            words.append("--mem=0")  # May use the job's memory, without keeping it from other steps.
        if excluded := job.get("exclude_nodes"):
            words.append(f"--exclude={','.join(excluded)}")
        if allocation is None:
            words += _request(job)
        elif layer.get("overlaps") or 0 <= int(os.environ.get("SLURM_STEP_ID", -1)) < _FIRST_SPECIAL_STEP:
            words.append("--overlap")  # The step that we are in would never give up its CPUs.
        layer.update({"index": list(self.rank_variables), "spans": nodes > 1, "contained": bool(pyxis)})
        unset: dict[str, str | None] = {
            name: None for name in os.environ if name.startswith(_INHERITED_SHAPE)
        }
        # The host's modules do not exist inside an image, but what they set is passed on.
        words = [*(software.modules(job) if pyxis else []), *words, *pyxis, *parts.options(stage)]
        step = parts.launcher("srun", words, stage, unset)
        step.update({"kind": self.name, "queues": True, "passes": ["SLURM_*", "SLURMD_*"]})
        return [step, layer]

    def explain(self, output: str, log: str, failure: Failure | None, rank_failed: bool) -> Failure | None:

        return by_slurms_words(output, log, failure, rank_failed)


def _share(job: Job, stage: Stage, nodes: int, allocation: Allocation | None, is_agent: bool) -> list[str]:
    """--exact takes no more CPUs than these, so that parallel cases share an allocation but no CPU."""
    cpus, asked = job["cpus_per_rank"], stage["launcher"].get("ranks_per_node")
    per_node = asked or -(-stage["ranks"] // nodes)
    even = [f"--ntasks-per-node={per_node}"]  # Lightning needs the variable that this sets.
    if allocation:
        # Slurm may have spread the job's CPUs unevenly, and would then refuse the same number on each node.
        have = [allocation.cpus[node] for node in allocation.nodes(job.get("exclude_nodes", []))]
        if sum(sorted((min(own // cpus, per_node) for own in have), reverse=True)[:nodes]) < stage["ranks"]:
            if is_agent:
                return [*even, "--whole"]
            even = even if asked else []
    return [f"--cpus-per-task={cpus}", *even, "--exact"]


def _on_chosen_nodes(share: list[str], job: Job, stage: Stage, allocation: Allocation) -> list[str]:
    """Slurm numbers the ranks in its own order of nodes, unless it is told each one's node."""
    placement = Placement(job, stage, allocation)
    if placement.hosts == [node for node in allocation.nodes() if node in placement.hosts]:
        return [*share, f"--nodelist={','.join(placement.hosts)}"]
    each = [placement.hosts[rank * placement.nodes // placement.ranks] for rank in range(placement.ranks)]
    return [*share, "--distribution=arbitrary", f"--nodelist={','.join(each)}"]


def _gpu_options(job: Job) -> list[str]:
    options = " ".join(job["submit_options"])
    found = re.findall(r"(?:^| )(--gpus[\w-]*|--gres(?=[= ]\S*gpu)|-G)[= ]?(\S+)", options)
    return [f"{flag}{'=' * flag.startswith('--')}{value}" for flag, value in found]


def _request(job: Job) -> list[str]:
    from traingate.schedulers.request import request_for

    words = [f"--time={request_for([job], '', '').minutes}", *_gpu_options(job)]
    words += [f"--partition={job['partition']}"] if job["partition"] else []
    words += [f"--account={job['account']}"] if job["account"] else []
    return words + (["--exclusive"] if job["exclusive"] else [])


def _pyxis(job: Job, stage: Stage) -> list[str]:
    container = job["container"]
    if not container or software.runtime(job) != "pyxis":
        return []
    return [
        f"--container-image={container['image']}",
        f"--container-mounts={','.join(software.mounts(job, stage))}",
        f"--container-workdir={stage['cwd']}",
        *container.get("options", []),
    ]


def _line(words: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?m)^(?:\[[^\]]*\] )?(?:srun|slurmstepd[^:]*|error): .*(?:{words}).*", text)


def by_slurms_words(text: str, log: str, failure: Failure | None, rank_failed: bool) -> Failure | None:
    """A step that Slurm ended is not ok, even if its ranks caught the signal and exited with 0.

    Ranks write to other files than the launcher's log, so no trainer can have printed these lines.
    """
    if failure and _line(_OUT_OF_MEMORY, text):
        return Failure("crashed", f"out of memory: {failure.reason}", failure.log)
    if line := _line("DUE TO TIME LIMIT", text):
        return Failure("timeout", f"Slurm's time limit: {line[0]}", log)
    if line := _line(_NODE_FAILURE, text):
        return Failure("lost", f"a node failed: {line[0]}", log)
    if line := _line("DUE TO PREEMPTION|DUE TO JOB REQUEUE", text):
        return Failure("lost", f"preempted: {line[0]}", log)
    # srun retries, so a complaint of its own must not excuse a rank that started and then crashed.
    if failure and not rank_failed and (line := _line(_UNREACHABLE, text)):
        return Failure("lost", f"Slurm could not run the step: {line[0]}", log)
    # Slurm also says CANCELLED when it ends a step for a failed task, but then it names the task first.
    line = _line("STEP .* CANCELLED AT", text)
    if line and not rank_failed and not _line(r": tasks? \d", text[: line.start()]):
        return Failure("lost", f"the step was cancelled: {line[0]}", log)
    return None
