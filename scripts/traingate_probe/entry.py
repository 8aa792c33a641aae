"""Getting in and out. Nothing here imports torch: the probe waits until the trainer does."""

from __future__ import annotations

import importlib.util
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

from traingate_probe.journal import leave_note
from traingate_probe.options import Options

_INSIDE = "TRAINGATE_PROBE_INSIDE"  # set for the Python processes that the trainer starts


def enter() -> None:
    options = Options()
    if _INSIDE not in os.environ:
        os.environ[_INSIDE] = "1"
        leave_note(options.folder, "python")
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
