"""The values on which a formula is traced. Arithmetic on them adds nodes to the graph.

Each operation has the meaning that numba gives it, and works out the range of its result. The
ranges decide most of a formula's checks, and choose between 32-bit and 64-bit lanes. Where an
integer might wrap or a divisor be zero, a guard sends such rows to the scalar loop.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.core.comparisons import COMPARISONS, MIRRORED
from tilewright.core.literals import INT64_MAX
from tilewright.cost.codegen.vector import ranges
from tilewright.cost.codegen.vector.graph import (
    INT32_MAX,
    INT32_MIN,
    INT64_MIN,
    UNKNOWN,
    LaneType,
    Node,
    Untraceable,
    ValueRange,
    integer_lane_type,
)
from tilewright.cost.codegen.vector.path import TracePath

EXACT_CONVERSION_LIMIT = 2**51
"""Integers below this magnitude convert to float64 and back exactly, by two cheap instructions."""
_EXACT_DIVIDEND_LIMIT = 2**53
"""Below this magnitude, the floor of a float64 quotient equals the integer quotient."""
_NO_OVERFLOW_LIMIT = 2**62
"""An integer result has not wrapped if its float64 estimate is below this magnitude."""
_MAX_SHIFT = 62
_MAX_INDEX_VALUES = 64
"""A value that is used as an index may fork the path at most this many ways."""
_IDENTITY_ELEMENTS = {"+": 0, "-": 0, "*": 1}

_BinaryOperation = Callable[["TracedValue", "TracedValue"], "TracedValue"]
_Method = Callable[["TracedValue", Any], "TracedValue"]


class GuardAlwaysFails(Exception):
    """Raised on a path whose every row fails a guard, and so is left to the scalar loop."""


def _method(operation: _BinaryOperation) -> _Method:
    return lambda self, other: operation(self, lift(self.path, other))


def _method_pair(operation: _BinaryOperation) -> tuple[_Method, _Method]:
    """Return the method for an operator, and its reflected form such as `__radd__`."""
    return _method(operation), lambda self, other: operation(lift(self.path, other), self)


class TracedValue:
    """An integer, a float or a boolean in the formula, on one path through it."""

    __slots__ = ("_node", "path")
    __array_ufunc__ = None  # This makes NumPy's scalars leave mixed arithmetic to this class.

    def __init__(self, path: TracePath, node: Node) -> None:
        self.path = path
        self._node = node

    @property
    def bounds(self) -> ValueRange:
        return self.path.bounds[self._node]

    @property
    def is_float(self) -> bool:
        return self._node.lane_type is LaneType.FLOAT64

    @property
    def is_bool(self) -> bool:
        return self._node.lane_type is LaneType.BOOL

    @property
    def constant(self) -> Any:
        """The only value that it can have on this path, or None if it can have several."""
        if self._node.op == "constant":
            return self._node.arguments[0]
        low, high = self.bounds
        if low != high or (self.is_float and low == 0):  # A range cannot tell 0.0 from -0.0.
            return None
        return bool(low) if self.is_bool else low

    @property
    def node(self) -> Node:
        """Its node, or the node of a constant if the path has left it only one value."""
        if self._node.op == "constant" or self.constant is None:
            return self._node
        return lift(self.path, self.constant)._node

    def __bool__(self) -> bool:
        return self.path.decide(as_bool(self).node)

    def __index__(self) -> int:
        """Fork the path on the value, since an index or a loop's length must be a plain integer."""
        low, high = self.bounds
        if self.is_float or high - low >= _MAX_INDEX_VALUES:
            raise Untraceable("an index or the length of a loop depends on the row")
        return pick(self, range(low, high + 1))

    def __neg__(self) -> "TracedValue":
        return self * (-1.0 if self.is_float else -1)

    def __pos__(self) -> "TracedValue":
        return self * 1

    def __abs__(self) -> "TracedValue":
        if self.bounds.low > 0:
            return self
        return _arithmetic("max", self, -self) + 0  # Adding zero turns -0.0 into 0.0.

    def __invert__(self) -> "TracedValue":
        if self.is_bool:
            low, high = self.bounds
            return record("not", LaneType.BOOL, ValueRange(1 - high, 1 - low), self)
        _refuse_floats("~", self)
        return -1 - self

    def apply_primitive(self, name: str, *arguments: Any) -> "TracedValue":
        """Record a call to one of the primitives in `kernels/arithmetic.py`."""
        match name, [lift(self.path, argument) for argument in arguments]:
            case "choose", [condition, then, otherwise]:
                return _select(as_bool(condition), then, otherwise)
            case "cdiv", [dividend, divisor]:
                return (dividend + divisor - 1) // divisor
            case "minimum", operands:
                return minimum(*operands)
            case "maximum", operands:
                return maximum(*operands)
        raise Untraceable(f"the formula calls {name}, which has no vector form")

    __add__, __radd__ = _method_pair(lambda a, b: _arithmetic("+", a, b))
    __sub__, __rsub__ = _method_pair(lambda a, b: _arithmetic("-", a, b))
    __mul__, __rmul__ = _method_pair(lambda a, b: _arithmetic("*", a, b))
    __truediv__, __rtruediv__ = _method_pair(lambda a, b: _arithmetic("/", a, b))
    __floordiv__, __rfloordiv__ = _method_pair(lambda a, b: _floor_divide(a, b))
    __mod__, __rmod__ = _method_pair(lambda a, b: _remainder(a, b))
    __pow__, __rpow__ = _method_pair(lambda a, b: _power(a, b))
    __and__, __rand__ = _method_pair(lambda a, b: _bitwise("&", a, b))
    __or__, __ror__ = _method_pair(lambda a, b: _bitwise("|", a, b))
    __xor__, __rxor__ = _method_pair(lambda a, b: _bitwise("^", a, b))
    __lshift__, __rlshift__ = _method_pair(lambda a, b: _shift("<<", a, b))
    __rshift__, __rrshift__ = _method_pair(lambda a, b: _shift(">>", a, b))
    __lt__ = _method(lambda a, b: _compare("<", a, b))
    __le__ = _method(lambda a, b: _compare("<=", a, b))
    __eq__ = _method(lambda a, b: _compare("==", a, b))  # type: ignore[assignment]
    __ne__ = _method(lambda a, b: _compare("!=", a, b))  # type: ignore[assignment]
    __ge__ = _method(lambda a, b: _compare(">=", a, b))
    __gt__ = _method(lambda a, b: _compare(">", a, b))


