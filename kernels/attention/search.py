"""Attention's default tiles, what a search may skip among them, and the baseline's pick."""

import math
from typing import Any, NamedTuple

from tilewright.kernels.arithmetic import JUST_UNDER_1, MOST_SCREENED, overflows, padded
from tilewright.kernels.attention.analytic import analytic
from tilewright.kernels.attention.causal import least_unmasked, unmasked
from tilewright.kernels.attention.cost import times
from tilewright.kernels.attention.hardware import overlapped
from tilewright.kernels.attention.problem import AttentionProblem
from tilewright.kernels.attention.tiles import (
    RowTiles,
    buffer_bytes,
    cut_keys,
    key_tiles,
    safe,
    sram,
    work,
)
from tilewright.kernels.jit import approximate, formula
from tilewright.kernels.steps import Steps, multiples


@formula
def refusal(problem: AttentionProblem) -> int:
    return problem.status


@formula
def tile_qs(problem: AttentionProblem) -> Steps:
    unit = problem.chip.cube_m
    return multiples(unit, padded(problem.sizes.rows, unit))


@formula
def tile_ks(problem: AttentionProblem) -> Steps:
    unit = max(problem.chip.cube_n, problem.chip.cube_k)
    return multiples(unit, padded(problem.sizes.kv_len, unit))


@formula
def too_tall(problem: AttentionProblem, tile_q: int) -> bool:
    return sram(problem, tile_q, 1) > problem.chip.sram_budget


@formula
def too_large(problem: AttentionProblem, sram: int) -> bool:
    return sram > problem.chip.sram_budget


class Least(NamedTuple):
    """What any `tile_k` costs at least, for some row tiles."""

    compute_us: float
    """With all keys in one tile."""
    each_further_tile_us: float
    dram_us: float


@formula
def least(problem: AttentionProblem, rows: RowTiles, tile_q: int) -> Least:
    """Cutting the keys only adds padding, pipeline fills and softmax's steps for each row."""
    if problem.causal:
        spent = times(problem, least_unmasked(problem, rows, safe(tile_q)))
        return Least(compute_us=spent.compute_us, each_further_tile_us=0.0, dram_us=spent.dram_us)
    all_keys = key_tiles(problem.chip, 1, problem.sizes.kv_len, 0, 0)
    uncut = times(problem, work(1, problem, rows, all_keys))
    no_keys = key_tiles(problem.chip, 1, 0, 0, 0)
    empty_tile = times(problem, work(1, problem, rows, no_keys))
    return Least(
        compute_us=uncut.compute_us,
        each_further_tile_us=empty_tile.compute_us,
        dram_us=uncut.dram_us,
    )


@formula
def uncut_time(problem: AttentionProblem, least: Least) -> tuple[float, int]:
    return overlapped(problem.chip, least.compute_us, least.dram_us), 0


@formula
def unpadded_time(problem: AttentionProblem, least: Least, tile_k: int) -> tuple[float, int]:
    """One division, where the exact time takes a dozen. The factor covers the other rounding."""
    further_tiles = max(0.0, float(problem.sizes.kv_len) / safe(tile_k) - 1)
    compute_us = (least.compute_us + least.each_further_tile_us * further_tiles) * JUST_UNDER_1
    return overlapped(problem.chip, compute_us, least.dram_us), 0


@approximate
def screen(problem: AttentionProblem, rows: RowTiles, tile_q: int, tile_k: Any) -> float:
    """A lower bound on `total_us`: the model's own formulas, on a `tile_k` that is a float.

    Without a mask it is short only by rounding. With one, it counts the spared tiles generously.
    """
    keys = cut_keys(problem.chip, problem.sizes.kv_len, tile_k)
    core = work(1.0, problem, rows, keys)
    if problem.causal:
        height: Any = float(tile_q)
        core = unmasked(problem, core, keys, height, tile_k)
    spent = times(problem, core)
    bound = overlapped(problem.chip, spent.compute_us, spent.dram_us) * JUST_UNDER_1
    longest = max(problem.sizes.rows, problem.q_len, problem.sizes.kv_len)
    return bound if (longest <= MOST_SCREENED) & (tile_k <= MOST_SCREENED) else 0.0


@formula
def footprint(sram: int) -> int:
    return sram


@formula
def fitting_steps(
    problem: AttentionProblem, tile_q: int, tile_k: int, dq: int, dk: int, most: int
) -> int:
    """How often, up to `most` times, (dq, dk) can be added to a tile so that it still fits."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        q, k = tile_q + middle * dq, tile_k + middle * dk
        used = buffer_bytes(1, problem, q, k)
        if used > problem.chip.sram_budget or overflows(used, buffer_bytes(1.0, problem, q, k)):
            high = middle - 1
        else:
            low = middle
    return low


@formula
def baseline(problem: AttentionProblem) -> tuple[int, int]:
    """Tier6-Model's pick, or the smallest tile if none fits.

    Of the tiles that can grow on neither axis, from the tallest down, it is the first with the
    lowest analytic time, taken as the larger of compute and DRAM.
    """
    qs, ks = tile_qs(problem), tile_ks(problem)
    pick, lowest = (qs.first, ks.first), math.inf
    wide = 0
    while wide < ks.size:
        tile_q = qs.step * fitting_steps(problem, 0, (wide + 1) * ks.step, qs.step, 0, qs.size)
        if tile_q == 0:
            break
        wide = fitting_steps(problem, tile_q, 0, 0, ks.step, ks.size)
        cost = analytic(problem.chip, problem.sizes, problem.zigzag, tile_q, wide * ks.step)
        if max(cost.an_compute_ms, cost.an_dram_ms) < lowest:
            pick, lowest = (tile_q, wide * ks.step), max(cost.an_compute_ms, cost.an_dram_ms)
    return pick
