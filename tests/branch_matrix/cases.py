"""Shapes just below, on and just above each of the device's thresholds, with the oracle's rows.

The shapes are built from the register geometry alone, and not from the selector under test.
"""

import functools
import math
from itertools import product
from typing import NamedTuple

from oracles import broadcast as oracle
from oracles.broadcast_selector import BYTES, LANES

DTYPES = ("int8", "float16", "float32", "int64")

# A pattern has a letter for each axis: K if the axis is kept, and S if it is stretched.
PATTERNS_BY_RANK = {
    1: ("K", "S"),
    2: ("KK", "SS", "KS", "SK"),
    3: ("KKS", "KSS", "SKS", "SSK", "SKK", "KSK"),
    4: ("KSKS", "SKKS", "KKSS", "SKSK", "KSSK", "KSKK"),
    5: ("SKSKS", "KSKSK", "KKSSK", "SSKKS", "SKKSK", "KSKKS"),
    6: ("SKSSKS", "KSKSSK"),
    7: ("KSKKSKS",),
    8: ("SKSKSKSK",),
    9: ("SKSKSKSKS", "KSKSKSKSK"),
}
PATTERNS = [pattern for patterns in PATTERNS_BY_RANK.values() for pattern in patterns]

# Queries on either side of each limit. The columns are dtype, src, dst, const_rank and status.
LIMIT_CASES = [
    ("fp8", [1], [2], 1, "dtype"),
    ("int8", [1] * 10, [2] * 10, 10, "rank"),
    ("int8", [4], [2, 4], 2, "rank"),
    ("int8", [1, 4], [2, 4], 3, "const_rank"),
    ("int8", [3, 4], [2, 4], 2, "shape"),
    ("int8", [0], [0], 1, "shape"),
    ("int8", [2**31 - 1], [2**31 - 1], 1, "ok"),
    ("int64", [2**31 - 1], [2**31 - 1], 1, "ok"),
    ("int8", [2**31], [2**31], 1, "elements"),
    ("int8", [2**32, 2**32], [2**32, 2**32], 2, "elements"),
    ("int64", [2**15, 1], [2**15, 2**15], 2, "elements"),
    ("int8", [1], [65535 * 256], 1, "ok"),
    ("int8", [1], [65535 * 256 + 1], 1, "duplicate_loops"),
    ("int16", [1, 65535], [2, 65535], 2, "ok"),
    ("int16", [1, 65536], [2, 65536], 2, "extent"),
    ("int64", [1, 32767], [2, 32767], 2, "ok"),
    ("int64", [1, 32768], [2, 32768], 2, "extent"),
    ("int16", [1, 256, 256], [2, 256, 256], 3, "ok"),
    ("int16", [1, 256, 256], [2, 256, 256], -1, "extent"),
    ("int16", [65536, 1, 2, 1, 2], [65536, 2, 2, 2, 2], 5, "extent"),
    ("int16", [2, 255, 257, 1], [2, 255, 257, 2], 4, "ok"),
    ("int16", [2, 256, 256, 1], [2, 256, 256, 2], 4, "stride"),
    ("int16", [1, 256, 256, 1], [1, 256, 256, 2], 4, "ok"),
    ("int8", [], [], 0, "rank"),
    ("int8", [1] * 9, [2] * 9, 9, "ok"),
    ("int8", [1, 4], [2, 4], 0, "const_rank"),
    ("int8", [1, 4], [2, 4], -2, "const_rank"),
    ("int8", [2, 4], [1, 4], 2, "shape"),
    ("int16", [65535, 1], [65535, 2], 2, "ok"),
    ("int16", [65535, 1, 2, 1, 2], [65535, 2, 2, 2, 2], 5, "ok"),
    ("int16", [1, 1, 255, 257], [2, 1, 255, 257], 4, "ok"),
    ("int16", [1, 1, 256, 256], [2, 1, 256, 256], 4, "stride"),
    ("int16", [2, 1, 255, 257], [2, 2, 255, 257], 4, "ok"),
    ("int16", [2, 1, 256, 256], [2, 2, 256, 256], 4, "stride"),
    ("int16", [2, 255, 1, 257], [2, 255, 2, 257], 4, "ok"),
    ("int16", [2, 256, 1, 256], [2, 256, 2, 256], 4, "stride"),
    ("int16", [1, 256, 1, 256], [2, 256, 2, 256], 4, "ok"),
    ("int64", [1, 256, 1, 128], [2, 256, 2, 128], 4, "ok"),
    ("int64", [2, 256, 1, 128], [2, 256, 2, 128], 4, "stride"),
    ("int64", [2, 1, 255, 128], [2, 2, 255, 128], 4, "ok"),
    ("int64", [65535, 1, 2, 1, 2], [65535, 2, 2, 2, 2], 5, "ok"),
    ("int64", [65536, 1, 2, 1, 2], [65536, 2, 2, 2, 2], 5, "extent"),
]


