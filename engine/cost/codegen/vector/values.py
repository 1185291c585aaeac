"""Stand-ins for the numbers of a row. Arithmetic on them adds nodes to the graph.

Each operation has numba's meaning, and works out the bounds of its result. The bounds settle most
of a formula's checks, and choose between 32-bit and 64-bit lanes. Where an integer might wrap or a
divisor be zero, a guard sends such rows to the scalar loop, so a vector loop never does either.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.core.comparisons import COMPARISONS, MIRRORED
from tilewright.core.literals import INT64_MAX
from tilewright.cost.codegen.vector.graph import (
    EITHER,
    UNKNOWN,
    Lane,
    Node,
    Untraceable,
    ValueRange,
    integer_lane,
    spanning,
)
from tilewright.cost.codegen.vector.path import TracePath

EXACT = 2**51
"""Integers below this convert to float64 and back exactly, and by two cheap instructions."""
_SAFE = 2**62
"""A result whose float estimate is below this has not wrapped."""
_MOST_CHOICES = 64
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "min": min,
    "max": max,
}
_BITWISE: dict[str, Callable[[Any, Any], Any]] = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


Method = Callable[["TracedValue", Any], "TracedValue"]


def _operator(
    function: Callable[["TracedValue", "TracedValue"], "TracedValue"],
) -> tuple[Method, Method]:
    """The method for an operator, and the one for the same operator with its sides swapped."""
    return (
        lambda self, other: function(self, lift(self.path, other)),
        lambda self, other: function(lift(self.path, other), self),
    )


class TracedValue:
    """An integer, a float or a boolean, on one path."""

    __slots__ = ("_node", "path")
    __array_ufunc__ = None  # NumPy's scalars then leave mixed arithmetic to this class.

    def __init__(self, path: TracePath, node: Node) -> None:
        self.path = path
        self._node = node

    @property
    def bounds(self) -> ValueRange:
        return self.path.bounds[self._node]

    @property
    def is_real(self) -> bool:
        return self._node.lane is Lane.REAL

    @property
    def is_flag(self) -> bool:
        return self._node.lane is Lane.FLAG

    @property
    def constant(self) -> Any:
        """The one value that it can have on this path, or None."""
        if self._node.op == "constant":
            return self._node.arguments[0]
        low, high = self.bounds
        if low != high or (self.is_real and low == 0):  # Bounds do not tell 0.0 from -0.0.
            return None
        return bool(low) if self.is_flag else low

    @property
    def node(self) -> Node:
        """Its node, or a constant's if the path has left it only one value."""
        if self._node.op == "constant" or self.constant is None:
            return self._node
        return lift(self.path, self.constant)._node

    def __bool__(self) -> bool:
        return self.path.decide(as_flag(self).node)

    def __index__(self) -> int:
        """An index or a count of iterations must be a number, so the path forks on its value."""
        if self.is_real or self.bounds.high - self.bounds.low >= _MOST_CHOICES:
            raise Untraceable("an index or the length of a loop depends on the row")
        return pick(self, range(self.bounds.low, self.bounds.high + 1))

    def __neg__(self) -> "TracedValue":
        return self * (-1.0 if self.is_real else -1)

    def __pos__(self) -> "TracedValue":
        return self * 1

    def __abs__(self) -> "TracedValue":
        return self if self.bounds.low > 0 else arithmetic("max", self, -self) + 0

    def __invert__(self) -> "TracedValue":
        if not self.is_flag:
            return -1 - _whole(self, "~")
        return _result(
            "not", Lane.FLAG, ValueRange(1 - self.bounds.high, 1 - self.bounds.low), self
        )

    def apply_primitive(self, name: str, *values: Any) -> "TracedValue":
        *condition, left, right = (lift(self.path, value) for value in values)
        if name == "choose":
            return select(as_flag(condition[0]), left, right)
        if name == "cdiv":
            return (left + right - 1) // right
        return arithmetic({"minimum": "min", "maximum": "max"}[name], left, right)

    __add__, __radd__ = _operator(lambda a, b: arithmetic("+", a, b))
    __sub__, __rsub__ = _operator(lambda a, b: arithmetic("-", a, b))
    __mul__, __rmul__ = _operator(lambda a, b: arithmetic("*", a, b))
    __truediv__, __rtruediv__ = _operator(lambda a, b: arithmetic("/", a, b))
    __floordiv__, __rfloordiv__ = _operator(lambda a, b: floor_divide(a, b))
    __mod__, __rmod__ = _operator(lambda a, b: remainder(a, b))
    __pow__, __rpow__ = _operator(lambda a, b: power(a, b))
    __and__, __rand__ = _operator(lambda a, b: bitwise("&", a, b))
    __or__, __ror__ = _operator(lambda a, b: bitwise("|", a, b))
    __xor__, __rxor__ = _operator(lambda a, b: bitwise("^", a, b))
    __lshift__, __rlshift__ = _operator(lambda a, b: shift("<<", a, b))
    __rshift__, __rrshift__ = _operator(lambda a, b: shift(">>", a, b))
    __lt__ = _operator(lambda a, b: compare("<", a, b))[0]
    __le__ = _operator(lambda a, b: compare("<=", a, b))[0]
    __eq__ = _operator(lambda a, b: compare("==", a, b))[0]  # type: ignore[assignment]
    __ne__ = _operator(lambda a, b: compare("!=", a, b))[0]  # type: ignore[assignment]
    __ge__ = _operator(lambda a, b: compare(">=", a, b))[0]
    __gt__ = _operator(lambda a, b: compare(">", a, b))[0]


