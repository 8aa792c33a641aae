"""Each case's values over the builds, and the few trends worth drawing."""

import math
from array import array
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, cast

from traingate.archive.export import Column, label, lowest, variants_run
from traingate.archive.matching import Cell, cell
from traingate.archive.restarts import Point
from traingate.records.series import MEASURED_BY_RUNNER
from traingate.records.summary import Change, CheckResult, Params, SuiteResult, Trend

if TYPE_CHECKING:
    from traingate.stats.changes import ChangePoint

# The chance that noise gives such a shift anywhere in the suite's series.
SURE, POSSIBLE = 0.001, 0.05
INCIDENTAL_CHANGE = 0.1
INCIDENTAL_BUILDS = 12
MOST_CHANGED = 24
MOST_QUIET_PER_SUITE = 4
MOST_METRICS = 12  # of one suite; those that its checks judge come first


class SuiteTrends:
    """Series run newest first, packed, with NaN where a build has no value."""

    def __init__(self, suite: SuiteResult, build: str) -> None:
        self.suite = suite
        self.builds: list[str] = []
        # These get the series that their checks judge, so that a metric never has two.
        watched = {check["metric"] for check in suite["checks"] if check.get("against") == "history"}
        present = dict.fromkeys(m for case in suite["cases"] for m in case["values"] if m not in watched)
        judged = [check["metric"] for check in suite["checks"] if check["metric"] in present]
        self.metrics = [metric for metric in dict.fromkeys([*judged, *present]) if metric][:MOST_METRICS]
        self.incidental = set(MEASURED_BY_RUNNER) - set(judged) - watched
        self.cases = [case["params"] for case in suite["cases"] if case["status"] != "skipped"]
        self._cells = [cell(params) for params in self.cases]
        export = cast(dict[str, Any], suite["settings"].get("export") or {})
        self.exported: str = export.get("metric", "")
        self.columns: list[Column] = [
            {**variant, **column}
            for variant in (variants_run(suite) if export else [])
            for column in export.get("columns") or [{}]
        ]
        self.rows: list[array[float]] = []
        self.watched: list[tuple[CheckResult, list[float]]] = []
        self.see(suite, build, frozenset())

    def see(self, earlier: SuiteResult, build: str, implied: Cell) -> None:
        found = {cell(c["params"]) - implied: c["values"] for c in earlier["cases"] if c["status"] == "ok"}
        matched = [found.get(own - implied, {}) for own in self._cells]
        row = [lowest(earlier, self.exported, column) for column in self.columns]
        row += [values.get(metric) for metric in self.metrics for values in matched]
        self.rows.append(array("d", [math.nan if value is None else value for value in row]))
        self.builds.append(build)

    def watch(self, check: CheckResult, points: list[Point]) -> None:
        """Once every build has been seen. A check that found a shift gets its own trend."""
        shift = check.get("shift")
        if not shift or shift["builds"] >= len(points):
            values = {point.build: point.value for point in points}
            self.watched.append((check, [values.get(build, math.nan) for build in self.builds[::-1]]))
            return
        old_level = points[: -shift["builds"]]
        points = points[max((n for n, point in enumerate(old_level) if point.accepted), default=0) :]
        index, suspect = len(points) - shift["builds"], check["verdict"] == "pass"
        check["trend"] = Trend(
            suite=self.suite["name"],
            metric=check["metric"] or check["name"],
            params=check["params"],
            builds=[point.build for point in points],
            values=[point.value for point in points],
            changes=[Change(index=index, before=shift["before"], after=shift["after"], suspect=suspect)],
        )

    def subject(self, index: int) -> tuple[str, Params]:
        if index < len(self.columns):
            return f"lowest {self.exported}", label(self.columns[index])
        if index >= len(self.rows[0]):
            check, _ = self.watched[index - len(self.rows[0])]
            return check["metric"] or check["name"], check["params"]
        metric, case = divmod(index - len(self.columns), len(self.cases))
        return self.metrics[metric], self.cases[case]

    def notable(self) -> tuple[list[Trend], list[Trend]]:
        """Those with changes, the latest and largest first, and a few of the others."""
        if len(self.rows) < 2 or not (self.rows[0] or self.watched):
            return [], []
        import numpy as np

        from traingate.stats.changes import find_changes

        table = np.vstack([np.array(self.rows[::-1]).T, *(values for _, values in self.watched)])
        lengths = np.isfinite(table).sum(axis=1)
        drawable = np.flatnonzero(lengths > 1).tolist()
        shifts = {
            index: _beyond_chance(found, int(lengths[index]), len(drawable))
            for index, found in zip(drawable, find_changes(table[drawable]), strict=True)
        }
        for index in drawable:
            if self.subject(index)[0] in self.incidental:
                shifts[index] = [s for s in shifts[index] if _is_obvious(s, len(self.builds))]

        def urgency(index: int) -> tuple[bool, int, float]:
            last = shifts[index][-1]
            return last.suspect, -last.index, -last.strength

        def trend(index: int) -> Trend:
            metric, params = self.subject(index)
            return Trend(
                suite=self.suite["name"],
                metric=metric,
                params=params,
                builds=self.builds[::-1],
                values=[value if math.isfinite(value) else None for value in table[index].tolist()],
                changes=[
                    Change(index=s.index, before=s.before, after=s.after, suspect=s.suspect)
                    for s in shifts[index]
                ],
            )

        changed = sorted((index for index in drawable if shifts[index]), key=urgency)
        quiet: dict[object, int] = {}
        for index in drawable:
            if not shifts[index]:
                quiet.setdefault(index if index < len(self.columns) else self.subject(index)[0], index)
        return (
            [trend(index) for index in changed[:MOST_CHANGED]],
            [trend(index) for index in list(quiet.values())[:MOST_QUIET_PER_SUITE]],
        )


def _beyond_chance(shifts: list["ChangePoint"], length: int, series: int) -> list["ChangePoint"]:
    """Among many series some always seem to change, and a few builds say little about the noise."""
    kept = []
    for shift in shifts:
        from scipy.special import stdtr

        chance = 2 * float(stdtr(length - 2, -shift.strength)) * length * series
        if chance < POSSIBLE:
            kept.append(shift._replace(suspect=chance > SURE))
    return kept


def _is_obvious(shift: "ChangePoint", builds: int) -> bool:
    """A case's own time and memory follow the load. Unless checked, only an obvious change is news."""
    large = abs(shift.after - shift.before) > INCIDENTAL_CHANGE * abs(shift.before)
    return large and not shift.suspect and builds >= INCIDENTAL_BUILDS


def choose_trends(suites: list[SuiteTrends]) -> list[Trend]:
    """The suites take turns, so that a large one hides no other's change."""
    notable = [suite.notable() for suite in suites]
    changed = [trend for turn in zip_longest(*(found for found, _ in notable)) for trend in turn if trend]
    return changed[: max(MOST_CHANGED, len(suites))] + [trend for _, quiet in notable for trend in quiet]
