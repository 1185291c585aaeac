"""Rounding an exact value, once, to the values of a format."""

import math
from typing import NamedTuple

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import exponent_of, power_of_two

RINT, ROUND, FLOOR, CEIL, TRUNC, ODD = range(6)
FLOAT, INTEGER, TAPERED, SCALE = range(4)


class CastTarget(NamedTuple):
    """A format and a cast's conventions. It travels as an array of float64, in this order."""

    kind: int
    mode: int
    fraction_bits: int
    least_exponent: int
    lowest: float
    largest: float
    below: float
    above: float
    """What overflow gives, on each side."""
    nan: float
    has_negative_zero: bool


@formula
def target_of(row: In) -> CastTarget:
    integers = int(row[0]), int(row[1]), int(row[2]), int(row[3])
    return CastTarget(*integers, row[4], row[5], row[6], row[7], row[8], row[9] != 0)


@formula
def tapered_fraction_bits(exponent: int) -> int:
    """HiFloat8 trades fraction bits for exponent bits away from 1."""
    size = abs(exponent)
    return 0 if exponent < -15 else 1 + (size < 8) + (size < 4)


@formula
def last_place(target: CastTarget, kind: int, value: float) -> int:
    """The exponent of the spacing around a value, with no upper limit on the format's exponent."""
    if kind == INTEGER:
        return 0
    exponent = min(max(exponent_of(value), target.least_exponent), 1022)
    return exponent - (tapered_fraction_bits(exponent) if kind == TAPERED else target.fraction_bits)


@formula
def rounded(target: CastTarget, kind: int, mode: int, value: float) -> float:
    place = last_place(target, kind, value)
    steps = abs(value) * power_of_two(-place)
    is_negative = value < 0
    is_outward = mode == (FLOOR if is_negative else CEIL)
    if mode == RINT:
        whole = np.rint(steps)
    else:
        whole = np.floor(steps)
        is_odd = np.floor(whole / 2) * 2 != whole
        if kind == SCALE or (kind == TAPERED and place <= -16 and whole <= 1):
            is_odd = whole == 1 and (place - target.least_exponent + (kind == TAPERED)) & 1 == 1
        is_inexact = (steps > whole) | ((whole == 0) & (value != 0))
        goes_up = (mode == ROUND) & (steps - whole >= 0.5)
        whole += goes_up | (is_inexact & (is_outward | ((mode == ODD) & (not is_odd))))
    result = math.copysign(whole * power_of_two(place), value)
    stops = (mode > ROUND) & (not is_outward) & (abs(value) < math.inf)
    above = target.largest if stops else target.above
    result = above if result > target.largest else result
    if kind == SCALE:
        return max(result, target.lowest) if value > 0 and result == result else target.nan
    below = target.lowest if stops else target.below
    result = below if result < target.lowest else result
    result = result if target.has_negative_zero else result + 0.0
    nan = target.nan if target.nan == 0 else math.copysign(target.nan, value)
    return result if value == value else nan


@formula
def round_each(values: In, out: Out, target: CastTarget, kind: int, mode: int) -> None:
    for i in range(len(values)):
        out[i] = rounded(target, kind, mode, np.float64(values[i]))


@formula
def round_values(values: In, out: Out, row: In) -> None:
    """The usual cases get loops of their own, from which the compiler drops the other tests."""
    target = target_of(row)
    if target.kind == FLOAT and target.mode == RINT:
        round_each(values, out, target, FLOAT, RINT)
    elif target.kind == FLOAT:
        round_each(values, out, target, FLOAT, target.mode)
    elif target.kind == INTEGER:
        round_each(values, out, target, INTEGER, target.mode)
    else:
        round_each(values, out, target, target.kind, target.mode)