def lift(path: TracePath, number: Any) -> TracedValue:
    """Return a Python or NumPy number as a traced constant. A traced value is returned as it is."""
    if isinstance(number, TracedValue):
        return number
    if isinstance(number, np.signedinteger | np.float64 | np.bool_):
        number = number.item()

    if type(number) is float:
        lane_type = LaneType.FLOAT64
        bounds = UNKNOWN if math.isnan(number) else ValueRange(number, number)
    elif type(number) is bool:
        lane_type = LaneType.BOOL
        bounds = ValueRange(int(number), int(number))
    elif type(number) is int and INT64_MIN <= number <= INT64_MAX:
        lane_type = LaneType.INT32 if INT32_MIN <= number <= INT32_MAX else LaneType.INT64
        bounds = ValueRange(number, number)
    else:
        raise Untraceable(f"{number!r} is not an int64, a float64 or a boolean")

    node = path.graph.node("constant", lane_type, number)
    path.bounds[node] = bounds
    return TracedValue(path, node)


def record(op: str, lane_type: LaneType, bounds: ValueRange, *operands: TracedValue) -> TracedValue:
    """Add an operation to the graph, or fold it to a constant if its range holds only one value."""
    path = operands[0].path
    path.count_operation()
    if bounds.low == bounds.high and (lane_type is not LaneType.FLOAT64 or bounds.low != 0):
        return lift(path, bool(bounds.low) if lane_type is LaneType.BOOL else bounds.low)
    node = path.graph.node(op, lane_type, *[operand.node for operand in operands])
    path.narrow(node, bounds)
    return TracedValue(path, node)


def _record_integer(op: str, bounds: ValueRange, *operands: TracedValue) -> TracedValue:
    """Record an operation in the narrowest lanes that hold its operands and its result."""
    if bounds.low == bounds.high:  # It will be folded, so any integer type will do.
        return record(op, LaneType.INT64, bounds, *operands)
    lane_type = integer_lane_type(bounds, *[operand.bounds for operand in operands])
    return record(op, lane_type, bounds, *operands)


def require(condition: TracedValue) -> None:
    """Add a guard, which leaves the block to the scalar loop if a row fails the condition."""
    if not condition.path.decide(condition.node, is_guard=True):
        raise GuardAlwaysFails


def _require_magnitude_below(value: TracedValue, limit: float) -> None:
    require((value > -limit) & (value < limit))


