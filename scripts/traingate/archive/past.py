"""Earlier builds' values, for the checks of one suite that judge against history."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from traingate.archive.matching import Axes, Cell, cell, left_out, one_sided
from traingate.archive.news import check_outcome
from traingate.archive.reading import WINDOW, builds_before, may_hold, read_judging, same_suite
from traingate.archive.restarts import Point, Restart, at_accepted_level, read_restarts
from traingate.errors import UserError
from traingate.records.summary import Params, SuiteResult

_MOST_WINDOWS = 10
Statistic = frozenset[tuple[str, str, str]]
_LAST_VALUE: Statistic = frozenset({("last", "", "")})  # what a case's `values` hold


class _Earlier(NamedTuple):
    name: str
    started: str
    implied: Cell
    written: list[dict[str, Any]]  # its suite's checks
    checks: dict[tuple[str, str | None, Cell], float | None]
    failed: set[tuple[str, Cell]]
    cases: dict[Cell, list[dict[str, float | None]]]  # the values of each repeat


class Past:
    """Is shown earlier runs of the suite, newest first. Checks and their plots both read it."""

    def __init__(self, axes: Axes, settings: Mapping[str, Any], restarts: set[Restart]) -> None:
        self.axes, self.restarts = axes, restarts
        self.written = _written_checks(settings)
        self.metrics = [str(check.get("metric")) for check in self.written]
        wanted = [check["min_builds"] for check in self.written if isinstance(check.get("min_builds"), int)]
        self.longest = max([WINDOW, *wanted])
        self.builds: list[_Earlier] = []
        self.whole = 0
        self._cells: dict[Cell, Cell] = {}

    def wants_more(self) -> bool:
        return self.whole < self.longest and len(self.builds) < _MOST_WINDOWS * self.longest

    def see(self, suite: SuiteResult, build: str, started: str) -> None:
        implied = one_sided(suite["axes"], self.axes)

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
        checks = {
            (check["name"], check["metric"], key(check["params"])): check.get("value")
            for check in suite["checks"]
            if check.get("against") == "history"
        }
        failed = {(c["name"], key(c["params"])) for c in suite["checks"] if check_outcome(c) == "fail"}
        written = _written_checks(suite["settings"])
        self.builds.append(_Earlier(build, started, implied, written, checks, failed, cases))
        self.whole += not left_out(suite)  # Reruns of a few cases must not push out the others' values.

    def points(self, name: str, metric: str, params: Params) -> list[Point]:
        """Oldest first."""
        own, statistic = cell(params), _statistic(self.written, name, metric)
        found: list[Point] = []
        for old in self.builds:
            key = own - old.implied
            value = None
            if (name, metric, key) in old.checks and _statistic(old.written, name, metric) == statistic:
                value = old.checks[name, metric, key]
            elif statistic == _LAST_VALUE:
                repeats = [v for case in old.cases.get(key, []) if (v := case.get(metric)) is not None]
                value = sum(value / len(repeats) for value in repeats) if repeats else None
            if value is not None:
                accepted = not self.restarts.isdisjoint((old.started, name, c) for c in (own, key))
                found.append(Point(value, (name, key) in old.failed, accepted, old.name))
        return found[: self.longest][::-1]


def past_values(
    archive: Path,
    site: str,
    tier: str,
    build_started: str,
    suite: str,
    formerly: list[str],
    *,
    axes: Axes,
    settings: Mapping[str, Any],
) -> Callable[[str, str, Params], list[float]]:
    """A function from a check's name, metric and params to its earlier values, oldest first.

    Raises UserError if any file or folder that may hold one of them cannot be read.
    """
    names = [suite, *formerly]
    past = Past(axes, settings, read_restarts(archive, site, tier, names))
    for position, build in enumerate(builds_before(archive, site, tier, build_started)):
        if not past.wants_more():
            break
        if position < WINDOW or may_hold(build, names):
            try:
                old = read_judging(build.judgings[0])
            except UserError as error:
                raise UserError(f"{error}; restore this file of the history, or delete it") from None
            if same := same_suite(old, names):
                past.see(same, old["build"], build.started)
    return lambda name, metric, params: at_accepted_level(past.points(name, metric, params))


def _written_checks(settings: Mapping[str, Any]) -> list[dict[str, Any]]:
    checks = settings["checks"] if isinstance(settings.get("checks"), list) else []
    return [check for check in checks if isinstance(check, dict)]


def _statistic(written: list[dict[str, Any]], name: str, metric: str) -> Statistic:
    """How the suite reduces a series for this check. Values reduced in another way cannot be compared."""
    named = [check for check in written if check.get("name") == name]
    unnamed = [check for check in written if not check.get("name")]
    # A check with no name of its own is named after its kind.
    alike = [check for check in unnamed if name.startswith(str(check.get("kind")))] or unnamed
    return frozenset(
        (reduce, "" if reduce == "last" else str(check.get("warmup") or ""), str(check.get("stage") or ""))
        for check in named or [check for check in alike if check.get("metric") == metric] or alike
        for reduce in [str(check.get("reduce") or "last")]
    )
