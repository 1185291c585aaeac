"""The `tiled_broadcast` model against an oracle that walks every tile, and its search."""

import random

import polars as pl
import pytest

import tilewright as tw
from oracles.tiled_broadcast import tiled_broadcast
from support import assert_rows_match, chip_file, printed, refusal, swept

MODEL = "tiled_broadcast"
TILING = ["axis", "tile_rows", "tile_columns", "cores", "buffers"]
ROW_SCALE = {"dtype": "float16", "src": [8192, 1], "dst": [8192, 7168]}
TILED = ROW_SCALE | dict(zip(TILING, [0, 8, 7168, 64, 2], strict=True))


def random_problem(rng, longest=12):
    dst = [rng.choice([1, rng.randint(2, longest)]) for _ in range(rng.choice([0, 1, 1, 2, 3, 5]))]
    if len(dst) > 3:
        dst = [min(extent, 3) for extent in dst]
    dst.append(rng.choice([1, 8, 16, 64, 256, rng.randint(2, 40), rng.randint(2, 600)]))
    src = [extent if rng.random() < 0.5 else 1 for extent in dst]
    return {"dtype": rng.choice(["int8", "float16", "float32", "int64"]), "src": src, "dst": dst}


def random_case(rng):
    problem = random_problem(rng)
    *outer, last = problem["dst"]
    axis = rng.randint(0, len(outer))
    return problem | {
        "axis": axis,
        "tile_rows": rng.randint(1, outer[axis]) if axis < len(outer) else 1,
        "tile_columns": rng.choice([last, rng.randint(-(-last // 5), last)]),
        "cores": rng.choice([1, 2, 3, 7, 64]),
        "buffers": rng.choice([1, 2]),
    }


def test_it_equals_the_oracle():
    rng = random.Random(0)
    cases = [random_case(rng) for _ in range(1200)]
    chip = chip_file("ascend950") | {"ub_bytes": 20_000}
    rows = tw.evaluate(MODEL, [case | {"ub_bytes": chip["ub_bytes"]} for case in cases])
    assert_rows_match(rows, [tiled_broadcast(chip, **case) for case in cases])
    assert set(rows["status"]) == {"ok", "ub"}
    assert set(rows["bottleneck"]) >= {"mte2", "vector", "mte3"}
    assert (rows["branch"] != rows["tail_branch"]).sum() > 50
    assert (rows["loads"] < rows["tiles_per_core"]).sum() > 50


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"dtype": "float64"}, "dtype"),
        ({"src": [1]}, "rank"),
        ({"src": [8192, 2]}, "shape"),
        ({"src": [1, 1], "dst": [2**62, 2**62]}, "elements"),
        ({"cores": 65}, "cores"),
        ({"buffers": 3}, "buffers"),
        ({"axis": 2}, "axis"),
        ({"axis": -1}, "axis"),
        ({"axis": 1}, "tile_rows"),
        ({"tile_rows": 0}, "tile_rows"),
        ({"tile_columns": 7169}, "tile_columns"),
        ({"tile_rows": 9}, "ub"),
        ({"dst": [8192, 70000], "tile_rows": 2, "tile_columns": 70000, "ub_bytes": 2**20}, "leaf"),
        ({"store_rate": 0.0}, "store_rate"),
        ({"vector_cores": 0}, "vector_cores"),
    ],
)
def test_a_broken_rule_is_named(change, status):
    assert tw.evaluate(MODEL, [TILED | change])["status"].to_list() == [status]


def test_the_best_tile_of_a_row_scale_is_that_of_an_exhaustive_sweep():
    (best,) = tw.best(MODEL, [ROW_SCALE]).to_dicts()
    assert {name: best[name] for name in TILED} == TILED
    assert best["used_cores"] == 64
    assert best["ub_used"] <= chip_file("ascend950")["ub_bytes"]

    # Each core stores 16 tiles, after the store pipe's start-up.
    assert best["cycles"] == pytest.approx(571 + 16 * (8 * 7168 * 2 / (11.774 + 10.265 / 64) + 160))
    axes = {"tile_rows": {"from": 1, "to": 8192}, "tile_columns": {"from": 1, "to": 7168}}
    spec = {
        "model": MODEL,
        "inputs": ROW_SCALE | {"axis": 0, "cores": 64},
        "axes": {"buffers": [1, 2], **axes},
        "where": ["2 * buffers * tile_rows * tile_columns <= 253952"],
        "columns": ["cycles"],
    }
    assert swept(spec)["cycles"].min() == best["cycles"]
    fewer_cores = tw.evaluate(MODEL, [TILED | {"cores": cores} for cores in range(1, 64)])
    assert fewer_cores["cycles"].min() > best["cycles"]


def test_pruning_loses_no_candidate():
    rng = random.Random(1)
    problems = [random_problem(rng, longest=300) | {"problem": i} for i in range(40)]
    pl.DataFrame(problems).write_parquet("problems.parquet")
    listed = swept({"model": MODEL, "problems": "problems.parquet", "tilings": "legal"})
    ranked = listed.sort("problem", "cycles", "ub_used", *TILING)
    expected = ranked.group_by("problem", maintain_order=True).head(3)
    columns = ["problem", *TILING, "cycles"]
    assert tw.best(MODEL, problems, top=3).select(columns).equals(expected.select(columns))


def test_every_real_size_gets_a_tile_that_fits():
    problems = [
        {"dtype": "int8", "src": [1], "dst": [2**40]},
        {"dtype": "int64", "src": [1, 10**7], "dst": [3, 10**7]},
        {"dtype": "float32", "src": [10**9, 1], "dst": [10**9, 3]},
        {"dtype": "int8", "src": [1, 70000, 1], "dst": [70000, 70000, 2]},
        {"dtype": "float16", "src": [5, 1] * 4 + [5], "dst": [5] * 9},
    ]
    rows = tw.best(MODEL, problems)
    assert rows["status"].to_list() == ["ok"] * len(problems)
    assert rows["used_cores"].min() >= 60
    assert rows["gain"].min() >= 1


def test_the_default_tiles_reach_down_to_one_element():
    (tall,) = tw.best(MODEL, [ROW_SCALE], fix={"tile_rows": 4096}).to_dicts()
    assert tall["status"] == "ok"
    spec = {"model": MODEL, "inputs": ROW_SCALE, "objective": "tile_rows * tile_columns"}
    assert tw.best(spec)["objective"].item() == 1


def test_equal_cycles_tie_exactly():
    cases = [TILED | {"tile_rows": 1, "tile_columns": columns} for columns in (6272, 3584)]
    assert tw.evaluate(MODEL, cases)["cycles"].n_unique() == 1


def test_explain_shows_the_pipes_and_the_size_of_an_excess():
    words = [f"{name}={value}" for name, value in TILED.items()]
    text = printed("explain", MODEL, *words)
    assert all(pipe in text for pipe in ("mte2_cycles", "vector_cycles", "mte3_cycles"))
    assert tw.explain(MODEL, **TILED).row == tw.evaluate(MODEL, [TILED]).row(0, named=True)
    assert "258,112 bytes" in refusal(tw.explain, MODEL, **TILED | {"tile_rows": 9})
