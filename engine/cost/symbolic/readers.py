"""An expression's meaning in another world: Python's integers, polars, or C."""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from tilewright.core.comparisons import COMPARISONS
from tilewright.cost.symbolic.algebra import DIVISIONS, Atom, Condition, Expr, Relation


class ExpressionVisitor(ABC):
    """Walks an expression. By default the operations are Python's operators on its values."""

    @abstractmethod
    def name(self, text: str) -> Any: ...

    @abstractmethod
    def constant(self, value: int) -> Any: ...

    @abstractmethod
    def choice(self, op: str, *values: Any) -> Any:
        """`min`, `max` or `if`."""

    def binary(self, op: str, left: Any, right: Any) -> Any:
        return _OPERATORS[op](left, right)

    def read(self, item: Expr | Condition) -> Any:
        if isinstance(item, bool):
            return self.constant(item)
        if isinstance(item, Relation):
            return self.binary(item.op, self.read(item.left), self.read(item.right))
        if not isinstance(item, Expr):
            return self._fold(item.op, [self.read(part) for part in item.parts])
        terms = []
        for monomial, factor in item.terms.items():
            factors = [] if factor == 1 and monomial else [self.constant(factor)]
            terms.append(self._fold("*", [*factors, *map(self.atom, monomial)]))
        return self._fold("+", terms) if terms else self.constant(0)

    def atom(self, atom: Atom) -> Any:
        if atom.op == "name":
            return self.name(str(atom))
        values = [self.read(argument) for argument in atom.arguments]
        return (self.binary if atom.op in DIVISIONS else self.choice)(atom.op, *values)

    def _fold(self, op: str, values: list[Any]) -> Any:
        return functools.reduce(functools.partial(self.binary, op), values)


_OPERATORS = DIVISIONS | COMPARISONS
_OPERATORS |= {"+": operator.add, "*": operator.mul, "and": operator.and_, "or": operator.or_}


class IntegerReader(ExpressionVisitor):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes

    def name(self, text: str) -> int:
        return self._sizes[text]

    def constant(self, value: int) -> int:
        return value

    def choice(self, op: str, *values: Any) -> Any:
        if op == "if":
            return values[1] if values[0] else values[2]
        return min(values) if op == "min" else max(values)
