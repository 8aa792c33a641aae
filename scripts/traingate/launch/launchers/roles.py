"""Groups of processes, such as servers and trainers, that know one another's endpoints."""

from __future__ import annotations

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher
from traingate.launch.placing import place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.allocation import Allocation


class Roles(Launcher):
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
