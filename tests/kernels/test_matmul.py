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

EXAMPLE = {"m": 1000, "n": 4000, "k": 2000, "dtype": "BF16", "trans_b": True, "bias": True}
EXAMPLE |= {"out_bytes": 2, "vec_ops": 2, "vec_inputs": 1}
EXAMPLE |= {"base_m": 256, "base_n": 256, "base_k": 64, "k_l1": 192}
PIPES = [f"{pipe}_cycles" for pipe in ("mte2", "mte1", "cube", "fixpipe", "vector")]


def row_of(**changes):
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
    assert (
        rows.select("cycles", "total_us").rows() == rows.select("model_cycles", "model_us").rows()
    )
    assert not rows["validated"].any()


def test_the_worked_examples():
    assert row_of(k_l1=256).items() >= {"status": "l1", "l1_used": 526_336, "cycles": None}.items()
    expected = {"l1_used": 395_264, "ub_used": 133_120, "stage_rows": 60, "cycles": 77_489}
    assert row_of().items() >= (expected | {"total_us": 47.9630303030303}).items()
    assert row_of()["padding_waste"] == pytest.approx(8 / 1008)
    timeline = tw.explain("matmul", **EXAMPLE).to_dict()["timeline"]
    assert timeline.items() >= {"fill": 2467, "load": 52_964, "math": 65_565}.items()

    case = {"m": 100, "n": 1000, "k": 16000, "dtype": "MXFP8", "trans_b": True, "base_m": 112}
    case |= {"base_n": 256, "base_k": 128, "k_l1": 512, "scale_steps": 4, "split_k": 8}
    row = tw.explain("matmul", **case, l0c_buffers=2, out_bytes=2).row
    assert [row[name] for name in PIPES] == [10_019, 3468, 7200, 1444, 1722]
    assert (row["cycles"], row["total_us"], row["bottleneck"]) == (13_185, 12.46875, "dram")


@st.composite
def problems(draw, most=900):
    def one_of(*values):
        return draw(st.sampled_from(values))

    case = {name: draw(st.integers(1, most)) for name in "mnk"}
    case |= {name: draw(st.booleans()) for name in ("trans_a", "trans_b", "b_nz", "bias")}
    case |= {"dtype": one_of(*BITS), "chip": one_of("ascend950", "ascend950", "ascend910b")}
    case |= {"batch": one_of(1, 1, 2, 7), "out_bytes": one_of(1, 2, 4), "vec_ops": one_of(0, 3)}
    return case | {"vec_inputs": one_of(0, 1) * (case["vec_ops"] > 0)}


@st.composite
def cases(draw):
    def one_of(*values):
        return draw(st.sampled_from(values))

    case = draw(problems()) | {"cores": one_of(1, 5, 32), "line_bytes": one_of(96, 128)}
    case |= {"base_m": one_of(32, 64, 128, 192), "base_n": one_of(64, 128), "base_k": 64}
    case |= {
        "k_l1": one_of(64, 192, 512),
        "l1_buffers": one_of(1, 2, 4),
        "split_k": one_of(1, 1, 3),
    }
    case |= {"l0_buffers": one_of(1, 2), "l0c_buffers": one_of(1, 2), "scale_steps": one_of(1, 3)}
    case |= {"core_m": case["base_m"] * one_of(1, 1, 3), "core_n": case["base_n"] * one_of(1, 1, 2)}
    case |= {"unit_flag": draw(st.booleans()), "tail_split": draw(st.booleans())}
    return case | {"full_load": one_of("none", "none", "a", "b"), "ub_bytes": one_of(30_000, 2**18)}


@settings(max_examples=25)
@given(st.lists(cases(), min_size=20, max_size=20))
def test_batches_and_odd_hardware_equal_a_walk_over_the_jobs(many):
    for case, row in zip(many, tw.evaluate("matmul", many).to_dicts(), strict=True):
        oracle = Matmul(**case)
        assert row.items() >= (oracle.budgets() | {"status": oracle.status()}).items()
        assert row.items() >= (oracle.cost() if row["status"] == "ok" else {"cycles": None}).items()


@settings(max_examples=10)
@given(st.lists(problems(most=9000), min_size=30, max_size=30))
def test_the_baseline_follows_its_five_steps(many):
    for case, row in zip(many, tw.best("matmul", many).to_dicts(), strict=True):
        tiling = Matmul(**case).baseline()
        is_legal = Matmul(**case, **tiling).status() == "ok"
        assert {name: row[f"baseline_{name}"] for name in tiling} == (
            tiling if is_legal else dict.fromkeys(tiling)
        )
        assert not is_legal or row["gain"] >= 1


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


HUGE = st.integers(0, 31).flatmap(lambda bits: st.integers(2**bits // 2, 2**bits - 1))


@settings(max_examples=15)
@given(st.lists(st.tuples(HUGE, HUGE, HUGE, HUGE, st.booleans()), min_size=20, max_size=20))
def test_no_count_wraps(sizes):
    """`explain` runs the formula on Python's integers, which are exact at any size."""
    names = ("m", "n", "k", "batch", "tail_split")
    many = [EXAMPLE | dict(zip(names, size, strict=True)) | {"l1_buffers": 1} for size in sizes]
    for case, row in zip(many, tw.evaluate("matmul", many).to_dicts(), strict=True):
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
def test_pitfall_6_sizes_that_do_not_divide(sizes):
    problem = dict(zip("mnk", sizes, strict=True)) | {"dtype": "FP16", "out_bytes": 2}
    for row in tw.best("matmul", [problem], top=20).to_dicts():
        tiling = {name: row[name] for name in MATMUL.tiling_fields}
        assert row.items() >= Matmul(**problem, **tiling).cost().items()
        assert 0 <= min(row[name] for name in PIPES) <= row["cube_cycles"] <= row["cycles"]
        assert row["total_us"] > row["cube_cycles"] / 1650


def test_pitfall_7_staging_needs_a_second_copy():
    case = {"m": 4096, "n": 4096, "k": 4096, "dtype": "bf16", "out_bytes": 2, "l1_bytes": 160 << 10}
    case |= {"base_m": 256, "base_n": 256, "base_k": 128, "k_l1": 128, "l0_buffers": 1}
    rows = tw.evaluate("matmul", case | {"l1_buffers": [1, 2]})
    assert rows.select("status", "l1_used").rows() == [("ok", 131_072), ("l1", 262_144)]
    assert "l1_bytes 163,840: 98,304 too many" in refusal(tw.explain, "matmul", **case)
