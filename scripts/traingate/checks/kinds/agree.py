"""`agree`: every pair of cases that differ only in one axis match, instance by instance."""

import itertools
from collections.abc import Iterator

import numpy as np

from traingate.checks.check import Cases, Group, Traits
from traingate.checks.compare import Comparison
from traingate.checks.evidence import Evidence
from traingate.checks.keys import Measuring, OnSeries, OnStage, Pair, Reduce, SameLength, Tolerances
from traingate.checks.outcome import CannotJudge, Outcome
from traingate.checks.tolerance import Floats, Tolerance
from traingate.checks.track import Track, reduce
from traingate.config.fields import Text
from traingate.records.summary import describe

Sides = dict[str, list[Track]]  # by the label of a case: one track for each instance


class Agree(Measuring, OnStage, OnSeries, Tolerances, SameLength):
    """Cases that differ only in one axis match. `rel_tol` is a share of the smaller value."""

    kind = "agree"
    traits = Traits(symmetric=True, calibrated=True)
    metric: Text
    """The metric to compare, as the mean over ranks."""
    across: Text
    """The axis along which the cases must agree."""
    reduce: Reduce = "last"
    """Which number of the series to compare, or `each` for every step."""

    def groups(self, cases: Cases) -> list[Group]:
        return cases.across(self.across)

    def why_it_cannot_fail(self) -> str:
        return ""  # A share of the smaller value can be exceeded, however large it is.

    def judge(self, *cases: Evidence) -> Iterator[Outcome]:
        """A case that cannot be judged leaves the other pairs compared."""
        several = any(case.several_speak(self.metric, self.stage) for case in cases)
        sides: Sides = {}
        for case in cases:
            label = describe({self.across: case.params[self.across]})
            try:
                sides[label] = self._tracks(case, several)
            except CannotJudge as error:
                yield type(error)(f"{label}: {error}").outcome()
        for one, other in self._telling_pairs(sides):
            try:
                yield self._comparison(one, other).by_instance(sides[one], sides[other], self.reduce)
            except CannotJudge as error:
                yield error.outcome()
        yield from self.of_unequal_length(cases, self.metric, self.stage)

    def pairs(self, *cases: Evidence) -> Iterator[Pair]:
        for one, other in itertools.combinations(cases, 2):
            ends = (one.params[self.across], other.params[self.across])
            for pair in self._comparison(*map(str, ends)).paired(self._tracks(one), self._tracks(other)):
                yield (ends, pair[0].instance), reduce(pair[0], self.reduce), reduce(pair[1], self.reduce)

    def _tracks(self, case: Evidence, several: bool = False) -> list[Track]:
        tracks = case.means(self.metric, self.stage, self.warmup, several=several)
        return sorted(tracks, key=lambda track: str(track.instance))

    def _comparison(self, one: str, other: str) -> Comparison:
        return Comparison(self.metric, Tolerance(self.abs_tol, self.rel_tol, of_smaller=True), one, other)

    def _telling_pairs(self, sides: Sides) -> list[tuple[str, str]]:
        """A few pairs, such that all agree if these do. All pairs of 1,000 cases would be half a million."""
        alike: dict[tuple[object, ...], dict[str, Floats]] = {}
        for label, tracks in sides.items():
            shape = tuple((t.instance, t.steps.tobytes() if self.reduce == "each" else 0) for t in tracks)
            values = np.concatenate([reduce(track, self.reduce).values for track in tracks])
            alike.setdefault(shape, {})[label] = values
        pairs = [
            pair
            for one, other in itertools.combinations(alike.values(), 2)
            for pair in itertools.product(one, other)
        ]
        tolerance = self._comparison("", "").tolerance
        for group in alike.values():
            labels = list(group)
            pairs += [(labels[i], labels[j]) for i, j in _extremes(np.stack(list(group.values())), tolerance)]
        return pairs


def _extremes(rows: Floats, tolerance: Tolerance) -> list[tuple[int, int]]:
    """The worst pair of rows in the first column that fails, and the worst of all.

    Whichever value of a pair sets the allowance, it is furthest from the column's lowest or highest.
    """
    found = set()
    for ends in (rows.argmin(axis=0), rows.argmax(axis=0)) if len(rows) > 1 else ():
        extremes = rows[ends, np.arange(len(ends))]
        shares = np.stack([tolerance.shares(row, extremes) for row in rows])
        shares[ends, np.arange(len(ends))] = -1  # No row is compared with itself.
        worst = shares.max(axis=0)
        for column in (worst.argmax(), (worst > 1).argmax()):
            one, other = sorted([int(ends[column]), int(shares[:, column].argmax())])
            found.add((one, other))
    return sorted(found)
