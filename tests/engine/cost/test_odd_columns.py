"""A column of any name or type passes through, or is refused by its name."""

import polars as pl
import pytest

import tilewright as tw
from support import printed, refusal, write

PROBLEMS = {"m": [64, 128], "n": [512, 512], "k": [512, 512]}


@pytest.mark.parametrize("name", ["gain", "rank", "rejections", "baseline_time_us", "validated"])
def test_a_problems_column_with_the_name_of_a_result(name):
    write("matmuls.csv", f"m,n,k,{name}\n64,512,512,mine\n")
    assert "mine" in printed("best", "gpu_matmul", "--cases", "matmuls.csv")
    write("blocks.csv", f"q,k,{name}\n64,512,mine\n")
    spec = "{model: softmax, problems: blocks.csv, axes: {batch: [1, 2]}, inputs: {dtype: bf16}}"
    assert "mine" in printed("best", write("spec.yaml", spec))
    assert "mine" in tw.best("spec.yaml").row(0)


@pytest.mark.parametrize(
    "values", [[-(2**63), 2**63 - 1], [b"\xff", b"a"], [["a"], []], [{"a": "b"}, {"a": None}]]
)
def test_odd_values_pass_through(values):
    problems = pl.DataFrame(PROBLEMS | {"x": values})
    assert tw.best("gpu_matmul", problems, out="best")["x"].to_list() == values
    assert tw.scan("best").collect()["x"].to_list() == values


def test_the_lowest_int64_passes_through_a_long_table():
    values = [-(2**63), 2**63 - 1, 0] * 30_000
    cases = {"batch": 1, "q": 2, "k": 3, "dtype": "bf16", "x": values}
    for out, read in (("rows.csv", pl.read_csv), ("rows.parquet", pl.read_parquet)):
        tw.sweep("softmax", out, cases=cases)
        assert read(out)["x"].to_list() == values
    assert "column 'q'" in refusal(tw.evaluate, "softmax", cases | {"q": values})


@pytest.mark.parametrize(
    "values",
    [
        [object(), object()],
        pl.Series([object(), object()], dtype=pl.Object),
        pl.Series([1, 2**100], dtype=pl.Int128),
        ["a\ud800", "b"],
    ],
    ids=["objects", "polars objects", "int128", "surrogate"],
)
def test_what_cannot_be_stored_is_refused_by_name(values):
    assert "column 'x'" in refusal(tw.best, "gpu_matmul", PROBLEMS | {"x": values})
    if isinstance(values, pl.Series):
        assert "column 'x'" in refusal(
            tw.best, "gpu_matmul", pl.DataFrame(PROBLEMS | {"x": values})
        )
