"""The `tpu_matmul` model: a tiled matmul on the matrix units (TIUs) of a Sophgo-style TPU.

Each tile of the output goes to one core, which loads its rows of A and columns of B from DRAM in
steps of `tile_k`. The cycles of a step are those of a product in `kernels/attention/tiles.py`.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import align_up, cdiv, quotient
from tilewright.kernels.attention.hardware import TIU_FILL_CYCLES, Tpu, total_time
from tilewright.kernels.attention.statuses import HARDWARE_STATUSES
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.problem import ACCUMULATOR_BYTES, is_size
from tilewright.kernels.status import OK, StatusTable
from tilewright.kernels.steps import Steps, doublings

BOTTLENECKS = ("tiu", "dram")
TIU, DRAM = range(len(BOTTLENECKS))
OPERAND_BUFFERS = 2
MAX_TILE = 2**16
MAX_SEARCHED_SIDE = 4096

STATUSES = StatusTable(HARDWARE_STATUSES)
BAD_SIZE = tuple(
    STATUSES.add(name, "must be from 1 to 2^31 - 1") for name in ("m", "n", "k", "batch")
)
BAD_OUT_BYTES = STATUSES.add("out_bytes", "must be 1, 2 or 4")
BAD_SIDE = tuple(
    STATUSES.add(name, f"must be from 1 to {MAX_TILE:,}") for name in ("tile_m", "tile_n", "tile_k")
)
SRAM = STATUSES.add(
    "sram", "the tile's buffers do not fit in local memory; the costs are still given"
)


class MatmulSizes(NamedTuple):
    m: int
    n: int
    k: int
    batch: int


class MatmulTile(NamedTuple):
    tile_m: int
    tile_n: int
    tile_k: int


class TpuMatmulCost(NamedTuple):
    """The outputs of the `tpu_matmul` model."""

    status: int
    sram_bytes: int
    sram_budget: int
    used_cores: int
    tiu_cycles: float
    dram_bytes: float
    compute_us: float
    dram_us: float
    time_us: float
    bottleneck: int
    """An index into BOTTLENECKS."""
    padding_waste: float


@formula
def invalid_result(status: int) -> TpuMatmulCost:
    """Return the result of a row that has a status and no costs."""
    return TpuMatmulCost(
        status=status,
        sram_bytes=0,
        sram_budget=0,
        used_cores=0,
        tiu_cycles=0.0,
        dram_bytes=0.0,
        compute_us=0.0,
        dram_us=0.0,
        time_us=0.0,
        bottleneck=TIU,
        padding_waste=0.0,
    )


@formula
def check_values(tpu: Tpu, sizes: MatmulSizes, out_bytes: int, tile: MatmulTile) -> int:
    """Return the status of the first value that is out of its range, or OK."""
    if tpu.status != OK:
        return tpu.status
    for i in range(len(sizes)):
        if not is_size(sizes[i]):
            return BAD_SIZE[i]
    if out_bytes != 1 and out_bytes != 2 and out_bytes != 4:
        return BAD_OUT_BYTES
    for i in range(len(tile)):
        if not 1 <= tile[i] <= MAX_TILE:
            return BAD_SIDE[i]
    return OK


@formula
def buffer_bytes(tpu: Tpu, tile: MatmulTile) -> int:
    """Return the local memory of two tiles of each operand and one of accumulators.

    Each buffer is padded to a multiple of `lanes` rows, and each row to `align_bytes`.
    """
    rows = align_up(tile.tile_m, tpu.lanes)
    operand_rows = rows + align_up(tile.tile_n, tpu.lanes)
    operand_bytes = operand_rows * align_up(tile.tile_k * tpu.in_bytes, tpu.align_bytes)
    accumulator_bytes = rows * align_up(tile.tile_n * ACCUMULATOR_BYTES, tpu.align_bytes)
    return OPERAND_BUFFERS * operand_bytes + accumulator_bytes


@formula
def unit_groups(length: int, side: int, unit: int) -> float:
    """Cut an axis into tiles of `side`, and return the sum of their `cdiv(true size, unit)`."""
    full_tiles = quotient(length, side)
    return float(full_tiles * cdiv(side, unit) + cdiv(length - full_tiles * side, unit))


@formula
def product_cycles(tpu: Tpu, m: int, n: int, k: int, tile: MatmulTile) -> tuple[float, float]:
    """Return the cycles in which all steps of a product multiply, and those that fill the TIU."""
    multiplying = (
        unit_groups(m, tile.tile_m, tpu.lanes)
        * unit_groups(n, tile.tile_n, tpu.cube_n)
        * unit_groups(k, tile.tile_k, tpu.cube_depth)
    )
    steps = float(cdiv(m, tile.tile_m)) * cdiv(n, tile.tile_n) * cdiv(k, tile.tile_k)
    return multiplying, TIU_FILL_CYCLES * steps


@formula
def tpu_matmul(tpu: Tpu, sizes: MatmulSizes, out_bytes: int, tile: MatmulTile) -> TpuMatmulCost:
    """Return the cost of a problem under one tile, even if it does not fit in local memory."""
    status = check_values(tpu, sizes, out_bytes, tile)
    if status != OK:
        return invalid_result(status)
    m, n, k, batch = sizes
    row_tiles = cdiv(m, tile.tile_m)
    column_tiles = cdiv(n, tile.tile_n)

    # The busiest core's tiles cost the mean of all tiles, but never less than the largest one.
    tiles = float(batch) * row_tiles * column_tiles
    rounds = -(-tiles // tpu.cores)
    multiplying, filling = product_cycles(tpu, m, n, k, tile)
    mean_tile_cycles = (multiplying + filling) / row_tiles / column_tiles
    largest = product_cycles(tpu, min(m, tile.tile_m), min(n, tile.tile_n), k, tile)
    cycles = max(rounds * mean_tile_cycles, largest[0] + largest[1])

    operand_elements = (float(m) * column_tiles + float(n) * row_tiles) * k
    dram_bytes = batch * (operand_elements * tpu.in_bytes + float(m) * n * out_bytes)
    compute_us = cycles / tpu.tiu_frequency_ghz / 1e3
    dram_us = dram_bytes / tpu.reached_dram_gb_per_s / 1e3
    sram_bytes = buffer_bytes(tpu, tile)
    issued_macs = multiplying * tpu.lanes * tpu.cube_n * tpu.cube_depth
    return TpuMatmulCost(
        status=OK if sram_bytes <= tpu.sram_budget else SRAM,
        sram_bytes=sram_bytes,
        sram_budget=tpu.sram_budget,
        used_cores=int(min(tiles, float(tpu.cores))),
        tiu_cycles=cycles,
        dram_bytes=dram_bytes,
        compute_us=compute_us,
        dram_us=dram_us,
        time_us=total_time(tpu, compute_us, dram_us),
        bottleneck=DRAM if dram_us > compute_us else TIU,
        padding_waste=1 - float(m) * n * k / issued_macs,
    )


# The values that a search tries for each tiling field.


@formula
def sides(unit: int, length: int) -> Steps:
    """Return the unit times each power of two, up to the first that covers the length."""
    return doublings(unit, min(2 * min(length, MAX_SEARCHED_SIDE) - 1, MAX_SEARCHED_SIDE))


@formula
def tile_ms(tpu: Tpu, m: int) -> Steps:
    return sides(tpu.lanes, max(m, 1))


@formula
def tile_ns(tpu: Tpu, n: int) -> Steps:
    return sides(tpu.cube_n, max(n, 1))


@formula
def tile_ks(tpu: Tpu, k: int) -> Steps:
    return sides(tpu.cube_depth, max(k, 1))


@formula
def baseline() -> MatmulTile:
    """Return the fixed tile against which gains are given."""
    return MatmulTile(tile_m=128, tile_n=128, tile_k=256)
