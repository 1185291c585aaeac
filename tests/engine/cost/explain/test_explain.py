import json
import math

import polars as pl
import pytest

import tilewright as tw
from oracles import broadcast as oracle
from oracles import broadcast_selector as selector
from support import COMMAND, DATA, printed, refusal, run

INPUTS = ("dtype", "src", "dst", "const_rank")
RECORDED = pl.read_parquet(DATA / "broadcast.parquet").to_dicts()
EXAMPLE = {"dtype": "float16", "src": [8, 1, 1], "dst": [8, 16, 17]}


def explained(**inputs):
    return tw.explain("broadcast", **inputs).to_dict()


def test_the_ledger_and_the_shape_of_every_recorded_row():
    for row in RECORDED:
        query = {name: row[name] for name in INPUTS}
        explanation = tw.explain("broadcast", **query)
        assert explanation.row == row | {"status": "ok", "scalar_duplicate": 0, "validated": False}
        assert row["branch"] in str(explanation)
        data, size = explanation.to_dict(), selector.BYTES[row["dtype"]]
        lines = {line["counter"]: line for line in data["ledger"]}
        assert {n: line["count"] for n, line in lines.items()} == {
            name: row[name] for name in oracle.API_OF if row.get(name)
        }
        for name, line in lines.items():
            assert line["api"] == oracle.API_OF[name]
            assert (line["latency"], line["throughput"]) == oracle.PRICES[
                line["api"], line["dtype"]
            ]
        once = 20 + max(line["latency"] for line in lines.values())
        assert sum(line["share"] for line in lines.values()) == pytest.approx(
            1 - once / row["cycles"]
        )
        shape = [(axis["extent"], axis["kind"] == "stretched") for axis in data["shape"]]
        assert shape == selector.normalise(size, row["src"], row["dst"], row["const_rank"])


def test_each_condition_on_the_way_with_its_values():
    steps = [tuple(step.values()) for step in explained(**EXAMPLE)["path"]]
    assert [holds for *_, holds in steps[:5]] == [False, False, False, True, False]
    assert steps[5:] == [
        ("bytes == 1", "2 == 1", False),
        ("L == B", "17 == 16", False),
        ("L < H", "17 < 64", True),
        ("L*P < V", "272 < 128", False),
    ]


def test_unpriced_instructions_are_marked_and_keep_their_real_types():
    lines = {line["counter"]: line for line in explained(**EXAMPLE | {"dtype": "int8"})["ledger"]}
    found = {
        name: (lines[name]["api"], lines[name]["dtype"], lines[name]["status"]) for name in lines
    }
    assert found["idx_gather"] == ("Gather", "uint16", "placeholder")
    assert found["gen_div"] == ("Div", "int16", "missing_dtype")
    assert found["store_unaligned"] == ("Store", "uint8", "table")
    text = str(tw.explain("broadcast", **EXAMPLE))
    assert next(line for line in text.splitlines() if "idx_gather" in line).endswith("placeholder")


def test_a_scalar_source():
    data = explained(**EXAMPLE, scalar=True)
    assert [step["holds"] for step in data["path"]] == [True]
    assert [(line["api"], line["count"]) for line in data["ledger"]] == [("Duplicate", 17)]


@pytest.mark.parametrize("dtype", ["int8", "float16", "int64"])
@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("last", [15, 63, 128, 200, 256])
def test_advice_is_the_nearest_cheaper_padding(dtype, kept, last):
    size = selector.BYTES[dtype]

    def shapes(extent):
        return [1, extent] if kept else [12, 1], [12, extent]

    def cycles(extent):
        return oracle.broadcast(dtype, *shapes(extent), 2)["cycles"]

    now = cycles(last)
    best = next((e for e in range(last + 1, last + 256 // size + 1) if cycles(e) < now), None)
    explanation = tw.explain("broadcast", dtype=dtype, src=shapes(last)[0], dst=shapes(last)[1])
    advice = explanation.to_dict()["advice"]
    if best is None:
        assert (advice, "none nearby" in str(explanation)) == (None, True)
    else:
        expected = {"last_axis": best, "cycles_saved": now - cycles(best)}
        expected |= {
            "bytes_added": 12 * (best - last) * size,
            "src_bytes_added": kept * (best - last) * size,
        }
        assert advice == advice | expected
        assert f"Pad the last axis to {best}" in str(explanation)


def test_softmax_shows_its_steps_and_its_padding():
    explanation = tw.explain("softmax", batch=1, q=100, k=1000, dtype="bf16")
    data = explanation.to_dict()
    assert [step["operations"] for step in data["steps"]] == [1, 1, 1, 35, 35, 1, 1, 1, 1, 1]
    assert sum(step["issued"] for step in data["steps"]) == 4_181_744
    assert (data["padding"]["padded_q"], data["padding"]["padded_k"]) == (112, 1008)
    assert math.isclose(data["padding"]["waste"], 1 - 3_704_100 / 4_181_744)
    assert explanation.row["t_softmax_us"] == 2.9224895833333338
    assert "predicted, not measured" in str(explanation)
    wider = tw.explain("softmax", batch=1, q=100, k=1000, dtype="bf16", lanes=32).to_dict()
    assert wider["padding"]["padded_q"] == 128


@pytest.mark.parametrize(
    "words",
    [
        "dtype=float16 src=[64,1] dst=[64,200]",
        "DType=HALF src=[64, 1] dst = 64x200 chip=Ascend950",
        "dst=(64, 200) src=64,1 dtype=fp16 const-rank=2",
    ],
)
def test_the_command(words):
    data = json.loads(printed("explain", "broadcast", *words.split(), "--json"))
    assert (data["outputs"]["branch"], data["outputs"]["cycles"]) == ("last2_gt_vl_unaligned", 660)


@pytest.mark.parametrize(
    ("model", "inputs", "words"),
    [
        ("broadcast", EXAMPLE | {"dtpye": "int8"}, "did you mean 'dtype'"),
        ("broadcast", {"dtype": "int8"}, "needs src=..., dst=..."),
        ("broadcast", EXAMPLE | {"dtype": "bf61"}, "dtype: unknown dtype 'bf61'"),
        ("broadcast", EXAMPLE | {"const_rank": 2}, "const_rank=2 breaks the rule"),
        (
            "broadcast",
            EXAMPLE | {"src": [8, 2, 1]},
            "src=[8,2,1] dst=[8,16,17] breaks the rule 'shape'",
        ),
        (
            "broadcast",
            EXAMPLE | {"dst": [8, 256, 256], "const_rank": -1},
            "65,535 (normalised: [8,65536]",
        ),
        ("broadcast", EXAMPLE | {"assume": "N > 1"}, "hold no symbol"),
        (
            "softmax",
            {"batch": 1, "q": 0, "k": 1, "dtype": "bf16"},
            "q=0 breaks the rule 'q': below 1",
        ),
        (
            "softmax",
            {"batch": 1, "q": "M", "k": 1, "dtype": "bf16"},
            "q: 'M' is not a whole number",
        ),
    ],
)
def test_refusals(model, inputs, words):
    assert words in refusal(tw.explain, model, **inputs)


@pytest.mark.parametrize("words", ["dtype", "dtype=a dtype=b", "--emit rust", "--emit c --json"])
def test_bad_words(words):
    result = run(*COMMAND, "explain", "broadcast", *words.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
