"""The default tilings of `tiled_broadcast`, its baseline, and the bounds that prune its search.

Large tiles are usually the better ones, so each field's values fall.
"""

from collections.abc import Sequence

from tilewright.kernels.arithmetic import LOWER_BOUND_MARGIN, align_up, cdiv, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK
from tilewright.kernels.steps import Steps, doublings
from tilewright.kernels.tiled_broadcast.cost import (
    MAX_CORES,
    MAX_UB_BYTES,
    Pipes,
    TileCosts,
    TileFit,
    Tiling,
    VectorCores,
    core_cost,
    core_cycles,
    split_layout,
)
from tilewright.kernels.tiled_broadcast.schedule import ByTail, Schedule, count_by_tail, total
from tilewright.kernels.tiled_broadcast.tiles import BLOCK_BYTES, Layout, window
from tilewright.kernels.transfer import TransferCosts, gap_bytes

MAX_ROW_VALUES = 128
MAX_COLUMN_VALUES = 32
DOUBLE_BUFFERS = 2


@formula
def tile_budget(hardware: VectorCores, buffers: int) -> int:
    """Return the bytes of one source tile and one destination tile, less room to pad two runs."""
    ub_bytes = max(0, min(hardware.ub_bytes, MAX_UB_BYTES))
    return max(0, quotient(ub_bytes, max(1, buffers)) - 2 * BLOCK_BYTES)


@formula
def widest_tile(layout: Layout, budget: int) -> int:
    """Return how many columns of one row fit in the budget, which is 0 if not even one does."""
    column_elements = layout.middle + layout.src_middle
    elements = quotient(budget, layout.element_bytes)
    if layout.src_columns == 1:
        column_elements = layout.middle
        elements = max(0, elements - layout.src_middle)
    widest = quotient(elements, column_elements)
    if widest >= layout.columns:
        return layout.columns
    block = quotient(BLOCK_BYTES, layout.element_bytes)
    return quotient(widest, block) * block


@formula
def tallest_tile(layout: Layout, columns: int, budget: int) -> int:
    """Return how many rows of this width fit in the budget, or 1 if none does."""
    columns = max(1, min(columns, layout.columns))
    row_bytes = layout.middle * line_bytes(layout, columns, layout.columns)
    src_row_bytes = layout.src_middle * line_bytes(layout, columns, layout.src_columns)
    if layout.src_rows == layout.rows:
        row_bytes += src_row_bytes
    else:
        budget = max(0, budget - src_row_bytes)
    return max(1, min(layout.rows, quotient(budget, row_bytes)))


@formula
def line_bytes(layout: Layout, columns: int, all_columns: int) -> int:
    """Return the buffer space of one line of the last axis, which is padded only if it is cut."""
    if columns >= all_columns:
        return all_columns * layout.element_bytes
    return align_up(columns * layout.element_bytes, BLOCK_BYTES)


@formula
def balanced_side(extent: int, longest: int, other_tiles: int, cores: int) -> int:
    """Return the shortest side that gives each core no more tiles than the longest side does."""
    cores = max(1, min(cores, MAX_CORES))
    tiles_per_core = cdiv(other_tiles * cdiv(extent, longest), cores)
    return cdiv(extent, quotient(tiles_per_core * cores, other_tiles))


@formula
def falling_through(value: int, step: int, size: int, longest: int) -> Steps:
    """Return the `size` smallest positive values that differ from `value` by whole steps.

    Enough halvings follow to reach 1 from any step, on an axis of `longest` elements.
    """
    lowest = (value - 1) % step + 1
    halvings = doublings(1, cdiv(min(longest, MAX_UB_BYTES), size)).size - 1
    return Steps(first=lowest + (size - 1) * step, step=-step, size=size + halvings)


# The values that a search tries for each tiling field.


@formula
def core_counts(vector_cores: int) -> Steps:
    """Offer every core. Those that would not shorten any core's range of tiles stay unused."""
    return Steps(first=vector_cores, step=1, size=1)


@formula
def buffer_counts() -> Steps:
    return Steps(first=DOUBLE_BUFFERS, step=-1, size=2)


@formula
def split_axes(dst: Sequence[int]) -> Steps:
    return Steps(first=0, step=1, size=max(1, len(dst) - 1))


@formula
def column_counts(
    problem_status: int,
    dst: Sequence[int],
    hardware: VectorCores,
    layout: Layout,
    cores: int,
    buffers: int,
) -> Steps:
    """Return evenly spaced widths. They include whole rows, unless those leave cores idle."""
    if problem_status != OK:
        return Steps(first=1, step=1, size=1)
    block = quotient(BLOCK_BYTES, layout.element_bytes)
    widest = max(1, widest_tile(layout, tile_budget(hardware, buffers)))
    rows = layout.kept_outer * layout.stretched_outer * layout.rows
    width = widest
    if widest < layout.columns or rows < cores:
        width = min(align_up(balanced_side(layout.columns, widest, rows, cores), block), widest)
    step = align_up(cdiv(widest, MAX_COLUMN_VALUES), block)
    longest = align_up(dst[len(dst) - 1], block)
    return falling_through(width, step, min(MAX_COLUMN_VALUES, quotient(longest, block)), longest)