def pick(value: TracedValue, options: Sequence[int]) -> int:
    """Fork the path by bisection until the value is known, and return it.

    `options` must be in rising order, and hold every value that it can have.
    """
    while len(options) > 1:
        middle = len(options) // 2
        options = options[:middle] if value < options[middle] else options[middle:]
    value.path.narrow(value._node, ValueRange(options[0], options[0]))
    return int(options[0])


def as_bool(value: TracedValue) -> TracedValue:
    return value if value.is_bool else value != 0


def as_float(value: TracedValue) -> TracedValue:
    if value.is_float:
        return value
    if value.constant is not None:
        return lift(value.path, float(value.constant))
    bounds = value.bounds
    op = "small int to float" if bounds.magnitude < EXACT_CONVERSION_LIMIT else "int to float"
    return record(op, LaneType.FLOAT64, ValueRange(float(bounds.low), float(bounds.high)), value)


def as_integer(value: TracedValue) -> TracedValue:
    """Convert a value as `int` does, which truncates a float."""
    if value.is_bool:
        return _record_integer("bool to int", value.bounds, value)
    if not value.is_float:
        return value

    low, high = value.bounds
    if not value.bounds.magnitude < _NO_OVERFLOW_LIMIT:
        _require_magnitude_below(value, float(_NO_OVERFLOW_LIMIT))
    bounds = ValueRange(int(max(low, -_NO_OVERFLOW_LIMIT)), int(min(high, _NO_OVERFLOW_LIMIT)))
    lane_type = integer_lane_type(bounds)
    is_small = lane_type is LaneType.INT64 and bounds.magnitude < EXACT_CONVERSION_LIMIT
    return record("float to small int" if is_small else "float to int", lane_type, bounds, value)


def minimum(*operands: TracedValue) -> TracedValue:
    return functools.reduce(functools.partial(_arithmetic, "min"), operands)


def maximum(*operands: TracedValue) -> TracedValue:
    return functools.reduce(functools.partial(_arithmetic, "max"), operands)


def _refuse_floats(op: str, *operands: TracedValue) -> None:
    for operand in operands:
        if operand.is_float:
            raise Untraceable(f"the operator {op} is applied to a float")


