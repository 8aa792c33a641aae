import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.builds import build, judged, moment, past_values, suite
from traingate.archive.history import add_history
from traingate.archive.restarts import record_restart
from traingate.archive.store import store
from traingate.archive.trends import SuiteTrends
from traingate.workflow.publish import notify

WATCHED = {"checks": [{"kind": "history", "metric": "loss"}]}
MEDIAN = {"checks": [{"kind": "history", "name": "c", "metric": "loss", "reduce": "median"}]}
VERDICTS = {"P": "pass", "F": "fail", "E": "error", "S": "skip"}


def story(letters, **more):
    return [build(number, suite(verdict=VERDICTS[letter]), **more) for number, letter in enumerate(letters)]


def last_good(summary, place=-1, of="checks"):
    return summary["suites"][0][of][place].get("last_good")


def news(summary, of="checks"):
    return [entry.get("news") for entry in summary["suites"][0][of]]


@pytest.mark.parametrize(
    ("letters", "expected", "since"),
    [
        ("P", None, None),
        ("F", "new", "b0"),
        ("PF", "new", "b1"),
        ("PFFF", "still failing", "b1"),
        ("PFFP", "fixed", "b1"),
        ("PFPP", None, None),
        ("PFSSF", "still failing", "b1"),
        ("PFS", None, None),
        ("PFEF", "still failing", "b1"),
        ("PEF", "new", "b2"),
        ("PEE", "still failing", "b1"),
        ("PFPF", "flaky", "b3"),
        ("PFPFP", "flaky", "b3"),
        ("EPPEP", "fixed", "b3"),
        ("PFPFFF", "still failing", "b3"),
        ("PF" + "P" * 10 + "F", "new", "b12"),
        ("P" + "F" * 55, "still failing", "b1"),
    ],
)
def test_news(tmp_path, letters, expected, since):
    check = judged(tmp_path, *story(letters, commit="same"))["suites"][0]["checks"][0]
    assert (check.get("news"), check.get("since")) == (expected, since)


def test_a_second_regression_with_a_commit_of_its_own_is_new(tmp_path):
    builds = story("PFPFPF")
    judged(tmp_path, *builds)
    assert [news(b)[0] for b in builds] == [None, "new", "fixed", "new", "fixed", "flaky"]


def test_a_regression_after_an_accepted_change_is_new(tmp_path):
    builds = story("PFPF", commit="same")
    record_restart(tmp_path, builds[1], "s", builds[1]["suites"][0]["checks"], "slower nodes")
    judged(tmp_path, *builds)
    assert [news(b)[0] for b in builds] == [None, "new", "fixed", "new"]


@pytest.mark.parametrize("builds", [7, 12])
def test_noise_in_a_few_series_is_seldom_news(builds):
    noise = np.random.default_rng(0).normal(size=(60, builds, 8))
    alarms = 0
    for year in noise.tolist():
        now, *past = (suite(axes={"n": [*range(8)]}, value=lambda p, v=week: v[p["n"]]) for week in year)
        trends = SuiteTrends(now, "now")
        for earlier in past:
            trends.see(earlier, "then", frozenset())
        alarms += any(not trend["changes"][-1]["suspect"] for trend in trends.notable()[0])
    assert alarms <= 1


def test_a_small_shift_of_unchecked_wall_time_is_no_news(tmp_path):
    builds = [build(n, suite(axes={"n": [1, 2]})) for n in range(14)]
    for number, summary in enumerate(builds):
        for case, later in zip(summary["suites"][0]["cases"], (10.5, 20.0), strict=True):
            case["values"]["wall_seconds"] = 10.0 if number < 7 else later
    trends = judged(tmp_path, *builds)["history"]["trends"]
    assert [trend["params"] for trend in trends if trend["changes"]] == [{"n": 2}]


def test_an_old_failure_is_followed_to_its_start_without_notes(tmp_path):
    *earlier, last = story("PP" + "F" * 80)
    for summary in earlier:
        store(tmp_path, summary)
    add_history(last, tmp_path)
    assert last["suites"][0]["checks"][0]["since"] == "b2"
    assert last_good(last) == "b1"


