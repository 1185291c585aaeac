"""What a trace records: a graph of operations, and a tree of conditions over its nodes."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tilewright.core.literals import INT64_MAX
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import narrowest
from tilewright.kernels.arithmetic import align_up

LANES = 32
"""The number of rows that one iteration of a vector loop costs."""

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1
INT64_MIN = -INT64_MAX - 1


class Untraceable(Exception):
    """Raised if a formula can have no vector loop. The message follows the word "because"."""


class LaneType(Enum):
    """The type of the value in one lane. The enumeration's values are LLVM's names."""

    BOOL = "i1"
    INT32 = "i32"
    INT64 = "i64"
    FLOAT64 = "double"


class ValueRange(NamedTuple):
    """Inclusive bounds on a value. They are floats for a float, and otherwise integers."""

    low: Any
    high: Any

    @staticmethod
    def spanning(*values: Any) -> "ValueRange":
        """Return the smallest range that holds all of these values."""
        return ValueRange(min(values), max(values))

    @property
    def magnitude(self) -> Any:
        """The largest absolute value in the range."""
        return max(-self.low, self.high)

    @property
    def is_finite(self) -> bool:
        return bool(self.magnitude < math.inf)

    def is_within(self, low: float, high: float) -> bool:
        return bool(low <= self.low and self.high <= high)


UNKNOWN = ValueRange(-math.inf, math.inf)
"""The range of a float that may have any value, including NaN."""
BOOLEAN_RANGE = ValueRange(0, 1)
"""The range of a boolean that may be false or true."""


def integer_lane_type(*ranges: ValueRange) -> LaneType:
    """Return the narrower of the integer types that hold every value of these ranges."""
    fits_int32 = all(bounds.is_within(INT32_MIN, INT32_MAX) for bounds in ranges)
    return LaneType.INT32 if fits_int32 else LaneType.INT64


class Node:
    """One operation. A `Graph` interns its nodes, so they are compared by identity.

    `op` is "constant", "variable", or one of the operations in `instructions`. The arguments are
    nodes, except for a constant's value and a variable's name. No operation can trap, so a lane
    may safely run one that lies on another lane's path.
    """

    __slots__ = ("arguments", "lane_type", "op")

    def __init__(self, op: str, lane_type: LaneType, arguments: tuple[Any, ...]) -> None:
        self.op = op
        self.lane_type = lane_type
        self.arguments = arguments

    @property
    def operands(self) -> tuple["Node", ...]:
        """The arguments that are nodes."""
        return () if self.op in ("constant", "variable") else self.arguments


class Graph:
    """All nodes of one trace. Asking twice for the same operation gives the same node."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def node(self, op: str, lane_type: LaneType, *arguments: Any) -> Node:
        # Floats are keyed by their text, because 0.0 and -0.0 compare equal.
        is_float_constant = lane_type is LaneType.FLOAT64 and op == "constant"
        key = (op, lane_type.value, repr(arguments) if is_float_constant else arguments)
        node = self._nodes.get(key)
        if node is None:
            node = Node(op, lane_type, arguments)
            self._nodes[key] = node
        return node


class Variable(NamedTuple):
    """An input column of a vector loop."""

    dtype: str
    """NumPy's name for the type in which the column is passed."""
    bounds: ValueRange
    """The range that the loop may assume for every value of the column."""

    @staticmethod
    def covering(values: Array) -> "Variable":
        """Return a variable that can hold these values.

        An integer's range is widened, so that sweeps over similar ranges share one compiled loop.
        """
        low = values.min().item()
        high = values.max().item()
        if values.dtype.kind == "f":
            has_nan = not low <= high
            return Variable("float64", UNKNOWN if has_nan else ValueRange(low, high))
        if values.dtype == bool:
            return Variable("bool", ValueRange(int(low), int(high)))
        bounds = ValueRange(low, high) if low == high else _widen(low, high)
        return Variable(narrowest(bounds.low, bounds.high).name, bounds)

    @property
    def is_constant(self) -> bool:
        """Whether the trace folds it in. A float zero is read, since its range hides its sign."""
        low, high = self.bounds
        is_float_zero = self.lane_type is LaneType.FLOAT64 and low == 0
        return bool(low == high and not is_float_zero)

    @property
    def lane_type(self) -> LaneType:
        kind = np.dtype(self.dtype).kind
        if kind == "f":
            return LaneType.FLOAT64
        if kind == "b":
            return LaneType.BOOL
        return integer_lane_type(self.bounds)


def _widen(low: int, high: int) -> ValueRange:
    """Round a range outwards to powers of four, but keep whether it rules out 0 and 1."""
    wide_low = min(low, 2) if low >= 0 else -_next_power_of_four(-low)
    wide_high = _next_power_of_four(high) if high > 0 else high
    return ValueRange(max(wide_low, INT64_MIN), min(wide_high, INT64_MAX))


def _next_power_of_four(size: int) -> int:
    """Return the lowest power of four that is at least `size`."""
    return 1 << align_up((size - 1).bit_length(), 2)


class Leaf(NamedTuple):
    """The end of a path. An output that it leaves out does not matter on that path."""

    outputs: Mapping[str, Node]


class Fork(NamedTuple):
    """A condition with a subtree for each outcome."""

    condition: Node
    then: "Tree"
    otherwise: "Tree"


class Guard(NamedTuple):
    """A condition that must hold for every row that reaches it.

    If one row fails it, the vector loop gives up, and the scalar loop costs the whole block.
    """

    condition: Node
    then: "Tree"


Tree = Leaf | Fork | Guard
