import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from traingate.checks.tolerance import Tolerance, mean

decimals = st.decimals(min_value=-1000, max_value=1000, places=4)
tolerances = st.decimals(min_value=0, max_value=2, places=3)


@given(decimals, decimals, tolerances, tolerances, st.booleans())
def test_agrees_with_exact_decimal_arithmetic(value, reference, abs_tol, rel_tol, of_smaller):
    magnitude = min(abs(value), abs(reference)) if of_smaller else abs(reference)
    within = abs(value - reference) <= max(abs_tol, rel_tol * magnitude)
    tolerance = Tolerance(float(abs_tol), float(rel_tol), of_smaller=of_smaller)
    assert (tolerance.used(float(value), float(reference)) <= 1) == within


@given(decimals, tolerances, st.sampled_from([1, -1]), st.booleans())
def test_the_limit_passes_and_the_next_float_fails(reference, size, sign, relative):
    limit = float(reference + sign * (size * abs(reference) if relative else size))
    tolerance = Tolerance(rel_tol=float(size)) if relative else Tolerance(abs_tol=float(size))
    assert tolerance.used(limit, float(reference)) <= 1
    if limit:
        assert tolerance.used(math.nextafter(limit, sign * math.inf), float(reference)) > 1


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("better", ["higher", "lower", "neither"])
def test_what_is_not_finite_never_passes(bad, better):
    tolerance = Tolerance(1e300, 1e300, better)
    assert tolerance.used(bad, 1.0) == tolerance.used(1.0, bad) == tolerance.used(bad, bad) == math.inf


@pytest.mark.parametrize(
    ("better", "value", "used"),
    [("higher", 50, 0), ("higher", -12, 2), ("lower", -50, 0), ("lower", -8, 2), ("neither", -9.5, 0.5)],
)
def test_direction_with_a_negative_reference(better, value, used):
    assert Tolerance(rel_tol=0.1, better=better).used(value, -10) == used


@pytest.mark.parametrize(("better", "value"), [("higher", 0.999), ("lower", 1.001)])
def test_a_small_change_for_the_worse_counts(better, value):
    assert Tolerance(better=better).used(value, 1) > 1


def test_the_limit_is_decimal_among_large_values_too():
    assert Tolerance(abs_tol=0.1).used(1e14 + 0.1, 1e14) <= 1
    assert Tolerance(abs_tol=0.095).used(1e14 + 0.1, 1e14) > 1  # 0.094 apart in binary


def test_a_zero_reference_does_not_switch_the_check_off():
    assert Tolerance(rel_tol=0.5).used(1e-9, 0) == math.inf
    assert Tolerance(rel_tol=0.5).used(0, 0) == 0


def test_an_overflowing_error_fails():
    assert Tolerance(rel_tol=1e300).used(1e308, -1e308) == math.inf


@given(st.lists(decimals, min_size=1, max_size=6))
def test_the_mean_is_the_decimal_one(values):
    assert mean([float(value) for value in values]) == float(sum(values, Decimal(0)) / len(values))


def test_the_mean_keeps_nan():
    assert math.isnan(mean([1.0, math.nan]))
    assert math.isnan(mean([math.inf, -math.inf]))
