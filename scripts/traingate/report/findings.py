"""The states of checks and cases, and those that did not pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from traingate.records.summary import CaseResult, CheckResult, SuiteResult, describe
from traingate.report.crashes import last_error

# Gravest first. "blocked" is a check whose case did not finish.
STATES = {
    "fail": "failed",
    "crashed": "crashed",
    "timeout": "timed out",
    "error": "not judged",
    "lost": "lost",
    "blocked": "not judged",
    "known": "known failure",
    "pass": "passed",
    "ok": "ran",
    "skip": "skipped",
    "skipped": "skipped",
}
GRAVITY = {state: place for place, state in enumerate(STATES)}
UNFINISHED = ("crashed", "timeout", "lost")
TROUBLE = ("fail", "error", "blocked", *UNFINISHED)
_LONGEST_COMMAND = 4000


@dataclass(frozen=True, slots=True, eq=False)
class Problem:
    """A check or a case that did not pass."""

    suite: SuiteResult
    state: str
    result: CheckResult | CaseResult
    check: CheckResult | None
    case: CaseResult | None  # the one whose log explains it
    message: str  # one line
    details: str  # further lines, such as the stacks of a hang

    @property
    def name(self) -> str:
        return self.check["name"] if self.check else ""

    @property
    def title(self) -> str:
        return self.check.get("title") or self.name if self.check else ""

    @property
    def where(self) -> str:
        return describe(self.result["params"])

    @property
    def cases(self) -> list[str]:
        """The ids of those that are to blame."""
        return judged_cases(self.check) if self.check else [self.case["id"]] if self.case else []

    @property
    def rerun(self) -> str:
        """Empty where it names so many cases that nobody would copy it."""
        command = self.result.get("rerun", "")
        return command if len(command) <= _LONGEST_COMMAND else ""

    @property
    def error(self) -> str:
        """What a crashed case's log gives as the cause."""
        return last_error(self.case["log_tail"]) if self.case and self.state == "crashed" else ""


def findings_of(suite: SuiteResult) -> Iterator[Problem]:
    cases = cases_by_id(suite)
    for case in suite["cases"]:
        if case["status"] in UNFINISHED:
            message, _, details = case["reason"].partition("\n")
            yield Problem(suite, case["status"], case, None, case, message, details)
    for check in suite["checks"]:
        state = check_state(check, cases)
        if state in TROUBLE or state == "known":
            witness = _unfinished_case(check, cases) or cases.get(next(iter(check["cases"]), ""))
            message, _, details = located(check).partition("\n")
            yield Problem(suite, state, check, check, witness, message, details)


def located(check: CheckResult) -> str:
    """Its message, after the place in training where the fault was found, if that is known."""
    if "phase" not in check:
        return check["message"]
    update = "" if check["first_step"] is None else f"update {check['first_step']}, "
    place = f"{update}{check['phase']}: "
    return place + check["message"].removeprefix(place)


def judged_cases(check: CheckResult) -> list[str]:
    return check["cases"] if check.get("symmetric") else check["cases"][:1]


def check_state(check: CheckResult, cases: Mapping[str, CaseResult]) -> str:
    if check["verdict"] == "skip" and check.get("known"):
        return "known"
    if check["verdict"] == "error" and (case := _unfinished_case(check, cases)):
        return "error" if explains(check, case) else "blocked"
    return check["verdict"]


def explains(check: CheckResult, case: CaseResult) -> bool:
    """Whether the check says why the case did not finish, as one with the stacks of a hang does."""
    says_more = "\n" in check["message"] and "\n" not in case["reason"]
    return case["status"] in UNFINISHED and (says_more or "phase" in check or "advice" in check)


def log_of(case: CaseResult) -> str:
    return case.get("failed_log") or next(iter(case["logs"]), "")


def retries(case: CaseResult) -> list[str]:
    """The attempts that went wrong. One that ended well was only trained again by a resumed build."""
    return [end for end in case["earlier"] if end != "ok"]


def warnings_of(check: CheckResult) -> list[str]:
    """Less the one about a known failure that passes, which every output points out by itself."""
    known = check.get("known") if check["verdict"] == "pass" else None
    return [warning for warning in check.get("warnings", ()) if not (known and known in warning)]


def suite_state(suite: SuiteResult, counts: Counter[str]) -> str:
    if suite["verdict"] == "error":
        return next((state for state in UNFINISHED if counts[state]), "error")
    return "known" if counts["known"] and suite["verdict"] != "fail" else suite["verdict"]


def cases_by_id(suite: SuiteResult) -> dict[str, CaseResult]:
    return {case["id"]: case for case in suite["cases"]}


def count_states(suites: Iterable[SuiteResult]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for suite in suites:
        cases = cases_by_id(suite)
        counts.update(case["status"] for case in suite["cases"])
        counts.update(check_state(check, cases) for check in suite["checks"])
    return counts


def _unfinished_case(check: CheckResult, cases: Mapping[str, CaseResult]) -> CaseResult | None:
    for name in check["cases"]:
        if name in cases and cases[name]["status"] in UNFINISHED:
            return cases[name]
    return None
