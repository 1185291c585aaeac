"""Times `network` and the search of `tiled_broadcast`, and scores the models behind `network`."""

import json
import random

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from rivals import step_loop
from support import DATA, REFERENCE, ROOT, chip_file
from workloads import SMALL, sized

NEEDS_REFERENCE = pytest.mark.skipif(
    not (SMALL or REFERENCE.exists()), reason="needs the full timings"
)
FOLDER = sized(REFERENCE, DATA)
UNCALIBRATED_CHIP = ROOT / "examples/hopper.yaml"


def test_a_thousand_steps_of_deepseek(contest):
    config = json.loads((ROOT / "examples/configs/deepseek_v3.json").read_text())
    batches = range(1, sized(41, 3))
    contexts = range(1024, sized(26, 3) * 1024, 1024)

    def ours():
        rows = tw.network(
            config, chip="h200", phase="decode", batch=batches, context=contexts, tp=8
        )
        return (
            rows.drop_nulls("problem")
            .group_by("batch", "context", maintain_order=True)
            .agg(pl.sum("total_us"))["total_us"]
        )

    def one_step_at_a_time():
        chip = chip_file("h200")
        return [
            step_loop.decode_us(chip, config, 8, batch, context)
            for batch in batches
            for context in contexts
        ]

    rival = {"a Python loop over the steps": one_step_at_a_time}
    times, expected = contest("DeepSeek-V3, 1,000 steps", ours, rival, rounds=5).values()
    assert times.to_list() == pytest.approx(expected)


def tensors(count):
    """Return broadcasts of rank 2 to 4, with from a thousand to a billion elements."""
    rng = random.Random(0)
    cases = []
    while len(cases) < count:
        dst = [
            rng.choice([2 ** rng.randint(0, 13), int(2 ** rng.uniform(0, 14))])
            for _ in range(rng.randint(2, 4))
        ]
        src = [rng.choice([1, extent]) for extent in dst]
        if src != dst and 2**10 <= np.prod(dst, dtype=float) <= 2**30:
            cases.append(
                {"dtype": rng.choice(["int8", "float16", "float32"]), "src": src, "dst": dst}
            )
    return pl.DataFrame(cases)


def test_tiling_ten_thousand_tensors(contest, tmp_path):
    cases = tensors(sized(10_000, 5))
    cases.with_row_index().write_parquet(tmp_path / "tensors.parquet")
    spec = {
        "model": "tiled_broadcast",
        "problems": str(tmp_path / "tensors.parquet"),
        "tilings": "legal",
    }

    def ours():
        return tw.best("tiled_broadcast", cases, threads=1, progress=False)["cycles"]

    def sweep_and_take_minima():
        options = {"threads": 1, "progress": False, "overwrite": True}
        tw.sweep(spec, tmp_path / "swept", columns=["index", "cycles"], **options)
        minima = tw.scan(tmp_path / "swept").group_by("index").agg(pl.min("cycles"))
        return minima.sort("index").collect(engine="streaming")["cycles"]

    rival = {"a sweep of the legal tilings": sweep_and_take_minima}
    best, least = contest(
        "tiled_broadcast, 10,000 tensors", ours, rival, rounds=1, warmup=1
    ).values()
    assert best.equals(least)


@pytest.mark.study
def test_the_default_tilings_against_every_tile(note):
    """Only tensors whose tiles are few enough to try them all take part."""
    gaps = []
    for problem in tensors(sized(400, 12)).iter_rows(named=True):
        *outer, columns = problem["dst"]
        if max(outer) * columns > 400_000:
            continue
        cycles = []
        for axis, rows in enumerate(outer):
            sides = {
                "tile_columns": {"from": 1, "to": columns},
                "tile_rows": {"from": 1, "to": rows},
            }
            inputs = problem | {"axis": axis, "cores": 64}
            spec = {
                "model": "tiled_broadcast",
                "inputs": inputs,
                "axes": {"buffers": [1, 2], **sides},
            }
            cycles.extend(tw.best(spec, progress=False)["cycles"].drop_nulls())
        gaps.append(tw.best("tiled_broadcast", [problem])["cycles"].item() / min(cycles) - 1)
    assert min(gaps) == 0
    note(
        f"{gaps.count(0)} of {len(gaps)} tensors get the best tile; the worst loses {max(gaps):.1%}"
    )


LIBRARY_FILES = {
    "library_matmul": (["matmul"], ["m", "n", "k"]),
    "library_attention": (["prefill", "decode"], ["batch", "query_heads", "q", "k", "head_dim"]),
    "library_mla": (["mla_decode"], ["batch", "query_heads", "k"]),
    "library_moe": (["moe"], ["tokens", "hidden", "width", "top_k"]),
}


