"""Safetensors files, as streams: their library maps whole files, and has no bfloat16 for NumPy."""

import json
import math
import os
from collections.abc import Iterator
from typing import IO, Any

from traingate.weights.tensor import Array, StoredTensor, chunks_at, number_type, widened, without_repeats

LARGEST_HEADER = 100_000_000  # the format's own limit


_TYPES = {
    **{"BOOL": "bool", "C64": "complex64", "BF16": "bfloat16"},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{"F8_E5M2": "float8_e5m2", "F8_E4M3": "float8_e4m3fn", "F8_E8M0": "float8_e8m0fnu"},
    **{"F8_E5M2FNUZ": "float8_e5m2fnuz", "F8_E4M3FNUZ": "float8_e4m3fnuz"},
}


def read_safetensors(stream: IO[bytes]) -> dict[str, StoredTensor]:
    size = os.fstat(stream.fileno()).st_size
    length = int.from_bytes(stream.read(8), "little")
    if length > min(LARGEST_HEADER, size - 8):
        raise ValueError("its header is cut short, or it is not a safetensors file")
    header = json.loads(stream.read(length), object_pairs_hook=without_repeats)
    header.pop("__metadata__", None)
    return {name: _tensor(stream, name, entry, 8 + length, size) for name, entry in header.items()}


def _tensor(stream: IO[bytes], name: str, entry: Any, data_start: int, file_size: int) -> StoredTensor:
    match entry:
        case {"dtype": str(kind), "shape": [*shape], "data_offsets": [begin, end]} if all(
            type(number) is int and number >= 0 for number in (*shape, begin, end)
        ):
            pass
        case _:
            raise ValueError(f"its header does not describe {name!r} as a tensor")
    if kind not in _TYPES:
        raise ValueError(f"{name!r} has the type {kind}; these can be read: {', '.join(_TYPES)}")
    dtype = number_type(_TYPES[kind])
    count = math.prod(shape)
    if end - begin != count * dtype.itemsize:
        raise ValueError(f"{name!r} has {end - begin} bytes, which does not fit its shape {shape}")
    if data_start + end > file_size:
        raise ValueError("it is cut short")

    def chunks() -> Iterator[Array]:
        return map(widened, chunks_at(stream, data_start + begin, dtype, count))

    return StoredTensor(dtype.name, tuple(shape), chunks)
