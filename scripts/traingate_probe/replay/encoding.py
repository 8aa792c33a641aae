"""Batches as plain data, which torch.load reads without running code; and joining several into one."""

from __future__ import annotations

import io
import sys
from typing import Any

import torch
from torch.serialization import load, save

from traingate_probe.journal import FORMAT
from traingate_probe.rows import is_plain

_SCALARS = (type(None), bool, int, float, str)
_DEEPEST = 8


class Unfit(Exception):
    """Why these batches cannot be replayed."""


def encode(thing: Any, depth: int = 0) -> Any:
    """Scalars and tensors stay. All else becomes a tuple of a tag, a class's module and name, and parts."""
    kind: Any = type(thing)
    if kind in _SCALARS:
        return thing
    if isinstance(thing, torch.Tensor) and is_plain(plain := thing.data.as_subclass(torch.Tensor)):
        return plain.to("cpu", copy=True)
    if depth > _DEEPEST:
        raise Unfit("a batch is nested too deeply")
    origin = kind.__module__, kind.__qualname__
    if kind.__module__ == "numpy" and hasattr(thing, "dtype") and thing.dtype.kind in "biuf":
        return "array", *origin, torch.from_numpy(sys.modules["numpy"].array(thing))
    if isinstance(thing, (list, tuple)):
        return "items", *origin, [encode(item, depth + 1) for item in thing]
    if isinstance(thing, dict):
        return "pairs", *origin, {encode(key): encode(item, depth + 1) for key, item in thing.items()}
    if hasattr(thing, "__dict__") and kind.__new__ is object.__new__:
        return "object", *origin, {key: encode(item, depth + 1) for key, item in vars(thing).items()}
    raise Unfit(f"a batch holds a {kind.__name__}, which is not plain data")


def decode(plain: Any, device: Any = "cpu") -> Any:
    """Only into classes that the trainer has imported, and without their constructors."""
    if not isinstance(plain, tuple):
        return plain.to(device, copy=True) if isinstance(plain, torch.Tensor) else plain
    tag, module, name, parts = plain
    if tag == "array":
        return parts.clone().numpy() if name == "ndarray" else parts.numpy()[()]
    kind = vars(sys.modules.get(module.replace("__mp_main__", "__main__"), sys)).get(name)
    if not isinstance(kind, type):
        raise Unfit(f"a batch holds a {name}, whose class cannot be found again")
    if tag == "items":
        items = [decode(item, device) for item in parts]
        return tuple.__new__(kind, items) if issubclass(kind, tuple) else items
    values = {key: decode(item, device) for key, item in parts.items()}
    thing: Any = (dict if tag == "pairs" else object).__new__(kind)
    (thing if tag == "pairs" else vars(thing)).update(values)
    return thing


def join(plains: list[Any], sizes: list[int]) -> Any:
    """Along the rows. What has no entry for each row must be the same in all."""
    first = plains[0]
    if isinstance(first, torch.Tensor) and first.dim() and [len(p) for p in plains] == sizes:
        if any(plain.shape[1:] != first.shape[1:] for plain in plains):
            raise Unfit("the batches differ in shape, as padding makes them")
        return torch.cat(plains)
    if not isinstance(first, tuple):
        if not all(same(plain, first) for plain in plains):
            raise Unfit("a batch holds a value that belongs to no single row")
        return first
    parts = [plain[3] for plain in plains]
    if first[0] == "array":
        return *first[:3], join(parts, sizes)
    if isinstance(first[3], dict):
        return *first[:3], {key: join([part[key] for part in parts], sizes) for key in first[3]}
    columns = any(
        isinstance(i, tuple) or (isinstance(i, torch.Tensor) and i.shape[:1] == (sizes[0],)) for i in first[3]
    )
    if not columns and [len(part) for part in parts] == sizes:  # such as strings
        return *first[:3], [item for part in parts for item in part]
    return *first[:3], [join(list(items), sizes) for items in zip(*parts)]


def same(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, torch.Tensor):
        return one.shape == other.shape and one.dtype == other.dtype and bool(one.equal(other))
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, (list, tuple)):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other)


def write(file: Any, content: Any) -> None:
    save({"format": FORMAT, "content": content}, file)


def read(file: Any) -> Any:
    return load(io.BytesIO(file) if isinstance(file, bytes) else file, "cpu", weights_only=True)["content"]
