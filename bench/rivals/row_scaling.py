"""`branch` and `cycles` of src [rows, 1] to dst [rows, cols], in NumPy and in polars.

Both know the pattern, the dtype and the prices in advance, and neither checks a limit.
"""

import numpy as np
import polars as pl

LABELS = [
    *("copy", "duplicate", "last2_e2b", "last2_gather_one", "last2_gather_two"),
    *("last2_le_vl_unaligned", "last2_gt_vl_unaligned", "last2_gt_vl_aligned", "nlast3_gather"),
]
COPY, DUPLICATE, E2B, GATHER_ONE, GATHER_TWO, LE_VL, GT_VL, GT_VL_ALIGNED, GATHER3 = range(9)


def _geometry(size):
    """Lanes, their logarithm, a Store's cycles and the index registers."""
    lanes = 256 // min(size, 4)
    return lanes, lanes.bit_length() - 1, 5 if size < 4 else 1, 2 if size == 1 else 1


def _short_rows(size, rows, cols, where):
    """Conditions, leaves and cycles for rows within one register. `where` is NumPy's or polars'."""
    lanes, _, store, z = _geometry(size)
    stores = -(-rows // where(cols > lanes, 1, lanes // cols))
    setup = 28 + z * (1 + store)
    gather_two = setup + 1 + 2 * z + stores * (store + z - 1) + (stores - 1) * 2 * (1 + z)
    cases = [
        (cols == 1, COPY, 20),
        (rows == 1, DUPLICATE, 23 + (cols + lanes - 1) // lanes * (store + 1)),
        (cols == (lanes // 8 if size > 1 else 0), E2B, 23 + (rows + 7) // 8 * (store + 1)),
        (cols >= lanes // 2, LE_VL, 20 + rows * store),
        (rows * cols < lanes, GATHER_ONE, setup + store + z),
    ]
    return cases, GATHER_TWO, gather_two


def _narrow(size, rows, cols, branch, cycles):
    """Nearly every row is longer than a register. Cost all as such, then mend the others."""
    lanes, shift, store, _ = _geometry(size)
    aligned = (cols & (lanes // 8 - 1)) == 0
    np.add(aligned.view(np.int8), GT_VL, out=branch)
    np.right_shift(cols, shift, out=cycles)
    cycles += 1
    cycles *= store
    cycles *= rows
    cycles += 20
    at = np.flatnonzero(aligned)
    cycles[at] = 23 + rows[at] * ((cols[at] + lanes - 1) >> shift) * (store + 1)
    at = np.flatnonzero((cols <= lanes) | (rows == 1))
    cases, last_leaf, last_cycles = _short_rows(size, rows[at], cols[at], np.where)
    conditions, leaves, costs = zip(*cases, strict=True)
    branch[at] = np.select(conditions, leaves, last_leaf)
    cycles[at] = np.select(conditions, costs, last_cycles)


def _wide(rows, cols, branch, cycles):
    """A 64-bit type appends an axis of 2, so every row that is not a copy is a rank-3 gather."""
    branch[:] = GATHER3
    np.right_shift(cols, 5, out=cycles)
    cycles *= 5
    cycles += 9
    cycles *= rows
    cycles += 55
    at = np.flatnonzero(cols < 32)
    short = cols[at]
    cycles[at] = np.where(short == 1, 20, 64 + 5 * (rows[at] // (32 // short)))
    branch[at[short == 1]] = COPY


def with_numpy(size, rows, cols, branch, cycles, chunk=32768):
    for start in range(0, len(rows), chunk):
        part = [column[start : start + chunk] for column in (rows, cols, branch, cycles)]
        _wide(*part) if size == 8 else _narrow(size, *part)


def with_polars(size, frame):
    rows, cols = pl.col("rows"), pl.col("cols")
    lanes, _, store, _ = _geometry(size)

    def where(condition, then, otherwise):
        return pl.when(condition).then(then).otherwise(otherwise)

    if size == 8:
        cases = [(cols == 1, COPY, 20), (cols < 32, GATHER3, 64 + 5 * (rows // (32 // cols)))]
        branch, cycles = GATHER3, 55 + rows * (cols // 32 * 5 + 9)
    else:
        cases, branch, cycles = _short_rows(size, rows, cols, where)
        long, aligned = cols > lanes, cols % (lanes // 8) == 0
        cases[2:2] = [
            (
                long & aligned,
                GT_VL_ALIGNED,
                23 + rows * ((cols + lanes - 1) // lanes) * (store + 1),
            ),
            (long, GT_VL, 20 + rows * (cols // lanes + 1) * store),
        ]
    branch = pl.lit(branch, pl.Int8)
    for condition, leaf, cost in reversed(cases):
        branch = where(condition, pl.lit(leaf, pl.Int8), branch)
        cycles = where(condition, cost, cycles)
    return frame.lazy().select(branch=branch, cycles=cycles).collect(engine="streaming")