def test_crashes_have_news_too(tmp_path):
    builds = [build(n, suite(status=s)) for n, s in enumerate(["ok", "crashed", "lost", "timeout", "ok"])]
    judged(tmp_path, *builds)
    assert [news(b, "cases")[0] for b in builds] == [None, "new", "still failing", "still failing", "fixed"]


@pytest.mark.parametrize("other", [{"site": "far"}, {"tier": "weekly"}])
def test_sites_and_tiers_are_apart(tmp_path, other):
    last = judged(tmp_path, build(0, suite(verdict="fail"), **other), build(1, suite(verdict="fail")))
    assert news(last) == ["new"]
    assert last["history"]["builds"] == []


def test_variants_are_apart(tmp_path):
    axes = {"variant": ["gcc", "clang"]}
    first = suite(axes=axes, verdict=lambda params: "fail" if params["variant"] == "gcc" else "pass")
    assert news(judged(tmp_path, build(0, first), build(1, suite(axes=axes, verdict="fail")))) == [
        "still failing",
        "new",
    ]


def test_a_build_is_not_its_own_history_and_its_newest_judging_counts(tmp_path):
    again = build(0, suite(verdict="pass"), judged=moment(0, 99))
    judged(tmp_path, build(0, suite(verdict="fail")), again)
    assert news(again) == [None]
    assert judged(tmp_path, build(1))["history"]["builds"] == [("b0", "pass")]


def test_equal_ids_that_started_apart_are_different_builds(tmp_path):
    builds = [build(n, suite(verdict="fail"), build="same") for n in range(2)]
    assert news(judged(tmp_path, *builds)) == ["still failing"]


def test_added_and_removed_axes_and_a_new_name(tmp_path):
    narrow = suite(axes={"n": [1]}, verdict="fail")
    wide = build(1, suite("t", {"dtype": ["a", "b"], "n": [1]}, verdict="fail", formerly=["s"]))
    assert news(judged(tmp_path, build(0, narrow), wide)) == ["still failing", "new"]
    last = judged(tmp_path, build(2, suite("t", {"n": [1]}, verdict="fail", formerly=["s"])))
    assert last["suites"][0]["checks"][0]["since"] == "b0"


def test_many_builds_of_another_suite_are_no_gap(tmp_path):
    for summary in [build(0, suite(verdict="fail")), *(build(n, suite("other")) for n in range(1, 70))]:
        store(tmp_path, summary)
    last = judged(tmp_path, build(70, suite(verdict="fail")))
    assert news(last) == ["still failing"]
    assert last_good(last) is None


def test_a_pass_that_left_out_the_failing_case_is_not_the_last_good_build(tmp_path):
    axes = {"n": [1, 2]}
    part = suite(axes=axes, status=lambda p: ["ok", "skipped"][p["n"] - 1], verdict="pass")
    failing = suite(axes=axes, verdict=lambda p: ["pass", "fail"][p["n"] - 1])
    last = judged(tmp_path, build(0, suite(axes=axes)), build(1, part), build(2, failing))
    assert last_good(last) == "b0"


def wide(verdict, name="s"):
    return suite(name, axes={"n": [1, 2]}, verdict=lambda p: verdict if p["n"] == 2 else "pass")


def rerun(verdict):
    """As with --only n=2."""
    return suite(
        axes={"n": [1, 2]},
        status=lambda p: ["skipped", "ok"][p["n"] - 1],
        verdict=lambda p: ["skip", verdict][p["n"] - 1],
    )


@pytest.mark.parametrize(("today", "mark"), [("fail", "still failing"), ("pass", "fixed")])
def test_a_rerun_of_a_few_cases_clears_no_mark_and_is_no_good_build(tmp_path, today, mark):
    weeks = [wide("pass"), wide("fail"), rerun("pass"), suite("other"), wide(today)]
    last = judged(tmp_path, *(build(n, own) for n, own in enumerate(weeks)))
    assert news(last) == [None, mark]
    assert last["history"]["builds"] == [("b0", "pass"), ("b1", "fail")]
    assert last_good(last) == "b0"


