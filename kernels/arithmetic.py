"""Arithmetic that the formulas share: rounding, unit conversion and overflow checks.

Every dividend must be at least 0 and every divisor at least 1, because compiled code divides
without checks.

Some functions also accept whole numbers that are held as floats. That serves a search's *screen*,
which runs a model's integer formulas in float vector lanes to get a cheap lower bound on the cost.
"""

from typing import TypeVar

import numpy as np

from tilewright.kernels.jit import compiled_as, formula, primitive, trailing_zeros

Number = TypeVar("Number", int, float)

ABSENT = -(2**63)
"""The value of an optional integer that was not given. No table may hold this value."""

LARGEST = 2**63 - 1
"""The largest int64. Saturating arithmetic stops here, so this value also signals an overflow."""

MAX_SCREENED = 2**44
"""The largest size at which `cdiv` and `quotient` are still exact on floats."""

LOWER_BOUND_MARGIN = 1 - 1e-12
"""A factor that keeps a lower bound valid despite the rounding errors of its float arithmetic."""

# Within these limits, no int64 count divided by a rate gives a time of zero or infinity.
MIN_RATE = 1e-30
MAX_RATE = 1e30
RATE_RULE = "must be from 1e-30 to 1e30"


@formula
def is_rate(value: float) -> bool:
    """Return whether `value` is a valid clock frequency or bandwidth."""
    return MIN_RATE <= value <= MAX_RATE


# Control over the branches of a traced formula.


@primitive
def minimum(a: int, b: int) -> int:
    """Return `min(a, b)` without adding a branch to a traced formula."""
    return min(a, b)


@primitive
def maximum(a: int, b: int) -> int:
    """Return `max(a, b)` without adding a branch to a traced formula."""
    return max(a, b)


@primitive
def choose(condition: bool, then: int, otherwise: int) -> int:
    """Return one of two values without adding a branch to a traced formula."""
    return then if condition else otherwise


@formula
def branch_on(condition: bool) -> None:
    """Make a traced formula branch on `condition` here. This has no effect on plain numbers."""
    bool(condition)


# Division and rounding.


@formula
def is_power_of_two(x: int) -> bool:
    return x & (x - 1) == 0


def _unsigned_quotient(x: int, unit: int) -> int:
    return np.int64(np.uint64(x) // np.uint64(unit))  # type: ignore[return-value]


def _float_quotient(x: float, unit: float) -> float:
    """Divide whole numbers, exactly up to MAX_SCREENED.

    Adding a half moves the quotient away from any whole number, so that a rounding error cannot
    change its floor.
    """
    return np.floor((x + 0.5) / unit)  # type: ignore[no-any-return]


@compiled_as(for_integers=_unsigned_quotient, for_floats=_float_quotient)
def quotient(x: int, unit: int) -> int:
    """Return `x // unit`, without the instructions that negative operands would need."""
    return x // unit


@primitive
def cdiv(x: int, unit: int) -> int:
    """Return the ceiling of `x / unit`."""
    return quotient(x + unit - 1, unit)


def _shift_or_divide(x: int, unit: int) -> int:
    if is_power_of_two(unit):
        return (x + unit - 1) >> trailing_zeros(unit)
    return cdiv(x, unit)


@compiled_as(for_integers=_shift_or_divide)
def cdiv_shift(x: int, unit: int) -> int:
    """Return `cdiv(x, unit)` for a unit that is usually a power of two, such as a lane count.

    Compiled code tests for a power of two and then shifts, which is much faster than dividing. For
    an arbitrary divisor, such as a tile size, the test is wasted and `cdiv` is the better choice.
    """
    return quotient(x + unit - 1, unit)


@formula
def align_up(x: int, unit: int) -> int:
    """Return `x` rounded up to a multiple of `unit`."""
    return cdiv_shift(x, unit) * unit


@formula
def align_up_pow2(x: int, unit: int) -> int:
    """Return `align_up(x, unit)` for a unit that is known to be a power of two.

    This compiles to a mask, with no test and no division, so a loop around it can be vectorised.
    """
    return (x + unit - 1) & -unit


# Conversion to floats and to time.


def _unsigned_to_float(count: int) -> float:
    """Convert through uint64, because AVX2 code can convert unsigned lanes but not signed ones."""
    return np.float64(np.uint64(count))


@compiled_as(for_integers=_unsigned_to_float, for_floats=lambda count: count)
def to_float(count: int) -> float:
    """Return the float64 that is nearest to a count, which must not be negative."""
    return float(count)


@formula
def microseconds(count: int, per_nanosecond: float) -> float:
    """Return the time taken by cycles at a clock in GHz, or by bytes at a rate in GB/s."""
    return to_float(count) / per_nanosecond / 1e3


# Counts that may not fit in an int64.


@formula
def overflows(count: int, estimate: float) -> bool:
    """Return whether the true value of a count, computed in wrapping int64, exceeds LARGEST.

    `estimate` is the same expression computed in float64. While that is below 1.5 * 2**63, the
    count cannot have wrapped all the way round, so it is negative exactly if it overflowed. The
    comparison with LARGEST is for plain Python, whose integers never wrap.
    """
    return (count < 0) | (count > LARGEST) | (estimate > 1.5 * 2.0**63)


@formula
def any_overflows(counts: tuple[int, ...], estimates: tuple[float, ...]) -> bool:
    """Return whether `overflows` holds for any count and its estimate."""
    has_overflow = False
    for i in range(len(counts)):
        has_overflow |= overflows(counts[i], estimates[i])
    return has_overflow


@formula
def saturating_mul(a: int, b: int) -> int:
    """Return `a * b`, or LARGEST if the product is larger."""
    return LARGEST if overflows(a * b, to_float(a) * to_float(b)) else a * b


@formula
def saturating_add(a: int, b: int) -> int:
    """Return `a + b`, or LARGEST if the sum is larger."""
    return min(a, LARGEST - b) + b


def _mul_div_upper_bound(x: float, part: float, whole: float) -> float:
    """Return an upper bound on `mul_div`, with a margin far above the rounding errors."""
    return x * (part / whole + 1e-12)


@compiled_as(for_floats=_mul_div_upper_bound)
def mul_div(x: int, part: int, whole: int) -> int:
    """Return `x * part // whole` for `part <= whole`, even if the product overflows an int64.

    A float estimate of the result is corrected by its remainder. The two products in the remainder
    may wrap, but the estimate is so close that their difference is still exact.
    """
    estimate = int(to_float(x) * (to_float(part) / to_float(whole)) * (1 - 2.0**-52))
    return estimate + (x * part - estimate * whole) // whole


@formula
def argmax(values: tuple[float, ...]) -> int:
    """Return the index of the first of the largest values."""
    largest = 0
    for i in range(1, len(values)):
        if values[i] > values[largest]:
            largest = i
    return largest
