"""The work that a causal mask saves.

Query `i` of a head sees the keys up to `i + kv_len - q_len`. A tile that lies wholly beyond that is
*masked*, and costs nothing. The masked tiles are counted for one head, and a core's work is reduced
in the same proportion, as if the cores shared the remaining tiles evenly.
"""

import numpy as np

from tilewright.kernels.arithmetic import LOWER_BOUND_MARGIN, cdiv, mul_div, quotient, to_float
from tilewright.kernels.attention.problem import AttentionProblem
from tilewright.kernels.attention.tiles import (
    KeyTiles,
    RowTiles,
    TileWork,
    cut_rows,
    key_tiles,
    tile_work,
)
from tilewright.kernels.jit import compiled_as, formula


@formula
def _area_under_floor(x: float) -> float:
    """Return the integral of the floor function from 0 to `x`."""
    whole = np.floor(x)
    return whole * (x - (whole + 1) / 2)  # type: ignore[no-any-return]


def _floor_sum_lower_bound(terms: float, start: float, step: float, divisor: float) -> float:
    """Return the better of two lower bounds on `floor_sum`, neither of which needs a loop.

    The first holds because rounding down takes at most `1 - 1 / divisor` from a term. The second
    holds because the floor function never falls, so each term is at least the function's mean over
    the step before it. The second is the closer bound where the steps are short.
    """
    slope = step / divisor
    first = start / divisor
    by_rounding = terms * (first + slope * (terms - 1) / 2 - 1)
    area = _area_under_floor(first + slope * (terms - 1))
    by_area = (area * LOWER_BOUND_MARGIN - _area_under_floor(first - slope)) * divisor / step
    return max(by_rounding + terms / divisor, by_area)


