"""`cost` agrees with the calculations that docs/models/pypto-cost.md works through."""

import polars as pl
import pytest

import tilewright as tw
from support import ROOT, printed, refusal, write

SOFTMAX = ROOT / "examples/pypto/softmax.py"
DENSE = ROOT / "examples/pypto/dense.py"

# These are bytes per cycle, when one core has the memory to itself.
LOAD_RATE = 11.8292 + 6.6155
SHORT_LOAD_RATE = 13.1355 + 6.4088
STORE_RATE = 11.774 + 10.265
# These are cycles.
TRANSFER_HEAD = 160
LOAD_START = 1174.3
NARROW_LOAD_START = 775
STORE_START = 571


def broadcast_cycles(src, dst, dtype="float32"):
    return tw.explain("broadcast", dtype=dtype, src=src, dst=dst).row["cycles"]


def test_softmax():
    def reduction(latency):
        """The row's first half is combined with its second, and then two registers are folded."""
        return 64 + 2 * (latency + 16 * (1 + 1)) + (20 + (20 + latency + 16) + (20 + 16))

    broadcast = broadcast_cycles([16, 1], [16, 256])
    subtract = broadcast + 20 + 4 + 64
    exp = 20 + 13 + 4 * 64
    divide = broadcast + 20 + 14 + 4 * 64
    band = reduction(latency=3) + subtract + exp + reduction(latency=4) + divide
    pipes = {
        "mte2": 4 * (16384 / LOAD_RATE + TRANSFER_HEAD) + LOAD_START,
        "mte1": 0,
        "cube": 0,
        "vector": 4 * band + LOAD_START,
        "mte3": 4 * (16384 / STORE_RATE + TRANSFER_HEAD) + STORE_START,
    }

    estimate = tw.golden.load(SOFTMAX).cost()
    assert estimate.pipes == pytest.approx(pipes)
    assert estimate.cycles == pytest.approx(pipes["vector"])
    assert estimate.cycles == pytest.approx(6894.3)
    assert estimate.buffers["UB"] == 3 * 16384 + 64


def test_a_dense_layer():
    estimate = tw.golden.load(DENSE).cost()
    assert estimate.pipes["mte1"] == 2 * 16384 / 256 + 27
    assert estimate.pipes["cube"] == 4 * 4 * 8 + 2
    vector = broadcast_cycles([1, 64], [64, 64]) + 88 + 86 + LOAD_START
    assert estimate.pipes["vector"] == pytest.approx(vector)

    tile_load = 16384 / LOAD_RATE + TRANSFER_HEAD
    bias_load = 256 / SHORT_LOAD_RATE + TRANSFER_HEAD
    first_kernel = 2 * tile_load + LOAD_START
    second_kernel = tile_load + bias_load + LOAD_START
    assert estimate.cycles == pytest.approx(first_kernel + second_kernel)
    assert f"{estimate.cycles:,.1f} cycles in 2 kernels" in printed("cost", DENSE)


def cost_of(statement, dtype="FP32", **options):
    """Return the cost of loading a narrow window as `a`, and then running `statement`."""
    text = f"@pl.jit\ndef f(x: pl.Tensor[[64, 2048], pl.{dtype}]):\n"
    text += f"    a = pl.load(x, [0, 0], [64, 16])\n    {statement}"
    return tw.golden.load(write("p.py", text)).cost(**options)


def test_strided_transfers():
    estimate = cost_of("pl.store(a, [0, 16], x)", cores=2)
    load = 64 * 128 / (13.1355 + 6.4088 / 2) + TRANSFER_HEAD + 0.005 * 64 * 4096
    store = 64 * 64 / (11.774 + 10.265 / 2) + TRANSFER_HEAD + 0.0385 * 64 * 4096
    assert estimate.pipes["mte2"] == pytest.approx(load + NARROW_LOAD_START)
    assert estimate.pipes["mte3"] == pytest.approx(store + STORE_START)


def test_what_the_table_leaves_unpriced_is_flagged():
    assert cost_of("pl.exp(a)").unpriced == []
    assert cost_of("pl.exp(a)", "BF16").unpriced == ["Exp in bfloat16"]
    assert "transpose" in cost_of("pl.transpose(a, 0, 1)").unpriced[0]
    assert cost_of("pl.cast(a, pl.FP16)").operations[1]["vector"] == 20 + 4 + 16 * (1 + 1)
    assert "has no program cost model" in refusal(cost_of, "pass", chip="ascend910b")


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


def test_only_an_exceeded_limit_gives_the_status_limit():
    """The other row's error names the file, and so has the word in it too."""
    text = "N = 8\n@pl.jit\ndef f(x: pl.Tensor[[N, 8], pl.FP32], scale: float):\n    return x"
    rows = tw.golden.load(write("limit.py", text)).sweep({"N": [8, 2**30]})
    assert rows["status"].to_list() == ["shape", "limit"]
