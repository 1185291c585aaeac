"""Measures whole sweeps: their speed to disk, their use of two threads, memory and start-up."""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from memory import peak_mib
from rivals import plain_python, row_scaling, softmax
from support import COMMAND, run
from workloads import SIZES, fresh_sweep, grid, mixed_ranks, sized, softmax_grid
from workloads import row_scaling as row_scaling_spec


def labels(codes, names):
    return pa.DictionaryArray.from_arrays(codes.astype(np.int8, copy=False), list(names))


def numpy_broadcast(spec):
    dtype, rows, cols = grid(range(4), spec["axes"]["rows"], spec["axes"]["cols"])
    branch = np.empty(len(rows), np.int8)
    cycles = np.empty_like(rows)
    by_dtype = [np.split(column, len(SIZES)) for column in (rows, cols, branch, cycles)]
    for size, *part in zip(SIZES.values(), *by_dtype, strict=True):
        row_scaling.with_numpy(size, *part)
    columns = {"dtype": labels(dtype, SIZES), "rows": rows, "cols": cols}
    return columns | {"branch": labels(branch, row_scaling.LABELS), "cycles": cycles}


def numpy_softmax(spec):
    axes = {name: values for name, values in spec["axes"].items() if name != "dtype"}
    columns = dict(zip(axes, grid(*axes.values()), strict=True))
    out = {name: np.empty(len(columns["q"]), dtype) for name, dtype in softmax.OUTPUTS.items()}
    return columns | softmax.in_chunks(**columns, out=out)


