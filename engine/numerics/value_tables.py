"""Tables of the value of every code, for the floats of at most 16 bits."""

import math
from functools import cache

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.numerics.formats import HIFLOAT8, Encoding, Format

_HIFLOAT8_PREFIXES = {0b110_0000: 4, 0b100_0000: 3, 0b010_0000: 2, 0b001_0000: 1, 0b000_1000: 0}
"""For the first code that has each prefix, the number of exponent bits that follow the prefix."""
_BYTE_VALUES = 256


@cache
def value_table(source: Format) -> Array:
    """Return the float32 value of every code.

    The table of a format that is narrower than a byte repeats, so that higher bits are ignored.
    """
    if source.encoding is Encoding.SCALE:
        powers = np.ldexp(1.0, np.arange(source.largest_code + 1) - source.bias)
        return np.append(powers, np.nan).astype(np.float32)

    sign_bit = 1 << (source.bits - 1)
    if source.encoding is Encoding.TAPERED:
        magnitudes = np.array([_hifloat8_magnitude(code) for code in range(sign_bit)])
    else:
        magnitudes = _magnitudes(source, np.arange(sign_bit))
    table = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    if not source.has_negative_zero:
        table[sign_bit] = np.nan
    return np.resize(table, max(_BYTE_VALUES, len(table)))


def _magnitudes(source: Format, codes: Array) -> Array:
    """Return the values of codes without a sign, in a format whose fields have fixed widths."""
    exponents, fractions = np.divmod(codes, 1 << source.fraction_bits)
    leading_bits = np.where(exponents > 0, 1, 0)
    significands = leading_bits + fractions / 2**source.fraction_bits
    values: Array = np.ldexp(significands, np.maximum(exponents, 1) - source.bias)
    values[codes > source.largest_code] = np.nan
    if source.has_inf:
        values[codes == source.largest_code + 1] = np.inf
    return values


def _hifloat8_magnitude(code: int) -> float:
    """Return the value of a HiFloat8 code without a sign.

    A prefix gives the width of the exponent field, and the fraction takes the remaining bits. The
    exponent's first bit is its sign, and its other bits follow an implicit leading 1. The codes
    from 1 to 7 have no such fields: they are the subnormal powers of two.
    """
    if code == 0:
        return 0.0
    if code < min(_HIFLOAT8_PREFIXES):
        return math.ldexp(HIFLOAT8.least, code - 1)
    if code == HIFLOAT8.largest_code + 1:
        return math.inf

    exponent_bits = next(bits for first, bits in _HIFLOAT8_PREFIXES.items() if code >= first)
    fraction_bits = min(HIFLOAT8.fraction_bits, 5 - exponent_bits)  # A prefix takes 2 bits or more.
    prefix_and_exponent, fraction = divmod(code, 1 << fraction_bits)
    exponent = 0
    if exponent_bits:
        first_bit = 1 << (exponent_bits - 1)
        exponent = first_bit + prefix_and_exponent % first_bit
        if prefix_and_exponent & first_bit:
            exponent = -exponent
    return math.ldexp(1 + fraction / 2**fraction_bits, exponent)
