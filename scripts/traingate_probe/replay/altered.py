"""What recording and replaying share: both must give the same name to the same model, call and draw."""

from __future__ import annotations

import os
import threading
import weakref
from collections import Counter
from typing import Any

import torch

from traingate_probe import calm
from traingate_probe.generators import call_site, caller, generator_states
from traingate_probe.models import named_tensors
from traingate_probe.options import Options
from traingate_probe.patching import guarded, replace
from traingate_probe.private import is_compiling
from traingate_probe.replay.stage import Stage
from traingate_probe.rows import is_plain, tensors_in

_DRAWS = ("rand", "randn", "randint", "rand_like", "randn_like", "randint_like", "bernoulli", "normal")
_DRAWS_IN_PLACE = ("bernoulli_", "normal_", "uniform_")


class Altered(Stage):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.step = 0  # of any optimizer, from 0
        self.unfit = ""  # why this step cannot be compared
        self.normalisers: dict[str, bool] = {}
        self.busy = False  # in the probe's own work
        self._met: set[str] = set()  # models whose weights this step has dealt with
        self._bystanders: Any = weakref.WeakKeyDictionary()
        self._sites: Counter[str] = Counter()

    def attach(self, probe: Any, modules: Any) -> None:
        self.probe, self.modules = probe, modules
        for owner, names in ((torch, _DRAWS), (torch.Tensor, _DRAWS_IN_PLACE)):
            for name in names:
                replace(owner, name, self._draw)

    def path(self, name: str) -> str:
        return os.path.join(self.options.replay, f"step{self.step}.{name}")

    def key(self, what: str) -> str:
        """The same in every micro-batch."""
        site = f"{what} {call_site()} {torch.is_grad_enabled()}"
        self._sites[site] += 1
        return f"{site} {self._sites[site]}"

    def end_pass(self) -> None:
        self._sites.clear()

    def begin_step(self, probe: Any) -> None:
        self._met.clear()  # An evaluation may have swapped averaged weights in and out.
        for model in probe.models.trained:
            self._meet(model)
        self._weights(
            "loose", {probe.models.names[n]: probe.models.parameters[n] for n in probe.models.loose}
        )

    def _meet(self, model: Any) -> None:
        trained = self.probe.models.trained
        if model in trained:
            name = f"model{trained.index(model)}"
        else:
            name = self._bystanders.setdefault(model, f"other{len(self._bystanders)}")
        self.normalisers.update(calm.freeze_batch_statistics(model))
        if name not in self._met:
            self._met.add(name)
            lazy = torch.nn.parameter.UninitializedTensorMixin
            self._weights(name, {k: t for k, t in named_tensors(model, True) if not isinstance(t, lazy)})

    def _weights(self, name: str, tensors: dict[str, Any]) -> None:
        self.busy = True
        try:
            self.exchange_weights(self.path(name), tensors)
        finally:
            self.busy = False

    def enter_model(self, probe: Any, model: Any, inputs: Any) -> None:
        self._meet(model)
        if torch.is_grad_enabled():
            self.feed(inputs)

    def end_step(self, probe: Any, fetches: list[dict[str, Any]]) -> dict[str, Any]:
        fields = {"unfit": self.unfit, "normalisers": dict(self.normalisers)}
        self.step, self.unfit = self.step + 1, ""
        self._met.clear()
        self._sites.clear()
        return fields

    def _draw(self, original: Any, *arguments: Any, **keywords: Any) -> Any:
        """Noise with an entry for each row, as GANs and diffusion models draw it, is part of the batch."""
        if (
            is_compiling()
            or self.fetching
            or self.busy
            or threading.current_thread() is not threading.main_thread()
        ):
            return original(*arguments, **keywords)
        untouched = self.modules.inside and self.generators == generator_states()
        value = original(*arguments, **keywords)
        if self.modules.in_backward or not (is_plain(value) and value.dim()) or value.requires_grad:
            return value
        if guarded(self.draw)(self.key("draw"), value) and untouched:
            self.generators = generator_states()
        return value

    def exchange_weights(self, path: str, tensors: dict[str, Any]) -> None:
        raise NotImplementedError

    def feed(self, inputs: Any) -> None:
        raise NotImplementedError

    def draw(self, key: str, value: Any) -> bool:
        """Whether it is recorded, or replayed in place."""
        raise NotImplementedError


def within_reach(inputs: Any) -> dict[str, Any]:
    """Tensors that a model gets, or that its caller holds, as it may hold the labels."""
    found = {}
    for name, value in {**caller().f_locals, "": inputs}.items():
        if not (isinstance(value, (list, tuple, dict)) and len(value) > 64):
            for index, tensor in enumerate(tensors_in(value)):
                if is_plain(tensor) and tensor.dim() and not tensor.requires_grad:
                    found[f"{name}[{index}]"] = tensor
    return found
