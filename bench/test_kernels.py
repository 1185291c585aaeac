"""The kernels beside NumPy, polars and plain Python, on one thread. Every result is compared."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from rivals import plain_python, row_scaling, softmax
from tilewright.cost.sweep.api import make_job
from tilewright.cost.sweep.evaluator import Evaluator
from tilewright.datasets.arrays import allocate
from workloads import SIZES, grid, mixed_ranks, sized
from workloads import row_scaling as row_scaling_spec

SOFTMAX_ROWS = sized(1 << 22, 1 << 12)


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


def test_softmax(contest, blocks):
    expected, chunked, bare = softmax.whole_arrays(**blocks), softmax_outputs(), softmax_outputs()
    issued = (expected["vec_theo"] * blocks["batch"]).astype(float)
    divisors = (softmax.EU_PER_CORE, softmax.GHZ, float(softmax.BYTES), softmax.GB_PER_S)
    divided = issued, expected["lmem_bytes"].astype(float), divisors
    cases, times = blocks | {"dtype": "bf16"}, (bare["t_vec_us"], bare["t_lmem_us"])
    ours = {
        "tilewright": softmax_kernel(blocks),
        "tw.evaluate, dict to frame": lambda: tw.evaluate("softmax", cases, threads=1),
    }
    rivals = {
        "NumPy, chunks and out=": lambda: softmax.in_chunks(**blocks, out=chunked),
        "NumPy, whole arrays": lambda: softmax.whole_arrays(**blocks),
        "the six divisions alone": lambda: softmax.divisions_alone(*divided, *times),
    }
    *results, _ = contest("softmax", ours, rivals, SOFTMAX_ROWS, 31).values()
    assert all(np.array_equal(r[name], expected[name]) for r in results for name in expected)
    assert np.array_equal(bare["t_vec_us"], expected["t_vec_us"])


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


def grid_traffic(dtype, rows, cols, branch, cycles):
    return lambda: (np.add(rows, cols, out=cycles), branch.fill(0))


def test_broadcast_grid(contest):
    rows, cols = grid(range(1, sized(1025, 9)), range(1, 1025))

    def over_dtypes(make):
        runs = [make(t, rows, cols, np.empty(len(rows), np.int8), rows.copy()) for t in SIZES]
        return lambda: [run() for run in runs]

    rivals = {"NumPy": over_dtypes(grid_numpy), "polars": over_dtypes(grid_polars)}
    rivals["the memory traffic alone"] = over_dtypes(grid_traffic)
    name = "broadcast, branch and cycles on a rank-2 grid"
    found = contest(name, over_dtypes(grid_kernel), rivals, 4 * len(rows), 31)
    for size, *results, _ in zip(SIZES.values(), *found.values(), strict=True):
        cases = {"src": np.c_[rows, rows * 0 + 1], "dst": np.c_[rows, cols]}
        expected = tw.evaluate("broadcast", cases | {"dtype": f"int{8 * size}"})
        for labels, branch, cycles in results:
            assert np.array_equal(cycles, expected["cycles"])
            assert pl.Series(labels).gather(branch).equals(expected["branch"].cast(pl.String))


def test_broadcast_mixed_ranks(contest):
    frame, rival = mixed_ranks(), "plain Python closed forms"
    size = tw.evaluate("broadcast", frame).estimated_size()
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    limit = {"a copy of as many bytes": lambda: np.copyto(target, source)}
    found = contest(
        "broadcast, mixed ranks, frame to frame with all counters",
        lambda: tw.evaluate("broadcast", frame, threads=1),
        {rival: lambda: plain_python.evaluate(frame)} | limit,
        len(frame),
        rounds=7,
    )
    expected = found[rival]
    assert_frame_equal(found["tilewright"].select(expected.columns).cast(expected.schema), expected)
