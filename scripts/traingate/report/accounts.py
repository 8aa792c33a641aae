"""An incident in words. The page, the terminal and summary.md all print these."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from traingate.checks.diagnosis import diagnose
from traingate.records.summary import CheckResult, Onset, Summary
from traingate.report.advice import NextStep, investigations, likely_cause, onset_of, what_changed
from traingate.report.findings import STATES, Problem
from traingate.report.incidents import Incident
from traingate.report.scopes import whereabouts
from traingate.report.words import BuildName, Phrase, clip, counted, some

_MOST_EFFECTS = 8


@dataclass(frozen=True, slots=True)
class Account:
    incident: Incident
    title: str
    date: Phrase
    examples: list[tuple[Problem, str]]  # each finding, with what the title leaves to say of it
    facts: list[tuple[str, str]]  # labels and texts
    steps: list[NextStep]
    onset: Onset | None

    @property
    def state(self) -> str:
        return self.incident.first.state

    @property
    def log(self) -> str:
        """Its end, unless a check has said more than a log can."""
        first = self.incident.first
        is_useful = not first.details and not {"phase", "title", "trend"} & first.result.keys()
        return (
            first.case["log_tail"].strip("\n") if first.case and is_useful and self.state != "known" else ""
        )


def account_of(summary: Summary, incident: Incident, is_detailed: bool = True) -> Account:
    title = title_of(incident)
    return Account(
        incident=incident,
        title=title,
        date=date_of(incident),
        examples=[(finding, _left_to_say(finding, title, incident)) for finding in incident.findings],
        facts=[(label, text) for label, text in _facts(summary, incident) if text] if is_detailed else [],
        steps=list(investigations(summary, incident)),
        onset=onset_of(summary, incident),
    )


def title_of(incident: Incident) -> str:
    first, count = incident.first, len(incident.findings)
    if _speaks_for_itself(first) and first.state != "known":
        return first.message
    if first.check:
        planned = sum(check["name"] == first.name for check in first.suite["checks"])
        label = f"{first.suite['name']}/{first.name}"
        if first.state == "known":
            return f"{label}: {counted(count, 'known failure')} in {counted(planned, 'check')}"
        return f"{label}: {count:,} of {counted(planned, 'check')} {STATES[first.state]}"
    suites = {finding.suite["name"]: finding.suite for finding in incident.findings}
    planned = sum(len(suite["cases"]) for suite in suites.values())
    endings = " or ".join(dict.fromkeys(STATES[finding.state] for finding in incident.findings))
    title = f"{some(list(suites))}: {count:,} of {counted(planned, 'case')} {endings}"
    if incident.node:
        return f"{title} on {some(incident.node.nodes)}"
    return f"{title}: {clip(first.error, 160)}" if first.error else title


def date_of(incident: Incident) -> Phrase:
    result, check = incident.first.result, incident.first.check
    if incident.news == "flaky":
        return ("flaky",)
    if not incident.news:
        return ()
    since, good = result.get("since", ""), result.get("last_good")
    date: Phrase = ("new",) if incident.news == "new" else ("still failing since ", BuildName(since))
    if check and (trend := check.get("trend")):
        first = trend["changes"][0]["index"]
        if trend["builds"][first - 1] == good and trend["builds"][first] != since:
            date += (", began in ", BuildName(trend["builds"][first]))
    return (*date, ", last good ", BuildName(good)) if good else date


def place_of(finding: Problem, incident: Incident) -> str:
    """Its case, and its suite too where the title does not say which."""
    several = finding.suite is not incident.first.suite or finding.suite is not incident.findings[-1].suite
    suite = finding.suite["name"] if several or _speaks_for_itself(finding) else ""
    return " ".join(filter(None, (suite, finding.where)))


def _speaks_for_itself(finding: Problem) -> bool:
    """A located fault, a result of the probe's rules, or the account of a hang."""
    return finding.check is not None and bool({"phase", "title"} & finding.check.keys() or finding.details)


def _left_to_say(finding: Problem, title: str, incident: Incident) -> str:
    if finding.message == title:
        return ""
    return f"{finding.message}: {finding.error}" if incident.node and finding.error else finding.message


def _facts(summary: Summary, incident: Incident) -> Iterator[tuple[str, str]]:
    yield "What changed", what_changed(summary, incident)
    first = incident.first
    if check := first.check:
        yield "Known failure", "" if check.get("known", "") in check["message"] else check["known"]
        yield "Failed check" if first.state == "fail" else "Check", check.get("title", "")
        yield from whereabouts(check)
        tensors = check.get("tensors", [])
        yield "Tensors", "" if all(name in first.message for name in tensors) else some(tensors, 6)
    effects = [
        *(("Effect", text) for text in (check.get("effects", []) if check else [])),
        *_effects(incident),
    ]
    yield from effects[:_MOST_EFFECTS]
    if rest := effects[_MOST_EFFECTS:]:
        yield rest[0][0], f"and {len(rest):,} more in summary.json"
    if check:
        yield "What to look at", check.get("advice", "")
        yield (
            "Hint (a guess)",
            next((f.check["hint"] for f in (first, *incident.effects) if f.check and "hint" in f.check), ""),
        )
    if first.state != "known":
        yield "Pattern", _pattern(incident)
        yield "Code or cluster", likely_cause(summary, incident)


def _effects(incident: Incident) -> Iterator[tuple[str, str]]:
    counts = Counter(finding.name for finding in incident.effects)
    for finding in incident.effects:
        if count := counts.pop(finding.name, 0):
            subject = (
                f"{finding.title} ({counted(count, 'check')})" if finding.check else counted(count, "case")
            )
            state = f"not judged ({finding.title}): " if finding.state == "error" else ""
            is_sure = not finding.check or "effect_of" in finding.check
            what = state if _speaks_for_itself(finding) else f"{subject} {STATES[finding.state]}: "
            yield "Effect" if is_sure else "In the same cases", what + finding.message
    if names := list(dict.fromkeys(finding.title for finding in incident.unjudged)):
        yield "Effect", f"{counted(len(incident.unjudged), 'check')} not judged: {some(names)}"


def _pattern(incident: Incident) -> str:
    """Among its own failures and what passed: other incidents would blur it."""
    suite, name = incident.first.suite, incident.first.name
    own = [finding for finding in incident.findings if finding.suite is suite and finding.case]
    if incident.node or len(own) < max(2, len(incident.findings)):
        return ""
    if not name:
        cases = [case for case in suite["cases"] if case["status"] == "ok"]
        return diagnose(suite["axes"], cases + [finding.case for finding in own if finding.case], [])[1]
    checks: list[CheckResult] = [finding.check for finding in own if finding.check]
    checks += [check for check in suite["checks"] if (check["name"], check["verdict"]) == (name, "pass")]
    involved = {case for check in checks for case in check["cases"]}
    return diagnose(suite["axes"], [case for case in suite["cases"] if case["id"] in involved], checks)[1]
