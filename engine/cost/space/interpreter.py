"""Evaluates a spec's expression for a whole batch of points at once, with NumPy.

This module defines what an expression means. The vector loops must agree with it.
"""

import ast
import functools
from typing import Protocol

import numpy as np
import pyarrow as pa

from tilewright.core.dtypes import DTYPES, DType
from tilewright.core.kinds import INTEGER, ElementType, Kind, require_values
from tilewright.core.literals import BadValue, parse_boolean
from tilewright.cost.space.expression import Expression, names_in
from tilewright.cost.space.operators import (
    COMPARISONS,
    apply_operator,
    constant_column,
    narrow_to_int64,
    promote,
)
from tilewright.datasets.arrays import SHAPE_TYPE, Array, list_offsets, to_numpy
from tilewright.datasets.errors import InputError, quote, unknown


def element_bytes(dtype: DType) -> int:
    """Return the value of `sizeof` for a dtype. A type narrower than a byte counts as one byte."""
    return max(1, dtype.bits // 8)


_BYTES_BY_DTYPE_CODE = np.array([element_bytes(dtype) for dtype in DTYPES])


class RowSource(Protocol):
    """The rows over which an expression is evaluated. `PointBatch` implements it."""

    rows: int

    def resolve(self, name: str) -> str | None:
        """Return the column that a name in an expression refers to, if there is one."""

    def names(self) -> list[str]:
        """Return the names of all the columns."""

    def kind(self, name: str) -> Kind | None:
        """Return a column's kind, or None if the model does not declare one for it."""

    def arrow(self, name: str) -> pa.Array:
        """Return a column's values."""

    def select(self, keep: Array) -> "RowSource":
        """Return the rows in which the mask `keep` is true."""


def evaluate(expression: Expression, source: RowSource) -> Array:
    """Return the expression's value in each row, as integers, floats or booleans.

    Raises:
        InputError: The expression uses a name wrongly, or has no value in some row.
    """
    return _ExpressionInterpreter(expression, source).value(expression.tree)


def evaluate_condition(expression: Expression, source: RowSource) -> Array:
    """Like `evaluate`, but raise an error unless the values are booleans."""
    return _ExpressionInterpreter(expression, source).boolean(expression.tree)


def row_error(
    expression: Expression, node: ast.AST, source: RowSource, error: BadValue
) -> InputError:
    """Return an error that names the failing subexpression and its operands in the failing row."""
    operands = {}
    if source.rows:
        for name in filter(None, map(source.resolve, names_in(node))):
            operands[name] = source.arrow(name)[error.index].as_py()
    values = ", ".join(f"{name}={quote(value)}" for name, value in operands.items())
    location = f" at {values}" if values else ""
    return expression.error(f"{quote(ast.unparse(node))}{location}: {error}")


class _ExpressionInterpreter:
    """Evaluates the nodes of one expression over one set of rows."""

    def __init__(self, expression: Expression, source: RowSource) -> None:
        self._expression = expression
        self._source = source

    def value(self, node: ast.expr) -> Array:
        try:
            return self._dispatch(node)
        except BadValue as error:
            raise row_error(self._expression, node, self._source, error) from None

    def boolean(self, node: ast.expr) -> Array:
        values = self.value(node)
        if values.dtype != bool:
            raise self._error(node, "is a number, but a condition is needed")
        return values

    def _number(self, node: ast.expr) -> Array:
        values = self.value(node)
        return values.astype(np.int64) if values.dtype == bool else values

    def _error(self, node: ast.expr, predicate: str) -> InputError:
        return self._expression.error(f"{quote(ast.unparse(node))} {predicate}")

    def _restricted_to(self, keep: Array) -> "_ExpressionInterpreter":
        """Return an interpreter for some of the rows, so that `b != 0 and a % b == 0` is safe."""
        return _ExpressionInterpreter(self._expression, self._source.select(keep))

    def _dispatch(self, node: ast.expr) -> Array:
        match node:
            case ast.Constant(value=int() | float() as number):
                return constant_column(number, self._source.rows)
            case ast.Name(id=name):
                return self._name(name)
            case ast.BinOp(left, operator, right):
                return apply_operator(type(operator), self._number(left), self._number(right))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.boolean(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._number(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._number(operand)
            case ast.BoolOp(operator, operands):
                return self._short_circuit(isinstance(operator, ast.And), operands)
            case ast.Compare(left, operators, rights):
                comparisons = map(self._compare, [left, *rights], operators, rights)
                return functools.reduce(np.logical_and, comparisons)
            case ast.IfExp(test, body, orelse):
                return self._if_else(self.boolean(test), body, orelse)
            case ast.Call(ast.Name(id=function), arguments):
                return self._call(function, arguments)
        hint = "; leave out any thousands separator" if isinstance(node, ast.Tuple) else ""
        raise self._error(node, f"is not a number{hint}")

    def _name(self, spelling: str) -> Array:
        name = self._source.resolve(spelling)
        if name is None:
            if spelling.lower() in ("true", "false"):
                return constant_column(parse_boolean(spelling), self._source.rows)
            raise self._expression.error(unknown("name", spelling, self._source.names()))
        column = self._source.arrow(name)
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
        elif pa.types.is_integer(column.type):
            column = INTEGER.read(column)
        elif column.type != pa.bool_():
            raise self._expression.error(f"{name!r} holds labels or shapes, not numbers")
        require_values(column)
        return to_numpy(column)

    def _short_circuit(self, is_and: bool, operands: list[ast.expr]) -> Array:
        """Evaluate `and` or `or`. Each operand sees only the rows that are still undecided."""
        result = self.boolean(operands[0]).copy()
        for operand in operands[1:]:
            undecided = result == is_and
            result[undecided] = self._restricted_to(undecided).boolean(operand)
        return result

    def _if_else(self, test: Array, body: ast.expr, orelse: ast.expr) -> Array:
        if_true = self._restricted_to(test).value(body)
        if_false = self._restricted_to(~test).value(orelse)
        if_true, if_false = promote(if_true, if_false)
        result = np.empty(len(test), if_true.dtype)
        result[test] = if_true
        result[~test] = if_false
        return result

    def _compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Array:
        match operator:
            case ast.In():
                return self._is_in(left, right)
            case ast.NotIn():
                return ~self._is_in(left, right)
            case ast.Eq() | ast.NotEq():
                for column, label in ((left, right), (right, left)):
                    if name := self._label_column(column):
                        is_equal = self._has_label(name, label)
                        return is_equal if isinstance(operator, ast.Eq) else ~is_equal
        result: Array = COMPARISONS[type(operator)](self._number(left), self._number(right))
        return result

    def _is_in(self, element: ast.expr, options: ast.expr) -> Array:
        if not isinstance(options, ast.List | ast.Tuple) or not options.elts:
            raise self._error(options, "must be a list of values")
        matches = (self._compare(element, ast.Eq(), option) for option in options.elts)
        return functools.reduce(np.logical_or, matches)

    def _column_name(self, node: ast.expr) -> str | None:
        """Return the column that a node names, or None if it is anything else."""
        return self._source.resolve(node.id) if isinstance(node, ast.Name) else None

    def _label_column(self, node: ast.expr) -> str | None:
        """Return the column that a node names, if that column holds labels."""
        name = self._column_name(node)
        if name and pa.types.is_dictionary(self._source.arrow(name).type):
            return name
        return None

    def _has_label(self, name: str, node: ast.expr) -> Array:
        """Compare a column with a label, quoted or not. A label that it cannot hold is an error."""
        if not isinstance(node, ast.Name | ast.Constant) or self._label_column(node):
            raise self._error(node, f"is not a label to compare {name!r} with")
        text = node.id if isinstance(node, ast.Name) else str(node.value)
        kind = self._source.kind(name)
        label = kind.parse(text) if kind else text
        column = self._source.arrow(name)
        labels = column.dictionary.to_pylist()
        if label not in labels:
            raise self._expression.error(unknown(name, text, labels))
        matches: Array = to_numpy(column.indices, blank=-1) == labels.index(label)
        return matches

    def _call(self, function: str, arguments: list[ast.expr]) -> Array:
        match function:
            case "sizeof":
                return self._sizeof(arguments[0])
            case "len":
                return np.diff(list_offsets(self._shapes(arguments[0])))
            case "prod":
                return _element_counts(self._shapes(arguments[0]))
        return _call_numeric(function, promote(*map(self._number, arguments)))

    def _sizeof(self, node: ast.expr) -> Array:
        name = self._label_column(node)
        if not name:
            raise self._error(node, "is not a column of dtypes")
        dtypes = ElementType().read(self._source.arrow(name))
        require_values(dtypes)
        return _BYTES_BY_DTYPE_CODE[to_numpy(dtypes.indices)]

    def _shapes(self, node: ast.expr) -> pa.Array:
        name = self._column_name(node)
        shapes = None if name is None else self._source.arrow(name)
        if shapes is None or shapes.type != SHAPE_TYPE:
            raise self._error(node, "is not the name of a shape")
        require_values(shapes)
        return shapes


def _call_numeric(function: str, arguments: list[Array]) -> Array:
    match function:
        case "abs":
            return abs(arguments[0])
        case "min":
            return narrow_to_int64(functools.reduce(np.minimum, arguments))
        case "max":
            return narrow_to_int64(functools.reduce(np.maximum, arguments))
        case "cdiv":
            return _cdiv(*arguments)
    assert function == "align_up"
    value, unit = arguments
    return apply_operator(ast.Mult, _cdiv(value, unit), unit)


def _cdiv(dividend: Array, divisor: Array) -> Array:
    return -apply_operator(ast.FloorDiv, -dividend, divisor)


def _element_counts(shapes: pa.Array) -> Array:
    """Return the product of each shape's extents. The shapes may differ in rank."""
    offsets = list_offsets(shapes)
    ranks = np.diff(offsets)
    all_extents = to_numpy(shapes.values)
    product = np.ones(len(ranks), np.int64)
    for axis in range(ranks.max(initial=0)):
        extents = all_extents.take(offsets[:-1] + axis, mode="clip")
        product = apply_operator(ast.Mult, product, np.where(axis < ranks, extents, 1))
    return product
