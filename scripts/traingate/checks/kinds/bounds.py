"""`bounds`: every reporting rank and instance is within the limits."""

import operator
from typing import Self

import numpy as np
from pydantic import model_validator

from traingate.checks.evidence import Evidence
from traingate.checks.keys import Measuring, OnSeries, OnStage, Reduce
from traingate.checks.outcome import Outcome, number
from traingate.checks.track import Track, reduce, reduction_label
from traingate.config.fields import Number, Templated, Text

_LIMITS = {
    "min": (operator.ge, "at least"),
    "above": (operator.gt, "above"),
    "max": (operator.le, "at most"),
    "below": (operator.lt, "below"),
}


class Bounds(Measuring, OnStage, OnSeries):
    """Every reporting rank and instance is within the limits."""

    kind = "bounds"
    metric: Text
    """The metric to judge."""
    reduce: Reduce = "last"
    """Which number of the series to judge, or `each` for every step."""
    min: Templated[Number] | None = None
    """The value is at least this."""
    max: Templated[Number] | None = None
    """The value is at most this."""
    above: Templated[Number] | None = None
    """The value is greater than this."""
    below: Templated[Number] | None = None
    """The value is less than this."""

    @property
    def _limits(self) -> dict[str, float]:
        return {key: limit for key in _LIMITS if (limit := getattr(self, key)) is not None}

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if not self._limits:
            raise ValueError("bounds needs `min`, `max`, `above` or `below`, or it could never fail")
        return self

    def judge(self, case: Evidence) -> list[Outcome]:
        tracks = case.series(self.metric, self.stage, self.warmup)
        outcomes = [self._judge(reduce(track, self.reduce)) for track in tracks]
        # Among passes, show the value that is nearest to a limit.
        return sorted(outcomes, key=lambda o: min(abs((o.value or 0) - x) for x in self._limits.values()))

    def _judge(self, track: Track) -> Outcome:
        limits, values = self._limits, track.values
        within = np.isfinite(values)
        for key, limit in limits.items():
            within &= _LIMITS[key][0](values, limit)
        passed = bool(within.all())
        margins = np.min([np.abs(values - limit) for limit in limits.values()], axis=0)
        at = int(margins.argmin() if passed else within.argmin())
        value, step = values[at], track.step(at)
        wanted = " and ".join(f"{_LIMITS[key][1]} {number(limit, value)}" for key, limit in limits.items())
        found = number(value, *limits.values()) + ("" if step is None else f" {track.place(at)}")
        subject = reduction_label(self.reduce) + track.subject(self.metric)
        message = f"{subject} is {found}; it {'is' if passed else 'should be'} {wanted}"
        return self.result(passed, message, step=step, value=value)
