"""Compares a Broadcast formula with the oracle. The formula runs as plain Python, uncompiled."""

import functools
import random
from typing import NamedTuple

from branch_matrix.cases import DTYPES, LIMIT_CASES, cases_with_rows
from oracles import broadcast as oracle
from oracles.broadcast_selector import BYTES
from tilewright.cost.explain.query import read_query
from tilewright.kernels.arithmetic import ABSENT
from tilewright.models.broadcast import BROADCAST

STATUS_OF_HEAD_CYCLES = {-1: "vf_head_cycles", 0: "ok", 10**6: "ok", 10**6 + 1: "vf_head_cycles"}


class FormulaCheck(NamedTuple):
    """The arguments of one call of the formula, and the outputs that it must give."""

    arguments: dict
    expected: dict


@functools.cache
def _hardware(dtype):
    query = read_query(BROADCAST, None, {"dtype": dtype, "src": 1, "dst": 1})
    return {name: query.value(name) for name in ("element_bytes", "prices")}


def _check(dtype, src, dst, const_rank, expected, scalar=False, head_cycles=oracle.HEAD_CYCLES):
    arguments = {
        "src": src,
        "dst": dst,
        "const_rank": const_rank,
        "scalar": scalar,
        "vf_head_cycles": head_cycles,
    }
    return FormulaCheck(arguments | _hardware(dtype), {"status": "ok"} | expected)


@functools.cache
def formula_checks():
    """Return checks of the limits, the scalar fill, the default rank and every boundary case."""
    checks = [_check(*query, {"status": status}) for *query, status in LIMIT_CASES]
    for dtype in DTYPES:
        for offset in (-1, 0, 1):
            query = (dtype, [1, 1], [1, 512 // BYTES[dtype] + offset], 2)
            checks.append(_check(*query, oracle.broadcast(*query, scalar=True), scalar=True))
    for head_cycles, status in STATUS_OF_HEAD_CYCLES.items():
        checks.append(_check("int8", [1], [1], 1, {"status": status}, head_cycles=head_cycles))
    query = ("float16", [8, 1, 1], [8, 16, 17])
    checks.append(_check(*query, ABSENT, oracle.broadcast(*query, const_rank=3)))

    # Shuffling makes a fault in any leaf show early.
    boundary_checks = [_check(*case.query, row) for case, row in cases_with_rows()]
    random.Random(0).shuffle(boundary_checks)
    return checks + boundary_checks


def first_disagreement(formula):
    """Return the arguments of the first check that `formula` fails, or None if it passes all."""
    for arguments, expected in formula_checks():
        values = BROADCAST.result_values(formula(**arguments))
        row = BROADCAST.decode(values)
        status, *outputs = values
        has_costs_despite_status = status != 0 and any(outputs)
        if row | expected != row or has_costs_despite_status:
            return {name: value for name, value in arguments.items() if name != "prices"}
    return None
