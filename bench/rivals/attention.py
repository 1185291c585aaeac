"""Attention's search in NumPy, for BF16 on the SG2262 with pooled heads.

What depends on one axis is computed once. Each cache-sized block of candidates is then tested for
fit by broadcasting, and only those that fit are costed. Nothing is checked for validity.
"""

import numpy as np

CHUNK = 1 << 15
CORES = 64
LANES = 16
TILE_Q = 16
TILE_K = 32


def cdiv(x, unit):
    return -(-x // unit)


def align_up(x, unit):
    return cdiv(x, unit) * unit


def padded_units(length, tile, unit):
    """Return the units that `length` takes if it is cut into tiles, each padded to whole units."""
    return length // tile * cdiv(tile, unit) + cdiv(length % tile, unit)


def axis_columns(batch, q_len, kv_len, qk_dim, v_dim):
    """Return the terms that depend only on tile_q, those only on tile_k, and the LMEM time.

    The counts are exact in float64, which NumPy multiplies faster than int64.
    """
    rows = cdiv(batch * q_len, CORES)
    q = np.arange(TILE_Q, align_up(rows, TILE_Q) + 1, TILE_Q)
    k = np.arange(TILE_K, align_up(kv_len, TILE_K) + 1, TILE_K)
    qk_row = align_up(2 * qk_dim, 32)
    v_row = align_up(2 * v_dim, 32)
    q_tiles = cdiv(rows, q)
    k_tiles = cdiv(kv_len, k)
    moved = CORES * 2 * (qk_dim + v_dim) * (rows + q_tiles * kv_len)
    by_q = (
        q,
        q * (qk_row + 4 * v_row),
        padded_units(rows, q, LANES),
        44 * q_tiles,
        moved / 8601.6 / 1e3,
    )
    by_k = (
        *(k, k * (qk_row + v_row), k_tiles),
        padded_units(kv_len, k, 8) * cdiv(qk_dim, 16),
        padded_units(kv_len, k, 16) * cdiv(v_dim, 8),
        LANES * (37 * 16 * padded_units(kv_len, k, 16) + 41 * k_tiles),
    )
    return np.array(by_q, float), np.array(by_k, float), 4 * rows * kv_len / 2000 / 1e3


def total_us(by_q, by_k, lmem_us):
    """Return the model's total_us for each pair of columns, reusing temporary arrays."""
    _, _, groups, fill, dram_us = by_q
    _, _, k_tiles, qk, pv, vec = by_k
    fills = fill * k_tiles
    compute = groups * qk
    step = groups * vec
    compute += fills
    compute /= 1e3  # The matrix clock is 1 GHz.
    step *= 1 / 1024  # 512 units times 2 bytes is a power of two, so this is exact.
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
    """Return the `top` rows of total_us, sram_bytes, tile_q and tile_k within `budget` bytes."""
    by_q, by_k, lmem_us = axis_columns(*problem)
    height = max(1, CHUNK // by_k.shape[1])
    kept = np.empty((4, 0))
    worst_kept_us = np.inf
    for first in range(0, by_q.shape[1], height):
        for left in range(0, by_k.shape[1], CHUNK):
            q = by_q[:, first : first + height, None]
            k = by_k[:, None, left : left + CHUNK]
            sram = q[0] * (4 * k[0])
            sram += q[1]
            sram += k[1]
            fits = sram <= budget
            if fits.all():
                time = total_us(q, k, lmem_us).ravel()
                indices = np.flatnonzero(time <= worst_kept_us)
                time = time[indices]
            else:
                indices = np.flatnonzero(fits)
                if len(indices) == 0:
                    continue
                i, j = np.divmod(indices, sram.shape[1])
                time = total_us(q[:, i, 0], k[:, 0, j], lmem_us)
            if len(time) > top:
                is_among_best = time <= np.partition(time, top - 1)[top - 1]
                time = time[is_among_best]
                indices = indices[is_among_best]
            i, j = np.divmod(indices, sram.shape[1])
            kept = np.hstack([kept, [time, sram.ravel()[indices], q[0, i, 0], k[0, 0, j]]])
            kept = kept[:, np.lexsort(kept[::-1])[:top]]
            if kept.shape[1] == top:
                worst_kept_us = kept[0, -1]
    return kept.T