@formula
def row_counts(
    problem_status: int,
    dst: Sequence[int],
    hardware: VectorCores,
    layout: Layout,
    cores: int,
    buffers: int,
    tile_columns: int,
) -> Steps:
    """Return every height that fits or, if those are too many, evenly spaced ones."""
    if problem_status != OK:
        return Steps(first=1, step=1, size=1)
    longest = 1
    for i in range(len(dst) - 1):
        longest = max(longest, dst[i])
    tallest = tallest_tile(layout, tile_columns, tile_budget(hardware, buffers))
    column_steps = cdiv(layout.columns, max(1, min(tile_columns, layout.columns)))
    other_tiles = layout.kept_outer * layout.stretched_outer * column_steps
    height = balanced_side(layout.rows, tallest, other_tiles, cores)
    return falling_through(
        height, cdiv(tallest, MAX_ROW_VALUES), min(longest, MAX_ROW_VALUES), longest
    )


@formula
def baseline(
    problem_status: int,
    hardware: VectorCores,
    src: Sequence[int],
    dst: Sequence[int],
    element_bytes: int,
) -> Tiling:
    """Return the widest double-buffered tile, as tall as fits and still spreads over the cores."""
    cores = hardware.vector_cores
    if problem_status != OK:
        return Tiling(cores=cores, buffers=DOUBLE_BUFFERS, axis=0, tile_columns=1, tile_rows=1)
    budget = tile_budget(hardware, DOUBLE_BUFFERS)
    axis = 0
    layout = split_layout(OK, src, dst, element_bytes, axis)
    while axis < len(dst) - 2 and (
        widest_tile(layout, budget) < layout.columns
        or layout.kept_outer * layout.stretched_outer * layout.rows < cores
    ):
        axis += 1
        layout = split_layout(OK, src, dst, element_bytes, axis)

    columns = max(1, widest_tile(layout, budget))
    row_steps = cdiv(cores, layout.kept_outer * layout.stretched_outer)
    rows = min(tallest_tile(layout, columns, budget), cdiv(layout.rows, row_steps))
    return Tiling(
        cores=cores, buffers=DOUBLE_BUFFERS, axis=axis, tile_columns=columns, tile_rows=rows
    )


# The tests by which a search skips candidates.


@formula
def refusal(problem_status: int) -> int:
    return problem_status


@formula
def is_too_wide(layout: Layout, tile_columns: int) -> bool:
    return not 1 <= tile_columns <= layout.columns


@formula
def does_not_fit(fit: TileFit) -> bool:
    return fit.status != OK


@formula
def footprint(fit: TileFit) -> int:
    return fit.ub_used


@formula
def least_for_width(
    costs: TransferCosts,
    problem_status: int,
    layout: Layout,
    start_ups: Pipes,
    cores: int,
    buffers: int,
    tile_columns: int,
) -> tuple[float, int]:
    """Bound the cycles by an even share of the stores, in which each cut line pays for its gap."""
    if problem_status != OK or cores < 1:
        return 0.0, 0
    lines = float(layout.kept_outer * layout.stretched_outer) * layout.rows * layout.middle
    all_bytes = lines * layout.columns * layout.element_bytes
    cycles = all_bytes / (costs.store_rate * cores + costs.store_shared_rate)
    gap = gap_bytes(costs, window(2, tile_columns, layout.columns, layout.element_bytes))
    runs = lines * cdiv(layout.columns, tile_columns)
    cycles += max(
        costs.transfer_head, runs / cores * min(costs.store_gap * gap, costs.transfer_head)
    )
    cycles *= LOWER_BOUND_MARGIN
    work = Pipes(mte2_cycles=costs.transfer_head, vector_cycles=0.0, mte3_cycles=cycles)
    return core_cycles(work, start_ups, buffers), 0


@formula
def first_cores_stores(
    fit: TileFit, schedule: Schedule, stores: ByTail, start_ups: Pipes, buffers: int
) -> tuple[float, int]:
    """Bound the cycles by the stores of the first core, which need no leaf."""
    cycles = total(count_by_tail(schedule.order, 0, schedule.tiles_per_core), stores)
    work = Pipes(mte2_cycles=0.0, vector_cycles=0.0, mte3_cycles=cycles)
    return core_cycles(work, start_ups, buffers), fit.ub_used


@formula
def first_core(
    fit: TileFit, schedule: Schedule, tile: TileCosts, buffers: int
) -> tuple[float, int]:
    """Bound the cycles by those of the first core, which is usually the slowest."""
    return core_cost(0, schedule, tile, buffers).cycles, fit.ub_used
