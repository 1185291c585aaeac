"""The Broadcast model against recorded rows and a loop-by-loop oracle."""

from math import prod

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tilewright as tw
from branch_matrix.cases import LIMIT_CASES
from oracles import broadcast as oracle
from oracles import broadcast_selector as selector
from support import DATA, printed, recorded, swept
from tilewright.kernels.broadcast.leaves import BRANCHES

INPUTS = ["dtype", "src", "dst", "const_rank"]
LANE_THRESHOLDS = (8, 16, 32, 64, 128, 256, 384, 512)
LENGTHS_NEAR_THRESHOLDS = [lanes + offset for lanes in LANE_THRESHOLDS for offset in (-1, 0, 1)]
EXTREME_EXTENTS = [
    1,
    1,
    1,
    2,
    3,
    255,
    256,
    257,
    32767,
    32768,
    65535,
    65536,
    2**30,
    2**31 - 1,
    2**32,
    2**62,
    0,
    -1,
]
RARELY = st.integers(0, 30).map(lambda number: number == 17)


def row_of(dtype, src, dst, **other_columns):
    case = {"dtype": dtype, "src": src, "dst": dst, **other_columns}
    return tw.evaluate("broadcast", [case]).row(0, named=True)


@pytest.mark.parametrize(
    "path", recorded("broadcast.parquet", "broadcast/cases.parquet", "broadcast/boundaries.parquet")
)
def test_recorded_rows(path):
    expected = pl.read_parquet(path)
    expected.select(INPUTS).write_parquet("cases.parquet")
    printed("sweep", "broadcast", "--cases", "cases.parquet", "-o", "out")
    rows = pl.read_parquet("out")
    assert_frame_equal(rows.select(expected.columns).cast(expected.schema), expected)
    assert set(rows["status"]) == {"ok"}
    assert set(rows["branch"]) == set(BRANCHES) - {"scalar"}
    assert rows["branch"].n_unique() == 57


def test_the_oracle_agrees_with_recorded_rows():
    rows = pl.read_parquet(DATA / "broadcast.parquet")
    small = [row for row in rows.to_dicts() if prod(row["dst"]) < 400_000]
    assert len({row["branch"] for row in small}) == 57
    for row in small:
        query = [row.pop(name) for name in INPUTS]
        assert oracle.broadcast(*query) == row | {"scalar_duplicate": 0}, query


@st.composite
def queries(draw):
    rank = draw(st.integers(1, 9) | st.integers(2, 4))
    dst = [
        draw(st.sampled_from(LENGTHS_NEAR_THRESHOLDS) | st.integers(1, 600) | st.integers(1, 12))
    ]
    for _ in range(rank - 1):
        extent = draw(st.integers(1, 4) | st.sampled_from([7, 8, 9, 16, 24, 33]))
        dst.insert(0, extent if prod(dst) * extent <= 30_000 else 1)
    return {
        "dtype": draw(st.sampled_from(list(selector.BYTES))),
        "src": [extent if draw(st.booleans()) else 1 for extent in dst],
        "dst": dst,
        "const_rank": draw(st.sampled_from([rank, -1])),
        "scalar": draw(RARELY),
    }


@settings(max_examples=150)
@given(st.lists(queries(), min_size=10, max_size=20))
def test_counts_equal_the_loop_by_loop_oracle(cases):
    for case, row in zip(cases, tw.evaluate("broadcast", cases).to_dicts(), strict=True):
        assert row == case | {"status": "ok", "validated": False} | oracle.broadcast(**case)


@st.composite
def extreme_queries(draw):
    """Draw a query that is likely to be at or beyond one of the limits."""
    inner_extents = draw(st.lists(st.sampled_from(EXTREME_EXTENTS), max_size=4))
    outer_extents = draw(st.lists(st.sampled_from([1, 2]), max_size=6))
    dst = outer_extents + inner_extents
    src = [draw(st.sampled_from([extent] * 10 + [1] * 10 + [2])) for extent in dst]
    return {
        "dtype": draw(st.sampled_from([*selector.BYTES, "float64"])),
        "src": src[1:] if draw(RARELY) else src,
        "dst": dst,
        "const_rank": draw(st.sampled_from([len(dst)] * 8 + [-1] * 8 + [0, 3])),
    }


@given(st.lists(extreme_queries(), min_size=20, max_size=30))
def test_statuses_equal_the_oracle(cases):
    rows = tw.evaluate("broadcast", cases)
    assert rows["status"].to_list() == [selector.status(**case) for case in cases]
    assert rows["cycles"].is_null().to_list() == (rows["status"] != "ok").to_list()


@pytest.mark.parametrize(("dtype", "src", "dst", "const_rank", "status"), LIMIT_CASES)
def test_each_limit_at_its_edge(dtype, src, dst, const_rank, status):
    assert row_of(dtype, src, dst, const_rank=const_rank)["status"] == status


def test_the_rank_is_known_unless_the_row_says_otherwise():
    query = ("float16", [8, 1, 1], [8, 16, 17])
    known = row_of(*query)
    blank = row_of(*query, const_rank=None)
    unknown = row_of(*query, const_rank=-1)
    assert (known["branch"], known["cycles"], blank["cycles"]) == ("last3_gather", 307, 307)
    assert (unknown["branch"], unknown["cycles"]) == ("last2_gt_vl_aligned", 167)


@pytest.mark.parametrize(("dtype", "fills"), [("int8", 3), ("float16", 5), ("int64", 19)])
def test_a_scalar_source_is_one_fill_for_each_register(dtype, fills):
    row = row_of(dtype, [1, 1], [3, 200], scalar=True)
    assert (row["branch"], row["scalar_duplicate"], row["cycles"]) == ("scalar", fills, 28 + fills)


def test_a_column_overrides_the_head():
    cases = {"dtype": "int8", "src": "4", "dst": "4", "vf_head_cycles": [7, None, -1]}
    rows = tw.evaluate("broadcast", cases)
    assert rows["cycles"].to_list() == [7, 20, None]
    assert rows["status"][2] == "vf_head_cycles"


@pytest.mark.parametrize("src", [["a", 1, "c", 1], [1, "b", 1, "c"]])
def test_loops_compiled_for_one_rank_equal_the_oracle(src):
    axes = {
        "dtype": ["int8", "fp16", "int64"],
        "const_rank": [4, -1],
        "a": [1, 2],
        "b": [1, 8],
        "c": [1, 16, 70, 256],
    }
    dst = [size if size != 1 else other for size, other in zip(src, "abbc", strict=True)]
    spec = {"model": "broadcast", "axes": axes, "inputs": {"src": src, "dst": dst}}
    for row in swept(spec).to_dicts():
        assert row == row | oracle.broadcast(*(row[name] for name in INPUTS))
