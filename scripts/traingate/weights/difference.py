"""How far one tensor's values are from another's."""

from dataclasses import dataclass

import numpy as np

from traingate.weights.tensor import Array


@dataclass
class Difference:
    """Gathered over a tensor's chunks."""

    abs_tol: float
    rel_tol: float
    may_be_infinite: bool = False
    """For an attention mask, or a plain number such as the best loss so far."""
    not_finite: int = 0
    beyond: int = 0
    """How many values are further apart than allowed."""
    largest: float = 0
    """The largest error among those."""
    used: float = 0
    """The worst error as a share of the allowed one."""

    def add(self, actual: Array, reference: Array) -> None:
        if actual.dtype.kind in "fc":
            finite = np.isfinite(actual) & np.isfinite(reference)
            if self.may_be_infinite:
                finite |= actual == reference
            if not finite.all():
                self.not_finite += int(np.count_nonzero(~finite))
                actual, reference = actual[finite], reference[finite]
        unequal = actual != reference
        if not unequal.any():
            return
        if actual.dtype.kind in "SU":
            self.beyond += int(np.count_nonzero(unequal))
            self.used = np.inf
            return
        with np.errstate(all="ignore"):
            error, magnitude = _error_and_magnitude(actual[unequal], reference[unequal])
            allowed = np.fmax(self.abs_tol, self.rel_tol * magnitude)
            self.used = max(self.used, float(np.nan_to_num(error / allowed, nan=np.inf, posinf=np.inf).max()))
        beyond = error[(error > allowed) | np.isinf(error)]
        self.beyond += beyond.size
        self.largest = max(self.largest, float(beyond.max(initial=0)))


def _error_and_magnitude(actual: Array, reference: Array) -> tuple[Array, Array]:
    wide = np.promote_types(actual.dtype, np.float64)
    magnitude = np.abs(reference.astype(wide))
    if actual.dtype.kind in "fc":
        return np.abs(actual.astype(wide) - reference), magnitude
    # A float64 cannot tell large integers apart, and a signed difference can overflow.
    high, low = np.maximum(actual, reference), np.minimum(actual, reference)
    return high.astype(np.uint64) - low.astype(np.uint64), magnitude
