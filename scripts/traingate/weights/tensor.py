"""A tensor that stays on disk until its values are asked for."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CHUNK = 1 << 18  # values


class Shard(NamedTuple):
    """One rank's part of a tensor."""

    layout: str
    position: tuple[int, ...]


@dataclass(frozen=True)
class StoredTensor:
    dtype: str
    shape: tuple[int, ...]
    chunks: Callable[[], Iterator[Array]]
    """The values in row-major order, CHUNK at a time."""
    is_weight: bool = True
    """False for the plain numbers and text that a checkpoint holds beside its tensors."""
    shard: Shard | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def number_type(name: str) -> np.dtype[Any]:
    """By PyTorch's name, which NumPy and ml_dtypes share."""
    if name.startswith(("bfloat16", "float8")):
        import ml_dtypes  # It takes most of a second to load.

        if hasattr(ml_dtypes, name):
            rare: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
            return rare
    if name not in np.sctypeDict or np.dtype(name).kind not in "biufc":
        raise ValueError(f"it has a tensor of the type {name}, which cannot be read")
    return np.dtype(name)


def widened(values: Array) -> Array:
    """NumPy's own arithmetic knows neither bfloat16 nor float8."""
    return values.astype(np.float32) if values.dtype.name.startswith(("bfloat16", "float8")) else values


def tensor_of(values: Array, is_weight: bool = True) -> StoredTensor:
    def chunks() -> Iterator[Array]:
        flat = values.reshape(-1) if values.flags.c_contiguous else values.flat
        return (widened(flat[start : start + CHUNK]) for start in range(0, values.size, CHUNK))

    return StoredTensor(
        "text" if values.dtype.kind in "SU" else values.dtype.name, values.shape, chunks, is_weight
    )


def read_chunks(stream: IO[bytes], dtype: np.dtype[Any], count: int) -> Iterator[Array]:
    for start in range(0, count, CHUNK):
        wanted = min(CHUNK, count - start) * dtype.itemsize
        content = stream.read(wanted)
        if len(content) < wanted:
            raise ValueError("it is cut short")
        yield np.frombuffer(content, dtype)


def chunks_at(stream: IO[bytes], offset: int, dtype: np.dtype[Any], count: int) -> Iterator[Array]:
    stream.seek(offset)
    yield from read_chunks(stream, dtype, count)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated name would hide one of its two values from the comparison."""
    named: dict[str, Any] = {}
    for name, value in pairs:
        if name in named:
            raise ValueError(f"it has the name {name!r} twice")
        named[name] = value
    return named
