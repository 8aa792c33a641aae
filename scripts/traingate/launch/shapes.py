"""How a launch is described. Import this under TYPE_CHECKING only: typing is slow to load.

A launch is a list of layers. The runner starts the processes of the first. Each further layer is
started by the one before it, through the shim: [ranks], or [srun], [ranks], or [srun], [torchrun], [ranks].
"""

from typing import TypedDict

from traingate.records.job import Record


class Process(TypedDict):
    name: str  # as a reason names it: "rank 1", "mpirun"
    command: list[str]
    env: dict[str, str | None]  # before ${NAME} is expanded; None removes a variable
    given: dict[str, str]  # RANK and its like
    log: str  # relative to the case's folder
    rank: int | None
    server: bool


class OwnRanks(TypedDict):
    """What the probe is to do about ranks that the command starts itself."""

    is_copy: bool  # there is a copy of the command for each rank, so it must start none
    keep: int | None  # how many of them may train


class Layer(TypedDict, total=False):
    processes: list[Process]
    launches: bool  # these processes are launchers, not the user's
    endpoints: str  # the launcher whose `peer_variables` tells each process of the others
    index: list[tuple[str, str]]  # the variables that may give the shim its rank and its local rank
    spans: bool  # runs on several nodes
    address: str  # of the first node, where that is known beforehand
    kind: str  # the launcher that can explain these processes' messages
    queues: bool  # this launcher may have to wait for its CPUs
    passes: list[str]  # globs of the variables that this launcher sets anew for each rank
    overlaps: bool  # these processes may share CPUs with other cases
    keeps_master: bool  # the launcher sets MASTER_ADDR and MASTER_PORT itself
    contained: bool  # the shim runs inside the case's container
    own_ranks: OwnRanks
    any_devices: bool  # these processes choose among the GPUs themselves


class Setting(TypedDict):
    """What the layers of one launch have in common."""

    folder: str
    cwd: str
    threads: int
    hidden: list[str]  # names of the caller's variables that `inherit` leaves out
    job: str  # the allocation that the runner is in, if any
    excluded: list[str]  # nodes on which no rank may start
    master: dict[str, str]  # MASTER_ADDR and MASTER_PORT; empty if the first rank is to choose them
    gpus: tuple[int, int] | None  # how many of its node's GPUs a rank sees, and from which place on


class Ending(TypedDict):
    code: int  # the exit status, or minus the signal
    error: str  # why it could not start
    stopped: bool  # it was told to end, so its status is not its own doing
    out_of_memory: bool
    peak_mb: float | None
    time: float


class Attempt(Record):
    job_file: str
    tries: int  # under this job file, counting this one
