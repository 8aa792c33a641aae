"""Makes sure that each side of a comparison runs its own version: its commit's code, or its environment.

An editable install, or a path written into a script, would lead both sides to the same code, and they
would agree.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from importlib.machinery import PathFinder
from typing import Any, NoReturn


def check_environment(prefix: str) -> None:
    if os.path.realpath(sys.prefix) != os.path.realpath(prefix):
        _stop(f"the command starts {sys.executable}, and not the Python of {prefix}")


def enter_commit(description: str) -> None:
    """The file names the working tree, the checkout, and the Python files in which they differ."""
    with open(description, encoding="utf-8") as file:
        finder = OtherCommit(**json.load(file))
    sys.path[:] = [finder.moved(entry) or entry for entry in sys.path]
    if (script := getattr(sys, "argv", [""])[0]).endswith(".py") and finder.moved(script):
        _stop(
            f"the command starts {os.path.abspath(script)}, which is the working tree's; use a relative path"
        )
    sys.meta_path.insert(0, finder)


class OtherCommit:
    def __init__(self, root: str, checkout: str, changed: list[str], untracked: list[str]) -> None:
        self._root, self._checkout = root, checkout
        self._not_its = tuple(f"{path}/" for path in (checkout, *(f"{root}/{name}" for name in untracked)))
        self._changed = {self._module_name(path): path for path in changed}

    def moved(self, path: str) -> str | None:
        """Its place in the checkout, if it is part of the working tree."""
        path = os.path.realpath(path)
        is_ours = f"{path}/".startswith(f"{self._root}/") and not f"{path}/".startswith(self._not_its)
        return self._checkout + path[len(self._root) :] if is_ours else None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        finders = (
            finder
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]
            if hasattr(finder, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        place = os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin
        if moved := self.moved(place):
            if found := PathFinder.find_spec(name, [os.path.dirname(moved)]):
                return found
            if os.path.exists(origin := self.moved(spec.origin) or ""):  # Its folder has another name.
                return importlib.util.spec_from_file_location(name, origin)
            raise ModuleNotFoundError(f"No module named {name!r} in this commit", name=name)
        if name in self._changed and "-packages/" in spec.origin:
            _stop(
                f"{spec.origin} is an installed copy of {self._changed[name]}; install it with pip install -e"
            )
        return spec

    def _module_name(self, path: str) -> str:
        folder, name = os.path.split(path[: -len(".py")])
        names = [] if name == "__init__" else [name]
        while folder and any(
            os.path.exists(f"{top}/{folder}/__init__.py") for top in (self._root, self._checkout)
        ):
            folder, name = os.path.split(folder)
            names.insert(0, name)
        return ".".join(names)


def _stop(reason: str) -> NoReturn:
    """An exception might be caught, or be only printed, as one at Python's start is."""
    print(f"traingate: both versions would run the same code: {reason}", file=sys.stderr, flush=True)
    os._exit(1)
