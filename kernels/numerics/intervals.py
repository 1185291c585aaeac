"""Interval arithmetic on single elements, and the loops that apply it to arrays.

An interval is a pair of float64 ends that encloses every value that a correct device may give.
Two intervals have a special meaning:

- If both ends are NaN, the value is certainly NaN.
- If the ends are -Inf and +Inf, the interval is *unbounded*: the value may be anything, even NaN.

The ends are computed with ordinary rounding to nearest, not with directed rounding. The error of
that is covered by `widen_intervals`, which follows every operation that rounds.
"""

import math

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.arithmetic import ADD, DIV, MUL, SUB
from tilewright.kernels.numerics.bits import (
    FRACTION_BITS32,
    FRACTION_BITS64,
    MAX_INVERTIBLE_EXPONENT,
    MIN_EXPONENT32,
    MIN_EXPONENT64,
    MIN_NORMAL32,
    exponent_of,
    power_of_two,
)

Ends = tuple[float, float]
"""The low and the high end of one interval."""

_ERROR_MARGIN = 1 + 2.0**-20
"""Enlarges an error bound enough to cover the float64 rounding of the ends themselves."""
_EXP_ARGUMENT_ERROR = 2.0001 * 2.0**-24
"""The relative error of two float32 roundings, with a margin for the terms of higher order."""
_MAX_EXP_ARGUMENT = 1e3
"""Beyond this magnitude, exp is 0 or Inf in every format."""
_ONE_ULP_MORE = 1 + 2.0**-FRACTION_BITS32
"""A value times this is still above the value after it has been rounded to a normal float32."""


@formula
def is_unbounded(low: float, high: float) -> bool:
    return (low == -math.inf) & (high == math.inf)


@formula
def corner_values(
    opcode: int, a_low: float, a_high: float, b_low: float, b_high: float
) -> tuple[float, float, float, float]:
    """Return the results for the four pairs of one end of `a` and one end of `b`."""
    if opcode == ADD:
        return a_low + b_low, a_high + b_high, a_low + b_high, a_high + b_low
    if opcode == SUB:
        return a_low - b_high, a_high - b_low, a_low - b_low, a_high - b_high
    if opcode == MUL:
        return a_low * b_low, a_low * b_high, a_high * b_low, a_high * b_high
    return a_low / b_low, a_low / b_high, a_high / b_low, a_high / b_high


@formula
def combine_ends(opcode: int, a_low: float, a_high: float, b_low: float, b_high: float) -> Ends:
    """Return the exact range of a + b, a - b, a * b or a / b.

    Each of these takes its extremes at the four corners, unless the divisor may be zero. A NaN at
    a corner (from Inf - Inf, say) is the certain result if both operands are single values.
    Otherwise the result may or may not be NaN, and so it is unbounded.
    """
    p, q, r, s = corner_values(opcode, a_low, a_high, b_low, b_high)
    are_points = (a_low == a_high) & (b_low == b_high)
    is_nan = (a_low != a_low) | (b_low != b_low) | (are_points & (p != p))
    may_be_anything = (p != p) | (q != q) | (r != r) | (s != s)
    may_be_anything |= is_unbounded(a_low, a_high) | is_unbounded(b_low, b_high)
    may_be_anything |= (opcode == DIV) & (b_low <= 0) & (b_high >= 0) & (b_low < b_high)

    low = -math.inf if may_be_anything else min(min(p, q), min(r, s))
    high = math.inf if may_be_anything else max(max(p, q), max(r, s))
    return (math.nan if is_nan else low), (math.nan if is_nan else high)


@formula
def combine_each(
    opcode: int, a_low: In, a_high: In, b_low: In, b_high: In, low: Out, high: Out
) -> None:
    for i in range(len(low)):
        low[i], high[i] = combine_ends(opcode, a_low[i], a_high[i], b_low[i], b_high[i])


@formula
def combine_intervals(
    a_low: In, a_high: In, b_low: In, b_high: In, low: Out, high: Out, opcode: int
) -> None:
    """Apply `combine_ends` to arrays, with a constant opcode so that each gets its own loop."""
    if opcode == ADD:
        combine_each(ADD, a_low, a_high, b_low, b_high, low, high)
    elif opcode == SUB:
        combine_each(SUB, a_low, a_high, b_low, b_high, low, high)
    elif opcode == MUL:
        combine_each(MUL, a_low, a_high, b_low, b_high, low, high)
    else:
        combine_each(DIV, a_low, a_high, b_low, b_high, low, high)


