"""The IR that PyPTO and Triton programs are both translated into. Each value is assigned once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright.numerics.formats import Format

Shape = tuple[int, ...]
MAX_ELEMENTS = 1 << 27


class Type(NamedTuple):
    element: Format
    shape: Shape = ()
    pointee: "Type | None" = None
    """For pointers, which are int64 addresses. One with a shape makes a block pointer."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return self.size * self.element.stored_bits // 8

    def __str__(self) -> str:
        name = f"pointer to {self.pointee}" if self.pointee else self.element.name
        return f"{name} {list(self.shape)}" if self.shape else name


class Location(NamedTuple):
    line: int
    column: int = 0
    source: str = ""
    """For compiled text, the place in the source that it came from."""

    def __str__(self) -> str:
        return f"{self.line}" + f" ({self.source})" * bool(self.source)


@dataclass(eq=False, slots=True)
class Value:
    number: int
    type: Type
    name: str = ""
    origin: "Op | None" = field(default=None, repr=False)


@dataclass(eq=False, slots=True)
class Op:
    name: str
    """Its key in the table of operations."""
    operands: Sequence[Value]
    results: Sequence[Value]
    attrs: dict[str, Any]
    location: Location
    spelling: str = ""
    """Its name in the source language."""
    regions: Sequence["Region"] = ()

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def type(self) -> Type:
        return self.results[0].type


@dataclass(eq=False)
class BasicBlock:
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)


Region = Sequence[BasicBlock]


def walk(region: Region) -> Iterator[Op]:
    for block in region:
        for op in block.ops:
            yield op
            for inner in op.regions:
                yield from walk(inner)
