"""Rounding, encoding and decoding whole arrays, by way of the compiled kernels.

These functions trust their arguments. `casting.py` has the public ones, which check them first.
"""

import math
from functools import cache

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import codes as code_kernels
from tilewright.kernels.numerics import rounding
from tilewright.kernels.numerics.bits import BIAS32, FRACTION_BITS32
from tilewright.numerics.conventions import ROUNDINGS, Convention
from tilewright.numerics.formats import BFLOAT16, FLOAT32, FLOAT64, INT4, TFLOAT32, Encoding, Format
from tilewright.numerics.value_tables import value_table
from tilewright.runtime.native import Native

NEAREST = Convention("rint", "nonfinite")
"""IEEE's default: round to nearest even, and overflow to Inf."""
TRUNCATING = Convention("trunc", "nonfinite")
SATURATING = Convention("rint", "saturate")

_round_values = Native(rounding.round_values)
_encode = Native(code_kernels.encode)
_decode_by_table = Native(code_kernels.decode_by_table)
_decode_bfloat16 = Native(code_kernels.decode_bfloat16)

_IRREGULAR_KINDS = {Encoding.TAPERED: rounding.TAPERED, Encoding.SCALE: rounding.SCALE}
"""The rounding kernel's kinds for the floats that are not laid out as sign, exponent, fraction."""
_KERNEL_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_TF32_MASK = np.uint32(0xFFFF_E000)
_STICKY_BIT = 1 << 11
"""A float64 holds any 64-bit integer whose bits below this one are zero."""


@cache
def cast_target_fields(
    target: Format, convention: Convention = NEAREST, overflow_to_inf: bool = False
) -> Array:
    """Return the rounding kernel's `CastTarget` for a cast, as an array.

    With `overflow_to_inf`, an overflow that would give NaN gives Inf instead. That keeps its sign,
    and tells it apart from an input that was NaN already.
    """
    kind = rounding.FLOAT if target.is_float else rounding.INTEGER
    mode = ROUNDINGS.index(convention.rounding)
    if target.encoding in _IRREGULAR_KINDS:
        kind = _IRREGULAR_KINDS[target.encoding]
        if mode == rounding.RINT:
            mode = rounding.ROUND  # HiFloat8 and E8M0 are defined to round ties away from zero.

    min_exponent = target.least_exponent
    if kind == rounding.TAPERED:
        min_exponent = round(math.log2(target.least))  # Each subnormal has an exponent of its own.

    if convention.overflow == "saturate" or not target.has_nan:
        positive_overflow = target.largest
        negative_overflow = target.lowest
    else:
        positive_overflow = math.inf if target.has_inf or overflow_to_inf else math.nan
        negative_overflow = -positive_overflow

    fields = rounding.CastTarget(
        kind=kind,
        mode=mode,
        fraction_bits=target.fraction_bits,
        min_exponent=min_exponent,
        lowest=target.lowest,
        largest=target.largest,
        negative_overflow=negative_overflow,
        positive_overflow=positive_overflow,
        nan=math.nan if target.has_nan and not convention.nan_to_zero else 0.0,
        has_negative_zero=target.has_negative_zero,
    )
    return np.array(fields, np.float64)


def round_into(
    values: Array, out: Array, target: Format, convention: Convention, overflow_to_inf: bool = False
) -> None:
    """Round a flat array of float32 or float64 values to a format, and write them to `out`."""
    _round_values(values, out, cast_target_fields(target, convention, overflow_to_inf))


def rounded(
    values: Array, target: Format, convention: Convention = NEAREST, overflow_to_inf: bool = False
) -> Array:
    """Return float32 or float64 values rounded to a format, in the format's compute dtype.

    float64 holds every such value already, so no convention is applied for that format.
    """
    if target is FLOAT64 or (target is FLOAT32 and convention == NEAREST):
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(target.dtype, copy=False)

    out = np.empty(values.shape, np.float32 if target.is_float else np.float64)
    round_into(values.ravel(), out.reshape(-1), target, convention, overflow_to_inf)
    if target.is_float:
        return out
    if target.bits < 64:
        return out.astype(target.compute_dtype)

    # As a float64, the largest 64-bit integer rounds up to a value that would wrap.
    is_saturated = out >= float(target.largest)
    integers = np.where(is_saturated, 0, out).astype(target.compute_dtype)
    return np.where(is_saturated, target.compute_dtype.type(target.largest), integers)


def as_floats(values: Array) -> Array:
    """Return any real array as float32 or float64, which are the types that the kernels take.

    The conversion is exact, except for integers beyond 2^53. Those are rounded to odd, so that
    rounding them again to a narrower format gives what rounding them once would.
    """
    if values.dtype in _KERNEL_FLOATS:
        return values
    if values.dtype.kind not in "iub" or values.dtype.itemsize < 4:
        return values.astype(np.float32)
    if values.dtype.itemsize == 4:
        return values.astype(np.float64)

    low_bits = values & (_STICKY_BIT - 1)
    rounded_to_odd = np.where(low_bits != 0, (values - low_bits) | _STICKY_BIT, values)
    is_exact = np.abs(values.astype(np.float64)) < 2.0**53
    return np.where(is_exact, values, rounded_to_odd).astype(np.float64)


