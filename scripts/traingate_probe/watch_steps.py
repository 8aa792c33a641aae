"""Backward calls, loss scaling, clipping, and the steps of optimizers and schedules."""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any

import torch

from traingate_probe import optimizers, private
from traingate_probe.entry import leave
from traingate_probe.generators import generator_states
from traingate_probe.journal import leave_note
from traingate_probe.patching import captures, guarded, replace
from traingate_probe.probe import Probe
from traingate_probe.rows import is_dry_run
from traingate_probe.watch_modules import ModuleWatch

_CAPTURED = "a CUDA graph of the backward pass, whose replays it cannot see. Switch that graph off"


class Held(Exception):
    """Leaves a step from within its closure."""


class StepWatch:
    def __init__(self, probe: Probe, modules: ModuleWatch) -> None:
        self.probe, self.modules = probe, modules
        self._count = itertools.count()
        self._outermost: Any = None  # optimizer that is in its step
        self._inner = 0  # steps under way within that one, as ZeRO makes them
        self._loss: Any = None  # that its closure gave
        self._step: dict[str, Any] | None = None
        self._steps = 0
        self._paused = self._in_engine = False
        self._scale: Any = None  # of the last loss that a GradScaler scaled
        self._scaled: set[int] = set()  # tensors whose gradients are still scaled
        self._generators: dict[str, str] = {}

    def attach(self) -> None:
        replace(torch.autograd, "backward", private.uncompiled(self._backward))
        private.wrap_engine(self._run_engine)
        replace(torch.optim.Optimizer, "add_param_group", self._add_group)
        private.wrap_steps(self._watched)
        for owner in (torch.nn.utils, torch.nn.utils.clip_grad):
            for name in private.CLIPPERS:
                if hasattr(owner, name):
                    replace(owner, name, private.uncompiled(self._clip))
        scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        replace(scaler, "scale", self._scale_loss)
        replace(scaler, "unscale_", self._unscale)
        replace(scaler, "step", self._scaler_step)
        replace(torch.optim.lr_scheduler.LRScheduler, "step", self._schedule)
        replace(torch.cuda.CUDAGraph, "capture_begin", _begin_capture)
        replace(torch.cuda.CUDAGraph, "capture_end", _end_capture)

    def _add_group(self, original: Any, optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
        if optimizer not in self.probe.optimizers.values():
            self.probe.optimizers[next(self._count)] = optimizer
            self.probe.watchdog.start()
        return original(optimizer, *arguments, **keywords)

    def _backward(
        self, original: Any, tensors: Any, grad_tensors: Any = None, *more: Any, **keywords: Any
    ) -> Any:
        # Reentrant checkpointing calls backward within backward.
        if self.modules.in_backward or is_dry_run(tensors):
            return original(tensors, grad_tensors, *more, **keywords)
        if captures:
            leave_note(self.probe.options.folder, "problem", _CAPTURED)
            if self.probe.options.steps:  # Nothing else would end the trainer.
                leave()
        paused = self.modules.pause_mode()
        self._begin_backward(tensors, grad_tensors)
        self.modules.in_backward = True
        try:
            return original(tensors, grad_tensors, *more, **keywords)
        finally:
            self.modules.in_backward = False
            self._end_backward()
            self.modules.resume_mode(paused)

    def _run_engine(self, original: Any, roots: Any, seeds: Any, accumulates: bool, makes_graph: bool) -> Any:
        if self._in_engine:
            return original(roots, seeds)

        def run(roots: Any, seeds: Any) -> Any:
            if self.probe.loudness != 1 and (accumulates or not makes_graph):
                seeds = _louder(seeds, self.probe.loudness)
            self._in_engine = True
            try:
                return original(roots, seeds)
            finally:
                self._in_engine = False

        return self._backward(run, roots, seeds) if accumulates else run(roots, seeds)

    @guarded
    def _begin_backward(self, losses: Any, seeds: Any) -> None:
        probe = self.probe
        probe.go_on()
        for model in probe.models.trained if not probe.update else ():
            probe.go_on(model, look_again=True)  # A lazy module has its parameters only now.
        probe.loaders.on_backward()
        probe.current.begin_backward(losses, seeds, self._scale, probe.observers)
        for observer in probe.observers:
            observer.begin_backward(losses)
        self._scaled = set(range(len(probe.models.parameters))) if self._scale is not None else set()
        self._generators = generator_states()
        self.modules.note_detached()

    @guarded
    def _end_backward(self) -> None:
        self.probe.current.end_backward()
        self.probe.end_pass()

    def _scale_loss(self, original: Any, scaler: Any, *arguments: Any, **keywords: Any) -> Any:
        scaled = original(scaler, *arguments, **keywords)
        self._scale = private.loss_scale(scaler)
        return scaled

    def _unscale(self, original: Any, scaler: Any, optimizer: Any) -> Any:
        self._scaled -= set(self.probe.models.numbers_of(optimizers.parameters_of(optimizer)))
        return original(scaler, optimizer)

    def _scaler_step(
        self, original: Any, scaler: Any, optimizer: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        """A step that overflow made the scaler skip still counts, so that runs keep in line."""
        steps = self._steps
        result = original(scaler, optimizer, *arguments, **keywords)
        if steps == self._steps and scaler.is_enabled():
            self._take_gradients(optimizer, skipped=True)
            self._end_step(optimizer)
        return result

    def _clip(self, original: Any, parameters: Any, *arguments: Any, **keywords: Any) -> Any:
        parameters = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
        self._before_clipping(parameters, next(iter([*arguments, *keywords.values()]), None))
        return original(parameters, *arguments, **keywords)

    @guarded
    def _before_clipping(self, parameters: list[Any], limit: Any) -> None:
        probe = self.probe
        numbers = probe.models.numbers_of(parameters)
        scale = self._scale if self._scaled.intersection(numbers) else None
        probe.models.gradients(numbers, probe.reduced, scale)
        probe.note("clipped_after", len(probe.passes))
        if scale is not None and isinstance(limit, (int, float)):
            probe.notes["clipped_scaled"] = {"limit": limit, "scale": scale}

    def _watched(self, original: Any) -> Any:
        take_gradients, end_step = map(private.uncompiled, (self._take_gradients, self._end_step))

        @functools.wraps(original)
        def step(optimizer: Any, *arguments: Any, **keywords: Any) -> Any:
            if not self.probe.update and private.is_making_state():
                return original(optimizer, *arguments, **keywords)
            closure: Any = keywords.get("closure", arguments[0] if arguments else None)
            if self._outermost is not None:
                if self._step is None and not callable(closure) and take_gradients(self._outermost):
                    raise Held(self._loss)
                self._inner += 1
                try:
                    return original(optimizer, *arguments, **keywords)
                finally:
                    self._inner -= 1

            def watched(*given: Any, **named: Any) -> Any:
                if self._step is None:
                    self.probe.notes["closures"] = self.probe.notes.get("closures", 0) + 1
                self._loss = closure(*given, **named)
                # One that wraps another, as SAM does, may call the closure again before that one steps.
                is_final = self._inner or len(optimizers.with_inner(optimizer)) == 1
                if self._step is None and is_final and take_gradients(optimizer):
                    raise Held(self._loss)
                return self._loss

            self._outermost = optimizer
            try:
                if not callable(closure):
                    result = (
                        None if take_gradients(optimizer) else original(optimizer, *arguments, **keywords)
                    )
                elif "closure" in keywords:
                    result = original(optimizer, *arguments, **{**keywords, "closure": watched})
                else:
                    result = original(optimizer, watched, *arguments[1:], **keywords)
            except Held as held:
                result = held.args[0]
            finally:
                self._outermost = self._loss = None
            end_step(optimizer)
            return result

        return step

    @guarded
    def _take_gradients(self, optimizer: Any, **more: Any) -> bool:
        """Whether the step is held back."""
        self._paused, self.probe.stepping = self.modules.pause_mode(), True
        if self.probe.passes:
            self.probe.passes[-1].random |= self._generators != generator_states()
        self._step = self.probe.begin_step(optimizer, **more)
        return bool(self._step.get("held"))

    @guarded
    def _end_step(self, optimizer: Any) -> None:
        step, self._step = self._step, None
        self._steps += 1
        if step is not None:
            self.probe.end_step(optimizer, step)
        self.modules.resume_mode(self._paused)
        self._paused = self.probe.stepping = False

    def _schedule(self, original: Any, schedule: Any, *arguments: Any, **keywords: Any) -> Any:
        # Accelerate steps a schedule once for each rank, by design.
        if self.probe.update and not sys._getframe(2).f_globals["__name__"].startswith("accelerate."):
            self.probe.notes["scheduled"] = self.probe.notes.get("scheduled", 0) + 1
        return original(schedule, *arguments, **keywords)


def _louder(seeds: Any, factor: float) -> tuple[Any, ...]:
    """What a later stage sends has been multiplied there. Beside that, only a plain 1 is a loss's seed."""
    if all(one is not None and one.numel() == 1 for one in seeds):
        return tuple(one * factor for one in seeds)
    return tuple(one if one is None or one.numel() > 1 or one != 1 else one * factor for one in seeds)


def _begin_capture(original: Any, graph: Any, *arguments: Any, **keywords: Any) -> Any:
    result = original(graph, *arguments, **keywords)
    captures.add(id(graph))
    return result


def _end_capture(original: Any, graph: Any, *arguments: Any, **keywords: Any) -> Any:
    captures.discard(id(graph))
    return original(graph, *arguments, **keywords)
