"""Checks `calibrate` on timings with known constants, and `score` against a plain calculation."""

import hashlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from scipy.stats import spearmanr

import tilewright as tw
from support import DATA, REFERENCE, ROOT, printed, refusal, write

MATMULS = DATA / "h200_timings/matmul.parquet"
UNFITTED_CHIP = ROOT / "examples/hopper.yaml"
TILING = ["tile_m", "tile_n", "tile_k", "warps", "stages"]


def log_uniform_sizes(rng, count, **limits):
    return {n: np.exp(rng.uniform(*np.log(ends), count)).astype(int) for n, ends in limits.items()}


def synthetic(model, cases, truth, rng):
    """Return the times that `truth` gives, with 3% noise and an outlier in one row of twenty."""
    rows = tw.evaluate(model, pl.DataFrame(cases).with_columns(**truth)).filter(status="ok")
    noise = np.exp(rng.normal(0, 0.03, len(rows)))
    noise *= np.where(rng.random(len(rows)) < 0.05, rng.choice([0.2, 3, 10], len(rows)), 1)
    return rows.select(*cases, time_us=pl.col("total_us") * noise)


def test_attentions_constants_are_recovered():
    rng = np.random.default_rng(0)
    cases = log_uniform_sizes(
        rng, 1500, batch=(8, 512), q_len=(1, 2048), kv_len=(64, 8192), qk_dim=(16, 512)
    )
    cases |= log_uniform_sizes(rng, 1500, v_dim=(16, 256), tile_q=(1, 256), tile_k=(4, 512))
    truth = {
        "frequency_ghz": 1.1,
        "tiu_frequency_ghz": 1.3,
        "dram_gb_per_s": 3000.0,
        "overlap": 0.5,
    }
    timings = synthetic("attention", cases | {"dtype": "bf16", "out_bytes": 2}, truth, rng)
    fitted = tw.calibrate("attention", timings, "mine.yaml")
    assert {name: fitted.constants[name] for name in truth} == pytest.approx(truth, rel=0.06)
    assert fitted.validated
    assert not set(fitted.undetermined) & set(truth)
    assert tw.evaluate("attention", timings.head(1), chip="mine.yaml")["validated"][0]
    block = {"batch": 1, "q": 8, "k": 8, "dtype": "bf16"}
    assert not tw.evaluate("softmax", block, chip="mine.yaml")["validated"][0]


def test_matmuls_constants_are_recovered(caplog):
    rng = np.random.default_rng(0)
    cases = log_uniform_sizes(rng, 2000, m=(16, 8192), n=(16, 8192), k=(16, 8192))
    cases |= {name: rng.choice([16, 32, 64, 128, 256], 2000) for name in ("base_m", "base_n")}
    cases["base_k"] = rng.choice([16, 32, 64], 2000)
    cases |= {
        "k_l1": cases["base_k"] * rng.choice([1, 2, 4], 2000),
        "dtype": "bf16",
        "out_bytes": 2,
    }
    cases["l0_buffers"] = rng.choice([1, 2], 2000)
    truth = {
        "frequency_ghz": 1.3,
        "l2_rate": 70,
        "load_head": 300,
        "dram_gb_per_s": 1000.0,
        "launch_us": 6.0,
    }
    fitted = tw.calibrate("matmul", synthetic("matmul", cases, truth, rng), "mine.yaml")
    assert {name: fitted.constants[name] for name in truth} == pytest.approx(truth, rel=0.08)
    assert "ub_rate" in fitted.undetermined
    assert "ub_rate" in caplog.text
    old, new = (
        yaml.safe_load(p.read_text()) for p in (ROOT / "engine/chips/ascend950.yaml", fitted.path)
    )
    for name in ("ub_rate", "microapi_costs", "program_costs", "dtypes", "l0c_to_ub"):
        assert new[name] == old[name]
    assert "Validated against a device: matmul" in printed("chips", "mine.yaml")


def test_few_published_rows_validate_nothing_and_other_chips_are_left_out(caplog):
    file = DATA / "ascend_timings.csv"
    words = "calibrate", "matmul", "--timings", file, "-o", "mine.yaml", "--chip", "ascend910b"
    assert "such as 'measured_us'" in refusal(printed, *words)
    assert "stays unvalidated" in printed(*words, "--time-column", "measured_us")
    others = len(pl.read_csv(file).filter(chip="ascend950"))
    assert f"left out {others} rows for another chip than ascend910b ('ascend950')" in caplog.text
    chip = yaml.safe_load(Path("mine.yaml").read_text())
    assert chip["validated"] is False
    assert chip["calibrations"]["matmul"]["sha256"] == hashlib.sha256(file.read_bytes()).hexdigest()
    assert "already exists" in refusal(printed, *words, "--time-column", "measured_us")
    assert tw.score("matmul", file, chip="mine.yaml", time_column="measured_us").rows > 0


