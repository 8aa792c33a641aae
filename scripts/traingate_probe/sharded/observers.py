"""The observers of a comparison between layouts. Neither run gets the other's weights or gradients.

A framework's clipping cannot be watched, and hides a gradient's size. So the loss is turned far down, where
clipping never acts, and then far up, where it always does.
"""

from __future__ import annotations

from typing import Any

import torch

from traingate_probe import optimizers
from traingate_probe.models import models_holding
from traingate_probe.observer import Observer
from traingate_probe.patching import guarded, replace
from traingate_probe.replay.recorder import Recorder
from traingate_probe.replay.replayer import Replayer
from traingate_probe.replay.streams import FREE_UPDATES
from traingate_probe.replay.weights import shake_weights
from traingate_probe.sharded.pieces import Piece, named_parameters
from traingate_probe.sharded.redrawing import redraw
from traingate_probe.sharded.sampling import Samples, gradient_of, inventory, not_finite
from traingate_probe.watchdog import rank_and_world

_MOST_UPDATES = 20


class Sampler(Observer):
    """With no `loudness` it alters nothing. A run of no set length is sampled briefly, to cost nothing."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self.levels = self.options.given.get("loudness")  # quiet, then loud in the last update
        self.wanted = FREE_UPDATES if self.levels else 1
        if not self.options.role:
            self.wanted = _MOST_UPDATES if self.options.steps else FREE_UPDATES
        self.updates: list[int] = []
        self._flat: dict[int, list[Piece]] = {}  # by the number of a flat buffer or a master copy
        self._samples: Samples | None = None
        self._record: dict[str, Any] | None = None
        self._scale: Any = None
        if self.levels:
            probe.loudness = self.levels[0]

    def begin_step(self) -> None:
        if self.levels and len(self.updates) == self.wanted - 1 and self.probe.is_between_updates:
            self.probe.loudness = self.levels[1]

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        probe = self.probe
        if len(self.updates) == self.wanted and probe.update not in self.updates:
            self._samples = None
            return
        held = optimizers.parameters_of(optimizer)
        if self._samples is None:
            self._samples = Samples(probe.world)
            probe.journal.write("inventory", parameters=inventory(probe.models.trained))
        if pieces := self._samples.discover(held, probe.models.trained):
            probe.journal.write("pieces", pieces=pieces)
            step["holds"] = self._note_flat(self._samples, held)
        if probe.loudness < 1:  # So that the step is as long as it would be, had nothing been clipped.
            for gradient in (own for own in map(gradient_of, held) if own is not None):
                gradient.data.div_(probe.loudness)
        self._scale = getattr(optimizer, "grad_scale", None)
        self._record = self._samples.before_step(held, self._scale)

    def _note_flat(self, samples: Samples, held: list[Any]) -> dict[int, list[str]]:
        models = self.probe.models
        for number in models.numbers_of(held):
            pieces = samples.pieces_of(models.parameters[number])
            if any(piece.name.partition("#")[0] != models.names[number] for piece in pieces):
                self._flat[number] = pieces
        return {number: [piece.name for piece in pieces] for number, pieces in self._flat.items()}

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        probe, record, self._record = self.probe, self._record, None
        flat = {n: own for n, own in self._flat.items() if n in step["applied"].rows}
        if flat and self.options.role:  # A weekly run would pay for it at every step.
            step["not_finite"] = lambda: {n: not_finite(probe.models.parameters[n], flat[n]) for n in flat}
        if record is None or self._samples is None:
            return
        record.update(self._samples.after_step(self._scale))
        if step.get("held") or step["skipped"]:
            return
        if probe.update not in self.updates:
            self.updates.append(probe.update)
        probe.journal.write_with_the_next(
            "samples", turn=len(self.updates), loudness=probe.loudness, **record
        )
        if self.levels and len(self.updates) == self.wanted and probe.is_between_updates:
            probe.is_done = True


class Redrawer(Observer):
    """Writes before a framework can make master copies, and again in case the trainer initialises later."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self.models: list[Any] = []
        self._has_begun = False
        if "recipes" in self.options.given or self.options.shake:
            replace(torch.optim.Optimizer, "add_param_group", self._add_group)

    def _add_group(self, original: Any, optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(optimizer, *arguments, **keywords)
        if not self._has_begun:
            self._meet(optimizer.param_groups[-1]["params"])
        return result

    @guarded
    def _meet(self, parameters: list[Any]) -> None:
        known = {id(parameter) for model in self.models for parameter in model.parameters()}
        if new := models_holding([parameter for parameter in parameters if id(parameter) not in known]):
            self.models += new
            self._write(new)

    def begin_step(self) -> None:
        if not self._has_begun and "recipes" in self.options.given:
            self._write(self.models)
        self._has_begun = True

    def _write(self, models: list[Any]) -> None:
        own = {id(parameter) for model in models for parameter in model.parameters()}
        tensors = {name: p for name, p in named_parameters(self.models, frozen=True) if id(p) in own}
        paused = self.probe.modules.pause_mode()  # Or each operand is copied, as one that may hold rows.
        if recipes := self.options.given.get("recipes"):
            redraw(tensors, recipes, rank_and_world()[0])
        if self.options.shake:
            shake_weights(tensors, self.options.shake, "")
        self.probe.modules.resume_mode(paused)


class RowRecorder(Recorder):
    def exchange_weights(self, name: str, tensors: dict[str, Any]) -> None:
        pass

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        pass


class RowReplayer(Replayer):
    """Layouts differ in their numbers of optimizers, so steps that follow one another count as one."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._latest: dict[str, Any] = {}  # of the last step that followed a backward call
        self._follower = 0
        for by_name in self.settings.values():  # A flat buffer's number means nothing in another layout.
            for name in [name for name in by_name if str(name).startswith("optimizer parameter")]:
                del by_name[name]

    def exchange_weights(self, name: str, tensors: dict[str, Any]) -> None:
        pass

    def _take_gradients(self, optimizer: Any) -> None:
        pass

    def _wanted(self) -> int:
        """A pipeline's ranks call backward more often than they have micro-batches."""
        return int(self.options.given.get("micro_batches") or super()._wanted())

    def _follows(self, index: int) -> bool:
        recorded = self.ranks[0]
        return 0 < index < len(recorded) and not recorded[index]["passes"] and not recorded[index]["fetches"]

    def before_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        if self.probe.passes or not self._latest:
            self._follower = self.step
            super().before_step(optimizer, step)
            self._latest = {key: step[key] for key in ("plays", "part", "held") if key in step}
            return
        step.update(self._latest, unfit="", follows=True)
        if self._follows(self._follower + 1) and not step["held"]:
            self._follower += 1
            now, self.step = self.step, self._follower
            self._take_settings(optimizer)
            self.step = now

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        if step.get("follows"):
            active, self.active = self.active, False
            super().after_step(optimizer, step)
            self.active = active
            return
        while self.active and self._follows(self.step + 1):
            self.step += 1
        super().after_step(optimizer, step)
