"""Finding the trainer's models, and naming their parameters as the unwrapped model does."""

from __future__ import annotations

import gc
import os
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from traingate_probe import private
from traingate_probe.fingerprints import Table
from traingate_probe.rows import is_plain


def unwrapped(module: Any) -> Any:
    while (child := private.wrapped_child(module)) and child in dict(module.named_children()):
        module = getattr(module, child)
    return module


def named_modules(module: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    module = unwrapped(module)
    yield path, module
    for name, child in module.named_children():
        yield from named_modules(child, f"{path}.{name}" if path else name)


def named_tensors(model: Any, buffers: bool = False) -> Iterator[tuple[str, Any]]:
    for path, module in named_modules(model):
        yield from module.named_parameters(path, recurse=False)
        if buffers:
            yield from module.named_buffers(path, recurse=False)


def topmost(module: Any) -> Any:
    """A framework may call only a part of the model, and another part on another number of ranks."""
    # Of two holders the wrapper counts, so that names do not depend on the order in which they are found.
    modules = sorted(_all_modules(), key=lambda one: private.wrapped_child(one) is not None)
    holders = {id(child): holder for holder in modules for child in holder.children()}
    while id(module) in holders:
        module = holders.pop(id(module))
    return unwrapped(module)


def models_holding(parameters: list[Any]) -> list[Any]:
    """In the order of the parameters."""
    modules = _all_modules() if parameters else []
    owners = {id(own): module for module in modules for own in module.parameters(recurse=False)}
    models: list[Any] = []
    seen: set[int] = set()
    for parameter in parameters:
        if id(parameter) in owners and id(parameter) not in seen:
            models.append(topmost(owners[id(parameter)]))
            seen.update(map(id, models[-1].parameters()))
    return models


def has_batch_statistics(model: Any) -> bool:
    names = (cls.__name__ for layer in model.modules() if layer.training for cls in type(layer).__mro__)
    return any("BatchNorm" in name and "Frozen" not in name for name in names)


def is_lazy(parameter: Any) -> bool:
    return isinstance(parameter, torch.nn.parameter.UninitializedParameter)


def _is_copy(master: Any, own: Any) -> bool:
    alike = not is_lazy(own) and own.shape == master.shape and is_plain(own.data) and is_plain(master.data)
    return alike and bool(master.data.to(own.device, own.dtype).equal(own.data))


def _all_modules() -> list[Any]:
    module = torch.nn.Module
    return [
        thing for thing in gc.get_objects() if module in type(thing).__mro__ and "_modules" in vars(thing)
    ]


class Models:
    def __init__(self) -> None:
        self.parameters: list[Any] = []  # by number
        self.names: list[str] = []
        self.numbers: dict[int, int] = {}  # by the parameter's id
        self.trained: list[Any] = []  # models whose parameters are numbered
        self.loose: list[int] = []  # an optimizer's parameters that lie in no module
        self.untold: list[dict[str, Any]] = []  # descriptions that the journal has yet to get
        self._mastered: set[int | None] = set()
        self._places: Any = weakref.WeakKeyDictionary()  # a module's model, weakly, and its path there

    def model_of(self, module: Any) -> Any:
        """None for a module that holds no tensor and lies in no known model, such as a loss."""
        if module not in self._places:
            if next(named_tensors(module, buffers=True), None) is None:
                return None
            self._place(topmost(module))
        return self._places[module][0]() if module in self._places else None

    def path_of(self, module: Any) -> str:
        return self._places.get(module, (None, ""))[1] or type(module).__name__

    def _place(self, model: Any) -> None:
        for path, module in named_modules(model):
            self._places[module] = weakref.ref(model), path

    def follow(self, model: Any) -> None:
        """Numbers the parameters that are new, if the model has any to train."""
        if not any(parameter.requires_grad for parameter in model.parameters()):
            return
        if model not in self.trained:
            self.trained.append(model)
            self._place(model)
        copies = {id(copy) for copy in private.whole_copies(model).values()}
        for name, parameter in named_tensors(model):
            if not is_lazy(parameter) and id(parameter) not in copies:
                self._number(name, parameter, model)

    def follow_optimized(self, parameters: list[Any]) -> None:
        unknown = [parameter for parameter in parameters if id(parameter) not in self.numbers]
        if not unknown:
            return
        owners = {id(p): module for module in _all_modules() for p in module.parameters(recurse=False)}
        for parameter in unknown:
            if id(parameter) in owners and id(parameter) not in self.numbers:
                self.follow(self.model_of(owners[id(parameter)]))
            if id(parameter) not in self.numbers and not is_lazy(parameter):
                loose = id(parameter) not in owners
                original = self._original_of(parameter, parameters) if loose else None
                name = f"optimizer parameter {len(self.parameters)}"
                self._number(name if original is None else self.names[original], parameter, None)
                self.untold[-1]["master_of"] = original
                self._mastered.add(original)
                self.loose += [len(self.parameters) - 1] if loose else []

    def _original_of(self, master: Any, optimized: list[Any]) -> int | None:
        """The model's tensor of which the optimizer holds a copy, in finer precision or elsewhere."""
        if not self.trained:
            for model in {id(m): m for m in map(self.model_of, _all_modules()) if m is not None}.values():
                if any(_is_copy(master, own) for own in model.parameters()):
                    self.follow(model)
        taken = {*self.numbers_of(optimized), *self._mastered, *self.loose}
        free = (n for n, own in enumerate(self.parameters) if n not in taken and own.requires_grad)
        return next((number for number in free if _is_copy(master, self.parameters[number])), None)

    def _number(self, name: str, parameter: Any, model: Any) -> None:
        if id(parameter) in self.numbers:
            for told in self.untold:
                if told["number"] == self.numbers[id(parameter)] and name != told["name"]:
                    told["tied"] = sorted({*told["tied"], name})
            return
        self.numbers[id(parameter)] = number = len(self.parameters)
        self.parameters.append(parameter)
        self.names.append(name)
        self.untold.append(
            {
                "number": number,
                "name": name,
                "model": type(model).__name__ if model is not None else "",
                "shape": list(parameter.shape),
                "dtype": str(parameter.dtype).partition(".")[2],
                "trainable": parameter.requires_grad,
                "training": model is None or model.training,
                "cut_up": private.is_cut_up(parameter),
                "tied": [],
            }
        )

    def numbers_of(self, parameters: Iterable[Any]) -> list[int]:
        return [self.numbers[id(parameter)] for parameter in parameters if id(parameter) in self.numbers]

    def weights(self, numbers: Iterable[int]) -> Table:
        table = Table()
        for number in numbers:
            table.add(number, self.names[number], self.parameters[number])
        return table

    def trainable_weights(self) -> Table:
        return self.weights(n for n, parameter in enumerate(self.parameters) if parameter.requires_grad)

    def device(self) -> str:
        """Of a GPU, its place among those of the host."""
        device = self.parameters[0].device if self.parameters else torch.device("cpu")
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return f"cuda:{visible[device.index]}" if device.type == "cuda" and visible[0] else str(device)

    def gradients(self, numbers: Iterable[int], table: Table, divisor: Any = None) -> Table:
        """Adds those that the table lacks."""
        for number in numbers:
            parameter = self.parameters[number]
            if number not in table.rows and parameter.is_leaf and parameter.grad is not None:
                table.add(number, self.names[number], parameter.grad, divisor)
        return table
