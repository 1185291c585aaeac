"""Conversion between float32 values and the codes of floats of at most 16 bits.

A *code* is the bit pattern of a value in its format. The loops here only round to nearest even,
which is the common case, and do so in 32-bit lanes. `rounding.py` has the other rounding modes.

A *magnitude* here is the bit pattern of a float32 without its sign. Shift counts are masked with
31, which changes no count but tells the compiler that a 32-bit shift is enough.
"""

from typing import NamedTuple

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import (
    EXPONENT32,
    FRACTION_BITS32,
    MAGNITUDE32,
    SIGN32,
    float32_from_bits,
    float32_to_bits,
    u32,
)

_MIN_NORMAL32_BITS = 1 << FRACTION_BITS32
_HUGE_MAGNITUDE = 0x5000_0000
"""The bits of 2^33, which overflows every format that has fewer exponent bits than float32."""

_BFLOAT16_SIGN = 0x8000
_BFLOAT16_INF = 0x7F80
_BFLOAT16_QUIET_NAN = 0x7FC0


class EncodingConstants(NamedTuple):
    """What the loops need to know of a format and a cast. It travels as an array of uint32."""

    dropped_bits: int
    """How many more fraction bits float32 has than the format."""
    min_normal_bits: int
    """The format's smallest normal value, as the bits of a float32."""
    sign_bit: int
    overflow_code: int
    """The code, without a sign, of a value that is too large: the largest value's, or the next."""
    nan_code: int
    """The code, without a sign, that NaN becomes."""
    nan_sign_bit: int
    """The sign bit, or 0 if the code that NaN becomes must not have a sign."""
    zero_sign_bit: int
    """The sign bit, or 0 if the format has no negative zero."""


@formula
def read_encoding_constants(fields: In) -> EncodingConstants:
    return EncodingConstants(
        dropped_bits=fields[0],
        min_normal_bits=fields[1],
        sign_bit=fields[2],
        overflow_code=fields[3],
        nan_code=fields[4],
        nan_sign_bit=fields[5],
        zero_sign_bit=fields[6],
    )


@formula
def code_by_shifting(magnitude: int, dropped_bits: int) -> int:
    """Return the nearest code in a format that has the same exponent field as float32.

    Adding just under half a ULP, and one more if the last kept bit is odd, rounds ties to even.
    A carry out of the fraction increments the exponent, and so also turns an overflow into Inf.
    """
    half_ulp = u32(u32(1 << (dropped_bits & 31)) >> 1)
    last_bit = u32(magnitude >> (dropped_bits & 31)) & 1
    return u32(u32(magnitude + u32(half_ulp - 1) + last_bit) >> (dropped_bits & 31))


@formula
def binade_of(constants: EncodingConstants, magnitude: int) -> int:
    """Return the power of two at or below a magnitude, but at least the smallest normal value."""
    return max(u32(magnitude & EXPONENT32), constants.min_normal_bits)


@formula
def rounding_addend(constants: EncodingConstants, binade: int) -> int:
    """Return the bits of the power of two whose float32 ULP is the format's ULP in a binade.

    Adding it to a value of that binade makes the processor round the value to the format.
    """
    return u32(binade + u32(constants.dropped_bits << FRACTION_BITS32))


@formula
def code_by_adding(constants: EncodingConstants, magnitude: int) -> int:
    """Return the nearest code in a format that has fewer exponent bits than float32.

    One float32 addition rounds normal and subnormal values alike, and leaves the number of ULPs
    in the low bits of the sum. The code is that number plus the codes of the lower binades.
    """
    magnitude = min(magnitude, u32(_HUGE_MAGNITUDE))
    binade = binade_of(constants, magnitude)
    addend = rounding_addend(constants, binade)
    ulps = u32(float32_to_bits(float32_from_bits(magnitude) + float32_from_bits(addend)) - addend)
    offset = u32(u32(binade - constants.min_normal_bits) >> (constants.dropped_bits & 31))
    return u32(ulps + offset)


