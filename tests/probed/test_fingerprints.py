"""`parity`, `identical` and `unchanged` on the probe's fingerprints."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.torch
SMALL = ["python", str(Path(__file__).parent / "trainers/small.py")]


def versions(old, new, ranks=(1, 1), **check):
    command = [*SMALL, "{{ words[side].split() }}"]
    stages = {"main": {"command": command, "probe": {"steps": 14}}}
    if "twin" in check:
        stages["twin"] = {"command": command, "probe": {"steps": 14, "perturb": True}}
    return {
        "matrix": {"side": [0, 1]},
        "vars": {"words": [old, new], "counts": ranks},
        "run": {"stages": stages, "ranks": "{{ counts[side] }}"},
        "checks": [{"kind": "parity", "probe": True, "reference": {"side": 0}, "stage": "main", **check}],
    }


def found(outcome):
    return outcome.verdict, outcome.first_step, outcome.details.get("phase")


@pytest.mark.parametrize(
    ("change", "update", "phase", "words"),
    [
        ("seed", 1, "init", "starts from other values"),
        ("no_reshuffle", 7, "data", "other rows"),
        ("gelu", 1, "forward", "other results for the same rows"),
        ("doubled", 1, "gradient", "norm.bias is 2.00 times"),
        ("summed pieces=4", 1, "gradient", "all 6 tensors is 4.00 times"),
        ("nan", 3, "gradient", "not finite"),
        ("clip", 1, "clipping", "0.67 times"),
        ("decay", 1, "update", "weight_decay is 0.1, and 0.01 in"),
        ("shrinking", 1, "update", "the step of last.weight"),
    ],
)
def test_a_change_is_located(judged, change, update, phase, words):
    (outcome,) = judged(versions("", f"change={change}"))
    assert found(outcome) == ("fail", update, phase), outcome.message
    assert words in outcome.message
    if change in ("gelu", "doubled"):
        assert outcome.details["place"]["file"] == SMALL[1], outcome.details["place"]


@pytest.mark.parametrize(
    ("change", "words"), [("unreduced", "of norm.weight"), ("summed_ranks", "is 2.00 times")]
)
def test_a_wrong_exchange_is_located_across_rank_counts(judged, change, words):
    (outcome,) = judged(versions("", f"change={change}", (1, 2)))
    assert found(outcome) == ("fail", 1, "reduction") and words in outcome.message


@pytest.mark.parametrize(
    ("old", "new", "ranks", "check"),
    [
        ("", "change=fused", (1, 1), {"twin": "twin"}),
        ("relu=1", "relu=1 pieces=4", (1, 2), {}),
        ("bf16=1", "bf16=1 pieces=4", (1, 1), {}),
        ("", "change=renamed", (1, 1), {}),
    ],
)
def test_rounding_and_renaming_pass(judged, old, new, ranks, check):
    (outcome,) = judged(versions(old, new, ranks, **check))
    assert outcome.verdict == "pass" and "in 14 updates of 6 tensors" in outcome.message
    assert bool(outcome.not_covered) == ("renamed" in new)


def test_half_precision_hides_no_doubled_gradient(judged):
    (outcome,) = judged(versions("bf16=1", "bf16=1 pieces=2 change=doubled", twin="twin"))
    assert (outcome.verdict, outcome.details["tensors"]) == ("fail", ["norm.bias"])


@pytest.mark.parametrize(
    ("new", "check", "words"),
    [
        ("epochs=2", {}, "saw 12 of 14 updates"),
        ("change=unseeded", {"twin": "twin"}, "give the trainer a seed"),
    ],
)
def test_too_little_is_an_error(judged, new, check, words):
    (outcome,) = judged(versions("", new, **check))
    assert outcome.verdict == "error" and words in outcome.message


def test_identical_names_the_tensor_that_is_not_exchanged(judged):
    run = {"command": [*SMALL, "change={{ change }}"], "ranks": 2, "probe": {"steps": 3}}
    suite = {
        "matrix": {"change": ["none", "unreduced"]},
        "run": run,
        "checks": [{"kind": "identical", "probe": True}],
    }
    healthy, broken = judged(suite)
    assert (healthy.verdict, *found(broken)) == ("pass", "fail", 1, "reduction")
    assert broken.details["tensors"] == ["norm.weight"]


def test_unchanged_compares_with_what_an_earlier_build_stored(judged):
    def build(words, baseline, steps=8):
        suite = {
            "run": {"command": [*SMALL, words], "probe": {"steps": steps}},
            "checks": [{"kind": "unchanged"}],
        }
        return judged(suite, baseline=baseline and ("41", baseline))[0]

    first = build("change=", None)
    stored = json.loads(json.dumps(first.details["baseline"]))
    assert first.verdict == "skip"
    assert build("change=", stored).message.startswith("identical to the build 41 in 8 updates")
    assert found(build("change=no_reshuffle", stored)) == ("fail", 7, "data")
    assert build("change=", stored, steps=5).verdict == "fail"
    assert "damaged" in build("change=", stored | {"trace": stored["trace"][:-40]}).message
    assert "the format 4" in build("change=", stored | {"format": 4}).message
    broken = build("change=nan", None)
    assert broken.verdict == "fail" and "baseline" not in broken.details


def test_a_baseline_of_format_2_still_serves(judged):
    stored = json.loads(Path(__file__).with_name("baseline_format_2.json").read_text())
    suite = {
        "run": {"command": [*SMALL, "change="], "probe": {"steps": 2}},
        "checks": [{"kind": "unchanged"}],
    }
    (outcome,) = judged(suite, baseline=("41", stored))
    assert stored["format"] == 2 and outcome.verdict == "pass" and "in 2 updates" in outcome.message
