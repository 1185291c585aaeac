"""`cliffs` against a plain loop over the oracles' costs."""

import polars as pl
import pytest

import tilewright as tw
from oracles.broadcast import broadcast
from support import printed, refusal

SHAPES = {"dtype": "float16", "src": "[M,1]", "dst": "[M,N]", "M": 8}
ATTENTION = {"batch": 128, "q_len": 1000, "kv_len": 1000, "qk_dim": 192, "v_dim": 128}
ATTENTION |= {"dtype": "bf16", "tile_q": 256}


def test_a_broadcasts_cliffs_and_the_sizes_near_them():
    sizes = range(1, 301)
    rows = {n: broadcast("float16", [8, 1], [8, n], 2) for n in sizes}
    cost = {n: row["cycles"] for n, row in rows.items()}
    unit = {n: cost[n] / n for n in sizes}

    expected = []
    for n in sizes[1:]:
        is_branch = rows[n]["branch"] != rows[n - 1]["branch"]
        if not (is_branch or unit[n] > 1.05 * unit[n - 1] or cost[n] * 1.05 < cost[n - 1]):
            continue
        is_worse = unit[n] > unit[n - 1]
        cheaper = sorted((each for each in sizes if unit[each] < unit[n]), key=lambda m: abs(m - n))
        recovered = (each for each in sizes[n:] if unit[each] <= unit[n - 1])
        expected.append(
            {
                "size": n,
                "kind": "branch" if is_branch else "cost",
                "cost": cost[n],
                "cheaper_size": cheaper[0] if is_worse else None,
                "recovers_at": next(recovered, None) if is_worse else None,
                "pad_to": next((each for each in sizes[n:] if cost[each] < cost[n]), None),
            }
        )
    cliffs = tw.cliffs("broadcast", along="N=1..300", **SHAPES)
    assert cliffs.select(*expected[0]).to_dicts() == expected
    (why,) = cliffs.filter(size=129)["why"]
    assert why == f"branch {rows[128]['branch']} -> {rows[129]['branch']}"


def test_padding_to_the_lanes_is_a_cliff_until_it_is_under_the_threshold():
    inputs = {"batch": 1, "k": 1024, "dtype": "bf16"}
    cliffs = tw.cliffs("softmax", along="q=1..4096", threshold=0.2, **inputs)
    assert cliffs["size"].to_list() == [17, 33, 49, 65][: len(cliffs)]
    assert len(cliffs) >= 3
    assert cliffs["why"].str.contains("vec_theo").all()
    assert len(tw.cliffs("softmax", along="q=1..4096", **inputs)) > len(cliffs)


def test_the_edge_of_legality_names_its_rule():
    cliffs = tw.cliffs("attention", along="tile_k=1..1024", **ATTENTION)
    (edge,) = cliffs.filter(kind="legality").to_dicts()
    around = tw.evaluate("attention", ATTENTION | {"tile_k": [edge["size"] - 1, edge["size"]]})
    assert around["status"].to_list() == ["ok", "sram"]
    assert edge["why"].startswith("breaks the rule 'sram'")
    assert edge["cheaper_size"] == edge["size"] - 1
    assert cliffs["size"].min() > 8  # A growing tile's steady gains are no cliffs.


def test_without_a_tiling_each_size_gets_its_best():
    cliffs = tw.cliffs("gpu_matmul", along="m=100..300", n=4096, k=4096, warps=4)
    assert 129 in cliffs["size"]
    bests = tw.best("gpu_matmul", {"m": cliffs["size"], "n": 4096, "k": 4096}, fix={"warps": 4})
    assert cliffs["cost"].to_list() == bests["time_us"].to_list()


def test_the_command_prints_recurring_cliffs_once_and_writes_them_all():
    words = [f"{name}={value}" for name, value in SHAPES.items()]
    text = printed("cliffs", "broadcast", *words, "--along", "N=1..4096", "-o", "cliffs.csv")
    assert "every 16 to 4096" in text
    assert len(text.splitlines()) < 60
    assert set(range(144, 4097, 16)) <= set(pl.read_csv("cliffs.csv")["size"])
    assert "no cliffs" in printed("cliffs", "broadcast", *words, "--along", "N=1030..1039")


@pytest.mark.parametrize(
    ("along", "change", "words"),
    [
        ("N", {}, "is not of the form NAME=FIRST..LAST"),
        ("N=9..3", {}, "must rise"),
        ("N=1..9999999", {}, "the limit is 1,048,576"),
        ("K=1..9", {}, "unknown size 'K'"),
        ("N=1..9", {"src": "[A,1]"}, "give it a value, as in A=64"),
        ("N=1..9", {"dtype": None}, "broadcast needs dtype=VALUE"),
        ("N=1..9", {"src": "[3,1]"}, "no size of N=1..9 is legal"),
        ("N=1..9", {"threshold": 5}, "threshold must be a fraction"),
    ],
)
def test_a_bad_request_is_named(along, change, words):
    assert words in refusal(tw.cliffs, "broadcast", along=along, **SHAPES | change)
