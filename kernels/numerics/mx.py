"""The shared scale of each block of 32 (OCP Microscaling Formats v1.0)."""

import math

import numpy as np

from tilewright.kernels.jit import formula, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import exponent_of, float32, power_of_two

BLOCK = 32
BIAS, NAN = 127, 255
FLOOR, CEIL, EVEN, RCEIL = range(4)


@formula
def scale_exponent(magnitude: float, rule: int, largest: float, fraction_bits: int) -> int:
    """For a block's largest magnitude. `largest` and `fraction_bits` are the element format's."""
    exponent = exponent_of(magnitude) - exponent_of(largest)
    if rule == RCEIL:
        magnitude = np.float64(np.float32(magnitude / largest))
        exponent = exponent_of(magnitude)
    if rule != FLOOR and abs(exponent) <= BIAS + 1:
        fraction = magnitude * power_of_two(-exponent_of(magnitude))
        exponent += (
            fraction >= 2 - power_of_two(-fraction_bits - 1) if rule == EVEN else fraction > 1
        )
    return min(max(exponent, -BIAS), BIAS)


@formula
def largest_magnitude(bits: In) -> float:
    """Magnitudes sort as their bits do, with NaN on top, and a maximum of integers vectorises."""
    if bits.itemsize == 4:
        top = np.int32(0)
        for i in range(len(bits)):
            top = max(top, np.int32(bits[i] & 0x7FFF_FFFF))
        return np.float64(float32(top))  # type: ignore[arg-type]
    wide = 0
    for i in range(len(bits)):
        wide = max(wide, bits[i] & 0x7FFF_FFFF_FFFF_FFFF)
    return np.int64(wide).view(np.float64)


@formula
def scale_blocks(
    values: In, bits: In, scaled: Out, scales: Out, rule: int, largest: float, fraction_bits: int
) -> None:
    """`bits` is `values` seen as integers. A block with NaN or Inf becomes zeros."""
    for block in range(len(scales)):
        start = block * BLOCK
        magnitude = largest_magnitude(window(bits, start, start + BLOCK))
        exponent = scale_exponent(magnitude, rule, largest, fraction_bits)
        source, target = window(values, start, start + BLOCK), window(scaled, start, start + BLOCK)
        factor = scaled.dtype.type(power_of_two(-exponent))
        is_finite = magnitude < math.inf
        scales[block] = exponent + BIAS if is_finite else NAN
        for i in range(len(source)):
            target[i] = source[i] * factor if is_finite else scaled.dtype.type(0)
