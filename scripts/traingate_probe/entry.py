"""Getting in and out. Nothing here imports torch: the probe waits until the trainer does."""

from __future__ import annotations

import atexit
import importlib.util
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from traingate_probe.journal import has_steps, leave_note
from traingate_probe.options import Options

_INSIDE = "TRAINGATE_PROBE_INSIDE"  # set for the Python processes that the trainer starts
_LEAST_PATIENCE = 60.0  # seconds


def enter() -> None:
    options = Options()
    if _INSIDE not in os.environ:
        os.environ[_INSIDE] = "1"
        leave_note(options.folder, "python")
        if options.interferes:
            _forgive_failure(options)
    sys.meta_path.insert(0, _WaitForTorch(options))


def leave() -> NoReturn:
    """At once, since a trainer's own ending may evaluate, save or wait for its peers."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)


class _WaitForTorch:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.looking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self.looking:
            return None
        self.looking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.looking = False
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_attach(module: Any) -> None:
                del spec.loader.exec_module
                load(module)
                sys.meta_path.remove(self)
                leave_note(self.options.folder, "torch")
                from traingate_probe.attach import attach

                attach(self.options)

            spec.loader.exec_module = load_and_attach
        return spec


def _forgive_failure(options: Options) -> None:
    """A stage that the probe alters always ends well. The gate sees how far it got, and why."""
    before = {"recorded": "main", "reference": "recorded", "twin": "recorded"}[options.role]
    if not has_steps(options.folder_of(before)):
        leave()
    process = os.getpid()

    def at_exit() -> None:
        if os.getpid() != process:
            return
        if error := getattr(sys, "last_value", None):
            frame = traceback.extract_tb(error.__traceback__)[-1:]
            place = "".join(f" ({os.path.basename(f.filename)}:{f.lineno})" for f in frame)
            words = str(error).strip().partition("\n")[0][:200]
            leave_note(options.folder, "stopped", f"it raised {type(error).__name__}: {words}{place}")
        leave()

    atexit.register(at_exit)
    main = options.folder_of("main")
    seconds = _last_change(main) - os.stat(os.path.join(main, "python")).st_mtime
    patience = max(_LEAST_PATIENCE, 10 * seconds)
    threading.Thread(target=_give_up, args=(options.folder, patience), daemon=True).start()


def _last_change(folder: str) -> float:
    journals = [entry for entry in os.scandir(folder) if entry.name.endswith(".jsonl")]
    return max((entry.stat().st_mtime for entry in journals), default=0.0)


def _give_up(folder: str, patience: float) -> None:
    seen = None
    while seen != (seen := _last_change(folder)):
        time.sleep(patience)
    leave_note(folder, "stopped", f"it made no update for {patience:.0f} s")
    leave()
