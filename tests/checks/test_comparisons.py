import math

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from checking import case, check, series

STEPS = {10: 2.0, 20: 1.5, 30: 1.0}


def test_agree_is_relative_to_the_smaller_on_either_side():
    for values in ([100, 95.1], [95.1, 100]):
        outcome = check("agree", *(case(series([value])) for value in values), rel_tol=0.05)
        assert outcome.verdict == "fail"
        assert "95.1 for side=" in outcome.message
        assert "off by 4.9, allowed 4.75" in outcome.message


def test_agree_compares_every_pair():
    assert check("agree", *(case(series([value])) for value in (10, 9, 11)), abs_tol=1).verdict == "fail"
    assert check("agree", *(case(series([value])) for value in (10, 9, 11)), abs_tol=2).verdict == "pass"


def test_agree_goes_instance_by_instance():
    def instances(*values):
        return case(*(series([value], instance=str(i)) for i, value in enumerate(values)))

    assert check("agree", instances(1, 2), instances(1, 2)).verdict == "pass"
    assert check("agree", instances(1, 2), instances(2, 1)).verdict == "fail"
    assert "instance 1" in check("agree", instances(1, 2), instances(1, 3)).message
    for sides in ((instances(1, 2), instances(1)), (instances(1), instances(1, 2))):
        assert check("agree", *sides).verdict == "error"


@pytest.mark.parametrize("kind", ["agree", "parity"])
def test_nan_does_not_match_nan(kind):
    assert check(kind, case(series([math.nan])), case(series([math.nan])), abs_tol=1).verdict == "fail"


@pytest.mark.parametrize("kind", ["agree", "parity"])
@pytest.mark.parametrize("silent", [0, 1])
def test_a_silent_side_is_an_error(kind, silent):
    cases = [case(series([1])), case(series([1]))]
    cases[silent] = case()
    assert check(kind, *cases).verdict == "error"


@pytest.mark.parametrize("kind", ["agree", "parity"])
def test_stage_and_warmup_apply_to_both_sides(kind):
    def staged(*values):
        return case(stages={"a": [series(list(values))], "b": [series([0, 0])]})

    assert check(kind, staged(5, 1), staged(6, 1), stage="a", warmup=1, reduce="mean").verdict == "pass"
    assert check(kind, staged(5, 1), staged(6, 1), stage="a", reduce="mean").verdict == "fail"
    assert check(kind, staged(0, 0), staged(6, 1), stage="a").verdict == "fail"
    assert check(kind, staged(6, 1), staged(0, 0), stage="a").verdict == "fail"


@pytest.mark.parametrize("kind", ["agree", "parity"])
def test_two_runs_cut_equally_short_do_not_pass(kind):
    assert check(kind, *(case(series(STEPS), expect={"steps": 4}) for _ in range(2))).verdict == "error"


@given(st.integers(2, 400), st.data())
def test_one_bad_step_anywhere_fails(count, data):
    bad = data.draw(st.integers(1, count))
    reference = dict.fromkeys(range(1, count + 1), 1.0)
    outcome = check("parity", case(series(reference | {bad: 1.002})), case(series(reference)), abs_tol=1e-3)
    assert (outcome.verdict, outcome.first_step) == ("fail", bad)
    assert bad in outcome.details["curve"]["steps"]


def test_parity_names_the_first_and_the_worst_step():
    outcome = check("parity", case(series({10: 2, 20: 1.6, 30: 1.5})), case(series(STEPS)), abs_tol=0.05)
    assert outcome.message == (
        "x (rank 0) first differs at step 20: 1.6 for side=0, 1.5 for the reference side=1: off by 0.1, "
        "allowed 0.05; 2 of 3 steps fail, the worst at step 30: off by 0.5, allowed 0.05"
    )
    assert outcome.used == 10


def test_parity_is_relative_to_the_reference():
    assert check("parity", case(series([95])), case(series([100])), rel_tol=0.05).verdict == "pass"
    assert check("parity", case(series([100])), case(series([95])), rel_tol=0.05).verdict == "fail"


@pytest.mark.parametrize("steps", [{10: 2.0, 30: 1.0}, {10: 2.0, 20: 1.5}, STEPS | {40: 1.0}, {11: 2.0}])
def test_parity_needs_the_same_steps(steps):
    first = min(steps.keys() ^ STEPS.keys())
    for sides in ((steps, STEPS), (STEPS, steps)):
        outcome = check("parity", *(case(series(side)) for side in sides), abs_tol=9)
        assert (outcome.verdict, outcome.first_step) == ("error", first)


