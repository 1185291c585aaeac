"""The `attention` model's formula: the cost of one problem under one tile."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import Number, any_overflows, cdiv, microseconds, to_float
from tilewright.kernels.attention import statuses
from tilewright.kernels.attention.analytic import AnalyticCost, analytic_cost, padded_dram_bytes
from tilewright.kernels.attention.causal import causal_work
from tilewright.kernels.attention.hardware import SCORE_BYTES, TIU_FILL_CYCLES, total_time
from tilewright.kernels.attention.problem import MAX_SIZE, AttentionProblem
from tilewright.kernels.attention.tiles import (
    KeyTiles,
    RowTiles,
    TileWork,
    buffer_bytes,
    clamp_side,
    cut_keys,
    cut_rows,
    dram_bytes,
    full_tile_work,
    tile_work,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import vector_us
from tilewright.kernels.status import OK

BOTTLENECKS = ("qk", "softmax", "pv", "dram")
QK, SOFTMAX, PV, DRAM = range(len(BOTTLENECKS))


class StepTimes(NamedTuple):
    """The times of one core's three steps, their sum, and the time of the chip's DRAM traffic."""

    qk_us: float
    softmax_us: float
    pv_us: float
    compute_us: float
    dram_us: float


class AttentionCost(NamedTuple):
    """The outputs of the `attention` model. Those that start with `tile_` are of one full tile."""

    status: int
    rows_per_core: int
    q_tiles: int
    k_tiles: int
    sram_bytes: int
    sram_budget: int
    fits: bool
    tile_qk_cycles: int
    tile_pv_cycles: int
    tile_vec_theo: int
    tile_softmax_us: float
    tile_us: float
    qk_cycles: int
    pv_cycles: int
    vec_theo: int
    lmem_bytes: int
    times: StepTimes
    dram_bytes: int
    total_us: float
    bottleneck: int
    """An index into BOTTLENECKS."""
    padding_waste: float
    analytic: AnalyticCost


@formula
def step_times(problem: AttentionProblem, work: TileWork) -> StepTimes:
    """Convert a core's work to times.

    The three steps run in series, and so do softmax's arithmetic and its LMEM traffic.
    """
    chip = problem.chip
    qk_us = microseconds(work.qk_cycles, chip.tiu_frequency_ghz)
    pv_us = microseconds(work.pv_cycles, chip.tiu_frequency_ghz)
    vec_us = vector_us(work.vec_theo, chip.eu_per_core, chip.frequency_ghz, SCORE_BYTES)
    softmax_us = vec_us + microseconds(work.lmem_bytes, chip.lmem_gb_per_s)
    dram_us = microseconds(dram_bytes(1, problem, work.kv_bytes), chip.reached_dram_gb_per_s)
    return StepTimes(
        qk_us=qk_us,
        softmax_us=softmax_us,
        pv_us=pv_us,
        compute_us=qk_us + softmax_us + pv_us,
        dram_us=dram_us,
    )


@formula
def tiled_counts(
    one: Number, problem: AttentionProblem, rows: RowTiles, keys: KeyTiles, tile_q: int, tile_k: int
) -> tuple[Number, ...]:
    """Return every count that depends on the tile and could overflow."""
    chip = problem.chip
    head_rows = cut_rows(chip, problem.q_len, min(tile_q, rows.rows)) if problem.causal else rows
    core = tile_work(one, problem, rows, keys)
    head = tile_work(one, problem, head_rows, keys)
    tile = full_tile_work(one, problem, tile_q, tile_k)
    return (
        core.qk_cycles,
        core.pv_cycles,
        core.vec_theo,
        core.lmem_bytes,
        head.qk_cycles,
        head.pv_cycles,
        head.vec_theo,
        head.lmem_bytes,
        head.kv_bytes,
        tile.qk_cycles,
        tile.pv_cycles,
        tile.vec_theo,
        tile.lmem_bytes,
        dram_bytes(one, problem, core.kv_bytes),
        buffer_bytes(one, problem, tile_q, tile_k),
        padded_dram_bytes(one, chip, problem.sizes, tile_q, tile_k),
    )


@formula
def check_tile(
    problem: AttentionProblem, rows: RowTiles, keys: KeyTiles, sram: int, tile_q: int, tile_k: int
) -> int:
    """Return the status of the first rule that the problem or the tile breaks, or OK."""
    if problem.status != OK:
        return problem.status
    if tile_q < 1:
        return statuses.BAD_TILE_Q
    if tile_k < 1:
        return statuses.BAD_TILE_K

    # The exact overflow check is slow, so it runs only if a cheap bound cannot rule overflow out.
    max_rows = to_float(rows.rows + clamp_side(tile_q))
    max_keys = to_float(keys.keys + clamp_side(tile_k))
    if problem.max_count_per_score * max_rows * max_keys > MAX_SIZE:
        if max(tile_q, tile_k) > MAX_SIZE:
            return statuses.OVERFLOW
        counts = tiled_counts(1, problem, rows, keys, tile_q, tile_k)
        estimates = tiled_counts(1.0, problem, rows, keys, tile_q, tile_k)
        if any_overflows(counts, estimates):
            return statuses.OVERFLOW

    return OK if sram <= problem.chip.sram_budget else statuses.SRAM


@formula
def bottleneck(times: StepTimes) -> int:
    """Return DRAM if it takes longer than the three steps, or else the first longest step."""
    if times.dram_us > times.compute_us:
        return DRAM
    if times.qk_us >= max(times.softmax_us, times.pv_us):
        return QK
    return SOFTMAX if times.softmax_us >= times.pv_us else PV


@formula
def padding_waste(
    problem: AttentionProblem, rows: RowTiles, keys: KeyTiles, dense_work: TileWork
) -> float:
    """Return the share of the matrix unit's multiply-adds that fall on padding, with no mask."""
    chip = problem.chip
    sizes = problem.sizes
    fill_cycles = TIU_FILL_CYCLES * rows.tiles * keys.tiles
    qk_cycles = to_float(dense_work.qk_cycles - fill_cycles)
    pv_cycles = to_float(dense_work.pv_cycles - fill_cycles)
    issued_macs = (qk_cycles + pv_cycles) * to_float(chip.lanes * chip.cube_n * chip.cube_depth)
    useful_macs = to_float(sizes.rows * sizes.kv_len * (sizes.qk_dim + sizes.v_dim))
    return 1 - useful_macs / issued_macs


