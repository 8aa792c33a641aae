"""Every tolerance: what rounding alone may explain, by precision and as a twin run measures it."""

import math
from collections.abc import Iterable, Mapping
from statistics import median

from traingate.audit.fingerprints import ZERO, Table, distance, size

# Coarsest first: the relative difference between two gradients below which rounding alone may be the cause.
FLOOR = {"bfloat16": 2e-2, "float16": 4e-3, "tf32": 4e-3, "float32": 1e-4}
# The share of itself by which a twin's weights are moved: one unit of rounding; in float32, a few.
UNIT = {"bfloat16": 2**-8, "float16": 2**-11, "tf32": 2**-11, "float32": 2**-21}
EQUAL = 2e-6  # Copies are equal to the bit, but two devices may round their fingerprints differently.
MARGIN = 5  # times the noise
BLIND = 0.5  # A tolerance beyond this would pass a gradient that is half as large.
KINK = 0.05  # the most by which one input on the other side of a ReLU is taken to change a gradient
PLAIN = 0.2  # A difference above this is no flipped ReLU or routing choice.
PER_DRIFT = 20  # the error of a gradient, for each share by which the weights have drifted apart


def rounding_of(dtype: str) -> float:
    """The relative error that storing a tensor again may leave in its fingerprint."""
    return 2 * UNIT[dtype] if dtype in ("bfloat16", "float16") else EQUAL


class Noise:
    """The errors that each tensor has shown, in twins or in updates that passed."""

    def __init__(self, floor: float, margin: float = MARGIN) -> None:
        self.floor, self.margin = floor, margin
        self.seen: dict[str, float] = {}
        self.typical = 0.0

    def learn(self, errors: Mapping[str, float]) -> None:
        for key, error in errors.items():
            self.seen[key] = max(self.seen.get(key, 0.0), error)
        self.typical = median(self.seen.values()) if self.seen else 0.0

    def tolerance(self, key: str = "") -> float:
        return max(self.floor, self.margin * self.seen.get(key, 0.0), self.margin * self.typical)


def moves(before: Table, after: Table) -> Table:
    return {key: one - before[key] for key, one in after.items() if key in before}


def step_tolerance(least: float, gradient_error: float, step: float, weight: float, dtype: str) -> float:
    """As a distance. Adam steps by the sign of a tiny gradient, so it turns an error e into about √e."""
    return max((least + 4 * math.sqrt(gradient_error)) * step + rounding_of(dtype) * weight, 1e-30)


def own_errors(ours: Table, theirs: Table, keys: Iterable[str]) -> dict[str, float]:
    """Against each tensor's own size, however small, as an optimizer that normalises sees them."""
    found = {}
    for key in keys:
        one, other = ours.get(key, ZERO), theirs.get(key, ZERO)
        found[key] = distance(one, other) / max(size(one), size(other), 1e-30)
    return found
