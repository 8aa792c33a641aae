"""Evidence is whole, its own and finite, whichever checks read it."""

import math

import numpy as np
import pytest

from building import judged, planned, trained
from checking import case, check, series

WHOLE = {1: 3, 2: 2, 3: 1}


def verdict(*found, name=None, stages=None, ranks=1, **expect):
    """Of a check that reads only `x`."""
    return check("bounds", case(*found, stages=stages, expect=expect, name=name, ranks=ranks), min=0).verdict


def loss(values, **more):
    return series(values, metric="loss", **more)


@pytest.mark.parametrize("final", [[97], [97, 98], {3: 97}, {4: 97}])
def test_a_final_value_stands_beside_a_whole_run(final):
    assert verdict(loss(WHOLE), series(final), steps=3) == "pass"
    assert verdict(loss({1: 3, 2: 2}), series(final), steps=3) == "error"


@pytest.mark.parametrize("values", [{1: 1}, {2: 1}, {1: 1, 3: 1}])
def test_a_checked_metric_needs_the_steps_itself(values):
    assert verdict(loss(WHOLE), series(values), steps=3) == "error"


def test_values_without_steps_are_counted():
    assert verdict(loss([3, 2, 1]), series([97]), steps=3) == "pass"
    assert verdict(loss([3, 2]), series([97]), steps=3) == "error"
    assert verdict(loss([3, 2, 1]), series([97, 98]), steps=3) == "error"
    assert verdict(loss({1: 3}), series([1, 2, 3]), steps=3) == "error"
    assert verdict(stages={"a": [series([3, 2, 1])], "b": [series([1])]}, steps=3) == "error"
    assert verdict(series([97]), steps=1) == verdict(series({5: 97}), steps=1) == "pass"


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        (WHOLE, WHOLE, "pass"),
        ({1: 3, 2: 2}, WHOLE, "error"),
        ({1: 3}, WHOLE, "error"),
        (WHOLE, {1: 3}, "error"),
        (WHOLE, {3: 1}, "pass"),
        (WHOLE, [1], "pass"),
        ({1: 3, 2: 2}, [1], "error"),
        ({1: 3, 2: 2}, {3: 1, 4: 1}, "pass"),
        ({1: 3}, {2: 2, 3: 1}, "pass"),
        ({10: 3, 20: 2}, {30: 1, 40: 1}, "pass"),
        ({1: 3, 2: 2}, {101: 1, 102: 1}, "error"),
        ({1: 3, 2: 2}, {2: 2, 3: 1}, "error"),
    ],
)
def test_an_expectation_holds_in_every_stage(first, second, wanted):
    assert verdict(stages={"a": [series(first)], "b": [series(second)]}, steps=3) == wanted


def test_values_without_steps_are_no_steps_beside_some_that_have_them():
    assert verdict(loss({1: math.nan}), series([1]), steps=1) == "error"


def test_a_stage_cut_to_one_step_is_not_saved_by_another_stage():
    stages = {"a": [loss(WHOLE), series(WHOLE)], "b": [series({1: 1})]}
    assert verdict(stages=stages, steps=3) == "error"


def test_silent_ranks_are_looked_for_in_the_judged_stage():
    def staged():
        return case(stages={"a": [series(WHOLE), series(WHOLE, rank=1)], "b": [series(WHOLE)]}, ranks=3)

    assert check("resume", staged(), before="a", after="b").verdict == "error"


def test_a_file_that_a_later_stage_wrote_is_not_the_earlier_ones(run):
    suite = run("""
        run: {stages: {a: {command: [sh, -c, "echo 1 | tee one two"]}, b: {command: [touch, two]}}}
        checks: [{kind: files, stage: a, glob: one}, {kind: files, stage: a, glob: two}]
    """)
    assert [result["verdict"] for result in suite["checks"]] == ["pass", "error"]


def test_the_shortest_rank_of_each_stage_counts():
    stages = {"a": [series({1: 1, 2: 1}), series({1: 1}, rank=1)], "b": [series({3: 1, 4: 1})]}
    assert verdict(stages=stages, steps=4) == "error"


def test_a_stage_of_fewer_ranks_needs_only_its_own():
    both = [series(WHOLE), series(WHOLE, rank=1)]
    assert verdict(stages={"a": both, "b": both[:1]}, ranks={"a": 2, "b": 1}) == "pass"
    for ranks, wanted in [({"a": 2, "b": 1}, "pass"), (2, "error"), ({"a": 3, "b": 2}, "error")]:
        evidence = case(stages={"a": both, "b": both[:1]}, ranks=ranks, expect={"ranks": 2})
        assert check("bounds", evidence, min=0).verdict == wanted


