"""Shapes just below, on and just above each of the device's thresholds, with the oracle's rows.

They are built from the register geometry alone, and not from the selector under test.
"""

import functools
from itertools import product
from typing import NamedTuple

from oracles import broadcast as oracle
from oracles.broadcast_selector import BYTES, LANES

DTYPES = ("int8", "float16", "float32", "int64")

# One letter for each axis: kept or stretched.
PATTERNS = (
    *("K", "S", "KK", "SS", "KS", "SK"),
    *("KKS", "KSS", "SKS", "SSK", "SKK", "KSK"),
    *("KSKS", "SKKS", "KKSS", "SKSK", "KSSK", "KSKK"),
    *("SKSKS", "KSKSK", "KKSSK", "SSKKS", "SKKSK", "KSKKS", "SKSSKS", "KSKSSK"),
    *("KSKKSKS", "SKSKSKSK", "SKSKSKSKS", "KSKSKSKSK"),
)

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


class Case(NamedTuple):
    dtype: str
    src: list
    dst: list
    const_rank: int
    pattern: str

    @property
    def query(self):
        return self[:4]


def _tails(dtype, thorough):
    """The last three extents."""
    lanes = LANES[BYTES[dtype]]
    block, half = lanes // 8, lanes // 2
    tails = []
    for unit in (1, 2) if BYTES[dtype] == 8 else (1,):  # a kept 64-bit axis is doubled
        edges = (block, half, half + block, lanes, 2 * lanes - block, 2 * lanes, 2 * lanes + block)
        tails += [(2, 3, edge // unit + step) for edge, step in product(edges, (-1, 0, 1))]
        tails += [(3, p, 2 * lanes // unit) for p in (7, 8, 9)]
        if thorough:
            tails += [(2, p, block // unit) for p in (3, 4, 5, 7, 8, 9, 15, 16, 17, 24)]
            tails += [(5, 11, 5), (2, 2, 1), (2, 1, 3), (1, 3, 2), (3, 2, 3 * lanes + 5)]
        for d1, total in product((2, 3), range(lanes - 3, lanes + 4)):
            for plane in {total // unit, total // unit // d1, -(-total // unit // d1)}:
                lasts = [last for last in range(2, half // unit) if plane % last == 0]
                tails += [(d1, plane // last, last) for last in lasts[: 1 + thorough]]
    return list(dict.fromkeys(tails))


@functools.cache
def boundary_cases():
    cases = {}
    for dtype, pattern in product(DTYPES, PATTERNS):
        rank = len(pattern)
        for number, tail in enumerate(_tails(dtype, thorough=rank <= 4)):
            for d0 in (3, 1) if rank == 4 and number % 2 else (3,):
                dst = [2, 2, 1 + number % 2, 2, 2, d0, *tail][-rank:]
                src = [size if kind == "K" else 1 for size, kind in zip(dst, pattern, strict=True)]
                for const_rank in (rank, -1) if rank <= 5 else (rank,):
                    case = Case(dtype, src, dst, const_rank, pattern)
                    cases[repr(case.query)] = case
    return list(cases.values())


@functools.cache
def expected_rows():
    return [oracle.broadcast(*case.query) for case in boundary_cases()]