def test_builds_of_the_same_few_cases_are_each_others_history(tmp_path):
    last = judged(tmp_path, *(build(n, rerun(v)) for n, v in enumerate(["pass", "fail", "fail"])))
    assert (news(last), last_good(last)) == ([None, "still failing"], "b0")


def test_each_failure_has_its_own_last_good_build_though_another_suite_always_fails(tmp_path):
    def week(number):
        own = suite(axes={"n": [1, 2]}, verdict=lambda p: "fail" if number > p["n"] else "pass")
        return build(number, own, suite("broken", verdict="fail"))

    last = judged(tmp_path, *map(week, range(5)))
    assert [last_good(last, place) for place in (0, 1)] == ["b1", "b2"]
    assert last["suites"][1]["checks"][0]["last_good"] is None
    commits = [onset["differences"][0] for onset in last["history"]["onsets"]]
    assert [(commit["before"], commit["after"]) for commit in commits] == [("c2", "c3"), ("c1", "c2")]


def test_the_last_good_build_is_remembered_beyond_the_window(tmp_path):
    assert last_good(judged(tmp_path, *story("PP" + "F" * 55))) == "b1"


def test_a_check_that_a_crash_left_unjudged_has_no_news(tmp_path):
    weeks = [suite(verdict="fail"), suite(status="crashed", verdict="error"), suite(verdict="fail")]
    builds = [build(number, own) for number, own in enumerate(weeks)]
    judged(tmp_path, *builds)
    assert [news(one)[0] for one in builds] == ["new", None, "still failing"]


@pytest.mark.parametrize(
    ("letters", "values", "expected"),
    [
        ("PFPFP", "-a-a-", [None, "new", None, "still failing", None]),
        ("FPF", "-a-", ["new", None, "still failing"]),
        ("FPF", "abc", ["new", None, "new"]),
    ],
)
def test_each_experiment_has_marks_of_its_own(tmp_path, letters, values, expected):
    builds = story(letters, commit="same")
    for one, value in zip(builds, values, strict=True):
        one["suites"][0]["overrides"] = {} if value == "-" else {"vars.x": value}
    judged(tmp_path, *builds)
    assert [news(one)[0] for one in builds] == expected


def test_a_history_checks_trend_is_its_own_series_and_dates_a_change_that_was_confirmed_late(tmp_path):
    def week(number):
        value = 10.0 if number < 5 else 12.0
        own = suite(kind="history", value=value, verdict="fail" if number > 6 else "pass", settings=MEDIAN)
        own["cases"][0]["values"]["loss"] = 99.0 + number
        if number > 6:
            own["checks"][0]["shift"] = {"before": 10.0, "after": 12.0, "builds": number - 4}
        return build(number, own)

    last = judged(tmp_path, *map(week, range(9)))
    check = last["suites"][0]["checks"][0]
    assert (check["since"], check["last_good"]) == ("b7", "b4")
    assert check["trend"]["values"] == [10] * 5 + [12] * 4
    assert last["history"]["trends"] == []


def test_only_a_changed_verdict_or_a_new_failure_is_sent(tmp_path, monkeypatch):
    sent = []
    monkeypatch.setattr("subprocess.run", lambda command, **more: sent.extend(command))
    calls = {
        "first": build(0, wide("pass")),
        "broken": build(1, wide("fail")),
        "reported again": build(1, wide("fail"), judged=moment(1, 90)),
        "rerun": build(2, rerun("pass")),
        "other suite": build(3, suite("other")),
        "still broken": build(4, wide("fail")),
        "another breaks": build(4, wide("fail"), suite("other", verdict="fail"), judged=moment(4, 70)),
        "both reported again": build(4, wide("fail"), suite("other", verdict="fail"), judged=moment(4, 80)),
        "mended by a resume": build(4, wide("pass"), judged=moment(4, 90)),
        "next week": build(5, wide("pass")),
    }
    for name, summary in calls.items():
        notify({"settings": {"notify": [name]}}, judged(tmp_path, summary))
    assert sent == ["broken", "another breaks", "mended by a resume"]