SIDE = sized(1024, 4)
TO_DISK = {
    "broadcast grid": (row_scaling_spec(SIDE, columns=["branch", "cycles"]), numpy_broadcast),
    "softmax, dense grid": (
        softmax_grid(batch=[1, 2, 4, 8], q=range(1, SIDE + 1), k=range(1, 1025)),
        numpy_softmax,
    ),
    "softmax, aligned tiles": (
        softmax_grid(
            batch=range(1, max(1, SIDE // 16) + 1), q=range(16, 2049, 16), k=range(16, 8193, 16)
        ),
        numpy_softmax,
    ),
}


@pytest.mark.parametrize("workload", TO_DISK)
def test_to_disk(contest, note, workload, tmp_path):
    """The rival writes no `status`, and no `dtype` for softmax."""
    spec, columns = TO_DISK[workload]
    path = tmp_path / "out"
    file = tmp_path / "rival.parquet"
    expected = pl.from_arrow(pa.table(columns(spec)))

    def write():
        file.unlink(missing_ok=True)
        pq.write_table(pa.table(columns(spec)), file)
        return file.stat().st_size

    rival = {"NumPy and write_table": write}
    sweep = partial(fresh_sweep, spec, path, 1)
    ours, size = contest(f"spec to Parquet: {workload}", sweep, rival, len(expected), 9).values()
    assert_frame_equal(tw.scan(path).select(expected.columns).collect(), expected)
    note(
        f"  {ours.size_bytes / ours.rows:.2f} bytes a row, which is "
        f"{ours.size_bytes / size:.2f} of write_table's {size / ours.rows:.2f}"
    )


THREADED = {
    "broadcast, every column": (row_scaling_spec(8 * SIDE), SIDE << 15),
    "softmax": (
        softmax_grid(batch=range(1, 17), q=range(1, SIDE + 1), k=range(1, 1025)),
        SIDE << 14,
    ),
}


@pytest.mark.parametrize("workload", THREADED)
def test_two_threads(contest, workload, tmp_path):
    spec, rows = THREADED[workload]
    one, two = (partial(fresh_sweep, spec, tmp_path / "out", threads) for threads in (1, 2))
    name = f"spec to Parquet on two threads: {workload}"
    assert {s.rows for s in contest(name, two, {"one thread": one}, rows, 9).values()} == {rows}


@pytest.mark.study
def test_the_machines_limit_on_two_threads(contest):
    """Compression shares no data and never holds the GIL, so no sweep can scale better."""
    noise = np.random.default_rng(0).integers(0, 16, 1 << 20, np.uint8)

    def compress(threads):
        with ThreadPoolExecutor(threads) as pool:
            return sum(map(len, pool.map(pa.Codec("zstd", 3).compress, [noise] * sized(128, 2))))

    rival = {"one thread": partial(compress, 1)}
    two, one = contest("Zstandard alone on two threads", partial(compress, 2), rival).values()
    assert two == one


def test_two_threads_in_memory(contest):
    frame = pl.concat([mixed_ranks()] * 5, rechunk=True)
    one, two = (partial(tw.evaluate, "broadcast", frame, threads=threads) for threads in (1, 2))
    found = contest("tw.evaluate on two threads: broadcast", two, {"one thread": one}, len(frame))
    assert_frame_equal(*found.values())


def sweep_command(spec, folder):
    """Write a spec to `folder`, clear the last output there, and return the command line."""
    text = json.dumps(
        spec, default=lambda axis: {"from": axis[0], "to": axis[-1], "step": axis.step}
    )
    (folder / "spec.yaml").write_text(text)
    shutil.rmtree(folder / "out", ignore_errors=True)
    return [*COMMAND, "sweep", folder / "spec.yaml", "-o", folder / "out"]


def test_start_up(contest, tmp_path):
    spec = row_scaling_spec(10, ["float16"])
    imports = "import numba, polars, pyarrow"
    spec["axes"]["cols"] = [200]
    rival = {imports: lambda: run(sys.executable, "-c", imports)}
    name = "a 10-row sweep, start to exit"
    found = contest(name, lambda: run(*sweep_command(spec, tmp_path)), rival, rounds=9)
    assert [process.returncode for process in found.values()] == [0, 0]


@pytest.mark.study
def test_memory_up_to_a_billion_rows(note, tmp_path):
    """This sweeps the grid of `make run` with longer axes, and writes every column."""
    for side in sized([1582, 1582, 5000, 15_812], [200]):  # The first may compile.
        spec = row_scaling_spec(side)
        spec["axes"]["cols"] = range(1, side + 1)
        count = len(SIZES) * side**2
        start = time.perf_counter()
        peak = peak_mib(sweep_command(spec, tmp_path))
        seconds = time.perf_counter() - start
        size = sum(part.stat().st_size for part in (tmp_path / "out").iterdir())
        note(f"{count:,} rows: {seconds:.1f} s, {peak:.0f} MiB at most, {size / 1e6:.0f} MB")

    start = time.perf_counter()
    rows = tw.scan(tmp_path / "out")
    note(f"  tw.scan checks every part in {time.perf_counter() - start:.1f} s")

    start = time.perf_counter()
    counts = rows.group_by("branch").agg(pl.col("cycles").count())
    assert counts.collect(engine="streaming")["cycles"].sum() == count
    note(f"  polars groups them by branch in {time.perf_counter() - start:.1f} s")

    start = time.perf_counter()
    found = rows.filter(dtype="float16", rows=side, cols=200).collect()
    note(f"  polars finds one of them in {time.perf_counter() - start:.1f} s")
    case = {"dtype": "float16", "src": [side, 1], "dst": [side, 200]}
    expected = plain_python.evaluate(pl.DataFrame([case | {"const_rank": 2}])).drop("const_rank")
    assert found.select(expected.columns).rows() == expected.rows()


@pytest.mark.study
def test_a_reports_memory(note, tmp_path):
    rows = fresh_sweep(row_scaling_spec(sized(24_415, 1)), tmp_path / "out", None).rows
    start = time.perf_counter()
    peak = peak_mib([*COMMAND, "report", tmp_path / "out", "-o", tmp_path / "page.html"])
    assert f"{rows:,}" in (tmp_path / "page.html").read_text()
    note(f"a report on {rows:,} rows: {time.perf_counter() - start:.0f} s and {peak:.0f} MiB")
