"""The audit's rules on built journals. They need no PyTorch."""

import random
import tempfile

import pytest

from built_journals import Trainer
from traingate.audit import shelf
from traingate.audit.verdicts import apply_rules, scope_of
from traingate.errors import UserError

PRECISIONS = pytest.mark.parametrize("precision", ["", "bf16"])


@PRECISIONS
def test_a_healthy_trainer_takes_one_more_start_and_says_what_was_compared(tmp_path, precision):
    trainer = Trainer(tmp_path, precision)
    results = apply_rules(audit := trainer.audit())
    assert trainer.passes() and trainer.started == ["reference"]
    scope = scope_of(audit, results)
    assert "gradients of 4 tensors in updates 1-5" in scope["compared"][1]
    assert scope["compared"][1].endswith("to within 2%" if precision else "to within 0.01%")
    assert "4 tensors move in updates 1-5" in scope["compared"][2]
    assert any("update 6" in line for line in scope["left_out"])


@PRECISIONS
@pytest.mark.parametrize(
    ("fault", "rule", "update", "phase", "words"),
    [
        ("nan", "finite", 3, "forward", "the loss of rank 1 is nan"),
        ("skips_nan", "finite", 2, "forward", "skips that batch"),
        ("same_rows", "rows", 1, "data", "ranks 0 and 1 train on the same rows"),
        ("no_reshuffle", "epochs", 4, "data", "epoch 2 has the rows of epoch 1"),
        ("left_in_eval", "modes", 4, "forward", "evaluation mode"),
        ("no_broadcast", "replicas", 1, "init", "different weights"),
        ("unreduced", "replicas", 1, "reduction", "block.weight is not averaged"),
        ("never_zeroed", "conservation", 2, "gradient", "the update before"),
        ("cleared_too_often", "accumulation", 1, "gradient", "only the last 1 of 2"),
        ("forgotten", "updates", 1, "update", "head.bias gets a gradient"),
        ("shrunk", "updates", 1, "update", "change by 20%"),
        ("doubled", "reference", 1, "gradient", "2.00 times"),
        ("gathered", "reference", 1, "gradient", "but for head.bias, the gradient is 0.50 times"),
        ("mean_of_means", "reference", 1, "gradient", "times as much as they should"),
        ("strange", "reference", 1, "gradient", "the loss is that of one process, but"),
        ("overstep", "optimizer", 1, "update", "head.weight moved 2.00 times as far"),
    ],
)
def test_a_fault_is_found_by_its_rule(tmp_path, precision, fault, rule, update, phase, words):
    first = apply_rules(Trainer(tmp_path, f"{fault} {precision}").audit())[0]
    found = first.ruling.findings[0]
    assert (first.rule, found.update, found.phase) == (rule, update, phase) and words in found.message, found


@pytest.mark.parametrize(
    ("words", "rule", "reason"),
    [
        ("reference_crashes", "reference", "it raised AttributeError: no attribute 'module' (train.py:15)"),
        ("no_rate_yet", "optimizer", "its rate was 0"),
    ],
)
def test_what_was_not_compared_is_not_judged_unless_declared(tmp_path, words, rule, reason):
    trainer = Trainer(tmp_path, words)
    (result,) = [result for result in apply_rules(trainer.audit()) if result.ruling.unjudged]
    assert result.rule == rule and reason in result.ruling.unjudged.reason and not result.declared
    assert not trainer.passes()
    assert [one.rule for one in apply_rules(trainer.audit("partial")) if one.declared] == [rule]


def test_a_declared_choice_leaves_the_rest_judged(tmp_path):
    results = apply_rules(Trainer(tmp_path, "mean_of_means overstep").audit("mean_of_means"))
    assert [result.rule for result in results if result.ruling.findings] == ["optimizer"]


@pytest.mark.parametrize("words", ["", "never_zeroed"])
def test_journals_too_large_for_memory_get_the_same_rulings(tmp_path, monkeypatch, words):
    trainer = Trainer(tmp_path, words)
    expected = apply_rules(trainer.audit())
    monkeypatch.setattr(shelf, "_IN_MEMORY", 1)
    monkeypatch.setattr(shelf, "_AT_HAND", 1)
    assert repr(apply_rules(trainer.audit())) == repr(expected)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(UserError, match=r"absent: cannot hold the journals .* set TMPDIR"):
        trainer.audit()


def damaged(data, chance):
    lines, at = data.splitlines(keepends=True), chance.randrange(len(data) - 1)
    line = chance.randrange(len(lines) - 1)
    return chance.choice(
        [
            data[:at],
            b"".join(lines[: line + 1]),
            b"".join(lines[:line] + lines[line + 1 :]),
            b"".join(lines[: line + 1] + lines[line:]),
            b"".join([*lines[:line], lines[line + 1], lines[line], *lines[line + 2 :]]),
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            None,
        ]
    )


def test_no_damaged_or_partial_journal_passes(tmp_path):
    trainer = Trainer(tmp_path, "")
    apply_rules(trainer.audit())
    paths, chance = sorted(tmp_path.rglob("*.jsonl")), random.Random(0)
    for number in range(400):
        path = chance.choice(paths)
        whole = path.read_bytes()
        if (data := damaged(whole, chance)) is None:
            path.unlink()
        else:
            path.write_bytes(data)
        try:
            assert not trainer.passes(), (number, path)
        except UserError as error:
            assert "probe" in str(error)
        path.write_bytes(whole)
    assert trainer.passes()
