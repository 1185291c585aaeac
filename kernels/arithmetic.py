"""Integer helpers shared by the formulas. Dividends are at least 0 and divisors at least 1."""

from typing import TypeVar

import numpy as np

from tilewright.kernels.jit import compiled_as, formula, primitive, trailing_zeros

Number = TypeVar("Number", int, float)

ABSENT = -(2**63)
"""Stands for an optional integer that was not given. No table may hold this value."""

LARGEST = 2**63 - 1
MOST_SCREENED = 2**44
"""Up to this size, integer formulas can run on floats with every rounding to a unit exact."""
JUST_UNDER_1 = 1 - 1e-12
"""A lower bound times this stays one, whatever the rounding errors of its float arithmetic."""
LEAST_RATE, MOST_RATE = 1e-30, 1e30
"""Between these, no count of int64 becomes a time of zero or infinity."""
NOT_A_RATE = "not from 1e-30 to 1e30"


@primitive
def minimum(a: int, b: int) -> int:
    return min(a, b)


@primitive
def maximum(a: int, b: int) -> int:
    return max(a, b)


@primitive
def choose(condition: bool, then: int, otherwise: int) -> int:
    return then if condition else otherwise


@formula
def settle(condition: bool) -> None:
    """Make a traced tree branch on the condition here. To numbers it does nothing."""
    bool(condition)


@primitive
def cdiv(x: int, unit: int) -> int:
    """The ceiling of `x / unit`."""
    return (x + unit - 1) // unit


@formula
def align_up(x: int, unit: int) -> int:
    """Return `x` rounded up to a multiple of `unit`."""
    return cdiv(x, unit) * unit


@formula
def is_power_of_two(x: int) -> bool:
    return x & (x - 1) == 0


@formula
def align_up_vectorised(x: int, unit: int, power_of_two: bool) -> int:
    """`x` rounded up to a multiple of `unit`. The mask vectorises; a division never does."""
    if power_of_two:
        return (x + unit - 1) & -unit
    return ((x - 1) // unit + 1) * unit


def _unsigned_quotient(x: int, unit: int) -> int:
    return np.int64(np.uint64(x) // np.uint64(unit))  # type: ignore[return-value]


def _float_quotient(x: float, unit: float) -> float:
    """Exact for whole numbers up to MOST_SCREENED. The half keeps rounding clear of the floor."""
    return np.floor((x + 0.5) / unit)  # type: ignore[no-any-return]


@compiled_as(_unsigned_quotient, for_floats=_float_quotient)
def quotient(x: int, unit: int) -> int:
    """`x // unit`, without the instructions that negative operands would need."""
    return x // unit


@formula
def pieces(x: int, size: int) -> int:
    """The ceiling of `x / size`, where `size` may be anything."""
    return quotient(x + size - 1, size)


def _shifted_groups(x: int, unit: int) -> int:
    if is_power_of_two(unit):
        return (x + unit - 1) >> trailing_zeros(unit)
    return pieces(x, unit)


@compiled_as(_shifted_groups, for_floats=pieces)
def groups(x: int, unit: int) -> int:
    """The same ceiling for a unit of hardware, which is mostly a power of two and then a shift."""
    return pieces(x, unit)


@formula
def padded(x: int, unit: int) -> int:
    return groups(x, unit) * unit


def _unsigned_real(count: int) -> float:
    return np.float64(np.uint64(count))


@compiled_as(_unsigned_real, for_floats=lambda count: count)
def real(count: int) -> float:
    """A count as the nearest float64. AVX2 converts unsigned lanes, but not signed ones."""
    return float(count)


@formula
def microseconds(count: int, per_nanosecond: float) -> float:
    """Cycles at a clock in GHz, or bytes at a rate in GB/s."""
    return real(count) / per_nanosecond / 1e3


@formula
def overflows(count: int, estimate: float) -> bool:
    """Whether a count computed in wrapping int64 is truly past 2**63 - 1.

    `estimate` is the same expression in float64. Below 1.5 * 2**63 the count cannot have wrapped
    all the way round, so its sign settles the matter exactly. Python's own integers never wrap.
    """
    return (count < 0) | (count > LARGEST) | (estimate > 1.5 * 2.0**63)


@formula
def any_overflows(counts: tuple[int, ...], estimates: tuple[float, ...]) -> bool:
    found = False
    for i in range(len(counts)):
        found |= overflows(counts[i], estimates[i])
    return found


@formula
def capped_product(a: int, b: int) -> int:
    """`a * b`, or LARGEST if that is less."""
    return LARGEST if overflows(a * b, real(a) * real(b)) else a * b


@formula
def capped_sum(a: int, b: int) -> int:
    return min(a, LARGEST - b) + b


def _share_at_most(x: float, part: float, whole: float) -> float:
    """An upper bound. Its margin is far above the rounding errors of the terms."""
    return x * (part / whole + 1e-12)


@compiled_as(for_floats=_share_at_most)
def share_of(x: int, part: int, whole: int) -> int:
    """`x * part // whole` for `part <= whole`, where the product may be past int64.

    A float estimate is off by so little that the remainder survives the wrapping of its terms.
    """
    estimate = int(real(x) * (real(part) / real(whole)) * (1 - 2.0**-52))
    return estimate + (x * part - estimate * whole) // whole


@formula
def is_rate(value: float) -> bool:
    return LEAST_RATE <= value <= MOST_RATE
