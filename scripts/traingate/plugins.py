"""Finds checks, formats, launchers and schedulers by name: the built-in ones and the user's alike."""

from __future__ import annotations

import importlib
import os
import sys
from functools import cache

from traingate.errors import UserError, did_you_mean

TYPE_CHECKING = False  # Every job imports this, and typing would slow it.
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, Literal

    Room = Literal["check", "format", "launcher", "scheduler"]

ENTRY_POINTS = "traingate.plugins"
# A built-in one is the module of its own name in its room's package, unless that package's MODULES says
# otherwise. It is imported when first used.
_PACKAGES: dict[Room, str] = {
    "check": "traingate.checks.kinds",
    "format": "traingate.extract.formats",
    "launcher": "traingate.launch.launchers",
    "scheduler": "traingate.schedulers.kinds",
}
_registered: dict[Room, dict[str, Any]] = {room: {} for room in _PACKAGES}
_files: set[str] = set()


def register(room: Room, name: str, cls: type) -> None:
    """Each room's base class calls this for every subclass that sets `name`."""
    is_built_in = cls.__module__.startswith(_PACKAGES[room])
    if name in _registered[room] or (name in built_in(room) and not is_built_in):
        raise UserError(f"there is a {room} named {name!r} already")
    _registered[room][name] = cls
    if not is_built_in and (file := getattr(sys.modules.get(cls.__module__), "__file__", None)):
        _files.add(file)  # An entry point may only import the module that holds the class.


def find(room: Room, name: str) -> Any:
    if name in built_in(room):
        importlib.import_module(f"{_PACKAGES[room]}.{_modules(room)[name]}")
    if name not in _registered[room]:
        _load_entry_points()
    if name not in _registered[room]:
        raise UserError(f"no {room} {name!r}{did_you_mean(name, names(room))}")
    return _registered[room][name]


def names(room: Room) -> list[str]:
    _load_entry_points()
    return sorted({*built_in(room), *_registered[room]})


def load(files: Iterable[str]) -> None:
    """Runs each file of the setting `plugins`, once. Their paths are absolute."""
    for path in files:
        if path in _files:
            continue
        from importlib.machinery import SourceFileLoader
        from importlib.util import module_from_spec, spec_from_loader

        if not os.path.isfile(path):
            raise UserError(f"plugins: {path} is not a file")
        _files.add(path)
        loader = SourceFileLoader(f"traingate_plugin_{len(_files)}", path)
        spec = spec_from_loader(loader.name, loader)
        assert spec
        module = sys.modules[loader.name] = module_from_spec(spec)
        try:
            loader.exec_module(module)
        except (Exception, SystemExit) as error:
            raise UserError(blame(error) or f"{path}: {error}") from None


def blame(error: BaseException) -> str:
    """File, line and cause, in the last plugin that the error passed through; empty if there was none."""
    from traceback import extract_tb

    places = [f"{at.filename}:{at.lineno}" for at in extract_tb(error.__traceback__) if at.filename in _files]
    cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    return f"{places[-1]}: {cause}" if places else ""


def built_in(room: Room) -> frozenset[str]:
    return frozenset(_modules(room))


@cache
def _modules(room: Room) -> dict[str, str]:
    package = importlib.import_module(_PACKAGES[room])
    files = [name.removesuffix(".py") for name in os.listdir(package.__path__[0]) if name[0] not in "_."]
    return getattr(package, "MODULES", {name: name for name in files})


@cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points
    from importlib.util import find_spec

    for point in entry_points(group=ENTRY_POINTS):
        try:
            if (spec := find_spec(point.module)) and spec.origin:
                _files.add(spec.origin)
            point.load()
        except (Exception, SystemExit) as error:
            raise UserError(blame(error) or f"the plugin {point.value}: {error}") from None
