"""Keys and ways that several built-in kinds share."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from traingate.checks.check import Check, Outcomes
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import Outcome, missing
from traingate.checks.tolerance import too_wide
from traingate.checks.track import Track
from traingate.config.fields import Closed, Templated, Text, Tolerance, Whole

Reduce = Literal["last", "first", "min", "max", "mean", "median", "sum", "slope", "growth", "each"]
Better = Literal["higher", "lower", "neither"]
Pair = tuple[object, Track, Track | None]
_ONLY_WITH_PROBE = ("twin", "where_comparable", "not_restored")


class Measuring(Check):
    def explain(self, *cases: Evidence) -> Outcomes:
        """A run that ends in NaN has often gone wrong earlier, and that step says more."""
        return self.judge(*cases)


class OnStage(Check):
    stage: Text | None = None
    """The stage to judge; by default the last."""


class OnSeries(Check):
    warmup: Templated[Whole] = 0
    """Leave out this many values at the start of each series."""


class Tolerances(Check):
    rel_tol: Templated[Tolerance] = 0.0
    """The allowed error, as a share of the reference. The larger of the two tolerances applies."""
    abs_tol: Templated[Tolerance] = 0.0
    """The allowed error, in the metric's own unit."""

    def why_it_cannot_fail(self) -> str:
        return too_wide(self.rel_tol) if getattr(self, "better", "neither") == "neither" else ""


class SameLength(Closed):
    same_length: bool = True
    """`false` allows runs of unequal length, such as those of other batch sizes."""

    def of_unequal_length(
        self, cases: Sequence[Evidence], metric: str | None, stage: str | None
    ) -> list[Outcome]:
        causes = (case.unequal_length(cases[0], metric, stage) for case in cases[1:] if self.same_length)
        return [missing(cause, None) for cause in causes if cause][:1]


class PrintedDigits(Closed):
    to_printed_digits: bool = False
    """Allow at least one unit of the last digit that the log prints."""


class MetricFileOrProbe(Closed):
    metric: Text | None = None
    """The metric to compare."""
    file: Text | None = None
    """A glob of weight files to compare tensor by tensor, in place of a metric."""
    probe: bool = False
    """Compare the probe's fingerprints of every update, in place of a metric. `rel_tol` is then a share of
    each tensor's size, and by default what rounding explains."""

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.metric is not None) + (self.file is not None) + self.probe != 1:
            raise ValueError("give either `metric` or `file`, or `probe: true`")
        for key in ("abs_tol", "warmup", "better", "reduce") if self.probe else _ONLY_WITH_PROBE:
            if (field := type(self).model_fields.get(key)) and getattr(self, key) != field.default:
                raise ValueError(f"`{key}` {'does not go with' if self.probe else 'needs'} `probe: true`")
        return self


class WithTwin(OnStage):
    twin: Text | None = None
    """A stage that repeats the judged one with `probe.perturb`. It measures how far rounding takes a run."""

    def stages_named(self) -> dict[str, str | None]:
        return {"stage": self.stage, "twin": self.twin}
