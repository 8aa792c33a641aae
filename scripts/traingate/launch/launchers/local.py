"""A process per rank: on this machine, or on the nodes of an allocation."""

from __future__ import annotations

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher
from traingate.launch.placing import place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.allocation import Allocation


class Local(Launcher):
    name = "local"
    keys = ()

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        # A step costs more than a short case, and one rank on plain CPUs gains nothing by it.
        is_plain = job["ranks"] == job["nodes"] == 1 and not (job["gpus_per_node"] or job["memory_mb"])
        layer: Layer = {**parts.ranks(job, stage), "own_ranks": {"is_copy": True, "keep": None}}
        if allocation and allocation.is_own and is_plain and not job["container"]:
            return [layer]
        return place(layer, job, stage, allocation)
