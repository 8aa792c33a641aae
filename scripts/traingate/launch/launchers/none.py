"""The command runs once, outside any step, and starts its own ranks."""

from __future__ import annotations

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.allocation import Allocation


class NoLauncher(Launcher):
    name = "none"
    keys = ()

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        layer = parts.ranks(job, {**stage, "ranks": 1})
        script = layer["processes"][0]
        if stage["ranks"] > 1:
            script["given"] = {"WORLD_SIZE": str(stage["ranks"])}  # Its ranks would all inherit a RANK.
        if allocation:
            script["env"] = {**allocation.variables(job["cpus_per_rank"]), **script["env"]}
            if job["nodes"] > 1:
                layer["address"] = allocation.address(allocation.nodes()[0])
        return [layer]
