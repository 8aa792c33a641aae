"""PyTorch's torchrun, from the case's own environment: one agent on each node."""

from __future__ import annotations

import os

from traingate.launch import layers as parts
from traingate.launch import software
from traingate.launch.launcher import Launcher, Placement, own_launcher, place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer, Process
    from traingate.records.job import Job, Stage
    from traingate.schedulers.base import Allocation


class Torchrun(Launcher):
    name = "torchrun"

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        nodes = Placement(job, stage, allocation).nodes if allocation or own_launcher(job, allocation) else 1
        agents: Layer = {
            "processes": [_agent(job, stage, node, nodes) for node in range(nodes)],
            "launches": True,
        }
        ranks = parts.ranks(job, stage, before=[])  # The agents have set up the software.
        ranks.update({"index": [parts.PLAIN_RANK], "keeps_master": True, "contained": bool(job["container"])})
        ranks["spans"] = nodes > 1
        cpus = -(-stage["ranks"] // nodes) * job["cpus_per_rank"]
        return [*place(agents, {**job, "cpus_per_rank": cpus}, stage, allocation), ranks]


def _agent(job: Job, stage: Stage, node: int, nodes: int) -> Process:
    first = stage["command"][0] if stage["command"] else ""
    beside_python = os.path.basename(first).startswith("python")
    default = [first, "-m", "torch.distributed.run"] if beside_python else ["torchrun"]
    command = [
        *software.for_ranks(job, stage),
        *(stage["launcher"].get("program") or default),
        f"--nnodes={nodes}",
        f"--node-rank={node}",
        f"--nproc-per-node={len(range(node, stage['ranks'], nodes))}",
        "--master-addr=${TRAINGATE_MASTER_ADDR}",
        "--master-port=${TRAINGATE_MASTER_PORT}",
        *parts.options(stage),
        "--no-python",
    ]
    agent = parts.launcher("torchrun", command, stage)["processes"][0]
    agent["log"] = f"logs/{stage['name']}.torchrun{node}.log"
    return agent