def held_out_errors(model, rows, is_held_out, path):
    """Fit the other rows from the uncalibrated chip, and return the errors of those held out."""
    tw.calibrate(
        model,
        rows.filter(~is_held_out),
        path / "chip.yaml",
        chip=path / "start.yaml",
        overwrite=True,
    )
    predicted = tw.evaluate(model, rows.filter(is_held_out), chip=path / "chip.yaml")
    return predicted.select("file", error=(pl.col("time_us") / pl.col("time_us_input") - 1).abs())


@pytest.mark.study
@NEEDS_REFERENCE
@pytest.mark.parametrize("chip", sized(["h100", "h200"], ["h200"]))
@pytest.mark.parametrize("model", sized(list(LIBRARY_FILES), ["library_mla"]))
def test_library_models_on_problems_left_out(note, tmp_path, model, chip):
    """A fifth of the problems is left out in turn, and then the tenth with the most work."""
    names, work = LIBRARY_FILES[model]
    files = [
        pl.read_parquet(FOLDER / f"library_timings/{name}.parquet").with_columns(file=pl.lit(name))
        for name in names
    ]
    rows = pl.concat(files).filter(chip=chip).drop("chip").sample(fraction=1, shuffle=True, seed=0)
    dram_gb_per_s = chip_file(chip)["dram_gb_per_s"]
    (tmp_path / "start.yaml").write_text(
        f"based_on: {UNCALIBRATED_CHIP}\ndram_gb_per_s: {dram_gb_per_s}"
    )

    folds = [pl.int_range(pl.len()) % 5 == fold for fold in range(sized(5, 1))]
    errors = pl.concat(held_out_errors(model, rows, fold, tmp_path) for fold in folds)
    sizes = [
        pl.col("intermediate") / pl.col("tp") if name == "width" else pl.col(name) for name in work
    ]
    log_work = pl.sum_horizontal(size.log().alias(str(i)) for i, size in enumerate(sizes))
    is_largest = log_work.rank("ordinal").over("file") > 0.9 * pl.len().over("file")
    largest = held_out_errors(model, rows, is_largest, tmp_path)
    for name in names:
        own = errors.filter(file=name)["error"]
        assert own.median() < 0.15
        note(
            f"{chip} {name}: median {own.median():.1%}, 90th percentile {own.quantile(0.9):.1%}, "
            f"largest tenth {largest.filter(file=name)['error'].median():.1%}"
        )


@pytest.mark.study
def test_ascend_attention_with_each_timing_left_out(note, tmp_path):
    """Each fit starts from constants that are far from the bundled ones, which saw every row."""
    published = pl.read_csv(DATA / "ascend_attention.csv").drop("chip")
    start = tmp_path / "start.yaml"
    start.write_text("based_on: ascend910b\nascend_attention: {shared_gb_per_s: 5000, start_us: 2}")

    def with_best_key_tiles(rows, chip):
        return tw.best("ascend_attention", rows.drop("tile_q"), fix={"tile_q": 128}, chip=chip)

    errors = []
    for row in range(sized(len(published), 1)):
        is_left_out = pl.int_range(pl.len()) == row
        known = with_best_key_tiles(published.filter(~is_left_out), start).select(
            *published.columns, "tile_k"
        )
        options = {"chip": start, "time_column": "measured_us", "overwrite": True}
        fitted = tw.calibrate("ascend_attention", known, tmp_path / "chip.yaml", **options)
        assert not fitted.validated
        (predicted,) = with_best_key_tiles(published.filter(is_left_out), fitted.path).to_dicts()
        errors.append(predicted["time_us"] / predicted["measured_us"] - 1)
    extremes = f"from {min(errors):+.0%} to {max(errors):+.0%}"
    note(f"ascend_attention: median {np.median(np.abs(errors)):.1%}, {extremes}")


@pytest.mark.study
@NEEDS_REFERENCE
def test_dispatch_on_measured_matmuls(note, tmp_path):
    """The chip is fitted to half of the problems, and the kernels are chosen for the other half."""
    timings = pl.read_parquet(FOLDER / "h200_timings/matmul.parquet")
    timings = timings.with_columns(fastest=pl.min("time_us").over("m", "n", "k"))
    problems = timings.select("m", "n", "k").unique(maintain_order=True)
    for half in range(sized(2, 1)):
        chosen = problems[half::2]
        known = timings.join(chosen, chosen.columns, how="anti").drop("fastest")
        chip = (
            "h200"
            if SMALL
            else tw.calibrate(
                "gpu_matmul", known, tmp_path / f"{half}.yaml", chip=UNCALIBRATED_CHIP
            ).path
        )
        for kernels in sized((1, 4, 8), (8,)):
            picks = tw.dispatch("gpu_matmul", chosen, max_kernels=kernels, chip=chip).picks
            measured = picks.join(timings, timings.columns[:8])
            assert len(measured) == len(chosen)
            speed = np.exp((measured["fastest"] / measured["time_us"]).log().mean())
            note(
                f"dispatch, half {half}, {kernels} kernels: {speed:.3f} of the best measured speed"
            )
