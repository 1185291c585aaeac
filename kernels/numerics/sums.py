"""Rounding error bounds for sums and dot products whose order of accumulation is unknown.

Each of the n terms is an interval, with a midpoint x and a radius r. The formulas use:

    u   the accumulator's unit roundoff, which is 2^-24 for float32
    s   |sum of x|
    S   sum of |x|
    Q   sqrt(sum of x^2)
    C   sum of r

A device's result lies within a radius of the sum of the midpoints. That radius is C, plus small
allowances for underflow and for the float64 arithmetic here, plus the bound of one of three rules:

    rigorous = g / (1 - g) * ((S + s) / 2 + C),  where g = 2u(n + 2)
    sqrt     = min(rigorous, 4u sqrt(n) (s + Q + C))
    drift    = min(rigorous, 4u sqrt(n) (s + Q + C) + un(s + 3Q + C))

`rigorous` is a worst case. In any order, no partial sum is larger than the sum of the positive or
of the negative terms, which is at most (S + s) / 2 + C. An addition that truncates errs by at most
2u of its result. The count n + 2 covers the additions and the rounding of unfused products, and
1 / (1 - g) covers the errors of the errors.

The other two rules are statistical. They assume that the order is unrelated to the values, so that
a partial sum is about s + Q at most. Independent errors then grow as sqrt(n), and errors that
share a sign, as those of truncation do, grow as n. The constants are checked on simulated kernels
by `bench/test_tolerances.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.intervals import Ends, midpoint_and_radius

DRIFT, SQRT, RIGOROUS = range(3)

# The flags that `measure_terms` returns.
HAS_FRACTION = 1
"""Some value is not an integer."""
NEEDS_FLOAT64 = 2
"""Some magnitude is so extreme that sums of squared products may not be normal in float32."""

_MIN_FLOAT32_FACTOR = 2.0**-30
_MAX_FLOAT32_FACTOR = 2.0**24
_FLOAT64_EPSILON = 2.0**-52


class SumParameters(NamedTuple):
    """What a batch of sums has in common. It travels as an array of float64."""

    rule: int
    unit_roundoff: float
    min_positive: float
    """The accumulator's smallest subnormal, which bounds the error of one underflow."""
    largest: float
    """The accumulator's largest finite value."""
    is_integral: bool
    """Whether every term is an integer."""


@formula
def read_sum_parameters(fields: In) -> SumParameters:
    return SumParameters(
        rule=int(fields[0]),
        unit_roundoff=fields[1],
        min_positive=fields[2],
        largest=fields[3],
        is_integral=fields[4] != 0,
    )


@formula
def measure_terms(values: In, min_magnitudes: In, magnitudes: Out, squares: Out) -> int:
    """Write the magnitude of each value and its square, and return the flags that apply.

    A magnitude that is not zero is raised to its minimum. One minimum may stand for all.
    """
    flags = 0
    is_uniform = len(min_magnitudes) == 1
    uniform_minimum = min_magnitudes[0]
    for i in range(len(values)):
        magnitude = abs(values[i])
        flags |= HAS_FRACTION if np.floor(magnitude) != magnitude else 0
        if magnitude > 0:
            magnitude = max(magnitude, uniform_minimum if is_uniform else min_magnitudes[i])
        is_moderate = _MIN_FLOAT32_FACTOR <= magnitude <= _MAX_FLOAT32_FACTOR
        flags |= NEEDS_FLOAT64 if (magnitude != 0) & (not is_moderate) else 0
        magnitudes[i] = magnitude
        squares[i] = magnitude * magnitude
    return flags


@formula
def rounding_error_bound(
    rule: int, n: float, u: float, s: float, S: float, Q: float, C: float
) -> float:
    """Return a rule's bound. The module's docstring defines the symbols."""
    g = 2 * u * (n + 2)
    rigorous = g / (1 - g) * ((S + s) / 2 + C) if g < 1 else math.inf
    independent = 4 * u * math.sqrt(n) * (s + Q + C)
    drift = u * n * (s + 3 * Q + C) if rule == DRIFT else 0.0
    return rigorous if rule == RIGOROUS else min(rigorous, independent + drift)


@formula
def enclose_sum(
    parameters: SumParameters, n: float, total: float, S: float, squares: float, C: float
) -> Ends:
    """Return the interval of one sum, whose midpoints add up to `total`. `squares` is Q^2."""
    u = parameters.unit_roundoff
    s = abs(total)
    radius = rounding_error_bound(parameters.rule, n, u, s, S, math.sqrt(squares), C)
    radius += C + n * (parameters.min_positive + _FLOAT64_EPSILON * S)

    # The accumulator holds every integer up to 1 / u, so a sum that stays below it never rounds.
    # A total of Inf or NaN is also the same in any order.
    is_exact = (C == 0) & ((S == 0) | (parameters.is_integral & (S * u <= 1)))
    is_finite = s < math.inf
    radius = radius if is_finite & (not is_exact) else 0.0

    # The comparisons are negated so that a NaN also makes the sum unbounded.
    has_unbounded_term = not math.inf > C
    may_overflow = is_finite & (not (S + s) / 2 + radius <= parameters.largest)
    may_be_anything = has_unbounded_term | may_overflow
    low = -math.inf if may_be_anything else total - radius
    high = math.inf if may_be_anything else total + radius
    return low, high


@formula
def enclose_sums(
    totals: In,
    magnitudes: In,
    squares: In,
    radii: In,
    counts: In,
    low: Out,
    high: Out,
    parameter_fields: In,
) -> None:
    """Write the interval of each sum.

    One count may stand for all the sums. In that case `radii` may be empty, for exact terms.
    """
    parameters = read_sum_parameters(parameter_fields)
    n = counts[0]
    if len(radii) == 0:
        for i in range(len(totals)):
            low[i], high[i] = enclose_sum(parameters, n, totals[i], magnitudes[i], squares[i], 0.0)
    elif len(counts) == 1:
        for i in range(len(totals)):
            low[i], high[i] = enclose_sum(
                parameters, n, totals[i], magnitudes[i], squares[i], radii[i]
            )
    else:
        for i in range(len(totals)):
            low[i], high[i] = enclose_sum(
                parameters, counts[i], totals[i], magnitudes[i], squares[i], radii[i]
            )


@formula
def enclose_accumulated(
    totals: In,
    magnitudes: In,
    squares: In,
    radii: In,
    low: Out,
    high: Out,
    parameter_fields: In,
    n: int,
    margin: float,
) -> None:
    """Add sums to the accumulators whose intervals are in `low` and `high`, in place.

    The accumulator is the last of the `n` terms. `radii` may be empty, for exact terms.
    `magnitudes` and `squares` may be underestimates, which multiplying by `margin` corrects.
    """
    shared = read_sum_parameters(parameter_fields)
    has_radii = len(radii) > 0
    for i in range(len(totals)):
        midpoint, radius = midpoint_and_radius(low[i], high[i])
        parameters = SumParameters(
            rule=shared.rule,
            unit_roundoff=shared.unit_roundoff,
            min_positive=shared.min_positive,
            largest=shared.largest,
            is_integral=shared.is_integral & (np.floor(midpoint) == midpoint),
        )
        S = magnitudes[i] * margin + abs(midpoint)
        Q_squared = squares[i] * margin + midpoint * midpoint
        C = radius + radii[i] if has_radii else radius
        low[i], high[i] = enclose_sum(parameters, n, totals[i] + midpoint, S, Q_squared, C)
