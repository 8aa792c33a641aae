"""A kind of check of one's own. Name this file in the setting `plugins`, then write in a suite:

checks: [{kind: falls, metric: loss, by: 0.5}]
"""

from traingate import Check


class Falls(Check):
    """The metric ends lower than it began, on every rank."""

    kind = "falls"
    metric: str
    by: float = 0

    def judge(self, case):
        for series in case.series(self.metric):
            fall = series.values[0] - series.values[-1]
            message = f"{self.metric} fell by {fall:g}; it should fall by more than {self.by:g}"
            yield self.result(fall > self.by, message, step=series.steps[-1], value=fall)
