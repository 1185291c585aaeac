"""Following both sides of each undecided condition in a formula, by running it once a path."""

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


class SymbolicLeaf(NamedTuple):
    status: int
    outputs: tuple[Expr, ...]
    """Empty unless the status is 0."""
    divisors: tuple[tuple[Expr, int], ...]
    """Each divisor that is not a constant, with the least value that it has on this path."""


class Ternary(NamedTuple):
    condition: Condition
    then: "Node"
    otherwise: "Node"


Node = SymbolicLeaf | Ternary


class TooLarge(Exception):
    def __init__(self, conditions: list[Condition]) -> None:
        self.conditions = conditions
        """Each branching met so far."""


@dataclass
class _Branch:
    """A node while the tree grows: what is known there, and how to get there again."""

    facts: Facts
    answers: list[bool] = field(default_factory=list)
    fork: "tuple[Condition, _Branch, _Branch] | None" = None
    result: tuple[Expr, ...] = ()


class _Run:
    """Repeats a branch's answers, then takes each `then` and leaves each `else` for a later run."""

    def __init__(self, branch: _Branch, pending: list[_Branch], forks: list[Condition]) -> None:
        self.branch, self._pending, self._forks = branch, pending, forks
        self._asked = 0

    def decide(self, condition: Condition) -> bool:
        self._asked += 1
        if self._asked > len(self.branch.answers):
            answer = self._answer(condition)
            self.branch.answers.append(answer)
        return self.branch.answers[self._asked - 1]

    def _answer(self, condition: Condition) -> bool:
        here = self.branch
        simple = here.facts.simplify_condition(condition)
        if (truth := here.facts.truth(simple)) is not None:
            return truth
        then = here.facts.given(condition, simple)
        otherwise = here.facts.given(algebra.negate(condition), algebra.negate(simple))
        if then is None or otherwise is None:
            here.facts = then or otherwise or here.facts
            return then is not None
        self.branch = _Branch(then, list(here.answers))
        self._pending.append(_Branch(otherwise, [*here.answers, False]))
        here.fork = simple, self.branch, self._pending[-1]
        self._forks.append(simple)
        return True

    def dividing(self, dividend: Expr, divisor: Expr) -> None:
        """Show the divisor to be above 0. With no negative side, C divides as Python does."""
        if self._asked < len(self.branch.answers):
            return  # an earlier run has shown it
        facts = self.branch.facts
        for side, least in ((divisor, 1), (dividend, 0)):
            if facts.domain(side).low < least and facts.domain(facts.simplify(side)).low < least:
                raise InputError(f"cannot show that {side} is at least {least}, in a division")


def trace(formula: Callable[[Judge], Sequence[Any]], facts: Facts, most_leaves: int) -> Node | None:
    """The tree, or None if no values fit the facts.

    `formula` returns a status and then its outputs. Only paths with status 0 count as leaves.
    """
    root = _Branch(facts)
    pending, leaves = [root], 0
    forks: list[Condition] = []
    while pending:
        run = _Run(pending.pop(), pending, forks)
        with contextlib.suppress(Contradiction):  # no values come this way after all
            status, *outputs = formula(run)
            run.branch.result = tuple(map(expression, [status] if status else [status, *outputs]))
            leaves += not status
        if leaves > most_leaves:
            raise TooLarge(forks)
    return _finish(_merged(root))


def _merged(branch: _Branch) -> _Branch:
    """Drop each condition whose two sides end alike."""
    if branch.fork:
        then, otherwise = map(_merged, branch.fork[1:])
        if then.result and then.result == otherwise.result:
            branch.fork, branch.result = None, then.result
    return branch


def _finish(branch: _Branch) -> Node | None:
    if branch.fork:
        return _ternary(branch.fork[0], _finish(branch.fork[1]), _finish(branch.fork[2]))
    try:
        return _leaf(branch) if branch.result else None
    except Contradiction:
        return None


def _ternary(condition: Condition, then: Node | None, otherwise: Node | None) -> Node | None:
    if then is None or otherwise is None or then == otherwise:
        return then or otherwise
    return Ternary(condition, then, otherwise)


def _leaf(branch: _Branch) -> SymbolicLeaf:
    status, *outputs = (
        e if e.value is not None else branch.facts.simplify(e) for e in branch.result
    )
    divisors = dict.fromkeys(divisor for output in outputs for divisor in _divisors(output))
    # Each is one that `dividing` has passed, less a constant factor, so it is at least 1.
    bounds = tuple((divisor, max(1, branch.facts.domain(divisor).low)) for divisor in divisors)
    return SymbolicLeaf(status.value or 0, tuple(outputs), bounds)


@functools.lru_cache(maxsize=1 << 12)
def _divisors(expr: Expr) -> list[Expr]:
    """Those that are not constants, innermost first."""
    found = []
    for atom in (atom for monomial in expr.terms for atom in monomial if atom.op != "name"):
        left, right = atom.arguments[-2:]
        found += _divisors(left) + _divisors(right)
        if atom.op in algebra.DIVISIONS and right.value is None:
            found.append(right)
    return found


def without_refusals(node: Node) -> Node | None:
    """The tree as legal values see it, or None if there are no such values."""
    if isinstance(node, SymbolicLeaf):
        return None if node.status else node
    return _ternary(node.condition, without_refusals(node.then), without_refusals(node.otherwise))


def leaves_of(node: Node) -> Iterator[SymbolicLeaf]:
    if isinstance(node, SymbolicLeaf):
        yield node
    else:
        yield from leaves_of(node.then)
        yield from leaves_of(node.otherwise)
