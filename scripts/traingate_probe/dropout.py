"""Switching dropout off, since its masks rightly differ between two splits of a batch."""

from __future__ import annotations

import math
from typing import Any

import torch

from traingate_probe.generators import generator_states
from traingate_probe.observer import Observer
from traingate_probe.patching import replace
from traingate_probe.private import is_compiling, is_transforming
from traingate_probe.rows import is_plain

_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
_WATCHED = 3  # updates
is_off = False
_met: set[str] | None = None  # while asked for: the states of the generator that dropout would have used


def switch_off() -> None:
    global is_off
    is_off = True
    functional = torch.nn.functional
    for name in _DROPOUTS:
        setattr(functional, name, _switched(getattr(functional, name)))
    replace(functional, "scaled_dot_product_attention", _attend)
    replace(torch.nn.RNNBase, "__init__", _make_recurrent)


def switch_on() -> None:
    """Recurrent layers that were made meanwhile stay without."""
    global is_off
    is_off = False


class StandIn(Observer):
    """While dropout is off, draws one number a step in its place, so that a resume can lose the generator.

    A run that resumes the audit's first start switches dropout on where that one did.
    """

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._left = self.options.given.get("steps_without_dropout", math.inf)
        self._earlier: set[str] = set()

    def begin_step(self) -> None:
        global _met
        _met = set() if self.probe.update < _WATCHED else None
        if self._left <= 0 and self.options.dropout:
            switch_on()

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        self._left -= 1
        if _met:  # Some trainers swap in another generator for dropout, which this draw does not reach.
            step["dropout_stands_still"] = bool(_met & self._earlier)
            self._earlier |= _met
            _met.clear()
        for weight in self.probe.models.parameters[:1] if is_off else ():
            torch.empty(1, dtype=torch.float32, device=weight.device).geometric_(0.5)


def _left_out(tensor: Any, share: Any) -> None:
    if not is_compiling() and _met is not None and is_plain(tensor) and share and not is_transforming():
        _met.add(generator_states()["cuda" if tensor.is_cuda else "torch"])


def _switched(original: Any) -> Any:
    by_default = original.__defaults__[1]

    def dropout(
        input: torch.Tensor, p: float = 0.5, training: bool = by_default, inplace: bool = False
    ) -> torch.Tensor:
        if not torch.jit.is_scripting():  # TorchScript skips only a branch of this form.
            if not is_off:
                return original(input, p, training, inplace)
            _left_out(input, training and p)
        return input

    return dropout


def _attend(original: Any, *arguments: Any, **keywords: Any) -> Any:
    if not is_off:
        return original(*arguments, **keywords)
    share = arguments[4] if len(arguments) > 4 else keywords.get("dropout_p")
    _left_out(arguments[0] if arguments else keywords["query"], share)
    if len(arguments) > 4:
        return original(*arguments[:4], 0.0, *arguments[5:], **keywords)
    return original(*arguments, **{**keywords, "dropout_p": 0.0})


def _make_recurrent(original: Any, module: Any, *arguments: Any, **keywords: Any) -> None:
    original(module, *arguments, **keywords)
    module.dropout = 0.0 if is_off else module.dropout
