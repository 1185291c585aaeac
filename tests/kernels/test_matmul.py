"""The matmul model against recorded rows and a job-by-job oracle."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from oracles.matmul import BITS, Matmul
from support import differences, printed, recorded, refusal
from tilewright.kernels.matmul.statuses import RULES
from tilewright.models.matmul import MATMUL

EXAMPLE = {
    "m": 1000,
    "n": 4000,
    "k": 2000,
    "dtype": "BF16",
    "trans_b": True,
    "bias": True,
    "out_bytes": 2,
    "vec_ops": 2,
    "vec_inputs": 1,
    "base_m": 256,
    "base_n": 256,
    "base_k": 64,
    "k_l1": 192,
}
PIPES = [f"{pipe}_cycles" for pipe in ("mte2", "mte1", "cube", "fixpipe", "vector")]


def row_of(**changes):
    """Return the model's row for the example with some columns changed."""
    return tw.evaluate("matmul", [EXAMPLE | changes]).row(0, named=True)


@pytest.mark.parametrize("path", recorded("matmul.parquet", "matmul/cases.parquet"))
def test_recorded_rows(path):
    printed("sweep", "matmul", "--cases", path, "-o", "rows.parquet")
    rows = pl.read_parquet("rows.parquet")
    assert sum(name.endswith("_input") for name in rows.columns) == 19
    assert differences(rows) == []


@pytest.mark.parametrize("path", recorded("ascend_timings.csv", "ascend_timings/matmul.csv"))
def test_predictions_for_published_timings(path):
    rows = tw.evaluate("matmul", path)
    expected = rows.select("model_cycles", "model_us").rows()
    assert rows.select("cycles", "total_us").rows() == expected
    assert not rows["validated"].any()


def test_the_worked_example_with_an_epilogue():
    assert row_of(k_l1=256).items() >= {"status": "l1", "l1_used": 526_336, "cycles": None}.items()
    expected = {"l1_used": 395_264, "ub_used": 133_120, "stage_rows": 60, "cycles": 77_489}
    assert row_of().items() >= (expected | {"total_us": 47.9630303030303}).items()
    assert row_of()["padding_waste"] == pytest.approx(8 / 1008)
    timeline = tw.explain("matmul", **EXAMPLE).to_dict()["timeline"]
    assert timeline.items() >= {"fill": 2467, "load": 52_964, "math": 65_565}.items()


def test_the_worked_example_with_a_split_k():
    case = {
        "m": 100,
        "n": 1000,
        "k": 16000,
        "dtype": "MXFP8",
        "trans_b": True,
        "out_bytes": 2,
        "base_m": 112,
        "base_n": 256,
        "base_k": 128,
        "k_l1": 512,
        "scale_steps": 4,
        "split_k": 8,
        "l0c_buffers": 2,
    }
    row = tw.explain("matmul", **case).row
    assert [row[name] for name in PIPES] == [10_019, 3468, 7200, 1444, 1722]
    assert (row["cycles"], row["total_us"], row["bottleneck"]) == (13_185, 12.46875, "dram")


# A value that is listed twice is drawn more often.
PROBLEM_CHOICES = {
    "trans_a": [False, True],
    "trans_b": [False, True],
    "b_nz": [False, True],
    "bias": [False, True],
    "dtype": list(BITS),
    "chip": ["ascend950", "ascend950", "ascend910b"],
    "batch": [1, 1, 2, 7],
    "out_bytes": [1, 2, 4],
    "vec_ops": [0, 3],
}
HARDWARE_CHOICES = {"cores": [1, 5, 32], "line_bytes": [96, 128], "ub_bytes": [30_000, 2**18]}
TILING_CHOICES = {
    "base_m": [32, 64, 128, 192],
    "base_n": [64, 128],
    "base_k": [64],
    "k_l1": [64, 192, 512],
    "l1_buffers": [1, 2, 4],
    "l0_buffers": [1, 2],
    "l0c_buffers": [1, 2],
    "split_k": [1, 1, 3],
    "scale_steps": [1, 3],
    "unit_flag": [False, True],
    "tail_split": [False, True],
    "full_load": ["none", "none", "a", "b"],
}


def draw_choices(draw, choices):
    return {name: draw(st.sampled_from(values)) for name, values in choices.items()}


@st.composite
def problems(draw, max_size=900):
    problem = {name: draw(st.integers(1, max_size)) for name in "mnk"}
    problem |= draw_choices(draw, PROBLEM_CHOICES)
    problem["vec_inputs"] = draw(st.integers(0, 1)) if problem["vec_ops"] else 0
    return problem


@st.composite
def tiled_problems(draw):
    case = draw(problems()) | draw_choices(draw, HARDWARE_CHOICES | TILING_CHOICES)
    case["core_m"] = case["base_m"] * draw(st.sampled_from([1, 1, 3]))
    case["core_n"] = case["base_n"] * draw(st.sampled_from([1, 1, 2]))
    return case


