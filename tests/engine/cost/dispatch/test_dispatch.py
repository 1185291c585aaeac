"""`dispatch` against exhaustive choices and measured times, and the code that it emits."""

import itertools
import json
import math
import random
import runpy
import shutil

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from support import DATA, ROOT, printed, recorded, refusal, run, swept, write

SHAPES = ROOT / "examples/gpu_shapes.csv"
GPU_TILING = ["tile_m", "tile_n", "tile_k", "warps", "stages"]
TIMINGS = DATA / "h200_timings/matmul.parquet"


def log_slowdowns(rows):
    """Return a matrix with a row for each problem and a column for each tiling."""
    times = rows.pivot(GPU_TILING, index=["m", "n", "k"], values="time_us").drop("m", "n", "k")
    return np.log(times.to_numpy() / times.to_numpy().min(axis=1, keepdims=True))


def test_one_and_two_kernels_are_the_best_of_every_choice():
    losses = log_slowdowns(
        swept({"model": "gpu_matmul", "problems": str(SHAPES), "tilings": "legal"})
    )
    counts = pl.read_csv(SHAPES)["count"].to_numpy()
    pairs = np.minimum(losses[:, :, None], losses[:, None, :])
    pair_losses = np.tensordot(counts / counts.sum(), pairs, 1)
    result = tw.dispatch("gpu_matmul", SHAPES, max_kernels=2)
    assert result.losses == pytest.approx({1: pair_losses.diagonal().min(), 2: pair_losses.min()})

    picks = result.picks
    assert picks.select(GPU_TILING).n_unique() == 2
    slowdowns = (
        tw.evaluate("gpu_matmul", picks)["time_us"] / tw.best("gpu_matmul", SHAPES)["time_us"]
    )
    assert picks["slowdown"].to_list() == pytest.approx(slowdowns.to_list())
    assert np.average(picks["loss"], weights=counts) == pytest.approx(result.loss)


def test_a_count_decides_which_problem_is_served():
    problems = [{"m": 1, "n": 4096, "k": 4096}, {"m": 4096, "n": 4096, "k": 4096}]
    bests = tw.best("gpu_matmul", problems).select(GPU_TILING).to_dicts()
    for counts, best in zip(([10**6, 1], [0, 5]), bests, strict=True):
        cases = pl.DataFrame(problems).with_columns(Count=pl.Series(counts))
        assert tw.dispatch("gpu_matmul", cases, max_kernels=1).kernels == [best]
    assert tw.dispatch("gpu_matmul", problems).losses.keys() == {1, 2}


@pytest.mark.parametrize("folder", recorded("h200_timings", "h200_timings"))
def test_eight_predicted_kernels_keep_the_measured_speed(folder):
    timings = pl.read_parquet(folder / "matmul.parquet")
    timings = timings.with_columns(fastest=pl.min("time_us").over("m", "n", "k"))
    picks = tw.dispatch(
        "gpu_matmul", timings.select("m", "n", "k").unique(maintain_order=True)
    ).picks
    measured = picks.join(timings, ["m", "n", "k", *GPU_TILING])
    assert len(measured) == len(picks)
    assert math.exp((measured["fastest"] / measured["time_us"]).log().mean()) > 0.95


def test_measured_times_replace_the_predictions():
    timings = pl.read_parquet(TIMINGS)
    result = tw.dispatch("gpu_matmul", timings=TIMINGS, max_kernels=1)
    assert result.loss == pytest.approx(log_slowdowns(timings).mean(axis=0).min())
    assert result.picks["measured"].all()
    assert "Times are measured." in str(result)
    message = refusal(tw.dispatch, "gpu_matmul", {"m": 5, "n": 6, "k": 7}, timings=TIMINGS)
    assert "has no time for problem 1 of cases (m=5 n=6 k=7)" in message

    other_chip = timings.with_columns(time_us=1.0, chip=pl.lit("a100"))
    both = pl.concat([other_chip, timings.with_columns(chip=pl.lit("h200"))])
    assert tw.dispatch("gpu_matmul", timings=both, max_kernels=1).losses == result.losses


