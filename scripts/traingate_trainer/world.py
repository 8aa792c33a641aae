"""How ranks find each other, and the collective operations among them."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from traingate_trainer.links import Link, MpiLink, accept, call, listen
from traingate_trainer.model import Array


class RankGroup:
    """Ranks in a star: the root, rank 0, has a link to each other rank, and they have one to it."""

    def __init__(self, rank: int = 0, size: int = 1, links: Sequence[Link] = ()) -> None:
        self.rank, self.size, self.links = rank, size, links
        self.reductions = 0

    def gather(self, array: Array) -> list[Array]:
        """Every rank's array on the root; nothing on the others."""
        if self.rank == 0:
            return [array, *(link.receive() for link in self.links)]
        self.links[0].send(array)
        return []

    def scatter(self, arrays: Sequence[Array]) -> Array:
        """This rank's one of the root's arrays."""
        if self.rank > 0:
            return self.links[0].receive()
        for link, array in zip(self.links, arrays[1:], strict=True):
            link.send(array)
        return arrays[0]

    def broadcast(self, array: Array) -> Array:
        return self.scatter([array] * self.size)

    def sum(self, array: Array) -> Array:
        """Adds in rank order, so that a repeated run gives the same bits."""
        self.reductions += 1
        return self.broadcast(sum(self.gather(array)[1:], array))

    def barrier(self) -> None:
        self.scatter(self.gather(np.zeros(1)))


@contextmanager
def join(procs_per_model: int | None) -> Iterator[tuple[RankGroup, RankGroup]]:
    """All ranks, and those of this rank's model instance."""
    # srun also sets PMI_RANK and PMIX_RANK. These two come only from Open MPI's and MPICH's launchers.
    under_mpi = "OMPI_COMM_WORLD_SIZE" in os.environ or "MPI_LOCALNRANKS" in os.environ
    if not under_mpi:
        yield _join_by_sockets(procs_per_model)
        return
    os.environ.setdefault("MPI4PY_MPIABI", "openmpi" if "OMPI_COMM_WORLD_SIZE" in os.environ else "mpich")
    try:
        from mpi4py import MPI
        from mpi4py.run import set_abort_status
    except ImportError as error:
        raise OSError(f"under an MPI launcher the trainer needs mpi4py: {error}") from None
    rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size

    def star(root: int, members: int) -> RankGroup:
        peers = range(root + 1, root + members) if rank == root else [root]
        return RankGroup(rank - root, members, [MpiLink(MPI.COMM_WORLD, peer) for peer in peers])

    try:
        members = _instance_size(procs_per_model, size)
        yield star(0, size), star(rank - rank % members, members)
    except BaseException:
        set_abort_status(1)  # Otherwise this rank would wait in MPI_Finalize for the others.
        raise


def place() -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if not 0 <= rank < size:
        raise ValueError(f"RANK is {rank}, but WORLD_SIZE is {size}")
    return rank, size


def _instance_size(procs_per_model: int | None, size: int) -> int:
    if size % (procs_per_model or size):
        raise ValueError(f"{size} ranks do not divide into models of {procs_per_model}")
    return procs_per_model or size


def _join_by_sockets(procs_per_model: int | None) -> tuple[RankGroup, RankGroup]:
    rank, size = place()
    members = _instance_size(procs_per_model, size)
    if size == 1:
        return RankGroup(), RankGroup()
    if not (os.environ.get("MASTER_ADDR") and os.environ.get("MASTER_PORT")):
        raise ValueError("several ranks need MASTER_ADDR and MASTER_PORT")
    master = socket.gethostbyname(os.environ["MASTER_ADDR"]), int(os.environ["MASTER_PORT"])
    links = accept(listen(*master), range(1, size)) if rank == 0 else [call(*master, rank)]
    world = RankGroup(rank, size, links)

    # Each instance's root listens where the master reaches it, and the master passes the address on.
    member = rank % members
    listener = None if member else listen(links[0].socket.getsockname()[0], 0)
    host, port = listener.getsockname() if listener else ("0.0.0.0", 0)
    addresses = world.gather(np.array([*socket.inet_aton(host), port]))
    *octets, port = world.scatter([address for address in addresses[::members] for _ in range(members)])
    if listener:
        return world, RankGroup(0, members, accept(listener, range(1, members)))
    return world, RankGroup(member, members, [call(".".join(map(str, octets)), int(port), member)])
