"""While a rank makes no progress, its stack lies in rankN.stack.json. So a hang needs no signal."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
import traceback
from contextlib import suppress

import torch

from traingate_probe import private
from traingate_probe.journal import FORMAT, leave_note

_PAUSE = 1.0  # seconds
_HERE = os.path.dirname(__file__) + os.sep


def rank_and_world() -> tuple[int, int, bool]:
    """And whether this process has joined a process group."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size(), True
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)), False


class Watchdog:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.updates = 0  # that are whole
        self._process: int | None = None

    def start(self) -> None:
        if self._process != os.getpid():
            self._process = os.getpid()
            threading.Thread(target=self._watch, name="traingate probe", daemon=True).start()

    def _watch(self) -> None:
        before = written = None
        while True:
            time.sleep(_PAUSE)
            with suppress(Exception):  # The trainer may be tearing down what is read here.
                now = self.updates, private.count_collectives(), _main_stack()
                if before and now[:2] == before[:2] and now != written:
                    self._write(*now)
                    written = now
                before = now

    def _write(self, updates: int, collectives: int | None, stack: list[tuple[str, int | None, str]]) -> None:
        rank = rank_and_world()[0]
        note = {"format": FORMAT, "rank": rank, "updates": updates, "stack": stack}
        note.update(collectives=collectives, last=private.last_collective() if collectives else "")
        leave_note(self.folder, f"rank{rank}.stack.json", json.dumps(note))


def _main_stack() -> list[tuple[str, int | None, str]]:
    frames = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    stack = [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames]
    return [entry for entry in reversed(stack) if not entry[0].startswith(_HERE)]
