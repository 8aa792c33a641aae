"""The state of the random generators, as hashes."""

from __future__ import annotations

import os
import random
import sys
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


def caller() -> Any:
    """The innermost frame that is neither the probe's nor PyTorch's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return frame


def call_site() -> str:
    frame = caller()
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