def _arithmetic(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    """Record `+`, `-`, `*`, `/`, `min` or `max`."""
    if op == "/" or left.is_float or right.is_float:
        return _float_arithmetic(op, as_float(left), as_float(right))
    if op in ("min", "max"):
        return _integer_extreme(op, left, right)

    a = left.bounds
    b = right.bounds
    if b.low == b.high == _IDENTITY_ELEMENTS[op]:
        return as_integer(left)
    if a.low == a.high == _IDENTITY_ELEMENTS[op] and op != "-":
        return as_integer(right)

    bounds = ranges.corner_range(op, a, b)
    if bounds.magnitude > INT64_MAX:
        estimate = _float_arithmetic(op, as_float(left), as_float(right))
        _require_magnitude_below(estimate, float(_NO_OVERFLOW_LIMIT))
        bounds = ValueRange(max(bounds.low, -INT64_MAX), min(bounds.high, INT64_MAX))
    if op == "*" and integer_lane_type(bounds) is LaneType.INT64:
        left = _expose_zero_high_half(left)
        right = _expose_zero_high_half(right)
    return _record_integer(op, bounds, left, right)


def _expose_zero_high_half(value: TracedValue) -> TracedValue:
    """Show LLVM that a factor fits 32 unsigned bits, if it does.

    AVX2 and NEON multiply 64-bit lanes a half at a time, and skip a half that is known to be zero.
    """
    if not value.bounds.is_within(0, 2**32 - 1):
        return value
    return record("low half", LaneType.INT64, value.bounds, value)


def _integer_extreme(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    a = left.bounds
    b = right.bounds
    if a.high <= b.low:
        result = left if op == "min" else right
    elif b.high <= a.low:
        result = right if op == "min" else left
    else:
        return _record_integer(op, ranges.corner_range(op, a, b), left, right)
    return result if left.is_bool and right.is_bool else as_integer(result)


def _float_arithmetic(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    a = left.bounds
    b = right.bounds
    if op in ("min", "max") and UNKNOWN in (a, b):
        require((left == left) & (right == right))  # numba's releases treat NaN differently.
    may_divide_by_zero = op == "/" and b.low <= 0 <= b.high
    if may_divide_by_zero or not (a.is_finite and b.is_finite):
        return record(op, LaneType.FLOAT64, UNKNOWN, left, right)
    if left.constant is not None and right.constant is not None:
        return lift(left.path, ranges.OPERATORS[op](left.constant, right.constant))
    return record(op, LaneType.FLOAT64, ranges.corner_range(op, a, b), left, right)


def _compare(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    if left.constant is not None and right.constant is None:
        return _compare(MIRRORED[op], right, left)  # The canonical form has the constant last.
    if left.is_float or right.is_float:
        left = as_float(left)
        right = as_float(right)

    if op in ("==", "!=") and left.is_bool and right.is_bool:
        for known, other in ((left, right), (right, left)):
            if known.constant is not None:
                is_identity = known.constant if op == "==" else not known.constant
                return other if is_identity else ~other

    if left._node is right._node and left.bounds != UNKNOWN:
        bounds = ValueRange.spanning(int(COMPARISONS[op](0, 0)))
    else:
        bounds = ranges.comparison_range(op, left.bounds, right.bounds)
    return record(op, LaneType.BOOL, bounds, left, right)


def _select(condition: TracedValue, then: TracedValue, otherwise: TracedValue) -> TracedValue:
    if then.is_float or otherwise.is_float:
        then = as_float(then)
        otherwise = as_float(otherwise)
    if condition.constant is not None:
        return then if condition.constant else otherwise
    bounds = ValueRange.spanning(*then.bounds, *otherwise.bounds)
    if then.is_float or (then.is_bool and otherwise.is_bool):
        return record("select", then.node.lane_type, bounds, condition, then, otherwise)
    return _record_integer("select", bounds, condition, then, otherwise)


def _bitwise(op: str, left: TracedValue, right: TracedValue) -> TracedValue:
    _refuse_floats(op, left, right)
    if not (left.is_bool and right.is_bool):
        return _record_integer(op, ranges.bitwise_range(op, left.bounds, right.bounds), left, right)

    for known, other in ((left, right), (right, left)):
        if known.constant is not None and op != "^":
            is_identity = known.constant if op == "&" else not known.constant
            return other if is_identity else known
    bounds = ranges.corner_range(op, left.bounds, right.bounds)
    return record(op, LaneType.BOOL, bounds, left, right)


def _shift(op: str, value: TracedValue, count: TracedValue) -> TracedValue:
    _refuse_floats(op, value, count)
    require((count >= 0) & (count <= _MAX_SHIFT))
    if op == "<<":  # A multiplication brings its own guard against overflow.
        factors = ValueRange(1 << count.bounds.low, 1 << count.bounds.high)
        return value * _record_integer("<<", factors, lift(value.path, 1), count)
    bounds = ranges.corner_range(">>", value.bounds, count.bounds)
    lane_type = integer_lane_type(value.bounds) if count.bounds.high < 32 else LaneType.INT64
    return record(">>", lane_type, bounds, value, count)


def _floor_divide(dividend: TracedValue, divisor: TracedValue) -> TracedValue:
    _refuse_floats("//", dividend, divisor)
    require(divisor != 0)
    a = dividend.bounds
    b = divisor.bounds
    if ranges.is_constant_power_of_two(b):
        return as_integer(dividend) if b.low == 1 else dividend >> (b.low.bit_length() - 1)

    bounds = ranges.quotient_range(a, b)
    becomes_multiplication = b.low == b.high > 0 and a.is_within(0, INT32_MAX)
    if becomes_multiplication or bounds.low == bounds.high:
        return _record_integer("divide by constant", bounds, dividend, divisor)

    # AVX2, AVX-512 and NEON cannot divide integers, so the quotient is computed in float64.
    _require_magnitude_below(dividend, _EXACT_DIVIDEND_LIMIT)
    quotient = as_float(dividend) / as_float(divisor)
    low = float(max(bounds.low, -_EXACT_DIVIDEND_LIMIT))
    high = float(min(bounds.high, _EXACT_DIVIDEND_LIMIT))
    return as_integer(record("floor", LaneType.FLOAT64, ValueRange(low, high), quotient))


def _remainder(dividend: TracedValue, divisor: TracedValue) -> TracedValue:
    _refuse_floats("%", dividend, divisor)
    if ranges.is_constant_power_of_two(divisor.bounds):
        mask: int = divisor.bounds.low - 1
        return as_integer(dividend) & mask
    result = dividend - dividend // divisor * divisor
    result.path.narrow(result._node, ranges.remainder_range(divisor.bounds))
    return result


def _power(base: TracedValue, exponent: TracedValue) -> TracedValue:
    if base.is_float and not exponent.is_float and exponent.constant == 2:
        return base * base
    _refuse_floats("**", base, exponent)
    require(exponent >= 0)
    if base.constant == 2:
        return 1 << exponent
    result = lift(base.path, 1)
    for _ in range(exponent):
        result *= base
    return result
