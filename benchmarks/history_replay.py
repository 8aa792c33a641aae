"""Replay a year of weekly builds through a `history` check with no tolerance.

usage: history_replay.py [SERIES [SEED]]

Exits with 1 if more than 5% of the change-free Gaussian or heavy-tailed series ever fail a build.
"""

import sys

import numpy as np

from traingate.checks.history import judge_history

WEEKS, CHANGE_WEEK = 52, 30


def verdicts(runs, better="lower", weeks=range(WEEKS)):
    """`runs` has a row of repeats for each week."""
    past = runs.mean(axis=1).tolist()
    for week in weeks:
        yield judge_history(
            past[:week], runs[week].tolist(), better=better, rel_tol=0, abs_tol=0, min_builds=8
        )[0]


def autocorrelated(rng):
    values = rng.normal(size=(WEEKS, 1))
    for week in range(1, WEEKS):
        values[week] = 0.5 * values[week - 1] + 0.75**0.5 * values[week]
    return values


def main(count=1000, seed=0):
    rng = np.random.default_rng(seed)
    quiet = {
        "Gaussian": (lambda: rng.normal(size=(WEEKS, 1)), "lower"),
        "Gaussian, better: neither": (lambda: rng.normal(size=(WEEKS, 1)), "neither"),
        "Gaussian, 3 repeats": (lambda: rng.normal(size=(WEEKS, 3)), "lower"),
        "autocorrelated (0.5)": (lambda: autocorrelated(rng), "lower"),
        "heavy tails (t, 3)": (lambda: rng.standard_t(3, size=(WEEKS, 1)), "lower"),
    }
    missed = False
    for name, (noise, better) in quiet.items():
        share = np.mean(["fail" in verdicts(100 + noise(), better) for _ in range(count)])
        missed |= not name.startswith("autocorrelated") and share > 0.05
        print(f"no change, {name}: {share:.1%} of {count} series failed a build", flush=True)
    for sigmas in (2, 3, 5, 10, 15):
        failed = []
        for _ in range(count // 4):
            runs = 100 + rng.normal(size=(WEEKS, 1))
            runs[CHANGE_WEEK:] += sigmas
            failed.append([v == "fail" for v in verdicts(runs, weeks=range(CHANGE_WEEK, WEEKS))])
        shares = ", ".join(
            f"{np.mean(failed, axis=0)[age - 1]:.0%} at build {age}" for age in (1, 2, 3, 8, 22)
        )
        print(f"worse by {sigmas} sigma: failing {shares}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
