from datetime import date

import pytest

from checking import case, series
from traingate.checks.judging import apply_known_failures
from traingate.checks.status import case_status, suite_verdict
from traingate.workflow.summarize import build_verdict

OK = {"status": "ok", "reason": "", "host": "n1", "stages": []}


def test_only_a_whole_and_read_record_is_ok():
    evidence = case()
    assert case_status(evidence.job, OK, evidence.metrics) == ("ok", "")
    assert case_status(evidence.job, None, evidence.metrics)[0] == "lost"
    assert case_status(evidence.job, OK, None)[0] == "lost"
    for status in ("crashed", "timeout", "lost", "running"):
        found, _ = case_status(evidence.job, OK | {"status": status}, evidence.metrics)
        assert found == status.replace("running", "lost")


@pytest.mark.parametrize(("sizes", "status"), [([2, 2], "ok"), ([2, 1], "crashed"), ([4, 4], "crashed")])
def test_another_world_size_than_planned(sizes, status):
    found = [series([size], metric="world_size", rank=rank) for rank, size in enumerate(sizes)]
    evidence = case(stages={"a": [series([7])], "b": found}, ranks=2)
    assert case_status(evidence.job, OK, evidence.metrics)[0] == status


@pytest.mark.parametrize(
    ("statuses", "verdicts", "verdict"),
    [
        ("ok", "", "pass"),
        ("ok skipped", "pass skip", "pass"),
        ("ok crashed", "", "error"),
        ("ok timeout", "pass", "error"),
        ("ok skipped lost", "pass", "error"),
        ("ok", "pass error", "error"),
        ("ok crashed", "pass error fail", "fail"),
        ("ok", "skip", "skip"),
        ("skipped", "", "skip"),
        ("ok", "expect:pass", "pass"),
        ("ok", "expect:error", "error"),
        ("ok", "expect:pass skip", "skip"),
        ("ok", "expect:error skip", "error"),
    ],
)
def test_a_suites_verdict(statuses, verdicts, verdict):
    cases = [{"status": status, "reason": ""} for status in statuses.split()]
    parts = [word.rpartition(":") for word in verdicts.split()]
    checks = [{"kind": kind or "bounds", "verdict": own, "message": ""} for kind, _, own in parts]
    assert suite_verdict(cases, checks)[0] == verdict


@pytest.mark.parametrize(
    ("verdicts", "stopped", "verdict"),
    [
        ("pass skip", "", "pass"),
        ("pass error", "", "error"),
        ("pass error fail", "", "fail"),
        ("skip", "", "error"),
        ("", "", "error"),
        ("pass", "the deadline", "error"),
        ("fail", "the deadline", "fail"),
    ],
)
def test_a_builds_verdict(verdicts, stopped, verdict):
    assert build_verdict([{"verdict": own, "cases": []} for own in verdicts.split()], stopped)[0] == verdict


@pytest.mark.parametrize(
    ("name", "values", "day", "before", "after"),
    [
        ("a", {"procs": 2, "model": "m"}, 10, "fail", "skip"),
        ("a", {"procs": 2, "model": "m"}, 11, "fail", "fail"),
        ("a", {"procs": 3, "model": "m"}, 10, "fail", "fail"),
        ("a", {"procs": 2, "model": "n"}, 10, "fail", "fail"),
        ("a", {"procs": 2}, 10, "fail", "fail"),
        ("b", {"procs": 2, "model": "m"}, 10, "fail", "fail"),
        ("a", {"procs": 2, "model": "m"}, 10, "error", "error"),
        ("a", {"procs": 2, "model": "m"}, 10, "pass", "pass"),
    ],
)
def test_known_failures(name, values, day, before, after):
    entry = {"check": "a", "where": {"procs": [2], "model": ["m"]}, "reason": "slow", "expires": "2027-01-10"}
    check = {"name": name, "verdict": before, "message": "m"}
    apply_known_failures(check, frozenset(), values, [entry], date(2027, 1, day))
    assert check["verdict"] == after
    assert ("known" in check) == (after in ("skip", "pass"))
    assert ("now passes" in str(check.get("warnings"))) == (after == "pass")


def test_a_placeholder_is_no_world_size():
    evidence = case(series([-1, 2], metric="world_size"), ranks=2)
    assert case_status(evidence.job, OK, evidence.metrics)[0] == "ok"
