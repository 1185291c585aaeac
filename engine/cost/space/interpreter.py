"""The value of an expression in every row of a frame."""

import ast
import functools
from typing import Protocol

import numpy as np
import pyarrow as pa

from tilewright.core.dtypes import DTYPES, DType
from tilewright.core.kinds import INTEGER, ElementType, Kind, require_values
from tilewright.core.literals import BadValue, parse_boolean
from tilewright.cost.space.expression import Expression, names_in
from tilewright.cost.space.operators import COMPARISONS, alike, apply, constant, narrowed
from tilewright.datasets.arrays import SHAPE_TYPE, Array, list_offsets, to_numpy
from tilewright.datasets.errors import InputError, quote, unknown


def element_bytes(dtype: DType) -> int:
    """What `sizeof` gives."""
    return max(1, dtype.bits // 8)


_DTYPE_BYTES = np.array([element_bytes(dtype) for dtype in DTYPES])


class RowSource(Protocol):
    rows: int

    def resolve(self, name: str) -> str | None: ...
    def names(self) -> list[str]: ...
    def kind(self, name: str) -> Kind | None: ...
    def arrow(self, name: str) -> pa.Array: ...
    def select(self, keep: Array) -> "RowSource": ...


def evaluate(expression: Expression, frame: RowSource) -> Array:
    """Integers, floats or booleans. A failure names the part that failed, and one row's values."""
    return _Interpreter(expression, frame).value(expression.tree)


def condition(expression: Expression, frame: RowSource) -> Array:
    return _Interpreter(expression, frame).truth(expression.tree)


def failure(expression: Expression, tree: ast.AST, frame: RowSource, error: BadValue) -> InputError:
    names = dict.fromkeys(filter(None, map(frame.resolve, names_in(tree))) if frame.rows else ())
    values = ", ".join(f"{name}={quote(frame.arrow(name)[error.index].as_py())}" for name in names)
    at = f" at {values}" if values else ""
    return expression.error(f"{quote(ast.unparse(tree))}{at}: {error}")


class _Interpreter:
    def __init__(self, expression: Expression, frame: RowSource) -> None:
        self._expression, self._frame = expression, frame

    def value(self, node: ast.expr) -> Array:
        try:
            return self._value(node)
        except BadValue as error:
            raise failure(self._expression, node, self._frame, error) from None

    def truth(self, node: ast.expr) -> Array:
        values = self.value(node)
        if values.dtype != bool:
            raise self._error(node, "is a number, and a condition is needed")
        return values

    def _number(self, node: ast.expr) -> Array:
        values = self.value(node)
        return values.astype(np.int64) if values.dtype == bool else values

    def _error(self, node: ast.expr, message: str) -> InputError:
        return self._expression.error(f"{quote(ast.unparse(node))} {message}")

    def _within(self, keep: Array) -> "_Interpreter":
        """For the rows that still need a value, so that `b != 0 and a % b == 0` is safe."""
        return _Interpreter(self._expression, self._frame.select(keep))

    def _value(self, node: ast.expr) -> Array:
        match node:
            case ast.Constant(value=int() | float() as number):
                return constant(number, self._frame.rows)
            case ast.Name(id=name):
                return self._name(name)
            case ast.BinOp(left, operator, right):
                return apply(type(operator), self._number(left), self._number(right))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self.truth(operand)
            case ast.UnaryOp(operator, operand):
                return (
                    -self._number(operand) if type(operator) is ast.USub else self._number(operand)
                )
            case ast.BoolOp(operator, operands):
                return self._connect(isinstance(operator, ast.And), operands)
            case ast.Compare(left, operators, rights):
                pairs = zip([left, *rights], operators, rights, strict=False)
                return functools.reduce(np.logical_and, (self._compare(*pair) for pair in pairs))
            case ast.IfExp(test, body, orelse):
                return self._choose(self.truth(test), body, orelse)
            case ast.Call(ast.Name(id=function), arguments):
                return self._call(function, arguments)
        hint = "; a thousands separator?" if isinstance(node, ast.Tuple) else ""
        raise self._error(node, f"is not a number{hint}")

    def _name(self, typed: str) -> Array:
        name = self._frame.resolve(typed)
        if name is None:
            if typed.lower() in ("true", "false"):
                return constant(parse_boolean(typed), self._frame.rows)
            raise self._expression.error(unknown("name", typed, self._frame.names()))
        column = self._frame.arrow(name)
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
        elif pa.types.is_integer(column.type):
            column = INTEGER.read(column)
        elif column.type != pa.bool_():
            raise self._expression.error(f"{name!r} holds labels or shapes, not numbers")
        require_values(column)
        return to_numpy(column)

    def _connect(self, is_and: bool, operands: list[ast.expr]) -> Array:
        result = self.truth(operands[0]).copy()
        for operand in operands[1:]:
            undecided = result == is_and
            result[undecided] = self._within(undecided).truth(operand)
        return result

    def _choose(self, test: Array, body: ast.expr, orelse: ast.expr) -> Array:
        then, otherwise = alike(self._within(test).value(body), self._within(~test).value(orelse))
        result = np.empty(len(test), then.dtype)
        result[test], result[~test] = then, otherwise
        return result

    def _compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Array:
        if isinstance(operator, ast.In | ast.NotIn):
            if not isinstance(right, ast.List | ast.Tuple) or not right.elts:
                raise self._error(right, "must be a list of values")
            matches = (self._compare(left, ast.Eq(), option) for option in right.elts)
            found: Array = functools.reduce(np.logical_or, matches)
            return found if isinstance(operator, ast.In) else ~found
        for column, other in ((left, right), (right, left)):
            if (name := self._label_column(column)) and isinstance(operator, ast.Eq | ast.NotEq):
                equal = self._has_label(name, other)
                return equal if isinstance(operator, ast.Eq) else ~equal
        result: Array = COMPARISONS[type(operator)](self._number(left), self._number(right))
        return result

    def _label_column(self, node: ast.expr) -> str | None:
        name = self._frame.resolve(node.id) if isinstance(node, ast.Name) else None
        kind = self._frame.arrow(name).type if name else pa.null()
        return name if pa.types.is_dictionary(kind) else None

    def _has_label(self, name: str, node: ast.expr) -> Array:
        """A label may go without quotes. One that the column cannot hold is an error."""
        if not isinstance(node, ast.Name | ast.Constant) or self._label_column(node):
            raise self._error(node, f"is not a label to compare {name!r} with")
        text = node.id if isinstance(node, ast.Name) else str(node.value)
        column, kind = self._frame.arrow(name), self._frame.kind(name)
        labels = column.dictionary.to_pylist()
        label = kind.parse(text) if kind else text
        if label not in labels:
            raise self._expression.error(unknown(name, text, labels))
        found: Array = to_numpy(column.indices, blank=-1) == labels.index(label)
        return found

    def _call(self, function: str, arguments: list[ast.expr]) -> Array:
        if function == "sizeof":
            if not (name := self._label_column(arguments[0])):
                raise self._error(arguments[0], "is not a column of dtypes")
            dtypes = ElementType().read(self._frame.arrow(name))
            require_values(dtypes)
            return _DTYPE_BYTES[to_numpy(dtypes.indices)]
        if function in ("len", "prod"):
            return self._measure(function, arguments[0])
        values = alike(*map(self._number, arguments))
        if function == "abs":
            return abs(values[0])
        if function in ("min", "max"):
            pick = np.minimum if function == "min" else np.maximum
            return narrowed(functools.reduce(pick, values))
        units = -apply(ast.FloorDiv, -values[0], values[1])
        return units if function == "cdiv" else apply(ast.Mult, units, values[1])

    def _measure(self, function: str, node: ast.expr) -> Array:
        """The rank of a shape, or its number of elements."""
        name = self._frame.resolve(node.id) if isinstance(node, ast.Name) else None
        if name is None or (shapes := self._frame.arrow(name)).type != SHAPE_TYPE:
            raise self._error(node, "is not the name of a shape")
        require_values(shapes)
        offsets, extents = list_offsets(shapes), to_numpy(shapes.values)
        ranks = np.diff(offsets)
        if function == "len":
            return ranks
        product = np.ones(len(ranks), np.int64)
        for axis in range(ranks.max(initial=0)):
            extent = np.where(axis < ranks, extents.take(offsets[:-1] + axis, mode="clip"), 1)
            product = apply(ast.Mult, product, extent)
        return product
