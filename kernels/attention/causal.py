"""The tiles that a causal mask spares: query `i` sees the keys up to `i + kv_len - q_len`."""

import numpy as np

from tilewright.kernels.arithmetic import JUST_UNDER_1, pieces, quotient, real, share_of
from tilewright.kernels.attention.problem import AttentionProblem
from tilewright.kernels.attention.tiles import Keys, RowTiles, Work, cut_rows, key_tiles, work
from tilewright.kernels.jit import compiled_as, formula


@formula
def _area_under_floor(x: float) -> float:
    """The integral of the floor function from 0 to `x`."""
    whole = np.floor(x)
    return whole * (x - (whole + 1) / 2)  # type: ignore[no-any-return]


def _floor_sum_at_least(terms: float, start: float, step: float, divisor: float) -> float:
    """The better of two lower bounds that need no loop.

    No term is rounded down by a whole unit. And the floor function never falls, so each term is at
    least its mean over the step before. That is the closer bound where the steps are short.
    """
    slope, first = step / divisor, start / divisor
    by_rounding = terms * (first + slope * (terms - 1) / 2 - 1)
    area = _area_under_floor(first + slope * (terms - 1))
    by_area = (area * JUST_UNDER_1 - _area_under_floor(first - slope)) * divisor / step
    return max(by_rounding + terms / divisor, by_area)


@compiled_as(for_floats=_floor_sum_at_least)
def floor_sum(terms: int, start: int, step: int, divisor: int) -> int:
    """The sum of `(start + i * step) // divisor` for `i` below `terms`, in logarithmic time.

    It counts lattice points under a line. Once the whole parts of the slope and the offset are
    taken out, counting the rest along the other axis is the same sum with smaller numbers.
    """
    total = 0
    while terms > 0:
        whole_step, whole_start = quotient(step, divisor), quotient(start, divisor)
        total += whole_step * (terms * (terms - 1) // 2) + whole_start * terms
        step -= whole_step * divisor
        end = start - whole_start * divisor + step * terms
        terms = quotient(end, divisor)
        start, step, divisor = end - terms * divisor, divisor, step
    return total


@formula
def masked_keys(problem: AttentionProblem, tile_q: int, tile_k: int) -> Keys:
    """The key tiles wholly beyond the mask, summed over the row tiles of one head.

    A head's last row sees every key, so only row tiles of full height lose any.
    """
    q_len, kv_len = problem.q_len, problem.sizes.kv_len
    before_last = pieces(kv_len, tile_k) - 1
    last = kv_len - before_last * tile_k
    losing = quotient(max(0, q_len - last), tile_q)  # the row tiles that lose the last key tile
    blind = quotient(max(0, q_len - kv_len), tile_q)  # those among them that see no key
    first_seen = (blind + 1) * tile_q + kv_len - q_len
    kept = floor_sum(losing - blind, first_seen + tile_k - 1, tile_q, tile_k)
    return key_tiles(problem.chip, losing * before_last - kept, tile_k, losing, last)


@formula
def unmasked(problem: AttentionProblem, core: Work, keys: Keys, tile_q: int, tile_k: int) -> Work:
    """A core's work, less the share of each count that the mask spares one head."""
    chip, height = problem.chip, min(tile_q, problem.sizes.rows)
    head = work(1, problem, cut_rows(chip, problem.q_len, height), keys)
    spared = work(1, problem, cut_rows(chip, height, height), masked_keys(problem, height, tile_k))
    return Work(
        qk_cycles=core.qk_cycles - share_of(core.qk_cycles, spared.qk_cycles, head.qk_cycles),
        pv_cycles=core.pv_cycles - share_of(core.pv_cycles, spared.pv_cycles, head.pv_cycles),
        vec_theo=core.vec_theo - share_of(core.vec_theo, spared.vec_theo, head.vec_theo),
        lmem_bytes=core.lmem_bytes - share_of(core.lmem_bytes, spared.lmem_bytes, head.lmem_bytes),
        kv_bytes=core.kv_bytes - share_of(core.kv_bytes, spared.kv_bytes, head.kv_bytes),
    )


@formula
def _least_kept(spared: float, whole: float) -> float:
    return max(0.0, JUST_UNDER_1 - spared / whole)


@formula
def least_unmasked(problem: AttentionProblem, rows: RowTiles, tile_q: int) -> Work:
    """Lower bounds on a core's work under the mask, for these row tiles and any `tile_k`.

    Tiles of one key spare the most keys, and the rest are counted with no padding and no fills.
    A core's cycles are a head's times a ratio that lies between those of their lane groups and of
    their row tiles, so the lesser ratio is taken.
    """
    chip, height, kv_len = problem.chip, min(tile_q, rows.rows), real(problem.sizes.kv_len)
    head = cut_rows(chip, problem.q_len, height)
    tile = cut_rows(chip, height, height)
    spared_tiles = real(masked_keys(problem, height, 1).keys) / kv_len
    heads = min(rows.lane_groups / head.lane_groups, rows.tiles / head.tiles)
    kept_groups = _least_kept(spared_tiles * tile.lane_groups, real(head.lane_groups))
    kept = RowTiles(
        tiles=rows.tiles * _least_kept(spared_tiles, real(head.tiles)),
        rows=rows.rows * _least_kept(spared_tiles * height, real(head.rows)),
        lane_groups=heads * head.lane_groups * kept_groups,
    )
    keys = Keys(
        tiles=0.0,
        keys=kv_len,
        cube_n_groups=kv_len / chip.cube_n,
        cube_depth_groups=kv_len / chip.cube_depth,
        eu_groups=kv_len / chip.eu_block,
    )
    return work(1.0, problem, kept, keys)
