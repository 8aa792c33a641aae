"""Making a series, and what follows from its arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traingate.records.series import NO_STEP, Series


def make_series(metric: str, values: ArrayLike, steps: Sequence[int | None] | None = None) -> Series:
    """Of no rank, instance or source, and with exact values."""
    numbers = np.asarray(values, np.float64)
    counts = [NO_STEP if step is None else step for step in steps or [None] * len(numbers)]
    return Series(
        metric=metric,
        rank=None,
        instance=None,
        values=numbers,
        steps=np.array(counts, np.int64),
        epochs=None,
        per_epoch=0,
        resolution=0.0,
        digits=0,
        problem="",
    )


def running_steps(series: Series) -> NDArray[np.int64]:
    """The steps, counted on through the epochs where the log restarts them in each."""
    steps, epochs = series["steps"], series["epochs"]
    if epochs is None or not series["per_epoch"]:
        return steps
    known = (steps != NO_STEP) & (epochs != NO_STEP)
    before = np.where(known, epochs - (0 not in epochs), 0)  # epochs count from 0 or from 1
    return np.asarray(steps + before * series["per_epoch"])


def rounding(values: ArrayLike, resolution: float, digits: int) -> NDArray[np.float64]:
    """One unit of the last printed digit of each value, whether decimals or significant digits are fixed.

    >>> rounding([11.26, 0.7123, 0], 0.0001, 4).tolist()
    [0.01, 0.0001, 0.0001]
    """
    size = np.abs(np.asarray(values, np.float64))
    usable = np.isfinite(size) & (size > 0) & (digits > 0)
    leading = np.floor(np.log10(size, where=usable, out=np.zeros_like(size)))
    return np.maximum(np.where(usable, 10.0 ** (leading + 1 - digits), 0), resolution)
