"""`cost` against the calculations that docs/pypto.md works through."""

import polars as pl
import pytest

import tilewright as tw
from support import ROOT, printed, refusal, write

SOFTMAX, DENSE = (ROOT / f"examples/pypto/{name}.py" for name in ("softmax", "dense"))
LONG, SHORT, STORE = 11.8292 + 6.6155, 13.1355 + 6.4088, 11.774 + 10.265


def broadcast(src, dst, dtype="float32"):
    return tw.explain("broadcast", dtype=dtype, src=src, dst=dst).row["cycles"]


def test_softmax():
    found, stretch = tw.golden.load(SOFTMAX).cost(), broadcast([16, 1], [16, 256])

    def tree(latency):  # the row's first half is added to its second, and two registers fold
        return 64 + 2 * (latency + 16 * (1 + 1)) + (20 + (20 + latency + 16) + (20 + 16))

    band = (
        tree(3)
        + (stretch + 20 + 4 + 64)
        + (20 + 13 + 4 * 64)
        + tree(4)
        + (stretch + 20 + 14 + 4 * 64)
    )
    pipes = {
        "mte2": 4 * (16384 / LONG + 160) + 1174.3,
        "mte1": 0,
        "cube": 0,
        "vector": 4 * band + 1174.3,
    }
    assert found.pipes == pytest.approx(pipes | {"mte3": 4 * (16384 / STORE + 160) + 571})
    assert found.cycles == pytest.approx(pipes["vector"]) == pytest.approx(6894.3)
    assert found.buffers["UB"] == 3 * 16384 + 64


def test_a_dense_layer():
    found, tile = tw.golden.load(DENSE).cost(), 16384 / LONG + 160
    assert (found.pipes["mte1"], found.pipes["cube"]) == (2 * 16384 / 256 + 27, 4 * 4 * 8 + 2)
    assert found.pipes["vector"] == pytest.approx(broadcast([1, 64], [64, 64]) + 88 + 86 + 1174.3)
    assert found.cycles == pytest.approx((2 * tile + 1174.3) + (tile + 256 / SHORT + 160 + 1174.3))
    assert f"{found.cycles:,.1f} cycles in 2 kernels" in printed("cost", DENSE)


def costed(line, dtype="FP32", **options):
    text = f"@pl.jit\ndef f(x: pl.Tensor[[64, 2048], pl.{dtype}]):\n"
    text += f"    a = pl.load(x, [0, 0], [64, 16])\n    {line}"
    return tw.golden.load(write("p.py", text)).cost(**options)


def test_strided_transfers():
    found = costed("pl.store(a, [0, 16], x)", cores=2)
    load = 64 * 128 / (13.1355 + 6.4088 / 2) + 160 + 0.005 * 64 * 4096
    store = 64 * 64 / (11.774 + 10.265 / 2) + 160 + 0.0385 * 64 * 4096
    assert (found.pipes["mte2"], found.pipes["mte3"]) == pytest.approx((load + 775, store + 571))


def test_what_the_table_leaves_unpriced_is_flagged():
    assert costed("pl.exp(a)").unpriced == []
    assert costed("pl.exp(a)", "BF16").unpriced == ["Exp in bfloat16"]
    assert "transpose" in costed("pl.transpose(a, 0, 1)").unpriced[0]
    assert costed("pl.cast(a, pl.FP16)").operations[1]["vector"] == 20 + 4 + 16 * (1 + 1)
    assert "missing field" in refusal(costed, "pass", chip="ascend910b")


def test_named_sizes_are_swept():
    write("widths.csv", "note,width\nwide,1024\nodd,100\n")
    printed("cost", SOFTMAX, "BAND=8..64*2", "--cases", "widths.csv", "-o", "costs.parquet")
    rows = pl.read_parquet("costs.parquet")
    assert rows["status"].to_list() == ["ok"] * 4 + ["align"] * 4
    assert rows.filter("fits").sort("cycles").select("note", "BAND").row(0) == ("wide", 16)
    alone = tw.golden.load(SOFTMAX, sizes={"WIDTH": 1024, "BAND": 16}).cost()
    assert rows["cycles"][1] == alone.cycles
    assert tw.golden.load(SOFTMAX).sweep({"BAND": [24]})["status"][0] == "bounds"
    assert "did you mean 'BAND'" in refusal(printed, "cost", SOFTMAX, "BAN=8,16")
