"""The file that holds a suite's extracted series: a line of JSON, then the arrays that it points into."""

import json
import zlib
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from traingate.errors import UserError
from traingate.records.arrays import make_series
from traingate.records.files import read_json, replacing
from traingate.records.series import CaseMetrics, Series

FORMAT = 2  # format 1 was JSON throughout, under the same name with the suffix .json
_ARRAYS = {"values": "<f8", "steps": "<i8", "epochs": "<i8"}


class Extracted(TypedDict):
    key: str  # of the run and the sources that gave the metrics
    metrics: CaseMetrics


def write_series(path: Path, cases: dict[str, Extracted]) -> None:
    arrays: list[NDArray[Any]] = []
    places: dict[int, tuple[int, int]] = {}  # by identity, so that shared steps are written once
    size = checksum = 0

    def place(array: NDArray[Any]) -> tuple[int, int]:
        nonlocal size, checksum
        if id(array) not in places:
            arrays.append(np.ascontiguousarray(array, array.dtype.newbyteorder("<")))
            places[id(array)] = size, len(array)
            size, checksum = size + array.nbytes, zlib.crc32(arrays[-1].data, checksum)
        return places[id(array)]

    index = json.dumps({"format": FORMAT, "cases": cases}, default=place).encode()
    index += b" " * (7 - len(index) % 8) + b"\n"
    with replacing(path.with_suffix(".bin")) as file:
        file.buffer.writelines([index, *(array.data for array in arrays)])
        file.buffer.write(zlib.crc32(index, checksum).to_bytes(4, "little"))


def read_series(path: Path) -> dict[str, Extracted]:
    """Empty where the file is absent, damaged or of a later release: the logs are then read anew."""
    try:
        try:
            return _unpacked(path.with_suffix(".bin").read_bytes())
        except FileNotFoundError:
            return _from_format_1(read_json(path.with_suffix(".json"))["cases"])
    except (OSError, UserError, ValueError, KeyError, TypeError):
        return {}


def _unpacked(content: bytes) -> dict[str, Extracted]:
    index = content[: content.index(b"\n") + 1]
    data = memoryview(content)[len(index) : -4]
    stored = json.loads(index)
    if (
        stored["format"] != FORMAT
        or zlib.crc32(index, zlib.crc32(data)).to_bytes(4, "little") != content[-4:]
    ):
        return {}
    for case in stored["cases"].values():
        for found in case["metrics"]["stages"].values():
            for series in found:
                for name, dtype in _ARRAYS.items():
                    if series[name] is not None:
                        offset, count = series[name]
                        series[name] = np.frombuffer(data, dtype, count, offset)
    return cast(dict[str, Extracted], stored["cases"])


def _from_format_1(cases: dict[str, Any]) -> dict[str, Extracted]:
    for case in cases.values():
        for found in case["metrics"]["stages"].values():
            found[:] = map(_with_arrays, found)
    return cases


def _with_arrays(old: dict[str, Any]) -> Series:
    series = make_series(old["metric"], old.pop("values"), old.pop("steps"))
    return cast(Series, series | old)
