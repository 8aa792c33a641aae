"""Graphcore's poprun. A rank is one of its instances."""

from traingate.launch import layers as parts
from traingate.launch.launcher import Launcher, Placement


class Poprun(Launcher):
    name = "poprun"
    keys = ("program", "options", "hosts", "replicas", "mpi_global_args", "mpi_local_args")
    rank_variables = (parts.OPEN_MPI_RANK,)

    def command(self, placement: Placement) -> list[str]:
        given = placement.stage["launcher"]
        words = ["poprun", "--num-instances", str(placement.ranks)]
        words += ["--num-replicas", str(given.get("replicas") or placement.ranks)]
        if placement.hosts:
            words += ["--host", ",".join(placement.hosts)]
        for key in ("mpi_global_args", "mpi_local_args"):
            if given.get(key):
                words.append(f"--{key.replace('_', '-')}={' '.join(given[key])}")
        return words
