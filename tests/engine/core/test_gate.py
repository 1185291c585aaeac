"""Case C8: on an unvalidated chip, people see times only as ratios to a named baseline."""

import json

import pytest

import tilewright as tw
from support import printed, write

HEAD = "batch=128 q_len=1000 kv_len=1000 qk_dim=192 v_dim=128 dtype=bf16 out_bytes=2"
GEMM = "m=1000 n=4000 k=2000 dtype=bf16 trans_b=true bias=true out_bytes=2 vec_ops=2 vec_inputs=1"
CASES = {  # the words, the chip, and the first digits of the predicted time
    "softmax": ("batch=1 q=100 k=1000 dtype=bf16", "sg2262", "2.922"),
    "attention": (f"{HEAD} tile_q=256 tile_k=320", "sg2262", "378.6"),
    "matmul": (f"{GEMM} base_m=256 base_n=256 base_k=64 k_l1=192", "ascend950", "47.96"),
}


def validated(chip):
    text = printed("chips", chip, "--template")
    return write("mine.yaml", text.replace("validated: false", "validated: true\nmeasurements: x"))


def table_of(words):
    names, values = zip(*(word.split("=") for word in words.split()), strict=True)
    return write("cases.csv", f"{','.join(names)}\n{','.join(values)}\n")


def answers(model, chip):
    words = CASES[model][0]
    cases = ["--cases", table_of(words), "--chip", chip]
    yield printed("explain", model, *words.split(), "--chip", chip)
    yield printed("sweep", model, *cases)
    if model != "softmax":
        pins = [word for word in words.split() if word.startswith(("tile_", "base_", "k_l1"))]
        yield printed("best", model, *cases, "--fix", ",".join(pins), "--top", 50)


@pytest.mark.parametrize("model", CASES)
def test_times_are_relative_until_the_chip_is_validated(model):
    _, chip, time = CASES[model]
    for text in answers(model, chip):
        assert time not in text
        assert "relative" in text
    for text in answers(model, validated(chip)):
        assert time in text
        assert "relative" not in text


def test_a_ratio_names_its_baseline_and_counts_are_always_given():
    baseline = tw.best("attention", table_of(HEAD)).row(0, named=True)
    text = printed("explain", "attention", *CASES["attention"][0].split())
    assert f"{378.6158511904762 / baseline['baseline_total_us']:.4f}x" in text
    assert f"tile_q={baseline['baseline_tile_q']} tile_k={baseline['baseline_tile_k']}" in text
    assert "188,908" in text


def test_data_keeps_raw_values_and_says_that_they_are_unvalidated():
    words = CASES["softmax"][0]
    answer = json.loads(printed("explain", "softmax", *words.split(), "--json"))
    assert (answer["validated"], answer["outputs"]["t_softmax_us"]) == (False, 2.9224895833333338)
    assert answer["relative"]["to"] == "t_softmax_us of batch=1 q=1 k=1"
    cases = {"batch": 1, "q": 100, "k": 1000, "dtype": "bf16"}
    rows = tw.evaluate("softmax", cases | {"chip": ["sg2262", str(validated("sg2262")), None]})
    assert rows["validated"].to_list() == [False, True, False]
    assert set(rows["t_softmax_us"]) == {2.9224895833333338}
