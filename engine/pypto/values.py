"""The values that a PyPTO expression can have while a program is traced.

Numbers and tuples are Python's own. A tile, which is on the chip, and a tensor, which is in global
memory, are both a `Ref`. The IR assigns each value once, but a program writes tiles and tensors in
place, so a `Ref` is a window on a `Storage`, which points at the latest IR value.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tilewright.datasets.errors import quote
from tilewright.ir.movement import check_window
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


class Unknown:
    """The type of UNKNOWN."""

    def __repr__(self) -> str:
        return "an unknown value"


UNKNOWN = Unknown()
"""Stands for a value that an earlier error or a missing argument has left undetermined.

Nothing that depends on it is checked, so each fault is reported once.
"""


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


@dataclass(frozen=True, eq=False)
class Ref:
    """A tile or a tensor, as a window on its storage."""

    kind: str
    """TILE or TENSOR."""
    storage: Storage
    storage_shape: Shape
    """The shape in which the storage is viewed. `offset` and `extents` are along its axes."""
    offset: Shape
    extents: Shape
    shape: Shape
    """The shape that the program sees: the extents, without any axis that an index dropped."""

    @staticmethod
    def whole(kind: str, storage: Storage, shape: Shape) -> "Ref":
        """Return a reference to all of `storage`, viewed in `shape`."""
        origin = (0,) * len(shape)
        return Ref(kind, storage, storage_shape=shape, offset=origin, extents=shape, shape=shape)

    @property
    def element(self) -> Format:
        return self.storage.value.type.element

    @property
    def is_whole(self) -> bool:
        return self.extents == self.storage_shape

    def __str__(self) -> str:
        return f"{DTYPE_NAMES[self.element]} {self.kind} {list(self.shape)}"

    def window(self, offset: Sequence[int], extents: Sequence[int]) -> "Ref":
        """Return a window that shares the storage. The arguments are along the axes of `shape`."""
        check_window(self.shape, offset, extents)
        new_offset = list(self.offset)
        new_extents = list(self.extents)

        # Pair the visible axes with the storage's, from the last, and skip the dropped ones.
        axis = len(self.shape) - 1
        for storage_axis in reversed(range(len(self.extents))):
            if axis >= 0 and self.extents[storage_axis] == self.shape[axis]:
                new_offset[storage_axis] += offset[axis]
                new_extents[storage_axis] = extents[axis]
                axis -= 1
        return replace(
            self, offset=tuple(new_offset), extents=tuple(new_extents), shape=tuple(extents)
        )


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def is_scalar(value: Any) -> bool:
    """Return whether `value` is a number, or is unknown and so may be one."""
    return is_number(value) or value is UNKNOWN


def has_unknown(value: Any) -> bool:
    """Return whether `value` is UNKNOWN, or is a sequence that holds UNKNOWN at any depth."""
    if isinstance(value, list | tuple):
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
    if isinstance(value, tuple) and any(isinstance(item, Ref | EnumMember) for item in value):
        return f"a tuple of {len(value)}"
    return quote(value)
