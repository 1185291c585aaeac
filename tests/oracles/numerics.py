"""Slow, obvious versions of casts and MX quantisation.

A cast looks up a value's two neighbours in a sorted list, and MX takes one block at a time.
"""

import math
from bisect import bisect_left
from fractions import Fraction

import ml_dtypes
import numpy as np

HIFLOAT8_EXPONENT_BITS = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
"""The width of the exponent field that follows each prefix."""


def hifloat8_value(code):
    """Decode one HiFloat8 code by reading its bits as text."""
    if code == 0:
        return 0.0
    if code == 0x80:
        return math.nan
    sign = -1 if code & 0x80 else 1
    if code & 0x7F == 0x6F:
        return sign * math.inf
    bits = f"{code & 0x7F:07b}"
    if bits.startswith("0000"):
        return sign * 2.0 ** (int(bits, 2) - 23)

    prefix = next(prefix for prefix in HIFLOAT8_EXPONENT_BITS if bits.startswith(prefix))
    fraction_start = len(prefix) + HIFLOAT8_EXPONENT_BITS[prefix]
    field = bits[len(prefix) : fraction_start]
    fraction = bits[fraction_start:]
    exponent = (-1) ** int(field[0]) * int("1" + field[1:], 2) if field else 0
    return sign * 2.0**exponent * int("1" + fraction, 2) / 2 ** len(fraction)


def rounded_code(value, pairs, mode):
    """Return the code that a mode rounds to, from sorted (value, code) pairs around `value`."""
    position = bisect_left(pairs, (value, -math.inf))
    low, low_code = pairs[max(position - 1, 0)]
    high, high_code = pairs[position]
    if high == value:
        return high_code

    past_midpoint = 2 * Fraction(value) - Fraction(low) - Fraction(high)
    if mode in ("rint", "round") and past_midpoint != 0:
        return high_code if past_midpoint > 0 else low_code
    code_by_mode = {
        "rint": low_code if low_code % 2 == 0 else high_code,
        "round": high_code if value > 0 else low_code,
        "floor": low_code,
        "ceil": high_code,
        "trunc": low_code if value > 0 else high_code,
        "odd": high_code if low_code % 2 == 0 else low_code,
    }
    return code_by_mode[mode]


def mx_block(block, dtype, rule):
    """Quantise one block, and return its elements as float64 and its scale byte."""
    element = ml_dtypes.finfo(dtype)
    largest = float(element.max)
    peak = float(np.abs(block).max())
    if not math.isfinite(peak):
        return np.zeros(len(block)), 255

    fraction, exponent = math.frexp(peak)
    power = exponent - math.frexp(largest)[1] if peak else -127
    if rule == "ceil" and fraction > 0.5:
        power += 1
    if rule == "even" and 2 * fraction >= 2 - 2.0 ** -(element.nmant + 1):
        power += 1
    if rule == "rceil":
        ratio = float(np.float32(peak / largest))
        power = next(e for e in range(-127, 300) if 2.0**e >= ratio)
    power = min(max(power, -127), 127)

    scaled = np.clip(block.astype(float) / 2.0**power, -largest, largest)
    return scaled.astype(dtype).astype(float), power + 127


def mx_values(matrix, dtype, rule):
    """Return the values that remain after quantising along the last axis and dequantising."""
    result = np.empty(matrix.shape)
    for row in np.ndindex(matrix.shape[:-1]):
        for start in range(0, matrix.shape[-1], 32):
            block = slice(start, start + 32)
            elements, scale_byte = mx_block(matrix[row][block], dtype, rule)
            scale = np.nan if scale_byte == 255 else 2.0 ** (scale_byte - 127)
            result[row][block] = elements * scale
    return result
