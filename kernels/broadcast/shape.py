"""The geometry of a vector register, and the normalised shape on which the device routine works.

An axis is *kept* if its source and destination extents are equal, even if both are 1. Otherwise its
source extent is 1, and the axis is *stretched*.

`const_rank` is the rank as the device compiler knows it, or RUN_TIME_RANK if it is unknown. For
ranks 2 to 4 the device compiles a *fixed* routine. Any other call goes through a *dynamic* wrapper.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.arithmetic import maximum, minimum
from tilewright.kernels.jit import formula

VECTOR_BYTES = 256
BLOCKS_PER_VECTOR = 8
MAX_LANES = 2**31 - 1
"""The limit on the lanes that a destination takes, since the device multiplies in 32 bits."""
RUN_TIME_RANK = -1
HELPER_RANK = 4
"""The most axes that one call of a leaf handles. Any further axes become a loop around the call."""


class Register(NamedTuple):
    """A vector register that holds one element type. A 64-bit element takes two 32-bit lanes."""

    lanes: int
    """The lanes of the whole register, which the manual calls V."""
    half: int
    """The lanes of half of it (H)."""
    block: int
    """The lanes of one 32-byte block (B)."""
    index_registers: int
    """The registers that hold an index for each lane (z). An index is at least 16 bits wide."""
    is_b8: bool
    is_b64: bool


@formula
def register_for(element_bytes: int) -> Register:
    """Return the register geometry for elements of 1, 2, 4 or 8 bytes."""
    is_b8 = element_bytes == 1
    lanes = VECTOR_BYTES >> min(element_bytes >> 1, 2)  # This gives 256, 128, 64 and 64 lanes.
    return Register(
        lanes=lanes,
        half=lanes // 2,
        block=lanes // BLOCKS_PER_VECTOR,
        index_registers=2 if is_b8 else 1,
        is_b8=is_b8,
        is_b64=element_bytes == 8,
    )


class Axes(NamedTuple):
    """A normalised destination shape: its last four axes in full, and a summary of the others.

    `d0` to `d3` are the extents of the last four axes, and `kept0` to `kept3` say which are kept.
    The manual calls the last extent L, and the one before it P. A shape of lower rank is padded on
    the left with axes of extent 1 that are not kept.
    """

    rank: int
    outer: int
    """The product of the extents before `d0`, which is the number of calls of the leaf."""
    longest_outer: int
    """The largest of the extents before `d0`."""
    d0: int
    d1: int
    d2: int
    d3: int
    kept0: bool
    kept1: bool
    kept2: bool
    kept3: bool


NO_AXES = Axes(
    rank=0,
    outer=1,
    longest_outer=1,
    d0=1,
    d1=1,
    d2=1,
    d3=1,
    kept0=False,
    kept1=False,
    kept2=False,
    kept3=False,
)


@formula
def append_axis(axes: Axes, extent: int, kept: bool) -> Axes:
    """Return the shape with a new last axis."""
    return Axes(
        rank=axes.rank + 1,
        outer=axes.outer * axes.d0,
        longest_outer=maximum(axes.longest_outer, axes.d0),
        d0=axes.d1,
        d1=axes.d2,
        d2=axes.d3,
        d3=extent,
        kept0=axes.kept1,
        kept1=axes.kept2,
        kept2=axes.kept3,
        kept3=kept,
    )


@formula
def replace_fields(axes: Axes, rank: int, kept0: bool, d3: int) -> Axes:
    """Return a copy with three fields replaced, since compiled code cannot call `_replace`."""
    return Axes(
        rank=rank,
        outer=axes.outer,
        longest_outer=axes.longest_outer,
        d0=axes.d0,
        d1=axes.d1,
        d2=axes.d2,
        d3=d3,
        kept0=kept0,
        kept1=axes.kept1,
        kept2=axes.kept2,
        kept3=axes.kept3,
    )


@formula
def scale_last_axis(axes: Axes, factor: int) -> Axes:
    """Return the shape with its last extent multiplied by `factor`."""
    return replace_fields(axes, axes.rank, axes.kept0, axes.d3 * factor)


@formula
def is_fixed(const_rank: int) -> bool:
    """Return whether the device compiles a routine for this rank, and not the dynamic wrapper."""
    return 2 <= const_rank <= HELPER_RANK


class ShapeSummary(NamedTuple):
    """The facts about a source and a destination shape that are needed before normalising them."""

    is_legal: bool
    """Whether every destination extent is positive, and every source extent equals it or is 1."""
    is_copy: bool
    has_one_source_element: bool
    elements: int
    """The elements of the destination, capped at MAX_LANES + 1 so that the product cannot wrap."""


NO_SHAPES = ShapeSummary(is_legal=True, is_copy=True, has_one_source_element=True, elements=1)


@formula
def outline_axis(shapes: ShapeSummary, src_extent: int, dst_extent: int) -> ShapeSummary:
    """Return the summary of two shapes with one more axis."""
    is_kept = src_extent == dst_extent
    is_one = src_extent == 1
    return ShapeSummary(
        is_legal=shapes.is_legal & ((dst_extent >= 1) & (is_kept | is_one)),
        is_copy=shapes.is_copy & is_kept,
        has_one_source_element=shapes.has_one_source_element & is_one,
        elements=minimum(shapes.elements * minimum(dst_extent, MAX_LANES + 1), MAX_LANES + 1),
    )


@formula
def outline(src: Sequence[int], dst: Sequence[int]) -> ShapeSummary:
    """Summarise two shapes of equal rank."""
    shapes = NO_SHAPES
    for i in range(len(dst)):
        shapes = outline_axis(shapes, src[i], dst[i])
    return shapes


@formula
def fold_axis(axes: Axes, extent: int, is_kept: bool, const_rank: int) -> Axes:
    """Return the shape with one more axis, which is folded into the last if it is of the same kind.

    The device folds axes only if the rank is unknown at compile time or is above HELPER_RANK.
    """
    can_fold = const_rank == RUN_TIME_RANK or const_rank > HELPER_RANK
    if can_fold and axes.rank > 0 and is_kept == axes.kept3:
        return scale_last_axis(axes, extent)
    return append_axis(axes, extent, is_kept)


@formula
def fold(src: Sequence[int], dst: Sequence[int], const_rank: int) -> Axes:
    axes = NO_AXES
    for i in range(len(dst)):
        axes = fold_axis(axes, dst[i], src[i] == dst[i], const_rank)
    return axes


@formula
def split_b64(axes: Axes) -> Axes:
    """Split 64-bit elements into 32-bit halves, which form a kept axis.

    That axis merges with the last one if that is kept too.
    """
    return scale_last_axis(axes, 2) if axes.kept3 else append_axis(axes, 2, True)


@formula
def drop_leading_unit(axes: Axes, const_rank: int, is_b64: bool) -> Axes:
    """Drop a first axis of extent 1, as the routine for rank 4 does by calling that for rank 3."""
    if const_rank == HELPER_RANK and not is_b64 and axes.d0 == 1:
        return replace_fields(axes, axes.rank - 1, False, axes.d3)
    return axes
