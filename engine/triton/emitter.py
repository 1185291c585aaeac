"""Writing IR ops for one statement, with the type checks that many share."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Location, Op, Region, Shape, Type, Value
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, Format


def expect(found: Sequence[Type], wanted: Sequence[Type], what: str = "the operands") -> None:
    if list(found) != list(wanted):
        rule = "shape" if [t.shape for t in found] != [t.shape for t in wanted] else "dtype"
        listed = [", ".join(map(str, types)) or "none" for types in (found, wanted)]
        raise RuleViolation(rule, f"{what} are {listed[0]}; expected {listed[1]}")


def types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def require(holds: object, rule: str, message: str) -> None:
    if not holds:
        raise RuleViolation(rule, message)


def require_kind(kind: Type, is_float: bool) -> None:
    wanted = "floats" if is_float else "integers"
    require(
        kind.element.is_float == is_float and not kind.pointee,
        "dtype",
        f"takes {wanted}, not {kind}",
    )


class Emitter:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.location, self.spelling = Location(0), ""
        self._numbers = count()

    def value(self, kind: Type, name: str = "") -> Value:
        return Value(next(self._numbers), kind, name)

    def effect(
        self,
        name: str,
        operands: Sequence[Value],
        kinds: Sequence[Type] = (),
        regions: Sequence[Region] = (),
        **attrs: Any,
    ) -> list[Value]:
        """An op that the machine runs itself."""
        results = [self.value(kind) for kind in kinds]
        self.ops.append(
            op := Op(name, operands, results, attrs, self.location, self.spelling, regions)
        )
        for result in results:
            result.origin = op
        return results

    def op(self, name: str, *operands: Value, kind: Type | None = None, **attrs: Any) -> Value:
        """One from the table, whose rules give its type unless that is stated."""
        kind = kind or OPERATIONS[name].infer(types_of(operands), attrs)._replace(
            pointee=operands[0].type.pointee if operands and name != "select" else None
        )
        return self.effect(name, operands, [kind], **attrs)[0]

    def constant(self, number: Any, like: Type) -> Value:
        """An integer wraps."""
        if isinstance(number, int) and not like.element.is_float and like.element is not BOOL:
            number = (number - int(like.element.lowest)) % 2**like.element.bits + int(
                like.element.lowest
            )
        return self.op("constant", kind=like, values=number)

    def with_number(self, name: str, x: Value, number: float) -> Value:
        return self.op(name, x, self.constant(number, x.type))

    def compare(self, test: str, a: Value, b: Value | float, **attrs: Any) -> Value:
        other = b if isinstance(b, Value) else self.constant(b, a.type)
        return self.op("compare", a, other, kind=Type(BOOL, a.type.shape), test=test, **attrs)

    def to(self, name: str, x: Value, element: Format, **attrs: Any) -> Value:
        """A conversion, unless it has that type."""
        if x.type.element is element:
            return x
        return self.op(name, x, kind=Type(element, x.type.shape), **attrs)

    def cast(
        self, x: Value, element: Format, convention: Convention = codec.NEAREST, **attrs: Any
    ) -> Value:
        return self.to("cast", x, element, convention=convention, **attrs)

    def reshape(self, x: Value, shape: Shape) -> Value:
        return x if x.type.shape == shape else self.op("reshape", x, shape=shape)

    def joined(self, parts: Sequence[Value]) -> Value:
        """Along a new last axis."""
        whole, *others = (self.reshape(part, (*part.type.shape, 1)) for part in parts)
        for other in others:
            whole = self.op("concat", whole, other, axis=len(whole.type.shape) - 1)
        return whole

    def parted(self, x: Value) -> list[Value]:
        """The reverse of `joined`."""
        *shape, size = x.type.shape
        windows = (
            self.op("window", x, offset=(*[0] * len(shape), i), shape=(*shape, 1))
            for i in range(size)
        )
        return [self.reshape(window, tuple(shape)) for window in windows]
