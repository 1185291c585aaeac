"""The kernel's formula as plain Python against the oracle. It needs no compiling."""

import functools
import random

from branch_matrix.cases import DTYPES, LIMIT_CASES, boundary_cases, expected_rows
from oracles import broadcast as oracle
from oracles.broadcast_selector import BYTES
from tilewright.cost.explain.query import read_query
from tilewright.kernels.arithmetic import ABSENT
from tilewright.models.broadcast import BROADCAST


@functools.cache
def trials():
    """Pairs of the formula's arguments and the results that it must give."""

    @functools.cache
    def hardware(dtype):
        query = read_query(BROADCAST, None, {"dtype": dtype, "src": 1, "dst": 1})
        return query.value("element_bytes"), query.value("prices")

    def trial(dtype, src, dst, const_rank, expected, scalar=False, head=20):
        size, prices = hardware(dtype)
        return (size, src, dst, const_rank, scalar, head, prices), {"status": "ok"} | expected

    found = [trial(*c.query, row) for c, row in zip(boundary_cases(), expected_rows(), strict=True)]
    random.Random(0).shuffle(found)  # so that a fault shows early
    first = [trial(*query, {"status": status}) for *query, status in LIMIT_CASES]
    for dtype in DTYPES:
        for extra in (-1, 0, 1):
            query = dtype, [1, 1], [1, 512 // BYTES[dtype] + extra], 2
            first.append(trial(*query, oracle.broadcast(*query, scalar=True), scalar=True))
    for head, status in {
        -1: "vf_head_cycles",
        0: "ok",
        10**6: "ok",
        10**6 + 1: "vf_head_cycles",
    }.items():
        first.append(trial("int8", [1], [1], 1, {"status": status}, head=head))
    query = "float16", [8, 1, 1], [8, 16, 17]
    first.append(trial(*query, ABSENT, oracle.broadcast(*query, 3)))
    return first + found


def first_disagreement(formula):
    for arguments, expected in trials():
        values = BROADCAST.result_values(formula(*arguments))
        row = BROADCAST.decode(values)
        if row | expected != row or (values[0] and any(values[1:])):
            return arguments[:-1]
    return None
