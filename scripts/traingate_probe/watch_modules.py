"""Forward calls. Module.__call__ is wrapped, since global hooks get no keywords and hinder torch.compile."""

from __future__ import annotations

import threading
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.generators import generator_states
from traingate_probe.models import unwrapped
from traingate_probe.patching import guarded, replace
from traingate_probe.private import is_compiling
from traingate_probe.probe import Probe
from traingate_probe.rows import is_dry_run, is_plain

_LOOKS = ("item", "isnan", "isfinite", "__float__")


class ModuleWatch:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.inside = self.training = False  # of the outermost call
        self.in_backward = False
        self.detached: list[Any] = []  # autograd nodes, in the first update
        self._behind_detach: set[int] = set()  # tensors, in the first update
        self._with_grad: set[int] = set()
        self._without_grad: set[int] = set()
        self.mode: Any = None  # that watches the operands outside models
        self._paused = False
        self._generators: dict[str, str] = {}
        self._call: Any = None
        self._model: Any = None
        self.called: Any = None  # the model, or the part of it, that is being entered
        self._uncompiled: Any = None

    def attach(self) -> None:
        original = torch.nn.Module.__call__

        def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if is_compiling():
                return original(module, *arguments, **keywords)
            # Between compiled graphs the probe's own functions would be compiled too.
            before, after = self._uncompiled if private.is_compiled_region() else (self.before, self.after)
            inputs: list[Any] = [arguments, keywords]
            outermost = before(module, inputs)
            if outermost is None:
                return original(module, *arguments, **keywords)
            result = None
            try:
                result = original(module, *inputs[0], **inputs[1])
                return result
            finally:
                after(module, outermost, inputs, result)

        def compile_(original: Any, *arguments: Any, **keywords: Any) -> Any:
            compiled = original(*arguments, **keywords)
            private.never_compile_alone(call)
            private.never_compile_alone(private.is_compiled_region)
            return compiled

        self._uncompiled = private.uncompiled(self.before), private.uncompiled(self.after)
        torch.nn.Module.__call__ = call
        replace(torch, "compile", compile_)
        replace(torch.Tensor, "detach", self._detach)
        for name in _LOOKS if self.probe.options.role == "main" else ():
            for owner in (owner for owner in (torch, torch.Tensor) if name in dir(owner)):
                replace(owner, name, self._look)

    @guarded
    def before(self, module: Any, inputs: Any) -> bool | None:
        """Whether this call is the outermost, or None to stand aside."""
        if not self.probe.update and (self.in_backward or (self.inside and self.training)):
            self._note_call(module)
        if self.in_backward:
            return False
        if threading.current_thread() is not threading.main_thread() or private.is_transforming():
            return None
        if self.inside:
            if self.training:
                self.probe.current.saw(module, "input", inputs)
            return False
        inner = unwrapped(module)
        # Under DDP, Lightning runs the whole training step inside this call, the optimizer's step too.
        if private.is_a(inner, "LightningModule") or torch.utils.data.get_worker_info() or is_dry_run(inputs):
            return None
        if (model := self.probe.models.model_of(inner)) is None:
            return None
        self._enter(model, inner, inputs)
        return True

    def _enter(self, model: Any, module: Any, inputs: Any) -> None:
        probe = self.probe
        self.training = torch.is_grad_enabled()
        self.called = module
        probe.loaders.forwards += 1
        probe.loaders.forwards_in_training_mode += model.training
        self._paused = self.pause_mode()
        if self.training:
            probe.go_on(model)
        for observer in probe.observers:
            inputs[:] = observer.enter_model(model, inputs)
        if self.training:
            self._call = probe.current.called(module, model, inputs)
            probe.current.saw(module, "input", inputs)
            self._generators = generator_states()
            probe.current.types.update(private.autocast_types())
            probe.current.types.update(f"torch.{kind}" for kind in [private.rounded_products(model)] if kind)
        self.inside, self._model = True, model

    @guarded
    def after(self, module: Any, outermost: bool, inputs: Any, result: Any) -> None:
        current = self.probe.current
        if self.in_backward:
            current.saw(module, "again", result)
        elif self.training:
            module = unwrapped(module) if outermost else module
            current.saw(module, "output", result)
            for observer in self.probe.observers:
                observer.left_module(module, inputs, result)
            if outermost:
                current.returned(self._call, result)
                current.random |= self._generators != generator_states()
        if outermost:
            model, self.inside, self._model = self._model, False, None
            for observer in self.probe.observers:
                observer.leave_model(model)
            self.resume_mode(self._paused)

    def pause_mode(self) -> bool:
        """A torch function mode has no business in models, backward or steps, and would slow them."""
        return self.mode is not None and private.take_mode_off(self.mode)

    def resume_mode(self, paused: bool) -> None:
        if paused and self.mode is not None:
            private.put_mode_on(self.mode)

    def _look(self, original: Any, tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        """A trainer that skips a batch for its loss must first look at that loss."""
        outside = not (is_compiling() or self.inside or self.in_backward or private.is_transforming())
        if outside and is_plain(tensor) and tensor.grad_fn is not None and tensor.numel() == 1:
            self.probe.current.looked_at(tensor)
        return original(tensor, *arguments, **keywords)

    def _detach(self, original: Any, tensor: Any) -> Any:
        if not is_compiling() and not self.probe.update and tensor.grad_fn is not None:
            self.detached.append(tensor.grad_fn)
        return original(tensor)

    def note_detached(self) -> None:
        """A parameter with no gradient was either cut off, which is a fault, or is simply not used."""
        nodes, seen = self.detached, set(self.detached)
        while nodes:
            node = nodes.pop()
            if hasattr(node, "variable"):
                self._behind_detach.update(self.probe.models.numbers_of([node.variable]))
            fresh = {source for source, _ in node.next_functions if source is not None} - seen
            seen |= fresh
            nodes += fresh
        if not self.probe.update:
            self.probe.notes["cut_off"] = self._cut_off

    def _note_call(self, module: Any) -> None:
        numbers = self.probe.models.numbers_of(module.parameters(recurse=False))
        (self._with_grad if torch.is_grad_enabled() else self._without_grad).update(numbers)

    def _cut_off(self) -> list[int]:
        """Checkpointing and cached losses run a layer without gradients first, and with them in backward."""
        return sorted(self._behind_detach | (self._without_grad - self._with_grad))
