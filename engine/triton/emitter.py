"""Appending IR ops to the block that is being translated."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from tilewright.ir.elementwise import function_operation
from tilewright.ir.functions import ElementwiseFunction
from tilewright.ir.ops import BasicBlock, Location, Op, Region, Shape, Type, Value
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, Format
from tilewright.triton.checks import types_of
from tilewright.triton.literals import wrap_integer


class BranchTarget(NamedTuple):
    """One successor of a `branch` op, which lists them in its attribute `targets`."""

    block: BasicBlock
    operands: slice
    """Which of the op's operands become the block's arguments."""


class Emitter:
    """A builder of IR ops. The translator sets its fields before each statement."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        """The list that new ops are appended to."""
        self.location = Location(0)
        self.spelling = ""
        self._numbers = count()

    def new_value(self, value_type: Type, name: str = "") -> Value:
        return Value(next(self._numbers), value_type, name)

    def append(
        self,
        name: str,
        operands: Sequence[Value],
        result_types: Sequence[Type] = (),
        regions: Sequence[Region] = (),
        **attrs: Any,
    ) -> list[Value]:
        """Emit any op, such as one that the machine handles itself, and return its results."""
        results = [self.new_value(result_type) for result_type in result_types]
        op = Op(name, operands, results, attrs, self.location, self.spelling, regions)
        for result in results:
            result.origin = op
        self.ops.append(op)
        return results

    def op(
        self, name: str, *operands: Value, result_type: Type | None = None, **attrs: Any
    ) -> Value:
        """Emit an op with one result, whose type the table of operations infers by default."""
        if result_type is None:
            result_type = OPERATIONS[name].infer(types_of(operands), attrs)
            if operands and name != "select":
                result_type = result_type._replace(pointee=operands[0].type.pointee)
        return self.append(name, operands, [result_type], **attrs)[0]

    def function(self, function: ElementwiseFunction, *operands: Value) -> Value:
        """Emit a float function that need not be in the IR's table. It keeps the first's type."""
        operation = function_operation(function)
        return self.op(function.name, *operands, result_type=operands[0].type, operation=operation)

    def constant(self, number: Any, result_type: Type) -> Value:
        """Emit a constant with `number` in every element. An integer wraps to fit."""
        element = result_type.element
        if isinstance(number, int) and not element.is_float and element is not BOOL:
            number = wrap_integer(number, element)
        return self.op("constant", result_type=result_type, values=number)

    def with_constant(self, name: str, x: Value, number: float) -> Value:
        """Emit a binary op whose second operand is a constant of the first one's type."""
        return self.op(name, x, self.constant(number, x.type))

    def compare(self, test: str, a: Value, b: Value | float, **attrs: Any) -> Value:
        if not isinstance(b, Value):
            b = self.constant(b, a.type)
        return self.op("compare", a, b, result_type=Type(BOOL, a.type.shape), test=test, **attrs)

    def convert(self, name: str, x: Value, element: Format, **attrs: Any) -> Value:
        """Emit the conversion op `name`, unless `x` has that element format already."""
        if x.type.element is element:
            return x
        return self.op(name, x, result_type=Type(element, x.type.shape), **attrs)

    def cast(
        self, x: Value, element: Format, convention: Convention = codec.NEAREST, **attrs: Any
    ) -> Value:
        """Round a float or an integer to a float format."""
        return self.convert("cast", x, element, convention=convention, **attrs)

    def resize(self, x: Value, element: Format, is_unsigned: bool = False) -> Value:
        """Truncate or extend an integer."""
        return self.convert("resize", x, element, unsigned=is_unsigned)

    def bitcast(self, x: Value, element: Format) -> Value:
        return self.convert("bitcast", x, element)

    def retype(self, x: Value, result_type: Type) -> Value:
        """Give a value another type without changing it, such as an address a pointer's."""
        return self.op("move", x, result_type=result_type)

    def reshape(self, x: Value, shape: Shape) -> Value:
        return x if x.type.shape == shape else self.op("reshape", x, shape=shape)

    def stack(self, parts: Sequence[Value]) -> Value:
        """Join values of one shape along a new last axis."""
        columns = [self.reshape(part, (*part.type.shape, 1)) for part in parts]
        stacked = columns[0]
        for column in columns[1:]:
            stacked = self.op("concat", stacked, column, axis=len(stacked.type.shape) - 1)
        return stacked

    def unstack(self, x: Value) -> list[Value]:
        """Split a value along its last axis, which the parts do not have."""
        shape = x.type.shape[:-1]
        origin = (0,) * len(shape)
        parts = []
        for i in range(x.type.shape[-1]):
            column = self.op("window", x, offset=(*origin, i), shape=(*shape, 1))
            parts.append(self.reshape(column, shape))
        return parts
