"""One interval for all the elements of each value, known without running the program."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilewright.ir.binding import LARGEST_EXPONENT, least_divisor
from tilewright.ir.functions import FUNCTIONS, FunctionDomain
from tilewright.ir.ops import Op
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval


class Range(NamedTuple):
    """Values are taken to be finite."""

    low: float
    high: float
    reached: int | None = None
    """An axis along which every line holds `high`, as after subtracting a maximum."""

    def __str__(self) -> str:
        return (
            f"{self.low:.4g}"
            if self.low == self.high
            else f"from {self.low:.4g} to {self.high:.4g}"
        )


def anything(element: Format) -> Range:
    return Range(element.lowest, element.largest)


@lru_cache(maxsize=1 << 12)
def _held(low: float, high: float, element: Format) -> Range:
    wraps = not element.is_float and (low < element.lowest or high > element.largest)
    if wraps or math.isnan(low) or math.isnan(high):
        return anything(element)
    ends = np.clip([low, high], element.lowest, element.largest)
    ends = codec.rounded(ends, element) if element.is_float else np.trunc(ends)
    return Range(float(ends[0]), float(ends[1]))


@lru_cache(maxsize=1 << 12)
def _of_function(name: str, element: Format, operands: tuple[Range, ...], is_square: bool) -> Range:
    function, floor = FUNCTIONS[name], -math.inf
    if function.domain in (FunctionDomain.POSITIVE, FunctionDomain.NONNEGATIVE):
        floor = element.least * (function.domain is FunctionDomain.POSITIVE)
    spans = [Interval(*(np.array([max(float(end), floor)]) for end in x[:2])) for x in operands]
    with np.errstate(all="ignore"):
        low, high = function.range(*[spans[0]] * 2 if is_square else spans)
    return _held(float(low[0]), float(high[0]), element)


def range_of(op: Op, operands: list[Range]) -> Range:
    element, name = op.type.element, op.name
    if name == "constant":
        return Range(float(op.attrs["values"]), float(op.attrs["values"]))
    if name in FUNCTIONS:
        is_square = name == "mul" and op.operands[0] is op.operands[1]
        found = _of_function(name, element, tuple(Range(*x[:2]) for x in operands), is_square)
        if name == "sub" and (axis := _axis_of_own_maximum(op)) is not None:
            return Range(min(found.low, 0), 0, axis)
        return found._replace(reached=operands[0].reached if name == "exp" else None)
    if name == "compare":
        return Range(0, 1)
    if name == "cast":
        ends = codec.rounded(np.array(operands[0][:2], float), element, op.attrs["convention"])
        return _held(float(ends[0]), float(ends[1]), element)
    if name == "dot" or op.attrs.get("combine") == "add":
        return _of_sum(op, operands)
    is_whole = name == "insert" and op.operands[1].type == op.type
    parts = operands[1:] if name == "select" or is_whole else operands
    return Range(min(x.low for x in parts), max(x.high for x in parts))


def _axis_of_own_maximum(op: Op) -> int | None:
    source = op.operands[1].origin
    if source and source.attrs.get("combine") == "maximum" and source.attrs["keeps"]:
        return source.attrs["axis"] if source.operands[0] is op.operands[0] else None
    return None


def _of_sum(op: Op, operands: list[Range]) -> Range:
    x, shape = operands[0], op.operands[0].type.shape
    if op.name == "reduce":
        count = shape[op.attrs["axis"]]
        peak = x.high if x.reached == op.attrs["axis"] else x.low
        return _held(x.low * (count - 1) + peak, x.high * count, op.type.element)
    products = [shape[-1] * a * b for a in x[:2] for b in operands[1][:2]]
    start = operands[2] if operands[2:] else Range(0, 0)
    return _held(min(products) + start.low, max(products) + start.high, op.type.element)


def domain_level(domain: FunctionDomain, x: Range, element: Format) -> str | None:
    """`error` if the operand is certainly outside, and `warning` if it may be."""
    if domain is FunctionDomain.MODERATE:
        return "warning" if x.high > LARGEST_EXPONENT else None
    if domain is FunctionDomain.NONZERO:
        least = least_divisor(element)
        is_out, is_in = x.low == x.high == 0, x.low >= least or x.high <= -least
    elif domain is FunctionDomain.POSITIVE:
        is_out, is_in = x.high <= 0, x.low > 0
    else:
        is_out, is_in = x.high < 0, x.low >= 0
    return "error" if is_out else None if is_in else "warning"