def test_reruns_of_one_case_do_not_push_out_anothers_values(tmp_path):
    for number in range(56):
        store(tmp_path, build(number, wide("pass") if number < 3 else rerun("pass")))
    values = past_values(tmp_path, moment(99), "s", axes={"n": [1, 2]}, settings=WATCHED)
    assert [len(values("h", "loss", {"n": n})) for n in (1, 2)] == [3, 52]


def test_what_changed_since_the_last_good_build(tmp_path):
    changed = suite(verdict="fail", settings={"run": {"timeout": "2m"}, "checks": [{"rel_tol": 0.1}]})
    changed["cases"][0] |= {"programs": {"/moved/train": "b" * 64}, "nodes": ["n2"]}
    good = suite(settings={"run": {"timeout": "1m"}, "checks": [{"rel_tol": 0.1}]})
    last = judged(tmp_path, build(0, good), build(1, changed, packages={"numpy": "2.1"}))
    assert [tuple(difference.values()) for difference in last["history"]["onsets"][0]["differences"]] == [
        ("commit", "code", "c0", "c1"),
        ("executable train", "code", "a" * 12, "b" * 12),
        ("package numpy", "software", "2.0", "2.1"),
        ("nodes", "cluster", "n1", "n2"),
        ("s: run.timeout", "suite", "1m", "2m"),
    ]


def test_trends_put_changes_first_and_keep_gaps(tmp_path):
    def value(number):
        return lambda p: None if number == 2 else 5 + number % 3 / 100 + (p["n"] == 2 and number >= 10)

    last = judged(tmp_path, *(build(n, suite(axes={"n": [1, 2]}, value=value(n))) for n in range(15)))
    changed, quiet = last["history"]["trends"]
    assert changed["params"] == {"n": 2}
    assert changed["changes"] == [
        {"index": 10, "before": pytest.approx(5.01), "after": 6.01, "suspect": False}
    ]
    assert changed["builds"] == [f"b{n}" for n in range(15)]
    assert changed["values"][2] is None
    assert quiet["changes"] == []
    json.dumps(last, allow_nan=False)


def _places(value, path=()):
    yield path
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield from _places(child, (*path, key))


@settings(max_examples=120)
@given(data=st.data())
def test_no_damage_to_one_file_costs_another_build(tmp_path_factory, data):
    archive = tmp_path_factory.mktemp("archive")
    for number in range(2):
        store(archive, build(number, suite(axes={"n": [1]}, verdict=["fail", "pass"][number])))
    victim = next(archive.rglob("*+b1+*"))
    content = json.loads(victim.read_text())
    *parents, key = data.draw(st.sampled_from(list(_places(content))[1:]))
    holder = content
    for parent in parents:
        holder = holder[parent]
    holder[key] = data.draw(st.sampled_from([None, "x", 7, 10**400, [], [[]], {}, {"a": []}]))
    victim.write_text(json.dumps(content))
    last = judged(archive, build(2, suite(axes={"n": [1]}, verdict="fail")))
    assert news(last)[0] in ("new", "still failing")
    assert last["history"]["builds"][0] == ("b0", "fail")


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "bu', b"\0" * 99, b'{"format": 99}', b"[]"])
def test_a_damaged_file_is_reported(tmp_path, content):
    judged(tmp_path, *story("FP"))
    victim = next(tmp_path.rglob("*+b1+*"))
    victim.write_bytes(content)
    last = judged(tmp_path, build(2, suite(verdict="fail")))
    assert news(last) == ["still failing"]
    (problem,) = last["history"]["problems"]
    assert str(victim) in problem
