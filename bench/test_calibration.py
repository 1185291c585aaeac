"""Computes the accuracy figures of docs/guides/calibration.md and docs/models/matmul.md.

They need the full recorded timings.
"""

import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from support import DATA, REFERENCE, ROOT
from workloads import SMALL, sized

NEEDS_REFERENCE = pytest.mark.skipif(
    not (SMALL or REFERENCE.exists()), reason="needs the full timings"
)
pytestmark = [pytest.mark.study, NEEDS_REFERENCE]
FOLDER = sized(REFERENCE, DATA)
UNCALIBRATED_CHIP = ROOT / "examples/hopper.yaml"


def recorded(name):
    return pl.read_parquet(FOLDER / f"h200_timings/{name}.parquet")


def figures(score):
    return ", ".join(f"{name} {value:.3f}" for name, value in score.figures().items() if value)


@pytest.mark.parametrize("name", sized(["matmul", "attention"], ["attention"]))
@pytest.mark.parametrize("correction", sized([True, False], [False]))
def test_cross_validation(note, tmp_path, name, correction):
    options = {"chip": UNCALIBRATED_CHIP, "correction": correction}
    start = time.perf_counter()
    score = tw.calibrate(f"gpu_{name}", recorded(name), tmp_path / "chip.yaml", **options).score
    assert score.top5 > score.best_fixed["top5"]
    note(f"gpu_{name}, correction {correction}: {figures(score)}")
    note(f"  in {time.perf_counter() - start:.0f} s")
    if name == "attention":
        rows = pl.DataFrame(score.problems).filter("softmax").select("top1", "top5")
        note(f"  with softmax: {np.exp(np.log(rows).mean(axis=0)).round(3)}")


@pytest.mark.parametrize("count", sized([0, 50, 200, 1000], [20]))
def test_few_measurements(note, tmp_path, count):
    """Shortlists from the uncalibrated chip are measured, and 40 other problems are scored."""
    timings = recorded("matmul").select(pl.exclude("^time_m.*$"))
    scores = []
    for seed in range(sized(3, 1)):
        problems = timings.select("m", "n", "k").unique(maintain_order=True)
        problems = problems.sample(fraction=1, shuffle=True, seed=seed)
        chip = UNCALIBRATED_CHIP
        if count:
            known = problems.head(min(count // 5, 80))
            picks = tw.best(
                "gpu_matmul", known, top=-(-count // len(known)), chip=UNCALIBRATED_CHIP
            )
            measured = picks.sort("rank").head(count).select(timings.columns[:8])
            measured = measured.join(timings, measured.columns, maintain_order="left")
            chip = tw.calibrate("gpu_matmul", measured, tmp_path / f"{seed}.yaml", chip=chip).path
        others = timings.join(problems.tail(40), problems.columns)
        tops = tw.evaluate("gpu_matmul", others, chip=chip).sort("time_us").group_by("m", "n", "k")
        error = tops.head(5).select(
            (pl.col("time_us") / pl.col("time_us_input") - 1).abs().median()
        )
        scores.append(
            tw.score("gpu_matmul", others, chip=chip).figures() | {"on picks": error.item()}
        )
    assert all(score["top1"] > 0.79 for score in scores)
    means = pl.DataFrame(scores).mean().select(pl.all().round(3)).row(0, named=True)
    note(f"{count} measurements: {means}")


@pytest.mark.parametrize("chip", sized(["ascend910b", "ascend950"], ["ascend910b"]))
def test_ascend_with_each_source_left_out(note, tmp_path, chip):
    path = FOLDER / sized("ascend_timings/matmul.csv", "ascend_timings.csv")
    rows = pl.read_csv(path).filter(chip=chip)
    options = {"time_column": "measured_us", "chip": chip}
    for source in rows["source"].unique(maintain_order=True):
        left_out = rows.filter(pl.col("source") == source)
        others = rows.filter(pl.col("source") != source)
        fitted = tw.calibrate("matmul", others, Path(tmp_path, f"{source}.yaml"), **options)
        assert not fitted.validated
        before = tw.score("matmul", left_out, **options)
        after = tw.score("matmul", left_out, **options | {"chip": fitted.path})
        errors = f"{before.median_error:.1%}, then {after.median_error:.1%}"
        note(f"{chip}, {source} ({len(left_out)} rows): {errors}")
