"""The shape of a tile, the buffer space that it takes, and the cost of each pipe for it.

A tile takes one index of each axis before the *split axis*, some *rows* of the split axis, all of
each *middle* axis, and some *columns* of the last axis. If the last axis is the split axis, as in a
vector, there is only one row.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.arithmetic import align_up_pow2
from tilewright.kernels.broadcast.cost import (
    DEPENDS_ON_AXES,
    BroadcastCost,
    cost_of_axes,
    cost_without_axes,
)
from tilewright.kernels.broadcast.shape import (
    BLOCKS_PER_VECTOR,
    NO_AXES,
    NO_SHAPES,
    VECTOR_BYTES,
    fold_axis,
    outline_axis,
    register_for,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.transfer import Runs

BLOCK_BYTES = VECTOR_BYTES // BLOCKS_PER_VECTOR
"""Each run of a transfer starts on a multiple of this in the unified buffer."""


class Layout(NamedTuple):
    """A tensor's extents, grouped around the split axis."""

    element_bytes: int
    kept_outer: int
    """The product of the kept extents before the split axis."""
    stretched_outer: int
    rows: int
    middle: int
    columns: int
    src_rows: int
    src_middle: int
    src_columns: int


UNIT_LAYOUT = Layout._make(1 for _ in Layout._fields)
"""The layout that replaces an invalid one, so that the later arithmetic is safe."""


@formula
def layout_around(src: Sequence[int], dst: Sequence[int], element_bytes: int, axis: int) -> Layout:
    """Return the layout of valid shapes around one of their axes."""
    last = len(dst) - 1
    kept_outer = stretched_outer = middle = src_middle = 1
    for i in range(axis):
        kept_outer *= src[i]
        stretched_outer *= 1 if src[i] == dst[i] else dst[i]
    for i in range(axis + 1, last):
        middle *= dst[i]
        src_middle *= src[i]
    return Layout(
        element_bytes=element_bytes,
        kept_outer=kept_outer,
        stretched_outer=stretched_outer,
        rows=dst[axis] if axis < last else 1,
        middle=middle,
        columns=dst[last],
        src_rows=src[axis] if axis < last else 1,
        src_middle=src_middle,
        src_columns=src[last],
    )


@formula
def window(lines: int, columns: int, all_columns: int, element_bytes: int) -> Runs:
    """Return the runs of some consecutive lines of the last axis, each cut to `columns`."""
    if columns == all_columns or lines == 1:
        return Runs(runs=1, elements=lines * columns, gap_elements=0, element_bytes=element_bytes)
    gap = all_columns - columns
    return Runs(runs=lines, elements=columns, gap_elements=gap, element_bytes=element_bytes)


@formula
def stored_runs(layout: Layout, rows: int, columns: int) -> Runs:
    return window(rows * layout.middle, columns, layout.columns, layout.element_bytes)


@formula
def loaded_runs(layout: Layout, rows: int, columns: int) -> Runs:
    lines = min(rows, layout.src_rows) * layout.src_middle
    src_columns = min(columns, layout.src_columns)
    return window(lines, src_columns, layout.src_columns, layout.element_bytes)


@formula
def padded_bytes(moved: Runs) -> int:
    return moved.runs * align_up_pow2(moved.elements * moved.element_bytes, BLOCK_BYTES)


@formula
def tile_bytes(layout: Layout, rows: int, columns: int) -> int:
    """Return the buffer space of one tile of the source and one of the destination."""
    src_bytes = padded_bytes(loaded_runs(layout, rows, columns))
    return src_bytes + padded_bytes(stored_runs(layout, rows, columns))


@formula
def tile_leaf(
    src: Sequence[int],
    dst: Sequence[int],
    axis: int,
    rows: int,
    columns: int,
    element_bytes: int,
    vf_head_cycles: int,
    prices: Sequence[int],
) -> BroadcastCost:
    """Return what the `broadcast` model gives for a tile, whose first axis is the split axis."""
    last = len(dst) - 1
    rank = len(dst) - axis
    shapes = NO_SHAPES
    axes = NO_AXES
    for i in range(axis, len(dst)):
        extent = columns if i == last else rows if i == axis else dst[i]
        src_extent = min(extent, src[i])
        shapes = outline_axis(shapes, src_extent, extent)
        axes = fold_axis(axes, extent, src_extent == extent, rank)

    register = register_for(element_bytes)
    result = cost_without_axes(shapes, register, False, vf_head_cycles, prices)
    if result.status != DEPENDS_ON_AXES:
        return result
    return cost_of_axes(axes, register, rank, vf_head_cycles, prices)
