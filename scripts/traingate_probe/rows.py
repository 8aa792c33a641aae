"""Batches as rows: finding the tensors in one, and hashing each row."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from traingate_probe.fingerprints import raw

MOST_ROWS = 1024  # that are hashed of one batch
_DEEPEST = 4


def tensors_in(thing: Any, depth: int = 0) -> Iterator[Any]:
    if isinstance(thing, torch.Tensor):
        yield thing
    elif depth < _DEEPEST and isinstance(thing, (Mapping, list, tuple)):
        for item in thing.values() if isinstance(thing, Mapping) else thing:
            yield from tensors_in(item, depth + 1)
    elif depth < _DEEPEST and hasattr(type(thing), "__dataclass_fields__"):
        yield from tensors_in(getattr(thing, "__dict__", None), depth + 1)


def is_plain(tensor: Any) -> bool:
    is_dense = type(tensor) is torch.Tensor and tensor.layout == torch.strided
    return is_dense and not tensor.is_nested and not tensor.is_meta


def is_dry_run(thing: Any) -> bool:
    """Trainers count their operations on tensors that hold no numbers."""
    return any(tensor.is_meta or type(tensor).__name__ == "FakeTensor" for tensor in tensors_in(thing))


def columns_of(batch: Any) -> list[Any]:
    """The tensors that have an entry for each row. The first tensor tells how many rows there are."""
    tensors = [tensor for tensor in tensors_in(batch) if is_plain(tensor) and tensor.dim() and tensor.numel()]
    return [tensor for tensor in tensors if len(tensor) == len(tensors[0])]


def short_hash(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:12]


class Rows:
    """A copy, since the trainer may change its batch. Calling it gives the hashes."""

    def __init__(self, batch: Any) -> None:
        columns = [column for column in columns_of(batch) if not column.requires_grad]
        self.count = len(columns[0]) if columns else 0
        self.numbers = sum(column.numel() for column in columns[:1])
        self.columns = [column[:MOST_ROWS].clone() for column in columns]

    def __call__(self) -> dict[str, Any]:
        count = min(self.count, MOST_ROWS)
        data = [raw(column) for column in self.columns]
        widths = [len(whole) // count for whole in data]
        rows = [b"".join(d[row * w : (row + 1) * w] for d, w in zip(data, widths)) for row in range(count)]
        return {
            "count": self.count,
            "numbers": self.numbers,
            "rows": [short_hash(row) for row in rows],
            "columns": [short_hash(whole) for whole in data],
            "finite": all(bool(c.isfinite().all()) for c in self.columns if c.is_floating_point()),
        }
