"""Where the bulk of a run lies while it is judged, so that a thousand ranks fit in the judge's memory."""

import marshal
import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traingate.audit.fingerprints import WIDTH, Rows
from traingate.errors import UserError

_IN_MEMORY = 32 * 2**20  # bytes; a larger run goes to a temporary file
_AT_HAND = 128  # things that were last taken, enough for all steps of one rank


class Shelf:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.value = lru_cache(_AT_HAND)(lambda place: marshal.loads(self._take(place)))
        self.matrix = lru_cache(_AT_HAND)(self._matrix)

    def put(self, data: bytes) -> range:
        try:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            reason = f"{tempfile.gettempdir()}: cannot hold the journals while they are judged"
            raise UserError(f"{reason} ({error.strerror}); set TMPDIR to a folder with more room") from None
        return range(start, start + len(data))

    def _take(self, place: range) -> bytes:
        self._file.seek(place.start)
        return self._file.read(len(place))

    def _matrix(self, place: range) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore"):
            matrix = np.frombuffer(self._take(place), "<f4").astype(np.float64).reshape(-1, WIDTH)
        matrix.flags.writeable = False
        return matrix


class ShelvedRows(Rows):
    __slots__ = ("_shelf", "_start")

    def __init__(self, shelf: Shelf, index: dict[str, int], singles: bytes) -> None:
        if len(singles) != 4 * WIDTH * len(index):
            raise ValueError("a table has other tensors than fingerprints")
        self.index, self._shelf, self._start = index, shelf, shelf.put(singles).start

    @property
    def matrix(self) -> NDArray[np.float64]:
        return self._shelf.matrix(range(self._start, self._start + 4 * WIDTH * len(self.index)))


class ShelvedFields(Mapping[str, Any]):
    """Its lists and objects are taken from the shelf when they are asked for."""

    __slots__ = ("_fields", "_shelf")

    def __init__(self, shelf: Shelf, fields: Mapping[str, Any]) -> None:
        self._shelf = shelf
        self._fields = {
            key: shelf.put(marshal.dumps(value)) if isinstance(value, list | dict) else value
            for key, value in fields.items()
        }

    def __getitem__(self, key: str) -> Any:
        value = self._fields[key]
        return self._shelf.value(value) if isinstance(value, range) else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)