def test_values_without_steps_must_be_as_many():
    assert check("parity", case(series([1])), case(series([1, 1]))).verdict == "error"
    assert check("parity", case(series([1, 1])), case(series([1]))).verdict == "error"


def test_a_step_repeated_after_a_restart_is_compared_each_time():
    def restarted(first, second):
        return case(series([(10, 2), (20, first), (20, second), (30, 1)]))

    assert check("parity", restarted(1.5, 1.5), case(series(STEPS))).verdict == "pass"
    assert check("parity", restarted(9, 1.5), case(series(STEPS))).verdict == "fail"
    assert check("parity", restarted(1.5, 9), case(series(STEPS))).verdict == "fail"
    assert check("parity", case(series(STEPS)), restarted(1.5, 9)).verdict == "fail"
    assert check("parity", case(series([(1, 1)] * 2)), case(series([(1, 1)] * 3))).verdict == "error"


def test_parity_takes_the_mean_of_ranks():
    ranks = case(series({1: 0.1}), series({1: 0.2}, rank=1), ranks=2)
    assert check("parity", ranks, case(series({1: 0.15}))).verdict == "pass"
    assert check("parity", ranks, case(series({1: 0.1}))).verdict == "fail"


def test_a_rank_missing_from_the_mean_is_an_error():
    def three(expect=None):
        return case(series(STEPS), series(STEPS, rank=2), ranks=3, expect=expect)

    assert "rank 1 of 3" in check("parity", three(), case(series(STEPS))).message
    assert check("parity", three(), case(series(STEPS))).verdict == "error"
    assert check("parity", three({"ranks": 2}), case(series(STEPS))).verdict == "pass"
    assert check("parity", case(series(STEPS), ranks=3), case(series(STEPS))).verdict == "pass"
    for found in ([series(STEPS), series({10: 2}, rank=1)], [series({10: 2}, rank=1), series(STEPS)]):
        outcome = check("parity", case(*found, ranks=2), case(series({10: 2})))
        assert (outcome.verdict, outcome.message) == (
            "error",
            "rank 1 lacks x at step 20, which rank 0 gives",
        )


@pytest.mark.parametrize("kind", ["agree", "parity"])
def test_a_rank_may_not_fall_silent_where_the_other_cases_ranks_all_speak(kind):
    whole = case(series(STEPS), series(STEPS, rank=1), ranks=2)
    for sides in ((whole, case(series(STEPS), ranks=2)), (case(series(STEPS), ranks=2), whole)):
        assert check(kind, *sides).verdict == "error"
    assert check(kind, whole, case(series(STEPS, rank=None))).verdict == "pass"


def test_a_silent_case_leaves_the_other_pairs_compared():
    assert check("agree", case(), case(series([1])), case(series([2]))).verdict == "fail"
    assert check("agree", case(), case(series([1])), case(series([1]))).verdict == "error"


@pytest.mark.parametrize("how", ["mean", "last"])
def test_a_reduction_does_not_hide_missing_steps(how):
    short, whole = series({1: 1}), series({1: 1, 2: 1})
    assert check("parity", case(short), case(whole), reduce=how).verdict == "error"
    assert check("identical", case(short, whole | {"rank": 1}, ranks=2), reduce=how).verdict == "error"


def test_identical_goes_by_instance_where_ranks_report_several():
    def found(last):
        values = {(0, "a"): 1, (0, "b"): 2, (1, "a"): 1, (1, "b"): last}
        return case(*(series([v], rank=r, instance=i) for (r, i), v in values.items() if v), ranks=2)

    assert [check("identical", found(last)).verdict for last in (2, 3, None)] == ["pass", "fail", "error"]
    own_instances = case(series([1], instance="a"), series([2], rank=1, instance="b"), ranks=2)
    assert check("identical", own_instances).verdict == "fail"


def test_parity_of_a_timing_can_be_one_sided():
    options = {"reduce": "median", "better": "lower", "rel_tol": 0.5, "same_length": False}
    assert check("parity", case(series([1, 1, 99])), case(series([9])), **options).verdict == "pass"
    assert check("parity", case(series([14, 14, 1])), case(series([9])), **options).verdict == "fail"


def test_a_tolerance_finer_than_the_printed_digits_warns():
    def printed(**options):
        return check("parity", *(case(series(STEPS, resolution=0.01)) for _ in range(2)), **options).warnings

    assert printed(abs_tol=1e-3) == ["the tolerance is finer than the digits printed: x is rounded to 0.01"]
    assert printed(abs_tol=0.01) == []