def test_a_source_that_gives_nothing_falls_short():
    evidence = case(series([1]))
    evidence.sources.append({"name": None, "file": None, "expect": {"steps": 1}})
    assert check("bounds", evidence, min=0).verdict == "error"


@pytest.mark.parametrize(
    ("given", "nodes", "expect", "wanted"),
    [
        (4, 1, {}, "pass"),
        (3, 2, {}, "error"),
        (1, 1, {}, "error"),
        (2, 2, {}, "pass"),
        (1, 1, {"ranks": 1}, "pass"),
    ],
)
def test_a_file_is_expected_of_each_rank_or_node(given, nodes, expect, wanted):
    evidence = case(*(series([1], rank=rank) for rank in range(given)), ranks=4, expect=expect)
    evidence.sources[0]["file"], evidence.job["nodes"] = "{rank}.log", nodes
    assert check("bounds", evidence, min=0).verdict == wanted


def test_nan_does_not_meet_an_expectation():
    assert verdict(loss(WHOLE | {2: math.nan}), series([97]), steps=3) == "error"
    assert verdict(loss(WHOLE | {2: math.nan}), series(WHOLE), steps=3) == "pass"


def test_steps_within_epochs_are_all_counted_and_a_log_printed_twice_is_not():
    assert verdict(series([(1, 4), (2, 3), (1, 2), (2, 1)]), steps=4) == "pass"
    assert verdict(series([(1, 4), (2, 3), (1, 4), (2, 3)]), steps=4) == "error"
    assert verdict(series([(1, 4), (2, 3), (1, 2), (2, 1), (3, 1)]), steps=4) == "error"
    assert verdict(series([(1, 4), (2, 3), (3, 2), (2, 1), (3, 1)]), steps=4) == "error"


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_part_of_the_epochs_does_not_match_all(epochs):
    def run(count):
        return case(series([(step, 1) for _ in range(count) for step in (1, 2, 3)]))

    for sides in ((run(epochs), run(3)), (run(3), run(epochs))):
        assert check("parity", *sides).verdict == "error"
    assert check("parity", run(epochs), run(epochs)).verdict == "pass"


@pytest.mark.parametrize("first", [0, 1])
def test_a_resume_at_an_epochs_end(first):
    def stage(*epochs):
        pairs = [(step, epoch + step / 10) for epoch in epochs for step in (1, 2)]
        return [series(pairs, epochs=np.repeat(epochs, 2) + first, per_epoch=2 * (len(epochs) > 1))]

    def resumed(*epochs):
        evidence = case(stages={"whole": stage(0, 1, 2), "start": stage(0), "rest": stage(*epochs)})
        return check("resume", evidence, straight="whole", before="start", after="rest").verdict

    assert [resumed(1, 2), resumed(2), resumed(0, 1, 2), resumed(1)] == ["pass", "fail", "fail", "error"]


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_named_metric_is_finite_in_every_stage(bad):
    outcome = check("bounds", case(stages={"a": [series({1: 1, 2: bad})], "b": [series([1])]}), min=0)
    assert (outcome.verdict, outcome.first_step, outcome.flaws) == ("fail", 2, {"nan"})
    assert outcome.message.endswith("at step 2 in the stage a")
    assert verdict(loss([bad]), series([1]), name="loss") == "error"
    assert verdict(loss([bad]), series([1])) == "pass"


def test_the_warm_up_may_overflow():
    overflow = case(series([math.inf, math.nan, 1]))
    assert [check("bounds", overflow, min=0, warmup=count).verdict for count in (1, 2)] == ["fail", "pass"]


def test_a_run_that_ends_in_nan_is_blamed_where_it_began_to_differ():
    outcome = check("parity", case(series({1: 3, 2: 9, 3: math.nan})), case(series(WHOLE)))
    assert (outcome.verdict, outcome.first_step, outcome.flaws) == ("fail", 2, {"nan"})


def test_a_named_metric_that_stopped_in_another_stage_is_not_whole():
    stopped = {"a": [series(WHOLE, problem="stops")], "b": [series([1])]}
    assert verdict(stages=stopped) == "error"
    assert verdict(loss(WHOLE, problem="stops"), series([1])) == "pass"


def results(suite):
    return [(result["name"], result["verdict"]) for result in suite["checks"]]


def test_an_expectation_holds_where_its_reader_is_skipped(run):
    suite = run("""
        matrix: {p: [1, 64]}
        run: {ranks: "{{ p }}", command: [echo, step=1, loss=0.5]}
        skip: [{where: "{{ ranks > max_ranks }}", reason: too large}]
        metrics: [{format: key_value, expect: {steps: 100}}]
        checks: [{kind: agree, metric: loss, across: p}]
    """)
    assert (suite["verdict"], results(suite)) == ("error", [("agree_loss", "skip"), ("evidence", "error")])


