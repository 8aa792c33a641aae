"""The random generators, and the place in the trainer's code that is running."""

from __future__ import annotations

import os
import random
import sys
import zlib
from typing import Any

import torch

from traingate_probe.fingerprints import raw
from traingate_probe.rows import short_hash

_OURS = (os.path.dirname(__file__) + os.sep, os.path.dirname(torch.__file__) + os.sep)


def generator_states() -> dict[str, str]:
    states = {"torch": raw(torch.get_rng_state()), "python": str(hash(random.getstate()[1])).encode()}
    if torch.cuda.is_initialized():
        states["cuda"] = raw(torch.cuda.get_rng_state())
    if numpy := sys.modules.get("numpy.random"):
        _, words, position, *_ = numpy.get_state()
        states["numpy"] = words.tobytes() + str(position).encode()
    return {name: short_hash(state) for name, state in states.items()}


def saved_generators() -> list[Any]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state()] if _has_cuda() else [])]


def restore_generators(states: list[Any]) -> None:
    for restore, state in zip([torch.set_rng_state, torch.cuda.set_rng_state][: 1 + _has_cuda()], states):
        restore(state)


def _has_cuda() -> bool:
    return bool(torch.cuda.is_initialized() and torch.cuda.is_available())


def seed_by_rank() -> None:
    """A trainer that sets no seed then repeats itself, and its ranks still differ as they would."""
    ranks = (os.environ.get(name) for name in ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"))
    process = sys.modules["multiprocessing"].current_process().name.replace("SpawnProcess-1", "MainProcess")
    seed = zlib.crc32(f"{next(filter(None, ranks), 0)} {process}".encode())
    random.seed(seed)
    torch.manual_seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)


def caller() -> Any:
    """The innermost frame that is neither the probe's nor PyTorch's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return frame


def call_site() -> str:
    frame = caller()
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
