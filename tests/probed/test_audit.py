"""The audit's rules, on real trainers under the real probe."""

import re
from pathlib import Path

import pytest

from traingate.generate.audit import audit_suite

pytestmark = pytest.mark.torch
TRAINERS = Path(__file__).parent / "trainers"


@pytest.fixture
def audit(judged):
    def run(words, ranks=2, steps=4, allow=(), reference=True):
        script, *rest = words.split() if ".py" in words else ["tagger.py", *words.split()]
        suite = audit_suite(["python", str(TRAINERS / script), *rest], ranks, steps, list(allow))
        suite["run"]["probe"]["reference"] = reference
        return judged(suite)

    return run


def said(outcomes):
    return [(outcome.verdict, outcome.message) for outcome in outcomes if outcome.verdict != "pass"]


def gaps(outcomes):
    return " ".join(gap for outcome in outcomes for gap in outcome.not_covered)


@pytest.mark.parametrize(
    ("words", "ranks", "steps"),
    [
        ("evaluates prefetch padded measures", 2, 8),
        pytest.param("by_hand two noise constant", 3, 5, marks=pytest.mark.ranks(4)),
        ("fsdp checkpoint bf16", 2, 4),
        ("zero fp16 in_order", 2, 8),
        ("tensor", 2, 4),
        ("compile no_loader", 2, 4),
        ("stream checkpoint reentrant clip_by_hand", 2, 4),
        ("no_loader centred", 2, 3),
        ("by_epoch constant", 2, 6),
        ("batch_norm prefetch", 2, 4),
        ("odd_noise by_hand shares", 2, 3),
        ("gan.py bf16 seed=13", 2, 6),  # in update 5, two gradients of a bias nearly cancel
    ],
)
def test_a_healthy_trainer_passes_and_is_compared_with_one_process(audit, words, ranks, steps):
    outcomes = audit(words, ranks, steps)
    assert said(outcomes) == []
    gradients, moves = outcomes[0].details["scope"]["compared"][1:]
    count = 8 if "gan" in words else 9
    assert f"gradients of {count} tensors in updates" in gradients and f"{count} tensors move" in moves


@pytest.mark.parametrize(
    ("words", "steps"),
    [
        ("previews averages batch_norm evaluates on_training_rows", 6),
        ("no_loader staged by_hand idle checkpoint reentrant", 3),
    ],
)
def test_the_habits_of_public_trainers_cost_no_update(audit, words, steps):
    outcomes = audit(words, steps=steps)
    assert said(outcomes) == []
    assert f"9 tensors in updates 1-{steps - 1} " in outcomes[0].details["scope"]["compared"][1]
    assert ("no DataLoader" in gaps(outcomes)) == ("no_loader" in words)


def test_an_optimizer_may_call_its_closure_twice(audit):
    outcomes = audit("sharpness.py", steps=3)
    assert said(outcomes) == []
    assert "2 tensors in updates 1-2 " in outcomes[0].details["scope"]["compared"][1]


def located(outcomes):
    first = outcomes[0]
    assert first.verdict == "fail", (said(outcomes), gaps(outcomes))
    return first.first_step, first.details["phase"], first.message


@pytest.mark.parametrize(
    ("words", "update", "phase", "message"),
    [
        ("by_hand no_broadcast", 1, "init", "start with different weights"),
        ("same_rows", 1, "data", "ranks 0 and 1 train on the same rows"),
        ("no_reshuffle", 4, "data", "epoch 2 has the rows of epoch 1"),
        ("stream workers_repeat", 1, "data", "repeat the batch before them"),
        ("nan", 2, "forward", "block is the first module to give NaN"),
        ("evaluates left_in_eval", 4, "forward", "trained in evaluation mode"),
        ("detach", 1, "gradient", "no gradient ever reaches embed.weight"),
        ("no_grad", 1, "gradient", "no gradient ever reaches embed.weight"),
        ("never_zeroed", 2, "gradient", "still holds that of the update before"),
        ("cleared_too_often", 1, "gradient", "only the last 1 of 2"),
        ("undivided", 1, "gradient", "2.00 times a batch's"),
        ("checkpoint lost_rng", 1, "gradient", "recomputes"),
        ("unreduced bf16", 1, "reduction", "head.bias is not averaged over the ranks; the other 8 are"),
        ("doubled", 1, "reduction", "block.up.weight is 2.00 times"),
        ("sync_stops", 3, "reduction", "every tensor is not averaged"),
        ("by_hand clip_first", 1, "clipping", "before the exchange"),
        ("clip_on_one", 1, "clipping", "the gradient that rank 0 applies"),
        ("fsdp clip_by_hand", 1, "clipping", "scales its shard"),
        ("forgotten", 1, "update", "head.bias gets a gradient, but is in no optimizer"),
        ("rate_on_one", 2, "update", "the learning rate is 0.009 on rank 0, and 0.01 on rank 1"),
        ("averages keeps_the_start", 1, "update", "the ranks' weights differ in 1."),
        ("steps_twice", 1, "update", "applied twice"),
        ("gan.py same_noise", 1, "data", "the same inputs"),
        ("gan.py leaks", 2, "gradient", "another optimizer's loss"),
    ],
)
def test_one_run_shows_this_fault(audit, words, update, phase, message):
    found = located(audit(words, steps=6, reference=False))
    assert found[:2] == (update, phase) and message in found[2], found


