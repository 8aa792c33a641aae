"""`history`: this build's value has not changed for the worse."""

import numpy as np

from traingate.checks.check import Cases, Group, Traits
from traingate.checks.evidence import Evidence
from traingate.checks.keys import Better, OnSeries, OnStage, Reduce, Tolerances
from traingate.checks.outcome import CannotJudge, Outcome
from traingate.checks.tolerance import Tolerance, mean
from traingate.checks.track import reduce
from traingate.config.fields import Count, Templated, Text


class HistoryCheck(OnStage, OnSeries, Tolerances):
    """The value has not changed for the worse, beyond the noise of earlier builds and the tolerances."""

    kind = "history"
    traits = Traits(yardstick="history")
    metric: Text
    """The metric to follow, as the mean over ranks, instances and repeats."""
    better: Better
    """Which direction is an improvement. With `neither`, any change fails."""
    reduce: Reduce = "last"
    """Which number of the series to follow."""
    min_builds: Templated[Count] = 8
    """With fewer earlier builds the check waits."""

    def groups(self, cases: Cases) -> list[Group]:
        return cases.repeats()

    def judge(self, *repeats: Evidence) -> Outcome:
        from traingate.checks.history import judge_history

        if self.reduce == "each":
            raise CannotJudge("a history check needs one number for each build, not `reduce: each`")
        now = [self._value(case) for case in repeats]
        params = {axis: value for axis, value in repeats[0].params.items() if axis != "repeat"}
        past = repeats[0].context.past(self.name or "", self.metric, params)
        Tolerance(self.abs_tol, self.rel_tol, self.better).refuse_if_zero_passes(past)
        limits = self.model_dump(include={"better", "rel_tol", "abs_tol", "min_builds"})
        verdict, message, warnings, shift = judge_history(past, now, **limits)
        details = {"shift": shift} if shift else {}
        return Outcome(
            verdict, f"{self.metric}: {message}", value=mean(now), warnings=warnings, details=details
        )

    def _value(self, case: Evidence) -> float:
        tracks = case.series(self.metric, self.stage, self.warmup)
        return mean(np.concatenate([reduce(track, self.reduce).values for track in tracks]))