def test_scores_against_a_plain_calculation():
    timings = pl.read_parquet(MATMULS)
    rows = tw.evaluate("gpu_matmul", timings, chip=UNFITTED_CHIP).rename(
        {"time_us_input": "measured"}
    )
    found = json.loads(
        printed("score", "gpu_matmul", "--timings", MATMULS, "--chip", UNFITTED_CHIP, "--json")
    )
    problems = [p.sort("time_us", "shared_used", *TILING) for p in rows.partition_by("m", "n", "k")]
    for top in (1, 5, 10):
        each = [p["measured"].min() / p["measured"][:top].min() for p in problems]
        assert found[f"top{top}"] == pytest.approx(np.prod(each) ** (1 / len(each)))
    ranks = [spearmanr(p["time_us"], p["measured"]).statistic for p in problems]
    assert found["rank_correlation"] == pytest.approx(np.median(ranks))
    assert found["median_error"] == pytest.approx(
        (rows["time_us"] / rows["measured"] - 1).abs().median()
    )
    efficiency = (pl.col("time_us").min().over("m", "n", "k") / pl.col("time_us")).log()
    fixed = timings.with_columns(e=efficiency).group_by(TILING).agg(pl.col("e").mean().exp())
    *tiling, best = fixed.sort("e").row(-1)
    assert list(found["best_fixed"]["tiling"].values()) == tiling
    assert found["best_fixed"]["top1"] == pytest.approx(best)
    in_ms = timings.select(*timings.columns[:8], time_ms=pl.col("time_us") / 1e3).reverse()
    again = tw.score("gpu_matmul", in_ms, chip=UNFITTED_CHIP, time_column="time_ms").figures()
    assert again == pytest.approx({name: found[name] for name in again})


def test_a_measured_shortlist_improves_the_bundled_chip(caplog):
    timings = pl.read_parquet(MATMULS).with_columns(pl.col("time_us") * 1.4 + 3)
    picks = tw.best("gpu_matmul", timings.select("m", "n", "k").unique(maintain_order=True), top=5)
    assert "own predictions" in refusal(tw.calibrate, "gpu_matmul", picks, "mine.yaml")
    measured = picks.drop("time_us").join(timings, ["m", "n", "k", *TILING], maintain_order="left")
    fitted = tw.calibrate("gpu_matmul", measured, "mine.yaml", threads=1)
    assert "the chip's own stays" in caplog.text
    before, after = (tw.score("gpu_matmul", timings, chip=chip) for chip in ("h200", fitted.path))
    assert after.median_error < before.median_error / 2
    assert after.top5 > 0.97
    assert (
        tw.calibrate("gpu_matmul", measured, "again.yaml", threads=2).constants == fitted.constants
    )


def test_a_learned_correction_helps_on_unseen_problems():
    timings = pl.read_parquet(DATA / "h200_timings/attention.parquet")
    fitted = tw.calibrate("gpu_attention", timings, "mine.yaml", chip=UNFITTED_CHIP)
    bare = tw.calibrate("gpu_attention", timings, "bare.yaml", chip=UNFITTED_CHIP, correction=False)
    assert fitted.score.median_error < 0.7 * bare.score.median_error
    rows = pl.DataFrame(fitted.score.problems).filter("softmax").select("top1", "top5")
    assert (np.exp(np.log(rows).mean(axis=0)) >= [0.96, 0.99]).all()
    assert (
        tw.evaluate("gpu_attention", timings, chip="bare.yaml")["correction"].unique().item() == 1
    )


@pytest.mark.skipif(not REFERENCE.exists(), reason="the full sets are not here")
def test_the_bundled_chip_is_what_calibrate_gives_and_meets_its_targets():
    file = REFERENCE / "h200_timings/matmul.parquet"
    fitted = tw.calibrate("gpu_matmul", file, "mine.yaml", chip=UNFITTED_CHIP)
    assert fitted.score.top1 >= 0.96
    assert fitted.score.top5 >= 0.99
    assert fitted.score.median_error <= 0.07
    bundled = yaml.safe_load((ROOT / "engine/chips/h200.yaml").read_text())["gpu_matmul"]
    assert fitted.constants == pytest.approx({n: bundled[n] for n in fitted.constants}, rel=0.05)


def test_untidy_and_bad_timings(caplog):
    head = "Timed on Friday\n\nM;N;K;Tile M;Tile N;Tile K;Warps;Stages;Time_us\n"
    rows = [
        "64;512;512;64;64;64;4;3;7,5",
        "64;512;512;64;64;64;4;3;8,5",
        "64;512;512;32;64;64;4;3;",
    ]
    file = write("t.csv", head + "\n".join([*rows, "64;512;512;48;64;64;4;3;4"]))
    found = tw.score("gpu_matmul", file)
    assert (found.rows, found.top1, found.top5) == (2, 0.5, 1)
    for words in ("1 row with no time_us", "counts by its median", "no cost: tile_m 1"):
        assert words in caplog.text
    assert tw.calibrate("gpu_matmul", file, "one.yaml").score is None
    write("t.csv", head + "64;512;512;64;64;64;4;3;-1")
    assert "row 1 (line 4), column 'time_us'" in refusal(tw.score, "gpu_matmul", file)
    assert "no constant" in refusal(tw.calibrate, "broadcast", file, "b.yaml")
    assert "did not write" in refusal(
        tw.calibrate, "matmul", file, write("x.yaml", "a: 1"), overwrite=True
    )
