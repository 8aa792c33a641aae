"""The launchers that need no program of their own."""

from __future__ import annotations

import json

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher, place
from traingate.records.starts import probe_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.base import Allocation


class Local(Launcher):
    """A process for each rank: on this machine, or on the nodes of an allocation."""

    name = "local"
    keys = ()

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        # A step costs more than a short case, and one rank on plain CPUs gains nothing by it.
        is_plain = job["ranks"] == job["nodes"] == 1 and not (job["gpus_per_node"] or job["memory_mb"])
        layer: Layer = {**parts.ranks(job, stage), "own_ranks": {"is_copy": True, "keep": None}}
        if allocation and allocation.is_own and is_plain and not job["container"]:
            return [layer]
        return place(layer, job, stage, allocation)


class NoLauncher(Launcher):
    """The command runs once, outside any step, and starts its own ranks."""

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


class Itself(NoLauncher):
    """The same, but as in a terminal: it is told nothing of ranks, and only the probe knows of them."""

    name = "itself"

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        (layer,) = super().layers(job, stage, allocation)
        script = layer["processes"][0]
        script["name"], script["given"] = "the command", {}
        # torchrun's own default is one port for everybody.
        script["env"] = {"WORLD_SIZE": None, "PET_MASTER_PORT": "${MASTER_PORT}", **script["env"]}
        keep = None if (probe_options(stage) or {}).get("any_ranks") else stage["ranks"]
        return [{**layer, "own_ranks": {"is_copy": False, "keep": keep}, "any_devices": True}]


class Roles(Launcher):
    """Groups of processes, such as servers and trainers, that know one another's endpoints."""

    name = "roles"
    keys = ()

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        """A plain command is one role, `worker`."""
        layer = parts.ranks(job, stage)
        if not stage["roles"]:
            for process in layer["processes"]:
                process["given"].update(TRAINGATE_ROLE="worker", TRAINGATE_ROLE_ID=str(process["rank"]))
        layer["endpoints"] = self.name
        return place(layer, job, stage, allocation)

    def peer_variables(self, own: dict[str, str], endpoints: dict[str, list[str]]) -> dict[str, str]:
        """For the process with the variables `own`, given the endpoints of each role."""
        lists = {f"TRAINGATE_ENDPOINTS_{role.upper()}": ",".join(endpoints[role]) for role in endpoints}
        return {
            "TRAINGATE_ENDPOINT": endpoints[own["TRAINGATE_ROLE"]][int(own["TRAINGATE_ROLE_ID"])],
            **lists,
        }


class TfConfig(Roles):
    """TensorFlow's TF_CONFIG. Each role is a task type; a plain command makes workers."""

    name = "tf_config"

    def peer_variables(self, own: dict[str, str], endpoints: dict[str, list[str]]) -> dict[str, str]:
        task = {"type": own["TRAINGATE_ROLE"], "index": int(own["TRAINGATE_ROLE_ID"])}
        config = json.dumps({"cluster": endpoints, "task": task})
        return {**super().peer_variables(own, endpoints), "TF_CONFIG": config}
