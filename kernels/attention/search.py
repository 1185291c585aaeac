"""What a search for attention's best tile needs: the candidates, ways to skip some, and a baseline.

`tilewright.models.tilings.Tilings` describes the role of each kind of function.
"""

import math
from typing import Any, NamedTuple

from tilewright.kernels.arithmetic import LOWER_BOUND_MARGIN, MAX_SCREENED, align_up, overflows
from tilewright.kernels.attention.analytic import analytic_cost
from tilewright.kernels.attention.causal import causal_work, causal_work_lower_bound
from tilewright.kernels.attention.cost import step_times
from tilewright.kernels.attention.hardware import total_time
from tilewright.kernels.attention.problem import AttentionProblem
from tilewright.kernels.attention.tiles import (
    RowTiles,
    buffer_bytes,
    clamp_side,
    cut_keys,
    single_key_tile,
    sram,
    tile_work,
)
from tilewright.kernels.jit import fastmath_formula, formula
from tilewright.kernels.steps import Steps, multiples

# The default candidates.


@formula
def tile_qs(problem: AttentionProblem) -> Steps:
    """Return the multiples of `cube_m`, up to the first that covers all of a core's rows."""
    unit = problem.chip.cube_m
    return multiples(unit, align_up(problem.sizes.rows, unit))


@formula
def tile_ks(problem: AttentionProblem) -> Steps:
    """Return the multiples of `max(cube_n, cube_k)`, up to the first that covers all keys."""
    unit = max(problem.chip.cube_n, problem.chip.cube_k)
    return multiples(unit, align_up(problem.sizes.kv_len, unit))


# Tests that rule candidates out as illegal.


@formula
def refusal(problem: AttentionProblem) -> int:
    """Return the status that rules out every tile of the problem, or OK."""
    return problem.status


@formula
def too_tall(problem: AttentionProblem, tile_q: int) -> bool:
    """Return whether a tile of `tile_q` rows is too large for local memory even with one key."""
    return sram(problem, tile_q, 1) > problem.chip.sram_budget


@formula
def too_large(problem: AttentionProblem, sram: int) -> bool:
    """Return whether a tile that takes `sram` bytes is too large for local memory."""
    return sram > problem.chip.sram_budget


# Lower bounds, which rule candidates out as too slow or too large.


class RowTileBounds(NamedTuple):
    """Lower bounds on the times under one `tile_q`, which hold for every `tile_k`."""

    compute_us: float
    """The compute time with all of the keys in one tile."""
    extra_key_tile_us: float
    """The compute time that each further key tile adds."""
    dram_us: float


@formula
def least(problem: AttentionProblem, rows: RowTiles, tile_q: int) -> RowTileBounds:
    """Return lower bounds on the times of all tiles of `tile_q` rows.

    Without a mask, one tile of all the keys is fastest. Cutting the keys only adds padding, and the
    work of an empty tile for each cut: the pipeline fills, and softmax's steps for each row.
    """
    if problem.causal:
        times = step_times(problem, causal_work_lower_bound(problem, rows, clamp_side(tile_q)))
        return RowTileBounds(
            compute_us=times.compute_us, extra_key_tile_us=0.0, dram_us=times.dram_us
        )

    all_keys = single_key_tile(problem.chip, problem.sizes.kv_len)
    uncut_times = step_times(problem, tile_work(1, problem, rows, all_keys))
    no_keys = single_key_tile(problem.chip, 0)
    empty_tile_times = step_times(problem, tile_work(1, problem, rows, no_keys))
    return RowTileBounds(
        compute_us=uncut_times.compute_us,
        extra_key_tile_us=empty_tile_times.compute_us,
        dram_us=uncut_times.dram_us,
    )


@formula
def uncut_time(problem: AttentionProblem, least: RowTileBounds) -> tuple[float, int]:
    """Return lower bounds on `total_us` and `sram_bytes` that hold for every `tile_k`."""
    return total_time(problem.chip, least.compute_us, least.dram_us), 0


