"""One path through a formula: the answers that it takes, and what they show about each value."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.core.comparisons import NEGATED
from tilewright.cost.codegen.vector.graph import Graph, Lane, Node, Untraceable, ValueRange

MAX_CONDITIONS = 64
"""On one path. A loop whose length depends on the row would otherwise never end."""


class Decision(NamedTuple):
    condition: Node
    answer: bool
    is_guard: bool


class Budget:
    """How many operations all paths together may still run. It keeps a hopeless trace short."""

    def __init__(self, operations: int) -> None:
        self.left = operations


class TracePath:
    """Repeats the given answers, and then answers yes to each condition that is still open."""

    def __init__(self, graph: Graph, answers: Sequence[bool], budget: Budget) -> None:
        self.graph = graph
        self.decisions: list[Decision] = []
        self.bounds: dict[Node, ValueRange] = {}
        """What is known on this path of each node that it has computed."""
        self._answers = answers
        self._budget = budget

    def count_operation(self) -> None:
        self._budget.left -= 1
        if self._budget.left < 0:
            raise Untraceable("the formula has too many paths to repay tracing for so few rows")

    def decide(self, condition: Node, is_guard: bool = False) -> bool:
        low, high = self.bounds[condition]
        if low == high:
            return bool(low)
        if len(self.decisions) == MAX_CONDITIONS:
            raise Untraceable(f"a path through the formula tests over {MAX_CONDITIONS} conditions")
        position = len(self.decisions)
        answer = self._answers[position] if position < len(self._answers) else True
        self.decisions.append(Decision(condition, answer, is_guard))
        self._assume(condition, answer)
        return answer

    def _assume(self, condition: Node, answer: bool) -> None:
        self.bounds[condition] = ValueRange(int(answer), int(answer))
        if condition.op == "not":
            self._assume(condition.arguments[0], not answer)
        elif condition.op == ("&" if answer else "|"):
            for part in condition.arguments:
                self._assume(part, answer)
        elif condition.op in NEGATED and condition.arguments[0].lane is not Lane.REAL:
            self._assume_order(
                condition.op if answer else NEGATED[condition.op], *condition.arguments
            )

    def _assume_order(self, op: str, left: Node, right: Node) -> None:
        if op in (">", ">="):
            left, right = right, left
        a, b = self.bounds[left], self.bounds[right]
        if op == "==":
            self.narrow(left, b)
            self.narrow(right, a)
        elif op == "!=":
            self.narrow(left, _without(a, b))
            self.narrow(right, _without(b, a))
        else:
            gap = 1 if op in ("<", ">") else 0
            self.narrow(left, ValueRange(a.low, b.high - gap))
            self.narrow(right, ValueRange(a.low + gap, b.high))

    def narrow(self, node: Node, bounds: ValueRange) -> None:
        known = self.bounds.get(node, bounds)
        low, high = max(known.low, bounds.low), min(known.high, bounds.high)
        # Bounds that exclude each other mean that no row takes this path, so either will do.
        self.bounds[node] = ValueRange(low, high) if low <= high else known


def _without(bounds: ValueRange, other: ValueRange) -> ValueRange:
    """The bounds of a value that differs from another. Only a constant at either end tells."""
    if other.low == other.high == bounds.low:
        return ValueRange(bounds.low + 1, bounds.high)
    if other.low == other.high == bounds.high:
        return ValueRange(bounds.low, bounds.high - 1)
    return bounds
