"""The largest magnitude of each block of a tensor, from which the block's scale is chosen."""

import numpy as np

from tilewright.kernels.jit import formula, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import MAGNITUDE32, MAGNITUDE64, float32_from_bits


@formula
def largest_magnitude(bits: In) -> float:
    """Return the largest magnitude among float32 or float64 values that are viewed as integers.

    Magnitudes sort as their bits do, with NaN on top, and a maximum of integers vectorises.
    """
    if bits.itemsize == 4:
        largest32 = np.int32(0)
        for i in range(len(bits)):
            largest32 = max(largest32, np.int32(bits[i] & MAGNITUDE32))
        return np.float64(float32_from_bits(largest32))  # type: ignore[arg-type]
    largest64 = 0
    for i in range(len(bits)):
        largest64 = max(largest64, bits[i] & MAGNITUDE64)
    return np.int64(largest64).view(np.float64)


@formula
def measure_blocks(bits: In, magnitudes: Out, length: int) -> None:
    """Write the largest magnitude in each run of `length` floats, which are viewed as integers."""
    for block in range(len(magnitudes)):
        start = block * length
        magnitudes[block] = largest_magnitude(window(bits, start, start + length))
