"""The values that a PyPTO expression can have while a program is traced.

Constants are Python's own values, and `scalars` has the numbers of a run. A tile, which is on the
chip, and a tensor, which is in global memory, are both a `Ref`. The IR assigns each value once, but
a program writes tiles and tensors in place, so a `Ref` is a window on a `Storage`, which points at
the latest IR value.
"""

import enum
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilewright.datasets.errors import quote
from tilewright.ir.ops import Shape, Value
from tilewright.numerics.formats import Format
from tilewright.pypto.alignment import DTYPE_NAMES

# The kinds of value.
TILE = "tile"
TENSOR = "tensor"
SCALAR = "scalar"

# The memory spaces.
GLOBAL = "global"
UB = "UB"  # The unified buffer, which the vector unit works in.
L1 = "L1"  # Stages the operands of a matrix product.
L0A = "L0A"  # Holds the left operand of a matrix product.
L0B = "L0B"  # Holds the right operand.
L0C = "L0C"  # Accumulates the product.
BIAS = "bias"  # Holds the row that is added to a product.


class Unknown:
    """The type of UNKNOWN."""

    def __repr__(self) -> str:
        return "an unknown value"


UNKNOWN = Unknown()
"""Stands for a value that an earlier error or a missing argument has left undetermined.

Nothing that depends on it is checked, so each fault is reported once.
"""


@dataclass(frozen=True)
class Symbol:
    """A scalar that `check` cannot know, as a constant plus multiples of unknown quantities.

    The difference of two symbols may be known, as is the extent of the slice `t : t + 16`.
    """

    terms: frozenset[tuple[Hashable, int]]
    constant: int = 0
    guess: float = field(default=0, compare=False)
    """A plausible value, for a shape that must have one."""

    @staticmethod
    def new(guess: float = 1, quantity: Hashable = None) -> "Symbol":
        """Return a symbol that equals only those of the same `quantity`, if one is named."""
        return Symbol(frozenset([(quantity or object(), 1)]), 0, guess)

    def __repr__(self) -> str:
        return "a scalar that depends on the inputs"


class Handle:
    """An opaque value, such as a task id, which only affects scheduling."""

    def __repr__(self) -> str:
        return "a task id"


HANDLE = Handle()


class ScalarArray(list[Any]):
    """The result of `pl.array.create`."""


@dataclass(frozen=True)
class DynamicSize:
    """The result of `pl.dynamic`: a free size, which is known by its string."""

    name: str


class Unsure(enum.Flag):
    """What `check` has had to guess about a tile or a tensor, because it has no arrays."""

    NOTHING = 0
    SHAPE = enum.auto()
    BOX = enum.auto()
    OFFSET = enum.auto()


class CannotCheck(Exception):
    """Abandons a statement or a call without a diagnostic, since its cause is already reported."""


@dataclass(frozen=True)
class EnumMember:
    """A member of one of PyPTO's enumerations, such as `pl.Mem.Vec`."""

    path: str
    """The dotted name after `pl.`."""

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]


@dataclass(eq=False)
class Storage:
    """The memory behind a tile or a tensor, which all of its windows share."""

    value: Value
    """The current contents."""
    space: str
    is_product: bool = False
    """Whether it holds a matrix product, which a store may narrow."""
    is_exclusive: bool = False
    """Whether no other value shares the array, so that the next write can be made in place."""
    is_read: bool = False
    is_written: bool = False
    is_mask: bool = False
    """Whether it holds the result of a comparison."""
    is_shape_unknown: bool = False
    """Whether it is a parameter that was given no shape. The type of `value` is then a dummy."""
    is_detached: bool = False
    """Whether it is a copy that the program takes for a view, so that a write would be lost."""
    starts_undefined: bool = False
    """Whether it is a tensor of which only the written elements mean anything."""
    is_added_to: bool = False
    """Whether its first write, such as an atomic one, keeps something of its contents."""
    written: dict["Region", "AtomicSum | None"] = field(default_factory=dict)
    """The regions of a tensor that have been written, each with its sum if it was last added to."""


class Region(NamedTuple):
    """A box of elements in a storage."""

    start: int
    """The flat position at which `frame` begins."""
    frame: Shape
    """The shape in which the storage, or a contiguous part of it, is viewed."""
    offset: Shape
    extents: Shape


class AtomicSum(NamedTuple):
    """The terms that have been added to one region."""

    terms: int
    magnitudes: Value


