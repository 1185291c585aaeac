"""The arguments of a call to a PyPTO operation, and the checks that many operations share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Shape
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.builder import L0A, L0B, L0C, L1, TENSOR, TILE, UB, OpBuilder, Ref

SPACES = {1: UB, 2: L1, 3: L0A, 4: L0B}
_SPACE_NAMES = {"Vec": UB, "Mat": L1, "Left": L0A, "Right": L0B, "Acc": L0C}


class Name(NamedTuple):
    """A member of one of PyPTO's enumerations, such as `pl.Mem.Vec`."""

    text: str


@dataclass(frozen=True)
class Call:
    builder: OpBuilder
    name: str
    only: str | None
    """The kind that the spelling or the operation allows, if it is just one."""
    is_classic: bool
    is_generic: bool
    """It is spelt `pl.X`."""

    def refs(self, *operands: Any) -> str:
        """The one kind of the operands that are no scalars."""
        for operand in operands:
            if not isinstance(operand, Ref):
                raise RuleViolation(
                    "kind", f"needs a {self.only or 'tile or a tensor'}, not {described(operand)}"
                )
        kinds = {operand.kind for operand in operands}
        listed = " and ".join(map(str, operands))
        if len(kinds) > 1:
            raise RuleViolation("kind", f"mixes {listed}", "load the tensor with pl.load first")
        if self.only and kinds != {self.only}:
            fix = "load it with pl.load first" if self.only == TILE else "store the tile first"
            raise RuleViolation("kind", f"takes {self.only}s, not {listed}", fix)
        return kinds.pop()  # type: ignore[no-any-return]

    def computes(self, *operands: Any) -> str:
        kind = self.refs(*operands)
        if kind == TENSOR and self.is_classic and self.is_generic:
            fix = f"load them with pl.load, or write pl.tensor.{self.name}"
            raise RuleViolation(
                "kind", f"the classic form needs tiles, not {' and '.join(map(str, operands))}", fix
            )
        return kind


def described(value: Any) -> str:
    if isinstance(value, Name):
        return f"pl.{value.text}"
    return str(value) if isinstance(value, Ref | Format) else quote(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def whole(value: Any, what: str) -> int:
    if not isinstance(value, int):
        raise RuleViolation("shape", f"{what} must be a whole number, not {described(value)}")
    return int(value)


def wholes(values: Any, what: str) -> Shape:
    if not isinstance(values, list | tuple):
        raise RuleViolation(
            "shape", f"{what} must be a list of whole numbers, not {described(values)}"
        )
    return tuple(whole(value, f"each of {what}") for value in values)


def shape_of(values: Any) -> Shape:
    shape = wholes(values, "a shape")
    if not shape or min(shape) < 1:
        raise RuleViolation("shape", f"a shape needs extents from 1, not {list(shape)}")
    return shape


def dtype_of(value: Any) -> Format:
    if not isinstance(value, Format):
        raise RuleViolation(
            "unsupported" if isinstance(value, Name) else "dtype", f"the type {described(value)}"
        )
    if value not in DTYPE_NAMES:
        raise RuleViolation("unsupported", f"tiles and tensors of {value}")
    return value


def axis_of(value: Any, ref: Ref) -> int:
    if not -len(ref.shape) <= whole(value, "an axis") < len(ref.shape):
        raise RuleViolation("shape", f"{ref} has no axis {value}")
    return int(value) % len(ref.shape)


def space_of(call: Call, value: Any, allowed: tuple[str, ...]) -> str:
    """One that is not allowed is reported, and the call goes on."""
    text = value.text.rpartition(".")[2] if isinstance(value, Name) else ""
    space = SPACES.get(value) if isinstance(value, int) else _SPACE_NAMES.get(text, text)
    if space in allowed:
        return space
    names = " or ".join(f"pl.Mem.{name}" for name, each in _SPACE_NAMES.items() if each in allowed)
    call.builder.report(
        "error", "memory", f"cannot target the space {described(value)}", f"use {names}"
    )
    return allowed[0]
