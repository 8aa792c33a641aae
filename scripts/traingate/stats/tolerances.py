"""How far a healthy run may stray, from repeats. docs/figures.md explains the method."""

import math
from typing import NamedTuple

import numpy as np

from traingate.stats.noise import Floats

FALSE_ALARMS = 0.01  # for a whole build
FEWEST_REPEATS = 3
STEADY_MARGIN = 3.0
ROUNDING_MARGIN = 30.0
POWER = 1.645  # standard deviations beyond the tolerance at which a change is caught 95% of the time


class Reach(NamedTuple):
    tolerance: float
    detectable: float  # the smallest change that then fails reliably


def reach(
    errors: Floats,
    resolution: float,
    checks: int = 1,
    *,
    better: str = "neither",
    paired: bool = False,
    rounding: bool = False,
) -> Reach:
    """A prediction bound for one of a build's checks. `errors` has a row per repeat and a column per step.

    With `paired`, the reference is itself just one such run. With `rounding`, the errors are tiny.
    """
    from scipy.special import ndtri, stdtrit

    repeats, steps = errors.shape
    mean, sigma = errors.mean(axis=0), errors.std(axis=0, ddof=1)
    bias = {"lower": mean, "higher": -mean}.get(better, np.abs(mean))
    sigma = sigma * math.sqrt(2 if paired else 1 + 1 / repeats)
    # Taking the widest step already allows for many steps, unless the repeats are very many.
    chance = FALSE_ALARMS / 2 / checks
    factor = max(-float(stdtrit(repeats - 1, chance)), -float(ndtri(chance / steps)))
    needed = bias + np.maximum(factor * sigma, resolution)
    if not np.ptp(errors, axis=0).any():
        # Equal repeats show one draw of the rounding errors, and any change of the code draws again.
        needed = np.maximum(needed, (ROUNDING_MARGIN if rounding else STEADY_MARGIN) * bias)
    widest = int(needed.argmax())
    tolerance = max(float(needed[widest]), 0)
    headroom = abs(mean[widest]) if better == "neither" else -bias[widest]
    return Reach(tolerance, tolerance + float(headroom + POWER * sigma[widest]))


def whole_step(values: Floats) -> float:
    """The resolution of whole numbers that differ, such as epochs counted at every fifth; else 0.

    >>> whole_step(np.array([10.0, 25, 15])), whole_step(np.array([7.0, 7])), whole_step(np.array([1.5, 2]))
    (5.0, 0.0, 0.0)
    """
    if not np.ptp(values) or (values % 1).any():
        return 0.0
    return float(math.gcd(*map(int, values.flat)))


def rounded_up(value: float) -> float:
    """To two digits.

    >>> rounded_up(0.012301), rounded_up(0.1), rounded_up(0)
    (0.013, 0.1, 0.0)
    """
    digits, _, exponent = f"{value:.9e}".partition("e")
    return float(f"{math.ceil(float(digits) * 10 - 1e-7)}e{int(exponent) - 1}")
