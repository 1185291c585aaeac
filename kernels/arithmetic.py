"""Integer helpers shared by the formulas. Dividends are at least 0 and divisors at least 1."""

import numpy as np

from tilewright.kernels.jit import formula, primitive

OK = 0
"""The status of a row that breaks no rule. A model numbers its rules from 1."""

ABSENT = -(2**63)
"""Stands for an optional integer that was not given. No table may hold this value."""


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
def is_power_of_two(x: int) -> bool:
    return x & (x - 1) == 0


@formula
def align_up(x: int, unit: int, power_of_two: bool) -> int:
    """`x` rounded up to a multiple of `unit`. The mask vectorises; a division never does."""
    if power_of_two:
        return (x + unit - 1) & -unit
    return ((x - 1) // unit + 1) * unit


@formula
def real(count: int) -> float:
    """A count as the nearest float64. AVX2 converts unsigned lanes, but not signed ones."""
    return np.float64(np.uint64(count))


@formula
def overflows(count: int, estimate: float) -> bool:
    """Whether a count computed in wrapping int64 is truly past 2**63 - 1.

    `estimate` is the same expression in float64. Below 1.5 * 2**63 the count cannot have wrapped
    all the way round, so its sign settles the matter exactly.
    """
    return (count < 0) | (estimate > 1.5 * 2.0**63)
