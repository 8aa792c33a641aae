"""What recording and replaying share: both must give the same name to the same model, operand and draw.

A stream is what one place in the trainer's code got in each micro-batch of a step.
"""

from __future__ import annotations

import os
import random
import sys
import threading
import weakref
from collections import Counter
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.generators import call_site
from traingate_probe.models import named_tensors
from traingate_probe.observer import Observer
from traingate_probe.patching import guarded, replace
from traingate_probe.private import is_compiling
from traingate_probe.rows import is_plain

FREE_UPDATES = 3  # that are compared where the weights are not copied, since the runs drift apart
_DRAWS = {
    "torch": "rand randn randint rand_like randn_like randint_like bernoulli normal randperm multinomial "
    "poisson _sample_dirichlet _standard_gamma",
    "tensor": "bernoulli_ normal_ uniform_ exponential_ random_ multinomial",
    "random": "random uniform randint randrange betavariate gauss",
    "numpy": "random rand randn randint uniform normal beta binomial dirichlet permutation",
}
_READ_PROPERTIES = ("shape", "T", "mT")


class Streams(Observer):
    def __init__(self, probe: Any, source: str) -> None:
        super().__init__(probe)
        self.folder = os.path.join(self.options.replay, source)
        self.step = 0  # of the recorded run, of any optimizer, from 0
        self.active = True
        self._met: set[str] = set()  # models whose weights this step has dealt with
        self._bystanders: Any = weakref.WeakKeyDictionary()
        self._sites: Counter[str] = Counter()
        self._process = os.getpid()
        numpy = sys.modules.get("numpy")
        owners = {"torch": torch, "tensor": torch.Tensor, "random": random, "numpy": numpy and numpy.random}
        for kind, names in _DRAWS.items():
            for name in names.split() if owners[kind] else ():
                replace(owners[kind], name, self._draw)

    def path(self, name: str, step: int | None = None) -> str:
        return os.path.join(self.folder, f"step{self.step if step is None else step}.{name}")

    def key(self, what: str) -> tuple[str, int]:
        """The same in every micro-batch: a place, and how often it has been passed in this one."""
        site = f"{what} {call_site()} {torch.is_grad_enabled()} {self.probe.modules.in_backward}"
        self._sites[site] += 1
        return site, self._sites[site]

    @property
    def is_listening(self) -> bool:
        probe = self.probe
        if not self.active or probe.fetching or probe.stepping or not probe.optimizers:
            return False
        if probe.loaders.reads_other_rows and not torch.is_grad_enabled():  # an evaluation
            return False
        own_thread = threading.current_thread() is threading.main_thread() or probe.modules.in_backward
        return own_thread and not torch.utils.data.get_worker_info() and not private.is_transforming()

    def watch_operands(self, wanted: bool) -> None:
        modules = self.probe.modules
        modules.pause_mode()
        modules.mode = _Operands(self) if wanted else None
        modules.resume_mode(wanted)

    def begin_step(self) -> None:
        self._met.clear()  # An evaluation may have swapped averaged weights in and out.
        for model in self.probe.models.trained:
            self._meet(model)
        models = self.probe.models
        if self.active and models.loose:
            self._exchange("loose", {f"{n} {models.names[n]}": models.parameters[n] for n in models.loose})

    def enter_model(self, model: Any, inputs: Any) -> Any:
        # Before training goes on, a trained model still shows its own step, or holds averaged weights.
        if torch.is_grad_enabled() or model not in self.probe.models.trained:
            self._meet(model)
        if self.probe.modules.mode is None or not self.is_listening:
            return inputs
        return self.substitutes(self.key("call"), inputs)[0]

    def end_backward(self) -> None:
        self._sites.clear()

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        self._met.clear()
        self._sites.clear()

    def _meet(self, model: Any) -> None:
        trained = self.probe.models.trained
        if model in trained:
            name = f"model{trained.index(model)}"
        else:
            name = self._bystanders.setdefault(model, f"other{len(self._bystanders)}")
        if self.active and name not in self._met:
            self._met.add(name)
            lazy = torch.nn.parameter.UninitializedTensorMixin
            self._exchange(name, {k: t for k, t in named_tensors(model, True) if not isinstance(t, lazy)})

    def _exchange(self, name: str, tensors: dict[str, Any]) -> None:
        self.active = False  # Shaking draws numbers.
        try:
            self.exchange_weights(name, tensors)
        finally:
            self.active = True

    def optimized(self, optimizer: Any) -> dict[str, Any]:
        models = self.probe.models
        held = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        return {f"{n} {models.names[n]}": models.parameters[n] for n in sorted(models.numbers_of(held))}

    def _draw(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """Noise, times and the shares of mixup are part of the batch."""
        value = original(*arguments, **keywords)
        if is_compiling() or not self.is_listening:
            return value
        if isinstance(value, torch.Tensor) and (not is_plain(value) or value.requires_grad):
            return value
        paused = self.probe.modules.pause_mode()
        drawn = guarded(self.draw)(self.key("draw"), value)
        self.probe.modules.resume_mode(paused)
        return value if drawn is None else drawn

    def computed(self, operands: Any, result: Any) -> None:
        """After each operation outside the models."""

    def exchange_weights(self, name: str, tensors: dict[str, Any]) -> None:
        raise NotImplementedError

    def draw(self, key: tuple[str, int], value: Any) -> Any:
        """What the trainer gets instead, if anything."""
        raise NotImplementedError

    def substitutes(self, key: tuple[str, int], operands: Any) -> list[Any]:
        """Sets of operands to try in turn, of which the last is the trainer's own."""
        raise NotImplementedError


def with_tensors(thing: Any, change: Any, place: str = "") -> Any:
    """A copy in which `change(place, tensor)` stands for each tensor that may hold rows."""
    if isinstance(thing, torch.Tensor):
        return change(place, thing) if is_plain(thing) and thing.dim() and not thing.requires_grad else thing
    if type(thing) in (list, tuple) and len(thing) <= 64:
        return type(thing)(with_tensors(item, change, f"{place}.{at}") for at, item in enumerate(thing))
    if type(thing) is dict:
        return {key: with_tensors(item, change, f"{place}.{key}") for key, item in thing.items()}
    return thing


class _Operands(torch.overrides.TorchFunctionMode):
    """Without a DataLoader, rows are met where they are used: as operands, outside the models."""

    def __init__(self, streams: Streams) -> None:
        super().__init__()
        self.streams = streams

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        function = function if is_compiling() else private.unpatched(function)
        operands = arguments, keywords or {}
        if not is_compiling() and self.streams.is_listening and (name := _only_reads(function, operands[1])):
            tries = guarded(self.streams.substitutes)(self.streams.key(name), operands) or [operands]
            for other in tries[:-1]:
                try:
                    return function(*other[0], **other[1])
                except (RuntimeError, ValueError, IndexError):
                    continue  # Not all that is as long as a batch is a part of it.
        result = function(*operands[0], **operands[1])
        if not is_compiling():
            guarded(self.streams.computed)(operands, result)
        return result


def _only_reads(function: Any, keywords: dict[str, Any]) -> str:
    """Its name, or nothing if it may write to an operand."""
    name = getattr(function, "__name__", "")
    if name == "__get__":
        name = getattr(function.__self__, "__name__", "")
        return name if name in _READ_PROPERTIES else ""
    in_place = name.startswith(("__set", "__i")) if name.endswith("__") else name.endswith("_")
    collective = "distributed" in (getattr(function, "__module__", None) or "")
    writes = (in_place and name != "__invert__") or "out" in keywords or keywords.get("inplace")
    return "" if writes or collective or name == "backward" else name
