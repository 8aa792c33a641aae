"""The `run` section: what a case starts, where and for how long."""

from typing import Any, Literal

from pydantic import Field, model_validator

from traingate.config.fields import (
    Closed,
    Count,
    Environment,
    Label,
    Megabytes,
    Name,
    Ranks,
    Seconds,
    Templated,
    Text,
    Texts,
    Whole,
    Words,
)
from traingate.config.launcher import LauncherKeys


class ProbeKeys(Closed):
    enabled: Templated[bool] = True
    """`probe: true` and `probe: false` are short for this key."""
    steps: Templated[Count] | None = None
    """End the trainer after this many updates. By default it runs to its own end, or 20 with `reference`."""
    dropout: Templated[bool] = True
    """False switches dropout off, so that runs on different numbers of ranks can be compared."""
    perturb: Templated[bool] = False
    """Move the starting weights by one unit of rounding, to see how far rounding alone takes a run."""
    reference: bool = False
    """Also run the command as one process on the same rows. The check `audit` needs this to pass."""
    versus: Templated[Words] | None = None
    """With `reference`: the same trainer in another layout, to compare with. By default the same command."""
    versus_ranks: Templated[Ranks] | None = None
    """The ranks of that second layout; by default 1."""
    any_ranks: Templated[bool] = False
    """A command that starts its own ranks may start any number. By default only the first `ranks` train."""
    resume_with: Templated[Words] | None = None
    """With `reference`: the words that make the trainer resume, where `{checkpoint}` is what it saved.
    An empty list is for a trainer that resumes by itself."""
    in_place: Templated[bool] | None = None
    """Whether the trainer writes to your real files. By default it does, except with `reference`."""
    keep_rows: Templated[bool] = False
    """Keep the recorded rows of your data, in the case's `work/.replay`. By default they are deleted."""

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, bool) else data


class RoleKeys(Closed):
    command: Templated[Words]
    """A list of arguments."""
    count: Templated[Whole] = 1
    """How many processes have this role."""
    env: Templated[Environment] = {}
    """Variables for this role; null unsets one."""
    server: Templated[bool] = False
    """A server is stopped once the other roles have ended."""


class StageKeys(Closed):
    command: Templated[Words] | None = None
    """A list of arguments. A list inside it is spliced in, and a null is left out."""
    roles: dict[Name, RoleKeys] | None = None
    """Groups of processes with their own commands, in place of `command`."""
    ranks: Templated[Ranks] | None = None
    """How many processes to start; by default the axis `ranks`, or 1."""
    env: Templated[Environment] = Field(default_factory=dict)
    """Variables; null unsets one."""
    cwd: Text | None = None
    """Where the command runs, relative to the suite file; by default the case's own folder."""
    timeout: Templated[Seconds] | None = None
    """Seconds, or a time such as `90s`, `1h30m` or `01:30:00`; by default an hour for each stage."""
    launcher: Templated[LauncherKeys] | None = None
    """What starts the ranks: a name, or a mapping with `kind` and its options."""
    probe: Templated[ProbeKeys] | None = None
    """Record fingerprints of each update of a PyTorch trainer: `true`, or a mapping."""


class HookKeys(Closed):
    command: Templated[Words]
    """A list of arguments. It runs in the case's folder."""
    per_node: Templated[bool] = False
    """Run it once on each node of the case, instead of once."""
    enabled: Templated[bool] = True
    """False leaves the hook out; a template can decide."""


class Container(Closed):
    runtime: Templated[Literal["apptainer", "pyxis"]] = "apptainer"
    """Pyxis needs Slurm's srun."""
    image: Text
    """The image's file or address."""
    mounts: Templated[Texts] = []
    """Folders, each as `PATH` or `HOST:INSIDE`. Those that the case itself needs are added."""
    options: Templated[Words] = []
    """More arguments for the runtime."""
    program: Text | None = None
    """Apptainer's own command, where it is not `apptainer`."""


# Its empty defaults come from factories, since pydantic would deep-copy a literal for every case.
class RunKeys(StageKeys):
    stages: dict[Label, StageKeys] | None = None
    """Commands to run in order in the case's folder, in place of `command`."""
    nodes: Templated[Count] = 1
    """On one machine, this is ignored."""
    cpus_per_rank: Templated[Count] = 1
    """Also the number of threads that each rank may use."""
    gpus_per_node: Templated[Whole] = 0
    """How many GPUs to ask the scheduler for on each node."""
    memory: Templated[Megabytes] | None = None
    """Per node: megabytes, or a size such as `8G`."""
    silence: Templated[Seconds] | None = None
    """End a case that prints nothing for this long."""
    partition: Text | None = None
    """The scheduler's partition or queue."""
    account: Text | None = None
    """The account or project to charge."""
    submit_options: Templated[Words] = Field(default_factory=list)
    """More arguments for the scheduler's submit command: sbatch, bsub or qsub."""
    exclusive: Templated[bool] = False
    """Reserve whole nodes; on one machine, run nothing else meanwhile."""
    serial: Templated[bool] = False
    """Run the cases one at a time, among all serial suites."""
    pack: Templated[Count] = 1
    """Let up to this many cases of the same shape share one job, in turn. Each keeps its own status."""
    retries: Templated[Whole] = 1
    """Further attempts after a fault of the cluster. A crash is never retried."""
    inherit: Templated[Texts] | None = None
    """Globs of the caller's variables that the command gets; by default all."""
    wrapper: Templated[Words] = Field(default_factory=list)
    """Goes before the command of every rank."""
    conda: Text | None = None
    """An environment file, which is built once, or the folder of an existing environment."""
    modules: Templated[Texts] = Field(default_factory=list)
    """Environment modules to load."""
    container: Templated[Container] | None = None
    """An image in which the ranks run."""
    before: Templated[list[HookKeys]] = Field(default_factory=list)
    """Commands to run before the first stage. If one fails, so does the case."""
    after: Templated[list[HookKeys]] = Field(default_factory=list)
    """Commands to run after the last stage, even if it failed."""
    inputs: Templated[Texts] = Field(default_factory=list)
    """Globs, relative to the suite file, of more files whose change makes a resumed build train again."""
