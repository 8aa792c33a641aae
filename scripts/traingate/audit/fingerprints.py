"""Arithmetic on fingerprints. Each is a tensor's norm, then 16 projections that are linear in the tensor."""

import math
from collections.abc import Iterable, Iterator, Mapping
from statistics import median

import numpy as np
from numpy.typing import NDArray

Fingerprint = NDArray[np.float64]
Table = dict[str, Fingerprint]  # by the tensor's key
WIDTH = 17
ZERO: Fingerprint = np.zeros(WIDTH)

_NEGLIGIBLE = 0.02  # of the typical tensor's size


class Rows(Mapping[str, Fingerprint]):
    """A table as one matrix. Tables of the same tensors share their index."""

    __slots__ = ("_matrix", "index")

    def __init__(self, index: dict[str, int], matrix: NDArray[np.float64]) -> None:
        self.index, self._matrix = index, matrix

    @property
    def matrix(self) -> NDArray[np.float64]:
        return self._matrix

    def __getitem__(self, key: str) -> Fingerprint:
        row = self.index[key]
        return self.matrix[row, :]

    def __contains__(self, key: object) -> bool:
        return key in self.index

    def __iter__(self) -> Iterator[str]:
        return iter(self.index)

    def __len__(self) -> int:
        return len(self.index)


def numbered(keys: Iterable[str]) -> dict[str, int]:
    return {key: row for row, key in enumerate(dict.fromkeys(keys))}


def stacked(
    table: Mapping[str, Fingerprint], keys: Iterable[str] | None = None, absent: Fingerprint = ZERO
) -> NDArray[np.float64]:
    """A row for each of these keys, or else of its own."""
    rows = table if isinstance(table, Rows) else Rows(numbered(table), np.array([*table.values()]))
    matrix, index = rows.matrix.reshape(-1, WIDTH), rows.index
    return matrix if keys is None else np.concatenate([matrix, [absent]])[[index.get(k, -1) for k in keys]]


def row_sizes(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    sizes: NDArray[np.float64] = np.sqrt(np.einsum("ij,ij->i", matrix[:, 1:], matrix[:, 1:]) / (WIDTH - 1))
    return sizes


def size(one: Fingerprint) -> float:
    """An estimate of the norm, which unlike the recorded one holds for sums, and does not underflow."""
    return math.sqrt(float(one[1:] @ one[1:]) / (len(one) - 1))


def distance(one: Fingerprint, other: Fingerprint) -> float:
    """An estimate of the norm of the two tensors' difference, good to a factor of about 2."""
    return size(one - other)


def ratio(one: Fingerprint, other: Fingerprint) -> float:
    """The factor that brings `other` closest to `one`."""
    square = float(other[1:] @ other[1:])
    return float(one[1:] @ other[1:]) / square if square else math.nan


def sizes(table: Mapping[str, Fingerprint]) -> dict[str, float]:
    own = np.array([size(one) for one in table.values()])
    return dict(zip(table, scales(own).tolist(), strict=True))


def scales(own: NDArray[np.float64]) -> NDArray[np.float64]:
    """What to measure errors against. A gradient that is truly zero, as a key's bias has, is all noise."""
    usual = own[(own > 0) & (own < math.inf)].tolist()
    return np.maximum(own, max(_NEGLIGIBLE * median(usual) if usual else 0.0, 1e-30))


def errors(table: Mapping[str, Fingerprint], reference: Mapping[str, Fingerprint]) -> dict[str, float]:
    """Relative, for each tensor of either. One that is absent counts as zero; NaN gives infinity."""
    scale = sizes({**table, **reference} | {k: v for k, v in table.items() if not reference.get(k, v).any()})
    found = {key: distance(table.get(key, ZERO), reference.get(key, ZERO)) / scale[key] for key in scale}
    return {key: math.inf if math.isnan(error) else error for key, error in found.items()}


def common_ratio(table: Mapping[str, Fingerprint], reference: Mapping[str, Fingerprint]) -> float:
    """The median over tensors, so that a few wrong ones do not move it."""
    scale = sizes(reference)
    sound = [key for key in reference if key in table and size(reference[key]) >= scale[key]]
    ratios = [value for key in sound if math.isfinite(value := ratio(table[key], reference[key]))]
    return sorted(ratios)[len(ratios) // 2] if ratios else math.nan


def scaled(table: Mapping[str, Fingerprint], factor: float) -> Table:
    return {key: one * factor for key, one in table.items()}


def added(tables: Iterable[Mapping[str, Fingerprint]]) -> Table:
    total: Table = {}
    for table in tables:
        for key, one in table.items():
            total[key] = total[key] + one if key in total else one
    return total


def best_weights(target: Table, parts: list[Table]) -> list[float]:
    """The weights with which the parts add up most nearly to the target, all tensors counting alike."""
    scale = sizes(target)
    columns = [
        np.concatenate([t.get(key, ZERO)[1:] / scale[key] for key in target]) for t in [target, *parts]
    ]
    if not np.isfinite(columns).all():
        return [math.nan] * len(parts)
    weights = np.linalg.lstsq(np.transpose(columns[1:]), columns[0], rcond=1e-6)[0]
    return [float(weight) for weight in weights]


def is_finite(table: Mapping[str, Fingerprint]) -> bool:
    return all(np.isfinite(one[1:]).all() for one in table.values())
