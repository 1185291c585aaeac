"""Explanations of one configuration, as data and as text."""

import json
import math
import re

import polars as pl
import pytest

import tilewright as tw
from oracles import broadcast as oracle
from oracles import broadcast_selector as selector
from support import COMMAND, DATA, printed, refusal, run

INPUTS = ("dtype", "src", "dst", "const_rank")
RECORDED = pl.read_parquet(DATA / "broadcast.parquet").to_dicts()
EXAMPLE = {"dtype": "float16", "src": [8, 1, 1], "dst": [8, 16, 17]}
HEAD_CYCLES = 20


def explain_broadcast(**inputs):
    return tw.explain("broadcast", **inputs).to_dict()


def test_the_ledger_and_the_shape_of_every_recorded_row():
    for row in RECORDED:
        query = {name: row[name] for name in INPUTS}
        explanation = tw.explain("broadcast", **query)
        assert explanation.row == row | {"status": "ok", "scalar_duplicate": 0, "validated": False}
        assert row["branch"] in str(explanation)

        data = explanation.to_dict()
        lines = {line["counter"]: line for line in data["ledger"]}
        counts = {name: line["count"] for name, line in lines.items()}
        assert counts == {name: row[name] for name in oracle.API_OF if row.get(name)}
        for name, line in lines.items():
            assert line["api"] == oracle.API_OF[name]
            price = oracle.PRICES[line["api"], line["dtype"]]
            assert (line["latency"], line["throughput"]) == price
        paid_once = HEAD_CYCLES + max(line["latency"] for line in lines.values())
        total_share = sum(line["share"] for line in lines.values())
        assert total_share == pytest.approx(1 - paid_once / row["cycles"])

        size = selector.BYTES[row["dtype"]]
        shape = [(axis["extent"], axis["kind"] == "stretched") for axis in data["shape"]]
        assert shape == selector.normalise(size, row["src"], row["dst"], row["const_rank"])


def test_the_path_gives_each_condition_with_its_values():
    steps = [tuple(step.values()) for step in explain_broadcast(**EXAMPLE)["path"]]
    assert [holds for *_, holds in steps[:5]] == [False, False, False, True, False]
    assert steps[5:] == [
        ("bytes == 1", "2 == 1", False),
        ("L == B", "17 == 16", False),
        ("L < H", "17 < 64", True),
        ("L*P < V", "272 < 128", False),
    ]


def test_unpriced_instructions_are_marked_and_keep_their_real_types():
    ledger = explain_broadcast(**EXAMPLE | {"dtype": "int8"})["ledger"]
    instructions = {
        line["counter"]: (line["api"], line["dtype"], line["status"]) for line in ledger
    }
    assert instructions["idx_gather"] == ("Gather", "uint16", "placeholder")
    assert instructions["gen_div"] == ("Div", "int16", "missing_dtype")
    assert instructions["store_unaligned"] == ("Store", "uint8", "table")
    text = str(tw.explain("broadcast", **EXAMPLE))
    assert next(line for line in text.splitlines() if "idx_gather" in line).endswith("placeholder")


