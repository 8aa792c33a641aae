"""The parts from which each launcher builds its layers."""

from __future__ import annotations

from traingate.launch import RUNNER, software
from traingate.launch.variables import OWN_VARIABLES
from traingate.records.starts import PROBE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.launch.shapes import Layer, Process
    from traingate.records.job import Job, Stage

OPEN_MPI_RANK = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK")
MPICH_RANK = ("PMI_RANK", "MPI_LOCALRANKID")
PLAIN_RANK = ("RANK", "LOCAL_RANK")


def ranks(job: Job, stage: Stage, before: list[str] | None = None) -> Layer:
    """The user's processes. `before` replaces the words that set up the case's software."""
    before = software.for_ranks(job, stage) if before is None else before
    if job["container"] and PROBE_VARIABLE in stage["env"]:
        before, stage = _with_the_probe_inside(before, stage)
    before = [*before, *privately(job, stage), *job["wrapper"]]
    return _roles(stage, before) if stage["roles"] else _alike(stage, before)


def _with_the_probe_inside(before: list[str], stage: Stage) -> tuple[list[str], Stage]:
    """An image's own PYTHONPATH would replace one from outside, or the reverse. It may drop all others."""
    boot, _, rest = (stage["env"]["PYTHONPATH"] or "").partition(":")
    lead = ["env", OWN_VARIABLES, "sh", "-c", 'PYTHONPATH=$0${PYTHONPATH:+:$PYTHONPATH} exec "$@"', boot]
    return [*before, *lead], {**stage, "env": {**stage["env"], "PYTHONPATH": rest}}


def _alike(stage: Stage, before: list[str]) -> Layer:
    command = before + stage["command"]
    env: dict[str, str | None] = dict(stage["env"])
    world = str(stage["ranks"])
    return {
        "processes": [
            {
                "name": f"rank {rank}",
                "command": command,
                "env": env,
                "given": {"RANK": str(rank), "WORLD_SIZE": world},
                "log": f"logs/{stage['name']}.rank{rank}.log",
                "rank": rank,
                "server": False,
            }
            for rank in range(stage["ranks"])
        ]
    }


def privately(job: Job, stage: Stage) -> list[str]:
    """The words that give a rank a private view of the files."""
    inside = next((word for word in stage["command"][:1] if "python" in word.rpartition("/")[2]), "python3")
    python = inside if job["container"] else RUNNER[0]
    return [python, *RUNNER[1:], "--private", job["folder"], stage["name"]] if stage.get("private") else []


def _roles(stage: Stage, before: list[str]) -> Layer:
    """Servers come last, so that a launcher's own numbers are the ranks."""
    world = sum(role["count"] for role in stage["roles"].values() if not role["server"])
    processes: list[Process] = []
    for name, role in sorted(stage["roles"].items(), key=lambda item: item[1]["server"]):
        for number in range(role["count"]):
            rank = None if role["server"] else len(processes)
            given = {"WORLD_SIZE": str(world), "TRAINGATE_ROLE": name, "TRAINGATE_ROLE_ID": str(number)}
            label = f"{name}-{number}" if rank is None else f"rank{rank}"
            processes.append(
                {
                    "name": f"server {name} {number}" if rank is None else f"rank {rank} ({name} {number})",
                    "command": before + role["command"],
                    "env": {**stage["env"], **role["env"]},
                    "given": given if rank is None else {**given, "RANK": str(rank)},
                    "log": f"logs/{stage['name']}.{label}.log",
                    "rank": rank,
                    "server": role["server"],
                }
            )
    return {"processes": processes, "endpoints": "roles"}


def launcher(name: str, command: list[str], stage: Stage, env: dict[str, str | None] | None = None) -> Layer:
    """One launcher process. Values with ${NAME} are left for the ranks, so that they expand only once."""
    plain = {key: value for key, value in stage["env"].items() if "${" not in (value or "")}
    process: Process = {
        "name": name,
        "command": command,
        "env": {**(env or {}), **plain},
        "given": {"WORLD_SIZE": str(stage["ranks"])},
        "log": f"logs/{stage['name']}.launcher.log",
        "rank": None,
        "server": False,
    }
    return {"processes": [process], "launches": True}


def program(stage: Stage, default: str) -> list[str]:
    return list(stage["launcher"].get("program") or [default])


def options(stage: Stage) -> list[str]:
    return list(stage["launcher"].get("options") or [])
