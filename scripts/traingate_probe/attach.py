"""Putting the probe in place, right after the trainer has imported torch."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

import torch

from traingate_probe import calm, private
from traingate_probe.entry import leave
from traingate_probe.journal import has_steps
from traingate_probe.options import Options
from traingate_probe.patching import guarded, replace
from traingate_probe.probe import Probe
from traingate_probe.replay.perturbed import Perturbed
from traingate_probe.replay.recorder import Recorder
from traingate_probe.replay.replayer import Replayer
from traingate_probe.replay.stage import Stage
from traingate_probe.watch_loaders import LoaderWatch
from traingate_probe.watch_modules import ModuleWatch
from traingate_probe.watch_steps import StepWatch


@guarded
def attach(options: Options) -> None:
    private.keep_default_device()
    stages = {"recorded": Recorder, "reference": Replayer, "twin": Replayer}
    if options.role == "twin" and not has_steps(options.folder_of("reference")):
        del stages["twin"]  # The replay fails. One process on its own rows still shows what is meant.
    probe = Probe(options, stages.get(options.role, Perturbed if options.perturb else Stage)(options))
    if not options.dropout:
        calm.switch_dropout_off()
    modules = ModuleWatch(probe)
    modules.attach()
    StepWatch(probe, modules).attach()
    LoaderWatch(probe).attach()
    probe.stage.attach(probe, modules)
    _watch_files(probe)
    if torch.distributed.is_available():
        replace(torch.distributed, "init_process_group", lambda *a, **k: _join(probe, *a, **k))

    def at_exit() -> None:
        crashed = hasattr(sys, "last_value")
        guarded(probe.finish)("crashed" if crashed else "ended")
        if crashed and probe.update and probe.ranks_done():  # The probe has ended a peer.
            leave()

    atexit.register(at_exit)


def _join(probe: Probe, original: Any, *arguments: Any, **keywords: Any) -> Any:
    """A rank can hang before it has made an optimizer."""
    probe.watchdog.start()
    return original(*arguments, **keywords)


def _watch_files(probe: Probe) -> None:
    def path_of(file: Any) -> str:
        name = getattr(file, "name", "") if hasattr(file, "seek") else file
        return os.path.abspath(name) if name and isinstance(name, (str, os.PathLike)) else ""

    def save(original: Any, obj: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
        if path := path_of(f):
            probe.note("saved", path)
        return original(obj, f, *arguments, **keywords)

    def load(original: Any, f: Any, *arguments: Any, **keywords: Any) -> Any:
        if (path := path_of(f)) and len(probe.notes.get("loaded", ())) < 20:
            probe.note("loaded", path)
        return original(f, *arguments, **keywords)

    replace(torch, "save", save)
    replace(torch, "load", load)
