"""The cost of one problem under one tile."""

from typing import Any, NamedTuple

from tilewright.kernels.arithmetic import OK, Number, any_overflows, microseconds, pieces, real
from tilewright.kernels.attention.analytic import analytic, padded_traffic
from tilewright.kernels.attention.causal import unmasked
from tilewright.kernels.attention.hardware import (
    OVERFLOW,
    SCORE_BYTES,
    SRAM,
    TILING,
    overlapped,
)
from tilewright.kernels.attention.problem import MAX_SIZE, Problem
from tilewright.kernels.attention.tiles import (
    TIU_FILL_CYCLES,
    Keys,
    Rows,
    Work,
    buffer_bytes,
    cut_keys,
    cut_rows,
    dram_traffic,
    one_tile,
    safe,
    work,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import vector_us

BOTTLENECKS = ("qk", "softmax", "pv", "dram")


class Times(NamedTuple):
    qk_us: float
    softmax_us: float
    pv_us: float
    compute_us: float
    dram_us: float


@formula
def times(problem: Problem, counts: Work) -> Times:
    """The three steps run in series, and so do softmax's arithmetic and its LMEM traffic."""
    chip = problem.chip
    qk_us = microseconds(counts.qk_cycles, chip.tiu_frequency_ghz)
    pv_us = microseconds(counts.pv_cycles, chip.tiu_frequency_ghz)
    vec_us = vector_us(counts.vec_theo, chip.eu_per_core, chip.frequency_ghz, SCORE_BYTES)
    softmax_us = vec_us + microseconds(counts.lmem_bytes, chip.lmem_gb_per_s)
    dram_us = microseconds(dram_traffic(1, problem, counts.kv_bytes), chip.reached_dram_gb_per_s)
    return Times(qk_us, softmax_us, pv_us, qk_us + softmax_us + pv_us, dram_us)


@formula
def every_count(
    one: Number, problem: Problem, rows: Rows, keys: Keys, tile_q: int, tile_k: int
) -> tuple[Number, ...]:
    chip = problem.chip
    head_rows = cut_rows(chip, problem.q_len, min(tile_q, rows.rows)) if problem.causal else rows
    core: Work = work(one, problem, rows, keys)
    head: Work = work(one, problem, head_rows, keys)
    tile: Work = one_tile(one, problem, tile_q, tile_k)
    return (
        *(core.qk_cycles, core.pv_cycles, core.vec_theo, core.lmem_bytes),
        *(head.qk_cycles, head.pv_cycles, head.vec_theo, head.lmem_bytes, head.kv_bytes),
        *(tile.qk_cycles, tile.pv_cycles, tile.vec_theo, tile.lmem_bytes),
        dram_traffic(one, problem, core.kv_bytes),
        buffer_bytes(one, problem, tile_q, tile_k),
        padded_traffic(one, chip, problem.sizes, tile_q, tile_k),
    )


@formula
def check(problem: Problem, rows: Rows, keys: Keys, sram: int, tile_q: int, tile_k: int) -> int:
    if problem.status != OK:
        return problem.status
    if tile_q < 1 or tile_k < 1:
        return TILING if tile_q < 1 else TILING + 1
    reach = problem.weight * real(rows.rows + safe(tile_q)) * real(keys.keys + safe(tile_k))
    if reach > MAX_SIZE and (
        max(tile_q, tile_k) > MAX_SIZE
        or any_overflows(
            every_count(1, problem, rows, keys, tile_q, tile_k),
            every_count(1.0, problem, rows, keys, tile_q, tile_k),
        )
    ):
        return OVERFLOW
    return OK if sram <= problem.chip.sram_budget else SRAM


@formula
def bottleneck(spent: Times) -> int:
    if spent.dram_us > spent.compute_us:
        return 3
    if spent.qk_us >= max(spent.softmax_us, spent.pv_us):
        return 0
    return 1 if spent.softmax_us >= spent.pv_us else 2


@formula
def padding_waste(problem: Problem, rows: Rows, keys: Keys, unmasked_work: Work) -> float:
    """The share of the matrix unit's multiply-adds that fall on padding."""
    chip, sizes = problem.chip, problem.sizes
    fill = TIU_FILL_CYCLES * rows.tiles * keys.tiles
    cycles = real(unmasked_work.qk_cycles - fill) + real(unmasked_work.pv_cycles - fill)
    issued = cycles * real(chip.lanes * chip.cube_n * chip.cube_depth)
    return 1 - real(sizes.rows * sizes.kv_len * (sizes.qk_dim + sizes.v_dim)) / issued


@formula
def attention(problem: Problem, rows: Rows, sram: int, tile_q: int, tile_k: int) -> tuple[Any, ...]:
    """The status and the outputs. A tile that does not fit still has its costs."""
    chip, sizes = problem.chip, problem.sizes
    height, width = safe(tile_q), safe(tile_k)
    keys = cut_keys(chip, sizes.kv_len, width)
    status = check(problem, rows, keys, sram, tile_q, tile_k)
    core = whole = work(1, problem, rows, keys)
    if problem.causal and status != OVERFLOW:
        core = unmasked(problem, whole, keys, height, width)
    spent = times(problem, core)
    tile = one_tile(1, problem, height, width)
    tile_spent = times(problem, tile)
    return (
        *(status, sizes.rows, pieces(sizes.rows, height), keys.tiles),
        *(sram, chip.sram_budget, status == OK),
        *(tile.qk_cycles, tile.pv_cycles, tile.vec_theo),
        *(tile_spent.softmax_us, tile_spent.compute_us),
        *(core.qk_cycles, core.pv_cycles, core.vec_theo, core.lmem_bytes),
        *(spent.qk_us, spent.softmax_us, spent.pv_us, spent.compute_us),
        *(dram_traffic(1, problem, core.kv_bytes), spent.dram_us),
        overlapped(chip, spent.compute_us, spent.dram_us),
        *(bottleneck(spent), padding_waste(problem, rows, keys, whole)),
        *analytic(chip, sizes, problem.zigzag, height, width)[:],
    )
