"""Checks the tilings that `tilings:` lists in a spec against the oracles' own lists."""

from pathlib import Path

import pytest

import tilewright as tw
from oracles.attention import Attention
from oracles.matmul import Matmul
from support import ROOT, refusal, swept

HEAD = {"batch": 64, "q_len": 900, "kv_len": 700, "v_dim": 64, "dtype": "BF16", "out_bytes": 2}


def spec(tilings, **more):
    axes = {"qk_dim": [64, 20_000, 576]}
    return {"model": "attention", "axes": axes, "inputs": HEAD, "tilings": tilings, **more}


def tiles(rows):
    return rows.select("qk_dim", "tile_q", "tile_k").rows()


def expected(which):
    sizes = (64, 20_000, 576)
    return [(d, *tile) for d in sizes for tile in getattr(Attention(**HEAD, qk_dim=d), which)()]


def test_all_lists_each_problems_candidates_in_order():
    assert tiles(swept(spec("all"))) == expected("candidates")


def test_legal_keeps_one_row_for_a_problem_that_has_none(caplog):
    rows = swept(spec("legal"))
    assert tiles(rows.filter(status="ok")) == expected("fitting")
    assert tiles(rows.filter(status="sram")) == [(20_000, 16, 32)]
    assert rows["qk_dim"].rle().struct.field("value").to_list() == [64, 20_000, 576]
    assert "No legal tiling for 1 problem" in caplog.text


def test_all_of_matmul_ends_with_a_baseline_that_is_off_the_axes():
    case = {"m": 20, "n": 40, "k": 48, "dtype": "BF16", "cores": 2, "out_bytes": 2}
    space = Matmul(**case).space()
    rows = swept({"model": "matmul", "inputs": case, "tilings": "all"}).select(list(space[0]))
    assert sorted(rows.rows()) == sorted(tuple(map(t.get, rows.columns)) for t in space)
    assert rows.row(-1, named=True) == Matmul(**case).baseline()


@pytest.mark.parametrize(("tilings", "which"), [("legal", "fitting"), ("all", "candidates")])
def test_conditions_and_samples_see_the_tiling(tilings, which):
    where = ["qk_dim < 1000", "tile_q > tile_k"]
    passing = [tile for tile in expected(which) if tile[0] < 1000 and tile[1] > tile[2]]
    assert tiles(swept(spec(tilings, where=where))) == passing
    drawn = tiles(swept(spec(tilings, where=where, sample={"rows": 50, "seed": 1})))
    assert len(set(drawn) & set(passing)) == 50


def test_a_large_listing_resumes():
    case = {"n": 500, "k": 500, "dtype": "bf16", "out_bytes": 2}
    axes = {"m": range(500, 506)}
    large = {"model": "matmul", "axes": axes, "inputs": case, "tilings": "legal"}
    assert tw.sweep(large, dry_run=True).rows == tw.sweep(large, "out").rows
    parts = sorted(Path("out").iterdir())
    whole = [part.read_bytes() for part in parts]
    parts[1].unlink()
    assert tw.sweep(large, "out", resume=True).statuses.keys() == {"ok"}
    assert [part.read_bytes() for part in parts] == whole


def test_the_example_lists_many_tilings():
    assert tw.sweep(ROOT / "examples/tilings.yaml", dry_run=True).rows > 1000


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tilings": "lgal"}, "did you mean 'legal'"),
        ({"inputs": HEAD | {"tile_k": "2 * tile_q"}}, "'tile_q' is left to the default space"),
        ({"where": ["qk_dim < 0"]}, "nothing passes"),
    ],
)
def test_a_bad_spec_is_refused(change, words):
    assert words in refusal(swept, spec("legal") | change)
