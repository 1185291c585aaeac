"""Rounding an exact float64 value, once, to any format in any rounding mode.

The magnitude is divided by the format's ULP at that magnitude, rounded to an integer, and
multiplied back. Both scalings are by a power of two, and so add no rounding of their own. The
exponent has no upper limit at that stage. The overflow rule is applied afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import MAX_INVERTIBLE_EXPONENT, exponent_of, power_of_two

# The rounding modes. RINT and ROUND go to the nearest value, and the others have a direction.
RINT, ROUND, FLOOR, CEIL, TRUNC, ODD = range(6)

# The kinds of format. TAPERED is HiFloat8, and SCALE is E8M0.
FLOAT, INTEGER, TAPERED, SCALE = range(4)

_MIN_TAPERED_NORMAL_EXPONENT = -15


class CastTarget(NamedTuple):
    """A format together with a cast's conventions. It travels as an array of float64."""

    kind: int
    mode: int
    fraction_bits: int
    min_exponent: int
    """The exponent below which the ULP stops shrinking."""
    lowest: float
    largest: float
    negative_overflow: float
    """What a value below `lowest` becomes."""
    positive_overflow: float
    """What a value above `largest` becomes."""
    nan: float
    """What NaN becomes: NaN or 0."""
    has_negative_zero: bool


@formula
def read_cast_target(fields: In) -> CastTarget:
    return CastTarget(
        kind=int(fields[0]),
        mode=int(fields[1]),
        fraction_bits=int(fields[2]),
        min_exponent=int(fields[3]),
        lowest=fields[4],
        largest=fields[5],
        negative_overflow=fields[6],
        positive_overflow=fields[7],
        nan=fields[8],
        has_negative_zero=fields[9] != 0,
    )


@formula
def tapered_fraction_bits(exponent: int) -> int:
    """Return how many fraction bits HiFloat8 has at an exponent. It has the most around 1."""
    if exponent < _MIN_TAPERED_NORMAL_EXPONENT:
        return 0
    # The comparisons are added up because branches on the data would be mispredicted.
    return 1 + (abs(exponent) < 8) + (abs(exponent) < 4)


@formula
def ulp_exponent_at(target: CastTarget, kind: int, value: float) -> int:
    """Return the exponent of the spacing of the format's values around `value`."""
    if kind == INTEGER:
        return 0
    exponent = min(max(exponent_of(value), target.min_exponent), MAX_INVERTIBLE_EXPONENT)
    fraction_bits = tapered_fraction_bits(exponent) if kind == TAPERED else target.fraction_bits
    return exponent - fraction_bits


@formula
def has_odd_code(target: CastTarget, kind: int, ulp_exponent: int, ulps: float) -> bool:
    """Return whether the code of the value `ulps` * 2^ulp_exponent ends in a 1 bit.

    E8M0 and the subnormals of HiFloat8 have no fraction, so their codes count exponents instead.
    HiFloat8 counts from 1, because its code 0 is zero.
    """
    binade = ulp_exponent - target.min_exponent
    if kind == SCALE:
        return ulps == 1 and binade & 1 == 1
    if kind == TAPERED and ulp_exponent < _MIN_TAPERED_NORMAL_EXPONENT and ulps <= 1:
        return ulps == 1 and (binade + 1) & 1 == 1
    return bool(np.floor(ulps / 2) * 2 != ulps)


@formula
def points_away_from_zero(mode: int, value: float) -> bool:
    """Return whether the mode is FLOOR on a negative value, or CEIL on a positive one."""
    return mode == (FLOOR if value < 0 else CEIL)


@formula
def round_ignoring_overflow(target: CastTarget, kind: int, mode: int, value: float) -> float:
    ulp_exponent = ulp_exponent_at(target, kind, value)
    exact_ulps = abs(value) * power_of_two(-ulp_exponent)
    if mode == RINT:
        ulps = np.rint(exact_ulps)
    else:
        ulps = np.floor(exact_ulps)
        is_even = not has_odd_code(target, kind, ulp_exponent, ulps)
        # The second test catches a value so small that dividing it by the ULP underflowed.
        is_inexact = (exact_ulps > ulps) | ((ulps == 0) & (value != 0))
        up_if_inexact = points_away_from_zero(mode, value) | ((mode == ODD) & is_even)
        up_to_nearest = (mode == ROUND) & (exact_ulps - ulps >= 0.5)
        ulps += up_to_nearest | (is_inexact & up_if_inexact)  # Adding 0 or 1 needs no branch.
    return math.copysign(ulps * power_of_two(ulp_exponent), value)


@formula
def round_value(target: CastTarget, kind: int, mode: int, value: float) -> float:
    """Round one value, and apply the rules for overflow, negative zero and NaN.

    `kind` and `mode` repeat the target's fields, so that a caller can make them constants.
    """
    result = round_ignoring_overflow(target, kind, mode, value)

    # A finite value that is rounded toward zero or to odd stops at the largest finite value.
    is_directed = mode > ROUND
    stays_finite = is_directed & (not points_away_from_zero(mode, value)) & (abs(value) < math.inf)
    positive_overflow = target.largest if stays_finite else target.positive_overflow
    result = positive_overflow if result > target.largest else result
    if kind == SCALE:  # E8M0 has no zero and no negative values.
        return max(result, target.lowest) if value > 0 and result == result else target.nan
    negative_overflow = target.lowest if stays_finite else target.negative_overflow
    result = negative_overflow if result < target.lowest else result

    result = result if target.has_negative_zero else result + 0.0  # -0 + 0 is +0.
    nan = target.nan if target.nan == 0 else math.copysign(target.nan, value)
    return result if value == value else nan


@formula
def round_each(values: In, out: Out, target: CastTarget, kind: int, mode: int) -> None:
    for i in range(len(values)):
        out[i] = round_value(target, kind, mode, np.float64(values[i]))


@formula
def round_values(values: In, out: Out, target_fields: In) -> None:
    """Round an array. The common cases pass constants, and so compile to simpler loops."""
    target = read_cast_target(target_fields)
    if target.kind == FLOAT and target.mode == RINT:
        round_each(values, out, target, FLOAT, RINT)
    elif target.kind == FLOAT:
        round_each(values, out, target, FLOAT, target.mode)
    elif target.kind == INTEGER:
        round_each(values, out, target, INTEGER, target.mode)
    else:
        round_each(values, out, target, target.kind, target.mode)
