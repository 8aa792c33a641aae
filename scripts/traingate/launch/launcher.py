"""What starts the ranks of a case, and on which of its nodes."""

from __future__ import annotations

from traingate import plugins
from traingate.launch import RUNNER, software
from traingate.launch import layers as parts
from traingate.launch.devices import rotated
from traingate.launch.failure import Failure
from traingate.schedulers.base import is_among

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer
    from traingate.records.job import Job, Stage
    from traingate.schedulers.base import Allocation

_RANK = ("TRAINGATE_PLACED_RANK", "TRAINGATE_PLACED_LOCAL_RANK")


class Placement:
    """How many ranks to start, and where. `hosts` is empty if neither the suite nor a scheduler names any."""

    def __init__(self, job: Job, stage: Stage, allocation: Allocation | None) -> None:
        given, excluded = stage["launcher"], job.get("exclude_nodes", [])
        named = [host for host in given.get("hosts") or [] if not is_among(host.partition(":")[0], excluded)]
        if given.get("hosts") and len(named) < (given.get("first_hosts") or 1):
            raise Failure("lost", "too few of the launcher's hosts are not excluded")
        self.ranks = stage["ranks"]
        self.nodes = min(job["nodes"], self.ranks)
        places = stage.get("rotate", 0)
        self.hosts: list[str] = rotated(named[: given.get("first_hosts")], places)[: self.ranks]
        if allocation and not named:
            self.hosts = rotated(allocation.nodes(excluded), places)[: self.nodes]
        self.nodes = len(self.hosts) or self.nodes
        self.ranks_per_node: int = given.get("ranks_per_node") or -(-self.ranks // self.nodes)
        self.cpus_per_rank = job["cpus_per_rank"]
        self.gpus_per_node = job["gpus_per_node"]
        self.job, self.stage = job, stage  # private


class Launcher:
    """Subclass this, set `name`, and write `command`."""

    name = ""
    keys: tuple[str, ...] = ("program", "options")
    """Those of the suite's `launcher` keys that it takes."""
    rank_variables: tuple[tuple[str, str], ...] = (parts.PLAIN_RANK,)
    """The variables in which it gives each process its rank, and its rank on its node."""

    def command(self, placement: Placement) -> list[str]:
        """The program and its arguments. The suite's `options` follow them, and then each rank's command."""
        raise NotImplementedError

    # The rest is private.

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            plugins.register("launcher", cls.name, cls)

    def layers(self, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        placement = Placement(job, stage, allocation)
        default, *arguments = map(str, self.command(placement))
        command = [*software.on_host(job), *parts.program(stage, default), *arguments, *parts.options(stage)]
        ranks = parts.ranks(job, stage)
        ranks["index"] = list(self.rank_variables)
        ranks["spans"] = len(set(placement.hosts)) > 1 if placement.hosts else placement.nodes > 1
        if ranks["spans"] and placement.hosts:
            first = placement.hosts[0].partition(":")[0]
            ranks["address"] = allocation.address(first) if allocation else first
        env: dict[str, str | None] = {name: None for names in self.rank_variables for name in names}
        env |= allocation.variables(job["cpus_per_rank"]) if allocation else {}
        return [parts.launcher(default, command, stage, env), ranks]

    def spread(self, layer: Layer, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
        """For a scheduler's own launcher: starts the layer's processes on the case's share of the job."""
        raise NotImplementedError

    def explain(self, output: str, log: str, failure: Failure | None, rank_failed: bool) -> Failure | None:
        """What the launcher's own messages add to the exit statuses."""
        return None


def find(name: str) -> Launcher:
    launcher: Launcher = plugins.find("launcher", name)()
    return launcher


def layers_of(job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
    launcher = find(stage["launcher"].get("kind", "local"))
    try:
        return launcher.layers(job, stage, allocation)
    except Exception as error:
        if place := plugins.blame(error):
            raise Failure("crashed", f"the launcher {launcher.name} failed: {place}") from None
        raise


def command_lines(layers: list[Layer]) -> list[list[str]]:
    """The launch as a user would type it, without our own helpers: a line for each different command."""
    launchers = [word for layer in layers[:-1] for word in layer["processes"][0]["command"]]
    commands = dict.fromkeys(tuple(process["command"]) for process in layers[-1]["processes"])
    lines = [[*launchers, *command] for command in commands]
    for line in lines:
        if RUNNER[-1] in line:
            at = line.index(RUNNER[-1])
            del line[at + 1 - len(RUNNER) : at + 4]
    return lines


def own_launcher(job: Job, allocation: Allocation | None) -> str:
    """The launcher through which the scheduler or the container runtime wants processes started."""
    return "srun" if software.runtime(job) == "pyxis" else allocation.launcher if allocation else ""


def place(layer: Layer, job: Job, stage: Stage, allocation: Allocation | None) -> list[Layer]:
    plain: Stage = {**stage, "launcher": {}, "ranks": len(layer["processes"])}
    if name := own_launcher(job, allocation):
        return find(name).spread(layer, job, plain, allocation)
    placement = Placement(job, plain, allocation)
    if allocation is None or (placement.nodes == 1 and placement.hosts[0] == allocation.nodes()[0]):
        return [layer]
    processes = []
    for index in range(placement.ranks):
        node, local_rank = divmod(index, placement.ranks_per_node)
        remote = allocation.scheduler.remote(placement.hosts[node])
        command = [*remote, "env", f"{_RANK[0]}={index}", f"{_RANK[1]}={local_rank}"]
        processes += parts.launcher(remote[0], command, stage)["processes"]
    layer.update({"index": [_RANK], "spans": True, "address": allocation.address(placement.hosts[0])})
    return [{"processes": processes, "launches": True}, layer]
