"""One path through a formula: the outcome of each condition, and what that implies for ranges."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.core.comparisons import NEGATED
from tilewright.cost.codegen.vector.graph import Graph, LaneType, Node, Untraceable, ValueRange

MAX_CONDITIONS = 64
"""The limit for one path. Without it, tracing a loop whose length varies would never end."""


class Decision(NamedTuple):
    """A condition that the ranges left open, and the outcome that a path took for it."""

    condition: Node
    outcome: bool
    is_guard: bool


class OperationBudget:
    """The number of operations that all paths may still record. It cuts a hopeless trace short."""

    def __init__(self, operations: int) -> None:
        self.remaining = operations


class TracePath:
    """The state of one run of a formula.

    The run replays the given outcomes for its first open conditions, and takes every later one to
    be true.
    """

    def __init__(self, graph: Graph, replayed: Sequence[bool], budget: OperationBudget) -> None:
        self.graph = graph
        self.decisions: list[Decision] = []
        self.bounds: dict[Node, ValueRange] = {}
        """The range on this path of each node that the path has computed."""
        self._replayed = replayed
        self._budget = budget

    def count_operation(self) -> None:
        self._budget.remaining -= 1
        if self._budget.remaining < 0:
            raise Untraceable("the formula has too many paths to repay tracing for so few rows")

    def decide(self, condition: Node, is_guard: bool = False) -> bool:
        """Return a condition's outcome on this path, recording a decision if it is still open."""
        low, high = self.bounds[condition]
        if low == high:
            return bool(low)

        position = len(self.decisions)
        if position == MAX_CONDITIONS:
            raise Untraceable(f"a path through the formula tests over {MAX_CONDITIONS} conditions")
        outcome = self._replayed[position] if position < len(self._replayed) else True
        self.decisions.append(Decision(condition, outcome, is_guard))
        self._assume(condition, outcome)
        return outcome

    def narrow(self, node: Node, bounds: ValueRange) -> None:
        """Intersect a node's range on this path with `bounds`."""
        known = self.bounds.get(node, bounds)
        low = max(known.low, bounds.low)
        high = min(known.high, bounds.high)
        # An empty intersection means that no row takes this path, so either range will do.
        self.bounds[node] = ValueRange(low, high) if low <= high else known

    def _assume(self, condition: Node, outcome: bool) -> None:
        """Narrow the ranges of a condition and its operands, given its outcome."""
        self.bounds[condition] = ValueRange(int(outcome), int(outcome))
        op = condition.op
        if op == "not":
            self._assume(condition.arguments[0], not outcome)
        elif (op == "&" and outcome) or (op == "|" and not outcome):
            for operand in condition.arguments:
                self._assume(operand, outcome)
        elif op in NEGATED:
            left, right = condition.arguments
            if left.lane_type is not LaneType.FLOAT64:  # NaN fails a test and its negation too.
                self._assume_comparison(op if outcome else NEGATED[op], left, right)

    def _assume_comparison(self, op: str, left: Node, right: Node) -> None:
        if op in (">", ">="):
            left, right = right, left
        a = self.bounds[left]
        b = self.bounds[right]
        if op == "==":
            self.narrow(left, b)
            self.narrow(right, a)
        elif op == "!=":
            self.narrow(left, _exclude(a, b))
            self.narrow(right, _exclude(b, a))
        else:
            gap = 1 if op in ("<", ">") else 0
            self.narrow(left, ValueRange(a.low, b.high - gap))
            self.narrow(right, ValueRange(a.low + gap, b.high))


def _exclude(bounds: ValueRange, other: ValueRange) -> ValueRange:
    """Return the range of a value that is known to differ from one in the range `other`.

    The range shrinks only if the other value is a constant at one of its ends.
    """
    if other.low == other.high == bounds.low:
        return ValueRange(bounds.low + 1, bounds.high)
    if other.low == other.high == bounds.high:
        return ValueRange(bounds.low, bounds.high - 1)
    return bounds
