"""The `tiled_broadcast` model's formula, which costs every core's tiles and returns the slowest."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.arithmetic import MAX_RATE, MIN_RATE, RATE_RULE, argmax, quotient
from tilewright.kernels.broadcast import limits
from tilewright.kernels.broadcast.shape import outline
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable
from tilewright.kernels.tiled_broadcast.schedule import (
    ByTail,
    Schedule,
    count_by_tail,
    deal_tiles,
    total,
)
from tilewright.kernels.tiled_broadcast.tiles import (
    UNIT_LAYOUT,
    Layout,
    layout_around,
    loaded_runs,
    stored_runs,
    tile_bytes,
    tile_leaf,
)
from tilewright.kernels.transfer import (
    RATES,
    TransferCosts,
    load_cycles,
    load_start_cycles,
    store_cycles,
)

BOTTLENECKS = ("mte2", "vector", "mte3")
"""The labels of `bottleneck`, which are also the fields of `Pipes`, in order."""
MAX_ELEMENTS = 2**48
MAX_CORES = 4096
MAX_UB_BYTES = 2**30
RATE_COUNT = len(RATES)

STATUSES = StatusTable()
BAD_COST = tuple(
    STATUSES.add(name, RATE_RULE if name in RATES else "must be from 0 to 1e30")
    for name in TransferCosts._fields
)
BAD_HEAD_CYCLES = STATUSES.add("vf_head_cycles", limits.STATUSES["vf_head_cycles"])
BAD_VECTOR_CORES = STATUSES.add("vector_cores", f"must be from 1 to {MAX_CORES:,}")
BAD_UB_BYTES = STATUSES.add("ub_bytes", "must be from 1 to 2^30")
BAD_DTYPE = STATUSES.add("dtype", limits.STATUSES["dtype"])
BAD_RANK = STATUSES.add("rank", limits.STATUSES["rank"])
BAD_SHAPE = STATUSES.add("shape", limits.STATUSES["shape"])
TOO_MANY_ELEMENTS = STATUSES.add("elements", "dst has more than 2^48 elements")
BAD_CORES = STATUSES.add("cores", "must be from 1 to vector_cores")
BAD_BUFFERS = STATUSES.add("buffers", "must be 1 or 2")
BAD_AXIS = STATUSES.add("axis", "must be from 0 to the rank minus 1")
BAD_TILE_COLUMNS = STATUSES.add("tile_columns", "must be from 1 to the last extent of dst")
BAD_TILE_ROWS = STATUSES.add(
    "tile_rows", "must be from 1 to the extent of the split axis, or be 1 if that is the last axis"
)
UB = STATUSES.add("ub", "the padded tiles do not fit in the unified buffer")
LEAF = STATUSES.add(
    "leaf", "a tile has an extent or a stride that Broadcast cannot hold in 16 bits"
)


class VectorCores(NamedTuple):
    vector_cores: int
    ub_bytes: int
    vf_head_cycles: int


class Tiling(NamedTuple):
    """A value for each search axis, in the order of the declaration."""

    cores: int
    buffers: int
    axis: int
    tile_columns: int
    tile_rows: int


class TileFit(NamedTuple):
    status: int
    ub_used: int


class Pipes(NamedTuple):
    """Some cycles for each pipe."""

    mte2_cycles: float
    vector_cycles: float
    mte3_cycles: float


class Leaves(NamedTuple):
    """What Broadcast does for each shape of tile."""

    status: int
    cycles: ByTail
    branch: int
    tail_branch: int


class TileCosts(NamedTuple):
    """The cycles of each pipe for each shape of tile, and before the first tile."""

    loads: ByTail
    leaves: Leaves
    stores: ByTail
    start_ups: Pipes


class CoreCost(NamedTuple):
    loads: int
    pipes: Pipes
    cycles: float


class TiledBroadcastCost(NamedTuple):
    """The outputs of the `tiled_broadcast` model."""

    status: int
    ub_used: int
    tiles: int
    used_cores: int
    tiles_per_core: int
    branch: int
    tail_branch: int
    busiest: CoreCost
    bottleneck: int
    """An index into BOTTLENECKS."""


NO_CYCLES = ByTail(0.0, 0.0, 0.0, 0.0)
IDLE_CORE = CoreCost(loads=0, pipes=Pipes(0.0, 0.0, 0.0), cycles=0.0)


@formula
def check_hardware(costs: TransferCosts, hardware: VectorCores) -> int:
    for i in range(len(costs)):
        if not (MIN_RATE if i < RATE_COUNT else 0.0) <= costs[i] <= MAX_RATE:
            return BAD_COST[i]
    if not 0 <= hardware.vf_head_cycles <= limits.MAX_PRICE:
        return BAD_HEAD_CYCLES
    if not 1 <= hardware.vector_cores <= MAX_CORES:
        return BAD_VECTOR_CORES
    return OK if 1 <= hardware.ub_bytes <= MAX_UB_BYTES else BAD_UB_BYTES


@formula
def check_problem(
    costs: TransferCosts,
    hardware: VectorCores,
    element_bytes: int,
    src: Sequence[int],
    dst: Sequence[int],
) -> int:
    """Return the status of the first value of the chip or the problem that is invalid, or OK."""
    status = check_hardware(costs, hardware)
    if status != OK:
        return status
    status = limits.check_query(element_bytes, src, dst, len(dst))
    if status != OK:
        return BAD_DTYPE if status == limits.BAD_DTYPE else BAD_RANK
    if not outline(src, dst).is_legal:
        return BAD_SHAPE
    elements = 1.0
    for i in range(len(dst)):
        elements *= dst[i]
    return OK if elements <= MAX_ELEMENTS else TOO_MANY_ELEMENTS


@formula
def split_layout(
    problem_status: int, src: Sequence[int], dst: Sequence[int], element_bytes: int, axis: int
) -> Layout:
    if problem_status != OK or not 0 <= axis < len(dst):
        return UNIT_LAYOUT
    return layout_around(src, dst, element_bytes, axis)


@formula
def check_tiling(hardware: VectorCores, rank: int, layout: Layout, tiling: Tiling) -> int:
    if not 1 <= tiling.cores <= hardware.vector_cores:
        return BAD_CORES
    if not 1 <= tiling.buffers <= 2:
        return BAD_BUFFERS
    if not 0 <= tiling.axis < rank:
        return BAD_AXIS
    if not 1 <= tiling.tile_columns <= layout.columns:
        return BAD_TILE_COLUMNS
    return OK if 1 <= tiling.tile_rows <= layout.rows else BAD_TILE_ROWS


@formula
def tile_fit(
    problem_status: int, hardware: VectorCores, dst: Sequence[int], layout: Layout, tiling: Tiling
) -> TileFit:
    """Check everything that does not need the leaves, and return the buffer space of the tiles."""
    status = problem_status
    if status == OK:
        status = check_tiling(hardware, len(dst), layout, tiling)
    if status != OK:
        return TileFit(status=status, ub_used=0)
    ub_used = tiling.buffers * tile_bytes(layout, tiling.tile_rows, tiling.tile_columns)
    return TileFit(status=OK if ub_used <= hardware.ub_bytes else UB, ub_used=ub_used)


@formula
def tile_schedule(fit: TileFit, layout: Layout, tiling: Tiling) -> Schedule:
    if fit.status != OK:
        return deal_tiles(UNIT_LAYOUT, 1, 1, 1)
    return deal_tiles(layout, tiling.tile_rows, tiling.tile_columns, tiling.cores)


@formula
def transfer_cycles(
    costs: TransferCosts, layout: Layout, rows: int, columns: int, cores: int, is_load: bool
) -> float:
    if is_load:
        return load_cycles(costs, loaded_runs(layout, rows, columns), cores)
    return store_cycles(costs, stored_runs(layout, rows, columns), cores)


@formula
def tile_transfers(
    costs: TransferCosts, layout: Layout, tiling: Tiling, schedule: Schedule, is_load: bool
) -> ByTail:
    """Return the cycles of loading the source of each shape of tile, or of storing the tile."""
    rows = tiling.tile_rows
    columns = tiling.tile_columns
    tail_rows = schedule.tail_rows
    tail_columns = schedule.tail_columns
    cores = schedule.used_cores
    return ByTail(
        full=transfer_cycles(costs, layout, rows, columns, cores, is_load),
        row_tail=transfer_cycles(costs, layout, tail_rows, columns, cores, is_load),
        column_tail=transfer_cycles(costs, layout, rows, tail_columns, cores, is_load),
        corner=transfer_cycles(costs, layout, tail_rows, tail_columns, cores, is_load),
    )


@formula
def tile_stores(
    costs: TransferCosts, fit: TileFit, layout: Layout, tiling: Tiling, schedule: Schedule
) -> ByTail:
    return tile_transfers(costs, layout, tiling, schedule, False) if fit.status == OK else NO_CYCLES


@formula
def tile_loads(
    costs: TransferCosts, fit: TileFit, layout: Layout, tiling: Tiling, schedule: Schedule
) -> ByTail:
    return tile_transfers(costs, layout, tiling, schedule, True) if fit.status == OK else NO_CYCLES


@formula
def tile_leaves(
    fit: TileFit,
    src: Sequence[int],
    dst: Sequence[int],
    element_bytes: int,
    vf_head_cycles: int,
    prices: Sequence[int],
    tiling: Tiling,
    schedule: Schedule,
) -> Leaves:
    """Return the cycles of the vector pipe for each shape of tile."""
    if fit.status != OK:
        return Leaves(status=fit.status, cycles=NO_CYCLES, branch=0, tail_branch=0)
    cycles = NO_CYCLES
    branch = tail_branch = 0
    # This loop follows the fields of ByTail, and shifts each cost in from the right.
    for shape in range(len(cycles)):
        rows = schedule.tail_rows if shape & 1 else tiling.tile_rows
        columns = schedule.tail_columns if shape & 2 else tiling.tile_columns
        leaf = tile_leaf(
            src, dst, tiling.axis, rows, columns, element_bytes, vf_head_cycles, prices
        )
        if leaf.status != OK:
            return Leaves(status=LEAF, cycles=NO_CYCLES, branch=0, tail_branch=0)
        cycles = ByTail(cycles.row_tail, cycles.column_tail, cycles.corner, float(leaf.cycles))
        branch = leaf.branch if shape == 0 else branch
        tail_branch = leaf.branch
    return Leaves(status=OK, cycles=cycles, branch=branch, tail_branch=tail_branch)


@formula
def start_up_cycles(costs: TransferCosts, layout: Layout, tile_columns: int) -> Pipes:
    src_columns = max(1, min(tile_columns, layout.src_columns))
    load_start = load_start_cycles(costs, src_columns * layout.element_bytes)
    return Pipes(mte2_cycles=load_start, vector_cycles=load_start, mte3_cycles=costs.store_start)


@formula
def rounded(cycles: float) -> float:
    """Round to 2^-24, so that tilings whose exact cycles are equal also tie as floats."""
    return cycles + 2.0**28 - 2.0**28


@formula
def with_start_ups(work: Pipes, start_ups: Pipes) -> Pipes:
    return Pipes(
        mte2_cycles=rounded(start_ups.mte2_cycles + work.mte2_cycles),
        vector_cycles=rounded(start_ups.vector_cycles + work.vector_cycles),
        mte3_cycles=rounded(start_ups.mte3_cycles + work.mte3_cycles),
    )


@formula
def core_cycles(work: Pipes, start_ups: Pipes, buffers: int) -> float:
    """Return a core's cycles. With two buffers its pipes overlap, and with one they take turns."""
    if buffers == 2:
        return max(with_start_ups(work, start_ups))
    return rounded(max(start_ups) + work.mte2_cycles + work.vector_cycles + work.mte3_cycles)


