"""Interval arithmetic: the range of an operation's result, given the ranges of its operands.

Integer bounds are Python integers, so a range may reach past int64. That is how an operation that
might overflow is detected.
"""

import operator
from collections.abc import Callable
from typing import Any

from tilewright.core.comparisons import COMPARISONS
from tilewright.core.literals import INT64_MAX
from tilewright.cost.codegen.vector.graph import BOOLEAN_RANGE, UNKNOWN, ValueRange
from tilewright.kernels.arithmetic import is_power_of_two

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "min": min,
    "max": max,
}


def corner_range(op: str, a: ValueRange, b: ValueRange) -> ValueRange:
    """Return the range of an operation that has its extremes at the ends of its operands' ranges.

    This holds for any operation that is monotonic in each operand, and for any on booleans.
    """
    apply = OPERATORS[op]
    return ValueRange.spanning(
        apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high)
    )


def comparison_range(op: str, a: ValueRange, b: ValueRange) -> ValueRange:
    """Return the range of a comparison's outcome, which is one value if the ranges decide it."""
    if UNKNOWN in (a, b):
        return BOOLEAN_RANGE
    if op in ("==", "!="):
        overlap = a.low <= b.high and b.low <= a.high
        are_same_constant = a.low == a.high == b.low == b.high
        if overlap and not are_same_constant:
            return BOOLEAN_RANGE
    holds = COMPARISONS[op]
    return ValueRange.spanning(int(holds(a.low, b.high)), int(holds(a.high, b.low)))


def bitwise_range(op: str, a: ValueRange, b: ValueRange) -> ValueRange:
    """Return the range of `&`, `|` or `^` on two integers."""
    if a.low == a.high and b.low == b.high:
        return corner_range(op, a, b)
    if op == "&":
        if b.low == b.high < 0 and is_power_of_two(-b.low):
            return corner_range(op, a, b)  # This mask rounds down to a multiple, so is monotonic.
        masks = [bounds.high for bounds in (a, b) if bounds.low >= 0]
        if masks:
            return ValueRange(0, min(masks))

    bits = int(max(a.magnitude, b.magnitude)).bit_length()
    all_ones = min((1 << bits) - 1, INT64_MAX)
    may_be_negative = a.low < 0 or b.low < 0
    return ValueRange(-all_ones - 1 if may_be_negative else 0, all_ones)


def quotient_range(dividend: ValueRange, divisor: ValueRange) -> ValueRange:
    """Return the range of `//` on two integers, for a divisor that is not zero."""
    if divisor.low > 0 or divisor.high < 0:
        return corner_range("//", dividend, divisor)
    return ValueRange(-dividend.magnitude, dividend.magnitude)


def remainder_range(divisor: ValueRange) -> ValueRange:
    """Return the range of `%` on two integers. The result has the sign of the divisor."""
    return ValueRange(min(0, divisor.low + 1), max(0, divisor.high - 1))


def is_constant_power_of_two(bounds: ValueRange) -> bool:
    return bool(bounds.low == bounds.high > 0 and is_power_of_two(bounds.low))