def test_a_scalar_source_is_one_test_and_one_instruction():
    data = explain_broadcast(**EXAMPLE, scalar=True)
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

    unpadded = cycles(last)
    paddings = range(last + 1, last + 256 // size + 1)
    if last * size % 32 == 0:
        paddings = [extent for extent in paddings if extent * size % 32 == 0]
    best = next((extent for extent in paddings if cycles(extent) < unpadded), None)
    src, dst = shapes(last)
    explanation = tw.explain("broadcast", dtype=dtype, src=src, dst=dst)
    advice = explanation.to_dict()["advice"]
    if best is None:
        assert advice is None
        assert "Padding does not help" in str(explanation)
    else:
        expected = {
            "last_axis": best,
            "cycles_saved": unpadded - cycles(best),
            "bytes_added": 12 * (best - last) * size,
            "src_bytes_added": (best - last) * size if kept else 0,
        }
        assert advice == advice | expected
        assert f"Pad the last axis to {best}" in str(explanation)


def test_advice_that_cannot_help_is_dropped_or_says_so():
    def advice(rows, last):
        explanation = tw.explain("broadcast", dtype="float32", src=[rows, 1], dst=[rows, last])
        return explanation.to_dict()["advice"], " ".join(str(explanation).split())

    data, text = advice(4096, 7168)
    assert data is None
    assert "117,456,896 bytes and the unified buffer holds 253,952" in text
    assert advice(4, 7168)[0] is None  # 7,169 looks cheaper only because it gives up alignment.
    assert advice(2048, 30)[0] is None  # This fills the buffer, so a padded tile would not fit.
    data, text = advice(64, 30)
    assert (data["last_axis"], data["unpriced"][0]) == (32, "load_brc")
    assert "The saving may be smaller or none" in text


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
    ("words", "prediction"),
    [
        ("broadcast dtype=float16 src=[64,1] dst=[64,200]", "cycles 660 cycles"),
        ("softmax batch=1 q=100 k=1000 dtype=bf16", "t_softmax_us 2.92249 us"),
        (
            "attention batch=128 q_len=1000 kv_len=1000 qk_dim=192 v_dim=128 dtype=bf16 "
            "tile_q=256 tile_k=320",
            "total_us 378.616 us",
        ),
        (
            "matmul m=1000 n=4000 k=2000 dtype=bf16 trans_b=true base_m=256 base_n=256 base_k=64 "
            "k_l1=192",
            "total_us 42.4533 us",  # 68,398 cycles at 1.65 GHz, and 1 us to launch
        ),
    ],
)
def test_the_text_starts_with_the_absolute_cost_and_calls_it_a_prediction(words, prediction):
    text = " ".join(printed("explain", *words.split()).split())
    assert f"Prediction {prediction} predicted" in text
    assert text.endswith("not measured; the model is unvalidated against a device.")


def test_a_gpu_time_outside_the_calibration_is_still_absolute():
    tiling = {"tile_m": 128, "tile_n": 128, "tile_k": 64, "warps": 4, "stages": 4}
    explanation = tw.explain("gpu_matmul", m=1024, n=4096, k=4096, dtype="fp8", **tiling)
    time_us = re.search(r"Prediction\n +time_us +(\S+) +us", str(explanation))[1]
    assert not explanation.row["validated"]
    assert float(time_us) == pytest.approx(explanation.row["time_us"], rel=1e-5)


def test_only_the_command_assumes_a_usual_dtype(caplog):
    inputs = {"m": 64, "n": 64, "k": 64, "base_m": 64, "base_n": 64, "base_k": 64, "k_l1": 64}
    words = [f"{name}={value}" for name, value in inputs.items()]
    assert "This assumes dtype=BF16." in printed("explain", "matmul", *words)
    assert "No dtype is given, so it is taken as BF16." in caplog.text
    assert "needs dtype=VALUE" in refusal(tw.explain, "matmul", **inputs)


@pytest.mark.parametrize(
    "words",
    [
        "dtype=float16 src=[64,1] dst=[64,200]",
        "DType=HALF src=[64, 1] dst = 64x200 chip=Ascend950",
        "dst=(64, 200) src=64,1 dtype=fp16 const-rank=2",
    ],
)
def test_the_command_reads_words_in_any_usual_spelling(words):
    data = json.loads(printed("explain", "broadcast", *words.split(), "--json"))
    assert (data["outputs"]["branch"], data["outputs"]["cycles"]) == ("last2_gt_vl_unaligned", 660)


@pytest.mark.parametrize(
    ("model", "inputs", "words"),
    [
        ("broadcast", EXAMPLE | {"dtpye": "int8"}, "did you mean 'dtype'"),
        ("broadcast", {"dtype": "int8"}, "needs src=VALUE, dst=VALUE"),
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
            "q=0 breaks the rule 'q': must be at least 1",
        ),
        (
            "softmax",
            {"batch": 1, "q": "M", "k": 1, "dtype": "bf16"},
            "q: 'M' is not a whole number",
        ),
    ],
)
def test_a_bad_configuration_is_refused_with_its_reason(model, inputs, words):
    assert words in refusal(tw.explain, model, **inputs)


@pytest.mark.parametrize("words", ["dtype", "dtype=a dtype=b", "--emit rust", "--emit c --json"])
def test_bad_words_give_one_line_and_exit_2(words):
    result = run(*COMMAND, "explain", "broadcast", *words.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
