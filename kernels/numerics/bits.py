"""Access to the bit patterns of float32 and float64 values."""

import numpy as np

from tilewright.kernels.jit import formula

# Masks for the fields of a float32. The exponent mask is also the bit pattern of +Inf.
SIGN32 = 0x8000_0000
MAGNITUDE32 = 0x7FFF_FFFF
EXPONENT32 = 0x7F80_0000

FRACTION_BITS32 = 23
BIAS32 = 127
MIN_EXPONENT32 = -126
MIN_NORMAL32 = 2.0**MIN_EXPONENT32

MAGNITUDE64 = 0x7FFF_FFFF_FFFF_FFFF
FRACTION_BITS64 = 52
BIAS64 = 1023
MIN_EXPONENT64 = -1022
MAX_INVERTIBLE_EXPONENT = 1022
"""The largest e for which both 2^e and 2^-e are normal float64 values."""


@formula
def u32(value: int) -> int:
    """Return the low 32 bits of an integer.

    numba widens every integer result to 64 bits. Narrowing each intermediate result again lets
    the compiler use 32-bit lanes, of which a vector holds twice as many.
    """
    return np.uint32(value)  # type: ignore[return-value]


@formula
def float32_to_bits(value: float) -> int:
    return np.float32(value).view(np.uint32)  # type: ignore[return-value]


@formula
def float32_from_bits(bits: int) -> float:
    return np.uint32(bits).view(np.float32)  # type: ignore[return-value]


@formula
def exponent_of(value: float) -> int:
    """Return a float64's unbiased exponent: -1023 for zero and subnormals, 1024 for Inf and NaN."""
    bits: int = np.float64(value).view(np.int64)  # type: ignore[assignment]
    return ((bits >> FRACTION_BITS64) & 0x7FF) - BIAS64


@formula
def power_of_two(exponent: int) -> float:
    """Return 2^exponent as a float64. The exponent must be from -1022 to 1023."""
    return np.int64((exponent + BIAS64) << FRACTION_BITS64).view(np.float64)
