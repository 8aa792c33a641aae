"""NumPy's npz files, as streams: `numpy.load` would hold a whole array in memory."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from traingate.weights.tensor import CHUNK, Array, StoredTensor, chunks_at, read_chunks, without_repeats


def read_npz(archive: ZipFile) -> dict[str, StoredTensor]:
    members = [member for member in archive.namelist() if member.endswith(".npy")]
    return without_repeats([(member.removesuffix(".npy"), _tensor(archive, member)) for member in members])


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


def _tensor(archive: ZipFile, member: str) -> StoredTensor:
    with archive.open(member) as stream:
        shape, _, dtype = _header(stream)
        stored = archive.getinfo(member).file_size - stream.tell()
    if dtype.hasobject:
        raise ValueError(f"{member} holds pickled objects, which are never loaded; save plain arrays")
    if dtype.kind not in "biufcSU":
        raise ValueError(f"{member} has the type {dtype}, which is neither a number nor text")
    if min(shape, default=0) < 0 or stored != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{member} has {stored} bytes, which does not fit its shape {shape}")
    is_text = dtype.kind in "SU"
    return StoredTensor(
        "text" if is_text else dtype.name, shape, partial(_chunks, archive, member), not is_text
    )


def _chunks(archive: ZipFile, member: str) -> Iterator[Array]:
    with archive.open(member) as stream:
        shape, column_major, dtype = _header(stream)
        if column_major and math.prod(shape) > 1:
            yield from _reordered(stream, dtype, shape)
        else:
            yield from read_chunks(stream, dtype, math.prod(shape))


def _reordered(stream: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> Iterator[Array]:
    """A column-major array in row-major order, by way of the disk."""
    with tempfile.TemporaryFile() as columns, tempfile.TemporaryFile() as rows:
        shutil.copyfileobj(stream, columns)
        columns.flush()
        rows.truncate(columns.tell())
        for tile in _tiles([slice(0, length) for length in shape]):
            # Mapped anew for each tile, so that the pages it touched are let go.
            source = np.memmap(columns, dtype, "r", shape=shape, order="F")
            np.memmap(rows, dtype, "r+", shape=shape)[tile] = source[tile]
        yield from chunks_at(rows, 0, dtype, math.prod(shape))


def _tiles(box: list[slice]) -> Iterator[tuple[slice, ...]]:
    lengths = [side.stop - side.start for side in box]
    if math.prod(lengths) <= CHUNK:
        yield tuple(box)
        return
    axis = lengths.index(max(lengths))
    middle = box[axis].start + lengths[axis] // 2
    for half in slice(box[axis].start, middle), slice(middle, box[axis].stop):
        yield from _tiles([*box[:axis], half, *box[axis + 1 :]])
