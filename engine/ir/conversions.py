"""Operations that change the format of elements.

The attribute `element` is the new format. The integers of a Triton program carry no signedness, so
the attribute `unsigned` says that an integer operand or result is to be read without a sign.
"""

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.bitwise import exact_only_operation
from tilewright.ir.elementwise import as_unsigned
from tilewright.ir.operation import (
    Operation,
    OpFunction,
    RunSettings,
    expand,
    indeterminate_if_inexact,
)
from tilewright.ir.ops import Op
from tilewright.numerics import codec, intervals
from tilewright.numerics.casting import cast_to_codes
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, FORMATS, Format
from tilewright.numerics.intervals import Interval


def _is_lossless(source: Format, target: Format) -> bool:
    """Return whether `target` holds every value of `source`."""
    if source.is_float:
        is_as_fine = target.fraction_bits >= source.fraction_bits and target.least <= source.least
        is_as_wide = target.largest >= source.largest and target.has_inf
        return target.is_float and is_as_fine and is_as_wide
    if target.is_float and source.bits > target.fraction_bits + 1:
        return False
    return target.lowest <= source.lowest and source.largest <= target.largest


def _cast_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Convert values, rounding and overflowing as the attribute `convention` says."""
    source = op.operands[0].type.element
    target = op.type.element
    convention = op.attrs["convention"]
    read = as_unsigned if op.attrs.get("unsigned") else np.asarray
    if _is_lossless(source, target):
        return lambda x: read(x).astype(target.compute_dtype, copy=False)
    if target.bits == 64 and not source.is_float:
        return lambda x: codec.decoded(cast_to_codes(read(x), target, convention, 1), target)
    return lambda x: codec.rounded(codec.as_floats(read(x)), target, convention)


def _cast_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    source = op.operands[0].type.element
    target = op.type.element
    # The ends of an interval are signed float64 values, so they do not describe these operands.
    if op.attrs.get("unsigned") or (source.bits == 64 and not source.is_float):
        return indeterminate_if_inexact(result, x)
    if _is_lossless(source, target):
        return x
    if not target.is_float:
        x = intervals.shrink_to_format(x, source)
    return intervals.cast(x, target, op.attrs["convention"])


def _resize_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Change an integer's width, by keeping its low bits or by extending it.

    Extending a true boolean with its sign gives -1.
    """
    dtype = op.type.element.compute_dtype
    if op.type.element is BOOL:
        return lambda x: (x & 1).astype(bool)
    if op.attrs.get("unsigned"):
        return lambda x: as_unsigned(x).astype(dtype)
    if op.operands[0].type.element is BOOL:
        return lambda x: -x.astype(dtype)
    return lambda x: x.astype(dtype)


def _resize_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    """Keep an inexact operand's interval where it cannot wrap. Elsewhere it is indeterminate."""
    element = op.type.element
    lowest = 0 if op.attrs.get("unsigned") else element.lowest
    fits = (lowest <= x.low) & (x.high <= element.largest)
    fallback = indeterminate_if_inexact(result, x)
    return intervals.where(fallback.unbounded & fits, x, fallback)


def _bitcast_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Read the bits of each element as a value of another format of the same width."""
    source = op.operands[0].type.element
    target = op.type.element
    return lambda x: codec.decoded(codec.codes_of(x, source), target)


def _reinterpret_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Read the little-endian bytes as a value of the attributes `element` and `shape`."""
    source = op.operands[0].type
    target = op.type.element

    def evaluate(x: Array) -> Array:
        codes = np.ascontiguousarray(codec.codes_of(expand(x, source.shape), source.element))
        return codec.decoded(codes.reshape(-1).view(target.code_dtype), target).reshape(
            len(x), *op.type.shape
        )

    return evaluate


def _reinterpret_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    """Make each element indeterminate that shares a byte with an inexact one."""
    source = op.operands[0].type
    is_inexact = expand(intervals.shrink_to_format(x, source.element).inexact, source.shape)
    by_byte = is_inexact.repeat(source.element.bits // 8).reshape(*result.shape, -1)
    return intervals.point(result).unbounded_where(by_byte.any(-1))


def _saturation_format(op: Op) -> Format:
    """Return the format that `to_integer` saturates to.

    An 8-bit result wraps from 16 bits, unless the attribute `never_wraps` is set.
    """
    bits = op.type.element.bits if op.attrs.get("never_wraps") else max(op.type.element.bits, 16)
    return FORMATS[f"uint{bits}" if op.attrs["unsigned"] else f"int{bits}"]


def _to_integer_convention(op: Op) -> Convention:
    return Convention(op.attrs.get("rounding", "trunc"), "saturate")


def _to_integer_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Convert floats to integers as an NVIDIA GPU does, in the mode of the attribute `rounding`.

    NaN becomes 0. If the operand or the result has 64 bits, it becomes the top bit alone.
    """
    element = op.type.element
    saturation_format = _saturation_format(op)
    convention = _to_integer_convention(op)

    has_64_bits = 64 in (element.bits, op.operands[0].type.element.bits)
    nan_result = element.lowest if has_64_bits and saturation_format.bits == element.bits else 0

    def evaluate(x: Array) -> Array:
        integers = codec.rounded(x, saturation_format, convention).astype(element.compute_dtype)
        return np.where(np.isnan(x), nan_result, integers) if nan_result else integers

    return evaluate


def _to_integer_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    x = intervals.shrink_to_format(x, op.operands[0].type.element)
    saturated = intervals.cast(x, _saturation_format(op), _to_integer_convention(op))
    interval = _resize_enclosure(op, settings, result, saturated)
    if not _may_wrap(op):
        return interval
    # The compiler assumes that the value fits, so a later op may see all 16 bits or the low 8.
    lowest, largest = (0, 255) if op.attrs["unsigned"] else (-128, 127)
    is_outside = (saturated.low < lowest) | (saturated.high > largest)
    return intervals.where(is_outside, intervals.hull(interval, saturated), interval)


def _may_wrap(op: Op) -> bool:
    return _saturation_format(op).bits > op.type.element.bits


CONVERSION_OPERATIONS = [
    Operation("cast", _cast_evaluator, enclosure=_cast_enclosure, cost="cast"),
    Operation("resize", _resize_evaluator, enclosure=_resize_enclosure),
    exact_only_operation("bitcast", _bitcast_evaluator),
    Operation(
        "reinterpret",
        _reinterpret_evaluator,
        shape=lambda shapes, attrs: attrs["shape"],
        enclosure=_reinterpret_enclosure,
        cost="free",
    ),
    Operation(
        "to_integer", _to_integer_evaluator, enclosure=_to_integer_enclosure, rounds=_may_wrap
    ),
]
