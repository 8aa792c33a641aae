"""Matching the steps of two series, which may repeat, restart or be missing."""

import numpy as np
from numpy.typing import NDArray

from traingate.records.series import NO_STEP, CaseMetrics, Series

Steps = NDArray[np.int64]


def counted_on(metrics: CaseMetrics) -> CaseMetrics:
    """With steps that restart in each epoch made into one rising count, the same in all stages.

    A resumed stage of one epoch shows no restart, nor whether epochs count from 0.
    """
    lengths: dict[str, int] = {}
    from_zero: set[str] = set()
    for series in (series for found in metrics["stages"].values() for series in found):
        if series["epochs"] is not None:
            lengths[series["metric"]] = max(lengths.get(series["metric"], 0), series["per_epoch"])
            from_zero.update([series["metric"]] if 0 in series["epochs"] else [])

    def counted(series: Series) -> Series:
        steps, epochs, name = series["steps"], series["epochs"], series["metric"]
        if epochs is None or not lengths[name]:
            return series
        earlier = np.where((steps != NO_STEP) & (epochs != NO_STEP), epochs - (name not in from_zero), 0)
        return {**series, "steps": steps + earlier * lengths[name], "epochs": None, "per_epoch": 0}

    return {
        **metrics,
        "stages": {name: list(map(counted, found)) for name, found in metrics["stages"].items()},
    }


def align(ours: Steps, theirs: Steps, *, restarts: bool = True) -> tuple[Steps, Steps]:
    """For each step of either side, in order, its index on both; -1 where a side lacks it.

    With `restarts`, a step that one side repeats is matched each time with the other's only one.

    >>> [side.tolist() for side in align(np.array([1, 2, 2, 3]), np.array([1, 2, 4]))]
    [[0, 1, 2, 3, -1], [0, 1, 1, -1, 2]]
    """
    steps = np.union1d(ours, theirs)
    counts = [np.bincount(np.searchsorted(steps, side), minlength=len(steps)) for side in (ours, theirs)]
    most = np.maximum(*counts)
    step = np.repeat(np.arange(len(steps)), most)
    occurrence = np.arange(len(step)) - (np.cumsum(most) - most)[step]
    may_repeat = (steps != NO_STEP) & (restarts and not goes_round(ours) and not goes_round(theirs))
    indexes = []
    for side, count in zip((ours, theirs), counts, strict=True):
        wanted = np.where((may_repeat & (count == 1))[step], 0, occurrence)
        present = wanted < count[step]
        index = np.full(len(step), -1)
        index[present] = np.argsort(side, kind="stable")[((np.cumsum(count) - count)[step] + wanted)[present]]
        indexes.append(index)
    return indexes[0], indexes[1]


def first_unmatched(ours: Steps, theirs: Steps) -> int | None:
    gaps = (ours < 0) | (theirs < 0)
    return int(gaps.argmax()) if gaps.any() else None


def goes_round(steps: Steps) -> bool:
    """Whether the count starts again and gets no further, as in each epoch. A restarted run gets further.

    >>> goes_round(np.array([1, 2, 3, 1, 2, 3])), goes_round(np.array([1, 2, 3, 2, 3, 4]))
    (True, False)
    """
    steps = steps[steps != NO_STEP]
    drops = np.flatnonzero(steps[1:] < steps[:-1]) + 1
    return len(drops) > 0 and bool(steps[drops[-1] :].max() <= steps[: drops[-1]].max())


def length_of(steps: Steps, counts_on: bool) -> int:
    """How far a series gets, however often it is logged. Without steps, that is its number of values.

    >>> [length_of(np.array(steps), False) for steps in ([10, 20], [1, 2, 3, 1, 2], [1, 2, 3, 2, 3, 4])]
    [20, 5, 4]
    """
    if not len(known := steps[steps != NO_STEP]):
        return len(steps)
    if counts_on or not goes_round(known):
        return int(known.max())
    rounds = np.count_nonzero((known[1:] < known[:-1]) & (known[1:] <= known[0]))
    return int(rounds * known.max() + known[-1])


def distinct(steps: Steps) -> Steps:
    """In order, and without NO_STEP."""
    if steps[0] != NO_STEP and (steps[1:] > steps[:-1]).all():
        return steps
    return np.unique(steps[steps != NO_STEP])
