"""Sharded trainers under the real probe, each against itself as one process."""

import json
import shutil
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


@pytest.mark.ranks(4)
def test_a_sum_that_begins_as_zero_is_no_gradient_left_over(judged):
    outcomes = judged(audit_suite(["python", TRAINER, "fsdp1", "original", "seed=42"], 4, 4, []))
    assert [one.message for one in outcomes if one.verdict != "pass"] == []


def test_copies_that_come_apart_after_the_compared_updates_are_found(judged):
    suite = audit_suite(["python", TRAINER, "pipeline", "unsynced_later", "layers=2"], 2, 6, [])
    suite["run"]["probe"]["reference"] = False
    first = judged(suite)[0]
    assert (first.verdict, first.first_step, first.details["tensors"]) == ("fail", 5, ["words"])


def test_a_sharded_second_layout_serves_and_a_fault_that_both_share_is_found(audit):
    versus = ["python", TRAINER, "fsdp1", "uncleared", "layers=2"]
    failed = [
        one for one in audit("tensor uncleared", versus=versus, versus_ranks=2) if one.verdict == "fail"
    ]
    assert failed[0].first_step == 2 and "not cleared between updates" in failed[0].message


def probed(words, ranks):
    command = ["python", TRAINER, *words.split(), "layers=2"]
    return {"ranks": ranks, "command": command, "probe": {"steps": 4}}


def test_one_reference_serves_a_matrix_of_layouts(judged):
    layouts = {"one": "tensor", "flat": "flat", "hasty": "tensor hasty", "unsynced": "pipeline unsynced"}
    layouts |= {"other_rows": "flat same_rows", "other_weights": "tensor own_seeds"}
    runs = {name: probed(words, 1 if name == "one" else 2) for name, words in layouts.items()}
    flat, *failed = judged(
        {
            "matrix": {"layout": list(runs)},
            "derive": {"runs": runs},
            "run": {key: f"{{{{ runs[layout].{key} }}}}" for key in ("ranks", "command")}
            | {"probe": {"steps": 4}},
            "checks": [{"kind": "parity", "probe": True, "reference": {"layout": "one"}}],
        }
    )
    assert flat.verdict == "pass" and "in 4 updates of 15 tensors" in flat.message
    assert [(one.verdict, one.first_step, one.details["phase"]) for one in failed] == [
        ("fail", 1, phase) for phase in ("update", "reduction", "data", "init")
    ]
    assert failed[1].details["layout"]["rows"] == ["stage 0", "stage 1"]


def test_a_baseline_serves_after_a_change_of_layout(judged):
    def build(words, ranks, baseline=None):
        shutil.rmtree("results", ignore_errors=True)
        suite = {"run": probed(words, ranks), "checks": [{"kind": "unchanged"}]}
        return judged(suite, baseline=baseline and ("1", json.loads(json.dumps(baseline))))[0]

    baseline = build("tensor", 2).details["baseline"]
    same = build("flat", 2, baseline)
    assert same.verdict == "pass" and "in 4 updates of 15 tensors" in same.message
    faulty = build("flat ungathered", 2, baseline)
    assert (faulty.verdict, faulty.first_step) == ("fail", 2)
