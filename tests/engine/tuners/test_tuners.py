"""Checks each export by reading it back with the tuner's own package."""

import hashlib
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from support import DATA, printed, refusal, write

TILING = ["tile_m", "tile_n", "tile_k", "warps", "stages"]


def dataset(ms=(100, 3000), path="rows"):
    spec = {"model": "gpu_matmul", "axes": {"m": list(ms)}, "inputs": {"n": 4096, "k": 1024}}
    tw.sweep(spec | {"tilings": "all"}, path)
    return tw.scan(path).collect()


def fastest(rows, m):
    return rows.filter(m=m, status="ok").sort("time_us").row(0, named=True)


def test_kernel_tuner_replays_a_cache_and_finds_its_optimum():
    kernel_tuner = pytest.importorskip("kernel_tuner")
    rows = dataset()
    assert "960 rows in 2 files" in printed(
        "export", "rows", "--to", "kernel-tuner", "-o", "kt", "--illegal"
    )
    for file in Path("kt").glob("*.json"):
        cache = json.loads(file.read_text())
        assert "predicted" in cache["device_name"]
        results, _ = kernel_tuner.tune_cache(str(file), quiet=True)
        found = min(results, key=lambda result: result["time"])
        best = fastest(rows, cache["problem_size"][0])
        assert len(results) == 402
        assert [found[name] for name in TILING] == [best[name] for name in TILING]
        assert found["time"] == pytest.approx(best["time_us"] / 1e3)
    assert kernel_tuner.tune_cache(str(file), strategy="genetic_algorithm", quiet=True)[0]


def test_t4_fits_its_schema_and_keeps_measured_apart():
    folder = Path(pytest.importorskip("kernel_tuner").__file__).parent
    schema = json.loads((folder / "schema/T4/1.0.0/results-schema.json").read_text())
    timings = pl.read_parquet(DATA / "h200_timings/matmul.parquet").head(402)
    tw.sweep("gpu_matmul", "rows", cases=timings)
    for name, column in (("predicted_time", None), ("time", "time_us_input")):
        tw.tuners.export("rows", "t4", f"{name}.json", time_column=column)
        found = json.loads(Path(f"{name}.json").read_text())
        pytest.importorskip("jsonschema").validate(found, schema)
        assert found["results"][0]["measurements"][0]["name"] == name
    assert found["results"][0]["times"]["runtimes"] == [pytest.approx(timings["time_us"][0] / 1e3)]
    assert "time_us is a prediction" in refusal(
        tw.tuners.export, "rows", "t4", "x", time_column="time_us"
    )


def test_optuna_loads_a_study_and_goes_on():
    optuna = pytest.importorskip("optuna")
    rows = dataset()
    printed("export", "rows", "--to", "optuna", "-o", "s.db", "--top", 20)
    for name in optuna.get_all_study_names("sqlite:///s.db"):
        study = optuna.load_study(study_name=name, storage="sqlite:///s.db")
        best = fastest(rows, study.user_attrs["tilewright.export"]["problem"]["m"])
        assert (study.best_params, study.best_value) == (
            {n: best[n] for n in TILING},
            best["time_us"],
        )
        assert len(study.trials) == 20
        assert set(study.ask(study.best_trial.distributions).params) == set(TILING)
    assert "will not replace" in refusal(tw.tuners.export, "rows", "optuna", "s.db", overwrite=True)


def test_ids_are_stable_and_splits_go_by_problem():
    dataset(range(1, 41))
    printed("export", "rows", "--to", "csv", "-o", "all.csv", "--test-share", 0.25)
    rows = pl.read_csv("all.csv")
    assert rows["row_id"].n_unique() == len(rows) == 40 * 402
    sides = rows.select("problem_id", "m", "split").unique()
    assert len(sides) == 40
    assert 4 <= (sides["split"] == "test").sum() <= 16
    assert rows.select("values", "unit", "model_version").row(0) == ("predicted", "us", 3)
    tw.best("gpu_matmul", {"k": 1024, "n": 4096, "m": [7, 3], "dtype": "bf16"}, top=3, out="best")
    few = pl.read_parquet(tw.tuners.export("best", "parquet", "few", test_share=0.25).files[0])
    keys = ["row_id", "problem_id", "split", "m", *TILING]
    assert len(few.join(rows, keys)) == 6


def test_an_id_by_the_documented_rule():
    def mixed(x):
        x = x + 0x9E3779B97F4A7C15 & 2**64 - 1
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & 2**64 - 1
        x = (x ^ x >> 27) * 0x94D049BB133111EB & 2**64 - 1
        return x ^ x >> 31

    def digest(text):
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")

    tw.sweep("softmax", "rows", cases={"batch": 1, "q": 2, "k": 3, "dtype": "half"})
    words = {"batch": 1, "q": 2, "k": 3, "dtype": digest(tw.scan("rows").collect()["dtype"][0])}
    total = sum(mixed(mixed(word) ^ digest(name)) for name, word in words.items())
    assert (
        pl.read_csv(tw.tuners.export("rows", "csv", "x.csv").path)["row_id"][0]
        == total % 2**64 >> 1
    )


def test_nothing_is_overwritten_and_bad_requests_are_named():
    dataset()
    export = tw.tuners.export
    assert "kernel_tuner" in refusal(export, "rows", "kernel-tunr", "x")
    assert "must be a folder" in refusal(export, "rows", "t4", "x.json")
    assert not Path("x.json").exists()
    export("rows", "t4", "x")
    assert "--overwrite" in refusal(export, "rows", "csv", "x")
    export("rows", "csv", "x", top=1, overwrite=True)
    assert sorted(path.name for path in Path("x").iterdir()) == ["export.index", "rows.csv"]
    assert "did not write" in refusal(export, "rows", "csv", "rows", overwrite=True)


