"""Builds a symbolic tree by running a formula once for each path through its conditions.

A condition that the path's facts decide leaves no trace. For any other, the run carries on down the
true side, and the false side is queued for a later run.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Condition, Expr
from tilewright.cost.symbolic.domain import Contradiction
from tilewright.cost.symbolic.facts import Facts
from tilewright.cost.symbolic.values import Judge, expression
from tilewright.datasets.errors import InputError


class DivisorBound(NamedTuple):
    """A divisor that is not a constant, and a lower bound on it that shows it is not zero."""

    divisor: Expr
    at_least: int


class SymbolicLeaf(NamedTuple):
    """The result of a formula at the end of one path."""

    status: int
    outputs: tuple[Expr, ...]
    """The expression for each output. There are none unless the status is 0."""
    divisors: tuple[DivisorBound, ...]


class Ternary(NamedTuple):
    """A condition with a subtree for each outcome."""

    condition: Condition
    then: "Node"
    otherwise: "Node"


Node = SymbolicLeaf | Ternary


class TooLarge(Exception):
    """Raised if a tree has more leaves than its limit."""

    def __init__(self, conditions: list[Condition]) -> None:
        self.conditions = conditions
        """The condition of every fork that had been found by then."""


@dataclass
class _PartialNode:
    """A node of a tree that is still growing."""

    facts: Facts
    outcomes: list[bool] = field(default_factory=list)
    """The outcome of every condition on the way here, including those that the facts decided."""
    fork: "_PartialFork | None" = None
    result: tuple[Expr, ...] = ()
    """The status and the outputs, once a run has ended here."""


class _PartialFork(NamedTuple):
    """The condition at which a `_PartialNode` splits, and its two children."""

    condition: Condition
    then: _PartialNode
    otherwise: _PartialNode


class _PathRun:
    """The `Judge` for one run. It replays the outcomes that lead to a node, and then grows it."""

    def __init__(
        self, node: _PartialNode, pending: list[_PartialNode], fork_conditions: list[Condition]
    ) -> None:
        """At each fork, the run adds the false side to `pending`, and notes the condition."""
        self.node = node
        self._pending = pending
        self._fork_conditions = fork_conditions
        self._position = 0

    def decide(self, condition: Condition) -> bool:
        if self._position < len(self.node.outcomes):
            outcome = self.node.outcomes[self._position]
        else:
            outcome = self._decide_or_fork(condition)
            self.node.outcomes.append(outcome)
        self._position += 1
        return outcome

    def _decide_or_fork(self, condition: Condition) -> bool:
        node = self.node
        simplified = node.facts.simplify_condition(condition)
        truth = node.facts.truth(simplified)
        if truth is not None:
            return truth

        facts_if_true = node.facts.given(condition, simplified)
        facts_if_false = node.facts.given(algebra.negate(condition), algebra.negate(simplified))
        if facts_if_true is None:
            if facts_if_false is not None:
                node.facts = facts_if_false
            return False
        if facts_if_false is None:
            node.facts = facts_if_true
            return True

        node.fork = _PartialFork(
            condition=simplified,
            then=_PartialNode(facts_if_true, list(node.outcomes)),
            otherwise=_PartialNode(facts_if_false, [*node.outcomes, False]),
        )
        self._fork_conditions.append(simplified)
        self._pending.append(node.fork.otherwise)
        self.node = node.fork.then
        return True

    def dividing(self, dividend: Expr, divisor: Expr) -> None:
        """Prove that the divisor is positive and the dividend not negative, as C's `/` needs."""
        if self._position < len(self.node.outcomes):
            return  # An earlier run came this way, and has proved it.
        facts = self.node.facts
        for operand, minimum in ((divisor, 1), (dividend, 0)):
            if facts.domain(operand).low >= minimum:
                continue
            if facts.domain(facts.simplify(operand)).low < minimum:
                raise InputError(
                    f"cannot show that {operand} is at least {minimum}, as a division requires"
                )


def trace(formula: Callable[[Judge], Sequence[Any]], facts: Facts, max_leaves: int) -> Node | None:
    """Return the tree of a formula under these facts, or None if no values satisfy them.

    `formula` returns a status and then its outputs. Raises `TooLarge` if more than `max_leaves`
    paths have the status 0.
    """
    root = _PartialNode(facts)
    pending = [root]
    fork_conditions: list[Condition] = []
    leaves = 0
    while pending:
        run = _PathRun(pending.pop(), pending, fork_conditions)
        with contextlib.suppress(Contradiction):  # The path has turned out to be impossible.
            status, *outputs = formula(run)
            if status:
                run.node.result = (expression(status),)
            else:
                run.node.result = tuple(map(expression, (status, *outputs)))
                leaves += 1
        if leaves > max_leaves:
            raise TooLarge(fork_conditions)

    _merge_equal_leaves(root)
    return _finish(root)


def _merge_equal_leaves(node: _PartialNode) -> None:
    """Replace each fork whose sides have the same result by a leaf.

    This comes before the results are simplified, which could make equal ones look different.
    """
    if node.fork is None:
        return
    _, then, otherwise = node.fork
    _merge_equal_leaves(then)
    _merge_equal_leaves(otherwise)
    if then.result and then.result == otherwise.result:
        node.fork = None
        node.result = then.result


def _finish(node: _PartialNode) -> Node | None:
    """Return the final form of a subtree, or None if no values reach any of its leaves."""
    if node.fork:
        condition, then, otherwise = node.fork
        return _make_ternary(condition, _finish(then), _finish(otherwise))
    if not node.result:
        return None
    try:
        return _make_leaf(node.result, node.facts)
    except Contradiction:
        return None


def _make_ternary(condition: Condition, then: Node | None, otherwise: Node | None) -> Node | None:
    """Join two subtrees. The condition is dropped if they are equal, or if one is missing."""
    if then is None:
        return otherwise
    if otherwise is None or then == otherwise:
        return then
    return Ternary(condition, then, otherwise)


def _make_leaf(result: tuple[Expr, ...], facts: Facts) -> SymbolicLeaf:
    status, *outputs = (facts.simplify(expr) if expr.value is None else expr for expr in result)
    divisors = dict.fromkeys(divisor for output in outputs for divisor in _divisors_in(output))
    # Apart from a constant factor, each divisor has been proved positive during the run.
    bounds = [DivisorBound(divisor, max(1, facts.domain(divisor).low)) for divisor in divisors]
    return SymbolicLeaf(status=status.value or 0, outputs=tuple(outputs), divisors=tuple(bounds))


@functools.lru_cache(maxsize=1 << 12)
def _divisors_in(expr: Expr) -> list[Expr]:
    """Return the divisors in an expression that are not constants, innermost first."""
    divisors = []
    for monomial in expr.terms:
        for atom in monomial:
            if atom.op == "symbol":
                continue
            left, right = atom.operands
            divisors += _divisors_in(left) + _divisors_in(right)
            if atom.op in algebra.DIVISIONS and right.value is None:
                divisors.append(right)
    return divisors


def without_refusals(node: Node) -> Node | None:
    """Return the tree as it is for legal sizes, or None if it refuses all sizes."""
    if isinstance(node, SymbolicLeaf):
        return None if node.status else node
    then = without_refusals(node.then)
    otherwise = without_refusals(node.otherwise)
    return _make_ternary(node.condition, then, otherwise)


def leaves_of(node: Node) -> Iterator[SymbolicLeaf]:
    if isinstance(node, SymbolicLeaf):
        yield node
    else:
        yield from leaves_of(node.then)
        yield from leaves_of(node.otherwise)
