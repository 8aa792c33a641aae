"""A check finds nothing in the archive to compare with. Is it new, or has it lost what it had?"""

import heapq
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile, tee
from pathlib import Path

from traingate.archive.layout import list_builds, stamp
from traingate.archive.lookback import EarlierRun, Lookback
from traingate.archive.matching import Cell, cell, one_sided
from traingate.archive.news import check_outcome
from traingate.archive.reading import WINDOW, builds_before, may_hold, read_build, read_judging, same_suite
from traingate.errors import UserError
from traingate.records.summary import CheckResult, Params, SuiteResult, describe

_RECENT_RESULTS = 10
_Key = tuple[str, Cell]


class Losses:
    """The results folder is a second witness, so that a wrong or emptied archive shows."""

    def __init__(self, look: Lookback, file: Path, results: Path, planned: Iterable[tuple[str, Params]]):
        self.look, self.file, self.results = look, file, results
        self.planned = [(name, cell(params)) for name, params in planned]
        self._indexes: dict[tuple[str, str], tuple[Cell, dict[_Key, CheckResult], CheckResult | None]] = {}
        self._archived: Iterator[EarlierRun] = islice(look.runs(), WINDOW)
        self._unreadable: UserError | None = None

    def of(self, name: str, params: Params, yardstick: str) -> str:
        """What shows that the check had more to compare with, or nothing."""
        own, is_archived = cell(params), False
        for run, in_archive in self._runs():
            if run.experiment not in ("", self.look.experiment):
                continue
            implied, results, dropped = self._index(run, yardstick)
            build, is_alike = run.build["build"], run.experiment == self.look.experiment
            if not (same := results.get((name, own - implied))):
                if dropped and is_alike:
                    return f"the build {build} judged {_title(dropped)}, which the suite no longer has"
                return ""
            if yardstick == "history" and (run.started, name, cell(same["params"])) in self._restarts:
                return ""
            if "lost" in same:
                return same["lost"]
            if check_outcome(same) in ("pass", "fail"):
                edited = "before the check was edited, or files of the archive were removed"
                return f"the build {build} had one, " + (edited if in_archive else self._but_absent)
            is_archived |= in_archive
            was_stored = run.build["complete"] and not run.build["not_archived"] and is_alike
            if was_stored and "first" in same and (yardstick == "baseline" or not is_archived):
                return f"the build {build} began one, " + (
                    "whose file is gone" if in_archive else self._but_absent
                )
        return "" if any(archived for _, archived in self._runs()) else self._former_suite(name, yardstick)

    def under_another_site(self, name: str, yardstick: str, host: str, sites: Container[str]) -> str:
        """This machine had the check on a site that is none of today's `sites`."""
        for site, its_host, had in () if any(self._runs()) else self._on_other_sites:
            if (name, yardstick) in had and its_host == host and site not in sites:
                folder = self.look.archive / "builds"
                return f"the site {site} had one; if it was renamed, move its builds in {folder} too"
        return ""

    def other_experiments(self) -> int:
        """How many of the latest runs in a row had other overrides than this one."""
        kinds = (run.experiment for run, archived in self._runs() if archived)
        return len(list(takewhile(lambda own: own not in ("", self.look.experiment), kinds)))

    @property
    def _but_absent(self) -> str:
        return f"and is not in {self.look.archive}"

    @cached_property
    def _restarts(self) -> set[tuple[str, str, Cell]]:
        return self.look.restarts()

    def _runs(self) -> Iterator[tuple[EarlierRun, bool]]:
        """Newest first, each with whether the archive holds it. The archive is read only as far as needed."""
        if self._unreadable:
            raise self._unreadable
        self._archived, archived = tee(self._archived)
        try:
            yield from heapq.merge(
                ((run, True) for run in archived),
                ((run, False) for run in self._not_archived),
                key=lambda entry: entry[0].started,
                reverse=True,
            )
        except UserError as error:
            self._unreadable = error  # The next check must not take it for the end of the archive.
            raise

    @cached_property
    def _not_archived(self) -> list[EarlierRun]:
        known = {build.started for build in list_builds(self.look.archive, self.look.site, self.look.tier)}
        others = {run.started: run for run in self._in_results() if run.started not in known}
        return [others[started] for started in sorted(others, reverse=True)]

    def _in_results(self) -> Iterable[EarlierRun]:
        look, ages = self.look, {}
        for path in self.results.glob("*/summary.json"):
            with suppress(OSError):  # Another call may be removing old builds.
                ages[path] = path.stat().st_mtime
        for path in sorted(ages, key=ages.__getitem__)[-_RECENT_RESULTS:]:
            with suppress(UserError):
                old = read_judging(path)
                is_earlier = stamp(old["started"]) < stamp(look.started) and old["complete"]
                if is_earlier and (old["site"], old["tier"]) == (look.site, look.tier):
                    yield from (
                        EarlierRun(old, suite) for suite in filter(None, [same_suite(old, look.names)])
                    )

    def _index(
        self, run: EarlierRun, yardstick: str
    ) -> tuple[Cell, dict[_Key, CheckResult], CheckResult | None]:
        """Its results by name and cell, and one that was judged then and is not planned today."""
        if (key := (run.started, yardstick)) not in self._indexes:
            implied = one_sided(run.suite["axes"], self.look.axes)
            results = {(c["name"], cell(c["params"]) - implied): c for c in run.suite["checks"]}
            planned = {(name, own - implied) for name, own in self.planned}
            dropped = (c for own, c in results.items() if own not in planned and _had(c, yardstick))
            self._indexes[key] = implied, results, next(dropped, None)
        return self._indexes[key]

    def _former_suite(self, name: str, yardstick: str) -> str:
        """One whose file has gone, and that had this check, was probably renamed."""
        if former := self._gone_suites.get((name, yardstick)):
            advice = f"if it was renamed, add `formerly: [{former}]`"
            return f"the suite {former} had one, and its file is gone; {advice}"
        return ""

    @cached_property
    def _on_other_sites(self) -> list[tuple[str, str, set[tuple[str, str]]]]:
        """The site, the host and the yardsticks of the suite's latest runs there."""
        look = self.look
        builds = list_builds(look.archive, tier=look.tier)[:WINDOW]
        return [
            (old["site"], old["host"], _yardsticks(suite))
            for old in (read_build(build, []) for build in builds if may_hold(build, look.names))
            if old and old["site"] != look.site and (suite := same_suite(old, look.names))
        ]

    @cached_property
    def _gone_suites(self) -> dict[tuple[str, str], str]:
        """By each yardstick that they had."""
        look, found = self.look, dict[tuple[str, str], str]()
        for build in builds_before(look.archive, look.site, look.tier, look.started)[:WINDOW]:
            for suite in old["suites"] if (old := read_build(build, [])) else ():
                file = Path(suite["file"])
                if not file.exists() and not self.file.with_name(file.name).exists():
                    found = dict.fromkeys(_yardsticks(suite), suite["name"]) | found
        return found


def _yardsticks(suite: SuiteResult) -> set[tuple[str, str]]:
    """The names of the checks that had one, each with its kind."""
    return {(c["name"], c["against"]) for c in suite["checks"] if "against" in c and _had(c, c["against"])}


def _had(check: CheckResult, yardstick: str) -> bool:
    has_begun = yardstick == "baseline" and "first" in check
    is_judged = check_outcome(check) in ("pass", "fail")
    return check.get("against") == yardstick and (is_judged or has_begun or "lost" in check)


def _title(check: CheckResult) -> str:
    return f"{check['name']} [{describe(check['params'])}]" if check["params"] else check["name"]
