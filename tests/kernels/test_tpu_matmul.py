"""The `tpu_matmul` model against its oracle."""

import itertools
import random

import pytest

import tilewright as tw
from oracles.tpu_matmul import tpu_matmul
from support import assert_rows_match, chip_file, printed

CHIP = chip_file("sg2262")
TILE = ("tile_m", "tile_n", "tile_k")
CASE = {"m": 100, "n": 700, "k": 300, "batch": 3, "dtype": "bf16", "out_bytes": 2}


def test_it_equals_the_oracle():
    rng = random.Random(0)
    cases = [
        {name: int(2 ** rng.uniform(0, 11)) for name in "mnk"}
        | {name: rng.choice([128, 512, rng.randint(100, 600)]) for name in TILE}
        | {"batch": rng.choice([1, 5, 200]), "out_bytes": rng.choice([1, 2, 4])}
        | {"dtype": rng.choice(["int8", "fp8", "bf16", "fp16"])}
        for _ in range(400)
    ]
    rows = tw.evaluate("tpu_matmul", cases)
    assert_rows_match(rows, [tpu_matmul(CHIP, **case) for case in cases])
    assert set(rows["status"]) == {"ok", "sram"}
    assert set(rows["bottleneck"]) == {"tiu", "dram"}


def test_best_finds_the_oracles_fastest_tile():
    sides = itertools.product(
        (16, 32, 64, 128), (8 << i for i in range(8)), (16 << i for i in range(6))
    )
    costs = [tpu_matmul(CHIP, **CASE, **dict(zip(TILE, tile, strict=True))) for tile in sides]
    least = min(cost["time_us"] for cost in costs if cost["status"] == "ok")
    assert tw.best("tpu_matmul", [CASE])["time_us"].item() == pytest.approx(least)


@pytest.mark.parametrize("change", [{"m": 0}, {"out_bytes": 3}, {"tile_k": 0}, {"dtype": "fp32"}])
def test_a_broken_rule_is_named(change):
    rows = tw.evaluate("tpu_matmul", [CASE | dict.fromkeys(TILE, 64) | change])
    assert rows["status"].to_list() == list(change)


def test_it_says_that_nothing_validates_it():
    words = [f"{name}={value}" for name, value in (CASE | dict.fromkeys(TILE, 64)).items()]
    assert "No timing of a real chip exists" in printed("explain", "tpu_matmul", *words)
