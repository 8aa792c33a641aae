"""One suite of this build, followed back through earlier builds."""

from pathlib import Path

from traingate.archive.lookback import EarlierRun, Lookback
from traingate.archive.matching import Cell, cell, experiment_of, left_out, one_sided, stands_for
from traingate.archive.news import RECENT, Course, Sighting, outcomes
from traingate.archive.past import Past
from traingate.archive.reading import WINDOW
from traingate.archive.restarts import Point
from traingate.archive.trends import SuiteTrends
from traingate.records.summary import CheckResult, SuiteResult, Summary, Verdict


class SuiteHistory:
    def __init__(self, suite: SuiteResult, build: Summary, archive: Path) -> None:
        self.suite, self.build = suite, build["build"]
        self.names = [suite["name"], *suite["formerly"]]
        self.experiment = experiment_of(suite)
        where = archive, build["site"], build["tier"], build["started"], self.names
        self.past = Past(Lookback(*where, suite["axes"], suite["settings"], self.experiment))
        self.trends = SuiteTrends(suite, self.build)
        self.watched = [check for check in suite["checks"] if check.get("against") == "history"]
        self.builds_seen = 0
        self.previous: Verdict | None = None  # of its last whole run
        self.unsighted = 0  # builds in a row that told nothing about a failure whose start is still sought
        self.entries = [
            (name, entry, Course(outcome, self.build, build["commit"]))
            for name, entry, outcome in outcomes(suite)
            if outcome != "skip" and entry.get("verdict") != "skip"
        ]
        self._indexes: dict[Cell, dict[tuple[str, Cell], Course]] = {}
        self._open = {name for name, _, _ in self.entries}

    def wants_more(self) -> bool:
        seeking = bool(self._open) and self.unsighted < RECENT
        return bool(self.entries) and (self.builds_seen < WINDOW or seeking)

    def see(self, run: EarlierRun) -> bool:
        """Returns whether that run is a part of this one's history."""
        build, earlier = run
        if self.watched:
            self.past.see(run)
        if run.experiment != self.experiment or not stands_for(earlier, self.suite):
            return False
        if self.previous is None and not left_out(earlier):
            stopped = earlier["verdict"] == "pass" and not build["complete"]
            self.previous = "error" if stopped else earlier["verdict"]
        self.builds_seen += 1
        if self.builds_seen <= WINDOW:
            self.trends.see(earlier, build["build"], one_sided(earlier["axes"], self.suite["axes"]))
        self._follow(run)
        return True

    def mark(self) -> None:
        for _, entry, _ in outcomes(self.suite):
            entry.pop("news", None)
            entry.pop("since", None)
            entry.pop("last_good", None)
        for _, entry, course in self.entries:
            if news := course.news():
                entry["news"], entry["since"], entry["last_good"] = news, course.since, course.last_good
        for check in self.watched:
            if (value := check.get("value")) is not None:
                points = self.past.points(check["name"], check["metric"] or "", check["params"])
                self.trends.watch(check, [*points, Point(value, False, False, self.build)])
                _go_back_to_the_shift(check, {point.build for point in points if point.failed})

    def _follow(self, run: EarlierRun) -> None:
        implied = one_sided(run.suite["axes"], self.suite["axes"])
        courses = self._index(implied)
        self.unsighted += 1
        for name, entry, outcome in outcomes(run.suite) if self._open else ():
            if outcome == "skip" or name not in self._open:
                continue
            own = cell(entry["params"])
            if not (course := courses.get((name, own - implied))):
                continue
            course.see(Sighting(outcome, run.build["commit"]), run.build["build"])
            course.accepted |= (run.started, name, own) in self.past.restarts
            # Past the window, an old build's own note of the start saves reading on.
            noted = self.builds_seen >= WINDOW and outcome == course.outcome and "last_good" in entry
            if course.in_streak and noted:
                course.since, course.last_good = entry.get("since", course.since), entry["last_good"]
                course.in_streak = False
            if course.in_streak:
                self.unsighted = 0
        if self.builds_seen >= RECENT:
            self._open = {name for name, _, course in self.entries if course.in_streak}

    def _index(self, implied: Cell) -> dict[tuple[str, Cell], Course]:
        if implied not in self._indexes:
            self._indexes[implied] = {
                (name, cell(entry["params"]) - implied): course for name, entry, course in self.entries
            }
        return self._indexes[implied]


def _go_back_to_the_shift(check: CheckResult, failed: set[str]) -> None:
    """A small change passes until later builds confirm it, so the last pass may already hold it."""
    if "trend" in check and check["verdict"] == "fail":
        builds, first = check["trend"]["builds"], check["trend"]["changes"][0]["index"]
        if check.get("last_good") in (None, *builds[first:]) and check.get("since") in builds[first:]:
            check["last_good"] = next((name for name in builds[:first][::-1] if name not in failed), None)
