"""The library models against their oracles, NVIDIA's published timings, and the data sheets."""

import random

import polars as pl
import pytest

import tilewright as tw
from oracles import library as oracle
from support import assert_rows_match, chip_file, recorded

each_chip = pytest.mark.parametrize("chip", ["h100", "h200"])


def size(rng, bits):
    return rng.choice([2 ** rng.randint(0, bits), int(2 ** rng.uniform(0, bits))])


def matmul_case(rng):
    return {"m": size(rng, 16), "n": size(rng, 17), "k": size(rng, 17)}


def attention_case(rng):
    kv_heads = rng.choice([1, 2, 8])
    k = size(rng, 14)
    return {
        "batch": size(rng, 9),
        "query_heads": kv_heads * rng.choice([1, 4, 7, 16]),
        "kv_heads": kv_heads,
        "q": rng.choice([1, k, rng.randint(1, k)]),
        "k": k,
        "head_dim": rng.choice([64, 128, 192]),
        "v_dim": rng.choice([None, 128]),
    }


def mla_case(rng):
    return {"batch": size(rng, 10), "query_heads": size(rng, 7), "k": size(rng, 17)}


def moe_case(rng):
    tp = rng.choice([1, 2, 8])
    experts = rng.choice([8, 60, 256])
    sizes = {"tokens": size(rng, 14), "hidden": size(rng, 14), "intermediate": tp * size(rng, 13)}
    return sizes | {"top_k": rng.randint(1, 8), "experts": experts, "tp": tp}


CASES = {
    "library_matmul": matmul_case,
    "library_attention": attention_case,
    "library_mla": mla_case,
    "library_moe": moe_case,
}


@each_chip
@pytest.mark.parametrize("model", CASES)
def test_it_equals_the_oracle(model, chip):
    rng = random.Random(0)
    cases = [CASES[model](rng) | {"dtype": rng.choice(["bf16", "fp8"])} for _ in range(200)]
    rows = tw.evaluate(model, cases, chip=chip)
    assert_rows_match(rows, [getattr(oracle, model)(chip_file(chip), **case) for case in cases])
    assert set(rows["bottleneck"]) == {"compute", "dram", "overhead"}


@pytest.mark.parametrize("folder", recorded("library_timings", "library_timings"))
@pytest.mark.parametrize(
    ("model", "name", "median"),
    [
        ("library_matmul", "matmul", 0.05),
        ("library_attention", "prefill", 0.035),
        ("library_attention", "decode", 0.035),
        ("library_mla", "mla_decode", 0.035),
        ("library_moe", "moe", 0.035),
    ],
)
def test_the_bundled_chips_hold_the_fit_to_the_published_timings(folder, model, name, median):
    rows = tw.evaluate(model, folder / f"{name}.parquet")
    assert rows["validated"].all()
    for on_chip in rows.partition_by("chip"):
        errors = (on_chip["time_us"] / on_chip["time_us_input"] - 1).abs()
        assert errors.median() < median
        assert errors.quantile(0.9) < 0.15


@each_chip
def test_time_grows_with_the_work_far_beyond_the_measured_sizes(chip):
    scales = pl.Series([2**bits for bits in range(16, 27)])
    grown = [
        ("library_matmul", {"m": scales, "n": 8192, "k": 8192}),
        ("library_matmul", {"m": 8, "n": scales, "k": 8192}),
        ("library_mla", {"batch": 256, "query_heads": 16, "k": scales}),
        (
            "library_moe",
            {"tokens": scales, "hidden": 4096, "intermediate": 2048, "top_k": 8, "experts": 64},
        ),
    ]
    for model, cases in grown:
        rows = tw.evaluate(model, cases, chip=chip)
        assert (rows["time_us"][1:] / rows["time_us"][:-1]).is_between(1.7, 2.3).all()
        assert not rows["validated"][-1]


ATTENTION = {"batch": 2, "query_heads": 8, "kv_heads": 2, "q": 5, "k": 9, "head_dim": 64}
MOE = {"tokens": 2, "hidden": 8, "intermediate": 6, "top_k": 2, "experts": 4}


@pytest.mark.parametrize(
    ("model", "case", "status"),
    [
        ("library_matmul", {"m": 0, "n": 1, "k": 1}, "m"),
        ("library_matmul", {"m": 1, "n": 1, "k": 1, "dtype": "fp32"}, "dtype"),
        ("library_attention", ATTENTION | {"kv_heads": 3}, "kv_heads"),
        ("library_attention", ATTENTION | {"q": 10}, "q"),
        ("library_attention", ATTENTION | {"v_dim": 0}, "v_dim"),
        ("library_mla", {"batch": 1, "query_heads": 1, "k": 2**31}, "k"),
        ("library_moe", MOE | {"top_k": 5}, "routing"),
        ("library_moe", MOE | {"tp": 4}, "split"),
        ("library_moe", MOE | {"launch_us": -1}, "launch_us"),
    ],
)
def test_a_broken_rule_is_named(model, case, status):
    assert tw.evaluate(model, [case]).select("status", "time_us").rows() == [(status, None)]
