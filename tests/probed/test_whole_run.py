"""Evaluation, resumes and what lies between updates, on a real trainer under the real probe."""

from pathlib import Path

import pytest

from traingate.audit.rules import resume
from traingate.audit.verdicts import apply_rules
from traingate.generate.audit import audit_suite

pytestmark = pytest.mark.torch
TRAINER = Path(__file__).parent / "trainers/whole_run.py"


@pytest.fixture
def audit(judged):
    def run(words, ranks=2, steps=4, allow=(), **probe):
        suite = audit_suite(["python", str(TRAINER), *words.split()], ranks, steps, list(allow))
        suite["run"]["probe"] |= probe
        return judged(suite)

    return run


def starts():
    return sorted(folder.name for folder in Path().glob("**/logs/probe/*"))


def said(outcomes):
    return [
        (one.first_step, one.details.get("phase"), one.message) for one in outcomes if one.verdict != "pass"
    ]


def scope(outcomes, part):
    return " ".join(outcomes[0].details["scope"][part])


def test_the_end_of_a_long_epoch_is_judged_with_two_starts(audit):
    outcomes = audit("rows=40000 noise centre")
    assert (said(outcomes), starts()) == ([], ["main", "reference"])
    assert {"audit epochs", "audit between", "audit samplers", "audit evaluation"} <= {
        one.name for one in outcomes
    }
    assert "the evaluation after update 5" in scope(outcomes, "compared")
    assert "saved 0.pt; add --resume-with=" in scope(outcomes, "left_out")


def test_a_result_that_depends_on_the_batches_is_no_finding(audit):
    outcomes = audit("by_batch")
    assert said(outcomes) == [] and "the evaluation after update 3" in scope(outcomes, "compared")


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (
            "bf16 stale hasty padded",
            [
                (2, "forward", "casts of layers.0.weight"),
                (3, "evaluation", "evaluate 1 of the 13 rows twice"),
            ],
        ),
        (
            "rows=40000 own_shuffle noise same_seed one_order own_shard label=error",
            [
                (6, "data", "epoch 2 begins with"),
                (1, "data", "the same noise"),
                (1, "data", "no rank reads about"),
                (5, "evaluation", "error is"),
            ],
        ),
        ("centre=own", [(1, "update", "buffer centre")]),
        ("evaluates_in_training", [(3, "evaluation", "dropout layer layers.3 on")]),
        ("swaps", [(3, "evaluation", "with other weights")]),
    ],
)
def test_each_fault_is_found(audit, words, found):
    told = said(audit(words))
    for update, phase, message in found:
        assert any(one[:2] == (update, phase) and message in one[2] for one in told), told


@pytest.mark.parametrize(
    ("words", "steps", "further"),
    [
        ("", 9, ["main_resumed_3_0", "main_resumed_6_0", "main_resumed_elsewhere"]),
        ("", 4, ["straight", "straight_resumed_3_0", "straight_resumed_6_0", "straight_resumed_elsewhere"]),
        ("file=last", 9, ["resumed_3_0", "resumed_6_0", "resumed_elsewhere", "stopped", "straight"]),
    ],
)
def test_a_healthy_trainer_resumes_on_its_own_ranks_and_on_one(audit, words, steps, further):
    outcomes = audit(
        f"batch_norm centre out={{stage}} {words}", steps=steps, resume_with=["load={checkpoint}"]
    )
    places = "3 (at the end of epoch 1), 6 (at the end of epoch 2), 3 on 1 rank"
    assert said(outcomes) == []
    assert f"buffers, average: restored after the updates {places}" in scope(outcomes, "compared")
    assert [name for name in starts() if "resumed" in name or name.startswith("st")] == further


@pytest.mark.parametrize(
    ("words", "lost"), [("forget=generator", "the generator"), ("own_generator", "other state")]
)
def test_a_lost_generator_is_found_though_the_first_start_has_no_dropout(audit, words, lost):
    ((_, _, told),) = said(audit(f"{words} out={{stage}}", 1, 20, resume_with=["load={checkpoint}"]))
    assert f"loses {lost}" in told and ("main_resumed_6_0" in starts()) == (words != "own_generator")


@pytest.mark.parametrize(
    ("words", "ranks", "message"),
    [
        ("forget=average rows=40000", 1, "loses the average: Net had other values when saved"),
        ("forget=buffers centre", 1, "loses the buffers: centre had other values"),
        ("forget=schedule", 1, "loses the rate: StepLR.last_epoch is 0, and was 6 when saved"),
        ("moments_only_here", 2, "on 1 rank in place of 2, loses the moments"),
    ],
)
def test_what_a_resume_loses_is_named(audit, words, ranks, message):
    ((_, phase, told),) = said(audit(words, ranks, resume_with=["load={checkpoint}"]))
    assert phase == "resume" and message in told


def test_a_stored_audit_is_judged_where_it_was_resumed(audit, monkeypatch):
    def as_another_release(made):
        with monkeypatch.context() as patch:
            patch.setattr(resume, "_keeps", lambda *_: False)
            patch.setattr(resume, "_stops", lambda *_, **__: [3, 6, 9])
            apply_rules(made)

    monkeypatch.setattr("traingate.audit.conductor.apply_rules", as_another_release)
    outcomes = audit("out={stage}", 2, 12, resume_with=["load={checkpoint}"])
    assert said(outcomes) == [] and "9 (at the end of epoch 3)" in scope(outcomes, "compared")


def test_an_evaluation_must_not_seed_the_generator(audit):
    ((update, phase, told),) = said(audit("reseeds noise rows=12", ranks=1, steps=7))
    assert (update, phase) == (6, "evaluation") and "seeds the generator" in told
