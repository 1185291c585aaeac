"""A tree as a polars expression over columns named like its symbols."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from tilewright.cost.symbolic.algebra import Atom, Condition
from tilewright.cost.symbolic.readers import ExpressionVisitor
from tilewright.cost.symbolic.tracer import Node, SymbolicLeaf


class PolarsReader(ExpressionVisitor):
    """polars works out both sides of a choice. On the side not taken, a zero divisor is null."""

    def __init__(self) -> None:
        self._atoms: dict[Atom, pl.Expr] = {}

    def name(self, text: str) -> pl.Expr:
        return pl.col(text).cast(pl.Int64)

    def constant(self, value: int) -> pl.Expr:
        return pl.lit(value, pl.Boolean if isinstance(value, bool) else pl.Int64)

    def choice(self, op: str, *values: Any) -> pl.Expr:
        if op == "if":
            return pl.when(values[0]).then(values[1]).otherwise(values[2])
        return pl.min_horizontal(values) if op == "min" else pl.max_horizontal(values)

    def atom(self, atom: Atom) -> pl.Expr:
        if atom not in self._atoms:
            self._atoms[atom] = super().atom(atom)
        return self._atoms[atom]

    def tree(
        self,
        requirements: Sequence[Condition],
        root: Node,
        value: Callable[[SymbolicLeaf], pl.Expr],
    ) -> pl.Expr:
        """Null where a requirement fails."""

        def walk(node: Node) -> pl.Expr:
            if isinstance(node, SymbolicLeaf):
                return value(node)
            return self.choice(
                "if", self.read(node.condition), walk(node.then), walk(node.otherwise)
            )

        return pl.when([self.read(condition) for condition in requirements]).then(walk(root))
