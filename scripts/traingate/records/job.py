"""What the runner is asked to do for one case, and what it writes down."""

from typing import Any, Literal, NotRequired, TypedDict

Status = Literal["ok", "crashed", "timeout", "lost", "skipped"]
SETTLED = ("ok", "crashed", "timeout")  # the trainer's own outcomes, which are never tried again


class Role(TypedDict):
    command: list[str]
    count: int
    env: dict[str, str | None]  # None unsets
    server: bool  # stopped once every other process has ended


class Stage(TypedDict):
    name: str  # "main" for a plain `command`
    command: list[str]  # empty where there are roles
    roles: dict[str, Role]
    ranks: int  # all processes, servers too
    env: dict[str, str | None]  # None unsets
    cwd: str  # absolute
    timeout: float | None  # within the case's own
    launcher: dict[str, Any]  # "kind", and those keys of config.launcher.Launcher that were given
    private: NotRequired[bool]  # what it writes goes to a layer of its own, and not to the user's files
    # Only in a start that a conductor asked for:
    like: NotRequired[str]  # the planned stage that is its template
    after: NotRequired[str]  # it sees the files that this earlier start wrote
    rotate: NotRequired[int]  # places by which its ranks are shifted over hosts and GPUs
    may_fail: NotRequired[bool]  # its crash or timeout does not fail the case
    holds_nodes: NotRequired[bool]  # a later start will need those that this one leaves idle
    silence: NotRequired[float]


class Hook(TypedDict):
    command: list[str]
    per_node: bool


class Program(TypedDict):
    sha256: str
    size: int
    mtime_ns: int


class Job(TypedDict):
    """One case, fully resolved."""

    folder: str  # absolute; holds record.json, logs/, work/ (the case's own folder) and attempts/N/
    fingerprint: str  # changes when the case must train again
    stages: list[Stage]
    ranks: int  # the most that any stage has
    nodes: int
    cpus_per_rank: int
    gpus_per_node: int
    memory_mb: int | None  # per node
    timeout: float  # seconds, for hooks and stages together
    silence: float | None  # seconds without output
    partition: str | None
    account: str | None
    submit_options: list[str]
    exclusive: bool
    serial: bool
    pack: int
    retries: int  # further attempts after the cluster's faults
    inherit: list[str] | None  # globs of variable names; None inherits all
    wrapper: list[str]
    conda: str | None  # an environment's absolute prefix
    modules: list[str]
    container: dict[str, Any] | None  # the keys of config.run.Container
    before: list[Hook]
    after: list[Hook]
    programs: dict[str, Program]  # executables and scripts by path, as they were when planned
    needs: dict[str, str]  # name of a preparation -> its folder; ready when FOLDER.ready exists
    reads: NotRequired[list[str]]  # absolute globs of the files that its metrics come from
    code: NotRequired[str]  # a digest of the Python code around its scripts
    conductor: NotRequired[list[str]]  # a command that chooses the starts; the stages are then its templates
    keep_rows: NotRequired[bool]  # work/.replay outlives the case
    is_short: NotRequired[bool]  # an audit or a comparison with no `timeout`: it asks a queue for less
    # Only in a job file, and so in no fingerprint:
    exclude_nodes: NotRequired[list[str]]
    kin: NotRequired[str]  # the same for cases that start the same program in the same environment


class JobFile(TypedDict):
    """The cases that share one Snakemake job."""

    commit: str | None
    cases: list[Job]
    call: NotRequired[str]  # the call's folder
    output: NotRequired[str]  # becomes a link to the first record, once every case is settled
    plugins: NotRequired[list[str]]  # the setting, if a launcher or a scheduler is not built in


class Log(TypedDict):
    path: str  # relative to the case's folder
    rank: int | None  # None for the launcher's and hooks' own output
    server: bool


class StageRecord(TypedDict):
    name: str
    commands: list[list[str]]  # as started, launcher included
    seconds: float
    peak_memory_mb: float | None  # of the largest process
    handed_over_ns: NotRequired[int]  # by the file system's clock: files as new as this are a later stage's
    logs: list[Log]
    # Absent until it has ended, and in older records:
    status: NotRequired[Status]
    reason: NotRequired[str]
    ranks: NotRequired[int]
    hosts: NotRequired[list[str]]  # by rank
    # As the conductor asked:
    like: NotRequired[str]
    after: NotRequired[str]
    rotate: NotRequired[int]
    may_fail: NotRequired[bool]


class Origin(TypedDict):
    code: str  # the planned digest of the Python code around its scripts
    inputs: dict[str, str]  # path -> signature, of the files that its commands and variables name
    reads: NotRequired[list[str]]  # the globs in which it looked for leftovers
    leftovers: dict[str, tuple[Any, ...]]  # by real path: files outside its folder that hold metrics
    clock_ahead: float  # seconds by which the file system of its folder is ahead of its node


class Inventory(TypedDict):
    versions: dict[str, str]  # "Python", "package NAME", "CUDA", "HIP", "NCCL", "driver", "GPU", "image"
    installed: list[str]  # the packages' .dist-info folders, whose names hold their versions


class Record(TypedDict):
    """record.json. It says "running" from an attempt's start, so a killed attempt leaves a trace."""

    fingerprint: str
    status: Status | Literal["running"]
    reason: str
    attempt: int  # from 1; earlier ones are kept whole in attempts/N/
    earlier: list[str]  # how each earlier attempt ended
    commit: str | None
    programs: dict[str, str]  # path -> sha256
    host: str
    nodes: list[str]
    job: NotRequired[str]  # as its scheduler knows it: "LSF job 12"
    started: float  # seconds since the epoch
    ended: float | None
    stages: list[StageRecord]  # those that were started
    origin: NotRequired[Origin]  # once the first stage has started
    inventory: NotRequired[Inventory]
    said: NotRequired[list[str]]  # by its conductor, for the terminal
    failed_log: str | None  # the log that explains a status other than ok, relative to the folder
