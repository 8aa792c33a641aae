import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from history.builds import build, moment, past_values, suite
from traingate.archive.restarts import record_restart
from traingate.archive.store import store
from traingate.checks.history import judge_history

NOISY = (100 + np.random.default_rng(1).normal(size=30)).tolist()


def judge(past, *now, better="lower", rel_tol=0, abs_tol=0, min_builds=8):
    return judge_history(
        past, list(now), better=better, rel_tol=rel_tol, abs_tol=abs_tol, min_builds=min_builds
    )


def replay(past, values, **options):
    return [judge(past + values[:week], value, **options)[0] for week, value in enumerate(values)]


@pytest.mark.parametrize("builds", [0, 1, 2, 7])
def test_too_little_history_is_never_a_pass(builds):
    assert judge(NOISY[:builds], 100)[0] == "skip"
    assert judge(NOISY[: min(builds, 2)], 100, min_builds=1)[0] == "skip"


@pytest.mark.parametrize("now", [[], [math.nan], [100, math.inf]])
def test_no_finite_value_is_an_error(now):
    assert judge(NOISY, *now)[0] == "error"


@pytest.mark.parametrize(
    ("better", "verdicts"), [("lower", "pass fail"), ("higher", "fail pass"), ("neither", "fail fail")]
)
def test_only_a_change_for_the_worse_fails(better, verdicts):
    assert [judge(NOISY, now, better=better)[0] for now in (85, 115)] == verdicts.split()


def test_a_weak_change_is_a_suspect_that_repeats_or_builds_confirm():
    verdict, _, (warning,), _ = judge(NOISY, 102.9)
    assert verdict == "pass"
    assert warning.startswith("suspect: went from 99.9")
    assert "all 3 repeats confirm" in judge(NOISY, 102.4, 102.5, 103.9)[1]
    assert replay(NOISY, [102.9, 102.2, 102.6, 102.4]) == ["pass", "pass", "fail", "fail"]


def test_one_wild_repeat_does_not_fail():
    assert judge(NOISY, 100, 99.5, 130)[0] == "pass"


@pytest.mark.parametrize("better", ["lower", "neither"])
@pytest.mark.parametrize("past", [NOISY[:8], NOISY, [100.0] * 8], ids=["short", "long", "exact"])
@pytest.mark.parametrize("length", [1, 2, 3, 5, 9, 25])
def test_a_regression_fails_until_it_is_mended(past, length, better):
    wobble = [value - 100 if len(set(past)) > 1 else 0 for value in NOISY[::-1]]
    values = [120 + w for w in wobble[:length]] + [100 + w / 2 for w in wobble[:5]] + [115]
    assert replay(past, values, better=better) == ["fail"] * length + ["pass"] * 5 + ["fail"]


def test_losing_an_improvement_fails():
    assert judge(NOISY + [value - 20 for value in NOISY[:10]], 100)[0] == "fail"


def test_a_slow_drift_fails():
    assert "fail" in replay(NOISY, [value + week / 2 for week, value in enumerate(NOISY[::-1][:20])])


def test_tolerances_are_the_smallest_change_that_matters():
    exact = [-8.0] * 8
    assert [judge(exact, now, rel_tol=0.25)[0] for now in (-6, -5.999)] == ["pass", "fail"]
    assert [judge([0.0] * 8, now, abs_tol=0.5)[0] for now in (0, 0.5, 0.501)] == ["pass", "pass", "fail"]


def test_the_last_digit_may_flicker():
    assert judge([97.1] * 5 + [97.2] + [97.1] * 6 + [97.2] + [97.1] * 2, 97.2)[0] == "pass"


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=4, max_size=30))
@pytest.mark.filterwarnings("error")
def test_any_numbers_get_a_verdict_and_higher_mirrors_lower(values):
    *past, now = values
    verdict = judge(past, now, min_builds=3)[0]
    assert verdict in ("pass", "fail")
    assert judge([-value for value in past], -now, better="higher", min_builds=3)[0] == verdict


@pytest.mark.parametrize("freedom", [3, 1000], ids=["heavy tails", "Gaussian"])
def test_a_year_of_noise_rarely_fails(freedom):
    years = 100 + np.random.default_rng(0).standard_t(freedom, size=(20, 52))
    assert sum("fail" in replay([], year.tolist()) for year in years) <= 2


def test_a_lone_slow_build_warns_unless_a_tolerance_says_that_it_matters():
    assert judge(NOISY, 106).warnings
    assert replay(NOISY, [106, 100, 106, 106]) == ["pass", "pass", "pass", "fail"]
    assert judge(NOISY, 106, rel_tol=0.05).verdict == "fail"


@pytest.mark.parametrize("builds", [1, 2, 3, 4, 9])
def test_a_failure_gives_the_start_and_size_of_its_shift(builds):
    *past, now = NOISY[:8] + [value + 30 for value in NOISY[8 : 8 + builds]]
    shift = judge(past, now).shift
    assert shift == {
        "before": pytest.approx(100, abs=1),
        "after": pytest.approx(130, abs=1),
        "builds": builds,
    }


def settings(**keys):
    return {"checks": [{"kind": "history", "name": "c", "metric": "loss", **keys}]}


def past(archive, params=None, axes=None, **keys):
    values = past_values(archive, moment(9), "t", "s", axes=axes or {}, settings=settings(**keys))
    return values("c", "loss", params or {})


def test_past_values_are_of_the_same_statistic(tmp_path):
    store(tmp_path, build(0, suite(value=1.0)))
    for number, reduce in [(1, "median"), (2, "max"), (3, "median"), (9, "median")]:
        own = suite(kind="history", value=10.0 * number, settings=settings(reduce=reduce))
        own["cases"][0]["values"]["loss"] = -number
        store(tmp_path, build(number, own))
    assert past(tmp_path, reduce="median") == [10, 30]
    assert past(tmp_path, reduce="median", warmup=2) == []
    assert past(tmp_path) == [1, -1, -2, -3]


def test_past_values_over_gaps_repeats_and_an_added_axis(tmp_path):
    store(tmp_path, build(0, suite(axes={"repeat": [1, 2]}, value=lambda p: p["repeat"])))
    store(tmp_path, build(1, suite(status="crashed", value=50.0)))
    store(tmp_path, build(2, suite(value=None)))
    store(tmp_path, build(3, suite(value=4.0), tier="weekly"))
    store(tmp_path, build(4, suite(value=5.0)))
    axes = {"dtype": ["a", "b"]}
    assert [past(tmp_path, {"dtype": dtype}, axes) for dtype in "ab"] == [[1.5, 5], []]


def test_an_accepted_level_passes_and_is_guarded_at_once(tmp_path):
    values = [*NOISY[:7], 150.0, 151.0]
    builds = [
        build(n, suite(kind="history", value=v, verdict="fail" if v > 140 else "pass", settings=settings()))
        for n, v in enumerate(values)
    ]
    for summary in builds:
        store(tmp_path, summary)
    assert judge(past(tmp_path), 150)[0] == "fail"
    record_restart(tmp_path, builds[-1], "s", builds[-1]["suites"][0]["checks"], "a larger model")
    assert [judge(past(tmp_path), now)[0] for now in (150, 170)] == ["pass", "fail"]