def lift(path: TracePath, number: Any) -> TracedValue:
    """A Python or NumPy number as a constant. A value stays as it is."""
    if isinstance(number, TracedValue):
        return number
    if isinstance(number, np.signedinteger | np.float64 | np.bool_):
        number = number.item()
    if type(number) is float:
        lane, bounds = Lane.REAL, UNKNOWN if math.isnan(number) else ValueRange(number, number)
    elif type(number) is bool:
        lane, bounds = Lane.FLAG, ValueRange(int(number), int(number))
    elif type(number) is int and -INT64_MAX - 1 <= number <= INT64_MAX:
        bounds = ValueRange(number, number)
        lane = Lane.NARROW if -(2**31) <= number < 2**31 else Lane.WIDE
    else:
        raise Untraceable(f"{number!r} is not an int64, a float64 or a boolean")
    node = path.graph.node("constant", lane, number)
    path.bounds[node] = bounds
    return TracedValue(path, node)


def _result(op: str, lane: Lane, bounds: ValueRange, *operands: TracedValue) -> TracedValue:
    path = operands[0].path
    path.count_operation()
    if bounds.low == bounds.high and (lane is not Lane.REAL or bounds.low != 0):
        return lift(path, bool(bounds.low) if lane is Lane.FLAG else bounds.low)
    node = path.graph.node(op, lane, *[operand.node for operand in operands])
    path.narrow(node, bounds)
    return TracedValue(path, node)


def _integer(op: str, bounds: ValueRange, *operands: TracedValue) -> TracedValue:
    if bounds.low == bounds.high:
        operands[0].path.count_operation()
        return lift(operands[0].path, bounds.low)
    lane = integer_lane(bounds, *[operand.bounds for operand in operands])
    return _result(op, lane, bounds, *operands)


def _whole(value: TracedValue, op: str) -> TracedValue:
    if value.is_real:
        raise Untraceable(f"the operator {op} is applied to a float")
    return value


def require(condition: TracedValue) -> None:
    """Leave the block to the scalar loop if a row fails the condition."""
    if not condition.path.decide(condition.node, is_guard=True):
        raise Unreachable


class Unreachable(Exception):
    """Every row on this path is left to the scalar loop."""


def pick(value: TracedValue, options: Any) -> int:
    """Fork until only one of the rising `options` is left. The value must be among them."""
    while len(options) > 1:
        middle = len(options) // 2
        options = options[:middle] if value < options[middle] else options[middle:]
    value.path.narrow(value._node, ValueRange(options[0], options[0]))
    return int(options[0])


def as_flag(value: TracedValue) -> TracedValue:
    return value if value.is_flag else value != 0


def as_real(value: TracedValue) -> TracedValue:
    if value.is_real:
        return value
    if value.constant is not None:
        return lift(value.path, float(value.constant))
    bounds = value.bounds
    op = "exact to real" if bounds.magnitude < EXACT else "to real"
    return _result(op, Lane.REAL, ValueRange(float(bounds.low), float(bounds.high)), value)