@settings(max_examples=25)
@given(st.lists(tiled_problems(), min_size=20, max_size=20))
def test_batches_and_odd_hardware_equal_a_walk_over_the_jobs(cases):
    for case, row in zip(cases, tw.evaluate("matmul", cases).to_dicts(), strict=True):
        oracle = Matmul(**case)
        assert row["status"] == oracle.status()
        assert row.items() >= oracle.budgets().items()
        if row["status"] == "ok":
            assert row.items() >= oracle.cost().items()
        else:
            assert row["cycles"] is None


@settings(max_examples=10)
@given(st.lists(problems(max_size=9000), min_size=30, max_size=30))
def test_the_baseline_equals_the_oracle(cases):
    for case, row in zip(cases, tw.best("matmul", cases).to_dicts(), strict=True):
        expected = Matmul(**case).baseline()
        baseline = {name: row[f"baseline_{name}"] for name in expected}
        if Matmul(**case, **expected).status() == "ok":
            assert baseline == expected
            assert row["gain"] >= 1
        else:
            assert baseline == dict.fromkeys(expected)


def test_the_baseline_agrees_with_two_of_the_vendors_own_tests():
    sizes = {"m": [4, 304], "n": [1280, 3152], "k": [8192, 112]}
    rows = tw.best("matmul", sizes | {"dtype": "fp16", "trans_b": True, "out_bytes": 2})
    assert rows.select("^baseline_(base|split).*$").rows() == [(16, 256, 64, 6), (160, 208, 64, 1)]


def test_each_invalid_value_has_its_own_status_and_no_budgets():
    names = [name for name in MATMUL.statuses if name not in (*RULES, "overflow")]
    rows = tw.evaluate("matmul", [EXAMPLE | {name.removesuffix("_range"): -1} for name in names])
    assert rows["status"].to_list() == names
    assert rows["l1_used"].null_count() == len(names)
    assert row_of(m=2**31)["status"] == "m"
    assert row_of(vec_ops=0)["status"] == "vec_inputs"
    assert row_of(dtype="int32")["status"] == "dtype"


HUGE_SIZE = st.integers(0, 31).flatmap(lambda bits: st.integers(2**bits // 2, 2**bits - 1))
HUGE_CHANGES = st.fixed_dictionaries(
    {
        "m": HUGE_SIZE,
        "n": HUGE_SIZE,
        "k": HUGE_SIZE,
        "batch": HUGE_SIZE,
        "tail_split": st.booleans(),
    }
)


@settings(max_examples=15)
@given(st.lists(HUGE_CHANGES, min_size=20, max_size=20))
def test_no_count_wraps(changes):
    """`explain` runs the formula on Python's integers, which are exact at any size."""
    cases = [EXAMPLE | change | {"l1_buffers": 1} for change in changes]
    for case, row in zip(cases, tw.evaluate("matmul", cases).to_dicts(), strict=True):
        if row["status"] == "ok":
            assert tw.explain("matmul", **case).row == row
        else:
            assert repr(row["status"]) in refusal(tw.explain, "matmul", **case)


def test_the_largest_sizes_overflow_and_large_ones_do_not():
    assert row_of(**dict.fromkeys("mnk", 2**31 - 1))["status"] == "overflow"
    tiles = (2**26 // 256) ** 2 // 32
    cube = row_of(**dict.fromkeys("mnk", 2**26))["cube_cycles"]
    assert cube == tiles * (16 * 16 * 2**22 + 2 * 2**20) > 2**61


@pytest.mark.parametrize("sizes", [(12544, 32, 27), (1, 4096, 4096), (1, 1, 1), (4099, 1021, 769)])
def test_sizes_that_the_tiles_do_not_divide(sizes):
    problem = dict(zip("mnk", sizes, strict=True)) | {"dtype": "FP16", "out_bytes": 2}
    for row in tw.best("matmul", [problem], top=20).to_dicts():
        tiling = {name: row[name] for name in MATMUL.tiling_fields}
        assert row.items() >= Matmul(**problem, **tiling).cost().items()
        assert 0 <= min(row[name] for name in PIPES) <= row["cube_cycles"] <= row["cycles"]
        assert row["total_us"] > row["cube_cycles"] / 1650


def test_double_buffering_needs_a_second_copy_in_l1():
    case = {"m": 4096, "n": 4096, "k": 4096, "dtype": "bf16", "out_bytes": 2, "l1_bytes": 160 << 10}
    case |= {"base_m": 256, "base_n": 256, "base_k": 128, "k_l1": 128, "l0_buffers": 1}
    rows = tw.evaluate("matmul", case | {"l1_buffers": [1, 2]})
    assert rows.select("status", "l1_used").rows() == [("ok", 131_072), ("l1", 262_144)]
    assert "l1_bytes 163,840: 98,304 too many" in refusal(tw.explain, "matmul", **case)