class BoundaryCase(NamedTuple):
    dtype: str
    src: list
    dst: list
    const_rank: int
    pattern: str

    @property
    def query(self):
        return self.dtype, self.src, self.dst, self.const_rank


def _tails_near_register_size(lanes, lanes_per_element, lengths_per_plane):
    """Yield tails with short rows whose last two, or all three, extents nearly fill a register."""
    half = lanes // 2
    for d1, total_lanes in product((2, 3), range(lanes - 3, lanes + 4)):
        elements = total_lanes // lanes_per_element
        for plane in {elements, elements // d1, math.ceil(total_lanes / lanes_per_element / d1)}:
            lengths = [n for n in range(2, half // lanes_per_element) if plane % n == 0]
            for length in lengths[:lengths_per_plane]:
                yield d1, plane // length, length


def _tails(dtype, is_thorough):
    """Return the *tails* to try, which are the last three extents of a destination."""
    lanes = LANES[BYTES[dtype]]
    block = lanes // 8
    half = lanes // 2
    thresholds = (block, half, half + block, lanes, 2 * lanes - block, 2 * lanes, 2 * lanes + block)

    tails = []
    # The device doubles a kept last axis of 64-bit elements, so such types try both scales.
    scales = (1, 2) if BYTES[dtype] == 8 else (1,)
    for scale in scales:
        for threshold, offset in product(thresholds, (-1, 0, 1)):
            tails.append((2, 3, threshold // scale + offset))
        tails += [(3, rows, 2 * lanes // scale) for rows in (7, 8, 9)]
        if is_thorough:
            tails += [(2, rows, block // scale) for rows in (3, 4, 5, 7, 8, 9, 15, 16, 17, 24)]
            tails += [(5, 11, 5), (2, 2, 1), (2, 1, 3), (1, 3, 2), (3, 2, 3 * lanes + 5)]
        tails += _tails_near_register_size(lanes, scale, 2 if is_thorough else 1)
    return list(dict.fromkeys(tails))


@functools.cache
def boundary_cases():
    """Return a case for every dtype, pattern and tail, without repeating a query."""
    cases = {}
    for dtype, pattern in product(DTYPES, PATTERNS):
        rank = len(pattern)
        const_ranks = (rank, -1) if rank <= 5 else (rank,)
        for number, tail in enumerate(_tails(dtype, is_thorough=rank <= 4)):
            # Every other tail also meets an outer extent of 2, and at rank 4 a leading extent of 1.
            is_odd = number % 2 == 1
            outer_extents = [2, 2, 2 if is_odd else 1, 2, 2]
            d0_extents = (3, 1) if rank == 4 and is_odd else (3,)
            for d0, const_rank in product(d0_extents, const_ranks):
                dst = [*outer_extents, d0, *tail][-rank:]
                src = [size if kind == "K" else 1 for size, kind in zip(dst, pattern, strict=True)]
                case = BoundaryCase(dtype, src, dst, const_rank, pattern)
                cases[repr(case.query)] = case
    return list(cases.values())


@functools.cache
def expected_rows():
    """Return the oracle's row for each of the boundary cases."""
    return [oracle.broadcast(*case.query) for case in boundary_cases()]


def cases_with_rows():
    """Return each boundary case together with the oracle's row for it."""
    return zip(boundary_cases(), expected_rows(), strict=True)
