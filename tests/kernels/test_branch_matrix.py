"""Broadcast's boundary cases reach every leaf and threshold, and all its forms agree on them."""

from collections import defaultdict

import pytest

import tilewright as tw
from branch_matrix.cases import DTYPES, boundary_cases, cases_with_rows, expected_rows
from branch_matrix.check import first_disagreement
from branch_matrix.coverage import family_of, nearest_offsets, traced_cases
from branch_matrix.page import page
from oracles.broadcast_selector import BYTES, LANES
from support import ROOT
from tilewright.kernels.broadcast.cost import broadcast
from tilewright.kernels.broadcast.leaves import BRANCHES

LAST_CONDITIONS = {"L == B", "L < H", "L <= V", "L % B == 0"}
NLAST_CONDITIONS = {"L < H", "L <= V", "L % B == 0"}
CONDITIONS = {
    "last2": LAST_CONDITIONS | {"L*P < V"},
    "last3": LAST_CONDITIONS | {"L*P > H", "P % 8 == 0", "L*P > V", "L*P < V"},
    "last4": LAST_CONDITIONS | {"P % 8 == 0", "L*P*d1 < V", "L*P < V"},
    "lastn": {"L <= V"},
    "nlast2": NLAST_CONDITIONS | {"L*P < V", "L % V == 0", "P > 8"},
    "nlast3": NLAST_CONDITIONS | {"L*P < V", "L % V == 0"},
    "nlast4": NLAST_CONDITIONS | {"L*P*d1 < V", "L*P < V", "L % V == 0"},
    "nlastn": NLAST_CONDITIONS | {"L*P*d1 < V", "L*P < V"},
}
E2B_CONDITIONS = {"L == B", "P % 8 == 0", "L*P > H", "L*P > V"}
GATHER_CONDITIONS = {"L < H", "L*P*d1 < V", "L*P < V"}


def can_reach(branch, dtype):
    if dtype == "int64":
        return branch == "copy" or branch.startswith("nlast")
    if dtype == "int8" and any(part in branch for part in ("e2b", "4_gather", "n_dyn_gather")):
        return False
    return "b64" not in branch


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("prefix", "count"), [("last", 26), ("nlast", 29), (("copy", "dup"), 2)])
def test_every_leaf_that_a_width_can_reach_is_reached(dtype, prefix, count):
    leaves = [branch for branch in BRANCHES if branch.startswith(prefix)]
    reached = {row["branch"] for case, row in cases_with_rows() if case.dtype == dtype}
    assert len(leaves) == count
    assert reached.intersection(leaves) == {leaf for leaf in leaves if can_reach(leaf, dtype)}


def expected_conditions(family, dtype):
    if dtype == "int64" and family.startswith("last"):
        return set()
    if dtype == "int8" and family.endswith(("4", "n")):
        return CONDITIONS[family] - E2B_CONDITIONS - GATHER_CONDITIONS
    if dtype == "int8":
        return CONDITIONS[family] - E2B_CONDITIONS
    return CONDITIONS[family]


def smallest_step(condition, dtype):
    """Return the distance within which the cases must come to a condition's threshold."""
    block = LANES[BYTES[dtype]] // 8
    if condition.endswith("< V"):
        return 2  # A product of extents cannot be every number.
    if condition in ("L*P > H", "L % V == 0"):
        return block  # These are tested only when L is a multiple of B.
    if condition == "L*P > V":
        return 8 * block  # This is tested only when L is B and P is a multiple of 8.
    return 2 if dtype == "int64" else 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", CONDITIONS)
def test_every_condition_is_tried_below_on_and_above_its_boundary(family, dtype):
    offsets_by_condition = {
        condition: offsets
        for (case_family, condition, case_dtype), offsets in nearest_offsets().items()
        if case_family == family and case_dtype == dtype
    }
    assert set(offsets_by_condition) == expected_conditions(family, dtype)
    for condition, (below, on, above) in offsets_by_condition.items():
        step = smallest_step(condition, dtype)
        if condition == "L*P > V":
            # With P at least 8, L * P is never below V.
            assert (below, on, above) == (None, 0, step)
        else:
            assert -step <= below < on == 0 < above <= step, condition


def test_both_kinds_of_the_second_last_axis_meet_the_e2b_test():
    outcomes = {
        (family_of(traced.branch), test.holds)
        for traced in traced_cases()
        for test in traced.path.tests
        if test.condition == "P_kept == 1"
    }
    assert outcomes == {("last3", False), ("last3", True), ("last4", False), ("last4", True)}


def test_the_compiled_kernel():
    names = ("dtype", "src", "dst", "const_rank")
    cases = [dict(zip(names, case.query, strict=True)) for case in boundary_cases()]
    outputs = list(expected_rows()[0])
    rows = tw.evaluate("broadcast", cases).select(outputs).to_dicts()
    for case, row, expected in zip(cases, rows, expected_rows(), strict=True):
        assert row == expected, case


def test_the_formula_as_plain_python():
    assert first_disagreement(broadcast) is None


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_symbolic_tree_of_each_pattern(dtype):
    cases_by_tree = defaultdict(list)
    for case, expected in cases_with_rows():
        if case.dtype == dtype:
            cases_by_tree[case.pattern, case.const_rank].append((case.dst, expected))

    for (pattern, const_rank), cases in cases_by_tree.items():
        symbols = list("ABCDEFGHI"[: len(pattern)])
        src = [name if kind == "K" else 1 for name, kind in zip(symbols, pattern, strict=True)]
        tree = tw.explain("broadcast", dtype=dtype, src=src, dst=symbols, const_rank=const_rank)
        for dst, expected in cases:
            row = tree.evaluate(**dict(zip(symbols, dst, strict=True)))
            assert row == row | expected, (pattern, const_rank, dst)


def test_the_page_is_current():
    assert (ROOT / "docs/reference/branch-matrix.md").read_text() == page(), "run `make docs`"
