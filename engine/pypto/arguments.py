"""Checks and converts the arguments of a call to a PyPTO operation.

A function here raises `RuleViolation` for an argument that it cannot use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Shape
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES, DTYPES
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.scalars import RuntimeInt
from tilewright.pypto.values import (
    BIAS,
    L0A,
    L0B,
    L0C,
    L1,
    TENSOR,
    TILE,
    UB,
    CannotCheck,
    EnumMember,
    Ref,
    Symbol,
    Unsure,
    describe,
)

SPACES_BY_NUMBER = {1: UB, 2: L1, 3: L0A, 4: L0B}
"""The memory spaces as the classic form numbers them."""
_SPACES_BY_NAME = {"Vec": UB, "Mat": L1, "Left": L0A, "Right": L0B, "Acc": L0C, "Bias": BIAS}
"""The memory spaces as `pl.Mem` and `pl.MemorySpace` name them."""


@dataclass(frozen=True)
class OpCall:
    """One call to an operation, apart from its arguments."""

    builder: OpBuilder
    name: str
    """The operation's name without its namespace, such as "add"."""
    required_kind: str | None
    """TILE or TENSOR, if the operation or its namespace takes only that kind."""
    is_classic: bool
    """Whether the calling function is in the classic form."""
    is_generic: bool
    """Whether the call has no namespace, as in `pl.add`, so that its operands pick the kind."""

    def check_refs(self, *operands: Any) -> str:
        """Check that the operands are all tiles or all tensors, and return their kind."""
        for operand in operands:
            if not isinstance(operand, Ref):
                expected = self.required_kind or "tile or a tensor"
                raise RuleViolation("kind", f"expected a {expected}, but got {describe(operand)}")

        kind: str = operands[0].kind
        if any(operand.kind != kind for operand in operands):
            raise RuleViolation(
                "kind",
                f"tiles and tensors cannot be mixed, but got {describe(*operands)}",
                "load the tensor with pl.load first",
            )
        if self.required_kind not in (None, kind):
            fix = "load the tensor with pl.load first" if kind == TENSOR else "store the tile first"
            message = f"expected {self.required_kind}s, but got {describe(*operands)}"
            raise RuleViolation("kind", message, fix)
        return kind

    def check_operands(self, *operands: Any) -> str:
        """Check the operands of a computing operation as `check_refs` does, and return their kind.

        In the classic form, a generic call also has to be on tiles.
        """
        kind = self.check_refs(*operands)
        if kind != TILE and self.is_classic and self.is_generic:
            raise RuleViolation(
                "kind",
                "a function in the classic form (with `self`, outside a @pl.program class) "
                f"computes on tiles, but got {describe(*operands)}",
                f"load the tensors with pl.load, or write pl.tensor.{self.name}",
            )
        return kind


def as_integer(value: Any, what: str) -> int:
    """Return `value` as an integer. `what` names it in the diagnostic."""
    if isinstance(value, Symbol):
        raise CannotCheck
    if not isinstance(value, int):
        raise RuleViolation("shape", f"{what} must be a whole number, not {describe(value)}")
    return int(value)


def as_integers(values: Any, what: str) -> Shape:
    """Return `values` as a tuple of integers. `what` names them in the diagnostic."""
    if not isinstance(values, list | tuple):
        message = f"{what} must be a list of whole numbers, not {describe(values)}"
        raise RuleViolation("shape", message)
    return tuple(as_integer(value, f"each item of {what}") for value in values)


def guess_integers(values: Any, what: str, least: int, doubt: Unsure) -> tuple[Shape, Unsure]:
    """Return integers as `as_integers` does, with a guess for each symbol and then `doubt`."""
    if not isinstance(values, list | tuple) or Symbol not in map(type, values):
        return as_integers(values, what), Unsure.NOTHING
    guesses = [max(least, int(x.guess)) if isinstance(x, Symbol) else x for x in values]
    return as_integers(guesses, what), doubt


class StatedShape(NamedTuple):
    """A shape that a call gives, with the fields of a `Ref` that follow from it."""

    extents: Shape
    dynamic_axes: frozenset[int]
    unsure: Unsure

    @staticmethod
    def of(values: Any) -> "StatedShape":
        extents, unsure = guess_integers(values, "a shape", 1, Unsure.SHAPE)
        dynamic_axes = (i for i, x in enumerate(values) if isinstance(x, Symbol | RuntimeInt))
        return StatedShape(as_shape(extents), frozenset(dynamic_axes), unsure)

    def apply_to(self, ref: Ref) -> Ref:
        if not self.dynamic_axes:
            return ref
        return replace(ref, dynamic_axes=self.dynamic_axes, unsure=ref.unsure | self.unsure)


def as_choice(value: Any, names: Sequence[str], what: str) -> str:
    """Return the one of `names` that a string, an enum member or its position stands for."""
    name = value.name if isinstance(value, EnumMember) else value
    if isinstance(name, int) and 0 <= name < len(names) and names[name]:
        return names[name]
    for choice in names:
        if choice and isinstance(name, str) and choice.lower() == name.lower():
            return choice
    fix = f"use one of {', '.join(filter(None, names))}"
    raise RuleViolation("unsupported", f"the {what} {describe(value)} is not supported", fix)


def as_shape(values: Any) -> Shape:
    shape = as_integers(values, "a shape")
    if not shape or min(shape) < 1:
        message = f"a shape needs one or more axes, each at least 1 long, but got {list(shape)}"
        raise RuleViolation("shape", message)
    return shape


def as_dtype(value: Any) -> Format:
    """Return `value`, which must be a dtype that a tile or a tensor can have."""
    if isinstance(value, Format) and value in DTYPE_NAMES:
        return value
    fix = f"use one of {', '.join(f'pl.{name}' for name in DTYPES)}"
    if isinstance(value, Format | EnumMember):
        message = f"the dtype {describe(value)} is not supported here"
        raise RuleViolation("unsupported", message, fix)
    raise RuleViolation("dtype", f"expected a dtype, but got {describe(value)}", fix)


def as_axis(value: Any, ref: Ref) -> int:
    """Return `value` as an axis of `ref` counted from 0. A negative one counts from the end."""
    axis = as_integer(value, "an axis")
    rank = len(ref.shape)
    if not -rank <= axis < rank:
        raise RuleViolation("shape", f"the {ref} has no axis {axis}")
    return axis % rank


def as_space(call: OpCall, value: Any, allowed: tuple[str, ...]) -> str:
    """Return the memory space that `value` numbers or names.

    A space that is not allowed is reported, and the first allowed one is returned, so that the
    rest of the program can still be checked.
    """
    space = None
    if isinstance(value, int):
        space = SPACES_BY_NUMBER.get(value)
    elif isinstance(value, EnumMember):
        space = _SPACES_BY_NAME.get(value.name, value.name)
    if space in allowed:
        return space

    choices = [f"pl.Mem.{name}" for name in _SPACES_BY_NAME if _SPACES_BY_NAME[name] in allowed]
    message = f"this operation cannot write to the memory space {describe(value)}"
    call.builder.report("error", "memory", message, f"use {' or '.join(choices)}")
    return allowed[0]
