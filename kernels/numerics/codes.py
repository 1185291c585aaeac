"""float32 values to the codes of a narrower float, to nearest even, in 32-bit lanes; and back."""

from typing import NamedTuple

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import (
    EXPONENT32,
    MAGNITUDE32,
    SIGN32,
    bits32,
    float32,
    u32,
)


class Coder(NamedTuple):
    """It travels as an array of uint32, in this order. Codes here have no sign."""

    dropped: int
    """The fraction bits that float32 has over the format."""
    least_normal: int
    """As the bits of a float32."""
    sign: int
    overflow: int
    """The code of a value that is too large. It is the largest one, or the next."""
    nan: int
    nan_sign: int
    zero_sign: int
    """The sign bit, or 0 where such a code must not have it."""


@formula
def coder_of(row: In) -> Coder:
    return Coder(row[0], row[1], row[2], row[3], row[4], row[5], row[6])


@formula
def shifted_to_even(magnitude: int, dropped: int) -> int:
    """For a format with float32's own exponent, where a carry does the rest."""
    half = u32(u32(1 << (dropped & 31)) >> 1)
    is_odd = u32(magnitude >> (dropped & 31)) & 1
    return u32(u32(magnitude + u32(half - 1) + is_odd) >> (dropped & 31))


@formula
def rounder(coder: Coder, magnitude: int) -> tuple[int, int]:
    """A magnitude's binade, and a float whose last place is the format's in that binade."""
    binade = max(u32(magnitude & EXPONENT32), coder.least_normal)
    return binade, u32(binade + u32(coder.dropped << 23))


@formula
def added_to_even(coder: Coder, magnitude: int) -> int:
    """For a narrower exponent. A float addition does the rounding, subnormals included."""
    magnitude = min(magnitude, u32(0x5000_0000))  # 2^33, which overflows every such format
    binade, large = rounder(coder, magnitude)
    steps = u32(bits32(float32(magnitude) + float32(large)) - large)
    return u32(steps + u32(u32(binade - coder.least_normal) >> (coder.dropped & 31)))


@formula
def encode_each(values: In, codes: Out, coder: Coder, is_wide: bool) -> None:
    for i in range(len(values)):
        bits = bits32(values[i])
        magnitude = u32(bits & MAGNITUDE32)
        if is_wide:
            code = shifted_to_even(magnitude, coder.dropped)
        else:
            code = added_to_even(coder, magnitude)
        code = min(code, coder.overflow)
        sign = coder.sign if code else coder.zero_sign
        if magnitude > EXPONENT32:
            code, sign = coder.nan, coder.nan_sign
        codes[i] = code | (sign if bits >= SIGN32 else u32(0))


@formula
def encode(values: In, codes: Out, row: In) -> None:
    coder = coder_of(row)
    if coder.overflow == 0x7F80 and coder.nan:  # bfloat16 as IEEE has it: the sign can stay on
        for i in range(len(values)):
            bits = bits32(values[i])
            quiet = u32(bits >> 16) & 0x8000 | 0x7FC0
            codes[i] = shifted_to_even(bits, 16) if values[i] == values[i] else quiet
    elif coder.least_normal == 1 << 23:
        encode_each(values, codes, coder, True)
    else:
        encode_each(values, codes, coder, False)


@formula
def to_nearest(values: Out, row: In) -> None:
    """The same rounding in place, for a format with Inf, where the value is wanted and no code."""
    coder = coder_of(row)
    if coder.dropped and coder.least_normal == 1 << 23:
        for i in range(len(values)):
            bits = bits32(values[i])
            kept = u32(shifted_to_even(bits, coder.dropped) << (coder.dropped & 31))
            values[i] = float32(bits if u32(bits & MAGNITUDE32) > EXPONENT32 else kept)
    elif coder.dropped:
        infinite = u32(u32(coder.overflow << coder.dropped) + coder.least_normal - (1 << 23))
        for i in range(len(values)):
            bits = bits32(values[i])
            magnitude = u32(bits & MAGNITUDE32)
            large = float32(rounder(coder, min(magnitude, infinite))[1])
            kept = bits32(float32(magnitude) + large - large)
            kept = max(kept, u32(EXPONENT32)) if kept >= infinite else kept
            values[i] = float32(kept | u32(bits & SIGN32))


@formula
def widen_bfloat16(codes: In, values: Out) -> None:
    for i in range(len(codes)):
        values[i] = float32(u32(u32(codes[i]) << 16))


@formula
def decode(codes: In, values: Out, table: In) -> None:
    for i in range(len(codes)):
        values[i] = table[codes[i]]
