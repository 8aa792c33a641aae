import subprocess

import numpy as np
import pytest

from traingate.commands import samples
from traingate.commands.samples import Sample
from traingate.config.yaml_file import read_yaml
from traingate.stats.tolerances import reach

TRAINER = """
import random, sys
mode, noise = sys.argv[1], random.Random(" ".join(sys.argv[1:]))
rounding = random.Random(mode)
for step in range(5):
    print(f"step={step} half={2 + rounding.gauss(0, 0.003):.6f}", end=" ")
    print(f"loss={2 + noise.gauss(0, 0.01):.4f} drift={noise.gauss(0, 1):.4f}")
print(f"accuracy=97.50 rows=360 wrong={1 + (mode == 'b')}")
"""
SUITE = """
matrix: {mode: [a, b]}
run:
  pack: 20
  command: ["{{ python }}", -S, "{{ suite_dir }}/train.py", "{{ mode }}", "{{ repeat }}"]
metrics: [{format: key_value}]
checks:
  - {kind: parity, metric: loss, reference: {mode: a}}
  - {kind: agree, metric: drift, across: mode}
  - {kind: expected, metric: accuracy, value: 97.5, abs_tol: 5}
  - {kind: agree, metric: rows, across: mode}
  - {kind: agree, metric: wrong, across: mode, rel_tol: 0.1}
  - {kind: expected, metric: loss, table: none_yet.csv}
  - {kind: parity, metric: half, reference: {mode: a}, rel_tol: 1e-5}
"""


def test_the_proposed_diff_applies_and_hides_no_fault(traingate):
    traingate.write("train.py", TRAINER)
    file = traingate.write("s.yaml", SUITE)
    traingate.write("config/config.yaml", "notify: [touch, notified]")
    (traingate.folder / "config/suites").mkdir()
    proposed = traingate("calibrate", "s.yaml", "--repeats", "8")
    assert file.read_text() == SUITE
    assert not any((traingate.folder / name).exists() for name in ("archive", "results/latest", "notified"))
    assert "agree_wrong: not calibrated, every repeat fails" in proposed.stderr
    assert "it then detects a change of" in proposed.stderr
    assert proposed.returncode == 1

    subprocess.run(["git", "apply"], input=proposed.stdout, cwd=traingate.folder, text=True, check=True)
    loss, drift, accuracy, rows, wrong, unstored, half = read_yaml(file).data["checks"]
    assert 0.02 < loss["rel_tol"] < 0.08
    assert 3 < drift["abs_tol"] < 15
    assert accuracy["abs_tol"] == 0.01
    assert rows == {"kind": "agree", "metric": "rows", "across": "mode"}
    assert wrong["rel_tol"] == 0.1
    assert 0.02 < unstored["rel_tol"] < 0.08
    assert 0.003 < half["rel_tol"] < 0.03 and "as in half precision" in proposed.stderr


NOISE = np.random.default_rng(0).normal(size=40)
STEPS = np.arange(40)


@pytest.mark.parametrize(
    ("errors", "is_rounding"),
    [
        (NOISE * 3e-3, True),
        (NOISE * 1e-6 * 1.25**STEPS, True),  # the loss under autocast: exact at first, then drifting
        (NOISE * np.where(STEPS < 16, 1e-7, 1e-2), False),  # another order in the second epoch
        (0.01 + NOISE * 1e-3, False),  # a wrong scale
        (NOISE * 0.1, False),
    ],
)
def test_equal_repeats_of_half_precision_are_told_from_a_fault(errors, is_rounding):
    reference = np.tile(2.3 * 0.99**STEPS, (3, 1))
    sample = Sample(values=reference * (1 + errors), references=reference, resolution=0, paired=False)
    assert samples.fails_steadily(sample, 1e-5 * reference, "neither")
    assert samples.looks_like_half_precision(sample) == is_rounding


def test_too_few_repeats_and_nothing_to_calibrate_are_refused(traingate):
    traingate.write("s.yaml", "run: {command: ['true']}")
    assert "at least 3" in traingate("calibrate", "s.yaml", "--repeats", "2").stderr
    assert "nothing to calibrate" in traingate("calibrate", "s.yaml").stderr


def test_one_value_gets_the_t_prediction_interval():
    errors = np.array([[-2.0], [-1], [0], [1], [2]])
    assert reach(errors, 0).tolerance == pytest.approx(4.6041 * (2.5 * 1.2) ** 0.5, rel=1e-4)


def test_zero_spread():
    assert reach(np.zeros((5, 1)), 0.01).tolerance == 0.01
    assert reach(np.full((5, 1), -2.0), 0).tolerance == 6
    assert reach(np.full((5, 1), -2.0), 0, rounding=True).tolerance == 60
    assert reach(np.full((5, 1), -2.0), 0, better="lower").tolerance == 0


@pytest.mark.parametrize(("repeats", "checks", "steps"), [(3, 1, 1), (10, 10, 1), (5, 1, 50), (100, 1, 100)])
def test_a_healthy_build_rarely_fails_and_the_detectable_change_does(repeats, checks, steps):
    rng, alarms, caught = np.random.default_rng(0), [], []
    for _ in range(500):
        found = [reach(rng.normal(size=(repeats, steps)), 0, checks) for _ in range(checks)]
        later = rng.normal(size=(checks, steps))
        alarms.append(any(abs(run).max() > own.tolerance for run, own in zip(later, found, strict=True)))
        caught.append(abs(later[0] + found[0].detectable).max() > found[0].tolerance)
    assert np.mean(alarms) <= 0.02
    assert np.mean(caught) >= 0.9
