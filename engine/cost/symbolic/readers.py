"""Walks an expression or a condition, to evaluate it or to translate it into another language."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from tilewright.core.comparisons import COMPARISONS
from tilewright.cost.symbolic.algebra import (
    DIVISIONS,
    EXTREMES,
    Atom,
    Condition,
    Expr,
    Junction,
    Monomial,
    Relation,
)

_BINARY_OPERATORS = {
    "+": operator.add,
    "*": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    **DIVISIONS,
    **COMPARISONS,
}


class ExpressionVisitor(ABC):
    """A fold over an expression. A subclass says what each leaf and each operation becomes."""

    @abstractmethod
    def symbol(self, name: str) -> Any: ...

    @abstractmethod
    def constant(self, value: int) -> Any: ...

    @abstractmethod
    def extreme(self, op: str, left: Any, right: Any) -> Any:
        """Return the minimum or the maximum of two values. `op` is "min" or "max"."""

    @abstractmethod
    def select(self, condition: Any, then: Any, otherwise: Any) -> Any: ...

    def binary(self, op: str, left: Any, right: Any) -> Any:
        """Apply any other operation to two values. By default this uses Python's operators."""
        return _BINARY_OPERATORS[op](left, right)

    def read(self, item: Expr | Condition) -> Any:
        """Return the value or the translation of an expression or a condition."""
        if isinstance(item, bool):
            return self.constant(item)
        if isinstance(item, Relation):
            return self.binary(item.op, self.read(item.left), self.read(item.right))
        if isinstance(item, Junction):
            return self._fold(item.op, [self.read(part) for part in item.parts])
        if not item.terms:
            return self.constant(0)
        return self._fold("+", [self._visit_term(*term) for term in item.terms.items()])

    def _visit_term(self, atoms: Monomial, coefficient: int) -> Any:
        factors = [self.visit_atom(atom) for atom in atoms]
        if coefficient != 1 or not atoms:
            factors.insert(0, self.constant(coefficient))
        return self._fold("*", factors)

    def visit_atom(self, atom: Atom) -> Any:
        if atom.op == "symbol":
            return self.symbol(str(atom))
        values = [self.read(argument) for argument in atom.arguments]
        if atom.op == "if":
            return self.select(*values)
        if atom.op in EXTREMES:
            return self.extreme(atom.op, *values)
        return self.binary(atom.op, *values)

    def _fold(self, op: str, values: list[Any]) -> Any:
        return functools.reduce(functools.partial(self.binary, op), values)


class IntegerReader(ExpressionVisitor):
    """A visitor that evaluates an expression with Python's integers, for given sizes."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes

    def symbol(self, name: str) -> int:
        return self._sizes[name]

    def constant(self, value: int) -> int:
        return value

    def extreme(self, op: str, left: int, right: int) -> Any:
        return EXTREMES[op](left, right)

    def select(self, condition: bool, then: int, otherwise: int) -> int:
        return then if condition else otherwise