@pytest.mark.parametrize(
    ("words", "ranks", "update", "phase", "message"),
    [
        ("summed fsdp bf16", 2, 1, "gradient", "2.00 times that of one process"),
        ("mean_of_means padded", 1, 1, "gradient", "accumulated micro-batches count"),
        ("odd_noise by_hand not_divided", 2, 1, "reduction", "2.00 times that of one process"),
        ("batch_norm mean_of_means", 2, 1, "gradient", "terms of the loss weigh unequally"),
        ("no_loader centred_by_sum", 2, 1, "gradient", "off that of one process"),
        ("mixing", 2, 1, "forward", "for the same row and weights"),
        ("hurried", 2, 2, "update", "stepped 2 times in each update"),
    ],
)
def test_one_process_on_the_same_rows_shows_this_fault(audit, words, ranks, update, phase, message):
    found = located(audit(words, ranks, steps=3))
    assert found[:2] == (update, phase) and message in found[2], found


@pytest.mark.parametrize(
    ("words", "update", "phase"),
    [("late", 5, "gradient"), ("batch_norm by_whole_batch", 1, "gradient"), ("hurried", 6, "update")],
)
def test_what_the_reference_takes_over_hides_no_fault(audit, words, update, phase):
    assert located(audit(f"regression.py {words}", steps=10))[:2] == (update, phase)


def test_a_reference_that_soon_crashes_passes_nothing(audit):
    ((verdict, message),) = said(audit("regression.py full", steps=6))
    assert verdict == "error" and "MemoryError" in message


@pytest.mark.parametrize(
    ("words", "message"),
    [("short_steps half_undone", "the weights' rounding"), ("lopsided fills_its_device", "weigh unequally")],
)
def test_a_difference_that_nothing_shows_to_be_right_does_not_pass(audit, words, message):
    ((verdict, reason),) = said(audit(f"regression.py {words}", steps=6))
    assert verdict == "error" and message in reason


def test_short_steps_in_bfloat16_pass_where_they_are_the_same(audit):
    assert said(audit("regression.py short_steps", steps=6)) == []


def test_a_sum_can_be_declared_and_a_second_division_cannot(audit):
    assert said(audit("regression.py summed", allow=["summed"])) == []
    assert "0.50 times" in located(audit("regression.py divided_twice", allow=["summed"]))[2]


def test_a_declared_choice_passes_and_excuses_no_other_tensor(audit):
    assert said(audit("forgotten", allow=["frozen:head.*"])) == []
    assert (
        "--allow frozen" in audit("forgotten", allow=["frozen:block.*"], reference=False)[0].details["advice"]
    )


def test_too_few_updates_pass_nothing(audit):
    (outcome,) = audit("short", steps=5, reference=False)
    assert outcome.verdict == "error" and "saw 3 of 5 updates" in outcome.message


def test_the_probe_changes_no_number(judged, start_stage, tmp_path):
    command = ["python", str(TRAINERS / "tagger.py"), "short"]
    start_stage({"name": "plain", "command": command, "cwd": str(tmp_path), "env": {}, "ranks": 2})
    judged({"run": {"command": command, "ranks": 2, "cwd": str(tmp_path), "probe": True}})
    logs = (Path(f"{name}.rank0.log").read_text() for name in ("plain", "main"))
    plain, probed = (re.findall("loss=.*", log) for log in logs)
    assert plain == probed and len(plain) == 3


def test_shuffling_does_not_pass_within_one_epoch(audit):
    outcomes = audit("", ranks=1, steps=2, reference=False)
    assert "the audit ends within the first" in gaps(outcomes)
    assert "audit epochs" not in [outcome.name for outcome in outcomes]


def test_wrong_products_are_traced_to_their_rank_module_and_line(audit):
    first = audit("bad_node=1", steps=3)[0]
    assert "block.up gives wrong matrix products on" in first.message and "as rank 1" in first.message
    place = first.details["place"]
    assert "self.up(" in Path(place["file"]).read_text().splitlines()[place["line"] - 1]
