"""What lasts from one update to the next, besides the weights and the optimizer's state."""

from __future__ import annotations

import gc
import itertools
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import fingerprint
from traingate_probe.models import named_modules
from traingate_probe.observer import Observer
from traingate_probe.whole.checkpoints import Checkpoints

_SEARCHES = 3  # An average is often made only at the first update.
_OF_SCHEDULES = ("last_epoch", "best", "num_bad_epochs")
_NOT_HOLDERS = ("builtins", "torch", "sympy", "traingate_probe", "typing", "collections", "importlib")


def saved_buffers(model: Any) -> Iterator[tuple[str, Any, Any]]:
    """Those of its state_dict: name, module and buffer."""
    for path, module in named_modules(model):
        for name, buffer in module.named_buffers(recurse=False):
            if private.is_saved(module, name) and not torch.nn.parameter.is_lazy(buffer):
                yield f"{path}.{name}".lstrip("."), module, buffer


class Lasting(Observer):
    """Averaged weights have no common form. They are whatever holds other tensors of the weights' shapes."""

    def __init__(self, probe: Any) -> None:
        super().__init__(probe)
        self._checkpoints = next(one for one in probe.observers if isinstance(one, Checkpoints))
        self._things: list[Any] = []
        self._searched, self._told = 0, -1

    def begin_step(self) -> None:
        if self._told == self.probe.update or not self._checkpoints.matters:
            return
        self._told = self.probe.update
        self._shapes = [
            {weight.shape for weight in model.parameters() if weight.requires_grad}
            for model in self.probe.models.trained
        ]
        groups = [group for optimizer in self.probe.optimizers.values() for group in optimizer.param_groups]
        self._optimized = {id(weight) for group in groups for weight in group["params"]}
        self._addresses = {_address(weight) for group in groups for weight in group["params"]}
        if self._searched < _SEARCHES:
            self._searched += 1
            known = set(map(id, self._things))
            if self._searched == 1 or set(map(id, self._search())) != known:
                self._things = []
                gc.collect()  # What is dead does not last. It takes long, so only if there is news.
                self._things = self._search()
        items = [item for thing in self._things for item in self._items_of(thing)]
        rates = [group["lr"] for group in groups if group.get("lr") is not None]
        items += [{"state": "rate", "name": "lr", "number": float(rate)} for rate in rates]
        frame: Any = sys._getframe()
        while frame := frame.f_back:
            if not frame.f_globals.get("__name__", "").startswith(("torch.", "traingate_probe.")):
                for name, value in list(frame.f_locals.items()):
                    items += _summed("average", name, self._copies_in(value))
        self.probe.journal.write("lasting", update=self.probe.update, items=items)

    finish = begin_step

    def _search(self) -> list[Any]:
        things = gc.get_objects()
        kept = (
            torch.optim.lr_scheduler.LRScheduler,
            torch.optim.lr_scheduler.ReduceLROnPlateau,
            private.GradScaler,
        )
        # By kind first, since PyTorch alone makes 300,000 objects.
        kinds = {
            number
            for number, kind in dict(zip(map(id, map(type, things)), map(type, things))).items()
            if issubclass(kind, (*kept, torch.nn.Module))
            or (str(kind.__module__).partition(".")[0] not in _NOT_HOLDERS and not issubclass(kind, type))
        }
        things = list(itertools.compress(things, map(kinds.__contains__, map(id, map(type, things)))))
        modules = [thing for thing in things if torch.nn.Module in type(thing).__mro__ and _fields(thing)]
        inner = {id(child) for module in modules for child in module.children()}
        tops = [module for module in modules if id(module) not in inner]
        self._copies = {id(top) for top in tops if self._is_a_copy(list(top.parameters()))}
        others = [
            thing
            for thing in things
            if issubclass(type(thing), kept)
            or (not issubclass(type(thing), torch.nn.Module) and self._is_a_holder(thing))
        ]
        return tops + others

    def _is_a_copy(self, tensors: list[Any]) -> bool:
        """A state_dict only points to the weights."""
        made = [tensor for tensor in tensors if not torch.nn.parameter.is_lazy(tensor)]
        shapes = {tensor.shape for tensor in made if _address(tensor) not in self._addresses}
        return any(own and own <= shapes for own in self._shapes)

    def _copies_in(self, value: Any) -> list[Any]:
        if not issubclass(type(value), (list, tuple, dict)) or not 0 < len(value) < 10_000:
            return []
        values = list(value.values() if isinstance(value, dict) else value)
        if not all(torch.Tensor in type(item).__mro__ for item in values):
            return []
        return values if self._is_a_copy(values) else []

    def _is_a_holder(self, thing: Any) -> bool:
        return any(id(value) in self._copies or self._copies_in(value) for value in _fields(thing).values())

    def _items_of(self, thing: Any) -> Iterator[dict[str, Any]]:
        owner = type(thing).__name__
        if isinstance(thing, private.GradScaler):
            for name, value in thing.state_dict().items():
                yield {"state": "scale", "name": f"{owner}.{name}", "number": value}
        elif isinstance(thing, torch.nn.Module):
            is_trained = any(id(weight) in self._optimized for weight in thing.parameters())
            others = [weight for weight in thing.parameters() if id(weight) not in self._optimized]
            state = "average" if id(thing) in self._copies else "weights"
            yield from _summed(state, f"{owner}'s untrained weights" if is_trained else owner, others)
            for name, _, buffer in saved_buffers(thing) if is_trained or others else ():
                yield from _summed("buffers" if is_trained else state, name, [buffer])
        elif hasattr(thing, "last_epoch") and hasattr(thing, "optimizer"):
            for name in _OF_SCHEDULES:
                if isinstance(value := getattr(thing, name, None), (int, float)):
                    yield {"state": "rate", "name": f"{owner}.{name}", "number": value}
        if self._is_a_holder(thing):
            for name, value in _fields(thing).items():
                yield from _summed("average", f"{owner}.{name}", self._copies_in(value))
                if type(value) is int:
                    yield {"state": "average", "name": f"{owner}.{name}", "number": value}


def _fields(thing: Any) -> dict[str, Any]:
    """Without asking the object, whose own code may import or warn."""
    with suppress(Exception):
        return dict(object.__getattribute__(thing, "__dict__"))
    return {}


def _address(tensor: Any) -> int:
    with suppress(RuntimeError, ValueError):  # A sparse or lazy tensor has none.
        return int(private.shard_of(tensor)[0].data_ptr())
    return 0


def _summed(state: str, name: str, tensors: list[Any]) -> Iterator[dict[str, Any]]:
    """One fingerprint for all that a rank holds whole, and one for its shards."""
    sums: dict[str, Any] = {}
    for index, tensor in enumerate(tensors):
        if not torch.nn.parameter.is_lazy(tensor):
            row, part = fingerprint(str(index), tensor)
            sums[part] = sums.get(part, 0) + row.cpu()
    yield from ({"state": state, "name": name, "part": part, "values": row} for part, row in sums.items())
