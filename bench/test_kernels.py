"""The kernels beside NumPy, polars and plain Python, on one thread. Every result is compared."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from rivals import plain_python, row_scaling, softmax
from tilewright.datasets.arrays import allocate
from tilewright.sweeps.api import make_job
from tilewright.sweeps.evaluator import Evaluator
from workloads import SIZES, grid, mixed_ranks
from workloads import row_scaling as row_scaling_spec

SOFTMAX_ROWS = 1 << 22


@pytest.fixture(scope="module")
def blocks():
    random = np.random.default_rng(0)
    limits = {"batch": 129, "q": 4097, "k": 131_073}
    return {name: random.integers(1, limit, SOFTMAX_ROWS) for name, limit in limits.items()}


def softmax_outputs():
    return {
        name: allocate(SOFTMAX_ROWS, dtype, i + 1)
        for i, (name, dtype) in enumerate(softmax.OUTPUTS.items())
    }


def softmax_kernel(blocks):
    job = make_job("softmax", blocks | {"dtype": "bf16"}, None, None)
    block = next(job.source.tasks([range(SOFTMAX_ROWS)], SOFTMAX_ROWS))()
    evaluator = Evaluator(job.source.hardware, softmax.OUTPUTS)
    status, out = allocate(SOFTMAX_ROWS, np.int8), softmax_outputs()
    return lambda: evaluator.fill(block, [status, *out.values()]) or out


def softmax_chunks(blocks):
    out = softmax_outputs()
    return lambda: softmax.in_chunks(**blocks, out=out)


SOFTMAX = {
    "tilewright": softmax_kernel,
    "tw.evaluate, dict to frame": lambda b: (
        lambda: tw.evaluate("softmax", b | {"dtype": "bf16"}, threads=1)
    ),
    "NumPy, chunks and out=": softmax_chunks,
    "NumPy, whole arrays": lambda blocks: lambda: softmax.whole_arrays(**blocks),
}


@pytest.mark.parametrize("contender", SOFTMAX)
def test_softmax(contest, blocks, contender):
    result = contest("softmax", contender, SOFTMAX[contender](blocks), SOFTMAX_ROWS)
    for name, expected in softmax.whole_arrays(**blocks).items():
        assert np.array_equal(result[name], expected)


def test_softmax_limit(contest, blocks):
    expected, out = softmax.whole_arrays(**blocks), softmax_outputs()
    issued = (expected["vec_theo"] * blocks["batch"]).astype(float)
    divisors = (softmax.EU_PER_CORE, softmax.GHZ, float(softmax.BYTES), softmax.GB_PER_S)
    arguments = issued, expected["lmem_bytes"].astype(float), divisors
    times = out["t_vec_us"], out["t_lmem_us"]
    name = "the six divisions alone"
    contest("softmax", name, lambda: softmax.divisions_alone(*arguments, *times), SOFTMAX_ROWS)
    assert np.array_equal(out["t_vec_us"], expected["t_vec_us"])


def grid_kernel(dtype, rows, cols, branch, cycles):
    job = make_job(row_scaling_spec(dtypes=[dtype]), None, None, None)
    block, status = job.source.block(range(len(rows))), np.empty_like(branch)
    evaluator = Evaluator(job.source.hardware, ["branch", "cycles"])
    labels = job.model.results["branch"].kind.labels
    return lambda: evaluator.fill(block, [status, branch, cycles]) or (labels, branch, cycles)


def grid_numpy(dtype, rows, cols, branch, cycles):
    result = row_scaling.LABELS, branch, cycles
    return lambda: row_scaling.with_numpy(SIZES[dtype], rows, cols, branch, cycles) or result


def grid_polars(dtype, rows, cols, branch, cycles):
    frame = pl.DataFrame({"rows": rows, "cols": cols})
    return lambda: (row_scaling.LABELS, *row_scaling.with_polars(SIZES[dtype], frame))


GRID = {"tilewright": grid_kernel, "NumPy": grid_numpy, "polars": grid_polars}


@pytest.mark.parametrize("contender", GRID)
def test_broadcast_grid(contest, contender):
    rows, cols = grid(range(1, 1025), range(1, 1025))
    runs = [
        GRID[contender](dtype, rows, cols, np.empty(len(rows), np.int8), np.empty_like(rows))
        for dtype in SIZES
    ]
    name = "broadcast, branch and cycles on a rank-2 grid"
    results = contest(name, contender, lambda: [run() for run in runs], 4 * len(rows))
    for size, (labels, branch, cycles) in zip(SIZES.values(), results, strict=True):
        cases = {"src": np.c_[rows, rows * 0 + 1], "dst": np.c_[rows, cols]}
        expected = tw.evaluate("broadcast", cases | {"dtype": f"int{8 * size}"})
        assert np.array_equal(cycles, expected["cycles"])
        assert pl.Series(labels).gather(branch).equals(expected["branch"].cast(pl.String))


MIXED = {
    "tilewright": (lambda frame: tw.evaluate("broadcast", frame, threads=1), 50),
    "plain Python closed forms": (plain_python.evaluate, 3),
}


@pytest.mark.parametrize("contender", MIXED)
def test_broadcast_mixed_ranks(contest, contender):
    frame, (function, rounds) = mixed_ranks(), MIXED[contender]
    name = "broadcast, mixed ranks, frame to frame with all counters"
    result = contest(name, contender, lambda: function(frame), len(frame), rounds)
    expected = plain_python.evaluate(frame)
    assert_frame_equal(result.select(expected.columns).cast(expected.schema), expected)
