"""Puts processes that need no launcher program on the nodes of a case."""

from __future__ import annotations

from traingate.launch import layers as parts
from traingate.launch import software
from traingate.launch.launcher import Placement, find

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.allocation import Allocation

_RANK = ("TRAINGATE_PLACED_RANK", "TRAINGATE_PLACED_LOCAL_RANK")


def own_launcher(job: Job, allocation: Allocation | None) -> str:
    """The launcher through which the scheduler or the container runtime wants processes started."""
    return "srun" if software.runtime(job) == "pyxis" else allocation.launcher if allocation else ""


def place(layer: Layer, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
    plain: Stage = {**stage, "launcher": {}, "ranks": len(layer["processes"])}
    if name := own_launcher(job, allocation):
        return find(name).spread(layer, job, plain, allocation)
    placement = Placement(job, plain, allocation)
    if allocation is None or (placement.nodes == 1 and placement.hosts[0] == allocation.nodes()[0]):
        return [layer]
    processes = []
    for index in range(placement.ranks):
        node, local_rank = divmod(index, placement.ranks_per_node)
        remote = allocation.scheduler.remote(placement.hosts[node])
        command = [*remote, "env", f"{_RANK[0]}={index}", f"{_RANK[1]}={local_rank}"]
        processes += parts.launcher(remote[0], command, stage)["processes"]
    layer.update({"index": [_RANK], "spans": True, "address": allocation.address(placement.hosts[0])})
    return [{"processes": processes, "launches": True}, layer]
