"""A deterministic trainer repeats its rounding errors as exactly as its faults. This tells the two apart."""

import numpy as np

from traingate.commands.samples import Sample
from traingate.stats.noise import Floats

FIRST_ERROR = 2**-6  # two units of bfloat16's last place, before any update has amplified them
LARGEST_ERROR = 0.1
FULL_PRECISION = 1e-5
JUMP = 300  # times all earlier errors
FEWEST_STEPS = 8  # from which errors of one sign are a bias


def fails_steadily(sample: Sample, allowed: Floats, better: str) -> bool:
    errors = sample.values - sample.references
    worse = {"lower": errors, "higher": -errors}.get(better, errors * np.sign(errors[0]))
    steady = worse.mean(axis=0) > 3 * worse.std(axis=0)
    return bool(allowed.any() and ((worse > allowed).all(axis=0) & steady).any())


def agrees_in_full_precision(sample: Sample) -> bool:
    """A curve that does shows that the trainer has no rounding errors of half precision."""
    errors = np.abs(_relative_errors(sample))
    return len(errors) >= FEWEST_STEPS and 0 < errors.max() < FULL_PRECISION


def looks_like_half_precision(sample: Sample) -> bool:
    """Such errors are small, are there from the first steps, and go both ways."""
    errors = _relative_errors(sample)
    sizes = np.abs(errors)
    if sizes[0] > FIRST_ERROR or sizes.max() > LARGEST_ERROR:
        return False
    earlier = np.maximum(np.maximum.accumulate(sizes), _smallest_visible_error(sample))
    jumps = sizes[3:] > JUMP * earlier[2:-1]
    one_sided = np.count_nonzero(errors) >= FEWEST_STEPS and not errors.min() < 0 < errors.max()
    return not jumps.any() and not one_sided


def _relative_errors(sample: Sample) -> Floats:
    """For each step. A value that passes near zero is measured against the curve's usual size."""
    sizes = np.abs(sample.references).mean(axis=0)
    scale = np.maximum(np.maximum(sizes, sizes.mean()), np.finfo(float).tiny)
    return np.asarray((sample.values - sample.references).mean(axis=0) / scale)


def _smallest_visible_error(sample: Sample) -> float:
    logged_in_half = not (sample.references.astype(np.float32).view(np.uint32) & 0xFFF).any()
    printed = sample.resolution / (np.abs(sample.references).mean() or 1)
    return max(2**-10 if logged_in_half else 1e-6, float(printed))
