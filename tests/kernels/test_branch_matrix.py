"""Reconciles the branch matrix: every leaf and every boundary, on every path to a result."""

from collections import defaultdict

import pytest

import tilewright as tw
from branch_matrix.cases import DTYPES, boundary_cases, expected_rows
from branch_matrix.check import first_disagreement
from branch_matrix.coverage import approaches, paths
from branch_matrix.page import page
from oracles.broadcast_selector import BYTES, LANES
from support import ROOT
from tilewright.kernels.broadcast.cost import broadcast
from tilewright.kernels.broadcast.leaves import BRANCHES

LAST = {"L == B", "L < H", "L <= V", "L % B == 0"}
NLAST = {"L < H", "L <= V", "L % B == 0"}
CONDITIONS = {
    "last2": LAST | {"L*P < V"},
    "last3": LAST | {"L*P > H", "P % 8 == 0", "L*P > V", "L*P < V"},
    "last4": LAST | {"P % 8 == 0", "L*P*d1 < V", "L*P < V"},
    "lastn": {"L <= V"},
    "nlast2": NLAST | {"L*P < V", "L % V == 0", "P > 8"},
    "nlast3": NLAST | {"L*P < V", "L % V == 0"},
    "nlast4": NLAST | {"L*P*d1 < V", "L*P < V", "L % V == 0"},
    "nlastn": NLAST | {"L*P*d1 < V", "L*P < V"},
}


def is_possible(branch, dtype):
    if dtype == "int64":
        return branch == "copy" or branch.startswith("nlast")
    avoided = ("e2b", "4_gather", "n_dyn_gather") if dtype == "int8" else ()
    return not any(part in branch for part in (*avoided, "b64"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("side", "count"), [("last", 26), ("nlast", 29), (("copy", "dup"), 2)])
def test_every_leaf_that_a_width_can_reach_is_reached(dtype, side, count):
    leaves = [branch for branch in BRANCHES if branch.startswith(side)]
    rows = zip(boundary_cases(), expected_rows(), strict=True)
    reached = {row["branch"] for case, row in rows if case.dtype == dtype}
    assert len(leaves) == count
    assert reached.intersection(leaves) == {leaf for leaf in leaves if is_possible(leaf, dtype)}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", CONDITIONS)
def test_every_condition_is_tried_below_on_and_above_its_boundary(family, dtype):
    expected = set(CONDITIONS[family])
    if dtype == "int64" and family.startswith("last"):
        expected = set()
    elif dtype == "int8":
        expected -= {"L == B", "P % 8 == 0", "L*P > H", "L*P > V"}
        expected -= {"L < H", "L*P*d1 < V", "L*P < V"} if family[-1] in "4n" else set()
    found = {key[1]: near for key, near in approaches().items() if key[::2] == (family, dtype)}
    assert set(found) == expected
    unit, block = 1 + (dtype == "int64"), LANES[BYTES[dtype]] // 8
    for condition, (below, on, above) in found.items():
        # L is a multiple of B wherever these are tested; a product cannot be every number.
        is_coarse = condition in ("L*P > H", "L % V == 0")
        step = block if is_coarse else 8 * block if condition == "L*P > V" else unit
        step = 2 if condition.endswith("< V") else step
        if condition == "L*P > V":  # tested only when P is a multiple of 8, so never below
            assert (below, on, above) == (None, 0, step)
        else:
            assert -step <= below < on == 0 < above <= step, condition


def test_both_kinds_of_the_second_last_axis_meet_the_e2b_test():
    tests = ((branch[:5], test) for _, branch, path in paths() for test in path.tests)
    seen = {(family, test.holds) for family, test in tests if test.condition == "P_kept == 1"}
    assert seen == {(family, holds) for family in ("last3", "last4") for holds in (False, True)}


def test_the_compiled_kernel():
    names = ("dtype", "src", "dst", "const_rank")
    cases = [dict(zip(names, case.query, strict=True)) for case in boundary_cases()]
    rows = tw.evaluate("broadcast", cases).select(list(expected_rows()[0])).to_dicts()
    for case, row, expected in zip(cases, rows, expected_rows(), strict=True):
        assert row == expected, case


def test_the_formula_as_plain_python():
    assert first_disagreement(broadcast) is None


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_symbolic_tree_of_each_pattern(dtype):
    groups = defaultdict(list)
    for case, expected in zip(boundary_cases(), expected_rows(), strict=True):
        if case.dtype == dtype:
            groups[case.pattern, case.const_rank].append((case.dst, expected))
    for (pattern, const_rank), cases in groups.items():
        names = list("ABCDEFGHI"[: len(pattern)])
        src = [name if kind == "K" else 1 for name, kind in zip(names, pattern, strict=True)]
        tree = tw.explain("broadcast", dtype=dtype, src=src, dst=names, const_rank=const_rank)
        for dst, expected in cases:
            row = tree.evaluate(**dict(zip(names, dst, strict=True)))
            assert row == row | expected, (pattern, const_rank, dst)


def test_the_page_is_current():
    assert (ROOT / "docs/branch-matrix.md").read_text() == page(), "run `make matrix`"
