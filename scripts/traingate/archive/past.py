"""Earlier builds' values, for the checks of one suite that judge against history."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from traingate.archive.lookback import EarlierRun, Lookback
from traingate.archive.matching import Cell, cell, left_out, one_sided
from traingate.archive.news import check_outcome
from traingate.archive.reading import WINDOW, reading_many
from traingate.archive.restarts import LEVEL_BUILDS, Point, at_accepted_level
from traingate.records.plan import check_names
from traingate.records.summary import Params

_MOST_WINDOWS = 10
_MENDED = 3  # so many passes in a row end a run of failures
Reduction = tuple[str, str, str]  # reduce, warm-up and stage
_LAST_VALUE: Reduction = ("last", "", "")  # what a case's `values` hold


class _Judged(NamedTuple):
    name: str
    value: float | None
    failed: bool
    lost: bool


class _Earlier(NamedTuple):
    name: str
    started: str
    is_own: bool  # of today's experiment, and not of the plain suite beside it
    implied: Cell
    checks: dict[tuple[str | None, Reduction, Cell], list[_Judged]]  # by metric, reduction and cell
    cases: dict[Cell, list[dict[str, float | None]]]  # the values of each repeat


class Past:
    """Is shown earlier runs of the suite, newest first. Checks and their plots both read it."""

    def __init__(self, look: Lookback) -> None:
        self.look, self.restarts = look, look.restarts()
        written = _written_checks(look.settings)
        self.reductions = _reductions(look.settings)
        self.metrics = [str(check.get("metric")) for check in written]
        wanted = [check["min_builds"] for check in written if isinstance(check.get("min_builds"), int)]
        self.longest = max([WINDOW, *wanted])
        self.builds: list[_Earlier] = []
        self._sound = self._whole = 0  # builds with no failure; those of them that ran every case
        self._cells: dict[Cell, Cell] = {}

    def wants_more(self) -> bool:
        return self._whole < self.longest and self._sound < _MOST_WINDOWS * self.longest

    def see(self, run: EarlierRun) -> None:
        suite = run.suite
        if run.experiment not in ("", self.look.experiment):
            return
        implied = one_sided(suite["axes"], self.look.axes)

        def key(params: Params) -> Cell:
            own = cell({axis: value for axis, value in params.items() if axis != "repeat"}) - implied
            return self._cells.setdefault(own, own)  # One copy serves all builds.

        templated = any("{" in metric for metric in self.metrics)
        cases = defaultdict(list)
        for case in suite["cases"]:
            if case["status"] == "ok":
                wanted = {m: value for m, value in case["values"].items() if templated or m in self.metrics}
                cases[key(case["params"])].append(wanted)
        if not cases or not self.wants_more():
            return
        reductions, checks = _reductions(suite["settings"]), defaultdict(list)
        for c in suite["checks"]:
            if c.get("against") == "history" and c.get("value") is not None:
                checks[c["metric"], reductions.get(c["name"], _LAST_VALUE), key(c["params"])].append(
                    _Judged(c["name"], c["value"], check_outcome(c) == "fail", "lost" in c)
                )
        is_own = run.experiment == self.look.experiment
        self.builds.append(_Earlier(run.build["build"], run.started, is_own, implied, checks, cases))
        if not any(one.failed or one.lost for same in checks.values() for one in same):
            self._sound += 1
            self._whole += not left_out(suite)  # Reruns of a few cases must not push out the others' values.
        elif self._whole < _MENDED:
            self._whole = 0

    def values(self, name: str, metric: str, params: Params) -> list[float]:
        """Oldest first."""
        return at_accepted_level(self.points(name, metric, params))

    def points(self, name: str, metric: str, params: Params) -> list[Point]:
        """Oldest first."""
        own, reduction = cell(params), self.reductions.get(name, _LAST_VALUE)
        found: list[tuple[Point, bool]] = []
        for old in self.builds:
            key = own - old.implied
            if same := old.checks.get((metric, reduction, key)):  # A renamed check is still the same.
                judged = max(same, key=lambda one: one.name == name)
            elif reduction == _LAST_VALUE:
                repeats = [v for case in old.cases.get(key, []) if (v := case.get(metric)) is not None]
                judged = _Judged(
                    name, sum(v / len(repeats) for v in repeats) if repeats else None, False, False
                )
            else:
                continue
            accepted = not self.restarts.isdisjoint((old.started, judged.name, c) for c in (own, key))
            if judged.value is not None and (accepted or not judged.lost):
                found.append((Point(judged.value, judged.failed, accepted, old.name), old.is_own))
        return _window(_of_one_level(found), self.longest)[::-1]


@reading_many()
def read_past(look: Lookback) -> Past:
    """Raises UserError if any file or folder that may hold one of the values cannot be read."""
    past = Past(look)
    for run in look.runs():
        past.see(run)
        if not past.wants_more():
            break
    return past


def _of_one_level(points: list[tuple[Point, bool]]) -> list[Point]:
    """An experiment is measured against the plain suite, until it has a level of its own."""
    own = [point for point, is_own in points if is_own]
    if any(point.accepted for point in own) or sum(not point.failed for point in own) >= LEVEL_BUILDS:
        first = max(index for index, (_, is_own) in enumerate(points) if is_own)
        return own + [point for point, _ in points[first + 1 :]]
    return [point for point, _ in points]


def _window(points: list[Point], size: int) -> list[Point]:
    """Newest first. It reaches back past the present run of failures, however long that is."""
    streak = 0
    for index, point in enumerate(points):
        if index >= streak + _MENDED:
            break
        streak = index + 1 if point.failed else streak
    kept, healthy = points[:streak], 0
    for point in points[streak:]:
        if healthy < size and (len(kept) < size or point.accepted or not point.failed):
            kept.append(point)
            healthy += not point.failed
    return kept


def _written_checks(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    checks = settings["checks"] if isinstance(settings.get("checks"), list) else []
    return [check for check in checks if isinstance(check, dict)]


def _reductions(settings: Mapping[str, Any]) -> dict[str, Reduction]:
    """How each check reduces a series, by its name. Values reduced in another way cannot be compared."""
    written = _written_checks(settings)
    return {
        name: (
            reduce,
            "" if reduce == "last" else str(check.get("warmup") or ""),
            str(check.get("stage") or ""),
        )
        for name, check in zip(check_names(written), written, strict=True)
        for reduce in [str(check.get("reduce") or "last")]
    }
