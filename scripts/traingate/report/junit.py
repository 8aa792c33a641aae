"""junit.xml: a test for each planned check and each case."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from traingate.records.summary import CaseResult, CheckResult, Params, Scope, SuiteResult, Summary, describe
from traingate.report.crashes import last_error
from traingate.report.findings import STATES, UNFINISHED, cases_by_id, located, warnings_of
from traingate.report.overview import build_state, explanation
from traingate.report.scopes import own_scopes, scope_lines, whereabouts
from traingate.report.words import last_lines, one_line, printable

_TAGS = {"fail": "failure", "error": "error", "skip": "skipped", "pass": ""}
_LOG_CHARACTERS = 2_000_000  # for all tails together: CI servers hold the file in memory


@dataclass(slots=True)
class _Test:
    name: str
    tag: str  # failure, error, skipped, or empty for a pass
    kind: str
    message: str
    details: str = ""
    log: str = ""
    seconds: float = 0


def junit_xml(summary: Summary) -> str:
    suites = [(suite["name"], list(_tests(suite))) for suite in summary["suites"]]
    if build_state(summary["verdict"], summary["complete"]) != "pass":
        reason = explanation(summary)
        if reason or not any(test.tag in ("failure", "error") for _, tests in suites for test in tests):
            suites.append(
                ("traingate", [_Test("build", "error", "build", reason or "The build did not pass.")])
            )
    return _document(suites, {"timestamp": summary["started"][:19]})


def startup_failure_xml(message: str) -> str:
    return _document([("traingate", [_Test("build", "error", "startup", message, message)])], {})


def _tests(suite: SuiteResult) -> Iterator[_Test]:
    cases = cases_by_id(suite)
    checks = zip(suite["checks"], own_scopes(suite), strict=True)
    tests = [*map(_case_test, suite["cases"]), *(_check_test(check, scope, cases) for check, scope in checks)]
    if tests and suite["not_covered"]:
        tests[0].details += "".join(f"\nNot covered: {gap}" for gap in suite["not_covered"])
    yield from tests
    unexplained = suite["verdict"] in ("fail", "error") and all(t.tag in ("", "skipped") for t in tests)
    if unexplained or not tests:
        yield _Test("suite", _TAGS[suite["verdict"]], "suite", suite["reason"])


def _case_test(case: CaseResult) -> _Test:
    test = _Test(
        _name("run", case["params"]), "", case["status"], case["reason"], seconds=case["seconds"] or 0
    )
    lines = [f"Earlier attempt: {end}" for end in case["earlier"]]
    lines += [f"Warning: {warning}" for warning in case.get("warnings", ())]
    if case["status"] in UNFINISHED:
        test.tag, test.log = "error", case["log_tail"]
        test.message = f"{STATES[case['status']]}: {case['reason']}"
        if case["status"] == "crashed" and (error := last_error(case["log_tail"])):
            test.message += f": {error}"
        lines = [test.message, *lines, *_labelled(case), f"Folder: {case['folder']}"]
    elif case["status"] == "skipped":
        test.tag = "skipped"
    test.details = "\n".join(lines)
    return test


def _check_test(check: CheckResult, scope: Scope | None, cases: Mapping[str, CaseResult]) -> _Test:
    test = _Test(
        _name(check["name"], check["params"]), _TAGS[check["verdict"]], check["kind"], located(check)
    )
    if check["verdict"] == "error":
        test.message = f"{STATES['error']}: {test.message}"
    lines = [test.message, *(f"{label}: {text}" for label, text in whereabouts(check))]
    lines += [f"Effect: {effect}" for effect in check.get("effects", ())]
    lines += [f"Tensors: {', '.join(check['tensors'])}"] if check.get("tensors") else []
    lines += [f"Warning: {warning}" for warning in warnings_of(check)]
    if known := check.get("known"):
        if check["verdict"] == "skip" and known not in test.message:
            test.message = f"Known failure ({known}): {check['message']}"
        lines.append(
            f"{'Now passes, though a known' if check['verdict'] == 'pass' else 'Known'} failure: {known}"
        )
    if check["verdict"] == "fail" and check["cases"] and check["cases"][0] in cases:
        test.log = cases[check["cases"][0]]["log_tail"]
    lines += _labelled(check)
    lines += [f"{label}: {text}" for label, text in (scope_lines(scope) if scope else ())]
    test.details = "\n".join(lines)
    return test


def _labelled(result: Mapping[str, object]) -> list[str]:
    labels = {
        "title": "Check",
        "effect_of": "An effect of",
        "news": "History",
        "since": "Since",
        "last_good": "Last good build",
    }
    if "effect_of" not in result:  # An effect's own advice would point away from the cause.
        labels |= {"advice": "What to look at", "hint": "Hint (a guess)"}
    labels["rerun"] = "Rerun"
    return [f"{label}: {result[key]}" for key, label in labels.items() if result.get(key)]


def _name(name: str, params: Params) -> str:
    # Sorted, so that reordering a matrix does not cut a test off from its past on the CI server.
    return f"{name} [{describe(dict(sorted(params.items())))}]" if params else name


def _document(suites: list[tuple[str, list[_Test]]], stamp: dict[str, str]) -> str:
    root = Element("testsuites", _totals([t for _, tests in suites for t in tests]), name="traingate")
    del root.attrib["skipped"]  # Jenkins's schema, junit-10.xsd, allows it only on a suite.
    seen: Counter[tuple[str, str]] = Counter()
    room = _LOG_CHARACTERS
    for suite, tests in suites:
        parent = SubElement(root, "testsuite", {"name": printable(suite), **_totals(tests), **stamp})
        for test in tests:
            key = (one_line(suite), one_line(test.name, 1000))
            seen[key] += 1
            name = key[1] if seen[key] == 1 else f"{key[1]} #{seen[key]}"
            element = SubElement(parent, "testcase", classname=key[0], name=name, time=f"{test.seconds:.3f}")
            log = f"\n\nEnd of the log:\n{last_lines(test.log, 30)}" if test.log and room > 0 else ""
            room -= len(log)
            _add_outcome(element, test, printable(test.details) + log)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_outcome(element: Element, test: _Test, text: str) -> None:
    if test.tag:
        kind = {} if test.tag == "skipped" else {"type": test.kind}
        SubElement(
            element, test.tag, kind, message=one_line(test.message.partition("\n")[0], 1000)
        ).text = text
    elif text:
        SubElement(element, "system-out").text = text


def _totals(tests: list[_Test]) -> dict[str, str]:
    tags = Counter(test.tag for test in tests)
    return {
        "tests": str(len(tests)),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "skipped": str(tags["skipped"]),
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }
