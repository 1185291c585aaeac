"""The kernels beside NumPy, polars and plain Python, on one thread. Every result is compared."""

from functools import partial

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import tilewright as tw
from rivals import plain_python, row_scaling, softmax
from tilewright.cost.api import make_job
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.cost.sweep.vector_space import VectorSpace
from tilewright.cost.sweep.vector_table import VectorTable
from tilewright.datasets.arrays import allocate
from tilewright.datasets.columns import expanded
from tilewright.models.binding import ModelBinding
from workloads import SIZES, grid, mixed_ranks, sized, softmax_blocks
from workloads import row_scaling as row_scaling_spec


def whole_table(model, cases, rows):
    """The hardware, and the rows as one piece."""
    source = make_job(model, cases, None, None).source
    return source.hardware, next(source.tasks([range(rows)], rows))()


def softmax_outputs(rows):
    return {
        name: allocate(rows, dtype, i + 1)
        for i, (name, dtype) in enumerate(softmax.OUTPUTS.items())
    }


def softmax_kernel(cases, rows):
    hardware, piece = whole_table("softmax", cases, rows)
    outputs = [hardware.model.results[name] for name in softmax.OUTPUTS]
    return VectorTable(ModelBinding(hardware), outputs, piece).results


def test_softmax(contest):
    blocks = softmax_blocks()
    rows, expected = len(blocks["q"]), softmax.whole_arrays(**blocks)
    chunked, bare = softmax_outputs(rows), softmax_outputs(rows)
    issued = (expected["vec_theo"] * blocks["batch"]).astype(float)
    divisors = (softmax.EU_PER_CORE, softmax.GHZ, float(softmax.BYTES), softmax.GB_PER_S)
    divided = issued, expected["lmem_bytes"].astype(float), divisors
    cases, times = blocks | {"dtype": "bf16"}, (bare["t_vec_us"], bare["t_lmem_us"])
    ours = {
        "tilewright": softmax_kernel(cases, rows),
        "tw.evaluate, dict to frame": lambda: tw.evaluate("softmax", cases, threads=1),
    }
    traffic = [*blocks.values(), *(array.view(np.int64) for array in chunked.values())]
    rivals = {
        "NumPy, chunks and out=": partial(softmax.in_chunks, **blocks, out=softmax_outputs(rows)),
        "NumPy, whole arrays": lambda: softmax.whole_arrays(**blocks),
        "the six divisions alone": lambda: softmax.divisions_alone(*divided, *times),
        "the loads and stores alone": lambda: softmax.traffic_alone(*traffic),
    }
    *results, _, _ = contest("softmax", ours, rivals, rows, 31).values()
    assert all(np.array_equal(r[name], expected[name]) for r in results for name in expected)
    assert np.array_equal(bare["t_vec_us"], expected["t_vec_us"])


def grid_kernel(spec):
    """Like its rivals, it writes `cycles` as int64. A sweep asks for narrower columns."""
    source = make_job(spec, None, None, None).source
    space, results = source.space, source.hardware.model.results
    outputs = [results["branch"], results["cycles"]]
    kernel = VectorSpace(space, ModelBinding(source.hardware), outputs, [], space.size, ["cycles"])
    labels, points = results["branch"].kind.labels, space.frame(range(space.size))

    def run():
        _, found = kernel.evaluate(points)
        return labels, expanded(found["branch"]), expanded(found["cycles"])

    return run


def grid_numpy(rows, cols):
    branch, cycles = np.empty((4, len(rows)), np.int8), np.empty((4, len(rows)), np.int64)

    def run():
        for size, *results in zip(SIZES.values(), branch, cycles, strict=True):
            row_scaling.with_numpy(size, rows, cols, *results)
        return row_scaling.LABELS, branch.ravel(), cycles.ravel()

    return run


def grid_polars(rows, cols):
    frame = pl.DataFrame({"rows": rows, "cols": cols})

    def run():
        parts = [row_scaling.with_polars(size, frame) for size in SIZES.values()]
        return row_scaling.LABELS, *pl.concat(parts, rechunk=False)

    return run


def grid_stores(count):
    branch, cycles = allocate(count, np.int8), allocate(count, np.int64, 1)
    return lambda: (branch.fill(1), cycles.fill(3))


def test_broadcast_grid(contest):
    spec = row_scaling_spec(sized(1024, 8))
    rows, cols = grid(spec["axes"]["rows"], spec["axes"]["cols"])
    count, name = 4 * len(rows), "broadcast, branch and cycles on a rank-2 grid"
    rivals = {"NumPy": grid_numpy(rows, cols), "polars": grid_polars(rows, cols)}
    rivals["the stores alone"] = grid_stores(count)
    *results, _ = contest(name, grid_kernel(spec), rivals, count, 31).values()
    cases = {"src": np.c_[rows, rows * 0 + 1], "dst": np.c_[rows, cols]}
    expected = pl.concat(
        tw.evaluate("broadcast", cases | {"dtype": dtype}).select("branch", "cycles")
        for dtype in SIZES
    )
    for labels, branch, cycles in results:
        assert np.array_equal(cycles, expected["cycles"])
        assert pl.Series(labels).gather(branch).equals(expected["branch"].cast(pl.String))


def cycles_alone(frame):
    """The scalar loop on rows that are already read, storing one column instead of 35."""
    hardware, piece = whole_table("broadcast", frame, len(frame))
    return partial(ScalarEvaluator(hardware, ["cycles"]).results, piece.block())


def test_broadcast_mixed_ranks(contest):
    frame, rival = mixed_ranks(), "plain Python closed forms"
    size = tw.evaluate("broadcast", frame).estimated_size()
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    limit = {"a copy of as many bytes": lambda: np.copyto(target, source)}
    limit["the formula for `cycles` alone"] = cycles_alone(frame)
    found = contest(
        "broadcast, mixed ranks, frame to frame with all counters",
        lambda: tw.evaluate("broadcast", frame, threads=1),
        {rival: lambda: plain_python.evaluate(frame)} | limit,
        len(frame),
        rounds=7,
    )
    expected = found[rival]
    assert_frame_equal(found["tilewright"].select(expected.columns).cast(expected.schema), expected)
