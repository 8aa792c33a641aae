"""A launcher that the user writes out in full."""

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher, Placement
from traingate.launch.launchers.jsrun import Jsrun
from traingate.launch.launchers.srun import Srun


class Prefix(Launcher):
    name = "prefix"
    keys = ("program",)
    # An inner launcher comes before the one that may have started it.
    rank_variables = (
        parts.PLAIN_RANK,
        parts.OPEN_MPI_RANK,
        *Jsrun.rank_variables,
        ("FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"),
        ("PALS_RANKID", "PALS_LOCAL_RANKID"),
        ("HOROVOD_RANK", "HOROVOD_LOCAL_RANK"),
        parts.MPICH_RANK,
        *Srun.rank_variables,
    )

    def command(self, placement: Placement) -> list[str]:
        return list(placement.stage["launcher"]["program"][:1])
