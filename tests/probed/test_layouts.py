"""Sharded trainers under the real probe, each against itself as one process."""

from pathlib import Path

import pytest

from traingate.generate.audit import audit_suite

pytestmark = pytest.mark.torch
TRAINER = str(Path(__file__).parent / "trainers/sharded.py")


@pytest.fixture
def audit(judged):
    def run(words, **probe):
        return judged(audit_suite(["python", TRAINER, *words.split(), "layers=2"], 2, 4, [], **probe))

    return run


@pytest.mark.parametrize(
    ("words", "tensors"),
    [("tensor own_seeds no_loader", 15), ("experts upcycled", 17), ("fsdp1", 15), ("flat bf16", 15)],
)
def test_a_healthy_layout_passes_with_every_tensor_compared(audit, words, tensors):
    outcomes = audit(words)
    assert [one.message for one in outcomes if one.verdict != "pass"] == []
    gradients, moves = outcomes[0].details["scope"]["compared"][1:3]
    assert f"gradients of {tensors} tensors in updates 1-2" in gradients and "when clipped" in gradients
    assert f"{tensors} tensors move in updates 1-3" in moves


@pytest.mark.parametrize(
    ("words", "phase", "said"),
    [
        ("pipeline unsynced own_seeds", "reduction", "copies of words, on stages 0-1 (ranks 0-1), get"),
        ("tensor doubled", "gradient", "2.00 times"),
        ("pipeline own_norm", "clipping", "unclipped, they agree"),
        ("flat overflows", "reduction", "the gradient of norm.bias is finite on each rank, and not after"),
        ("flat unreduced", "reduction", "what backward made is right on average"),
    ],
)
def test_a_fault_is_located(audit, words, phase, said):
    first = audit(words)[0]
    assert (first.verdict, first.first_step, first.details["phase"]) == ("fail", 1, phase)
    assert said in first.message


def test_weights_that_are_not_gathered_are_not_said_to_be_in_no_optimizer(audit):
    outcomes = audit("flat ungathered")
    said = " ".join(one.message for one in outcomes if one.verdict == "fail")
    assert "the model never gets the new weights of" in said and "no optimizer" not in said
    assert "of 15 trainable tensors" in outcomes[0].details["scope"]["compared"][0]


def test_a_sharded_second_layout_serves_and_a_fault_that_both_share_is_found(audit):
    versus = ["python", TRAINER, "fsdp1", "uncleared", "layers=2"]
    failed = [
        one for one in audit("tensor uncleared", versus=versus, versus_ranks=2) if one.verdict == "fail"
    ]
    assert failed[0].first_step == 2 and "not cleared between updates" in failed[0].message
