"""Floats as their bits, and back."""

import numpy as np

from tilewright.kernels.jit import formula

SIGN32, MAGNITUDE32, EXPONENT32 = 0x8000_0000, 0x7FFF_FFFF, 0x7F80_0000


@formula
def u32(value: int) -> int:
    """numba widens every integer result to 64 bits. This lets the compiler keep 32-bit lanes."""
    return np.uint32(value)  # type: ignore[return-value]


@formula
def bits32(value: float) -> int:
    return np.float32(value).view(np.uint32)  # type: ignore[return-value]


@formula
def float32(bits: int) -> float:
    return np.uint32(bits).view(np.float32)  # type: ignore[return-value]


@formula
def exponent_of(value: float) -> int:
    """Of a float64: -1023 for zero and subnormals, and 1024 for Inf and NaN."""
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    return (bits >> 52 & 0x7FF) - 1023


@formula
def power_of_two(exponent: int) -> float:
    """For exponents from -1022 to 1023."""
    return np.int64((exponent + 1023) << 52).view(np.float64)
