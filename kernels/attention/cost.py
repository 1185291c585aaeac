"""The cost of one problem under one tile."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import Number, any_overflows, microseconds, pieces, real
from tilewright.kernels.attention import statuses
from tilewright.kernels.attention.analytic import Analytic, analytic, padded_traffic
from tilewright.kernels.attention.causal import unmasked
from tilewright.kernels.attention.hardware import SCORE_BYTES, overlapped
from tilewright.kernels.attention.problem import MAX_SIZE, AttentionProblem
from tilewright.kernels.attention.tiles import (
    TIU_FILL_CYCLES,
    Keys,
    RowTiles,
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
from tilewright.kernels.status import OK

BOTTLENECKS = ("qk", "softmax", "pv", "dram")
QK, SOFTMAX, PV, DRAM = range(len(BOTTLENECKS))


class Times(NamedTuple):
    qk_us: float
    softmax_us: float
    pv_us: float
    compute_us: float
    dram_us: float


class AttentionCost(NamedTuple):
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
    times: Times
    dram_bytes: int
    total_us: float
    bottleneck: int
    padding_waste: float
    analytic: Analytic


@formula
def times(problem: AttentionProblem, counts: Work) -> Times:
    """The three steps run in series, and so do softmax's arithmetic and its LMEM traffic."""
    chip = problem.chip
    qk_us = microseconds(counts.qk_cycles, chip.tiu_frequency_ghz)
    pv_us = microseconds(counts.pv_cycles, chip.tiu_frequency_ghz)
    vec_us = vector_us(counts.vec_theo, chip.eu_per_core, chip.frequency_ghz, SCORE_BYTES)
    softmax_us = vec_us + microseconds(counts.lmem_bytes, chip.lmem_gb_per_s)
    dram_us = microseconds(dram_traffic(1, problem, counts.kv_bytes), chip.reached_dram_gb_per_s)
    return Times(
        qk_us=qk_us,
        softmax_us=softmax_us,
        pv_us=pv_us,
        compute_us=qk_us + softmax_us + pv_us,
        dram_us=dram_us,
    )


@formula
def every_count(
    one: Number, problem: AttentionProblem, rows: RowTiles, keys: Keys, tile_q: int, tile_k: int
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
def check(
    problem: AttentionProblem, rows: RowTiles, keys: Keys, sram: int, tile_q: int, tile_k: int
) -> int:
    if problem.status != OK:
        return problem.status
    if tile_q < 1:
        return statuses.BAD_TILE_Q
    if tile_k < 1:
        return statuses.BAD_TILE_K
    reach = problem.weight * real(rows.rows + safe(tile_q)) * real(keys.keys + safe(tile_k))
    if reach > MAX_SIZE and (
        max(tile_q, tile_k) > MAX_SIZE
        or any_overflows(
            every_count(1, problem, rows, keys, tile_q, tile_k),
            every_count(1.0, problem, rows, keys, tile_q, tile_k),
        )
    ):
        return statuses.OVERFLOW
    return OK if sram <= problem.chip.sram_budget else statuses.SRAM


@formula
def bottleneck(spent: Times) -> int:
    if spent.dram_us > spent.compute_us:
        return DRAM
    if spent.qk_us >= max(spent.softmax_us, spent.pv_us):
        return QK
    return SOFTMAX if spent.softmax_us >= spent.pv_us else PV


@formula
def padding_waste(
    problem: AttentionProblem, rows: RowTiles, keys: Keys, unmasked_work: Work
) -> float:
    """The share of the matrix unit's multiply-adds that fall on padding."""
    chip, sizes = problem.chip, problem.sizes
    fill = TIU_FILL_CYCLES * rows.tiles * keys.tiles
    cycles = real(unmasked_work.qk_cycles - fill) + real(unmasked_work.pv_cycles - fill)
    issued = cycles * real(chip.lanes * chip.cube_n * chip.cube_depth)
    return 1 - real(sizes.rows * sizes.kv_len * (sizes.qk_dim + sizes.v_dim)) / issued


@formula
def attention(
    problem: AttentionProblem, rows: RowTiles, sram: int, tile_q: int, tile_k: int
) -> AttentionCost:
    """A tile that does not fit still has its costs."""
    chip, sizes = problem.chip, problem.sizes
    height, width = safe(tile_q), safe(tile_k)
    keys = cut_keys(chip, sizes.kv_len, width)
    status = check(problem, rows, keys, sram, tile_q, tile_k)
    core = whole = work(1, problem, rows, keys)
    if problem.causal and status != statuses.OVERFLOW:
        core = unmasked(problem, whole, keys, height, width)
    spent = times(problem, core)
    tile = one_tile(1, problem, height, width)
    tile_spent = times(problem, tile)
    fits = status == OK
    return AttentionCost(
        status=status,
        rows_per_core=sizes.rows,
        q_tiles=pieces(sizes.rows, height),
        k_tiles=keys.tiles,
        sram_bytes=sram,
        sram_budget=chip.sram_budget,
        fits=fits,
        tile_qk_cycles=tile.qk_cycles,
        tile_pv_cycles=tile.pv_cycles,
        tile_vec_theo=tile.vec_theo,
        tile_softmax_us=tile_spent.softmax_us,
        tile_us=tile_spent.compute_us,
        qk_cycles=core.qk_cycles,
        pv_cycles=core.pv_cycles,
        vec_theo=core.vec_theo,
        lmem_bytes=core.lmem_bytes,
        times=spent,
        dram_bytes=dram_traffic(1, problem, core.kv_bytes),
        total_us=overlapped(chip, spent.compute_us, spent.dram_us),
        bottleneck=bottleneck(spent),
        padding_waste=padding_waste(problem, rows, keys, whole),
        analytic=analytic(chip, sizes, problem.zigzag, height, width),
    )
