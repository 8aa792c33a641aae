"""Putting the probe in place, right after the trainer has imported torch."""

from __future__ import annotations

import atexit
import os
import sys
import traceback
from typing import Any

import torch

from traingate_probe import dropout, private
from traingate_probe.entry import leave
from traingate_probe.generators import seed_by_rank
from traingate_probe.journal import leave_note
from traingate_probe.options import Options
from traingate_probe.outputs import Outputs, Products
from traingate_probe.patching import guarded, replace
from traingate_probe.probe import Probe
from traingate_probe.replay.recorder import Recorder
from traingate_probe.replay.replayer import Replayer
from traingate_probe.replay.weights import Perturbed
from traingate_probe.sharded.observers import Redrawer, RowRecorder, RowReplayer, Sampler
from traingate_probe.watch_loaders import LoaderWatch
from traingate_probe.watch_modules import ModuleWatch
from traingate_probe.watch_steps import StepWatch
from traingate_probe.whole.between import Buffers, Casts, Draws, Schedules
from traingate_probe.whole.checkpoints import Checkpoints
from traingate_probe.whole.evaluations import Evaluations
from traingate_probe.whole.lasting import Lasting
from traingate_probe.whole.overtime import Overtime
from traingate_probe.whole.samplers import Samplers

# By the start's role.
OBSERVERS: dict[str, list[Any]] = {
    "main": [
        Sampler,
        Recorder,
        Casts,
        Buffers,
        Schedules,
        Draws,
        Samplers,
        Checkpoints,
        Evaluations,
        Overtime,
    ],
    "reference": [Sampler, Replayer, Samplers, Evaluations, Overtime],
    "sampled main": [Redrawer, Sampler, RowRecorder],
    "sampled reference": [Redrawer, Sampler, RowReplayer],
    "evaluation": [Evaluations, Overtime],
    "resume": [Checkpoints, Lasting],
    "": [Sampler, Checkpoints, Lasting],
}


@guarded
def attach(options: Options) -> None:
    private.keep_default_device()
    probe = Probe(options)
    if options.role:
        seed_by_rank()
    if options.role not in ("", "resume") or not options.dropout or options.follows_main:
        dropout.switch_off()
    probe.modules = ModuleWatch(probe)
    for watch in (probe.modules, StepWatch(probe, probe.modules), LoaderWatch(probe)):
        watch.attach()
    for kind in _observers(options):
        probe.observers.append(kind(probe))
    if torch.distributed.is_available():
        replace(torch.distributed, "init_process_group", lambda *a, **k: _join(probe, *a, **k))
        replace(torch.distributed.ProcessGroup, "recv", lambda *a, **k: _receive(probe, *a, **k))

    def at_exit() -> None:
        error = getattr(sys, "last_value", None)
        if error and "raised" not in os.listdir(options.folder):  # Peers and launchers only follow.
            leave_note(options.folder, "raised", _in_words(error))
        guarded(probe.finish)("crashed" if error else "ended")
        if error and probe.update and probe.ranks_done():  # The probe has ended a peer.
            leave()

    atexit.register(at_exit)


def _observers(options: Options) -> list[Any]:
    kinds = [Perturbed] if options.perturb else [*OBSERVERS[options.role]]
    if options.role == "main" and options.resume_with is not None:  # It may serve as the straight run.
        kinds += [Lasting, dropout.StandIn]
    if options.follows_main:
        kinds.append(dropout.StandIn)
    return [*kinds, Outputs, Products] if "verify" in options.given else [*kinds, Outputs]


def _in_words(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    place = "".join(f" ({os.path.basename(frame.filename)}:{frame.lineno})" for frame in frames)
    words = str(error).strip().partition("\n")[0][:200]
    return f"{type(error).__name__}: {words}{place}"


def _join(probe: Probe, original: Any, *arguments: Any, **keywords: Any) -> Any:
    """A rank can hang before it has made an optimizer."""
    probe.watchdog.start()
    return original(*arguments, **keywords)


def _receive(probe: Probe, original: Any, *arguments: Any, **keywords: Any) -> Any:
    if torch.is_grad_enabled():
        guarded(probe.wait_for_a_stage)()
    return original(*arguments, **keywords)