@compiled_as(for_floats=_floor_sum_lower_bound)
def floor_sum(terms: int, start: int, step: int, divisor: int) -> int:
    """Return the sum of `(start + i * step) // divisor` for `i` below `terms`, in logarithmic time.

    The sum counts the lattice points under a line. Each iteration takes out the whole parts of the
    line's slope and offset. Counting the remaining points along the other axis is then the same
    sum with smaller numbers, as in Euclid's algorithm.
    """
    total = 0
    while terms > 0:
        whole_step = quotient(step, divisor)
        whole_start = quotient(start, divisor)
        total += whole_step * (terms * (terms - 1) // 2) + whole_start * terms
        step -= whole_step * divisor

        end = start - whole_start * divisor + step * terms
        terms = quotient(end, divisor)
        start = end - terms * divisor
        step, divisor = divisor, step
    return total


@formula
def mean_keys_seen(q: int, k: int) -> float:
    """Return how many of `k` keys the mask leaves to each of the last `q` tokens, on average."""
    return k - (q - 1) / 2


@formula
def causal_steps(q: int, k: int, tile_q: int, tile_k: int) -> int:
    """Return how many tiles of a head's scores the mask leaves. `q` must be at most `k`."""
    earlier_row_tiles = cdiv(q, tile_q) - 1
    first_keys_seen = tile_q + k - q
    earlier_steps = floor_sum(earlier_row_tiles, first_keys_seen + tile_k - 1, tile_q, tile_k)
    return earlier_steps + cdiv(k, tile_k)


@formula
def masked_keys(problem: AttentionProblem, tile_q: int, tile_k: int) -> KeyTiles:
    """Return the sums over the masked key tiles of all the row tiles of one head.

    A head's last row sees every key, so only row tiles of full height have masked key tiles.
    """
    q_len = problem.q_len
    kv_len = problem.sizes.kv_len
    full_tiles = cdiv(kv_len, tile_k) - 1
    tail_keys = kv_len - full_tiles * tile_k

    # The first row tiles do not reach the last key tile. Some of them may see no key at all.
    short_row_tiles = quotient(max(0, q_len - tail_keys), tile_q)
    empty_row_tiles = quotient(max(0, q_len - kv_len), tile_q)

    # Each of the other short ones sees `tile_q` more keys than the one before it, and keeps
    # `cdiv(keys seen, tile_k)` key tiles.
    first_keys_seen = (empty_row_tiles + 1) * tile_q + kv_len - q_len
    kept_tiles = floor_sum(
        short_row_tiles - empty_row_tiles, first_keys_seen + tile_k - 1, tile_q, tile_k
    )
    masked_full_tiles = short_row_tiles * full_tiles - kept_tiles
    return key_tiles(problem.chip, masked_full_tiles, tile_k, short_row_tiles, tail_keys)


@formula
def causal_work(
    problem: AttentionProblem, core: TileWork, keys: KeyTiles, tile_q: int, tile_k: int
) -> TileWork:
    """Reduce each count of a core's work by the share of that count that is masked in one head."""
    chip = problem.chip
    height = min(tile_q, problem.sizes.rows)
    head = tile_work(1, problem, cut_rows(chip, problem.q_len, height), keys)
    one_row_tile = cut_rows(chip, height, height)
    masked = tile_work(1, problem, one_row_tile, masked_keys(problem, height, tile_k))
    return TileWork(
        qk_cycles=core.qk_cycles - mul_div(core.qk_cycles, masked.qk_cycles, head.qk_cycles),
        pv_cycles=core.pv_cycles - mul_div(core.pv_cycles, masked.pv_cycles, head.pv_cycles),
        vec_theo=core.vec_theo - mul_div(core.vec_theo, masked.vec_theo, head.vec_theo),
        lmem_bytes=core.lmem_bytes - mul_div(core.lmem_bytes, masked.lmem_bytes, head.lmem_bytes),
        kv_bytes=core.kv_bytes - mul_div(core.kv_bytes, masked.kv_bytes, head.kv_bytes),
    )


@formula
def _min_kept_share(masked: float, whole: float) -> float:
    """Return a lower bound on `1 - masked / whole`."""
    return max(0.0, LOWER_BOUND_MARGIN - masked / whole)


@formula
def causal_work_lower_bound(problem: AttentionProblem, rows: RowTiles, tile_q: int) -> TileWork:
    """Return lower bounds on a core's `causal_work` that hold for every `tile_k`.

    The most keys are masked when each key is a tile of its own. The keys that remain then are
    counted with no padding and no pipeline fills.
    """
    chip = problem.chip
    height = min(tile_q, rows.rows)
    kv_len = to_float(problem.sizes.kv_len)
    head = cut_rows(chip, problem.q_len, height)
    one_row_tile = cut_rows(chip, height, height)
    # The masked scores of a head are as many as those of this number of whole row tiles.
    masked_row_tiles = to_float(masked_keys(problem, height, 1).keys) / kv_len

    # A core's cycles are a head's cycles times a ratio. That ratio lies between the ratio of their
    # lane groups and the ratio of their row tiles, so the lesser of the two gives a lower bound.
    heads_per_core = min(rows.lane_groups / head.lane_groups, rows.tiles / head.tiles)
    kept_share_of_groups = _min_kept_share(
        masked_row_tiles * one_row_tile.lane_groups, to_float(head.lane_groups)
    )
    kept_rows = RowTiles(
        tiles=rows.tiles * _min_kept_share(masked_row_tiles, to_float(head.tiles)),
        rows=rows.rows * _min_kept_share(masked_row_tiles * height, to_float(head.rows)),
        lane_groups=heads_per_core * head.lane_groups * kept_share_of_groups,
    )
    unpadded_keys = KeyTiles(
        tiles=0.0,
        keys=kv_len,
        cube_n_groups=kv_len / chip.cube_n,
        cube_depth_groups=kv_len / chip.cube_depth,
        eu_groups=kv_len / chip.eu_block,
    )
    return tile_work(1.0, problem, kept_rows, unpadded_keys)
