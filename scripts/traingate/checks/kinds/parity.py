"""`parity`: the mean over ranks, or the weights, match those of the reference case."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from traingate.checks import weights
from traingate.checks.check import Cases, Group, Traits
from traingate.checks.compare import Comparison
from traingate.checks.evidence import Evidence
from traingate.checks.keys import (
    Better,
    Measuring,
    MetricFileOrProbe,
    OnSeries,
    Pair,
    PrintedDigits,
    Reduce,
    SameLength,
    Tolerances,
    WithTwin,
)
from traingate.checks.outcome import CannotJudge, Outcome, combine
from traingate.checks.tolerance import Tolerance
from traingate.checks.track import Track, reduce
from traingate.config.fields import Value


class Parity(Measuring, WithTwin, OnSeries, Tolerances, PrintedDigits, SameLength, MetricFileOrProbe):
    """Each case matches its reference case, at the same steps."""

    kind = "parity"
    traits = Traits(calibrated=True, topic="reference")
    reference: Annotated[dict[str, Value], Field(min_length=1)]
    """The axis values of the reference. In its other axes it is like the judged case."""
    reduce: Reduce = "each"
    """Compare every step, or one number of the series."""
    better: Better = "neither"
    """`higher` or `lower` lets any error in that direction pass."""
    where_comparable: bool = False
    """With `probe`: where the runs get other weights, rows or random numbers, or a layer depends on how the
    batch is split, list that as not covered instead of failing."""

    def groups(self, cases: Cases) -> list[Group]:
        return cases.against(self.reference)

    def may_skip(self) -> bool:
        return self.where_comparable

    def judge(self, case: Evidence, reference: Evidence) -> Outcome:
        comparison = self._comparison(case, reference)
        if self.probe:
            from traingate.checks.probed import compare_cases

            stages = self.stage, self.twin
            return compare_cases(case, reference, stages, self.rel_tol, lenient=self.where_comparable)
        if self.file:
            sides = (case, self.stage), (reference, self.stage)
            outcome = weights.compare_sets(self.file, comparison.tolerance, *sides, comparison.other)
        else:
            outcome = comparison.by_instance(*self._means(comparison, case, reference), self.reduce)
        if outcome.flaws:  # It names the first step that one run lacks.
            return outcome
        return combine([outcome, *self.of_unequal_length([case, reference], self.metric, self.stage)])

    def pairs(self, case: Evidence, reference: Evidence) -> Iterator[Pair]:
        comparison = self._comparison(case, reference)
        for track, other in comparison.paired(*self._means(comparison, case, reference)):
            yield track.instance, reduce(track, self.reduce), reduce(other, self.reduce)

    def _comparison(self, case: Evidence, reference: Evidence) -> Comparison:
        return Comparison(
            self.metric or "",
            Tolerance(self.abs_tol, self.rel_tol, self.better),
            case.differing(reference),
            f"the reference {reference.differing(case)}",
            same_steps=self.same_length and self.better == "neither",
            to_printed_digits=self.to_printed_digits,
        )

    def _means(
        self, comparison: Comparison, case: Evidence, reference: Evidence
    ) -> tuple[list[Track], list[Track]]:
        metric = comparison.metric
        several = any(side.several_speak(metric, self.stage) for side in (case, reference))
        tracks = case.means(metric, self.stage, self.warmup, several=several)
        try:
            return tracks, reference.means(metric, self.stage, self.warmup, several=several)
        except CannotJudge as error:
            raise type(error)(f"{comparison.other}: {error}") from None
