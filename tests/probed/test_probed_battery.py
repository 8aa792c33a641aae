from pathlib import Path

import pytest
from ruamel.yaml import YAML

pytestmark = pytest.mark.torch
RECIPES = Path(__file__).parents[2] / "examples/recipes"
SMALL = ["python", str(Path(__file__).parent / "trainers/small.py"), "out={stage}"]
SAVING = {
    "epoch_steps": 6,
    "checkpoint": "{stage}{step:03d}.pt",
    "flags": {"save_every": "every={}", "resume": "load={}"},
}


def battery(words, **keys):
    return {"run": {"command": [*SMALL, *words.split()]}, "battery": {"probe": True, "ranks": [1], **keys}}


def no_loader(*words, **keys):
    suite = YAML(typ="safe").load(RECIPES / "no_loader.yaml")
    suite["run"]["command"][1:2] = [str(RECIPES / "no_loader.py"), *words]
    suite["battery"] |= {"ranks": [1], **keys}
    return suite


@pytest.mark.parametrize("state", ["weights", "moments", "rate", "rows", "generator"])
def test_the_lost_state_is_named(judged, state):
    (outcome,) = judged(no_loader("--forget", state), "s_resume")
    assert (outcome.verdict, outcome.first_step, outcome.details["phase"]) == ("fail", 5, "resume")
    assert f"loses the {state}: " in outcome.message


def test_a_declared_loss_is_not_covered_and_hides_no_other(judged):
    (declared,) = judged(no_loader("--forget", "rows", not_restored=["rows"]), "s_resume")
    assert declared.verdict == "pass" and "rows" in declared.not_covered[0] and "rows" not in declared.message
    (other,) = judged(no_loader("--forget", "moments", not_restored=["rows"]), "s_resume")
    assert "loses the moments" in other.message


def test_a_healthy_trainer_resumes_in_both_epochs(judged):
    (outcome,) = judged(battery("", **SAVING, ranks=[2]), "s_resume")
    assert (outcome.verdict, outcome.not_covered) == ("pass", [])
    assert outcome.message.endswith(
        "2 (inside epoch 1), 4 (inside epoch 1), 8 (inside epoch 2), 12 (at the end of epoch 2)"
    )


@pytest.mark.parametrize(
    ("words", "ranks", "update", "message"),
    [
        (
            "change=second_resume",
            1,
            5,
            "number 2 in a row, loses the rows: update 5 gets the rows of update 1",
        ),
        ("change=first_order", 1, 9, "(inside epoch 2), number 3 in a row, loses the rows"),
        ("change=moments_on_one_rank", 2, 3, "loses the moments"),
        ("change=hidden_state", 1, 3, "loses other state"),
        ("change=drops_an_epoch epochs=4", 1, 19, "it ends, though the straight run goes on"),
    ],
)
def test_a_fault_of_only_some_resumes_is_found(judged, words, ranks, update, message):
    (outcome,) = judged(battery(words, **SAVING, ranks=[ranks]), "s_resume")
    assert (outcome.verdict, outcome.first_step) == ("fail", update) and message in outcome.message


def test_an_unseeded_trainer_still_shows_what_it_restores(judged):
    (outcome,) = judged(battery("change=unseeded", **SAVING), "s_resume")
    assert outcome.verdict == "pass" and "give the trainer a seed" in outcome.not_covered[0]


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [
        ("none", ["pass", "pass", "pass"]),
        ("summed", ["fail", "pass", "fail"]),
        ("seed_by_rank", ["pass", "skip", "skip"]),
        ("batch_norm", ["skip", "skip", "skip"]),
    ],
)
def test_splits_of_the_batch_are_compared_where_that_is_fair(judged, change, verdicts):
    flags = {"batch": "batch={}", "accumulation": "pieces={}"}
    outcomes = judged(battery(f"change={change}", flags=flags, batch=16, ranks=[2], steps=12), "s_parity")
    assert [outcome.verdict for outcome in outcomes] == verdicts
    assert [bool(outcome.not_covered) for outcome in outcomes] == [verdict == "skip" for verdict in verdicts]


def test_a_repeat_must_match(judged):
    for change, verdict in (("none", "pass"), ("unseeded", "fail")):
        (outcome,) = judged(battery(f"change={change}", flags={"seed": "seed={}"}, steps=12), "s_repeat")
        assert outcome.verdict == verdict
