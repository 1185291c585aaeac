"""The choice of the scale that each block of an MX tensor shares (OCP Microscaling Formats v1.0).

A scale is a power of two, and is stored as an E8M0 byte: its exponent plus 127.
"""

import math

import numpy as np

from tilewright.kernels.jit import formula, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import exponent_of, power_of_two
from tilewright.kernels.numerics.blocks import largest_magnitude

MX_BLOCK_SIZE = 32
"""The number of neighbouring elements that share a scale."""
SCALE_BIAS = 127
NAN_SCALE = 255

FLOOR, CEIL, EVEN, RCEIL = range(4)


@formula
def scale_exponent(magnitude: float, rule: int, largest: float, fraction_bits: int) -> int:
    """Return the exponent of the scale of a block whose largest magnitude is given.

    `largest` and `fraction_bits` describe the element format. The rules are:

    - FLOOR: the magnitude's exponent, less the exponent of `largest`.
    - CEIL: one more than FLOOR, unless the magnitude is a power of two.
    - EVEN: one more than FLOOR, if the element's precision rounds the magnitude up to a power of 2.
    - RCEIL: log2(magnitude / largest) rounded up, with the quotient rounded to float32 first.
    """
    exponent = exponent_of(magnitude) - exponent_of(largest)
    if rule == RCEIL:
        magnitude = np.float64(np.float32(magnitude / largest))
        exponent = exponent_of(magnitude)

    # An exponent that is farther out is clamped whether or not it goes up.
    if rule != FLOOR and abs(exponent) <= SCALE_BIAS + 1:
        significand = magnitude * power_of_two(-exponent_of(magnitude))
        half_ulp = power_of_two(-fraction_bits - 1)
        goes_up = significand >= 2 - half_ulp if rule == EVEN else significand > 1
        exponent += 1 if goes_up else 0
    return min(max(exponent, -SCALE_BIAS), SCALE_BIAS)


@formula
def scale_blocks(
    values: In, bits: In, scaled: Out, scales: Out, rule: int, largest: float, fraction_bits: int
) -> None:
    """Write each block's scale byte, and its values divided by the scale.

    `bits` is `values` viewed as integers. A block with a NaN or an Inf gets NAN_SCALE and zeros.
    """
    for block in range(len(scales)):
        start = block * MX_BLOCK_SIZE
        magnitude = largest_magnitude(window(bits, start, start + MX_BLOCK_SIZE))
        exponent = scale_exponent(magnitude, rule, largest, fraction_bits)
        is_finite = magnitude < math.inf
        scales[block] = exponent + SCALE_BIAS if is_finite else NAN_SCALE

        source = window(values, start, start + MX_BLOCK_SIZE)
        target = window(scaled, start, start + MX_BLOCK_SIZE)
        factor = scaled.dtype.type(power_of_two(-exponent))
        for i in range(len(source)):
            target[i] = source[i] * factor if is_finite else scaled.dtype.type(0)