def test_repeated_rows_count_as_often_as_they_occur(caplog):
    shapes = pl.read_csv(SHAPES).reverse()
    repeated = shapes.select(pl.exclude("count").repeat_by("count").explode()).with_columns(
        counts=1
    )
    result = tw.dispatch("gpu_matmul", repeated, max_kernels=2)
    assert result.losses == pytest.approx(tw.dispatch("gpu_matmul", shapes, max_kernels=2).losses)
    assert result.picks["loss"].mean() == pytest.approx(result.loss)
    assert "did you mean 'count'" in caplog.text


def test_a_networks_problems_name_their_chip(caplog):
    words = ["--chip", "ascend910b", "--phase", "decode", "--batch", "16", "--context", "512"]
    printed("network", ROOT / "examples/configs/llama3_8b.json", *words, "--problems", "out")
    result = tw.dispatch("matmul", "out/matmul.csv", emit="c", chip="ascend950")
    assert "of matmul on ascend910b" in result.source
    assert "use that, and not ascend950" in caplog.text
    rows = tw.evaluate("matmul", result.picks.drop("chip"), chip="ascend910b")
    assert set(rows["status"]) == {"ok"}


def test_every_problem_gets_a_usable_tiling_or_the_limit_is_named():
    tile = {"n": 64, "k": 64, "tile_n": 64, "tile_k": 64, "warps": 4, "stages": 2}
    times = [(1, 16, 1.0), (1, 64, 3.0), (2, 32, 1.0), (2, 64, 3.0), (3, 128, 1.0)]
    timings = [tile | {"m": m, "tile_m": tile_m, "time_us": time} for m, tile_m, time in times]
    result = tw.dispatch("gpu_matmul", timings=timings, max_kernels=2)
    assert result.picks["tile_m"].to_list() == [64, 64, 128]
    assert result.losses == pytest.approx({1: math.inf, 2: 2 / 3 * math.log(3)})
    assert "raise --max-kernels" in refusal(
        tw.dispatch, "gpu_matmul", timings=timings, max_kernels=1
    )


def ascend_problems():
    rng = random.Random(0)
    sizes = [{name: 2 ** rng.randint(4, 13) for name in "mnk"} for _ in range(24)]
    return [each | {"dtype": rng.choice(["bf16", "int8"]), "trans_b": True} for each in sizes]


def python_function(result, name="pick_tiling"):
    return runpy.run_path(write("picker.py", result.source))[name]


def test_the_tree_has_the_loss_that_it_reports_and_is_legal_at_unseen_sizes():
    problems = ascend_problems()
    result = tw.dispatch("matmul", problems, max_kernels=4, emit="python")
    pick = python_function(result)

    def costed(rows):
        tilings = [
            pick(row["m"], row["n"], row["k"], row["dtype"].replace("bf16", "bfloat16"))
            for row in rows
        ]
        return tw.evaluate(
            "matmul", [row | tiling for row, tiling in zip(rows, tilings, strict=True)]
        )

    slowdowns = costed(problems)["total_us"] / tw.best("matmul", problems)["total_us"]
    assert slowdowns.log().mean() == pytest.approx(result.source_loss, abs=1e-3)
    assert result.loss <= result.source_loss < result.loss + 0.02

    rng = random.Random(1)
    unseen = [row | {name: int(2 ** rng.uniform(0, 18)) for name in "mnk"} for row in problems * 20]
    assert set(costed(unseen)["status"]) == {"ok"}
    with pytest.raises(ValueError, match="no problem had this dtype"):
        pick(1, 1, 1, "FP32")


