"""Attention's search in NumPy, for BF16 on the SG2262 with pooled heads.

What depends on one axis is computed once. Each cache-sized block of candidates is then tested for
fit by broadcasting, and only those that fit are costed. Nothing is checked for validity.
"""

import numpy as np

CHUNK = 1 << 15
CORES, LANES, TILE_Q, TILE_K = 64, 16, 16, 32


def cdiv(x, unit):
    return -(-x // unit)


def up(x, unit):
    return cdiv(x, unit) * unit


def cut(length, tile, unit):
    return length // tile * cdiv(tile, unit) + cdiv(length % tile, unit)


def axes(batch, q_len, kv_len, qk_dim, v_dim):
    """The columns that go with each tile_q, and those that go with each tile_k. Counts are exact
    in float64 here, which NumPy multiplies faster than int64."""
    rows = cdiv(batch * q_len, CORES)
    q = np.arange(TILE_Q, up(rows, TILE_Q) + 1, TILE_Q)
    k = np.arange(TILE_K, up(kv_len, TILE_K) + 1, TILE_K)
    qk_row, v_row = up(2 * qk_dim, 32), up(2 * v_dim, 32)
    q_tiles, k_tiles = cdiv(rows, q), cdiv(kv_len, k)
    moved = CORES * 2 * (qk_dim + v_dim) * (rows + q_tiles * kv_len)
    by_q = q, q * (qk_row + 4 * v_row), cut(rows, q, LANES), 44 * q_tiles, moved / 8601.6 / 1e3
    by_k = (
        *(k, k * (qk_row + v_row), k_tiles),
        cut(kv_len, k, 8) * cdiv(qk_dim, 16),
        cut(kv_len, k, 16) * cdiv(v_dim, 8),
        LANES * (37 * 16 * cut(kv_len, k, 16) + 41 * k_tiles),
    )
    return np.array(by_q, float), np.array(by_k, float), 4 * rows * kv_len / 2000 / 1e3


def total_us(by_q, by_k, lmem_us):
    _, _, groups, fill, dram_us = by_q
    _, _, k_tiles, qk, pv, vec = by_k
    fills = fill * k_tiles
    compute, step = groups * qk, groups * vec
    compute += fills
    compute /= 1e3  # the matrix clock is 1 GHz
    step *= 1 / 1024  # 512 units and 2 bytes: exact, being a power of two
    step /= 1.5
    step /= 1e3
    step += lmem_us
    compute += step
    np.multiply(groups, pv, out=step)
    step += fills
    step /= 1e3
    compute += step
    np.minimum(compute, dram_us, out=step)
    step *= 1 - 0.8
    step += np.maximum(compute, dram_us, out=compute)
    return step


def best(problem, top, budget):
    """Rows of total_us, sram_bytes, tile_q and tile_k."""
    by_q, by_k, lmem_us = axes(*problem)
    height = max(1, CHUNK // by_k.shape[1])
    kept, limit = np.empty((4, 0)), np.inf
    for first in range(0, by_q.shape[1], height):
        for left in range(0, by_k.shape[1], CHUNK):
            q, k = by_q[:, first : first + height, None], by_k[:, None, left : left + CHUNK]
            sram = q[0] * (4 * k[0])
            sram += q[1]
            sram += k[1]
            fits = sram <= budget
            if fits.all():
                time = total_us(q, k, lmem_us).ravel()
                places = np.flatnonzero(time <= limit)
                time = time[places]
            elif len(places := np.flatnonzero(fits)):
                i, j = np.divmod(places, sram.shape[1])
                time = total_us(q[:, i, 0], k[:, 0, j], lmem_us)
            else:
                continue
            if len(time) > top:
                close = time <= np.partition(time, top - 1)[top - 1]
                time, places = time[close], places[close]
            i, j = np.divmod(places, sram.shape[1])
            kept = np.hstack([kept, [time, sram.ravel()[places], q[0, i, 0], k[0, 0, j]]])
            kept = kept[:, np.lexsort(kept[::-1])[:top]]
            limit = kept[0, -1] if kept.shape[1] == top else limit
    return kept.T