def as_integer(value: TracedValue) -> TracedValue:
    """A float is truncated, as by `int`."""
    if not value.is_real:
        return _integer("copy", value.bounds, value) if value.is_flag else value
    low, high = value.bounds
    if not value.bounds.magnitude < _SAFE:
        require((value > -float(_SAFE)) & (value < float(_SAFE)))
        low, high = max(low, -_SAFE), min(high, _SAFE)
    bounds = ValueRange(int(low), int(high))
    lane = integer_lane(bounds)
    is_exact = lane is Lane.WIDE and bounds.magnitude < EXACT
    return _result("exact to integer" if is_exact else "to integer", lane, bounds, value)


def rounded(op: str, value: TracedValue) -> TracedValue:
    """`floor` or `ceil`, as an integer."""
    if not value.is_real:
        return as_integer(value)
    bounds = value.bounds
    if bounds.is_finite:
        bounds = ValueRange(*(float(getattr(math, op)(end)) for end in bounds))
    return as_integer(_result(op, Lane.REAL, bounds, value))


def square_root(value: TracedValue) -> TracedValue:
    value = as_real(value)
    bounds = ValueRange(*map(math.sqrt, value.bounds)) if value.bounds.low >= 0 else UNKNOWN
    return _result("sqrt", Lane.REAL, bounds, value)


def arithmetic(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    """One of + - * / min and max. Each is monotonic, so the corners bound its result."""
    if op == "/" or left.is_real or right.is_real:
        return _real_arithmetic(op, as_real(left), as_real(right))
    a, b = left.bounds, right.bounds
    if op in ("min", "max") and (a.high <= b.low or b.high <= a.low):
        chosen = left if (a.high <= b.low) == (op == "min") else right
        return chosen if left.is_flag and right.is_flag else as_integer(chosen)
    neutral = {"+": 0, "-": 0, "*": 1}.get(op)
    if b.low == b.high == neutral:
        return as_integer(left)
    if a.low == a.high == neutral and op != "-":
        return as_integer(right)
    bounds = _corners(op, a, b)
    if bounds.magnitude > INT64_MAX and op not in ("min", "max"):
        estimate = _real_arithmetic(op, as_real(left), as_real(right))
        require((estimate > -float(_SAFE)) & (estimate < float(_SAFE)))
        bounds = ValueRange(max(bounds.low, -INT64_MAX), min(bounds.high, INT64_MAX))
    if op == "*" and integer_lane(bounds) is Lane.WIDE:
        left, right = _with_known_high_half(left), _with_known_high_half(right)
    return _integer(op, bounds, left, right)


def _corners(op: str, a: ValueRange, b: ValueRange) -> ValueRange:
    apply = _ARITHMETIC[op]
    return spanning(
        apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high)
    )


def _with_known_high_half(value: TracedValue) -> TracedValue:
    """AVX2 and NEON multiply 64-bit lanes a half at a time, and skip a half known to be zero."""
    if not value.bounds.within(0, 2**32 - 1):
        return value
    return _result("low half", Lane.WIDE, value.bounds, value)


