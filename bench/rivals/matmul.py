"""Matmul's search in NumPy, for 16-bit types on the Ascend 950 with B transposed and no epilogue.

The candidates of one base tile are a cache-sized block, whose legality comes from broadcasting
small arrays. The legal ones are gathered, and costed a cache-sized batch at a time.
"""

import numpy as np

CHUNK = 1 << 13
CORES = 32


def cdiv(x, unit):
    return (x + (unit - 1)) // unit


def up(x, power_of_two):
    return (x + (power_of_two - 1)) & -power_of_two


def _tail_cuts():
    cuts = np.ones((CORES, 2), np.int64)
    for left in range(1, CORES):
        down = across = 1
        while (down + 1) * across * left <= CORES:
            down += 1
            across += down * (across + 1) * left <= CORES
        cuts[left] = down, across
    return cuts.T


TAIL_CUTS = _tail_cuts()


def legal_batches(m, n, k):
    depths = 16 << np.arange((2 * up(k, 16) - 1).bit_length() - 4)
    axes = np.arange(1, CORES + 1), np.arange(2), np.arange(3), np.arange(1, 3), depths
    split, tail, full, l0c, base_k, steps = np.ix_(*axes, np.arange(1, 9))
    k_l1, whole = base_k * steps, 2 * up(k, 16)
    can_split = (split - 1) * cdiv(k, split) < k
    held = []
    for base_m in range(16, min(512, up(m, 16)) + 1, 16):
        for base_n in range(16, min(512, up(n, 16)) + 1, 16):
            jobs = cdiv(m, base_m) * cdiv(n, base_n) * split
            l1 = np.where(full == 1, up(m, 16) * whole, base_m * 4 * k_l1)
            l1 += np.where(full == 2, up(n, 16) * whole, base_n * 4 * k_l1)
            fits = (l1 <= 524288) & (4 * max(base_m, base_n) * base_k <= 65536)
            fits = fits & (l0c * base_m * base_n * 4 <= 262144) & (tail >= 0)
            legal = fits & ((split == 1) | (jobs <= CORES) & can_split & (full == 0))
            s, t, f, c, d, w = np.unravel_index(np.flatnonzero(legal), legal.shape)
            sides = np.full_like(s, base_m), np.full_like(s, base_n)
            used = l1[0, 0, f, 0, d, w]
            held.append([used, *sides, depths[d], depths[d] * (w + 1), c + 1, s + 1, t, f])
            if sum(len(columns[0]) for columns in held) >= CHUNK:
                yield np.hstack(held)
                held = []
    if held:
        yield np.hstack(held)


def busiest_tiles(m, n, base_m, base_n, split, tail):
    """Core 0's count, height and width of each shape. The last entry is its last tile."""
    (down, bottom), (across, right) = np.divmod(m, base_m), np.divmod(n, base_n)
    edges = [down * (right > 0), base_m, right], [across * (bottom > 0), bottom, base_n]
    swap = bottom * base_n > base_m * right
    corner = [(bottom > 0) * (right > 0), bottom, right]
    shapes = [[down * across, base_m, base_n], np.where(swap, *edges[::-1]), np.where(swap, *edges)]
    shapes.append(corner)
    jobs = sum(shape[0] for shape in shapes) * split
    used = np.minimum(jobs, CORES)
    ends = cdiv(np.cumsum([shape[0] * split for shape in shapes], axis=0), used)
    counts = np.diff(ends, axis=0, prepend=0)
    last = 3 - np.argmax(counts[::-1] > 0, axis=0)
    counts[last, np.arange(len(last))] -= 1
    cuts = TAIL_CUTS[:, jobs % used * tail]
    sides = [np.choose(last, [shape[axis] for shape in shapes]) for axis in (1, 2)]
    sides = [
        np.minimum(side, up(cdiv(side, cut), 16)) for side, cut in zip(sides, cuts, strict=True)
    ]
    tiles = [(c, *shape[1:]) for c, shape in zip(counts, shapes, strict=True) if c.any()]
    return [*tiles, (1, *sides)]


def cycles(m, n, k, base_m, base_n, base_k, k_l1, l0c, split, tail, full):
    ks = cdiv(k, split)
    whole_loads, rest = np.divmod(ks, k_l1)
    line = whole_loads * up(2 * k_l1, 128) + up(2 * rest, 128)
    heads, steps, depth = 500 * (whole_loads + (rest > 0)), cdiv(ks, base_k), up(ks, 16)
    streams_a, streams_b, is_split = full != 1, full != 2, split > 1
    preload = cdiv(np.array([0, m, n]) * up(2 * k, 128), 100)[full]
    mte2, mte1, math, fixpipe, vector = preload, 0, 0, 0, 0
    for count, h, w in busiest_tiles(m, n, base_m, base_n, split, tail):
        rows, columns = up(h, 16), up(w, 16)
        cube = (rows * columns * depth >> 12) + 2 * steps
        fix = 164 + cdiv(h * up(w * (2 + 2 * is_split), 32), 80)
        vec = cdiv(h, 2 * split) * ((w + 63 >> 6) * (split - 1) + cdiv(w * (4 * split + 2), 40))
        vec *= is_split
        stall = np.maximum(0, fix - 2 * (cube // steps)) * (l0c == 1)
        mte2 = mte2 + count * (cdiv((h * streams_a + w * streams_b) * line, 100) + heads)
        mte1 = mte1 + count * (((rows + columns) * depth >> 7) + 27 * steps)
        math = math + count * (cube + stall)
        fixpipe, vector = fixpipe + count * fix, vector + count * vec
    first = np.minimum(m, base_m) * streams_a + np.minimum(n, base_n) * streams_b
    fill = preload + 500 + cdiv(first * up(2 * np.minimum(ks, k_l1), 128), 100)
    behind = np.maximum(np.maximum(math - stall, mte1), np.maximum(fixpipe - fix, vector - vec))
    return np.maximum(mte2, fill + behind) + fix + vec


def best(m, n, k, top):
    """Rows of cycles, l1_used and the searched fields. For one problem, time rises with cycles."""
    kept = np.empty((10, 0), np.int64)
    for batch in legal_batches(m, n, k):
        if batch.size:
            cost = cycles(m, n, k, *batch[1:])
            close = cost <= np.partition(cost, min(top, len(cost)) - 1)[min(top, len(cost)) - 1]
            kept = np.hstack([kept, np.vstack([cost[close], batch[:, close]])])
            kept = kept[:, np.lexsort(kept[::-1])[:top]]
    return kept.T