@formula
def unpadded_time(
    problem: AttentionProblem, least: RowTileBounds, tile_k: int
) -> tuple[float, int]:
    """Return lower bounds on `total_us` and `sram_bytes` that ignore the padding of the key tiles.

    This takes one division, where the exact time takes a dozen. It rounds differently from the
    exact time, which the margin allows for.
    """
    extra_tiles = max(0.0, float(problem.sizes.kv_len) / clamp_side(tile_k) - 1)
    compute_us = (least.compute_us + least.extra_key_tile_us * extra_tiles) * LOWER_BOUND_MARGIN
    return total_time(problem.chip, compute_us, least.dram_us), 0


@fastmath_formula
def screen(problem: AttentionProblem, rows: RowTiles, tile_q: int, tile_k: Any) -> float:
    """Return a tight lower bound on `total_us`, by running the model on a float `tile_k`.

    Without a mask, the bound falls short only by rounding. With one, it may also overestimate the
    masked tiles. It is 0 for sizes that are too large to be divided exactly as floats.
    """
    keys = cut_keys(problem.chip, problem.sizes.kv_len, tile_k)
    work = tile_work(1.0, problem, rows, keys)
    if problem.causal:
        height: Any = float(tile_q)
        work = causal_work(problem, work, keys, height, tile_k)
    times = step_times(problem, work)
    bound_us = total_time(problem.chip, times.compute_us, times.dram_us) * LOWER_BOUND_MARGIN

    longest = max(problem.sizes.rows, problem.q_len, problem.sizes.kv_len)
    is_exact = (longest <= MAX_SCREENED) & (tile_k <= MAX_SCREENED)  # `and` would be a branch.
    return bound_us if is_exact else 0.0


@formula
def footprint(sram: int) -> int:
    """Return `sram_bytes` itself, since it is known before the tile is costed."""
    return sram


# The baseline, against which a search measures its gain.


@formula
def max_fitting_steps(
    problem: AttentionProblem, tile_q: int, tile_k: int, step_q: int, step_k: int, max_steps: int
) -> int:
    """Return how often a tile can grow by `step_q` and `step_k` and fit, up to `max_steps`."""
    low = 0
    high = max_steps
    while low < high:
        middle = (low + high + 1) // 2
        height = tile_q + middle * step_q
        width = tile_k + middle * step_k
        used_bytes = buffer_bytes(1, problem, height, width)
        estimate = buffer_bytes(1.0, problem, height, width)
        if used_bytes > problem.chip.sram_budget or overflows(used_bytes, estimate):
            high = middle - 1
        else:
            low = middle
    return low


@formula
def baseline(problem: AttentionProblem) -> tuple[int, int]:
    """Return the `tile_q` and `tile_k` that Tier6-Model picks, or the smallest if none fits.

    It considers only the tiles that can grow along neither axis, from the tallest down. It takes
    the first with the lowest analytic time, which here is the longer of compute and DRAM.
    """
    heights = tile_qs(problem)
    widths = tile_ks(problem)
    best_tile = (heights.first, widths.first)
    best_ms = math.inf

    width_steps = 0
    while width_steps < widths.size:
        # Find the tallest tile that is wider than the previous one, and widen it as far as it fits.
        min_width = (width_steps + 1) * widths.step
        height_steps = max_fitting_steps(problem, 0, min_width, heights.step, 0, heights.size)
        tile_q = height_steps * heights.step
        if tile_q == 0:
            break
        width_steps = max_fitting_steps(problem, tile_q, 0, 0, widths.step, widths.size)
        tile_k = width_steps * widths.step

        cost = analytic_cost(problem.chip, problem.sizes, problem.zigzag, tile_q, tile_k)
        time_ms = max(cost.an_compute_ms, cost.an_dram_ms)
        if time_ms < best_ms:
            best_tile = (tile_q, tile_k)
            best_ms = time_ms
    return best_tile