@formula
def propagate_unbounded(operand_low: In, operand_high: In, low: Out, high: Out) -> None:
    """Make a function's result unbounded where its operand is, or may be outside the domain."""
    for i in range(len(low)):
        has_nan_end = (low[i] != low[i]) | (high[i] != high[i])
        may_leave_domain = has_nan_end & (operand_low[i] < operand_high[i])
        may_be_anything = is_unbounded(operand_low[i], operand_high[i]) | may_leave_domain
        new_low = -math.inf if may_be_anything else low[i]
        new_high = math.inf if may_be_anything else high[i]
        low[i] = new_low
        high[i] = new_high


@formula
def error_bound(end: float, fraction_bits: int, min_exponent: int, ulps: float) -> float:
    """Return how far a result near `end` may move when it is approximated and then rounded.

    - A float64 result errs by `ulps` float64 ULPs, and by at least one, since `end` was rounded.
    - A float32 result errs by `ulps` float32 ULPs, a figure that includes the final rounding, and
      by at least the half ULP of correct rounding.
    - A narrower result is approximated in float32 and then rounded, so the two errors add.

    Correct rounding (`ulps` is 0) cannot pass an end that is itself a value of the format.
    """
    exponent = min(exponent_of(end), MAX_INVERTIBLE_EXPONENT)
    if fraction_bits == FRACTION_BITS64:
        return max(ulps, 1.0) * power_of_two(max(exponent - FRACTION_BITS64, MIN_EXPONENT64))

    ulp_exponent = max(exponent, min_exponent) - fraction_bits
    end_in_ulps = end * power_of_two(-ulp_exponent)
    is_exact = (ulps == 0) & (np.floor(end_in_ulps) == end_in_ulps)
    rounding_error = 0.0 if is_exact else power_of_two(ulp_exponent - 1)
    approximation_error = ulps * power_of_two(max(exponent, MIN_EXPONENT32) - FRACTION_BITS32)
    if fraction_bits == FRACTION_BITS32:
        return max(rounding_error, approximation_error)
    return rounding_error + approximation_error


@formula
def widen_high_end(
    end: float, fraction_bits: int, min_exponent: int, largest: float, ulps: float
) -> float:
    """Return a high end raised by its error bound, or Inf if the result may overflow."""
    raised = end + error_bound(end, fraction_bits, min_exponent, ulps) * _ERROR_MARGIN
    # Neither an approximation nor a rounding changes a sign.
    raised = min(raised, 0.0) if end <= 0 else raised
    if raised > largest:
        return math.inf
    return raised if abs(end) < math.inf else end


@formula
def widen_intervals(
    low: Out, high: Out, fraction_bits: int, min_exponent: int, largest: float, ulps: float
) -> None:
    """Widen exact ranges in place, by the error of computing a result in the given format."""
    for i in range(len(low)):
        low[i] = -widen_high_end(-low[i], fraction_bits, min_exponent, largest, ulps)
        high[i] = widen_high_end(high[i], fraction_bits, min_exponent, largest, ulps)


@formula
def widen_exp(operand_low: In, operand_high: In, low: Out, high: Out) -> None:
    """Widen the exact range of exp(x) in place, for devices that compute exp2(x * log2(e)).

    The constant and the product are both rounded to float32. That moves x by up to 2u|x|, where
    u = 2^-24, and so changes the result by the same relative amount. A subnormal result may also
    be flushed to zero.
    """
    for i in range(len(low)):
        magnitude = max(-operand_low[i], operand_high[i])
        magnitude = magnitude if magnitude < _MAX_EXP_ARGUMENT else _MAX_EXP_ARGUMENT
        relative_error = _EXP_ARGUMENT_ERROR * magnitude
        lowered = low[i] * (1 - relative_error)
        raised = high[i] * (1 + relative_error)
        low[i] = 0.0 if abs(lowered) < MIN_NORMAL32 else lowered
        high[i] = raised


@formula
def midpoint_and_radius(low: float, high: float) -> tuple[float, float]:
    """Return an interval's midpoint and radius. If the radius is infinite, the midpoint is 0."""
    radius = high * 0.5 - low * 0.5 if low < high else 0.0
    midpoint = low + radius if radius < math.inf else 0.0
    return midpoint, radius


@formula
def midpoints_and_radii(low: In, high: In, midpoints: Out, radii: Out) -> None:
    for i in range(len(low)):
        midpoints[i], radii[i] = midpoint_and_radius(low[i], high[i])


@formula
def interval_radii(values: In, low: In, high: In, radii: Out) -> None:
    """Write the distance from each value to the farther end of its interval, rounded up.

    The distance is 0 where the interval is a single value, and Inf where it is unbounded.
    """
    for i in range(len(values)):
        distance = max(np.float64(high[i]) - values[i], np.float64(values[i]) - low[i])
        if not low[i] < high[i]:
            distance = 0.0
        elif distance != distance:
            distance = math.inf
        survives_rounding = radii.dtype.type(distance) >= distance
        radii[i] = distance if survives_rounding else distance * _ONE_ULP_MORE
