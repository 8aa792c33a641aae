"""The only way from a check to a verdict. No kind can pass on flawed evidence, or on none."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from traingate import plugins
from traingate.checks.check import Check, Outcomes
from traingate.checks.evidence import Evidence
from traingate.checks.outcome import CannotJudge, FlawKind, Outcome, combine
from traingate.checks.soundness import Flaw
from traingate.errors import UserError
from traingate.records.summary import CheckResult, Params, describe


def judge(check: Check, cases: list[Evidence]) -> list[Outcome]:
    """At least one outcome, and only one unless the kind gives several."""
    if any(case.flaws for case in cases):
        return _explained(check, cases)
    if why := check.why_it_cannot_fail():
        return [CannotJudge(why).outcome()]
    for case in cases:
        case.was_read = False
    outcomes = _outcomes(check, check.judge, cases) or [CannotJudge("nothing was compared").outcome()]
    if any(outcome.verdict == "pass" for outcome in outcomes) and not all(case.was_read for case in cases):
        return [CannotJudge("the check read nothing of the run, so it cannot pass").outcome()]
    for outcome in outcomes:
        if outcome.verdict == "skip" and not check.may_skip():
            outcome.verdict = "error"
    return outcomes


def flawed(case: Evidence, metric: str | None = None, *, which: bool = False) -> Outcome:
    """NaN fails the checks of its own metric. Any other flaw leaves a check unjudged."""
    flaw = case.flaws[0]
    if flaw.kind == "nan":
        flaw = next((own for own in case.flaws if own.metric == metric), flaw)
    fails = flaw.kind == "nan" and metric in (None, flaw.metric)
    return Outcome(
        "fail" if fails else "error",
        _worded(flaw, describe(case.params) if which else ""),
        flaw.step if fails else None,
        flaws=frozenset(own.kind for own in case.flaws),
    )


def _worded(flaw: Flaw, which: str) -> str:
    if flaw.kind == "unfinished":
        return " ".join(filter(None, ["the case", which, flaw.message]))
    return f"{which}: {flaw.message}" if which else flaw.message


def _explained(check: Check, cases: list[Evidence]) -> list[Outcome]:
    metric = check.metric_named() or ("" if check.traits.counts else None)
    causes = [flawed(case, metric, which=len(cases) > 1) for case in cases if case.flaws]
    flaws = frozenset(kind for cause in causes for kind in cause.flaws)
    cause = replace(causes[0], flaws=flaws)
    kept = ("fail", "error") if check.traits.several else ("fail",)
    found = [outcome for outcome in _outcomes(check, check.explain, cases) if outcome.verdict in kept]
    for outcome in found:
        outcome.flaws |= flaws
    if found and not (cause.verdict == "fail" and cause.first_step == found[0].first_step):
        found[0].message += f"; {cause.message}" if cause.message not in found[0].message else ""
    return found or [cause]


def _outcomes(check: Check, method: Callable[..., Outcomes], cases: list[Evidence]) -> list[Outcome]:
    try:
        given = method(*cases)
        outcomes = [given] if isinstance(given, Outcome | bool) else list(given or ())
        if not all(isinstance(outcome, Outcome) for outcome in outcomes):
            raise CannotJudge(f"the kind {check.kind} should return or yield `self.result(passed, message)`")
        return outcomes if check.traits.several or not outcomes else [combine(outcomes)]
    except CannotJudge as error:
        return [error.outcome()]
    except (Exception, SystemExit) as error:
        is_explained = isinstance(error, UserError | OSError | OverflowError)
        cause = str(error) if is_explained else f"the kind {check.kind}: {type(error).__name__}: {error}"
        return [CannotJudge(plugins.blame(error) or cause).outcome()]


def apply_known_failures(
    check: CheckResult,
    flaws: frozenset[FlawKind],
    values: Params,
    known_failures: Iterable[Mapping[str, Any]],
    today: date,
) -> None:
    """A known failure does not fail the build until it expires, and never passes.

    `flaws` are those of the evidence behind the verdict. An entry covers only those that it lists.
    """
    fitting = [
        known
        for known in known_failures
        if known["check"] == check["name"]
        and all(name in values and values[name] in wanted for name, wanted in known["where"].items())
    ]
    is_unexplained = check["verdict"] == "error" and not flaws
    if not fitting or check["verdict"] == "skip" or is_unexplained or not flaws <= {"nan", "missing"}:
        return
    if not (fitting := [known for known in fitting if flaws <= set(known.get("covers", ()))]):
        check["message"] += f"; its entry as a known failure lacks `covers: [{', '.join(sorted(flaws))}]`"
        return
    known = max(fitting, key=lambda entry: entry["expires"])
    note = f"{known['reason']} (until {known['expires']})"
    if check["verdict"] == "pass":
        check["known"] = note
        check.setdefault("warnings", []).append(f"this known failure now passes; remove its entry: {note}")
    elif today > date.fromisoformat(known["expires"]):
        check["message"] += f"; its entry as a known failure has expired: {note}"
    else:
        check["known"], check["verdict"] = note, "skip"
        check["message"] = f"known failure, {note}: {check['message']}"
