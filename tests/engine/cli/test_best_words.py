"""`best` on one problem that is described by NAME=VALUE words."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from support import printed, refusal, write

SIZES = {"m": 512, "n": 4096, "k": 4096}
WORDS = ["m=512", "n=4096", "k=4096"]


def stored_rows(*arguments):
    printed("best", *arguments, "-o", "best.parquet", "--overwrite")
    return pl.read_parquet("best.parquet")


@pytest.mark.parametrize(
    ("model", "assumed"),
    [("matmul", {"dtype": "BF16", "out_bytes": 2}), ("gpu_matmul", {"dtype": "bfloat16"})],
)
def test_three_sizes_are_enough_and_what_is_assumed_is_reported(model, assumed, caplog):
    text = printed("best", model, *WORDS)
    assumed_words = " ".join(f"{name}={value}" for name, value in assumed.items())
    title, header, first_row, *_ = text.splitlines()
    assert title == f"Problem 1: m=512 n=4096 k=4096 {assumed_words}"
    assert header.split()[0] == "rank"
    assert first_row.split()[0] == "1"
    assert f"This assumes {assumed_words}." in text
    for name, value in assumed.items():
        assert caplog.text.count(f"No {name} is given, so it is taken as {value}.") == 1


def test_words_give_the_same_rows_as_a_table_and_assume_nothing_that_they_state(caplog):
    write("cases.csv", "m,n,k,dtype,out_bytes,cores\n512,4096,4096,fp16,4,8\n")
    words = [*WORDS, "dtype=fp16", "out_bytes=4", "cores=8"]
    rows = stored_rows("matmul", *words, "--top", 3)
    assert_frame_equal(rows, stored_rows("matmul", "--cases", "cases.csv", "--top", 3))
    assert rows["used_cores"].max() <= 8
    assert "assumes" not in printed("best", "matmul", *words)
    assert "is given" not in caplog.text


def test_the_summary_of_a_stored_result_also_reports_what_is_assumed():
    assert "This assumes dtype=bfloat16." in printed("best", "gpu_matmul", *WORDS, "-o", "out")


def test_a_tiling_field_among_the_words_is_held_fixed(caplog):
    rows = stored_rows("gpu_matmul", *WORDS, "tile_m=32", "--fix", "warps=8", "--top", 5)
    assert rows.select("tile_m", "warps").rows() == [(32, 8)] * 5
    assert "fixed: tile_m=32" in caplog.text


def test_a_word_may_name_the_chip():
    by_word = stored_rows("matmul", *WORDS, "chip=ascend910b")
    assert_frame_equal(by_word, stored_rows("matmul", *WORDS, "--chip", "ascend910b"))
    assert by_word["total_us"][0] != stored_rows("matmul", *WORDS)["total_us"][0]


def test_a_table_still_needs_its_dtype():
    assert "no column 'dtype'" in refusal(tw.best, "matmul", SIZES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("matmul", "matmul needs m=VALUE n=VALUE k=VALUE, or a table of problems in --cases"),
        ("matmul m=512 n=4096", "matmul needs k=VALUE"),
        ("matmul m=1 n=1 k=1 dtpye=fp16", "unknown input 'dtpye'; did you mean 'dtype'"),
        ("matmull m=1 n=1 k=1", "did you mean 'matmul'"),
        ("matmul m=1 n=1 k=big", "k: 'big' is not a whole number"),
        ("matmul m=1 n=1 k=1 m=2", "'m' is given twice"),
        ("matmul cases.csv", "'cases.csv' is not of the form NAME=VALUE"),
        ("matmul m=1 n=1 k=1 base_m=16 --fix base_m=32", "'base_m' is given twice"),
        ("matmul m=1 n=1 k=1 chip=ascend950 --chip ascend910b", "'chip' is given twice"),
        ("matmul m=1 --cases cases.csv", "'m=1' cannot be combined with --cases"),
        ("spec.yaml m=1", "'m=1' cannot be combined with the spec spec.yaml"),
        ("softmax batch=1 q=1 k=1 dtype=bf16", "no tilings to search; use `explain`"),
    ],
)
def test_a_mistake_is_refused_with_what_to_do(arguments, message):
    assert message in refusal(printed, "best", *arguments.split())
