"""Commands that start their own ranks, by whatever launcher. See launch/came_up.py for the runner's side.

Where the runner has started a copy of the command for each rank, the probe says so if a copy launches more.
Where the command runs once, the probe can keep only its first ranks: that gives the second layout.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from typing import Any, NoReturn

from traingate_probe.entry import after_import
from traingate_probe.journal import leave_note

# What shows that a launcher came between, and in which variables it gives the rank and the number of ranks.
# An inner launcher comes before the one that may have started it.
_LAUNCHERS = (
    (("RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"), "RANK", "WORLD_SIZE"),
    (("OMPI_COMM_WORLD_RANK",), "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    (("PMI_RANK",), "PMI_RANK", "PMI_SIZE"),
    (("SLURM_STEP_ID",), "SLURM_PROCID", "SLURM_NTASKS"),
)
_SIZES = (
    "WORLD_SIZE LOCAL_WORLD_SIZE ROLE_WORLD_SIZE GROUP_WORLD_SIZE LOCAL_SIZE CROSS_SIZE PMI_SIZE "
    "MPI_LOCALNRANKS OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_SIZE SLURM_NTASKS SLURM_NPROCS "
    "SLURM_STEP_NUM_TASKS SLURM_NTASKS_PER_NODE SLURM_NNODES SLURM_JOB_NUM_NODES"
)
# Without these, MPI starts as one process that knows of no others.
_MPI_WIRING = ("PMIX_", "PMI_FD", "PMI_PORT", "OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix", "OMPI_APP_")
_PYTHON_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "composer", "tune")


class OwnRanks:
    def __init__(self, folder: str, told: str) -> None:
        facts = json.loads(told)
        self._folder = folder
        self._given: dict[str, str] = facts["given"]  # the variables that the runner gave the command
        self._is_copy: bool = facts["is_copy"]
        self._keep: int | None = facts["keep"]

    def enter(self) -> None:
        found = self._from_variables()
        if found and self._is_copy:
            self._object("launches")
        if found and self._keep and found[1] > self._keep and not _is_launcher():
            self._narrow(found[0], self._keep)
        after_import("torch.distributed.distributed_c10d", self._watch_joining)
        if self._is_copy:
            after_import("torch.distributed.launcher.api", self._watch_torchrun)
        elif "TRAINGATE_ONE_NODE" in os.environ:
            after_import("torch.distributed.launcher.api", _wait_for_no_other_node)

    def _from_variables(self) -> tuple[int, int] | None:
        """This process's rank and the number of ranks, if a launcher of the command's has set them."""
        for signs, *names in _LAUNCHERS:
            values = [os.environ.get(name, "") for name in names]
            is_new = any(os.environ.get(name) not in (None, self._given.get(name)) for name in signs)
            if is_new and all(map(str.isdecimal, values)):
                return int(values[0]), int(values[1])
        return None

    def _narrow(self, rank: int, keep: int) -> None:
        if rank >= keep:
            os._exit(0)
        for name in _SIZES.split():
            if os.environ.get(name, "").isdecimal():
                os.environ[name] = str(min(int(os.environ[name]), keep))
        for name in [name for name in os.environ if name.startswith(_MPI_WIRING)]:
            del os.environ[name]
        for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
            if name in os.environ:
                os.environ[name] = ",".join(os.environ[name].split(",")[:keep])

    def _watch_joining(self, module: Any) -> None:
        import inspect

        original = module.init_process_group

        @functools.wraps(original)
        def init_process_group(*arguments: Any, **keywords: Any) -> Any:
            asked = inspect.signature(original).bind_partial(*arguments, **keywords).arguments
            rank, world = (
                int(asked[key])
                if asked.get(key) not in (None, -1)
                else int(os.environ.get(key.upper()) or -1)
                for key in ("rank", "world_size")
            )
            if not module.is_initialized() and world > 0:
                self._check(rank, world)
            return original(*arguments, **keywords)

        module.init_process_group = init_process_group

    def _check(self, rank: int, world: int) -> None:
        given = (int(self._given.get("RANK", -1)), int(self._given.get("WORLD_SIZE", -1)))
        if self._is_copy and (rank, world) != given:
            self._object("launches")
        if self._keep and world > self._keep:
            self._object("too_many", str(world))

    def _watch_torchrun(self, module: Any) -> None:
        """Two copies of it would fight over a port before either had started a rank."""
        module.launch_agent = lambda *_, **__: self._object("launches")

    def _object(self, note: str, text: str = "") -> NoReturn:
        leave_note(self._folder, note, text)
        os._exit(1)


def _wait_for_no_other_node(module: Any) -> None:
    original = module.launch_agent

    def launch_agent(config: Any, *arguments: Any, **keywords: Any) -> Any:
        config.min_nodes = config.max_nodes = 1
        return original(config, *arguments, **keywords)

    module.launch_agent = launch_agent


def _is_launcher() -> bool:
    """Such as torchrun under srun. Its peers on other nodes would wait for it."""
    words = getattr(sys, "orig_argv", sys.argv)[:4]
    is_named = any(
        os.path.basename(w) in _PYTHON_LAUNCHERS or w.startswith("torch.distributed.") for w in words
    )
    return is_named and "LOCAL_RANK" not in os.environ
