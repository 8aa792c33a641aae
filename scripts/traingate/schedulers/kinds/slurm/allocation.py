"""The Slurm job that we run in. Of its variables only SLURM_JOB_ID is relied on."""

from __future__ import annotations

import os
import re

from traingate.schedulers.allocation import Allocation
from traingate.schedulers.kinds.slurm.states import field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_CUT_AT = 127  # Up to 24.11, Slurm prints no more characters of a node's CPU_IDs.


class SlurmAllocation(Allocation):
    launcher = "srun"
    own_variables = ("SLURM_*", "SLURMD_*")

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
