"""A suite's verdicts, gathered by case and by the name of the check."""

from collections import defaultdict
from dataclasses import dataclass, field

from traingate.records.summary import CaseResult, CheckResult, SuiteResult
from traingate.report.findings import GRAVITY, STATES, TROUBLE, cases_by_id, check_state, judged_cases


@dataclass(slots=True)
class CaseView:
    case: CaseResult
    anchor: str
    state: str  # the case's own status, or else the gravest state of its checks
    checks: list[tuple[str, CheckResult]] = field(default_factory=list)  # with their states
    used: float | None = None  # the largest share of a tolerance, among the checks in that state
    is_reference: bool = False
    is_new: bool = False

    @property
    def words(self) -> str:
        return "reference" if self.state == "ok" and self.is_reference else STATES[self.state]

    @property
    def needs_attention(self) -> bool:
        return self.state in TROUBLE or self.state == "known"

    @property
    def marks(self) -> str:
        """The news of it and its checks, for the filter."""
        results = [self.case, *(check for _, check in self.checks)]
        return " ".join(dict.fromkeys(result["news"] for result in results if "news" in result))


@dataclass(frozen=True, slots=True)
class CheckTotal:
    """All of a suite's checks of one name."""

    name: str  # its title, if it has one
    counts: list[tuple[str, int]]  # of the gravest state, and of each other that is no pass
    planned: int
    used: float | None
    message: str  # of the one that used most


def total_checks(suite: SuiteResult) -> list[CheckTotal]:
    cases = cases_by_id(suite)
    named: dict[str, dict[str, list[CheckResult]]] = defaultdict(lambda: defaultdict(list))
    for check in suite["checks"]:
        state = check_state(check, cases)
        named[check["name"]]["error" if state == "blocked" else state].append(check)
    totals = []
    for name, by_state in named.items():
        state = min(by_state, key=GRAVITY.__getitem__)
        worst = max(by_state[state], key=lambda check: check.get("used") or 0)
        planned = sum(map(len, by_state.values()))
        shown = sorted({state, *by_state.keys() - {"pass"}}, key=GRAVITY.__getitem__)
        counts = [(one, len(by_state[one])) for one in shown]
        totals.append(
            CheckTotal(worst.get("title") or name, counts, planned, worst.get("used"), worst["message"])
        )
    return sorted(totals, key=lambda total: GRAVITY[total.counts[0][0]])


def judge_cases(suite: SuiteResult, prefix: str) -> dict[str, CaseView]:
    cases = cases_by_id(suite)
    outcomes = {
        name: CaseView(case, f"{prefix}c{place}", case["status"])
        for place, (name, case) in enumerate(cases.items())
    }
    for check in suite["checks"]:
        state = check_state(check, cases)
        judged = len(judged_cases(check))
        for place, name in enumerate(check["cases"]):
            if name in outcomes and place < judged:
                outcomes[name].checks.append((state, check))
            elif name in outcomes:
                outcomes[name].is_reference = True
    for outcome in outcomes.values():
        _settle(outcome)
    return outcomes


def _settle(outcome: CaseView) -> None:
    outcome.checks.sort(key=lambda pair: (GRAVITY[pair[0]], "effect_of" in pair[1]))
    if outcome.state == "ok" and outcome.checks and outcome.checks[0][0] != "skip":
        outcome.state = outcome.checks[0][0]
    deciding = [check for state, check in outcome.checks if state == outcome.state]
    outcome.used = max((used for check in deciding if (used := check.get("used")) is not None), default=None)
    outcome.is_new = outcome.case.get("news") == "new" or any(c.get("news") == "new" for c in deciding)