@formula
def encode_each(
    values: In, codes: Out, constants: EncodingConstants, has_float32_exponent: bool
) -> None:
    for i in range(len(values)):
        bits = float32_to_bits(values[i])
        magnitude = u32(bits & MAGNITUDE32)
        if has_float32_exponent:
            code = code_by_shifting(magnitude, constants.dropped_bits)
        else:
            code = code_by_adding(constants, magnitude)
        code = min(code, constants.overflow_code)
        sign_bit = constants.sign_bit if code else constants.zero_sign_bit
        if magnitude > EXPONENT32:
            code = constants.nan_code
            sign_bit = constants.nan_sign_bit
        codes[i] = code | (sign_bit if bits >= SIGN32 else u32(0))


@formula
def encode_bfloat16(values: In, codes: Out) -> None:
    """Encode to bfloat16 with IEEE's overflow and NaN, for which the sign can stay in place."""
    for i in range(len(values)):
        bits = float32_to_bits(values[i])
        nan_code = (u32(bits >> 16) & _BFLOAT16_SIGN) | _BFLOAT16_QUIET_NAN
        codes[i] = code_by_shifting(bits, 16) if values[i] == values[i] else nan_code


@formula
def encode(values: In, codes: Out, constant_fields: In) -> None:
    """Round float32 values to nearest even, and write their codes."""
    constants = read_encoding_constants(constant_fields)
    if constants.overflow_code == _BFLOAT16_INF and constants.nan_code:
        encode_bfloat16(values, codes)
    elif constants.min_normal_bits == _MIN_NORMAL32_BITS:
        encode_each(values, codes, constants, True)
    else:
        encode_each(values, codes, constants, False)


@formula
def round_by_shifting(values: Out, dropped_bits: int) -> None:
    for i in range(len(values)):
        bits = float32_to_bits(values[i])
        nearest = u32(code_by_shifting(bits, dropped_bits) << (dropped_bits & 31))
        is_nan = u32(bits & MAGNITUDE32) > EXPONENT32
        values[i] = float32_from_bits(bits if is_nan else nearest)


@formula
def round_by_adding(values: Out, constants: EncodingConstants) -> None:
    # The limit is the power of two above the format's largest value: 65,536 for float16.
    inf_fields = u32(constants.overflow_code << constants.dropped_bits)
    limit = u32(inf_fields + constants.min_normal_bits - _MIN_NORMAL32_BITS)
    for i in range(len(values)):
        bits = float32_to_bits(values[i])
        magnitude = u32(bits & MAGNITUDE32)
        binade = binade_of(constants, min(magnitude, limit))
        addend = float32_from_bits(rounding_addend(constants, binade))
        nearest = float32_to_bits(float32_from_bits(magnitude) + addend - addend)
        if nearest >= limit:
            nearest = max(nearest, u32(EXPONENT32))  # This gives Inf, but keeps a NaN.
        values[i] = float32_from_bits(nearest | u32(bits & SIGN32))


@formula
def round_in_place(values: Out, constant_fields: In) -> None:
    """Round float32 values to nearest even in a format that has Inf, keeping them as float32.

    If the format drops no bits, the values are left alone.
    """
    constants = read_encoding_constants(constant_fields)
    if not constants.dropped_bits:
        return
    if constants.min_normal_bits == _MIN_NORMAL32_BITS:
        round_by_shifting(values, constants.dropped_bits)
    else:
        round_by_adding(values, constants)


@formula
def decode_bfloat16(codes: In, values: Out) -> None:
    for i in range(len(codes)):
        values[i] = float32_from_bits(u32(u32(codes[i]) << 16))


@formula
def decode_by_table(codes: In, values: Out, table: In) -> None:
    for i in range(len(codes)):
        values[i] = table[codes[i]]