@cache
def encoding_constants(target: Format, convention: Convention = NEAREST) -> Array:
    """Return the encoding kernel's `EncodingConstants` for a cast, as an array."""
    sign_bit = 1 << (target.bits - 1)
    overflow_code = target.largest_code
    if target.has_nan and convention.overflow != "saturate":
        overflow_code += 1  # The next code is Inf, or NaN in a format without Inf.
    keeps_nan = target.has_nan and not convention.nan_to_zero

    constants = code_kernels.EncodingConstants(
        dropped_bits=FRACTION_BITS32 - target.fraction_bits,
        min_normal_bits=(target.least_exponent + BIAS32) << FRACTION_BITS32,
        sign_bit=sign_bit,
        overflow_code=overflow_code,
        nan_code=_nan_code(target) if keeps_nan else 0,
        nan_sign_bit=sign_bit if keeps_nan else 0,
        zero_sign_bit=sign_bit if target.has_negative_zero else 0,
    )
    return np.array(constants, np.uint32)


def _nan_code(target: Format) -> int:
    """Return the code of the quiet NaN in an IEEE format, or of the only NaN in FN and FNUZ."""
    quiet_bit = 1 << (target.fraction_bits - 1) if target.encoding is Encoding.IEEE else 0
    return target.largest_code + 1 + quiet_bit


def encode_into(values: Array, out: Array, target: Format, convention: Convention) -> None:
    """Round a flat array of float32 or float64 values, and write their codes to `out`."""
    if not target.is_float:
        mask = out.dtype.type(2**target.bits - 1)
        out[:] = rounded(values, target, convention).view(out.dtype) & mask
    elif target is FLOAT64:
        out[:] = _apply_to_nonfinite(rounded(values, target), convention).view(out.dtype)
    elif target.bits > 16:
        out[:] = rounded(values, target, convention).view(out.dtype)
    elif target.encoding in _IRREGULAR_KINDS:
        out[:] = _look_up_codes(rounded(values, target, convention), target)
    else:
        # The encoding kernel itself rounds float32 to nearest even, but handles no other case.
        if values.dtype != np.float32 or convention.rounding != "rint":
            values = rounded(values, target, convention, overflow_to_inf=True)
        _encode(values, out, encoding_constants(target, convention))


def _apply_to_nonfinite(values: Array, convention: Convention) -> Array:
    """Apply a convention to float64 values, of which it can change only Inf and NaN."""
    if convention.overflow == "saturate":
        values = np.clip(values, FLOAT64.lowest, FLOAT64.largest)
    if convention.nan_to_zero:
        values = np.where(np.isnan(values), 0.0, values)
    return values


def _look_up_codes(values: Array, target: Format) -> Array:
    """Return the codes of values that an 8-bit format holds, by searching its table."""
    table = value_table(target)
    codes_by_value = np.argsort(table).astype(np.uint8)  # NaN sorts last, and is found there.
    return codes_by_value[np.searchsorted(table[codes_by_value], values)]


def _encode_exact(values: Array, target: Format) -> Array:
    out = np.empty(values.shape, target.code_dtype)
    encode_into(as_floats(values).ravel(), out.reshape(-1), target, NEAREST)
    return out


def codes_of(values: Array, target: Format) -> Array:
    """Return the codes of values that are in the format's compute dtype. It may return a view."""
    if target.compute_dtype.itemsize * 8 == target.stored_bits:
        return values.view(target.code_dtype)
    return _encode_exact(values, target)


def decoded(codes: Array, source: Format) -> Array:
    """Return the values of codes, in the format's compute dtype. It may return a view."""
    if source is INT4:
        return (codes.view(np.int8) << 4) >> 4  # The shifts extend the sign.
    if source is TFLOAT32:
        return (codes & _TF32_MASK).view(np.float32)
    if not source.is_float or source.bits > 16:
        return codes.view(source.compute_dtype)

    out = np.empty(codes.shape, np.float32)
    if source is BFLOAT16:
        _decode_bfloat16(codes.ravel(), out.ravel())
    else:
        _decode_by_table(codes.ravel(), out.ravel(), value_table(source))
    return out


def to_compute_dtype(array: Array, source: Format) -> Array:
    """Convert an array from the format's `dtype` to its `compute_dtype`."""
    if source.dtype == source.compute_dtype:
        return array
    return decoded(array.view(source.code_dtype), source)


def to_user_dtype(values: Array, target: Format) -> Array:
    """Convert an array from the format's `compute_dtype` to its `dtype`."""
    if target.dtype == target.compute_dtype:
        return values
    return _encode_exact(values, target).view(target.dtype)