def test_nan_fails_under_expect_alone_and_outside_a_checks_cases(run):
    printed = "run: {pack: 2, command: [echo, 'step=1 loss={{ x }}']}\nmatrix: {x: ['1', nan]}\n"
    assert run(printed + "metrics: [{name: loss, expect: {steps: 1}}]")["verdict"] == "fail"
    suite = run(printed + "checks: [{kind: bounds, metric: loss, max: 2, where: {x: '1'}}]")
    assert results(suite) == [("bounds_loss", "pass"), ("evidence", "fail")]


@pytest.mark.parametrize("checks", ["[]", "[{kind: bounds, metric: loss, max: 2}]"])
def test_a_healthy_fp16_start_passes_with_a_warning(run, checks):
    suite = run(f"""
        run:
          command:
            - printf
            - 'Namespace(world_size=-1)\\nstep=1 loss=1 grad_norm=inf\\nstep=2 loss=1 grad_norm=2\\n'
        checks: {checks}
    """)
    assert suite["verdict"] == "pass"
    assert suite["cases"][0]["warnings"][0].startswith("grad_norm (rank 0) is inf at step 1; ")


def test_each_case_has_its_own_warm_up(run):
    suite = run("""
        matrix: {skip: [0, 1]}
        run: {pack: 2, command: [printf, 'step=1 x=inf\\nstep=2 x=1\\n', "{{ skip }}"]}
        checks: [{kind: bounds, metric: x, max: 2, warmup: "{{ skip }}"}]
    """)
    assert results(suite) == [("bounds_x", "fail"), ("bounds_x", "pass")]


@pytest.mark.parametrize(
    ("covers", "verdicts"),
    [
        ("[]", "skip fail fail error error"),
        ("NaN", "skip skip fail error error"),
        ("[missing]", "skip fail skip skip error"),
    ],
)
def test_a_known_failure_covers_only_what_it_says(run, covers, verdicts):
    suite = run(f"""
        matrix:
          script: [echo x=1; echo x=1, echo x=2; echo x=1, echo x=nan; echo x=1, echo x=2, echo x=1, "false"]
        run: {{pack: 6, command: [sh, -c, "{{{{ script }}}}"]}}
        checks: [{{kind: parity, metric: x, reference: {{script: echo x=1; echo x=1}}}}]
        known_failures: [{{check: parity_x, reason: r, expires: 2999-01-01, covers: {covers}}}]
    """)
    assert [result["verdict"] for result in suite["checks"]] == verdicts.split()


def test_a_final_value_may_come_before_a_later_one():
    assert verdict(loss(WHOLE), series({3: 97}), series({4: 1}, metric="saved"), steps=3) == "pass"


@pytest.mark.parametrize(
    ("count", "wanted"), [("step", "pass"), ("global_step", "error"), ("epoch=0 step", "error")]
)
def test_a_restart_is_no_further_epoch_where_the_log_says_so(tmp_path, count, wanted):
    log = "".join(f"{count}={step} x={x}\\\\n" for x, step in enumerate([1, 2, 1, 2]))
    suite = f"""
        run: {{command: [printf, "{log}"]}}
        metrics: [{{format: key_value, expect: {{steps: 4}}}}]
        checks: [{{kind: bounds, metric: x, min: 0}}]
    """
    assert judged(trained(planned(tmp_path, suite)))["verdict"] == wanted


@pytest.mark.parametrize(
    ("other", "wanted"),
    [
        ({1: math.inf, 2: 1}, "pass"),
        ({3: math.nan, 4: 1}, "fail"),
        ([math.nan], "fail"),
        ({1: math.nan}, "fail"),
    ],
)
def test_a_warm_up_holds_only_where_training_starts(other, wanted):
    run = case(stages={"train": [series({1: math.inf, 2: 1})], "other": [series(other)]})
    assert check("bounds", run, stage="train", warmup=1, min=0).verdict == wanted


def test_a_failure_for_want_of_data_says_so(tmp_path):
    assert check("files", case(folder=tmp_path), glob="*.json").flaws == {"missing"}
    gap = case(stages={"a": [series({1: 1, 2: 1})], "b": [series({5: 1, 6: 1})]})
    assert check("resume", gap, before="a", after="b").flaws == {"missing"}


@pytest.mark.parametrize("how", ["mean", "median"])
def test_rounding_can_hide_a_difference_between_averages(how):
    sides = [case(series({1: 0.25, 2: 0.21}, resolution=0.01, digits=2)) for _ in range(2)]
    assert check("parity", *sides, reduce=how, abs_tol=1e-6).warnings