@formula
def core_cost(core: int, schedule: Schedule, tile: TileCosts, buffers: int) -> CoreCost:
    start = core * schedule.tiles_per_core
    stop = min(start + schedule.tiles_per_core, schedule.tiles)
    src_start = quotient(start, schedule.reuse)
    src_stop = quotient(stop - 1, schedule.reuse) + 1
    tiles = count_by_tail(schedule.order, start, stop)
    work = Pipes(
        mte2_cycles=total(count_by_tail(schedule.src_order, src_start, src_stop), tile.loads),
        vector_cycles=total(tiles, tile.leaves.cycles),
        mte3_cycles=total(tiles, tile.stores),
    )
    return CoreCost(
        loads=src_stop - src_start,
        pipes=with_start_ups(work, tile.start_ups),
        cycles=core_cycles(work, tile.start_ups, buffers),
    )


@formula
def tiled_broadcast(
    fit: TileFit, schedule: Schedule, tile: TileCosts, buffers: int
) -> TiledBroadcastCost:
    """Return the cost of a tensor under one tiling, which is that of its slowest core."""
    busiest = IDLE_CORE
    for core in range(schedule.used_cores):
        cost = core_cost(core, schedule, tile, buffers)
        if cost.cycles > busiest.cycles:
            busiest = cost
    return TiledBroadcastCost(
        status=tile.leaves.status,
        ub_used=fit.ub_used,
        tiles=schedule.tiles,
        used_cores=schedule.used_cores,
        tiles_per_core=schedule.tiles_per_core,
        branch=tile.leaves.branch,
        tail_branch=tile.leaves.tail_branch,
        busiest=busiest,
        bottleneck=argmax(busiest.pipes),
    )