@dataclass(eq=False, slots=True)
class Ref:
    """A tile or a tensor, as a window on its storage. The window may overhang the storage.

    Nothing changes a `Ref` once it is made. It is not frozen only because that would be slower.
    """

    kind: str
    """TILE or TENSOR."""
    storage: Storage
    frame: Shape
    """The shape in which the storage is viewed. `offset` is along its axes."""
    offset: Shape
    axes: tuple[int | None, ...]
    """The axis of the frame behind each axis of `shape`, or None for an added axis."""
    shape: Shape
    valid: Shape
    """The *valid box*, at the origin. The elements outside it are undefined."""
    start: int = 0
    """The flat position at which the frame begins, if it covers only a part of the storage."""
    dynamic_axes: frozenset[int] = frozenset()
    """The axes whose extent is not a constant of the program."""
    unsure: Unsure = Unsure.NOTHING

    @staticmethod
    def whole(kind: str, storage: Storage, shape: Shape) -> "Ref":
        """Return a reference to all of `storage`, viewed in `shape`."""
        rank = len(shape)
        return Ref(kind, storage, shape, (0,) * rank, tuple(range(rank)), shape, valid=shape)

    @property
    def element(self) -> Format:
        return self.storage.value.type.element

    @property
    def is_whole(self) -> bool:
        is_all = self.shape == self.frame and self.axes == tuple(range(len(self.frame)))
        return (
            is_all
            and not any(self.offset)
            and math.prod(self.frame) == self.storage.value.type.size
        )

    @property
    def room(self) -> Shape:
        """How many elements the frame has from the window's start on, along each axis."""
        return tuple(
            [1 if axis is None else self.frame[axis] - self.offset[axis] for axis in self.axes]
        )

    @property
    def order(self) -> list[int]:
        """The axes of `shape` that are longer than 1, in the order in which they lie in memory."""
        long_axes = [axis for axis, extent in enumerate(self.shape) if extent != 1]
        return sorted(long_axes, key=lambda axis: self.axes[axis] or 0)

    @property
    def region(self) -> Region:
        extents = [1] * len(self.frame)
        for axis, extent in zip(self.axes, self.shape, strict=True):
            if axis is not None:
                extents[axis] = extent
        return Region(self.start, self.frame, self.offset, tuple(extents))

    def __str__(self) -> str:
        return f"{DTYPE_NAMES[self.element]} {self.kind} {list(self.shape)}"

    def window(self, offset: Sequence[int], shape: Shape) -> "Ref":
        """Return a window that shares the storage, without checking its bounds."""
        new_offset = list(self.offset)
        for axis, start in zip(self.axes, offset, strict=True):
            if axis is not None:
                new_offset[axis] += start
        return Ref(
            self.kind,
            self.storage,
            self.frame,
            tuple(new_offset),
            self.axes,
            shape,
            shape,
            self.start,
            unsure=self.unsure & Unsure.OFFSET,
        )

    def with_axes(self, kept: Sequence[int | None]) -> "Ref":
        """Return a view that has these axes, in this order. None adds an axis of length 1."""
        valid = tuple(1 if axis is None else self.valid[axis] for axis in kept)
        return replace(
            self,
            axes=tuple(None if axis is None else self.axes[axis] for axis in kept),
            shape=tuple(1 if axis is None else self.shape[axis] for axis in kept),
            valid=valid if all(self.valid) or not all(valid) else (0, *valid[1:]),
            dynamic_axes=frozenset(i for i, axis in enumerate(kept) if axis in self.dynamic_axes),
        )


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def is_scalar(value: Any) -> bool:
    """Return whether `value` is a number, or is unknown and so may be one."""
    return isinstance(value, int | float | Symbol | Unknown)


def is_sequence(value: Any) -> bool:
    """Return whether `value` is a list or a tuple of the program, and not one of these records."""
    return type(value) is tuple or type(value) is list


def has_unknown(value: Any) -> bool:
    """Return whether `value` is UNKNOWN, or is a sequence that holds UNKNOWN at any depth."""
    if is_sequence(value):
        return any(map(has_unknown, value))
    return value is UNKNOWN


def squeeze(shape: Shape) -> Shape:
    """Return `shape` without its axes of extent 1."""
    return tuple(extent for extent in shape if extent != 1)


def describe(*values: Any) -> str:
    """Return the words for one or more values in a diagnostic."""
    return " and ".join(map(_describe_one, values))


def _describe_one(value: Any) -> str:
    if isinstance(value, EnumMember):
        return f"pl.{value.path}"
    if isinstance(value, Ref | Format):
        return str(value)
    if is_sequence(value) and any(isinstance(item, Ref | EnumMember) for item in value):
        return f"a tuple of {len(value)}"
    return quote(value)