def test_identical_sees_any_rank_at_any_step():
    ranks = [series(STEPS, rank=rank) for rank in range(3)]
    assert check("identical", case(*ranks, ranks=3)).verdict == "pass"
    for rank in range(3):
        odd = [*ranks[:rank], series(STEPS | {20: 1.5000001}, rank=rank), *ranks[rank + 1 :]]
        outcome = check("identical", case(*odd, ranks=3))
        assert (outcome.verdict, outcome.first_step) == ("fail", 20)
        assert f"rank {rank}" in outcome.message


@pytest.mark.parametrize(
    "evidence",
    [
        case(series(STEPS), series(STEPS, rank=1), ranks=3),
        case(series(STEPS), series(STEPS, rank=None), ranks=2),
        case(series(STEPS), series({10: 2}, rank=1), ranks=2),
        case(series(STEPS)),
        case(series(STEPS), series(STEPS, instance="1")),
    ],
)
def test_identical_needs_every_rank_and_two_of_them(evidence):
    assert check("identical", evidence).verdict == "error"


def test_identical_does_not_wait_for_servers():
    evidence = case(series(STEPS), series(STEPS, rank=1), ranks=3)
    evidence.job["stages"][0]["roles"] = {
        "s": {"count": 1, "server": True},
        "t": {"count": 2, "server": False},
    }
    assert check("identical", evidence).verdict == "pass"


def test_history_never_passes_without_one_or_with_nan():
    past = [100 + (build % 3) for build in range(20)]
    options = {"better": "lower", "past": past}
    assert check("history", case(series([101])), **options).verdict == "pass"
    assert check("history", case(series([150])), **options).verdict == "fail"
    assert check("history", case(series([101]), series([201], rank=1)), **options).verdict == "fail"
    assert check("history", case(series([math.nan])), **options).verdict == "fail"
    assert check("history", case(series([101])), better="lower").verdict == "skip"


def test_instances_of_several_ranks_stay_apart():
    def found(first):
        values = {0: first, 1: first, 2: 5, 3: 5}
        return case(*(series([v], rank=r, instance=str(r // 2)) for r, v in values.items()), ranks=4)

    assert check("agree", found(1), found(2)).verdict == "fail"


@pytest.mark.parametrize("kind", ["identical", "parity"])
def test_the_ranks_of_the_named_stage_must_all_speak(kind):
    stages = {"a": [series(STEPS), series(STEPS, rank=1)], "b": []}
    cases = [case(stages=stages, ranks={"a": 3, "b": 1}) for _ in range(1 + (kind == "parity"))]
    assert check(kind, *cases, stage="a").verdict == "error"


def test_the_worst_step_gives_the_value_and_the_share_used():
    outcome = check("parity", case(series({1: 1, 2: 4, 3: 2})), case(series({1: 1, 2: 1, 3: 1})), abs_tol=1)
    assert (outcome.value, outcome.used) == (4, 3)


def test_history_keeps_its_value_for_later_builds():
    assert check("history", case(series([1])), case(series([2])), better="lower").value == 1.5


def test_significant_digits_are_coarsest_where_values_are_largest():
    def printed(last, **options):
        sides = (case(series({1: value, 2: 0.7123}, resolution=1e-4, digits=4)) for value in (last, 11.26))
        return check("parity", *sides, abs_tol=1e-3, **options)

    assert printed(11.26).warnings == ["the tolerance is finer than the digits printed: x is rounded to 0.01"]
    assert printed(11.27).verdict == "fail"
    verdicts = [printed(value, to_printed_digits=True).verdict for value in (11.27, 11.28, math.nan)]
    assert verdicts == ["pass", "fail", "fail"]


@given(
    st.lists(st.lists(st.integers(-6, 6), min_size=2, max_size=2), min_size=2, max_size=6),
    st.sampled_from([0, 1, 5]),
    st.sampled_from([0, 0.5, 2, 3, 7]),
)
@settings(max_examples=200)
@example([[-2, 0], [1, 0], [2, 0]], 0, 2)
@example([[-2, 0], [-1, 0], [2, 0]], 0, 2)
def test_agree_decides_as_if_it_compared_every_pair(rows, abs_tol, rel_tol):
    bad = [
        step
        for step, column in enumerate(zip(*rows, strict=True))
        if any(abs(a - b) > max(abs_tol, rel_tol * min(abs(a), abs(b))) for a in column for b in column)
    ]
    cases = (case(series(dict(enumerate(row)))) for row in rows)
    outcome = check("agree", *cases, reduce="each", abs_tol=abs_tol, rel_tol=rel_tol)
    assert (outcome.verdict, outcome.first_step) == (("fail", bad[0]) if bad else ("pass", None))
