import json

import polars as pl
import pytest
import yaml

import tilewright as tw
from oracles import gpu as oracle
from support import DATA, ROOT, printed, recorded, refusal, swept

CHIP = yaml.safe_load((ROOT / "engine/chips/h200.yaml").read_text())
GEMM = {"m": 1000, "n": 4000, "k": 2000}
TILE = {"tile_m": 128, "tile_n": 128, "tile_k": 64, "warps": 4, "stages": 3}
TILINGS = {"matmul": list(TILE), "attention": ["tile_q", "tile_k", "warps", "stages"]}


def test_the_formula_and_the_correction_against_plain_python():
    cases = pl.read_parquet(DATA / "h200_timings/matmul.parquet", columns=range(8))[::7]
    cases = pl.concat(
        [cases, cases.head(99).with_columns(n=pl.lit(18000, pl.Int64), k=pl.col("k") * 9)]
    )
    for row in tw.evaluate("gpu_matmul", cases).to_dicts():
        formula = oracle.matmul_us(CHIP, **{name: row[name] for name in cases.columns})
        assert row["formula_us"] == pytest.approx(formula, 1e-12)
        factor = oracle.correction(CHIP["gpu_matmul"]["correction"], row)
        assert row["time_us"] == pytest.approx(formula * factor, 1e-12)


@pytest.mark.parametrize("folder", recorded("h200_timings", "h200_timings"))
@pytest.mark.parametrize("name", TILINGS)
def test_the_space_and_the_compilers_figures(folder, name):
    timings, fields = pl.read_parquet(folder / f"{name}.parquet"), TILINGS[name]
    rows = tw.evaluate(f"gpu_{name}", timings)
    assert rows["validated"].all()
    assert (rows["shared_used"] == rows["shared_bytes"]).all()
    assert (rows["registers_used"].clip(0, 255) - rows["registers"]).abs().median() < 12
    problem = timings.select(timings.columns[: timings.columns.index(fields[0])]).row(0, named=True)
    legal = swept({"model": f"gpu_{name}", "inputs": problem, "tilings": "legal"})
    assert set(legal.select(fields).rows()) == set(timings.select(fields).rows())
    best = tw.best(f"gpu_{name}", problem, top=7).select(*fields, "time_us")
    assert best.equals(legal.sort("time_us", "shared_used", *fields).select(best.columns).head(7))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"m": 0}, "m"),
        ({"k": 2**31}, "k"),
        ({"tile_n": 48}, "tile_n"),
        ({"warps": 3}, "warps"),
        ({"stages": 0}, "stages"),
        ({"stages": 8}, "shared"),
        ({"tile_m": 16, "tile_n": 16}, "idle_warps"),
        ({"tile_m": 256, "tile_n": 256}, "accumulators"),
        ({"dtype": "fp64"}, "dtype"),
        ({"sms": 0}, "sms"),
        ({"load_rate": 0.0}, "load_rate"),
        ({"hit_cycles": float("nan")}, "hit_cycles"),
        ({"reread": -1.0}, "reread"),
    ],
)
def test_statuses(change, status):
    usual = {"dtype": "bf16", "sms": 132, "load_rate": 90.0, "hit_cycles": 900.0, "reread": 0.5}
    row = GEMM | TILE | usual | change
    assert tw.evaluate("gpu_matmul", row)["status"][0] == status
    if status not in ("idle_warps", "accumulators"):
        assert f"the rule '{status}'" in refusal(tw.explain, "gpu_matmul", **row)


def test_explain_shows_the_correction_apart_and_agrees_with_a_sweep():
    found = tw.explain("gpu_matmul", **GEMM, **TILE)
    assert found.row == tw.evaluate("gpu_matmul", GEMM | TILE).row(0, named=True)
    assert "Learned correction\n  correction" in str(found)
    assert "relative" not in str(found)
    head = {"heads": 32, "q": 1000, "k": 4096, "head_dim": 128, "tile_q": 64, "tile_k": 64}
    words = [f"{name}={value}" for name, value in (head | {"warps": 4, "stages": 3}).items()]
    full, bare = (
        json.loads(printed("explain", "gpu_attention", *words, "--json", f"softmax={s}"))
        for s in (1, 0)
    )
    assert bare["steps"]["vector_cycles"] == 0 < full["steps"]["vector_cycles"]
    assert 0.6 < bare["outputs"]["time_us"] / full["outputs"]["time_us"] < 0.85


def test_other_types_and_far_sizes_are_outside_the_calibration(caplog):
    rows = tw.evaluate(
        "gpu_matmul", TILE | GEMM | {"dtype": ["bf16", "fp16", "bf16"], "m": [9000, 9, 99_999]}
    )
    assert rows["validated"].to_list() == [True, False, False]
    assert "dtype=float16 was not measured (only bfloat16)" in caplog.text
    assert "m=99999 is far outside the measured 1 to 7,339" in caplog.text
    text = str(tw.explain("gpu_matmul", dtype="fp8", **GEMM, **TILE))
    assert "was not measured" in text
    assert "relative" in text