@formula
def attention(
    problem: AttentionProblem, rows: RowTiles, sram: int, tile_q: int, tile_k: int
) -> AttentionCost:
    """Return the cost of a problem under one tile, even if the tile does not fit in local memory.

    `rows` and `sram` are the results of `core_rows` and `sram` in `tiles.py` for this tile.
    """
    chip = problem.chip
    sizes = problem.sizes
    height = clamp_side(tile_q)
    width = clamp_side(tile_k)
    keys = cut_keys(chip, sizes.kv_len, width)
    status = check_tile(problem, rows, keys, sram, tile_q, tile_k)

    dense_work = tile_work(1, problem, rows, keys)
    work = dense_work
    if problem.causal and status != statuses.OVERFLOW:
        work = causal_work(problem, dense_work, keys, height, width)
    times = step_times(problem, work)

    full_tile = full_tile_work(1, problem, height, width)
    full_tile_times = step_times(problem, full_tile)
    return AttentionCost(
        status=status,
        rows_per_core=sizes.rows,
        q_tiles=cdiv(sizes.rows, height),
        k_tiles=keys.tiles,
        sram_bytes=sram,
        sram_budget=chip.sram_budget,
        fits=status == OK,
        tile_qk_cycles=full_tile.qk_cycles,
        tile_pv_cycles=full_tile.pv_cycles,
        tile_vec_theo=full_tile.vec_theo,
        tile_softmax_us=full_tile_times.softmax_us,
        tile_us=full_tile_times.compute_us,
        qk_cycles=work.qk_cycles,
        pv_cycles=work.pv_cycles,
        vec_theo=work.vec_theo,
        lmem_bytes=work.lmem_bytes,
        times=times,
        dram_bytes=dram_bytes(1, problem, work.kv_bytes),
        total_us=total_time(chip, times.compute_us, times.dram_us),
        bottleneck=bottleneck(times),
        padding_waste=padding_waste(problem, rows, keys, dense_work),
        analytic=analytic_cost(chip, sizes, problem.zigzag, height, width),
    )
