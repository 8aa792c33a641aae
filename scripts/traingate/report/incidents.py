"""What went wrong in a build, gathered by cause and ordered by what to read first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from traingate.records.summary import NOT_RUN, Summary
from traingate.report.crashes import without_numbers
from traingate.report.findings import GRAVITY, UNFINISHED, Problem, explains, findings_of, judged_cases
from traingate.report.nodes import Suspect, suspect_node


@dataclass(slots=True, eq=False)
class Incident:
    findings: list[Problem]  # of one check, or of cases that ended alike; the most telling first
    node: Suspect | None = None
    effects: list[Problem] = field(default_factory=list)  # what else went wrong with them
    unjudged: list[Problem] = field(default_factory=list)  # checks that needed its cases

    @property
    def first(self) -> Problem:
        return self.findings[0]

    @property
    def news(self) -> str:
        return self.first.result.get("news", "")


def find_incidents(summary: Summary) -> list[Incident]:
    """New ones first, then by when they began, the latest first. Known failures come last."""
    findings = [finding for suite in summary["suites"] for finding in findings_of(suite)]
    measured = [finding for finding in findings if finding.check and finding.state != "blocked"]
    explaining = {
        id(f.case): f for f in reversed(measured) if f.check and f.case and explains(f.check, f.case)
    }
    unfinished = [f for f in findings if f.state in UNFINISHED and id(f.case) not in explaining]
    crash = next((finding for finding in unfinished if finding.state == "crashed"), None)
    given_up = {id(f.case): crash for f in unfinished if crash and f.message.startswith(NOT_RUN)}
    unfinished = [finding for finding in unfinished if id(finding.case) not in given_up]
    incidents = [*_of_cases(unfinished), *_of_checks(measured)]

    homes = {finding: one for one in incidents for finding in (*one.findings, *one.effects, *one.unjudged)}
    causes = {id(finding.case): finding for finding in unfinished} | explaining | given_up
    by_case = {case: homes[finding] for case, finding in causes.items()}
    for finding in findings:
        if finding.state == "blocked":
            by_case[id(finding.case)].unjudged.append(finding)
        elif finding not in homes:
            by_case[id(finding.case)].effects.append(finding)

    builds = [build for build, _ in summary["history"]["builds"]] if "history" in summary else []
    places = {build: place for place, build in enumerate([*builds, summary["build"]])}

    def urgency(incident: Incident) -> tuple[bool, bool, bool, int, int]:
        state, since = incident.first.state, incident.first.result.get("since", summary["build"])
        is_old = incident.news not in ("new", "")
        return state == "known", is_old, incident.news == "flaky", -places.get(since, -1), GRAVITY[state]

    return sorted(incidents, key=urgency)


def _of_cases(findings: list[Problem]) -> Iterator[Incident]:
    """One error can crash the cases of many suites, and one node can end cases in many ways."""
    if on_node := _on_one_node(findings):
        yield on_node
        return
    for alike in _grouped(findings, lambda f: (f.state, without_numbers(f.error or f.message))):
        yield from _by_node_or_date(alike)


def _of_checks(findings: list[Problem]) -> Iterator[Incident]:
    def subject(finding: Problem) -> Hashable:
        return id(finding.suite), finding.name, finding.state, finding.result.get("phase")

    causes: dict[int, list[tuple[Incident, set[str]]]] = defaultdict(list)
    for alike in _grouped(findings, subject):
        alike.sort(key=lambda finding: -((finding.check and finding.check.get("used")) or 0))
        for incident in _by_node_or_date(alike):
            cases = {case for finding in incident.findings for case in finding.cases}
            earlier = causes[id(incident.first.suite)]
            cause = next((one for one, own in earlier if cases <= own and _is_effect(incident, one)), None)
            if cause and cases and _has_same_obstacle(incident, cause):
                cause.unjudged += incident.findings
            elif cause and cases:
                cause.effects += incident.findings
            else:
                earlier.append((incident, cases))
                yield incident


def _is_effect(incident: Incident, cause: Incident) -> bool:
    """Of two incidents in the same cases. Unless a check says so itself, they must have begun together."""
    one, other = incident.first, cause.first
    if _has_same_obstacle(incident, cause):
        return True
    if "effect_of" in one.result or "phase" in one.result:
        return one.result.get("effect_of") in {finding.name for finding in (other, *cause.effects)}
    if "against" in one.result or "against" in other.result:  # Each needs its own plot, or its own `accept`.
        return False
    return one.state == other.state == "fail" and _date(one) == _date(other)


def _has_same_obstacle(incident: Incident, cause: Incident) -> bool:
    told = {(finding.state, finding.message) for finding in cause.findings}
    return all(
        finding.state == "error" and ("error", finding.message) in told for finding in incident.findings
    )


def _by_node_or_date(findings: list[Problem]) -> list[Incident]:
    on_node = _on_one_node(findings)
    return [on_node] if on_node else [Incident(alike) for alike in _grouped(findings, _date)]


def _date(finding: Problem) -> Hashable:
    """The last good build, where there is one: a small change is confirmed sooner in some cases."""
    result = finding.result
    return "flaky" if result.get("news") == "flaky" else result.get("last_good") or result.get("since")


def _on_one_node(findings: list[Problem]) -> Incident | None:
    if len(findings) < 2 or findings[0].state == "known":
        return None
    bad, good = [], []
    for own in _grouped(findings, lambda finding: id(finding.suite)):
        suite, name = own[0].suite, own[0].name
        blamed = {case for finding in own for case in finding.cases}
        passes = (check for check in suite["checks"] if (check["name"], check["verdict"]) == (name, "pass"))
        passed = {case for check in passes for case in judged_cases(check)}
        for case in suite["cases"]:
            if case["id"] in blamed:
                bad.append((suite["name"], case))
            elif case["id"] in passed if name else case["status"] == "ok":
                good.append((suite["name"], case))
    node = suspect_node(bad, good)
    return Incident(sorted(findings, key=lambda f: f.result.get("news") != "new"), node) if node else None


def _grouped(findings: Iterable[Problem], key: Callable[[Problem], Hashable]) -> list[list[Problem]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[key(finding)].append(finding)
    return list(groups.values())
