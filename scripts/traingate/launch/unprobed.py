"""Notices a trainer that runs without the probe, since nothing else would end it after a few updates."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress

from traingate.launch import system
from traingate.records.starts import PROBE_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

NOTE = "unprobed"  # in the probe's folder: why the start must end
SECONDS = 1.0  # between two looks
_MARK = b"/traingate_probe/entry.py"  # the probe maps this file into each process that it enters
_TORCH = b"/libtorch_python.so"
_OTHER_FRAMEWORKS = {b"/jaxlib/": "JAX", b"/libtensorflow_": "TensorFlow", b"/libpaddle.so": "Paddle"}
_WITHOUT_IT = (
    "runs PyTorch without it. It needs Python 3.9 or later, without -I, -E or -S, and the variables "
    "PYTHONPATH and TRAINGATE_PROBE, which `env -i` or a container inside a script may drop"
)
# Threads that only a rank of a process group has, or a backward pass on a GPU.
_TRAINING_THREADS = (b"pt_gloo_", b"gloo_tcp_loop", b"pt_nccl_", b"pt_autograd_")
# Without those, training shows as long work that writes little. A download or a launcher does not.
_SECONDS_OF_WORK = 30.0
_BUSY_SHARE = 0.1
_BYTES_A_SECOND = 100_000


class Unprobed:
    """Looks at the processes below this one, until a rank has begun its journal."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        """With the probe's options. A run that the probe is not to end is left alone."""
        self._folder: str = options.get("folder", "")
        self._looked = time.monotonic()
        self._used: dict[int, tuple[float, int]] = {}
        self._worked: dict[int, float] = {}
        self.is_done = not options.get("steps")

    def watch(self) -> None:
        while not self.is_done:
            time.sleep(SECONDS)
            self.look()

    def look(self) -> None:
        if self.is_done or (passed := time.monotonic() - self._looked) < SECONDS:
            return
        self._looked += passed
        with suppress(OSError):
            self.is_done = any(name.endswith(".jsonl") for name in os.listdir(self._folder))
        with suppress(OSError):
            for pid in () if self.is_done else system.descendants():
                if (cause := _cause(system.of_process(pid, "maps"))) and self._trains(pid, passed):
                    self._tell(pid, cause)
                    return

    def _trains(self, pid: int, passed: float) -> bool:
        now = system.cpu_seconds_and_bytes_written(pid)
        before, self._used[pid] = self._used.get(pid, now), now
        seconds, written = now[0] - before[0], now[1] - before[1]
        if seconds > _BUSY_SHARE * passed and written < _BYTES_A_SECOND * passed:
            self._worked[pid] = self._worked.get(pid, 0) + min(seconds, passed)
        is_a_rank = any(name.startswith(_TRAINING_THREADS) for name in system.thread_names(pid))
        return is_a_rank or self._worked.get(pid, 0) > _SECONDS_OF_WORK

    def _tell(self, pid: int, cause: str) -> None:
        words = " ".join(
            system.of_process(pid, "cmdline").decode(errors="replace").replace("\0", " ").split()
        )
        os.makedirs(self._folder, exist_ok=True)
        draft = os.path.join(self._folder, f".{NOTE}.{os.urandom(4).hex()}")
        with open(draft, "w", encoding="utf-8") as file:
            file.write(f"the probe never attached, so the trainer was ended: `{words[:200]}` {cause}")
        os.replace(draft, os.path.join(self._folder, NOTE))
        self.is_done = True


def options_in(env: Mapping[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(env.get(PROBE_VARIABLE) or "{}")
    return options


def _cause(maps: bytes) -> str | None:
    if _TORCH in maps:
        return None if _MARK in maps else _WITHOUT_IT
    found = (name for library, name in _OTHER_FRAMEWORKS.items() if library in maps)
    return next((f"runs {name}, and only PyTorch is covered" for name in found), None)
