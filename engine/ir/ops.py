"""The intermediate representation (IR) that PyPTO and Triton programs are translated into.

The IR follows MLIR. An *op* reads operands and defines results, and each *value* is defined once.
An op may own *regions*, such as a loop's body. A region is a list of *basic blocks*, each of which
has arguments and ends in a return or a branch. A PyPTO program is one list of ops with no region.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright.numerics.formats import Format

Shape = tuple[int, ...]
MAX_ELEMENTS = 1 << 27
"""The limit on the elements of one tensor or tile."""


class Type(NamedTuple):
    """The element format and the shape of a value. A scalar has an empty shape."""

    element: Format
    shape: Shape = ()
    pointee: "Type | None" = None
    """What a pointer, which is an int64 address, points to. A block pointer's has a shape."""

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return self.size * self.element.stored_bits // 8

    def __str__(self) -> str:
        name = f"pointer to {self.pointee}" if self.pointee else self.element.name
        return f"{name} {list(self.shape)}" if self.shape else name


class Location(NamedTuple):
    """The place of an op in the text of its program."""

    line: int
    column: int = 0
    source: str = ""
    """If a compiler wrote the text, the `file:line:column` that it compiled the op from."""

    def __str__(self) -> str:
        return f"{self.line} ({self.source})" if self.source else str(self.line)


@dataclass(eq=False, slots=True)
class Value:
    """An op's result, a block argument or an input of the program."""

    number: int
    """A number that is unique in the program, under which the interpreter stores the value."""
    type: Type
    name: str = ""
    origin: "Op | None" = field(default=None, repr=False)
    """The op that defines the value, if it is a result."""


@dataclass(eq=False, slots=True)
class Op:
    """One use of an operation in a program."""

    name: str
    """The key in the table of operations, or the name of an op that the front end runs itself."""
    operands: Sequence[Value]
    results: Sequence[Value]
    attrs: dict[str, Any]
    location: Location
    spelling: str = ""
    """The operation's name in the source language, for messages."""
    regions: Sequence["Region"] = ()
    """The one region of a `call` op is the callee's body, which all its callers share."""

    @property
    def result(self) -> Value:
        """The first result, which for most ops is the only one."""
        return self.results[0]

    @property
    def type(self) -> Type:
        """The type of the first result."""
        return self.results[0].type


@dataclass(eq=False)
class BasicBlock:
    """A list of ops that run in order. The last one, the *terminator*, returns or branches."""

    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


Region = Sequence[BasicBlock]
"""Basic blocks, of which the first is the entry."""


def walk(regions: Iterable[Region]) -> Iterator[Op]:
    """Yield each op of the regions and of their callees once, in no particular order."""
    pending = list(regions)
    visited: set[BasicBlock] = set()
    while pending:
        for block in pending.pop():
            if block in visited:
                continue
            visited.add(block)
            for op in block.ops:
                yield op
                pending += op.regions


def values_read(op: Op) -> Sequence[Value]:
    """Return the operands of an op and of the ops nested in it.

    A callee is left out, because it sees no value of its caller.
    """
    if not op.regions or op.name == "call":
        return op.operands
    values = list(op.operands)
    for region in op.regions:
        for block in region:
            for nested in block.ops:
                values += values_read(nested)
    return values
