"""Which failure of a build to follow, and whether a later run shows it."""

from typing import Literal, NamedTuple

from traingate.archive.news import check_outcome
from traingate.errors import UserError
from traingate.records.summary import Params, Shift, Summary, describe
from traingate.report.advice import CASE_AS_CHECK

Outcome = Literal["good", "bad", "skip"]


class Target(NamedTuple):
    suite: str
    check: str | None  # None follows a case that crashed or timed out
    params: Params
    cases: list[str]  # the judged case, then its references
    symptom: str  # the check's verdict or the case's status
    since: str | None
    last_good: str | None
    shift: Shift | None = None

    def __str__(self) -> str:
        where = f" [{describe(self.params)}]" if self.params else ""
        return f"{self.suite}: {self.check or self.symptom}{where}"


def cheapest_failure(build: Summary, suite_name: str | None, check_name: str | None) -> Target:
    """A new failure comes before an old one, and a flaky one last: it would mislead the search."""
    ranked = []
    for suite in build["suites"]:
        cases = {case["id"]: case for case in suite["cases"]}
        failures = [
            (
                c.get("news"),
                Target(
                    suite["name"],
                    c["name"],
                    c["params"],
                    c["cases"],
                    verdict,
                    c.get("since"),
                    c.get("last_good"),
                    c.get("shift"),
                ),
            )
            for c in suite["checks"]
            if (verdict := check_outcome(c)) in ("fail", "error") and (c["verdict"] != "skip" or check_name)
            if c["cases"] and all(cases[i]["status"] == "ok" for i in c["cases"])
        ] + [
            (
                c.get("news"),
                Target(
                    suite["name"],
                    None,
                    c["params"],
                    [c["id"]],
                    c["status"],
                    c.get("since"),
                    c.get("last_good"),
                ),
            )
            for c in suite["cases"]
            if c["status"] in ("crashed", "timeout")
        ]
        for news, target in failures:
            if suite_name in (None, target.suite) and check_name in (None, target.check or CASE_AS_CHECK):
                cost = sum(cases[i]["ranks"] * (cases[i]["seconds"] or 1) for i in target.cases)
                ranked.append(((news == "flaky", news == "still failing", cost), target))
    if not ranked:
        wanted = "".join(f" of {name}" for name in (check_name, suite_name) if name)
        raise UserError(f"the build {build['build']} has no failure{wanted} that the code could have caused")
    return min(ranked, key=lambda entry: entry[0])[1]


def outcome(target: Target, build: Summary) -> tuple[Outcome, str]:
    """Only the same symptom is bad. Another fault, or the cluster's, says nothing about this one."""
    suite = next((suite for suite in build["suites"] if suite["name"] == target.suite), None)
    cases = [case for case in suite["cases"] if case["id"] in target.cases] if suite else []
    if not suite or not build["complete"] or len(cases) < len(target.cases):
        return "skip", build["reason"] or "the suite lacks these cases"
    for case in cases:
        if case["status"] != "ok":
            same = target.check is None and case["status"] == target.symptom
            return "bad" if same else "skip", f"{case['status']}: {case['reason']}"
    if target.check is None:
        return "good", "the case ended well"
    for check in suite["checks"]:
        if (check["name"], check["params"]) == (target.check, target.params):
            verdict = check_outcome(check)
            if verdict == "pass" and "shift" not in check:
                return "good", check["message"]
            if verdict == "pass" and target.shift:  # One run only raises a suspicion, but the level is known.
                value, known = check.get("value") or 0, target.shift
                is_shifted = abs(value - known["after"]) < abs(value - known["before"])
                return "bad" if is_shifted else "skip", check["message"]
            return "bad" if verdict == target.symptom else "skip", check["message"]
    return "skip", f"the suite has no check {target.check}"
