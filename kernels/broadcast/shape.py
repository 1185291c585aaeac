"""The register geometry, and a shape as the device routine sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.arithmetic import maximum, minimum
from tilewright.kernels.jit import formula

VECTOR_BYTES = 256
BLOCKS_PER_VECTOR = 8
MAX_LANES = 2**31 - 1  # the device multiplies extents in 32 bits
RUN_TIME_RANK = -1
HELPER_RANK = 4
"""The most axes that one helper call handles. Further axes become a loop around it."""


class Register(NamedTuple):
    """A vector register holding one element type. A 64-bit element takes two 32-bit lanes."""

    lanes: int  # V
    half: int  # H
    block: int  # B: lanes in one 32-byte block
    index_registers: int  # z: indices are at least 16 bits wide
    is_b8: bool
    is_b64: bool


@formula
def register_for(element_bytes: int) -> Register:
    is_b8 = element_bytes == 1
    lanes = VECTOR_BYTES >> min(element_bytes >> 1, 2)  # 256, 128, 64 and 64
    return Register(
        lanes=lanes,
        half=lanes // 2,
        block=lanes // BLOCKS_PER_VECTOR,
        index_registers=2 if is_b8 else 1,
        is_b8=is_b8,
        is_b64=element_bytes == 8,
    )


class Axes(NamedTuple):
    """A normalised shape: its last four axes in full, and what matters of the others.

    A shape of lower rank is padded on the left with axes of extent 1 that are not kept.
    `d3` is the last axis (L) and `d2` the one before it (P).
    """

    rank: int
    outer: int  # product of the extents before d0
    longest_outer: int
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
def append(axes: Axes, extent: int, kept: bool) -> Axes:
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
def revised(axes: Axes, rank: int, kept0: bool, d3: int) -> Axes:
    """A copy with three fields replaced. Compiled code cannot call `_replace`."""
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
def grow_last(axes: Axes, factor: int) -> Axes:
    return revised(axes, axes.rank, axes.kept0, axes.d3 * factor)


@formula
def is_fixed(const_rank: int) -> bool:
    """Whether the device compiles a routine for this very rank, and not the dynamic wrapper."""
    return 2 <= const_rank <= HELPER_RANK


class Outline(NamedTuple):
    """What one pass over two shapes of equal rank tells."""

    is_legal: bool
    is_copy: bool
    has_one_element: bool  # the source has
    elements: int  # of the destination, but no more than MAX_LANES + 1, so that it cannot wrap


@formula
def outline(src: Sequence[int], dst: Sequence[int]) -> Outline:
    legal = same = ones = True
    elements = 1
    for i in range(len(dst)):
        kept, one = src[i] == dst[i], src[i] == 1
        legal &= (dst[i] >= 1) & (kept | one)
        same &= kept
        ones &= one
        elements = minimum(elements * minimum(dst[i], MAX_LANES + 1), MAX_LANES + 1)
    return Outline(is_legal=legal, is_copy=same, has_one_element=ones, elements=elements)


@formula
def normalise(src: Sequence[int], dst: Sequence[int], const_rank: int, is_b64: bool) -> Axes:
    """Fold neighbours of one kind, then split 64-bit elements in two.

    An axis is kept when its two extents are equal, 1 -> 1 included, and stretched otherwise.
    """
    folds = const_rank == RUN_TIME_RANK or const_rank > HELPER_RANK
    axes = NO_AXES
    for i in range(len(dst)):
        kept = src[i] == dst[i]
        if folds and i > 0 and kept == axes.kept3:
            axes = grow_last(axes, dst[i])
        else:
            axes = append(axes, dst[i], kept)
    if is_b64:
        axes = grow_last(axes, 2) if axes.kept3 else append(axes, 2, True)
    return axes


@formula
def drop_leading_unit(axes: Axes, const_rank: int, is_b64: bool) -> Axes:
    """The routine compiled for rank 4 hands a shape that starts with 1 to the one for rank 3."""
    if const_rank == HELPER_RANK and not is_b64 and axes.d0 == 1:
        return revised(axes, axes.rank - 1, False, axes.d3)
    return axes
