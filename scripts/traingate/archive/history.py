"""What the archive says about this build."""

from itertools import islice
from pathlib import Path
from typing import cast
from urllib.parse import unquote

from traingate.archive.differences import differences
from traingate.archive.layout import Build, list_builds, safe_name, stamp
from traingate.archive.matching import cell, one_sided, stands_for
from traingate.archive.reading import WINDOW, builds_before, may_hold, read_build, same_suite
from traingate.archive.suite_history import SuiteHistory
from traingate.archive.trends import choose_trends
from traingate.errors import UserError
from traingate.records.summary import CaseResult, History, SuiteResult, Summary, Verdict, worst


def add_history(summary: Summary, archive: Path) -> None:
    """Sets the summary's `history`, and `news` and `since` on its checks and cases."""
    try:
        _add_history(summary, archive)
    except UserError as error:
        summary["history"] = History(
            builds=[],
            previous="pass",
            last_good=None,
            last_good_commit=None,
            differences=[],
            trends=[],
            problems=[str(error)],
        )


def _add_history(summary: Summary, archive: Path) -> None:
    earlier = builds_before(archive, summary["site"], summary["tier"], summary["started"])
    problems: list[str] = []
    suites = [SuiteHistory(suite, summary, archive) for suite in summary["suites"]]
    seen: dict[Path, Build] = {}
    for position, build in enumerate(earlier):
        if not (following := [suite for suite in suites if suite.wants_more()]):
            break
        if position >= WINDOW and not may_hold(build, (name for suite in following for name in suite.names)):
            continue
        if old := read_build(build, problems):
            for suite in following:
                if (same := same_suite(old, suite.names)) and suite.see(same, old, build.started):
                    seen[build.judgings[0]] = build
    for suite in suites:
        suite.mark()
    good = _last_good(summary, earlier, problems)
    summary["history"] = History(
        builds=[(unquote(b.name), cast(Verdict, b.verdict)) for b in reversed([*seen.values()][:WINDOW])],
        previous=_previous(summary, archive, suites),
        last_good=good["build"] if good else None,
        last_good_commit=good["commit"] if good else None,
        differences=differences(good, summary) if good else [],
        trends=choose_trends([suite.trends for suite in suites]),
        problems=problems,
    )


def _previous(summary: Summary, archive: Path, suites: list[SuiteHistory]) -> Verdict:
    own = stamp(summary["started"]), safe_name(summary["build"])
    for build in list_builds(archive, summary["site"], summary["tier"]):
        if (build.started, build.name) == own:
            return cast(Verdict, build.verdict)
    return worst(["pass", *(suite.previous for suite in suites if suite.previous)])


def _last_good(summary: Summary, earlier: list[Build], problems: list[str]) -> Summary | None:
    """The latest build that passed, with every suite that fails now; failing that, with most of them."""
    failing = [suite for suite in summary["suites"] if _failed(suite)]
    wanted = failing or [suite for suite in summary["suites"] if suite["verdict"] != "skip"]
    names = [name for suite in wanted for name in (suite["name"], *suite["formerly"])]
    passed = (build for build in earlier if build.verdict == "pass" and may_hold(build, names))
    best, most = None, 0
    for old in filter(None, (read_build(build, problems) for build in islice(passed, WINDOW))):
        pairs = [(same_suite(old, [s["name"], *s["formerly"]]), s) for s in wanted]
        shared = [(same, suite) for same, suite in pairs if same and stands_for(same, suite)]
        score = sum(1 + _ran_a_failure(*pair) for pair in shared) if old["verdict"] == "pass" else 0
        if score > most:
            best, most = old, score
        if shared and most >= (2 * len(failing) or 1):
            break
    return best


def _failed(suite: SuiteResult) -> list[CaseResult]:
    blamed = {i for c in suite["checks"] if c["verdict"] in ("fail", "error") for i in c["cases"][:1]}
    return [c for c in suite["cases"] if c["id"] in blamed or c["status"] not in ("ok", "skipped")]


def _ran_a_failure(earlier: SuiteResult, suite: SuiteResult) -> bool:
    implied = one_sided(earlier["axes"], suite["axes"])
    ran = {cell(case["params"]) - implied for case in earlier["cases"] if case["status"] == "ok"}
    return any(cell(case["params"]) - implied in ran for case in _failed(suite))
