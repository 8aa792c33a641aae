"""The outputs of single modules: their statistics, the place of their code, and whether they are right."""

from __future__ import annotations

import inspect
import os
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import together
from traingate_probe.generators import caller
from traingate_probe.observer import Observer
from traingate_probe.rows import is_plain, tensors_in

_FIRST_UPDATES = 3  # outside an audit, so that a weekly run pays little
_TORCH = os.path.dirname(torch.__file__) + os.sep
_OFF = {torch.float32: 1e-3, torch.float64: 1e-3}  # of a row's norm; TF32 and half precision get more
_OFF_IF_ROUNDED = 0.1


class Outputs(Observer):
    """With these, the gate names the first module whose output differs between two runs."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self.seen: list[tuple[str, int, Any]] = []  # a path, a count, and a sum beside a norm
        self.places: dict[str, tuple[str, int]] = {}
        self._told = 0

    def left_module(self, module: Any, inputs: Any, result: Any) -> None:
        if not self.options.role and self.probe.update >= _FIRST_UPDATES:
            return
        output = next((tensor for tensor in tensors_in(result) if tensor.is_floating_point()), None)
        if output is None or not is_plain(output):
            return
        path, values = self.probe.models.path_of(module), output.data
        statistics = torch.stack([values.sum(dtype=torch.float32), torch.linalg.vector_norm(values).float()])
        self.seen.append((path, values.numel(), statistics))
        if path not in self.places:
            self.places[path] = _place_of(module)

    def after_step(self, optimizer: Any, step: dict[str, Any]) -> None:
        seen, self.seen = self.seen, []
        if seen:
            step["modules"] = lambda: _totals(seen)
        if len(self.places) > self._told:
            step["places"], self._told = dict(list(self.places.items())[self._told :]), len(self.places)


def _totals(seen: list[tuple[str, int, Any]]) -> dict[str, list[float]]:
    totals: dict[str, list[float]] = {}
    for (path, count, _), (total, norm) in zip(seen, together([one[2] for one in seen]).tolist()):
        totals[path] = [a + b for a, b in zip(totals.get(path, [0, 0, 0]), (count, total, norm * norm))]
    return totals


def _place_of(module: Any) -> tuple[str, int]:
    """Its forward method; or for one of PyTorch's layers, the line that calls it."""
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None)
    if code and not code.co_filename.startswith(_TORCH):
        return code.co_filename, code.co_firstlineno
    frame = caller()
    return frame.f_code.co_filename, frame.f_lineno


class Products(Observer):
    """Checks each linear layer by its rows' sums, which the host computes in double precision."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self.watching = True

    def left_module(self, module: Any, inputs: Any, result: Any) -> None:
        if not self.watching or type(module) is not torch.nn.Linear or result is None:
            return
        tensors = [next(tensors_in(inputs)), module.weight, result, *tensors_in(module.bias)]
        if not all(is_plain(one.data) and one.untyped_storage().size() for one in tensors):
            return
        rows, weight, found, *bias = (one.data.to("cpu", torch.float64) for one in tensors)
        if weight.dim() != 2 or found.shape != (*rows.shape[:-1], len(weight)):
            return
        off = found.sum(-1) - (rows * weight.sum(0)).sum(-1) - sum(one.sum() for one in bias)
        share = (
            _OFF_IF_ROUNDED if private.rounded_products(module) else _OFF.get(result.dtype, _OFF_IF_ROUNDED)
        )
        if (off.abs() > share * found.square().sum(-1).mean().sqrt().clamp(min=found.norm(dim=-1))).any():
            self.watching = False
            self.probe.journal.write("miscomputed", module=self.probe.models.path_of(module))
