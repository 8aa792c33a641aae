"""What the archive says about this build."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from traingate.archive.differences import differences
from traingate.archive.layout import Build, list_builds, safe_name, stamp
from traingate.archive.lookback import EarlierRun
from traingate.archive.matching import Cell, cell
from traingate.archive.news import outcomes
from traingate.archive.reading import WINDOW, may_hold, read_build, reading_many, same_suite
from traingate.archive.suite_history import SuiteHistory
from traingate.archive.trends import choose_trends
from traingate.errors import UserError
from traingate.records.summary import BuildHistory, Onset, Summary, Verdict, worst

MOST_ONSETS = 40


def add_history(summary: Summary, archive: Path) -> None:
    """Sets the summary's `history`, and `news`, `since` and `last_good` on its checks and cases."""
    try:
        builds = list_builds(archive, summary["site"], summary["tier"])
        suites = [SuiteHistory(suite, summary, archive) for suite in summary["suites"]]
    except UserError as error:
        summary["history"] = BuildHistory(
            builds=[], previous="pass", onsets=[], trends=[], problems=[str(error)]
        )
        return
    own = stamp(summary["started"]), safe_name(summary["build"])
    earlier = [build for build in builds if build.started < own[0]]
    problems: list[str] = []
    seen = _follow_back(suites, earlier, problems)
    itself = [build for build in builds if (build.started, build.name) == own]
    judged_before = [cast(Verdict, build.verdict) for build in itself]
    told = _new_failures(read_build(itself[0], problems)) if itself else set()
    summary["history"] = BuildHistory(
        builds=[(unquote(build.name), cast(Verdict, build.verdict)) for build in reversed(seen[:WINDOW])],
        previous=worst(judged_before or ["pass", *(suite.previous for suite in suites if suite.previous)]),
        has_new_failure=bool(_new_failures(summary) - told),
        onsets=list(_onsets(summary, earlier, problems)),
        trends=choose_trends([suite.trends for suite in suites]),
        problems=problems,
    )


def _new_failures(summary: Summary | None) -> set[tuple[str, str, Cell]]:
    return {
        (suite["name"], name, cell(entry["params"]))
        for suite in (summary["suites"] if summary else [])
        for name, entry, _ in outcomes(suite)
        if entry.get("news") == "new"
    }


@reading_many()
def _follow_back(suites: list[SuiteHistory], earlier: list[Build], problems: list[str]) -> list[Build]:
    """Returns the builds that are a part of any suite's history, newest first."""
    seen: dict[Path, Build] = {}
    for position, build in enumerate(earlier):
        if not (following := [suite for suite in suites if suite.wants_more()]):
            break
        if position >= WINDOW and not may_hold(build, (name for suite in following for name in suite.names)):
            continue
        if old := read_build(build, problems):
            for suite in following:
                if (same := same_suite(old, suite.names)) and suite.see(EarlierRun(old, same)):
                    seen[build.judgings[0]] = build
    for suite in suites:
        suite.mark()
    return list(seen.values())


def _onsets(summary: Summary, earlier: list[Build], problems: list[str]) -> Iterator[Onset]:
    ages = {build.name: age for age, build in reversed(list(enumerate(earlier)))}

    @lru_cache(maxsize=4)
    def read(name: str) -> Summary | None:
        age = ages.get(safe_name(name))
        return None if age is None else read_build(earlier[age], problems)

    wanted = {
        (suite["name"], good, entry["since"]): suite
        for suite in summary["suites"]
        for _, entry, outcome in outcomes(suite)
        if outcome != "pass" and (good := entry.get("last_good"))
    }
    for name, good, bad in sorted(wanted, key=lambda key: ages.get(safe_name(key[1]), 0))[:MOST_ONSETS]:
        before, after = read(good), summary if bad == summary["build"] else read(bad)
        if before and after and (suite := same_suite(after, [name, *wanted[name, good, bad]["formerly"]])):
            yield Onset(
                suite=name,
                good=good,
                bad=bad,
                has_commits=len({before["commit"], after["commit"]} - {None}) == 2,
                differences=differences(before, {**after, "suites": [suite]}),
            )
