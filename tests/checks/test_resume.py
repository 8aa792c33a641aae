import math

import pytest

from checking import case, check, series

STRAIGHT = {10: 4, 20: 3, 30: 2, 40: 1}
BEFORE = {10: 4, 20: 3}
AFTER = {30: 2, 40: 1}


def resume(after, before=BEFORE, straight=STRAIGHT, ranks=1, expect=None, **options):
    def found(values):
        return values if isinstance(values, list) else [series(values)]

    stages = {"whole": found(straight or []), "start": found(before), "rest": found(after)}
    evidence = case(stages=stages, ranks=ranks, expect=expect)
    return check("resume", evidence, before="start", after="rest", straight=straight and "whole", **options)


@pytest.mark.parametrize(
    ("after", "verdict", "first_step"),
    [
        (AFTER, "pass", None),
        ({30: 2, 40: 1.1}, "fail", 40),
        ({30: 2.1, 40: 1}, "fail", 30),
        (STRAIGHT, "fail", 10),
        ({20: 3, **AFTER}, "fail", 20),
        ({40: 1}, "fail", 30),
        ({30: 2}, "error", 40),
        (AFTER | {50: 0}, "error", 50),
    ],
)
def test_against_a_straight_run(after, verdict, first_step):
    outcome = resume(after)
    assert (outcome.verdict, outcome.first_step) == (verdict, first_step)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (BEFORE, AFTER, "pass"),
        (BEFORE, {40: 1}, "fail"),
        (BEFORE, {20: 1, 30: 1}, "fail"),
        ({1: 1, 2: 1, 3: 1}, {5: 1, 7: 1}, "fail"),
        ({1: 1, 10: 1}, {20: 1, 30: 1}, "pass"),
        ({1: 1, 10: 1, 15: 1}, {20: 1, 30: 1}, "pass"),
        ({1: 1, 10: 1}, {30: 1, 40: 1}, "fail"),
        ({1: 1, 2: 1, 3: 1}, {10: 1, 20: 1}, "fail"),
        ({1: 1, 2: 1}, {3: 1, 1: 1, 2: 1}, "fail"),
        ({1: 1, 2: 1, 3: 1}, {8: 1}, "fail"),
        ({1: 1, 2: 1, 3: 1, 4: 1}, {5: 1}, "pass"),
        ({10: 1, 20: 1}, {21: 1}, "fail"),
        ({10: 1, 20: 1, 25: 1}, {30: 1}, "pass"),
        ({5: 1}, {6: 1}, "pass"),
        ({5: 1}, {5: 1}, "fail"),
        ({5: 1}, {7: 1}, "fail"),
        ({5: 1}, {10: 1, 15: 1, 20: 1}, "pass"),
        (BEFORE, {30: math.nan}, "fail"),
        ({10: math.nan, 20: 1}, AFTER, "fail"),
    ],
)
def test_without_a_straight_run(before, after, verdict):
    assert resume(after, before, None).verdict == verdict


def test_tolerances_apply():
    assert resume({30: 2, 40: 1.1}, abs_tol=0.1).verdict == "pass"


def test_expected_steps_are_those_of_the_whole():
    for straight in (STRAIGHT, None):
        assert resume(AFTER, straight=straight, expect={"steps": 4}).verdict == "pass"
        assert resume(AFTER, straight=straight, expect={"steps": 5}).verdict == "error"


def test_nothing_to_compare_is_an_error():
    assert resume(AFTER, straight=BEFORE).verdict == "error"
    assert resume([series([2, 1])]).verdict == "error"
    assert resume([series(AFTER, instance="1")]).verdict == "error"


def both(values, other=None):
    return [series(values), series(other or values, rank=1)]


def test_ranks_that_err_in_opposite_ways_do_not_cancel():
    outcome = resume(both({30: 2, 40: 0}, {30: 2, 40: 2}), both(BEFORE), both(STRAIGHT), ranks=2)
    assert outcome.verdict == "fail"


def test_a_rank_that_falls_silent_after_the_resume_is_an_error():
    assert resume(AFTER, both(BEFORE), both(STRAIGHT), ranks=2).verdict == "error"


def test_a_resume_on_other_ranks_compares_means():
    ranks = {"whole": 1, "start": 1, "rest": 2}
    assert resume(both({30: 1, 40: 0}, {30: 3, 40: 2}), ranks=ranks).verdict == "pass"
    assert resume(both(AFTER, {30: 3, 40: 2}), ranks=ranks).verdict == "fail"


def test_the_straight_run_says_which_step_follows():
    assert resume({25: 2.5, **AFTER}, straight=STRAIGHT | {25: 2.5}).verdict == "pass"
    assert resume({1: 1}, {0: 2}, {0: 2, 1: 1}).verdict == "pass"


def test_the_first_step_of_a_process_may_be_logged_off_the_cadence():
    assert resume({21: 2.9, **AFTER}).verdict == resume({21: 2.9, **AFTER}, straight=None).verdict == "pass"
    assert resume({21: 2.9, 30: 2.5, 40: 1}).verdict == "fail"
    assert resume({22: 2.9, **AFTER}).verdict == "fail"
    assert resume({21: 2.9, 40: 1}).verdict == "fail"
    assert resume({21: math.nan, **AFTER}).verdict == "fail"
    assert resume({3: 9, 4: 1, 5: 1}, {1: 1, 2: 1}, {1: 1, 2: 1, 4: 1, 5: 1}).verdict == "fail"
