"""Times the kernels against NumPy, polars and plain Python, and compares every result."""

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
    """Return the hardware, and all the rows of a table as one piece of work."""
    source = make_job(model, cases, None, None).source
    return source.hardware, next(source.loaders([range(rows)], rows))()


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
    rows = len(blocks["q"])
    expected = softmax.whole_arrays(**blocks)
    chunked = softmax_outputs(rows)
    division_outputs = softmax_outputs(rows)
    issued = (expected["vec_theo"] * blocks["batch"]).astype(float)
    divisors = (softmax.EU_PER_CORE, softmax.GHZ, float(softmax.BYTES), softmax.GB_PER_S)
    division_inputs = issued, expected["lmem_bytes"].astype(float), divisors
    cases = blocks | {"dtype": "bf16"}
    times = (division_outputs["t_vec_us"], division_outputs["t_lmem_us"])
    ours = {
        "tilewright": softmax_kernel(cases, rows),
        "tw.evaluate, dict to frame": lambda: tw.evaluate("softmax", cases, threads=1),
    }
    traffic = [*blocks.values(), *(array.view(np.int64) for array in chunked.values())]
    rivals = {
        "NumPy, chunks and out=": partial(softmax.in_chunks, **blocks, out=softmax_outputs(rows)),
        "NumPy, whole arrays": lambda: softmax.whole_arrays(**blocks),
        "the six divisions alone": lambda: softmax.divisions_alone(*division_inputs, *times),
        "the loads and stores alone": lambda: softmax.traffic_alone(*traffic),
    }
    *results, _, _ = contest("softmax", ours, rivals, rows, 31).values()
    assert all(np.array_equal(r[name], expected[name]) for r in results for name in expected)
    assert np.array_equal(division_outputs["t_vec_us"], expected["t_vec_us"])


def grid_kernel(spec):
    """Return a call of the grid kernel. It writes `cycles` as int64, as its rivals do."""
    source = make_job(spec, None, None, None).source
    space = source.space
    results = source.hardware.model.results
    outputs = [results["branch"], results["cycles"]]
    kernel = VectorSpace(space, ModelBinding(source.hardware), outputs, [], space.size, ["cycles"])
    labels = results["branch"].kind.labels
    points = space.points(range(space.size))

    def run():
        _, found = kernel.evaluate(points)
        return labels, expanded(found["branch"]), expanded(found["cycles"])

    return run


def grid_numpy(rows, cols):
    branch = np.empty((4, len(rows)), np.int8)
    cycles = np.empty((4, len(rows)), np.int64)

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
    """Return a rival that only fills the two output columns."""
    branch = allocate(count, np.int8)
    cycles = allocate(count, np.int64, 1)
    return lambda: (branch.fill(1), cycles.fill(3))


def test_broadcast_grid(contest):
    spec = row_scaling_spec(sized(1024, 8))
    rows, cols = grid(spec["axes"]["rows"], spec["axes"]["cols"])
    count = 4 * len(rows)
    name = "broadcast, branch and cycles on a rank-2 grid"
    rivals = {"NumPy": grid_numpy(rows, cols), "polars": grid_polars(rows, cols)}
    rivals["the stores alone"] = grid_stores(count)
    *results, _ = contest(name, grid_kernel(spec), rivals, count, 31).values()
    cases = {"src": np.c_[rows, np.ones_like(rows)], "dst": np.c_[rows, cols]}
    expected = pl.concat(
        tw.evaluate("broadcast", cases | {"dtype": dtype}).select("branch", "cycles")
        for dtype in SIZES
    )
    for labels, branch, cycles in results:
        assert np.array_equal(cycles, expected["cycles"])
        assert pl.Series(labels).gather(branch).equals(expected["branch"].cast(pl.String))


def cycles_alone(frame):
    """Return a call of the scalar loop on rows already read, which stores 1 column and not 35."""
    hardware, piece = whole_table("broadcast", frame, len(frame))
    return partial(ScalarEvaluator(hardware, ["cycles"]).results, piece.block())


def test_broadcast_mixed_ranks(contest):
    frame = mixed_ranks()
    rival = "plain Python closed forms"
    size = tw.evaluate("broadcast", frame).estimated_size()
    source = np.ones(size, np.uint8)
    target = np.ones(size, np.uint8)
    lower_bounds = {"a copy of as many bytes": lambda: np.copyto(target, source)}
    lower_bounds["the formula for `cycles` alone"] = cycles_alone(frame)
    found = contest(
        "broadcast, mixed ranks, frame to frame with all counters",
        lambda: tw.evaluate("broadcast", frame, threads=1),
        {rival: lambda: plain_python.evaluate(frame)} | lower_bounds,
        len(frame),
        rounds=7,
    )
    expected = found[rival]
    assert_frame_equal(found["tilewright"].select(expected.columns).cast(expected.schema), expected)
