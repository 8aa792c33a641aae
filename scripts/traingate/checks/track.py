"""One series as the checks see it, and the ways to reduce one or to average several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from traingate.checks.outcome import CannotJudge, Missing
from traingate.checks.steps import Steps, align, first_unmatched, length_of
from traingate.checks.tolerance import Floats, column_means, mean
from traingate.records.arrays import running_steps
from traingate.records.series import NO_STEP, Series

_VALUES_AT_ONCE = 250_000  # bounds the memory that a mean over many ranks takes


@dataclass(frozen=True)
class Track:
    values: Floats
    steps: Steps  # counted on through the epochs; NO_STEP where the log gives none
    rank: int | None = None
    instance: str | None = None
    resolution: float = 0
    digits: int = 0
    counts_on: bool = False

    @property
    def who(self) -> str:
        parts = {"instance": self.instance, "rank": self.rank}
        return ", ".join(f"{label} {value}" for label, value in parts.items() if value is not None)

    @property
    def length(self) -> int:
        return length_of(self.steps, self.counts_on)

    def subject(self, metric: str) -> str:
        return f"{metric} ({self.who})" if self.who else metric

    def part(self, chosen: slice | list[int] | NDArray[Any]) -> Self:
        return replace(self, values=self.values[chosen], steps=self.steps[chosen])

    def step(self, index: int) -> int | None:
        return None if self.steps[index] == NO_STEP else int(self.steps[index])

    def place(self, index: int) -> str:
        before = np.count_nonzero(self.steps[:index] == self.steps[index])
        if (step := self.step(index)) is None:
            return f"at value {before + 1}"
        return f"at step {step}" + (f" (occurrence {before + 1})" if before else "")

    def first_not_finite(self) -> int | None:
        usable = np.isfinite(self.values)
        return None if usable.all() else int(usable.argmin())


def track_of(series: Series) -> Track:
    who, printed = (series["rank"], series["instance"]), (series["resolution"], series["digits"])
    return Track(series["values"], running_steps(series), *who, *printed, series.get("counts_on", False))


def _slope(track: Track) -> float:
    if (count := len(track.values)) < 2:
        raise CannotJudge("a slope needs at least 2 values")
    by_step = NO_STEP not in track.steps and len(np.unique(track.steps)) == count
    steps = track.steps if by_step else np.arange(count)
    spread = steps - steps.mean()
    return float(spread @ (track.values - mean(track.values)) / (spread @ spread))


def _growth(track: Track) -> float:
    """Minima, since other work on the machine only ever adds to a time."""
    third = len(track.values) // 3
    if not third or track.values[:third].min() <= 0:
        raise CannotJudge("growth needs at least 3 values, and positive ones at the start")
    return float(track.values[-third:].min() / track.values[:third].min())


_PICKS: dict[str, Callable[[Floats], Any]] = {
    "last": lambda values: -1,
    "first": lambda values: 0,
    "min": np.argmin,
    "max": np.argmax,
}
_STATISTICS: dict[str, Callable[[Track], float]] = {
    "mean": lambda track: mean(track.values),
    "median": lambda track: float(np.median(track.values)),
    "sum": lambda track: math.fsum(track.values),
    "slope": _slope,
    "growth": _growth,
}


def reduce(track: Track, how: str) -> Track:
    """One value, at the step that it was taken from, if any. A NaN or infinity anywhere is the result."""
    if how == "each":
        return track
    if (bad := track.first_not_finite()) is not None:
        return track.part([bad])
    if how in _PICKS:
        return track.part([_PICKS[how](track.values)])
    printed = (track.resolution, track.digits) if how in ("mean", "median") else (0, 0)
    value = np.array([_STATISTICS[how](track)])
    return Track(value, np.array([NO_STEP]), track.rank, track.instance, *printed)


def reduction_label(how: str) -> str:
    return "" if how in ("last", "each") else f"the {how} of "


def mean_over_ranks(tracks: Sequence[Track], what: str) -> Track:
    first = tracks[0]
    if len(tracks) == 1:
        return first
    rows = [_in_order_of(first, track, what) for track in tracks]
    width = _VALUES_AT_ONCE // len(rows) + 1
    starts = range(0, len(first.values), width)
    values = np.concatenate([column_means(np.stack([row[at : at + width] for row in rows])) for at in starts])
    coarsest = max(tracks, key=lambda track: track.resolution)
    return replace(coarsest, values=values, steps=first.steps, rank=None)


def _in_order_of(first: Track, other: Track, what: str) -> Floats:
    if np.array_equal(first.steps, other.steps):
        return other.values
    ours, theirs = align(first.steps, other.steps, restarts=False)
    if (gap := first_unmatched(ours, theirs)) is not None:
        has, lacks, index = (first, other, ours[gap]) if ours[gap] >= 0 else (other, first, theirs[gap])
        raise Missing(f"{lacks.who} lacks {what} {has.place(index)}, which {has.who} gives")
    return other.values[theirs[np.argsort(ours)]]
