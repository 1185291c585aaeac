"""The order of the tiles, and the sum of a cost over any range of them.

The loops over the kept axes enclose those over the stretched axes. Tiles that share a tile of the
source are therefore consecutive, and a core loads that source once for all of them. Each core takes
a range of consecutive tiles.

The last tile along the rows, and along the columns, is a *tail*. It may be smaller than the rest.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import cdiv, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.tiled_broadcast.tiles import Layout


class Loop(NamedTuple):
    """A loop over the tiles along one axis."""

    steps: int
    stride: int
    """The tiles within each step, which is the product of the inner loops' steps."""


class TileOrder(NamedTuple):
    rows: Loop
    columns: Loop


class Schedule(NamedTuple):
    """How a tensor's tiles are ordered and dealt."""

    tiles: int
    tiles_per_core: int
    used_cores: int
    reuse: int
    """The consecutive tiles that share one tile of the source."""
    order: TileOrder
    src_order: TileOrder
    tail_rows: int
    tail_columns: int


class ByTail(NamedTuple):
    """A cost for each of the four shapes that a tile can have."""

    full: float
    row_tail: float
    column_tail: float
    corner: float


NO_LOOP = Loop(steps=1, stride=1)


@formula
def deal_tiles(layout: Layout, rows: int, columns: int, cores: int) -> Schedule:
    """Return the schedule of a valid tiling."""
    row_steps = cdiv(layout.rows, rows)
    column_steps = cdiv(layout.columns, columns)
    are_rows_kept = layout.src_rows == layout.rows
    are_columns_kept = layout.src_columns == layout.columns

    kept_column_steps = column_steps if are_columns_kept else 1
    stretched_column_steps = 1 if are_columns_kept else column_steps
    reuse = layout.stretched_outer * (1 if are_rows_kept else row_steps) * stretched_column_steps
    row_stride = kept_column_steps * reuse if are_rows_kept else stretched_column_steps
    tiles = layout.kept_outer * layout.stretched_outer * row_steps * column_steps
    tiles_per_core = cdiv(tiles, cores)
    return Schedule(
        tiles=tiles,
        tiles_per_core=tiles_per_core,
        used_cores=cdiv(tiles, tiles_per_core),
        reuse=reuse,
        order=TileOrder(
            rows=Loop(steps=row_steps, stride=row_stride),
            columns=Loop(steps=column_steps, stride=reuse if are_columns_kept else 1),
        ),
        src_order=TileOrder(
            rows=Loop(steps=row_steps, stride=kept_column_steps) if are_rows_kept else NO_LOOP,
            columns=Loop(steps=kept_column_steps, stride=1),
        ),
        tail_rows=layout.rows - (row_steps - 1) * rows,
        tail_columns=layout.columns - (column_steps - 1) * columns,
    )


@formula
def tails_among(tiles: int, loop: Loop) -> int:
    """Return how many of the first `tiles` lie in the last step of a loop."""
    if loop.steps == 1:
        return tiles
    period = loop.steps * loop.stride
    passes = quotient(tiles, period)
    return passes * loop.stride + max(0, tiles - passes * period - (period - loop.stride))


@formula
def corners_among(tiles: int, order: TileOrder) -> int:
    """Return how many of the first `tiles` lie in the last step of both loops.

    Each step of the outer loop starts the inner one anew, so its tails form a sequence in turn.
    """
    if order.rows.stride >= order.columns.stride:
        return tails_among(tails_among(tiles, order.rows), order.columns)
    return tails_among(tails_among(tiles, order.columns), order.rows)


@formula
def count_by_tail(order: TileOrder, start: int, stop: int) -> ByTail:
    """Return how many of the tiles from `start` up to `stop` have each shape."""
    corners = corners_among(stop, order) - corners_among(start, order)
    row_tails = tails_among(stop, order.rows) - tails_among(start, order.rows) - corners
    column_tails = tails_among(stop, order.columns) - tails_among(start, order.columns) - corners
    return ByTail(
        full=float(stop - start - row_tails - column_tails - corners),
        row_tail=float(row_tails),
        column_tail=float(column_tails),
        corner=float(corners),
    )


@formula
def total(counts: ByTail, costs: ByTail) -> float:
    edges = counts.row_tail * costs.row_tail + counts.column_tail * costs.column_tail
    return counts.full * costs.full + edges + counts.corner * costs.corner
