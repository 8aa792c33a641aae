"""Whether a failure is new, still failing, fixed or flaky."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from traingate.records.summary import CaseResult, CheckResult, News, SuiteResult

CASE = ""  # in the place of a check's name
RECENT = 10
FLAKY_TURNS = 3  # Broken once and mended is two turns.
FLAKY_STREAK = 2  # What fails more often than this in a row is simply failing.


def check_outcome(check: CheckResult) -> str:
    return "fail" if check["verdict"] == "skip" and check.get("known") else check["verdict"]


def case_outcome(case: CaseResult) -> str:
    return {"ok": "pass", "skipped": "skip", "lost": "error"}.get(case["status"], "fail")


def outcomes(suite: SuiteResult) -> Iterator[tuple[str, CaseResult | CheckResult, str]]:
    """Each case and check, with its name and outcome. A check that a crash left unjudged is a gap."""
    unfinished = {case["id"] for case in suite["cases"] if case["status"] not in ("ok", "skipped")}
    for case in suite["cases"]:
        yield CASE, case, case_outcome(case)
    for check in suite["checks"]:
        blocked = check["verdict"] == "error" and not unfinished.isdisjoint(check["cases"])
        yield check["name"], check, "skip" if blocked else check_outcome(check)


class Sighting(NamedTuple):
    outcome: str
    commit: str | None


@dataclass(slots=True)
class Course:
    """One check or case, followed back through the builds, newest first."""

    outcome: str  # today's: pass, fail or error
    since: str
    commit: str | None
    last_good: str | None = None
    recent: list[Sighting] = field(default_factory=list)
    in_streak: bool = True
    accepted: bool = False  # An accepted change was no chance turn, so flakiness is not sought beyond it.

    def see(self, sighting: Sighting, build: str) -> None:
        # A build that could not judge it says nothing about when a measured failure began.
        if sighting.outcome == "error" and self.outcome == "fail":
            return
        if len(self.recent) < RECENT - 1 and not self.accepted:
            self.recent.append(sighting)
        if self.in_streak and sighting.outcome == "pass":
            self.in_streak, self.last_good = False, build
        elif self.in_streak:
            self.since = build

    def news(self) -> News | None:
        last = self.recent[0].outcome if self.recent else "pass"
        if self.outcome == last == "pass":
            return None
        if "error" not in (self.outcome, last) and self._is_flaky():
            return "flaky"
        if self.outcome == "pass":
            return "fixed"
        return "new" if last == "pass" else "still failing"

    def _is_flaky(self) -> bool:
        sightings = [Sighting(self.outcome, self.commit), *self.recent]
        judged = [one for one in sightings if one.outcome != "error"]
        if all(one.outcome == "fail" for one in judged[: FLAKY_STREAK + 1]):
            return False
        turns = [(a.commit, b.commit) for a, b in pairwise(judged) if a.outcome != b.outcome]
        # Where each turn came with a new commit, a second regression after a fix is the likelier story.
        explained = all(one and other and one != other for one, other in turns)
        return len(turns) >= FLAKY_TURNS + 2 * explained
