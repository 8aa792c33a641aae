import math

import pytest

from checking import case, check, series


@pytest.mark.parametrize(
    ("limits", "verdicts"),
    [
        ({"min": 95}, "fail pass pass"),
        ({"above": 95}, "fail fail pass"),
        ({"max": 95}, "pass pass fail"),
        ({"below": 95}, "pass fail fail"),
        ({"min": 95, "max": 95}, "fail pass fail"),
    ],
)
def test_either_side_of_a_limit(limits, verdicts):
    found = [
        check("bounds", case(series([value])), **limits).verdict for value in (94.9999999, 95, 95.0000001)
    ]
    assert found == verdicts.split()


def test_zero_is_a_limit():
    assert check("bounds", case(series([-1])), min=0).verdict == "fail"


def test_every_rank_and_instance_counts():
    ranks = [series([97], rank=0, instance="0"), series({7: 90}, rank=1, instance="1"), series([98], rank=2)]
    outcome = check("bounds", case(*ranks), min=95)
    assert (outcome.verdict, outcome.first_step, outcome.value) == ("fail", 7, 90)
    assert outcome.message == "x (instance 1, rank 1) is 90 at step 7; it should be at least 95"


@pytest.mark.parametrize(
    ("how", "value"),
    {"last": 3, "first": 4, "min": 1, "max": 8, "mean": 4, "median": 3.5, "sum": 16, "growth": 0.75}.items(),
)
def test_reductions_after_the_warm_up(how, value):
    found = series({1: 100, 2: 4, 3: 8, 4: 1, 5: 3})
    assert check("bounds", case(found), reduce=how, warmup=1, min=value, max=value).verdict == "pass"
    assert check("bounds", case(found), reduce=how, warmup=1, above=value).verdict == "fail"


def test_slope_is_per_step():
    assert check("bounds", case(series({10: 1, 20: 6, 30: 11})), reduce="slope", max=0).value == 0.5
    assert check("bounds", case(series([1, 6, 11])), reduce="slope", max=0).value == 5


def test_growth_compares_the_minima_of_the_outer_thirds():
    assert check("bounds", case(series([9, 2, 1, 1, 6, 7])), reduce="growth", max=2).value == 3


def test_each_gives_the_first_bad_step():
    outcome = check("bounds", case(series({1: 0, 2: 5, 3: 9, 4: 0})), reduce="each", max=1)
    assert (outcome.verdict, outcome.first_step) == ("fail", 2)


@pytest.mark.parametrize(
    "how", ["last", "first", "min", "max", "mean", "median", "sum", "slope", "growth", "each"]
)
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("limit", [{"min": -1e9}, {"max": 1e9}])
def test_no_reduction_hides_what_is_not_finite(how, bad, limit):
    outcome = check("bounds", case(series({1: 1, 2: bad, 3: 1, 4: 1})), reduce=how, **limit)
    assert (outcome.verdict, outcome.first_step) == ("fail", 2)


@pytest.mark.parametrize(
    ("evidence", "options", "words"),
    [
        (case(series([1], metric="xx")), {}, "no value of x was found; did you mean 'xx'"),
        (case(series([1]), problems=["a.csv is stale"]), {}, "stale"),
        (case(series([1]), series([1], rank=1, problem="x stopped at step 3")), {}, "stopped at step 3"),
        (case(series([1, 1])), {"warmup": 2}, "warm-up"),
        (case(series([1])), {"reduce": "slope"}, "at least 2"),
        (case(series([1, 1])), {"reduce": "growth"}, "at least 3"),
        (case(series([0, 1, 1])), {"reduce": "growth"}, "positive"),
        (case(series([1])), {"stage": "other"}, "no stage 'other'"),
        (case(series([(1, 1), (1, 1), (2, 1)]), expect={"steps": 3}), {}, "2 of the 3 steps"),
        (case(series([1, 1]), series([1], rank=1), expect={"steps": 2}), {}, "1 of the 2 steps"),
        (case(series([1]), series([1], rank=1), expect={"instances": 2}), {}, "1 of the 2 instances"),
        (case(series([1]), series([1], instance="1"), expect={"ranks": 2}), {}, "1 of the 2 ranks"),
        (case(series({1: 1}), expect={"steps": 2}, name=None), {}, "1 of the 2 steps"),
    ],
)
def test_missing_data_is_an_error(evidence, options, words):
    outcome = check("bounds", evidence, min=-1e9, **options)
    assert outcome.verdict == "error"
    assert words in outcome.message


def test_the_last_stage_is_read_unless_one_is_named():
    staged = case(stages={"train": [series([1])], "test": [series([9])]})
    assert check("bounds", staged, max=5).verdict == "fail"
    assert check("bounds", staged, max=5, stage="train").verdict == "pass"


def test_each_source_of_a_metric_keeps_its_expectation():
    evidence = case(series([1]), series([1], rank=1, source=1), expect={"steps": 2})
    evidence.sources.append({"name": "x", "file": None, "expect": {"ranks": 2}})
    assert check("bounds", evidence, min=0).verdict == "error"