def _real_arithmetic(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    a, b = left.bounds, right.bounds
    if op in ("min", "max") and UNKNOWN in (a, b):
        require((left == left) & (right == right))  # numba's releases differ on NaN.
    if not (a.is_finite and b.is_finite) or (op == "/" and b.low <= 0 <= b.high):
        return _result(op, Lane.REAL, UNKNOWN, left, right)
    if left.constant is not None and right.constant is not None:
        return lift(left.path, _ARITHMETIC[op](left.constant, right.constant))
    return _result(op, Lane.REAL, _corners(op, a, b), left, right)


def compare(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    if left.constant is not None and right.constant is None:  # One form for each comparison.
        return compare(MIRRORED[op], right, left)
    if left.is_real or right.is_real:
        left, right = as_real(left), as_real(right)
    if op in ("==", "!=") and left.is_flag and right.is_flag:
        for known, other in ((left, right), (right, left)):
            if known.constant is not None:
                return other if known.constant == (op == "==") else ~other
    a, b = left.bounds, right.bounds
    holds = COMPARISONS[op]
    if UNKNOWN in (a, b):
        bounds = EITHER
    elif left._node is right._node:
        bounds = spanning(int(holds(0, 0)))
    elif (
        op in ("==", "!=")
        and a.low <= b.high
        and b.low <= a.high
        and not a.low == a.high == b.low == b.high
    ):
        bounds = EITHER
    else:
        bounds = spanning(int(holds(a.low, b.high)), int(holds(a.high, b.low)))
    return _result(op, Lane.FLAG, bounds, left, right)


def select(condition: TracedValue, then: TracedValue, otherwise: TracedValue) -> TracedValue:
    if then.is_real or otherwise.is_real:
        then, otherwise = as_real(then), as_real(otherwise)
    if condition.constant is not None:
        return then if condition.constant else otherwise
    bounds = spanning(*then.bounds, *otherwise.bounds)
    if then.is_real or (then.is_flag and otherwise.is_flag):
        return _result("select", then.node.lane, bounds, condition, then, otherwise)
    return _integer("select", bounds, condition, then, otherwise)


def bitwise(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    a, b = _whole(left, op).bounds, _whole(right, op).bounds
    if left.is_flag and right.is_flag:
        for known, other in ((left, right), (right, left)):
            if known.constant is not None and op != "^":
                return other if known.constant == (op == "&") else known
        bounds = spanning(*(_BITWISE[op](x, y) for x in a for y in b))
        return _result(op, Lane.FLAG, bounds, left, right)
    top = (1 << int(max(a.magnitude, b.magnitude)).bit_length()) - 1
    if a.low == a.high and b.low == b.high:
        bounds = spanning(_BITWISE[op](a.low, b.low))
    elif op == "&" and b.low == b.high < 0 and _is_power_of_two(-b.low):
        bounds = ValueRange(a.low & b.low, a.high & b.low)  # This mask rounds down to a multiple.
    elif op == "&" and max(a.low, b.low) >= 0:
        bounds = ValueRange(0, min(each.high for each in (a, b) if each.low >= 0))
    else:
        top = min(top, INT64_MAX)
        bounds = ValueRange(0 if min(a.low, b.low) >= 0 else -top - 1, top)
    return _integer(op, bounds, left, right)


def _is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def shift(op: str, value: TracedValue, count: TracedValue) -> TracedValue:
    _whole(value, op)
    require((_whole(count, op) >= 0) & (count <= 62))
    a, b = value.bounds, count.bounds
    if op == "<<":
        factors = ValueRange(1 << b.low, 1 << b.high)
        return value * _integer("<<", factors, lift(value.path, 1), count)
    bounds = spanning(*(x >> y for x in a for y in b))
    lane = integer_lane(a) if b.high < 32 else Lane.WIDE
    return _result(">>", lane, bounds, value, count)


def floor_divide(dividend: TracedValue, divisor: TracedValue) -> TracedValue:
    _whole(dividend, "//")
    require(_whole(divisor, "//") != 0)
    a, b = dividend.bounds, divisor.bounds
    if b.low == b.high and _is_power_of_two(b.low):
        return as_integer(dividend) if b.low == 1 else dividend >> (b.low.bit_length() - 1)
    if b.low > 0 or b.high < 0:
        bounds = spanning(*(x // y for x in a for y in b))
    else:
        bounds = ValueRange(-a.magnitude, a.magnitude)
    is_cheap = b.low == b.high > 0 and a.within(0, 2**31 - 1)
    if is_cheap or bounds.low == bounds.high:
        return _integer("divide by constant", bounds, dividend, divisor)
    # No processor divides integers in vector lanes. Below 2^53 a float quotient floors alike.
    require((dividend > -(2**53)) & (dividend < 2**53))
    quotient = as_real(dividend) / as_real(divisor)
    limits = ValueRange(float(max(bounds.low, -(2**53))), float(min(bounds.high, 2**53)))
    return as_integer(_result("floor", Lane.REAL, limits, quotient))


def remainder(dividend: TracedValue, divisor: TracedValue) -> TracedValue:
    b = _whole(divisor, "%").bounds
    if b.low == b.high and _is_power_of_two(b.low):
        low_bits: TracedValue = as_integer(_whole(dividend, "%")) & (b.low - 1)
        return low_bits
    result = dividend - dividend // divisor * divisor
    b = divisor.bounds
    result.path.narrow(result._node, ValueRange(min(0, b.low + 1), max(0, b.high - 1)))
    return result


def power(base: TracedValue, exponent: TracedValue) -> TracedValue:
    if base.is_real and not exponent.is_real and exponent.constant == 2:
        return base * base
    _whole(base, "**")
    require(_whole(exponent, "**") >= 0)
    if base.constant == 2:
        return 1 << exponent
    result = lift(base.path, 1)
    for _ in range(exponent):
        result *= base
    return result