def test_a_real_autotuner_prunes_with_the_hook():
    triton = pytest.importorskip("triton")

    @triton.jit
    def kernel(a, M, N, depth, BLOCK_SIZE_M: triton.language.constexpr):
        pass

    rows = dataset([3000]).filter(pl.col("tile_k") == 64)
    configs = [
        triton.Config({"BLOCK_SIZE_M": m, "BLOCK_SIZE_N": n, "BLOCK_SIZE_K": k}, warps, stages)
        for m, n, k, warps, stages in rows.select(TILING).rows()
    ]

    def pruned(**options):
        hook = {"early_config_prune": tw.tuners.triton_pruner(**options)}
        tuner = triton.autotune(configs, ["M"], prune_configs_by=hook)(kernel)
        tuner.nargs = {"a": np.zeros(1, "bfloat16"), "M": 3000}
        return tuner.prune_configs({"N": 4096, "depth": 1024})

    order = rows.with_row_index().filter(status="ok").sort("time_us")["index"]
    assert pruned(top=3, names={"k": "depth"}) == [configs[i] for i in order[:3]]
    assert pruned(top=1, k=1024) == pruned(top=1, names={"k": lambda args: args["depth"]})
    assert "no argument gives k" in refusal(pruned)
    assert pruned(k=1024, tile_k=48) == configs


@pytest.mark.parametrize("options", [{}, {"top": 7}, {"illegal": True}])
def test_kernel_tuner_simulates_appends_and_resumes(options):
    kernel_tuner = pytest.importorskip("kernel_tuner")
    best = fastest(dataset([3000]), 3000)
    tw.tuners.export("rows", "kernel-tuner", "cache.json", **options)
    header = json.loads(Path("cache.json").read_text())

    def simulate(tune_params):
        results, _ = kernel_tuner.tune_kernel(
            *(header["kernel_name"], "", header["problem_size"], [], tune_params),
            block_size_names=["warps"],
            cache="cache.json",
            simulation_mode=True,
            quiet=True,
        )
        return min((each for each in results if "__error__" not in each), key=lambda r: r["time"])

    assert simulate(header["tune_params"])["time"] == pytest.approx(best["time_us"] / 1e3)

    # These are the calls with which a run on a device adds a result.
    added = {name: best[name] for name in TILING} | {"stages": 9}
    cache = kernel_tuner.util.read_cache("cache.json", open_cache=True)["cache"]
    key = ",".join(map(str, added.values()))
    kernel_tuner.util.store_cache(key, added | {"time": 1e-6}, "cache.json", cache)
    kernel_tuner.util.close_cache("cache.json")
    assert json.loads(Path("cache.json").read_text())["cache"].keys() == {*header["cache"], key}
    space = {name: [best[name]] for name in TILING} | {"stages": [best["stages"], 9]}
    assert simulate(space)["stages"] == 9
    assert "will not replace" in refusal(
        tw.tuners.export, "rows", "kernel-tuner", "cache.json", overwrite=True
    )


@pytest.mark.parametrize("folder", ["plain", "what? #1 100% {x}"])
def test_optuna_resumes_with_the_whole_space(folder):
    optuna = pytest.importorskip("optuna")
    space = {
        "tile_m": [16, 32, 64, 128, 256],
        "tile_n": [32, 64, 128, 256],
        "tile_k": [32, 64, 128],
        "warps": [4, 8],
        "stages": [2, 3, 4, 5],
    }
    tw.best("gpu_matmul", {"m": [8, 3000], "n": 4096, "k": 1024}, top=3, out="rows")
    exported = tw.tuners.export("rows", "optuna", f"{folder}/s.db")
    assert sorted(map(str, Path().iterdir())) == sorted([folder, "rows"])
    exported.path.rename("moved.db")

    def objective(trial):
        return sum(trial.suggest_categorical(name, values) for name, values in space.items())

    for name in optuna.get_all_study_names("sqlite:///moved.db"):
        study = optuna.load_study(study_name=name, storage="sqlite:///moved.db")
        assert study.user_attrs["tilewright.export"]["choices"] == space
        study.optimize(objective, n_trials=2)
        assert [trial.state.name for trial in study.trials] == ["COMPLETE"] * 5


def test_failed_runs_are_left_out_and_counted(caplog):
    times = ["12.50", "inf", "RuntimeFailedConfig", "CompilationFailedConfig", "", "9"]
    lines = [f"64,512,512,64,64,64,4,{stages},{time}" for stages, time in enumerate(times, 1)]
    write("timings.csv", "\n".join([f"m,n,k,{','.join(TILING)},time_us", *lines]))
    assert tw.score("gpu_matmul", "timings.csv").rows == 2
    assert "left out 4 rows" in caplog.text

    tw.sweep("gpu_matmul", "rows", cases="timings.csv")
    tw.tuners.export("rows", "t4", "t4.json", time_column="time_us_input")
    results = json.loads(Path("t4.json").read_text())["results"]
    assert [each["times"]["runtimes"] for each in results] == [[0.0125], [0.009]]
    assert "measured in 4 rows: left out" in caplog.text
    write("timings.csv", Path("timings.csv").read_text().replace("inf", "12..5"))
    assert "row 2 (line 3)" in refusal(tw.score, "gpu_matmul", "timings.csv")
