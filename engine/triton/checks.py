"""The checks that the translations of many operations share.

Each raises a `RuleViolation`, to which the translator adds the line and the operation's name.
"""

from collections.abc import Iterable, Sequence
from typing import NoReturn

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Type, Value


def types_of(values: Iterable[Value]) -> list[Type]:
    return [value.type for value in values]


def require(condition: object, rule: str, message: str) -> None:
    if not condition:
        raise RuleViolation(rule, message)


def refuse_unsupported(what: str, fix: str = "") -> NoReturn:
    raise RuleViolation("unsupported", f"{what} is not supported", fix)


def require_types(
    actual: Sequence[Type], expected: Sequence[Type], what: str = "the operands"
) -> None:
    """Require two lists of types to be equal. `what` names the first in the message."""
    if list(actual) == list(expected):
        return
    has_same_shapes = [t.shape for t in actual] == [t.shape for t in expected]
    rule = "dtype" if has_same_shapes else "shape"
    raise RuleViolation(rule, f"{what} are {_list(actual)}; expected {_list(expected)}")


def require_same_shape(types: Sequence[Type], what: str) -> None:
    if len({t.shape for t in types}) > 1:
        raise RuleViolation("shape", f"{what} must all have one shape, but are {_list(types)}")


def require_float(operand: Type) -> None:
    if not operand.element.is_float:
        raise RuleViolation("dtype", f"takes floats, not {operand}")


def require_integer(operand: Type) -> None:
    if operand.element.is_float or operand.pointee:
        raise RuleViolation("dtype", f"takes integers, not {operand}")


def require_axis(tensor: Type, axis: int) -> None:
    if not 0 <= axis < len(tensor.shape):
        raise RuleViolation("shape", f"{tensor} has no axis {axis}")


def _list(types: Sequence[Type]) -> str:
    return ", ".join(map(str, types)) or "none"
