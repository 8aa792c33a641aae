"""Getting in and out. Nothing here imports torch: the probe waits until the trainer does."""

from __future__ import annotations

import gc
import importlib.util
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from traingate_probe.journal import leave_note
from traingate_probe.options import Options

_INSIDE = "TRAINGATE_PROBE_INSIDE"  # set for the Python processes that the trainer starts
_FINISHED = "finished"  # a note: the probe has ended every rank


def enter() -> None:
    options = Options()
    _mark_this_process()
    if _INSIDE not in os.environ:
        os.environ[_INSIDE] = "1"
        leave_note(options.folder, "python")
    if description := os.environ.get("TRAINGATE_OTHER_COMMIT"):
        from traingate_probe.other_version import enter_commit

        enter_commit(description)
    if refusals := os.environ.get("TRAINGATE_PRIVATE"):
        from traingate_probe import outside

        outside.enter(refusals)
        _skip_the_rest(os.path.join(options.folder, _FINISHED))
    if told := os.environ.get("TRAINGATE_OWN_RANKS"):
        from traingate_probe.own_ranks import OwnRanks

        OwnRanks(options.folder, told).enter()

    def attach_to(_: Any) -> None:
        if prefix := os.environ.get("TRAINGATE_ENVIRONMENT"):
            from traingate_probe.other_version import check_environment

            check_environment(prefix)
        leave_note(options.folder, "torch")
        from traingate_probe.attach import attach

        attach(options)

    after_import("torch", attach_to)
    after_import("torch._dynamo", lambda _: None)  # Every optimizer imports it. See _without_collecting.


def _mark_this_process() -> None:
    """By this file among its maps the runner knows that the probe is inside. It is never unmapped."""
    with suppress(ImportError), open(__file__, "rb") as file:  # PyTorch cannot run without these either.
        import ctypes
        import mmap

        ctypes.pythonapi.Py_IncRef(ctypes.py_object(mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_COPY)))


def leave() -> NoReturn:
    """At once, since a trainer's own ending may evaluate, save or wait for its peers."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with suppress(OSError):
        names = os.listdir(folder := Options().folder)
        if (
            0
            < sum(name.endswith(".jsonl") for name in names)
            <= sum(name.endswith(".done") for name in names)
        ):
            leave_note(folder, _FINISHED)
    os._exit(0)


def _skip_the_rest(finished: str) -> None:
    """What a command does after training, such as loading the last checkpoint, has nothing to work on."""
    if os.path.exists(finished):
        os._exit(0)
    usual = sys.excepthook
    sys.excepthook = lambda *error: os._exit(0) if os.path.exists(finished) else usual(*error)


def after_import(name: str, function: Callable[[Any], None]) -> None:
    """Calls the function with that module, as soon as the trainer has imported it."""
    if _WATCH not in sys.meta_path:
        sys.meta_path.insert(0, _WATCH)
    if name in sys.modules:  # The user's own sitecustomize has imported it.
        function(sys.modules[name])
    else:
        _WATCH.functions[name] = function


def _without_collecting(load: Callable[[Any], None], module: Any) -> None:
    """Python spends a quarter of PyTorch's import looking for garbage, and an audit has many starts."""
    if not gc.isenabled() or gc.get_freeze_count():
        return load(module)
    gc.disable()
    try:
        return load(module)
    finally:
        gc.freeze()
        gc.unfreeze()  # Now all counts as old, and is seldom looked at.
        gc.enable()


class _ImportWatch:
    def __init__(self) -> None:
        self.functions: dict[str, Callable[[Any], None]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (function := self.functions.pop(name, None)):
            return None
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.functions[name] = function
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_tell(module: Any) -> None:
                del spec.loader.exec_module
                _without_collecting(load, module)
                self.functions.pop(name, None)
                function(module)

            spec.loader.exec_module = load_and_tell
        return spec


_WATCH = _ImportWatch()
