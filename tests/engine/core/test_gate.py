"""On an unvalidated chip, tables show times as ratios, and `explain` labels its prediction."""

import json
from typing import NamedTuple

import pytest

import tilewright as tw
from support import printed, write

HEAD = "batch=128 q_len=1000 kv_len=1000 qk_dim=192 v_dim=128 dtype=bf16 out_bytes=2"
GEMM = "m=1000 n=4000 k=2000 dtype=bf16 trans_b=true bias=true out_bytes=2 vec_ops=2 vec_inputs=1"


class GateCase(NamedTuple):
    arguments: str
    chip: str
    time_digits: str
    """The first digits of the predicted time."""


CASES = {
    "softmax": GateCase("batch=1 q=100 k=1000 dtype=bf16", "sg2262", "2.922"),
    "attention": GateCase(f"{HEAD} tile_q=256 tile_k=320", "sg2262", "378.6"),
    "matmul": GateCase(f"{GEMM} base_m=256 base_n=256 base_k=64 k_l1=192", "ascend950", "47.96"),
}


def validated_copy(chip):
    text = printed("chips", chip, "--template")
    return write("mine.yaml", text.replace("validated: false", "validated: true\nmeasurements: x"))


def table_of(arguments):
    """Write `name=value` arguments as a table of one row."""
    names, values = zip(*(argument.split("=") for argument in arguments.split()), strict=True)
    return write("cases.csv", f"{','.join(names)}\n{','.join(values)}\n")


def printed_tables(model, chip):
    """Yield the output of each command that shows the case's time in a table."""
    arguments = CASES[model].arguments
    cases = ["--cases", table_of(arguments), "--chip", chip]
    yield printed("sweep", model, *cases)
    if model != "softmax":
        tiling = [pair for pair in arguments.split() if pair.startswith(("tile_", "base_", "k_l1"))]
        yield printed("best", model, *cases, "--fix", ",".join(tiling), "--top", 50)


@pytest.mark.parametrize("model", CASES)
def test_tables_show_relative_times_until_the_chip_is_validated(model):
    case = CASES[model]
    for text in printed_tables(model, case.chip):
        assert case.time_digits not in text
        assert "relative" in text
    for text in printed_tables(model, validated_copy(case.chip)):
        assert case.time_digits in text
        assert "relative" not in text


@pytest.mark.parametrize("model", CASES)
def test_explain_shows_the_absolute_time_as_a_prediction(model):
    case = CASES[model]
    command = ["explain", model, *case.arguments.split(), "--chip"]
    unvalidated = printed(*command, case.chip)
    assert case.time_digits in unvalidated.split("\n\n")[1]
    assert "predicted, not measured; the model is unvalidated" in unvalidated
    validated = printed(*command, validated_copy(case.chip))
    assert case.time_digits in validated
    assert "predicted by a validated model, not measured" in validated
    assert "relative" not in validated


def test_a_ratio_names_its_baseline_and_counts_are_always_given():
    baseline = tw.best("attention", table_of(HEAD)).row(0, named=True)
    text = printed("explain", "attention", *CASES["attention"].arguments.split())
    assert f"{378.6158511904762 / baseline['baseline_total_us']:.4f}x" in text
    assert f"tile_q={baseline['baseline_tile_q']} tile_k={baseline['baseline_tile_k']}" in text
    assert "188,908" in text


def test_data_keeps_raw_values_and_says_that_they_are_unvalidated():
    arguments = CASES["softmax"].arguments
    answer = json.loads(printed("explain", "softmax", *arguments.split(), "--json"))
    assert (answer["validated"], answer["outputs"]["t_softmax_us"]) == (False, 2.9224895833333338)
    assert answer["relative"]["to"] == "t_softmax_us of batch=1 q=1 k=1"
    cases = {"batch": 1, "q": 100, "k": 1000, "dtype": "bf16"}
    rows = tw.evaluate("softmax", cases | {"chip": ["sg2262", str(validated_copy("sg2262")), None]})
    assert rows["validated"].to_list() == [False, True, False]
    assert set(rows["t_softmax_us"]) == {2.9224895833333338}
