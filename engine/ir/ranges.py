"""Static range analysis: one range for all the elements of a value, known without running it.

The checker uses these ranges to prove that an operand is inside a function's domain, or to report
that it is or may be outside. Unlike the intervals of a run, they ignore a device's errors, and
they assume that every value is finite.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.binding import MAX_EXP_OPERAND, min_divisor
from tilewright.ir.functions import FUNCTIONS, FunctionDomain
from tilewright.ir.ops import Op
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval

_CACHE_SIZE = 4096
_UNANALYSED = ("undefined", "bitcast", "reinterpret", "argsort", "product", "accumulate", "fmod")


class Range(NamedTuple):
    """The lowest and the highest value that any element may have."""

    low: float
    high: float
    peak_axis: int | None = None
    """An axis along which every line of elements reaches `high`, if one is known.

    Subtracting a row's maximum leaves a 0 in every row, and `exp` turns that into a 1. This is how
    the sum in a softmax is proven to be a safe divisor.
    """

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.low:.4g}"
        return f"from {self.low:.4g} to {self.high:.4g}"


def finite_range(element: Format) -> Range:
    """Return the range of all the finite values of a format."""
    return Range(element.lowest, element.largest)


def range_of(op: Op, operands: list[Range]) -> Range:
    """Return the range of an op's result from those of its operands.

    An operation that has no rule here is assumed to give only elements of its operands.
    """
    if op.name == "constant":
        values = op.attrs["values"]
        return Range(float(values.min()), float(values.max()))
    if op.name in _UNANALYSED:
        return finite_range(op.type.element)
    if op.name == "gather":
        return Range(operands[0].low, operands[0].high)
    if op.name in FUNCTIONS:
        return _function_op_range(op, operands)
    if op.name == "compare":
        return Range(0, 1)
    if op.name == "cast":
        return _cast_range(operands[0], op.type.element, op.attrs["convention"])
    if op.name == "dot":
        return _dot_range(op, *operands)
    if op.name == "reduce" and op.attrs["combine"] == "add":
        return _sum_range(op, operands[0])

    replaces_everything = op.name == "insert" and op.operands[1].type == op.type
    sources = operands[1:] if op.name == "select" or replaces_everything else operands
    return Range(min(x.low for x in sources), max(x.high for x in sources))


def domain_severity(domain: FunctionDomain, x: Range, element: Format) -> str | None:
    """Return "error" if an operand is certainly outside a domain, and "warning" if it may be."""
    if domain is FunctionDomain.MODERATE:  # This domain is only advice.
        return "warning" if x.high > MAX_EXP_OPERAND else None
    if domain is FunctionDomain.NONZERO:
        limit = min_divisor(element)
        is_outside = x.low == x.high == 0
        is_inside = x.low >= limit or x.high <= -limit
    elif domain is FunctionDomain.POSITIVE:
        is_outside = x.high <= 0
        is_inside = x.low > 0
    else:
        is_outside = x.high < 0
        is_inside = x.low >= 0

    if is_outside:
        return "error"
    return None if is_inside else "warning"


@lru_cache(maxsize=_CACHE_SIZE)
def _fit_to_format(low: float, high: float, element: Format) -> Range:
    """Return the range that exact results from `low` to `high` have when stored in a format."""
    may_wrap = not element.is_float and (low < element.lowest or high > element.largest)
    if may_wrap or math.isnan(low) or math.isnan(high):
        return finite_range(element)
    ends = np.clip([low, high], element.lowest, element.largest)
    ends = codec.rounded(ends, element) if element.is_float else np.trunc(ends)
    return Range(float(ends[0]), float(ends[1]))


def _function_op_range(op: Op, operands: list[Range]) -> Range:
    """Return the range of an elementwise function's result, keeping track of the peak axis."""
    is_square = op.name == "mul" and op.operands[0] is op.operands[1]
    plain_ranges = tuple(Range(x.low, x.high) for x in operands)
    result = _function_range(op.name, op.type.element, plain_ranges, is_square)
    if op.name == "exp":
        return result._replace(peak_axis=operands[0].peak_axis)
    if op.name == "sub":
        axis = _subtracted_maximum_axis(op)
        if axis is not None:
            return Range(min(result.low, 0), 0, peak_axis=axis)
    return result


@lru_cache(maxsize=_CACHE_SIZE)
def _function_range(
    name: str, element: Format, operands: tuple[Range, ...], is_square: bool
) -> Range:
    function = FUNCTIONS[name]

    # An operand outside the domain is reported separately, so only the part inside it counts here.
    domain_start = -math.inf
    if function.domain is FunctionDomain.POSITIVE:
        domain_start = element.least
    elif function.domain is FunctionDomain.NONNEGATIVE:
        domain_start = 0.0

    def as_end(value: float) -> Array:
        return np.array([max(float(value), domain_start)])

    arguments = [Interval(as_end(x.low), as_end(x.high)) for x in operands]
    if is_square:
        arguments[1] = arguments[0]  # The product's range recognises a square by identity.
    with np.errstate(all="ignore"):
        low, high = function.exact_range(*arguments)
    return _fit_to_format(float(low[0]), float(high[0]), element)


def _subtracted_maximum_axis(op: Op) -> int | None:
    """Return the axis if a subtraction is `x - max(x, axis)`, and otherwise None."""
    reduction = op.operands[1].origin
    if reduction is None or reduction.attrs.get("combine") != "maximum":
        return None
    if not reduction.attrs["keepdims"] or reduction.operands[0] is not op.operands[0]:
        return None
    axis: int = reduction.attrs["axis"]
    return axis


@lru_cache(maxsize=_CACHE_SIZE)
def _cast_range(x: Range, element: Format, convention: Convention) -> Range:
    ends = np.array([x.low, x.high], np.float64)
    low, high = codec.rounded(ends, element, convention)
    return _fit_to_format(float(low), float(high), element)


def _sum_range(op: Op, x: Range) -> Range:
    axis = op.attrs["axis"]
    count = op.operands[0].type.shape[axis]
    lowest_peak = x.high if x.peak_axis == axis else x.low
    return _fit_to_format(x.low * (count - 1) + lowest_peak, x.high * count, op.type.element)


def _dot_range(op: Op, a: Range, b: Range, c: Range | None = None) -> Range:
    depth = op.operands[0].type.shape[-1]
    corners = [depth * x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    if c is None:
        c = Range(0, 0)
    return _fit_to_format(min(corners) + c.low, max(corners) + c.high, op.type.element)
