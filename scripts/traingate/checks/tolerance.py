"""Whether values are close enough to their reference."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traingate.checks.outcome import CannotJudge

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Tolerance:
    abs_tol: float = 0
    rel_tol: float = 0
    better: str = "neither"
    of_smaller: bool = False  # rel_tol applies to the smaller magnitude, not the reference's

    def allowed(self, values: ArrayLike, references: ArrayLike) -> Floats:
        with np.errstate(all="ignore"):
            return np.maximum(self.abs_tol, self.rel_tol * self._magnitude(values, references))

    def refuse_if_zero_passes(self, references: ArrayLike) -> None:
        """For a positive quantity where higher is better, as when an accuracy's tolerance is in percent."""
        if self.better != "higher" or not np.size(references) or np.min(references) < 0:
            return
        if why := too_wide(self.rel_tol):
            raise CannotJudge(why)
        if 0 < (best := np.max(references)) <= self.abs_tol:
            raise CannotJudge(f"with `abs_tol: {self.abs_tol:g}`, even 0 would pass against {best:g}")

    def used(self, value: float, reference: float) -> float:
        """
        >>> Tolerance(abs_tol=0.002).used(1.502, 1.5), Tolerance(abs_tol=9).used(math.nan, 1)
        (1.0, inf)
        """
        return float(self.shares(np.array([value], float), np.array([reference], float))[0])

    @np.errstate(all="ignore")
    def shares(self, values: Floats, references: Floats) -> Floats:
        """Each error as a share of the allowed one: at most 1 exactly when the value passes."""
        errors = values - references
        unusable = ~np.isfinite(errors)
        if self.better != "neither":
            errors[errors > 0 if self.better == "higher" else errors < 0] = 0
        errors, allowed = np.abs(errors), self.allowed(values, references)
        shares: Floats = np.where(errors == 0, 0.0, errors / allowed)
        shares[unusable] = math.inf
        # On the limit, binary rounding must not decide: logs and suites are written in decimal.
        close = np.flatnonzero((shares > 0) & (shares < math.inf))
        size = np.maximum(np.maximum(np.abs(values[close]), np.abs(references[close])), allowed[close])
        for at in close[np.abs(errors[close] - allowed[close]) <= 4 * np.spacing(size)]:
            within = self._within(values[at], references[at])
            shares[at] = min(shares[at], 1.0) if within else max(shares[at], math.nextafter(1.0, 2.0))
        return shares

    def _within(self, value: float, reference: float) -> bool:
        relative = _decimal(self.rel_tol) * _decimal(float(self._magnitude(value, reference)))
        return abs(_decimal(value) - _decimal(reference)) <= max(_decimal(self.abs_tol), relative)

    def _magnitude(self, values: ArrayLike, references: ArrayLike) -> Floats:
        size: Floats = np.abs(references)
        return np.minimum(np.abs(values), size) if self.of_smaller else size


def too_wide(rel_tol: float) -> str:
    if rel_tol < 1:
        return ""
    return f"with `rel_tol: {rel_tol:g}`, even 0 would pass; for {rel_tol:g}%, write {rel_tol / 100:g}"


def _decimal(value: float) -> Decimal:
    return Decimal(repr(float(value)))


def mean(values: ArrayLike) -> float:
    return float(column_means(np.asarray(values, float).reshape(-1, 1))[0])


@np.errstate(all="ignore")
def column_means(rows: Floats) -> Floats:
    """In decimal, so that the mean of 0.1 and 0.2 is 0.15, and that of equal values is that value."""
    if (equal := (rows == rows[0]).all(axis=0)).all():
        return np.array(rows[0])
    count = len(rows)
    # Printed values become whole numbers, whose sum is exact below 2**53.
    digits = np.floor(15.9 - np.log10(np.abs(rows).max(axis=0) * count))
    scale = np.rint(10.0 ** np.clip(digits, 0, math.floor(math.log(2**53 / count, 5))))
    whole = np.rint(rows * scale)
    is_printed = (whole / scale == rows).all(axis=0) & (digits >= 0)
    binary = (rows.sum(axis=0, dtype=np.longdouble) / count).astype(float)
    means: Floats = np.where(is_printed, whole.sum(axis=0) / (scale * count), binary)
    means[equal] = rows[0][equal]
    return means
