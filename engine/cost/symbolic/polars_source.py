"""Translates a symbolic tree into a polars expression over columns named after its symbols.

polars computes both sides of every choice. That is safe, because on the side that is not taken a
division by zero only gives null.
"""

from collections.abc import Callable, Sequence

import polars as pl

from tilewright.cost.symbolic.algebra import Atom, Condition
from tilewright.cost.symbolic.readers import ExpressionVisitor
from tilewright.cost.symbolic.tracer import Node, SymbolicLeaf


class PolarsReader(ExpressionVisitor):
    """A visitor that builds polars expressions, and translates each atom only once."""

    def __init__(self) -> None:
        self._atoms: dict[Atom, pl.Expr] = {}

    def symbol(self, name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64)

    def constant(self, value: int) -> pl.Expr:
        return pl.lit(value, pl.Boolean if isinstance(value, bool) else pl.Int64)

    def extreme(self, op: str, left: pl.Expr, right: pl.Expr) -> pl.Expr:
        return pl.min_horizontal(left, right) if op == "min" else pl.max_horizontal(left, right)

    def select(self, condition: pl.Expr, then: pl.Expr, otherwise: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(then).otherwise(otherwise)

    def visit_atom(self, atom: Atom) -> pl.Expr:
        if atom not in self._atoms:
            self._atoms[atom] = super().visit_atom(atom)
        return self._atoms[atom]

    def tree(
        self,
        requirements: Sequence[Condition],
        root: Node,
        leaf_value: Callable[[SymbolicLeaf], pl.Expr],
    ) -> pl.Expr:
        """Return the value of the leaf that each row reaches, or null if it fails a requirement."""

        def translate(node: Node) -> pl.Expr:
            if isinstance(node, SymbolicLeaf):
                return leaf_value(node)
            condition = self.read(node.condition)
            return self.select(condition, translate(node.then), translate(node.otherwise))

        return pl.when([self.read(condition) for condition in requirements]).then(translate(root))
