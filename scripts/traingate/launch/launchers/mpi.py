"""mpirun, the launchers that are built on it, and one that the user writes out."""

from __future__ import annotations

import os
import re
import shutil
from functools import cache

from traingate.launch import layers as parts
from traingate.launch import software
from traingate.launch.failure import Failure
from traingate.launch.launcher import Launcher, Placement
from traingate.launch.launchers.srun import Srun
from traingate.launch.variables import REFERENCE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traingate.records.job import Job, Stage

_OWN_HOSTS = r"--?(hostfile|machinefile|rankfile|hosts?|H|f)(=.*)?"


class Mpirun(Launcher):
    """Open MPI's, and Hydra, the mpirun of MPICH and its kin."""

    name = "mpirun"
    keys = ("program", "options", "hosts", "first_hosts", "ranks_per_node", "forward", "mca")
    rank_variables = (parts.OPEN_MPI_RANK, parts.MPICH_RANK)

    def command(self, placement: Placement) -> list[str]:
        stage = placement.stage
        given = stage["launcher"]
        if not given.get("hosts") and any(re.fullmatch(_OWN_HOSTS, word) for word in parts.options(stage)):
            placement.hosts = []
        per_node = placement.ranks_per_node if placement.hosts else given.get("ranks_per_node")
        arguments = _hydra if is_hydra(placement.job, parts.program(stage, "mpirun"), stage) else _open_mpi
        return ["mpirun", "-np", str(placement.ranks), *arguments(stage, placement.hosts, per_node)]


def _open_mpi(stage: Stage, hosts: list[str], per_node: int | None) -> list[str]:
    mca = stage["launcher"].get("mca") or {}
    options = " ".join([*parts.options(stage), *mca, *mca.values()])
    # The site's rank limit decides what fits. Bound ranks of parallel cases would share the first cores.
    words = [] if "oversubscribe" in options else ["--oversubscribe"]
    binds = re.search(
        r"-bind-to|binding_policy|:pe(-list)?=|-cpu-(set|list)|-rankfile", options, re.IGNORECASE
    )
    words += [] if binds else ["--bind-to", "none"]
    if hosts:
        words += ["--host", ",".join(host if ":" in host else f"{host}:{per_node}" for host in hosts)]
    # In an allocation the scheduler's own slots would count, not those of --host.
    if per_node and "-map-by" not in options and not any(":" in host for host in hosts):
        words += ["--map-by", f"ppr:{per_node}:node"]
    for name in _forwarded(stage):
        words += ["-x", name]
    for name, value in mca.items():
        words += ["--mca", name, value]
    return words


def _hydra(stage: Stage, hosts: list[str], per_node: int | None) -> list[str]:
    """Hydra forwards every variable by itself."""
    if stage["launcher"].get("mca"):
        raise Failure("crashed", "the launcher has `mca`, which is Open MPI's, but this mpirun is MPICH's")
    words = ["-hosts", ",".join(hosts)] if hosts else []
    return words + (["-ppn", str(per_node)] if per_node and not any(":" in host for host in hosts) else [])


def _forwarded(stage: Stage) -> list[str]:
    """The shim sets `env` on every node, but needs the caller's variables that its values name."""
    names = list(stage["launcher"].get("forward") or [])
    for name, value in stage["env"].items():
        if value is not None and "${" not in value:
            names.append(name)
        names += [
            used for escaped, used in re.findall(REFERENCE, value or "") if not escaped and used in os.environ
        ]
    return list(dict.fromkeys(names))


def is_hydra(job: Job, program: list[str], stage: Stage) -> bool:
    path = stage["env"].get("PATH") or ""
    return _is_hydra(tuple(software.on_host(job)), tuple(program), "" if "${" in path else path)


@cache
def _is_hydra(setup: tuple[str, ...], program: tuple[str, ...], path: str) -> bool:
    """By the file's real name if that tells, else by its --version. An absent one counts as Open MPI."""
    found = None if setup else shutil.which(program[0], path=path or None)
    name = os.path.basename(os.path.realpath(found) if found else program[0])
    if telling := re.search(r"(hydra|mpich)|openmpi|orterun|prterun", name):
        return bool(telling[1])
    import subprocess

    try:
        answer = subprocess.run(
            [*setup, found or program[0], *program[1:], "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return bool(re.search(rb"HYDRA|Intel\(R\) MPI", answer.stdout))


class Poprun(Launcher):
    """Graphcore's. A rank is one of its instances."""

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


class Jsrun(Launcher):
    """IBM's, inside an LSF job: one resource set on each node."""

    name = "jsrun"
    keys = ("program", "options", "ranks_per_node")
    rank_variables = (("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK"), parts.OPEN_MPI_RANK)

    def command(self, placement: Placement) -> list[str]:
        ranks, per_node, cpus = placement.ranks, placement.ranks_per_node, placement.cpus_per_rank
        # jsrun takes only one of these two.
        tasks = ["--np", ranks] if ranks % per_node else ["--tasks_per_rs", per_node]
        words = ["jsrun", "--nrs", -(-ranks // per_node), "--rs_per_host", 1, *tasks]
        words += ["--cpu_per_rs", per_node * cpus, "--gpu_per_rs", placement.gpus_per_node]
        if not any(word.startswith(("-b", "--bind")) for word in parts.options(placement.stage)):
            words += ["--bind", f"packed:{cpus}"]
        if excluded := placement.job.get("exclude_nodes"):
            words += ["--exclude_hosts", ",".join(excluded)]
        return list(map(str, words))


class Prefix(Launcher):
    """A launcher that the user writes out in full."""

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
