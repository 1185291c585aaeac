"""Whole sweeps: to disk, on two threads, in flat memory, and from a standing start."""

import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from memory import peak_mib
from rivals import row_scaling, softmax
from workloads import SIZES, grid, mixed_ranks, softmax_grid
from workloads import row_scaling as row_scaling_spec


def labels(codes, names):
    return pa.DictionaryArray.from_arrays(codes.astype(np.int8, copy=False), list(names))


def numpy_broadcast(spec):
    dtype, rows, cols = grid(range(4), spec["axes"]["rows"], spec["axes"]["cols"])
    branch, cycles = np.empty(len(rows), np.int8), np.empty_like(rows)
    for size, *part in zip(
        SIZES.values(), *(np.split(c, 4) for c in (rows, cols, branch, cycles)), strict=True
    ):
        row_scaling.with_numpy(size, *part)
    columns = {"dtype": labels(dtype, SIZES), "rows": rows, "cols": cols}
    return columns | {"branch": labels(branch, row_scaling.LABELS), "cycles": cycles}


def numpy_softmax(spec):
    axes = {name: values for name, values in spec["axes"].items() if name != "dtype"}
    columns = dict(zip(axes, grid(*axes.values()), strict=True))
    out = {name: np.empty(len(columns["q"]), dtype) for name, dtype in softmax.OUTPUTS.items()}
    return columns | softmax.in_chunks(**columns, out=out)


TO_DISK = {
    "broadcast grid": (row_scaling_spec(columns=["branch", "cycles"]), numpy_broadcast),
    "softmax, dense grid": (
        softmax_grid(batch=[1, 2, 4, 8], q=range(1, 1025), k=range(1, 1025)),
        numpy_softmax,
    ),
    "softmax, aligned tiles": (
        softmax_grid(batch=range(1, 65), q=range(16, 2049, 16), k=range(16, 8193, 16)),
        numpy_softmax,
    ),
}


def fresh_sweep(spec, path, threads):
    shutil.rmtree(path, ignore_errors=True)
    return tw.sweep(spec, path, threads=threads, progress=False)


@pytest.mark.parametrize("workload", TO_DISK)
def test_to_disk(contest, workload, tmp_path):
    spec, rival = TO_DISK[workload]
    expected = pl.from_arrow(pa.table(rival(spec)))
    name, path = f"spec to Parquet: {workload}", tmp_path / "out"
    contest(name, "tilewright", lambda: fresh_sweep(spec, path, 1), len(expected), rounds=7)
    assert_frame_equal(tw.scan(path).select(expected.columns).collect(), expected)


@pytest.mark.parametrize("workload", TO_DISK)
def test_to_disk_with_defaults(contest, note, workload, tmp_path):
    """The rival writes no `status`, and no `dtype` for softmax."""
    spec, rival = TO_DISK[workload]
    ours, path = fresh_sweep(spec, tmp_path / "out", 1), tmp_path / "rival.parquet"

    def write():
        path.unlink(missing_ok=True)
        pq.write_table(pa.table(rival(spec)), path)

    contest(f"spec to Parquet: {workload}", "NumPy and write_table", write, ours.rows, rounds=7)
    assert pq.read_metadata(path).num_rows == ours.rows
    size = path.stat().st_size
    note(
        f"bytes a row, {workload}: {ours.size_bytes / ours.rows:.2f}, which is "
        f"{ours.size_bytes / size:.2f} of write_table's {size / ours.rows:.2f}"
    )


@pytest.mark.parametrize(("contender", "threads"), [("tilewright", 2), ("one thread", 1)])
@pytest.mark.parametrize("workload", ["broadcast, every column", "softmax"])
def test_two_threads(contest, workload, contender, threads, tmp_path):
    if workload == "softmax":
        spec, rows = softmax_grid(batch=range(1, 33), q=range(1, 1025), k=range(1, 1025)), 1 << 25
    else:
        spec, rows = row_scaling_spec(4096), 1 << 24
    name, path = f"spec to Parquet on two threads: {workload}", tmp_path / "out"
    summary = contest(name, contender, lambda: fresh_sweep(spec, path, threads), rows, rounds=3)
    assert summary.rows == rows


@pytest.mark.parametrize(("contender", "threads"), [("tilewright", 2), ("one thread", 1)])
def test_two_threads_in_memory(contest, contender, threads):
    frame = pl.concat([mixed_ranks()] * 5, rechunk=True)

    def run():
        return tw.evaluate("broadcast", frame, threads=threads)

    rows = contest("tw.evaluate on two threads: broadcast", contender, run, len(frame))
    assert set(rows["status"]) == {"ok"}


def command(spec, folder):
    (folder / "spec.yaml").write_text(json.dumps(spec, default=list))
    shutil.rmtree(folder / "out", ignore_errors=True)
    return [sys.executable, "-m", "tilewright", "sweep", folder / "spec.yaml", "-o", folder / "out"]


@pytest.mark.parametrize("contender", ["tilewright", "import numba, polars, pyarrow"])
def test_start_up(contest, contender, tmp_path):
    spec = row_scaling_spec(10, ["float16"])
    spec["axes"]["cols"] = [200]

    def run():
        ours = contender == "tilewright"
        arguments = command(spec, tmp_path) if ours else [sys.executable, "-c", contender]
        return subprocess.run(arguments, capture_output=True, check=False)

    assert contest("a 10-row sweep, start to exit", contender, run, rounds=9).returncode == 0


def test_peak_memory(benchmark, note, tmp_path):
    def sweep_mib(rows):
        peak = peak_mib(command(row_scaling_spec(rows), tmp_path))
        assert tw.scan(tmp_path / "out").select(pl.len()).collect().item() == 4096 * rows
        return peak

    sweep_mib(1)  # compiling would raise the first peak
    small, large = benchmark.pedantic(lambda: (sweep_mib(2442), sweep_mib(24415)), rounds=1)
    benchmark.extra_info.update(mib_at_10_million=small, mib_at_100_million=large)
    note(f"peak memory: {small:.0f} MiB at 10 million rows, {large:.0f} MiB at 100 million")
