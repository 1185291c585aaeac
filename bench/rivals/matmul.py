"""Matmul's search in NumPy, for 16-bit types on the Ascend 950 with B transposed and no epilogue.

The candidates of one base tile are a cache-sized block, whose legality comes from broadcasting
small arrays. The legal ones are gathered, and costed a cache-sized batch at a time. In the array
formulas a product with a boolean array selects a term, which is faster than `np.where`.
"""

import numpy as np

CHUNK = 1 << 13
CORES = 32
L1_BYTES = 524_288
L0_BYTES = 65_536
L0C_BYTES = 262_144


def cdiv(x, unit):
    return (x + (unit - 1)) // unit


def align_up(x, power_of_two):
    return (x + (power_of_two - 1)) & -power_of_two


def _tail_cuts():
    """Return the pieces along m and along n into which each number of leftover jobs is cut."""
    cuts = np.ones((CORES, 2), np.int64)
    for left in range(1, CORES):
        down = across = 1
        while (down + 1) * across * left <= CORES:
            down += 1
            if down * (across + 1) * left <= CORES:
                across += 1
        cuts[left] = down, across
    return cuts.T


TAIL_CUTS = _tail_cuts()


def legal_batches(m, n, k):
    """Yield arrays with a column for each legal tiling.

    The rows are l1_used, base_m, base_n, base_k, k_l1, l0c_buffers, split_k, tail_split and
    full_load.
    """
    depths = 16 << np.arange((2 * align_up(k, 16) - 1).bit_length() - 4)
    axes = np.arange(1, CORES + 1), np.arange(2), np.arange(3), np.arange(1, 3), depths
    split, tail, full, l0c, base_k, steps = np.ix_(*axes, np.arange(1, 9))
    k_l1 = base_k * steps
    whole_row_bytes = 2 * align_up(k, 16)
    can_split = (split - 1) * cdiv(k, split) < k
    pending = []
    for base_m in range(16, min(512, align_up(m, 16)) + 1, 16):
        for base_n in range(16, min(512, align_up(n, 16)) + 1, 16):
            jobs = cdiv(m, base_m) * cdiv(n, base_n) * split
            l1 = np.where(full == 1, align_up(m, 16) * whole_row_bytes, base_m * 4 * k_l1)
            l1 += np.where(full == 2, align_up(n, 16) * whole_row_bytes, base_n * 4 * k_l1)
            fits = (l1 <= L1_BYTES) & (4 * max(base_m, base_n) * base_k <= L0_BYTES)
            fits = fits & (l0c * base_m * base_n * 4 <= L0C_BYTES) & (tail >= 0)
            legal = fits & ((split == 1) | (jobs <= CORES) & can_split & (full == 0))
            indices = np.unravel_index(np.flatnonzero(legal), legal.shape)
            i_split, i_tail, i_full, i_l0c, i_depth, i_steps = indices
            pending.append(
                [
                    l1[0, 0, i_full, 0, i_depth, i_steps],
                    np.full_like(i_split, base_m),
                    np.full_like(i_split, base_n),
                    depths[i_depth],
                    depths[i_depth] * (i_steps + 1),
                    i_l0c + 1,
                    i_split + 1,
                    i_tail,
                    i_full,
                ]
            )
            if sum(len(columns[0]) for columns in pending) >= CHUNK:
                yield np.hstack(pending)
                pending = []
    if pending:
        yield np.hstack(pending)


def busiest_tiles(m, n, base_m, base_n, split, tail):
    """Return the count, height and width of each shape of core 0's tiles, ending with its last."""
    down, bottom = np.divmod(m, base_m)
    across, right = np.divmod(n, base_n)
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
        np.minimum(side, align_up(cdiv(side, cut), 16))
        for side, cut in zip(sides, cuts, strict=True)
    ]
    tiles = [(c, *shape[1:]) for c, shape in zip(counts, shapes, strict=True) if c.any()]
    return [*tiles, (1, *sides)]


def cycles(m, n, k, base_m, base_n, base_k, k_l1, l0c, split, tail, full):
    """Return the model's cycles for each tiling of a batch."""
    ks = cdiv(k, split)
    whole_loads, rest = np.divmod(ks, k_l1)
    line = whole_loads * align_up(2 * k_l1, 128) + align_up(2 * rest, 128)
    load_latency = 500 * (whole_loads + (rest > 0))
    steps = cdiv(ks, base_k)
    depth = align_up(ks, 16)
    streams_a = full != 1
    streams_b = full != 2
    is_split = split > 1
    preload = cdiv(np.array([0, m, n]) * align_up(2 * k, 128), 100)[full]
    mte2 = preload
    mte1 = 0
    cube_total = 0
    fixpipe = 0
    vector = 0
    for count, h, w in busiest_tiles(m, n, base_m, base_n, split, tail):
        rows = align_up(h, 16)
        columns = align_up(w, 16)
        cube = (rows * columns * depth >> 12) + 2 * steps
        fix = 164 + cdiv(h * align_up(w * (2 + 2 * is_split), 32), 80)
        vec = cdiv(h, 2 * split) * ((w + 63 >> 6) * (split - 1) + cdiv(w * (4 * split + 2), 40))
        vec *= is_split
        stall = np.maximum(0, fix - 2 * (cube // steps)) * (l0c == 1)
        mte2 = mte2 + count * (cdiv((h * streams_a + w * streams_b) * line, 100) + load_latency)
        mte1 = mte1 + count * (((rows + columns) * depth >> 7) + 27 * steps)
        cube_total = cube_total + count * (cube + stall)
        fixpipe = fixpipe + count * fix
        vector = vector + count * vec
    first = np.minimum(m, base_m) * streams_a + np.minimum(n, base_n) * streams_b
    fill = preload + 500 + cdiv(first * align_up(2 * np.minimum(ks, k_l1), 128), 100)
    behind = np.maximum(
        np.maximum(cube_total - stall, mte1), np.maximum(fixpipe - fix, vector - vec)
    )
    return np.maximum(mte2, fill + behind) + fix + vec


def best(m, n, k, top):
    """Return the `top` rows of cycles, l1_used and the tiling. Time rises with cycles."""
    kept = np.empty((10, 0), np.int64)
    for batch in legal_batches(m, n, k):
        if batch.size:
            cost = cycles(m, n, k, *batch[1:])
            last = min(top, len(cost)) - 1
            is_among_best = cost <= np.partition(cost, last)[last]
            kept = np.hstack([kept, np.vstack([cost[is_among_best], batch[:, is_among_best]])])
            kept = kept[:, np.lexsort(kept[::-1])[:top]]
    return kept.T
