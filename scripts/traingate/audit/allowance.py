"""How far rounding alone may take two runs apart. It grows, as each update amplifies earlier errors."""

import statistics
from collections.abc import Mapping

from traingate.audit.noise import FLOOR

MARGIN = 10
USELESS = 0.5  # A tolerance beyond this would pass a doubled gradient.
KINK = 0.05
_UNITS = {"bfloat16": 8e-3, "float16": 1e-3}


def rounding_of(dtype: str) -> float:
    """The relative error that storing a tensor again may leave in its fingerprint."""
    return _UNITS.get(dtype, 2e-6)


class Allowance:
    def __init__(self, precisions: set[str], dtypes: Mapping[str, str], fixed: float = 0) -> None:
        self.fixed = fixed
        self.floor = max(FLOOR[precision] for precision in precisions)
        if _UNITS.keys() & dtypes.values():  # Then gradients are also added up in half precision.
            self.floor *= 5
        self._seen: dict[str, float] = {}
        self.typical = 0.0

    def learn(self, errors: Mapping[str, float]) -> None:
        """From a twin run, or from an update that passed."""
        for key, error in errors.items():
            self._seen[key] = max(self._seen.get(key, 0), error)
        self.typical = statistics.median(self._seen.values()) if self._seen else 0

    def of(self, key: str = "") -> float:
        return self.fixed or max(self.floor, MARGIN * self._seen.get(key, 0), MARGIN * self.typical)

    @property
    def is_useless(self) -> bool:
        return not self.fixed and self.of() > USELESS

    def beyond(self, errors: Mapping[str, float]) -> list[str]:
        """The worst first."""
        limits = {key: self.fixed or min(self.of(key), USELESS) for key in errors}
        return sorted((key for key in errors if errors[key] > limits[key]), key=lambda key: -errors[key])
