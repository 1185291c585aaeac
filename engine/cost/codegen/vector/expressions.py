"""A spec's inputs and conditions for one traced row.

`space/interpreter.py` defines what an expression means, and has checked its names and kinds when
the spec was read. Where it would stop the sweep with an error, a guard here hands it the block.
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
    """A traced value of a column of labels."""

    code: TracedValue
    labels: list[str]
    used_codes: list[int]
    """Those that some row has, in rising order."""

    def pick(self) -> int:
        """Fork until the code is known."""
        return values.pick(self.code, self.used_codes)


Cell = TracedValue | Label | tuple[TracedValue, ...]
"""A number or a boolean, a label, or a shape."""


class TracedRow:
    """Each input is worked out when it is first asked for, as in a `Frame`."""

    def __init__(self, space: Space, path: TracePath, cells: Mapping[str, Cell]) -> None:
        """`cells` has the dimensions' columns and the constant inputs."""
        self._space = space
        self._path = path
        self._cells = dict(cells)

    def passes(self) -> TracedValue:
        """Whether the row passes `where`."""
        return self._connect(True, [condition.tree for condition in self._space.where])

    def cell(self, name: str) -> Cell:
        if name not in self._cells:
            definition = self._space.inputs[name]
            if isinstance(definition, Alias):
                self._cells[name] = self.cell(definition.name)
            else:
                assert isinstance(definition, Expression)
                self._cells[name] = self._computed(definition.tree, self._space.kinds[name])
        return self._cells[name]

    def _computed(self, tree: ast.expr, kind: Kind) -> Any:
        if kind is SHAPE and isinstance(tree, ast.List | ast.Tuple):
            return tuple(self._computed(extent, INTEGER) for extent in tree.elts)
        value = self._value(tree)
        if kind not in (INTEGER, REAL, BOOLEAN) or value.is_flag != (kind is BOOLEAN):
            raise Untraceable(f"{ast.unparse(tree)!r} is not plainly of the kind {kind.name}")
        if kind is INTEGER and value.is_real:
            whole = values.as_integer(value)
            values.require((whole == value) & (abs(whole) < values.EXACT))
            return whole
        return values.as_real(value) if kind is REAL else value

    def _value(self, node: ast.expr) -> TracedValue:
        match node:
            case ast.Constant(value=number):
                return lift(self._path, number)
            case ast.Name(id=typed) if not self._space.resolve(typed):
                return lift(self._path, parse_boolean(typed))
            case ast.Name() if isinstance(cell := self._named(node), TracedValue):
                return cell
            case ast.BinOp(left, op, right):
                return _apply(type(op), self._value(left), self._value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return ~self._value(operand)
            case ast.UnaryOp(op, operand):
                return self._value(operand) * (-1 if isinstance(op, ast.USub) else 1)
            case ast.BoolOp(op, operands):
                return self._connect(isinstance(op, ast.And), operands)
            case ast.Compare(left, ops, rights):
                pairs = zip([left, *rights], ops, rights, strict=False)
                return functools.reduce(operator.and_, (self._compare(*pair) for pair in pairs))
            case ast.IfExp(test, body, orelse):
                return self._value(body if self._value(test) else orelse)
            case ast.Call(ast.Name(id=function), arguments):
                return self._call(function, arguments)
        raise Untraceable(f"{ast.unparse(node)!r} is not a number")

    def _named(self, node: ast.expr) -> Any:
        """The cell of the column that the node names, or None."""
        name = self._space.resolve(node.id) if isinstance(node, ast.Name) else None
        return self.cell(name) if name else None

    def _connect(self, is_and: bool, operands: list[ast.expr]) -> TracedValue:
        for operand in operands[:-1]:
            if bool(self._value(operand)) != is_and:
                return lift(self._path, not is_and)
        return self._value(operands[-1])

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> TracedValue:
        if isinstance(op, ast.In | ast.NotIn):
            assert isinstance(right, ast.List | ast.Tuple)
            matches = (self._compare(left, ast.Eq(), option) for option in right.elts)
            found: TracedValue = functools.reduce(operator.or_, matches)
            return found if isinstance(op, ast.In) else ~found
        for column, other in ((left, right), (right, left)):
            if isinstance(label := self._named(column), Label):
                return _apply(type(op), label.code, self._code_of(column, label, other))
        return _apply(type(op), self._value(left), self._value(right))

    def _code_of(self, column: Any, label: Label, node: Any) -> TracedValue:
        text = node.id if isinstance(node, ast.Name) else str(node.value)
        kind = self._space.kinds.get(self._space.resolve(column.id) or "")
        return lift(self._path, label.labels.index(kind.parse(text) if kind else text))

    def _call(self, function: str, arguments: list[ast.expr]) -> TracedValue:
        if function == "sizeof":
            label: Label = self._named(arguments[0])
            return lift(self._path, element_bytes(parse_dtype(label.labels[label.pick()])))
        if function == "len":
            return lift(self._path, len(self._named(arguments[0])))
        if function == "prod":
            return functools.reduce(operator.mul, self._named(arguments[0]), lift(self._path, 1))
        numbers = [self._value(argument) * 1 for argument in arguments]  # A flag becomes 0 or 1.
        if function == "abs":
            return abs(numbers[0])
        if function in ("min", "max"):
            return functools.reduce(functools.partial(values.arithmetic, function), numbers)
        size, unit = numbers
        units = -(-size // unit)
        return units if function == "cdiv" else units * unit


def _apply(op: type, left: TracedValue, right: TracedValue) -> TracedValue:
    if op is ast.Div:
        values.require(right != 0)
    if op is ast.Pow and left.is_real:
        raise Untraceable("an expression raises a float to a power")
    result: TracedValue = _OPERATORS[op](left, right)
    if result.is_real and not result.bounds.is_finite:
        values.require(result - result == 0)  # Only a finite number passes.
    return result
