"""What a trace records: operations, the bounds of their values, and a tree of conditions."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tilewright.core.literals import INT64_MAX
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import narrowest

LANES = 32
"""The rows that one iteration of a vector loop costs."""


class Untraceable(Exception):
    """A formula has no vector loop. The message completes the words "because ..."."""


class Lane(Enum):
    """The type of a value in one lane, as LLVM spells it."""

    FLAG = "i1"
    NARROW = "i32"
    WIDE = "i64"
    REAL = "double"


class ValueRange(NamedTuple):
    """The least and the greatest value that something can have."""

    low: Any
    high: Any

    @property
    def magnitude(self) -> Any:
        return max(-self.low, self.high)

    @property
    def is_finite(self) -> bool:
        return bool(self.magnitude < math.inf)

    def within(self, low: float, high: float) -> bool:
        return bool(low <= self.low and self.high <= high)


UNKNOWN = ValueRange(-math.inf, math.inf)
"""The bounds of a float that may be anything, NaN included."""
EITHER = ValueRange(0, 1)


def spanning(*values: Any) -> ValueRange:
    return ValueRange(min(values), max(values))


def integer_lane(*bounds: ValueRange) -> Lane:
    """The narrower lane that holds all of these."""
    fits = all(each.within(-(2**31), 2**31 - 1) for each in bounds)
    return Lane.NARROW if fits else Lane.WIDE


class Node:
    """One operation. Equal operations are one object, so nodes compare by identity.

    `op` is `constant`, `variable`, or an operation of `instructions`. The arguments are nodes,
    except for a constant's value and a variable's name. No operation can trap, so a lane may run
    one that lies on another lane's path.
    """

    __slots__ = ("arguments", "lane", "op")

    def __init__(self, op: str, lane: Lane, arguments: tuple[Any, ...]) -> None:
        self.op = op
        self.lane = lane
        self.arguments = arguments

    @property
    def operands(self) -> tuple["Node", ...]:
        return () if self.op in ("constant", "variable") else self.arguments


class Graph:
    """All nodes of one trace."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def node(self, op: str, lane: Lane, *arguments: Any) -> Node:
        is_float_constant = lane is Lane.REAL and op == "constant"  # 0.0 and -0.0 compare equal.
        key = (op, lane.value, repr(arguments) if is_float_constant else arguments)
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(op, lane, arguments)
        return node


class Variable(NamedTuple):
    """A column that a loop reads."""

    dtype: str
    """NumPy's name for the type in which it is passed."""
    bounds: ValueRange

    @staticmethod
    def covering(values: Array) -> "Variable":
        """The bounds are widened, so that sweeps over similar ranges share one loop."""
        low, high = values.min().item(), values.max().item()
        if values.dtype.kind == "f":
            return Variable("float64", ValueRange(low, high) if low <= high else UNKNOWN)
        if values.dtype == bool:
            return Variable("bool", ValueRange(int(low), int(high)))
        if low < high:
            low = min(low, 2) if low >= 0 else -_power_of_four_from(-low)
            high = min(_power_of_four_from(high), INT64_MAX) if high > 0 else high
            low = max(low, -INT64_MAX - 1)
        return Variable(narrowest(low, high).name, ValueRange(low, high))

    @property
    def is_constant(self) -> bool:
        """Whether the trace folds it in. Bounds do not tell 0.0 from -0.0, so those are read."""
        low, high = self.bounds
        return bool(low == high and not (self.lane is Lane.REAL and low == 0))

    @property
    def lane(self) -> Lane:
        special = {"f": Lane.REAL, "b": Lane.FLAG}
        return special.get(np.dtype(self.dtype).kind) or integer_lane(self.bounds)


def _power_of_four_from(size: int) -> int:
    return 1 << 2 * -(-(size - 1).bit_length() // 2)


class ColumnCursor(NamedTuple):
    """The words that say how the loop reads one variable."""

    address: int
    stride: int
    """The rows that each value lasts: either 1, or at least LANES."""
    period: int
    """After this many values the loop starts again at the first."""
    remaining: int
    """The rows that the first value lasts."""


class Leaf(NamedTuple):
    """The end of a path. An output that it leaves out does not matter on that path."""

    outputs: Mapping[str, Node]


class Fork(NamedTuple):
    condition: Node
    then: "Tree"
    otherwise: "Tree"


class Guard(NamedTuple):
    """If a row that gets here fails the condition, the loop gives up on the whole block."""

    condition: Node
    then: "Tree"


Tree = Leaf | Fork | Guard
