"""Values to a format's codes and back, with the tables that the kernels take for a format."""

import math
from functools import cache

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import codes, rounding
from tilewright.numerics.conventions import ROUNDINGS, Convention
from tilewright.numerics.formats import BFLOAT16, FLOAT32, FLOAT64, TFLOAT32, Encoding, Format
from tilewright.runtime.native import Native

NEAREST = Convention("rint", "nonfinite")
_round, _encode, _decode = Native(rounding.round_values), Native(codes.encode), Native(codes.decode)
_widen = Native(codes.widen_bfloat16)
_KINDS = {Encoding.TAPERED: rounding.TAPERED, Encoding.SCALE: rounding.SCALE}
_FLOATS = np.dtype("float32"), np.dtype("float64")


@cache
def target_row(target: Format, cast: Convention = NEAREST, marks_overflow: bool = False) -> Array:
    kind = _KINDS.get(target.encoding, rounding.FLOAT) if target.is_float else rounding.INTEGER
    mode = ROUNDINGS.index(cast.rounding)
    if kind in _KINDS.values() and mode == rounding.RINT:
        mode = rounding.ROUND  # these two formats define their own ties
    below, above = target.lowest, target.largest
    if cast.overflow != "saturate" and target.has_nan:
        above = math.inf if target.has_inf or marks_overflow else math.nan
        below = -above
    nan = math.nan if target.has_nan and not cast.nan_to_zero else 0.0
    has_negative_zero = target.encoding in (Encoding.IEEE, Encoding.FN, Encoding.FINITE)
    least = round(math.log2(target.least)) if kind == rounding.TAPERED else target.least_exponent
    sizes = target.fraction_bits, least, target.lowest, target.largest
    return np.array(
        rounding.CastTarget(kind, mode, *sizes, below, above, nan, has_negative_zero), float
    )


def round_into(
    values: Array, out: Array, target: Format, cast: Convention, marks_overflow: bool = False
) -> None:
    """Flat arrays of floats. With `marks_overflow` a value too large is Inf, and never NaN."""
    _round(values, out, target_row(target, cast, marks_overflow))


def rounded(
    values: Array, target: Format, cast: Convention = NEAREST, marks_overflow: bool = False
) -> Array:
    """Floats as the nearest values of a format, in its `carrier` type."""
    if target is FLOAT64 or (target is FLOAT32 and cast == NEAREST):
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(target.dtype, copy=False)
    out = np.empty(values.shape, np.float32 if target.is_float else np.float64)
    round_into(values.ravel(), out.reshape(-1), target, cast, marks_overflow)
    if target.is_float:
        return out
    if target.bits < 64:
        return out.astype(target.compute_dtype)
    is_top = out >= float(target.largest)  # the nearest float64 is past the largest integer
    whole = np.where(is_top, 0, out).astype(target.compute_dtype)
    return np.where(is_top, target.compute_dtype.type(target.largest), whole)


def as_floats(values: Array) -> Array:
    """Exactly, but for 64-bit integers. Those round to odd, so a second rounding is still right."""
    if values.dtype in _FLOATS:
        return values
    if values.dtype.kind in "iub" and values.dtype.itemsize < 8:
        return values.astype(np.float32 if values.dtype.itemsize < 4 else np.float64)
    if values.dtype.kind in "iu":
        low = values & 2047
        sticky = np.where(low != 0, (values - low) | 2048, values)
        return np.where(np.abs(values.astype(np.float64)) < 2.0**53, values, sticky).astype(float)
    return values.astype(np.float32)


@cache
def coder(target: Format, cast: Convention = NEAREST) -> Array:
    sign, is_unsigned_zero = 1 << target.bits - 1, target.encoding is Encoding.FNUZ
    overflow = target.largest_code + (target.has_nan and cast.overflow != "saturate")
    nan = sign if is_unsigned_zero else overflow if target.encoding is Encoding.FINITE else sign - 1
    if target.encoding is Encoding.IEEE:
        nan = target.largest_code + 1 + (1 << target.fraction_bits - 1)
    nan, nan_sign = (nan, sign) if target.has_nan and not cast.nan_to_zero else (0, 0)
    least_normal = target.least_exponent + 127 << 23
    signs = nan_sign, 0 if is_unsigned_zero else sign
    row = codes.Coder(23 - target.fraction_bits, least_normal, sign, overflow, nan, *signs)
    return np.array(row, np.uint32)


