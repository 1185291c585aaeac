"""A spec's own `objective`, against sorting every legal tiling with polars."""

import polars as pl
import pytest

import tilewright as tw
from support import ROOT, printed, refusal, swept, write

TILING = ["tile_m", "tile_n", "tile_k", "warps", "stages"]
SPEC = {"model": "gpu_matmul", "axes": {"m": [0, 8, 3000]}, "inputs": {"n": 4096, "k": 1000}}


@pytest.mark.parametrize("where", [[], ["stages < 4"]])
def test_it_ranks_by_an_expression_of_outputs_inputs_and_hardware(where):
    spec = SPEC | {"where": where}
    objective = "time_us * (1 + shared_used / shared_bytes_per_sm) + (warps == 8)"
    rows = tw.best(spec | {"objective": objective}, top=4)
    assert rows.filter(m=0).select("rank", "objective").rows() == [(None, None)]

    value = pl.col("time_us") * (1 + pl.col("shared_used") / 233472) + (pl.col("warps") == 8)
    listed = swept(spec | {"tilings": "legal"}).filter(status="ok").with_columns(objective=value)
    expected = listed.sort("m", "objective", *TILING).group_by("m", maintain_order=True).head(4)
    rows = rows.drop_nulls("rank")
    assert rows.select("m", *TILING).equals(expected.select("m", *TILING))
    assert rows["objective"].to_list() == pytest.approx(expected["objective"].to_list())


def test_the_models_own_objective_gives_the_usual_ranking():
    rows = tw.best(SPEC | {"objective": "time_us"}, top=20)
    assert rows.drop("objective").equals(tw.best(SPEC, top=20))


def test_a_model_without_tilings_can_be_ranked_by_cost_per_element():
    spec = {
        "model": "broadcast",
        "axes": {"M": [1, 8, 64], "N": [16, 100, 128]},
        "inputs": {"dtype": "fp16", "src": "[M, 1]", "dst": "[M, N]"},
    }
    (best,) = tw.best(spec | {"objective": "cycles / (M * N)"}).to_dicts()
    least = swept(spec).select((pl.col("cycles") / (pl.col("M") * pl.col("N"))).min()).item()
    assert best["objective"] == least == best["cycles"] / (best["M"] * best["N"])


def test_the_command_names_the_objective_and_stores_it():
    spec = ROOT / "examples/small_tiles.yaml"
    assert "ranked by the spec's objective: cycles * (1 + " in printed("best", spec)
    printed("best", spec, "-o", "best.parquet", "--columns", "objective")
    assert tw.scan("best.parquet").collect()["objective"].null_count() == 0


def test_export_info_and_report_know_the_objective():
    rows = tw.best(SPEC | {"objective": "-time_us"}, top=3, out="slowest")
    exported = pl.read_csv(tw.tuners.export("slowest", "csv", "top.csv", top=1).path)
    assert exported.select("m", *TILING).equals(rows.filter(rank=1).select("m", *TILING))
    assert "-time_us" in printed("info", "slowest")
    assert "by the objective -time_us" in tw.report("slowest", "page.html").read_text()


def test_it_is_never_ignored(caplog):
    assert "is a condition" in refusal(tw.best, SPEC | {"objective": "time_us < 9"})
    assert "did you mean 'time_us'" in refusal(tw.best, SPEC | {"objective": "time_ms"})
    assert "is a constant" in refusal(tw.best, SPEC | {"objective": "3"})
    assert "objective: " in refusal(tw.best, SPEC | {"objective": "time_us / (warps - 4)"})
    assert "objective: " in refusal(tw.best, SPEC | {"objective": "bottleneck"})
    assert "--pareto" in refusal(tw.best, SPEC | {"objective": "time_us"}, pareto=True)
    spec = write(
        "spec.yaml",
        "model: gpu_matmul\nobjective: __import__('os').mkdir('x')\ninputs: {m: 1, n: 1, k: 1}",
    )
    assert "only arithmetic" in refusal(tw.best, spec)
    swept(SPEC | {"objective": "time_us", "tilings": "legal"})
    assert "only `best` minimises the objective" in caplog.text
