"""Sweeps from several threads and processes, the compile cache that they share, and Ctrl-C."""

import os
import pty
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from support import COMMAND, ROOT, run, softmax_grid, swept, write

CASES = "batch,q,k,dtype\n" + "1,100,1000,bf16\n" * 101
"""A table of fewer rows would run as plain Python, and compile nothing."""
PRINTED_RESULT = " 4181744 "
"""The `vec_real` of those rows, as the command prints it."""


def sweep_in_a_process(source=("softmax", "--cases", "cases.csv"), **environment):
    result = run(*COMMAND, "sweep", *source, env=environment)
    assert result.returncode == 0, result.stderr
    return result


def test_two_threads_can_sweep_at_once():
    def sweep_rows(number):
        tw.sweep(softmax_grid(300 + number), f"out{number}", threads=2)
        return pl.read_parquet(f"out{number}")

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(sweep_rows, range(10)))
    serial = swept(softmax_grid(310), threads=1)
    for number, result in enumerate(results):
        assert_frame_equal(result, serial.head((300 + number) * 512), check_exact=True)


def test_a_forked_child_can_sweep_and_evaluate():
    script = f"""
        import os, signal
        import polars as pl
        import tilewright as tw

        dtypes = ["bf16", "fp32"] * 50_000
        cases = pl.DataFrame(dict(batch=1, q=range(1, 100_001), k=7, dtype=dtypes))

        def work(name):
            tw.sweep({softmax_grid()}, name, threads=2)
            tw.sweep("softmax", name + ".parquet", cases="cases.csv", threads=2)
            assert tw.evaluate("softmax", cases, threads=2)["vec_real"][-1] == 100_000 * 300

        work("parent")
        tw.scan("parent").collect()
        if os.fork() == 0:
            signal.alarm(60)
            work("child")
            os._exit(0)
        assert os.wait()[1] == 0
    """
    write("cases.csv", CASES)
    result = run(sys.executable, write("script.py", script))
    assert result.returncode == 0, result.stderr
    assert_frame_equal(pl.read_parquet("child"), pl.read_parquet("parent"), check_exact=True)


def test_six_processes_can_fill_an_empty_cache_at_once():
    write("cases.csv", CASES)
    with ThreadPoolExecutor(6) as pool:
        results = list(
            pool.map(lambda _: sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache"), range(6))
        )
    assert all(PRINTED_RESULT in result.stdout for result in results)
    assert any("Compiling the softmax kernel" in result.stderr for result in results)
    assert len(list(Path("cache").glob("*.bin"))) == 1  # Only the needed loop was compiled.
    assert "Compiling" not in sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache").stderr


def test_a_later_run_does_not_import_numba():
    write("cases.csv", CASES)
    sweep_in_a_process()
    assert " numba\n" not in sweep_in_a_process(PYTHONPROFILEIMPORTTIME="1").stderr


def test_a_damaged_cache_entry_is_rebuilt():
    write("cases.csv", CASES)
    sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache")
    for file in Path("cache").glob("*.bin"):
        file.write_bytes(file.read_bytes()[:100])
    assert PRINTED_RESULT in sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache").stdout
    assert not any(file.stat().st_size == 100 for file in Path("cache").glob("*.bin"))


def test_a_sweep_runs_without_a_writable_cache():
    """A home inside a file cannot be written, even by root."""
    home = str(write("cases.csv", CASES).absolute() / "home")
    result = sweep_in_a_process(HOME=home, TILEWRIGHT_CACHE_DIR=None, XDG_CACHE_HOME=None)
    assert PRINTED_RESULT in result.stdout
    assert "No writable cache folder" in result.stderr


@pytest.mark.parametrize("source", [("softmax", "--cases", "cases.csv"), ("spec.yaml",)])
def test_an_edit_to_a_helper_in_another_file_takes_effect(source):
    write("cases.csv", CASES)
    write(
        "spec.yaml",
        "{model: softmax, axes: {q: [7, 100]}, inputs: {batch: 1, k: 1000, dtype: bf16}}",
    )
    shutil.copytree(ROOT / "engine", "copy/tilewright")
    for name in ("kernels", "datasets"):
        shutil.copytree(ROOT / name, f"copy/tilewright/{name}")
    environment = {"PYTHONPATH": "copy", "PYTHONDONTWRITEBYTECODE": "1"}
    assert PRINTED_RESULT in sweep_in_a_process(source, **environment).stdout

    # The edit makes the helper round down, so that q = 100 becomes 96 and k = 1000 becomes 992.
    helper = Path("copy/tilewright/kernels/arithmetic.py")
    helper.write_text(helper.read_text().replace("(x + unit - 1) & -unit", "x & -unit"))
    assert f" {96 * (37 * 992 + 41)} " in sweep_in_a_process(source, **environment).stdout


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_search_draws_a_bar_and_stops_at_ctrl_c(threads):
    """The search has close to the most candidates allowed, so it far outlasts five redraws."""
    sizes = "q_len: 4194304, kv_len: 4194304, qk_dim: 128, v_dim: 128, causal: true"
    hardware = "dtype: bf16, out_bytes: 2, lmem_capacity_bytes: 1152921504606846976"
    axes = "{batch: {from: 1, to: 64}}"
    spec = write("spec.yaml", f"model: attention\naxes: {axes}\ninputs: {{{sizes}, {hardware}}}")
    tw.best(spec, fix={"tile_q": 16, "tile_k": 32})  # This compiles the loop in advance.

    reader, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "best", spec, f"--threads={threads}"],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        # A test run that was started in the background passes an ignored SIGINT to its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        try:
            drawn = b""
            while drawn.count(b"attention search") < 5:
                drawn += os.read(reader, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()  # Otherwise a failing test would wait for the whole search.
    assert b"%" in drawn
    assert b"Interrupted." in os.read(reader, 1 << 16)
    os.close(reader)
