"""Shifts of level in series. docs/figures.md explains the method."""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from traingate.stats.noise import ROUNDING, Floats, autocorrelation, noise, variance_of_mean, without_outliers

SHORTEST_SERIES = 6
SHORTEST_LEVEL = 3
PENALTY = 1.75  # times the logarithm of the length, in units of the noise's variance
FIRM = 5.0
SUSPECT = 2.9
RECENT = 10


class ChangePoint(NamedTuple):
    index: int  # type: ignore[assignment]  # of the first value at the new level
    before: float
    after: float
    strength: float  # a t statistic
    suspect: bool
    cut: int  # as `index`, but leaving each level its shortest length


def find_changes(table: Floats) -> list[list[ChangePoint]]:
    """The shifts in each row. Values that are not finite are gaps."""
    present = np.isfinite(table)
    by_length = defaultdict(list)
    for row, length in enumerate(present.sum(axis=1).tolist()):
        if length >= SHORTEST_SERIES:
            by_length[length].append(row)
    found: list[list[ChangePoint]] = [[] for _ in table]
    for length, rows in by_length.items():
        values = table[rows][present[rows]].reshape(len(rows), length)
        scale = np.abs(values).max(axis=1, keepdims=True)
        scaled = values / np.where(scale > 0, scale, 1)
        sigma = noise(scaled)
        cleaned = without_outliers(scaled, sigma)
        for position, cuts in _partition(cleaned, sigma):
            strengths = _significant(cleaned[position], cuts)
            edges = [0, *strengths, length]
            medians = (np.median(scaled[position, a:b]) * scale[position, 0] for a, b in pairwise(edges))
            levels = [float(f"{median:.14g}") for median in medians]
            places = np.flatnonzero(present[rows[position]])
            found[rows[position]] = [
                ChangePoint(
                    int(places[cut + _too_early(values[position, cut:], before, after)]),
                    before,
                    after,
                    strength,
                    strength < FIRM,
                    int(places[cut]),
                )
                for (cut, strength), (before, after) in zip(strengths.items(), pairwise(levels), strict=True)
            ]
    return found


def _too_early(rest: Floats, before: float, after: float) -> bool:
    """A level that is only two builds old borrows a third from the one before."""
    first = float(rest[0])
    return len(rest) == SHORTEST_LEVEL and abs(first - before) < abs(first - after)


def _partition(table: Floats, sigma: Floats) -> list[tuple[int, list[int]]]:
    """Optimal partitioning into constant levels, of all rows at once. Gives the rows that have cuts."""
    count, length = table.shape
    centred = table - table.mean(axis=1, keepdims=True)
    # With next to no noise, the sums' own rounding must not look like a shift.
    unit = np.maximum(sigma, 1e-5 * np.abs(centred).max(axis=1))
    sums = np.zeros((count, length + 1))
    np.cumsum(centred / unit[:, None], axis=1, out=sums[:, 1:])
    cost = np.full((count, length + 1), np.inf)
    cost[:, 0] = 0
    starts = np.zeros((count, length + 1), dtype=int)
    for end in range(SHORTEST_LEVEL, length + 1):
        last = end - SHORTEST_LEVEL + 1
        options = cost[:, :last] - (sums[:, end, None] - sums[:, :last]) ** 2 / (end - np.arange(last))
        starts[:, end] = options.argmin(axis=1)
        cost[:, end] = options.min(axis=1) + PENALTY * math.log(length)
    partitions = []
    for row in np.flatnonzero(starts[:, length]).tolist():
        cuts = [int(starts[row, length])]
        while cut := int(starts[row, cuts[-1]]):
            cuts.append(cut)
        partitions.append((row, cuts[::-1]))
    return partitions


def _significant(values: Floats, cuts: list[int]) -> dict[int, float]:
    """Drops the weakest cut until all that are left pass their t test; gives their strengths."""
    strengths = [
        _strength(values, *edges) for edges in zip([0, *cuts], cuts, [*cuts[1:], len(values)], strict=False)
    ]
    while cuts:
        needed = np.where(len(values) - np.array(cuts) <= RECENT, SUSPECT, FIRM)
        weakest = int(np.argmin(np.array(strengths) / needed))
        if strengths[weakest] >= needed[weakest]:
            break
        del cuts[weakest], strengths[weakest]
        edges = [0, *cuts, len(values)]
        for neighbour in range(max(weakest - 1, 0), min(weakest + 1, len(cuts))):
            strengths[neighbour] = _strength(values, *edges[neighbour : neighbour + 3])
    return dict(zip(cuts, strengths, strict=True))


def _strength(values: Floats, start: int, cut: int, end: int) -> float:
    before, after = values[start:cut], values[cut:end]
    low, high = float(before.mean()), float(after.mean())
    residuals = np.concatenate([before - low, after - high])
    rho = autocorrelation(residuals)
    share = variance_of_mean(len(before), rho) + variance_of_mean(len(after), rho)
    error = math.sqrt(float(residuals @ residuals) / (len(residuals) - 2) * share)
    return abs(high - low) / max(error, ROUNDING)
