"""The command runs once, as in a terminal. Only the probe knows of its ranks."""

from __future__ import annotations

from traingate.launch.launchers.none import NoLauncher
from traingate.records.starts import probe_options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.allocation import Allocation


class Itself(NoLauncher):
    name = "itself"

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        (layer,) = super().layers(job, stage, allocation)
        script = layer["processes"][0]
        script["name"], script["given"] = "the command", {}
        # torchrun's own default is one port for everybody.
        script["env"] = {"WORLD_SIZE": None, "PET_MASTER_PORT": "${MASTER_PORT}", **script["env"]}
        keep = None if (probe_options(stage) or {}).get("any_ranks") else stage["ranks"]
        return [{**layer, "own_ranks": {"is_copy": False, "keep": keep}, "any_devices": True}]
