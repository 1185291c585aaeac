"""Broadcast's `branch` and `cycles` from [rows, 1] to [rows, cols], in NumPy and in polars.

Both know the pattern, the dtype and the instructions' cycles in advance, and neither checks a
limit. `size` is the bytes of one element.
"""

import numpy as np
import polars as pl

LABELS = [
    *("copy", "duplicate", "last2_e2b", "last2_gather_one", "last2_gather_two"),
    *("last2_le_vl_unaligned", "last2_gt_vl_unaligned", "last2_gt_vl_aligned", "nlast3_gather"),
]
COPY, DUPLICATE, E2B, GATHER_ONE, GATHER_TWO, LE_VL, GT_VL, GT_VL_ALIGNED, GATHER3 = range(9)


def _geometry(size):
    """Return a register's lanes, their log2, a store's cycles and the number of index registers."""
    lanes = 256 // min(size, 4)
    return lanes, lanes.bit_length() - 1, 5 if size < 4 else 1, 2 if size == 1 else 1


def _short_rows(size, rows, cols, where):
    """Cost the rows that fit in one register. `where` is NumPy's or polars' conditional.

    This returns the cases, each a condition with its leaf and its cycles, and then the leaf and
    the cycles for a row that meets no condition.
    """
    lanes, _, store_cycles, index_registers = _geometry(size)
    stores = -(-rows // where(cols > lanes, 1, lanes // cols))
    setup = 28 + index_registers * (1 + store_cycles)
    gather_two = (
        setup
        + 1
        + 2 * index_registers
        + stores * (store_cycles + index_registers - 1)
        + (stores - 1) * 2 * (1 + index_registers)
    )
    cases = [
        (cols == 1, COPY, 20),
        (rows == 1, DUPLICATE, 23 + (cols + lanes - 1) // lanes * (store_cycles + 1)),
        (cols == (lanes // 8 if size > 1 else 0), E2B, 23 + (rows + 7) // 8 * (store_cycles + 1)),
        (cols >= lanes // 2, LE_VL, 20 + rows * store_cycles),
        (rows * cols < lanes, GATHER_ONE, setup + store_cycles + index_registers),
    ]
    return cases, GATHER_TWO, gather_two


def _up_to_32_bits(size, rows, cols, branch, cycles):
    """Cost every row as longer than a register, as nearly all are, and then correct the rest."""
    lanes, shift, store_cycles, _ = _geometry(size)
    aligned = (cols & (lanes // 8 - 1)) == 0
    np.add(aligned.view(np.int8), GT_VL, out=branch)
    np.right_shift(cols, shift, out=cycles)
    cycles += 1
    cycles *= store_cycles
    cycles *= rows
    cycles += 20
    indices = np.flatnonzero(aligned)
    cycles[indices] = 23 + rows[indices] * ((cols[indices] + lanes - 1) >> shift) * (
        store_cycles + 1
    )
    indices = np.flatnonzero((cols <= lanes) | (rows == 1))
    cases, last_leaf, last_cycles = _short_rows(size, rows[indices], cols[indices], np.where)
    conditions, leaves, costs = zip(*cases, strict=True)
    branch[indices] = np.select(conditions, leaves, last_leaf)
    cycles[indices] = np.select(conditions, costs, last_cycles)


def _64_bits(rows, cols, branch, cycles):
    """A 64-bit type appends an axis of 2, so every row that is not a copy is a rank-3 gather."""
    branch[:] = GATHER3
    np.right_shift(cols, 5, out=cycles)
    cycles *= 5
    cycles += 9
    cycles *= rows
    cycles += 55
    indices = np.flatnonzero(cols < 32)
    short = cols[indices]
    cycles[indices] = np.where(short == 1, 20, 64 + 5 * (rows[indices] // (32 // short)))
    branch[indices[short == 1]] = COPY


def with_numpy(size, rows, cols, branch, cycles, chunk=32768):
    for start in range(0, len(rows), chunk):
        part = [column[start : start + chunk] for column in (rows, cols, branch, cycles)]
        if size == 8:
            _64_bits(*part)
        else:
            _up_to_32_bits(size, *part)


def with_polars(size, frame):
    rows = pl.col("rows")
    cols = pl.col("cols")
    lanes, _, store_cycles, _ = _geometry(size)

    def where(condition, then, otherwise):
        return pl.when(condition).then(then).otherwise(otherwise)

    if size == 8:
        cases = [(cols == 1, COPY, 20), (cols < 32, GATHER3, 64 + 5 * (rows // (32 // cols)))]
        branch = GATHER3
        cycles = 55 + rows * (cols // 32 * 5 + 9)
    else:
        cases, branch, cycles = _short_rows(size, rows, cols, where)
        is_long = cols > lanes
        aligned = cols % (lanes // 8) == 0
        cases[2:2] = [
            (
                is_long & aligned,
                GT_VL_ALIGNED,
                23 + rows * ((cols + lanes - 1) // lanes) * (store_cycles + 1),
            ),
            (is_long, GT_VL, 20 + rows * (cols // lanes + 1) * store_cycles),
        ]
    branch = pl.lit(branch, pl.Int8)
    for condition, leaf, cost in reversed(cases):
        branch = where(condition, pl.lit(leaf, pl.Int8), branch)
        cycles = where(condition, cost, cycles)
    return frame.lazy().select(branch=branch, cycles=cycles).collect(engine="streaming")
