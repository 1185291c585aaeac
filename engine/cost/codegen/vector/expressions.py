"""Traces the expressions of a spec: its computed inputs, and the conditions under `where`.

`cost/space/interpreter.py` defines what an expression means, and checked its names and kinds when
the spec was read. Where the interpreter would stop the sweep with an error, the trace has a guard,
which hands the block back so that the interpreter can report it.
"""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tilewright.core.dtypes import parse_dtype
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Kind
from tilewright.core.literals import parse_boolean
from tilewright.cost.codegen.vector import values
from tilewright.cost.codegen.vector.graph import Untraceable
from tilewright.cost.codegen.vector.path import TracePath
from tilewright.cost.codegen.vector.values import TracedValue, lift
from tilewright.cost.space.expression import Expression
from tilewright.cost.space.interpreter import element_bytes
from tilewright.cost.space.space import Alias, Space

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Label(NamedTuple):
    """A row's value in a column of labels, such as the dtype. It is traced as the label's code."""

    code: TracedValue
    labels: list[str]
    used_codes: list[int]
    """The codes that occur in the column, in rising order."""

    def pick(self) -> int:
        """Fork the path until the code is known, and return it."""
        return values.pick(self.code, self.used_codes)


Cell = TracedValue | Label | tuple[TracedValue, ...]
"""A row's value in one column: a number or a boolean, a label, or the extents of a shape."""


class TracedRow:
    """One row of a space. Each computed input is traced when it is first needed."""

    def __init__(self, space: Space, path: TracePath, cells: Mapping[str, Cell]) -> None:
        """`cells` has the values of the space's dimensions and of its constant inputs."""
        self._space = space
        self._path = path
        self._cells = dict(cells)

    def passes(self) -> TracedValue:
        """Return whether the row meets every condition under `where`."""
        return self._short_circuit(ast.And(), [condition.tree for condition in self._space.where])

    def cell(self, name: str) -> Cell:
        """Return the row's value in a column."""
        if name not in self._cells:
            definition = self._space.inputs[name]
            if isinstance(definition, Alias):
                self._cells[name] = self.cell(definition.name)
            else:
                assert isinstance(definition, Expression)
                self._cells[name] = self._evaluate_as(definition.tree, self._space.kinds[name])
        return self._cells[name]

    def _evaluate_as(self, node: ast.expr, kind: Kind) -> Any:
        """Trace an expression, and convert its value to the kind of the column that it defines."""
        if kind is SHAPE and isinstance(node, ast.List | ast.Tuple):
            return tuple(self._evaluate_as(extent, INTEGER) for extent in node.elts)

        value = self._evaluate(node)
        possible_kinds = (BOOLEAN,) if value.is_bool else (INTEGER, REAL)
        if kind not in possible_kinds:
            raise Untraceable(f"{ast.unparse(node)!r} does not evaluate to the kind {kind.name}")
        if kind is REAL:
            return values.as_float(value)
        if value.is_float:
            integer = values.as_integer(value)
            values.require((integer == value) & (abs(integer) < values.EXACT_CONVERSION_LIMIT))
            return integer
        return value

    def _evaluate(self, node: ast.expr) -> TracedValue:
        """Trace an expression whose value is a number or a boolean."""
        match node:
            case ast.Constant(value=number):
                return lift(self._path, number)
            case ast.Name(id=word):
                cell = self._cell_named_by(node)
                if cell is None:  # The only names that are not columns are words such as `true`.
                    return lift(self._path, parse_boolean(word))
                if isinstance(cell, TracedValue):
                    return cell
            case ast.BinOp(left, op, right):
                return _apply(op, self._evaluate(left), self._evaluate(right))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._evaluate(operand)
            case ast.UnaryOp(op, operand):
                sign = -1 if isinstance(op, ast.USub) else 1
                return self._evaluate(operand) * sign
            case ast.BoolOp(op, operands):
                return self._short_circuit(op, operands)
            case ast.Compare(left, ops, comparators):
                links = map(self._compare, [left, *comparators], ops, comparators)
                return functools.reduce(operator.and_, links)
            case ast.IfExp(test, body, orelse):
                return self._evaluate(body if self._evaluate(test) else orelse)
            case ast.Call(ast.Name(id=function), arguments):
                return self._call(function, arguments)
        raise Untraceable(f"{ast.unparse(node)!r} is not a number")

    def _cell_named_by(self, node: ast.expr) -> Any:
        """Return the cell of the column that a node names, or None if it does not name one."""
        name = self._space.resolve(node.id) if isinstance(node, ast.Name) else None
        return self.cell(name) if name else None

    def _short_circuit(self, op: ast.boolop, operands: list[ast.expr]) -> TracedValue:
        """Trace `and` or `or` by forking, so that an operand's guards apply only where it runs."""
        deciding_value = isinstance(op, ast.Or)
        for operand in operands[:-1]:
            if bool(self._evaluate(operand)) == deciding_value:
                return lift(self._path, deciding_value)
        return self._evaluate(operands[-1])

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> TracedValue:
        if isinstance(op, ast.In | ast.NotIn):
            assert isinstance(right, ast.List | ast.Tuple)
            matches = (self._compare(left, ast.Eq(), option) for option in right.elts)
            is_member: TracedValue = functools.reduce(operator.or_, matches)
            return is_member if isinstance(op, ast.In) else ~is_member

        for column, literal in ((left, right), (right, left)):
            cell = self._cell_named_by(column)
            if isinstance(cell, Label):
                return _apply(op, cell.code, self._literal_code(literal, column, cell))
        return _apply(op, self._evaluate(left), self._evaluate(right))

    def _literal_code(self, literal: Any, column: Any, label: Label) -> TracedValue:
        """Return the code of a label that is written as a bare word or as a constant."""
        text = literal.id if isinstance(literal, ast.Name) else str(literal.value)
        kind = self._space.kinds.get(self._space.resolve(column.id) or "")
        canonical_text = kind.parse(text) if kind else text
        return lift(self._path, label.labels.index(canonical_text))

    def _call(self, function: str, arguments: list[ast.expr]) -> TracedValue:
        if function == "sizeof":
            label: Label = self._cell_named_by(arguments[0])
            return lift(self._path, element_bytes(parse_dtype(label.labels[label.pick()])))
        if function == "len":
            return lift(self._path, len(self._cell_named_by(arguments[0])))
        if function == "prod":
            extents = self._cell_named_by(arguments[0])
            return functools.reduce(operator.mul, extents, lift(self._path, 1))

        numbers = [+self._evaluate(argument) for argument in arguments]  # A boolean becomes 0 or 1.
        if function == "abs":
            return abs(numbers[0])
        if function == "min":
            return values.minimum(*numbers)
        if function == "max":
            return values.maximum(*numbers)
        # What remains is a ceiling division or a rounding up. The formulas' own `cdiv` would be
        # wrong here, because a spec may divide by a negative number.
        size, unit = numbers
        negated_ceiling = -size // unit
        return -negated_ceiling if function == "cdiv" else -negated_ceiling * unit


def _apply(op: ast.AST, left: TracedValue, right: TracedValue) -> TracedValue:
    """Trace a binary operator, with guards for the cases that the interpreter refuses."""
    if isinstance(op, ast.Div):
        values.require(right != 0)
    if isinstance(op, ast.Pow) and left.is_float:
        raise Untraceable("an expression raises a float to a power")
    result: TracedValue = _OPERATORS[type(op)](left, right)
    if result.is_float and not result.bounds.is_finite:
        values.require(result - result == 0)  # Only a finite number passes this test.
    return result
