"""Checkpoints: files of tensors that the trainer writes between two updates, having asked for its state."""

from __future__ import annotations

import itertools
import os
import re
import sys
import time
from collections.abc import Mapping
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.journal import leave_note
from traingate_probe.observer import Observer
from traingate_probe.patching import guarded, replace
from traingate_probe.whole import frameworks

_ENDINGS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".distcp", ".pkl", ".tar", ".npz")
_COUNTER = re.compile(r"(global_|current_|start_|completed_)?(epoch|step|iter|iteration|update)s?(_num)?")
_LAST = "last_update"  # a note, with which rank 0 tells the others where to end
_AFTER = 3  # updates that follow it
_MOST_SECONDS, _MOST_KEPT = 60, 32
_SOON = 4  # updates between checkpoints, where the probe chooses


class Checkpoints(Observer):
    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._own = probe.options.replay or "\0"
        self._is_listening = self._has_state = False
        self._files: dict[str, bool] = {}  # each with whether it is known to hold tensors
        self._about: dict[str, Any] = {}
        self._kept: dict[int, dict[str, Any]] = {}  # by update, the stamps of files not touched since
        self._began = 0.0
        self._seeks = probe.options.given.get("seek_checkpoints")  # after this many updates, one is enough
        self.matters = False  # whether this run has saved or loaded anything
        replace(torch, "load", self._load)
        replace(torch, "save", self._save)
        replace(torch.nn.Module, "state_dict", self._state)
        replace(torch.optim.Optimizer, "state_dict", self._state)
        self._soon = self.options.given.get("save_soon")  # micro-batches in an update
        self._shortened = False
        if self._soon:
            private.steer_loaders(self._shorten)

    def _shorten(self, loader: Any, sampler: Any) -> Any:
        if frameworks.save_every(_SOON):
            return sampler
        self._shortened = True
        return _Shortened(sampler, _SOON * self._soon)

    def _state(self, original: Any, holder: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.probe.update:
            if isinstance(holder, torch.optim.Optimizer):
                self._about["optimizer"] = True
            self._listen()
        return original(holder, *arguments, **keywords)

    def _listen(self) -> None:
        self._has_state = True
        self.probe.tell_states()
        # Only now, since Python then calls the hook for many things, and for good.
        if not self._is_listening:
            self._is_listening = True
            sys.addaudithook(self._hear)
            if native := sys.modules.get("safetensors.torch"):
                replace(native, "serialize_file", self._serialize)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not arguments[2] & os.O_APPEND:
            self._wrote(arguments[0], False)
        elif event == "os.rename" and (old := _path_of(arguments[0])) and (new := _path_of(arguments[1])):
            for path in [path for path in self._files if path == old or path.startswith(old + os.sep)]:
                self._files[new + path[len(old) :]] = self._files.pop(path)
            self._wrote(new, False)

    def _wrote(self, file: Any, has_tensors: bool) -> None:
        if (path := _path_of(file)) and len(self._files) < 1000 and not path.startswith(self._own):
            self._files[path] = has_tensors or self._files.get(path, False)

    def _serialize(self, original: Any, tensors: Any, file: Any, *arguments: Any, **keywords: Any) -> Any:
        self._wrote(file, True)
        return original(tensors, file, *arguments, **keywords)

    def _load(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        self.matters = True
        return original(*arguments, **keywords)

    def _save(self, original: Any, obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.probe.update:
            self._saving(obj, getattr(f, "name", "") if hasattr(f, "write") else f)
        return original(obj, f, *arguments, **keywords)

    @guarded
    def _saving(self, thing: Any, file: Any) -> None:
        parts = list(thing.values()) if isinstance(thing, Mapping) else []
        if any(isinstance(part, torch.nn.Module) for part in [thing, *parts]):
            self._listen()
        self._wrote(file, True)
        if any(_is_an_optimizer(part) for part in parts):
            self._about["bundle"] = _path_of(file)
            numbers = {key: value for key, value in thing.items() if type(value) is int}
            self._about["counters"] = {k: n for k, n in numbers.items() if _COUNTER.fullmatch(str(k))}

    def begin_step(self) -> None:
        self.finish()
        if self._soon:
            frameworks.save_every(_SOON)
        if self._seeks:
            self._agree_on_the_end()

    def finish(self) -> None:
        files, about, has_state = self._files, self._about, self._has_state
        self._files, self._about, self._has_state = {}, {}, False
        paths = [path for path, known in files.items() if known or path.endswith(_ENDINGS)] * has_state
        if sizes := {path: os.path.getsize(path) for path in paths if os.path.isfile(path)}:
            self.matters, kept = True, self._kept
            self._kept = {at: stamps for at, stamps in kept.items() if stamps == _stamps(stamps)}
            about.update(shortened=self._shortened, replaces=kept.keys() - self._kept.keys())
            about["used_up"] = any(epoch.is_used_up for epoch in self.probe.loaders.training.values())
            self._kept = dict([*self._kept.items(), (self.probe.update, _stamps(sizes))][-_MOST_KEPT:])
            self.probe.journal.write("checkpoint", update=self.probe.update, files=sizes, **about)

    def _agree_on_the_end(self) -> None:
        options, update = self.options, self.probe.update
        self._began = self._began or time.monotonic()
        is_late = time.monotonic() - self._began > _MOST_SECONDS
        if self.probe.rank == 0 and update >= self._seeks and (self._kept or is_late):
            leave_note(options.folder, _LAST, str(update + _AFTER))
        if os.path.exists(path := os.path.join(options.folder, _LAST)):
            with open(path) as file:
                options.steps, self._seeks = int(file.read()), None


class _Shortened:
    """A sampler whose length agrees with its early end, so that the trainer's own counts stay right."""

    def __init__(self, sampler: Any, batches: int) -> None:
        self.sampler, self.batches = sampler, batches

    def __iter__(self) -> Any:
        return itertools.islice(self.sampler, self.batches)

    def __len__(self) -> int:
        return min(self.batches, len(self.sampler))


def _stamps(paths: Any) -> dict[str, Any]:
    return {path: os.path.isfile(path) and os.path.getmtime(path) for path in paths}


def _path_of(file: Any) -> str:
    return os.path.abspath(os.fsdecode(file)) if file and isinstance(file, (str, bytes, os.PathLike)) else ""


def _is_an_optimizer(part: Any) -> bool:
    first = part[0] if isinstance(part, list) and part else part
    return isinstance(first, torch.optim.Optimizer) or (
        isinstance(first, Mapping) and "param_groups" in first
    )
