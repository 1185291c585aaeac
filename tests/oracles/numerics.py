"""Casts by looking for a value's two neighbours in a list, and MX one block at a time."""

import math
from bisect import bisect_left
from fractions import Fraction

import ml_dtypes
import numpy as np


def hifloat8(code):
    sign, text = (-1) ** (code >> 7), f"{code & 127:07b}"
    if code in (0, 0x80):
        return math.nan if code else 0.0
    if code & 127 == 0x6F:
        return sign * math.inf
    if text.startswith("0000"):
        return sign * 2.0 ** (int(text, 2) - 23)
    prefixes = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
    prefix = next(prefix for prefix in prefixes if text.startswith(prefix))
    rest = text[len(prefix) :]
    field, fraction = rest[: prefixes[prefix]], rest[prefixes[prefix] :]
    exponent = (-1) ** int(field[0]) * int("1" + field[1:], 2) if field else 0
    return sign * 2.0**exponent * int("1" + fraction, 2) / 2 ** len(fraction)


def pick(value, codes_by_value, mode):
    """The code that a mode takes, for a value within the range of a sorted list of pairs."""
    place = bisect_left(codes_by_value, (value, -math.inf))
    (low, low_code), (high, high_code) = codes_by_value[max(place - 1, 0)], codes_by_value[place]
    if high == value:
        return high_code
    inner, outer = (low_code, high_code) if value > 0 else (high_code, low_code)
    even, odd = (low_code, high_code) if low_code % 2 == 0 else (high_code, low_code)
    gap = 2 * Fraction(value) - Fraction(low) - Fraction(high)
    if mode in ("rint", "round") and gap:
        return high_code if gap > 0 else low_code
    choices = {"rint": even, "round": outer, "floor": low_code, "ceil": high_code}
    return (choices | {"trunc": inner, "odd": odd})[mode]


def mx_block(block, dtype, rule):
    """The elements as float64, and the scale byte."""
    info, top = ml_dtypes.finfo(dtype), float(np.abs(block).max())
    if not math.isfinite(top):
        return np.zeros(len(block)), 255
    fraction, exponent = math.frexp(top)
    power = exponent - math.frexp(float(info.max))[1] if top else -127
    if rule == "ceil":
        power += fraction > 0.5
    elif rule == "even":
        power += 2 * fraction >= 2 - 2.0 ** -(info.nmant + 1)
    elif rule == "rceil":
        ratio = float(np.float32(top / float(info.max)))
        power = next(e for e in range(-127, 300) if 2.0**e >= ratio)
    power = min(max(power, -127), 127)
    scaled = np.clip(block.astype(float) / 2.0**power, -float(info.max), float(info.max))
    return scaled.astype(dtype).astype(float), power + 127


def mx_values(matrix, dtype, rule):
    """Quantised and decoded again, along the last axis."""
    result = np.empty(matrix.shape)
    for index in np.ndindex(matrix.shape[:-1]):
        for start in range(0, matrix.shape[-1], 32):
            elements, byte = mx_block(matrix[index][start : start + 32], dtype, rule)
            result[index][start : start + 32] = elements * (
                2.0 ** (byte - 127) if byte < 255 else np.nan
            )
    return result
