"""One micro-batch: the forward calls since the last backward, and the backward that ends them."""

from __future__ import annotations

from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import Table, packed, together
from traingate_probe.generators import call_site
from traingate_probe.models import Models
from traingate_probe.rows import MOST_ROWS, Rows, columns_of, is_plain, tensors_in

_MOST_CALLS, _MOST_SUMS = 16, 20_000
_MOST_OUTPUTS = 2**20  # of a row, since they are copied


class MicroBatch:
    def __init__(self, models: Models) -> None:
        self.models = models
        self.calls: list[dict[str, Any]] = []  # of whole models
        # A module; "input", "output", "again" or "norm"; and a sum.
        self.sums: list[tuple[Any, str, Any]] = []
        self.types: set[Any] = set()
        self.random = False
        self.fields: dict[str, Any] = {}
        self._looks: list[tuple[int, Any]] = []  # the calls so far, and a result that the trainer read
        self._last: int | None = None
        self._handles: list[Any] = []

    def called(self, module: Any, owner: Any, arguments: Any) -> dict[str, Any]:
        call = {"model": type(module).__name__, "owner": type(owner).__name__, "inputs": Rows(arguments)}
        call["mode"] = ("training" if module.training else "evaluation") if _has_modes(module) else ""
        if len(self.calls) < _MOST_CALLS:
            self.calls.append(call)
        return call

    def returned(self, call: dict[str, Any], result: Any) -> None:
        """Each row's output, by its norm, tells whether a row's result depends on the other rows."""
        count = call["inputs"].count
        for output in columns_of(result):
            if output.is_floating_point() and len(output) == count <= MOST_ROWS:
                rows = output.data.reshape(count, -1)[:, :_MOST_OUTPUTS]
                norms = torch.linalg.vector_norm(rows.float(), dim=1)
                call.update(outputs=lambda norms=norms: packed([norms]), width=output.numel() // count)
                return

    def saw(self, module: Any, what: str, value: Any) -> None:
        """A sum costs little, and is NaN or infinite if any element is."""
        tensor = next((tensor for tensor in tensors_in(value) if tensor.is_floating_point()), None)
        if tensor is None or len(self.sums) >= _MOST_SUMS or (what == "input" and id(tensor) == self._last):
            return
        self._last = id(tensor)
        self.types.add(tensor.dtype)
        if is_plain(tensor):
            self.sums.append((module, what, tensor.data.sum(dtype=torch.float32)))
            if what == "again":
                self.sums.append((module, "norm", torch.linalg.vector_norm(tensor.data).float()))

    def looked_at(self, scalar: Any) -> None:
        if len(self._looks) < _MOST_CALLS:
            self._looks.append((len(self.calls), scalar.data.reshape(()).float().clone()))

    def begin_backward(self, losses: Any, seeds: Any, scale: Any, observers: list[Any]) -> None:
        own = Table()
        partners: set[int] = set()
        losses = list(tensors_in(losses))
        self.fields = {"site": call_site(), "own": own, "partners": partners, "scale": scale}
        if len(losses) == 1 and losses[0].numel() == 1 and not list(tensors_in(seeds)):
            loss = private.shard_of(losses[0])[0].data.reshape(()).float()
            values = zip(("loss", "weight", "term_weight"), (loss, *private.weights_of(losses[0])))
            self.fields.update({k: v if scale is None or v is None else v / scale for k, v in values})
        copies = {key: copy for m in self.models.trained for key, copy in private.whole_copies(m).items()}
        for number, parameter in enumerate(self.models.parameters):
            used = copies.get(id(parameter), parameter)
            if used is None or not used.requires_grad or private.is_stepped_view(used):
                continue
            if hasattr(used, "device_mesh"):
                partners.update(used.device_mesh.mesh.flatten().tolist())
            self._handles.append(private.hook_first(used, self._hook(own, number, scale, observers)))

    def _hook(self, own: Table, number: int, scale: Any, observers: list[Any]) -> Any:
        def note(gradient: Any) -> Any:
            if gradient is not None:
                self.types.add(gradient.dtype)
                own.add(number, self.models.names[number], gradient, scale)
                for observer in observers:
                    gradient = observer.own_gradient(number, gradient)
            return gradient

        return note

    def end_backward(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def __call__(self) -> dict[str, Any]:
        values = together([value for _, _, value in self.sums]).tolist() if self.sums else []
        sums = [(module, what, value) for (module, what, _), value in zip(self.sums, values)]
        broken = [[self.models.path_of(m), what] for m, what, v in sums if v - v != 0 and what != "norm"]
        differing = _recomputed_differently(sums, 1e-3 if self.types <= {torch.float32} else 3e-2)
        return {
            **self.fields,
            "calls": self.calls,
            "given_up": [value for calls, value in self._looks if 0 < calls < len(self.calls)],
            "random": self.random,
            "types": sorted(str(dtype).partition(".")[2] for dtype in self.types),
            "not_finite": broken[:50],
            "recomputed": [self.models.path_of(module) for module in differing][:5],
        }


def _has_modes(model: Any) -> bool:
    return any(
        hasattr(layer, "running_mean") or ("Drop" in type(layer).__name__ and getattr(layer, "p", 1))
        for layer in model.modules()
    )


def _recomputed_differently(sums: list[tuple[Any, str, float]], tolerance: float) -> list[Any]:
    """Activation checkpointing calls modules again during backward, and must get what it got before."""
    first: dict[int, list[float]] = {}
    for module, what, value in sums:
        if what == "output":
            first.setdefault(id(module), []).append(value)
    return [
        module
        for (module, what, value), (_, _, norm) in zip(sums, sums[1:])
        if what == "again"
        and id(module) in first
        and all(abs(value - old) > tolerance * (abs(value) + abs(old) + norm) for old in first[id(module)])
    ]
