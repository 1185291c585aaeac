"""The `ascend_attention` model against its oracle and the published timings."""

import random

import polars as pl
import pytest

import tilewright as tw
from oracles.ascend_attention import ascend_attention
from support import DATA, assert_rows_match, chip_file

MODEL = "ascend_attention"
CASE = {"heads": 8, "q": 100, "k": 300, "head_dim": 128, "tile_q": 64, "tile_k": 128}


def random_case(rng):
    k = int(2 ** rng.uniform(0, 13))
    kv_group = rng.choice([1, 1, 4, 7, 32])
    head_dim = rng.choice([40, 64, 128, 192, 576])
    return {
        "heads": kv_group * rng.choice([1, 3, 40]),
        "q": rng.choice([1, min(k, 600), rng.randint(1, min(k, 600))]),
        "k": k,
        "head_dim": head_dim,
        "v_dim": min(head_dim, rng.choice([128, 512])),
        "dtype": rng.choice(["fp16", "bf16", "int8"]),
        "causal": rng.random() < 0.5,
        "kv_group": kv_group,
        "latent": rng.random() < 0.3,
        "kv_splits": min(k, rng.choice([1, 1, 3, 8])),
        "tile_q": rng.choice([16, 48, 128, 256]),
        "tile_k": rng.choice([16, 64, 128, 208, 512]),
    }


@pytest.mark.parametrize("chip", ["ascend910b", "ascend950"])
def test_it_equals_the_oracle(chip):
    rng = random.Random(0)
    cases = [random_case(rng) for _ in range(400)]
    rows = tw.evaluate(MODEL, cases, chip=chip)
    assert_rows_match(rows, [ascend_attention(chip_file(chip), **case) for case in cases])
    assert set(rows["status"]) == {"ok", "l1", "ub"}
    assert set(rows["bottleneck"]) >= {"mte2", "fixpipe", "vector", "dram"}


def test_the_published_times_are_matched_but_do_not_validate_it():
    published = pl.read_csv(DATA / "ascend_attention.csv")
    rows = tw.best(MODEL, published.drop("tile_q"), fix={"tile_q": 128})
    assert (rows["time_us"] / rows["measured_us"] - 1).abs().median() < 0.1
    assert not rows["validated"].any()


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "fp8"},
        {"kv_group": 3},
        {"kv_splits": 301},
        {"tile_q": 24},
        {"causal": True, "k": 99},
    ],
)
def test_a_broken_rule_is_named(change):
    assert tw.evaluate(MODEL, [CASE | change])["status"].item() == next(iter(change))