@pytest.mark.parametrize("compiler", [["gcc", "-std=c99"], ["g++", "-x", "c++"]], ids=["C", "C++"])
def test_the_headers_compile_cleanly_and_c_agrees_with_python(compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"{compiler[0]} is not installed")
    options = {"max_kernels": 4, "name": "choose"}
    write("choose.h", tw.dispatch("matmul", ascend_problems(), emit="c", **options).source)
    shapes = ["dtype=fp16", "src=[A,1,C]", "dst=[A,B,C]"]
    write("rows.h", printed("explain", "broadcast", *shapes, "--emit", "c", "--name", "row_cycles"))
    sizes = list(itertools.product([1, 100, 10_000], repeat=3))
    calls = [
        f'printf("%d ", (int)choose({m}, {n}, {k}, CHOOSE_DTYPE_INT8).base_n);' for m, n, k in sizes
    ]
    includes = "#include <stdio.h>\n" + '#include "choose.h"\n#include "rows.h"\n' * 2
    last = 'printf("%d", (int)row_cycles(2, 3, 40)); return choose(1, 1, 1, 99).kernel + 1;'
    write("main.c", f"{includes}int main(void) {{ {' '.join(calls)} {last} }}\n")
    built = run(*compiler, "-Wall", "-Wextra", "-Werror", "-pedantic", "main.c", "-o", "main")
    assert built.returncode == 0, built.stderr

    pick = python_function(
        tw.dispatch("matmul", ascend_problems(), emit="python", **options), "choose"
    )
    cycles = tw.explain("broadcast", dtype="fp16", src=[2, 1, 40], dst=[2, 3, 40]).row["cycles"]
    result = run("./main")
    assert result.returncode == 0
    assert list(map(int, result.stdout.split())) == [
        *(pick(*each, "INT8")["base_n"] for each in sizes),
        cycles,
    ]


def test_triton_configs():
    pytest.importorskip("triton")
    result = tw.dispatch("gpu_matmul", SHAPES, emit="triton")
    configs = python_function(result, "CONFIGS")
    assert [(*each.kwargs.values(), each.num_warps, each.num_stages) for each in configs] == [
        tuple(kernel[name] for name in GPU_TILING) for kernel in result.kernels
    ]
    assert list(configs[0].kwargs) == ["BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K"]


def test_vllms_file_reads_back_as_the_picks(caplog):
    pl.read_csv(SHAPES).filter(layer="qkv").write_csv("qkv.csv")
    text = printed(
        "dispatch", "gpu_matmul", "--cases", "qkv.csv", "--emit", "vllm", "-o", "picks.csv"
    )
    rows = tw.evaluate(
        "gpu_matmul", write("N=6144,K=4096,device_name=NVIDIA_H200,dtype=bfloat16.json", text)
    )
    assert rows.select("m", *GPU_TILING).equals(pl.read_csv("picks.csv").select("m", *GPU_TILING))
    assert "keyed by M alone" not in caplog.text
    assert len(json.loads(tw.dispatch("gpu_matmul", SHAPES, emit="vllm").source)) == 7
    assert "differ in n, k" in caplog.text


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("library_matmul", {}, "has no tilings"),
        ("gpu_matmul", {"max_kernels": 0}, "max_kernels must be from 1 to 256, not 0"),
        ("gpu_matmul", {"emit": "rust"}, "unknown form 'rust'"),
        ("matmul", {"emit": "triton"}, "needs gpu_matmul or gpu_attention"),
        ("gpu_matmul", {"emit": "c", "name": "f(); //"}, "must be a letter"),
        ("gpu_matmul", {"emit": "c", "name": "class"}, "is reserved"),
        ("gpu_matmul", {"name": "pick"}, "goes with --emit"),
        ("gpu_matmul", {"emit": "c", "fix": {"split_k": 2}}, "--emit needs split_k=1"),
        ("gpu_matmul", {"cases": None}, "needs problems"),
        ("gpu_matmul", {"cases": {"m": [1, 0], "n": 1, "k": 1}}, "2 of cases (m=0 n=1 k=1) has"),
        ("tiled_broadcast", {"emit": "python"}, "are shapes"),
        (
            "gpu_matmul",
            {"cases": {"m": 9, "n": 9, "k": 9, "dtype": ["bf16", "fp8"]}, "emit": "vllm"},
            "for one dtype",
        ),
        ("gpu_matmul", {"cases": {"m": 1, "n": 1, "k": 1, "count": -1}}, "count must be from 0"),
    ],
)
def test_a_bad_request_is_named(model, options, words):
    assert words in refusal(tw.dispatch, model, **{"cases": SHAPES} | options)