def encode_into(values: Array, out: Array, target: Format, cast: Convention) -> None:
    """Flat floats to codes. Rounding float32 to nearest even is part of encoding it."""
    if not target.is_float:
        out[:] = rounded(values, target, cast).view(out.dtype) & out.dtype.type(2**target.bits - 1)
    elif target.bits > 16:
        out[:] = rounded(values, target, cast).view(out.dtype)
    elif target.encoding in _KINDS:
        out[:] = _searched(rounded(values, target, cast), target)
    else:
        is_direct = values.dtype == np.float32 and cast.rounding == "rint"
        exact = values if is_direct else rounded(values, target, cast, marks_overflow=True)
        _encode(exact, out, coder(target, cast))


def encoded(values: Array, target: Format, cast: Convention = NEAREST) -> Array:
    out = np.empty(values.shape, target.code_dtype)
    encode_into(as_floats(values).ravel(), out.reshape(-1), target, cast)
    return out


def _searched(values: Array, target: Format) -> Array:
    table = value_table(target)
    order = np.argsort(table).astype(np.uint8)  # NaN sorts last, and is found there
    return order[np.searchsorted(table[order], values)]


def _tapered_value(code: int) -> float:
    """HiFloat8 without its sign. A prefix gives the width of the exponent, whose sign is first."""
    if code < 8:
        return 2.0 ** (code - 23) if code else 0.0
    width = 4 if code >= 0x60 else 3 if code >= 0x40 else code.bit_length() - 4
    places = 5 - max(width, 2)
    field = code >> places & (1 << width) - 1
    size = (1 << width >> 1) | field & ((1 << width >> 1) - 1) if width else 0
    exponent = -size if width and field >> width - 1 else size
    return math.inf if code == 0x6F else math.ldexp(1 + code % (1 << places) / 2**places, exponent)


@cache
def value_table(source: Format) -> Array:
    """The float32 value of every code, for a float of at most 16 bits."""
    count = 1 << source.bits - (source.encoding is not Encoding.SCALE)
    exponent, fraction = np.divmod(np.arange(count), 1 << source.fraction_bits)
    if source.encoding is Encoding.SCALE:
        return np.append(np.ldexp(1.0, exponent[:-1] - source.bias), np.nan).astype(np.float32)
    if source.encoding is Encoding.TAPERED:
        values = np.array([_tapered_value(code) for code in range(count)])
    else:
        significand = (exponent > 0) + fraction / 2**source.fraction_bits
        values = np.ldexp(significand, np.maximum(exponent, 1) - source.bias)
        values[source.largest_code + 1 :] = np.nan
        values[source.largest_code + 1 :][:1] = np.inf if source.has_inf else np.nan
    table = np.concatenate([values, -values]).astype(np.float32)
    if source.encoding in (Encoding.FNUZ, Encoding.TAPERED):
        table[count] = np.nan
    return np.resize(table, max(256, len(table)))  # bits above a narrow code's are ignored


def decoded(found: Array, source: Format) -> Array:
    """Codes as values, in the format's `carrier` type."""
    if source.name == "int4":
        return (found.view(np.int8) << 4) >> 4
    if source is TFLOAT32:
        return (found & np.uint32(0xFFFF_E000)).view(np.float32)
    if not source.is_float or source.bits > 16:
        return found.view(source.compute_dtype)
    out = np.empty(found.shape, np.float32)
    if source is BFLOAT16:
        _widen(found.ravel(), out.ravel())
    else:
        _decode(found.ravel(), out.ravel(), value_table(source))
    return out


def carried(array: Array, source: Format) -> Array:
    """An array of a format's `dtype`, in its `carrier` type."""
    if source.dtype == source.compute_dtype:
        return array
    return decoded(array.view(source.code_dtype), source)


def typed(values: Array, target: Format) -> Array:
    """The reverse of `carried`."""
    if target.dtype == target.compute_dtype:
        return values
    return encoded(values, target).view(target.dtype)


def codes_of(values: Array, target: Format) -> Array:
    """Of values in the format's `carrier` type."""
    if target.compute_dtype.itemsize * 8 == target.stored_bits:
        return values.view(target.code_dtype)
    return encoded(values, target)
