"""Pitfalls 2 and 3: threads, forks and the compile cache."""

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
"""Fewer rows would need no compiling."""


def sweep_in_a_process(source=("softmax", "--cases", "cases.csv"), **environment):
    result = run(*COMMAND, "sweep", *source, env=environment)
    assert result.returncode == 0, result.stderr
    return result


def test_pitfall_2_ten_sweeps_from_two_threads():
    def rows(number):
        tw.sweep(softmax_grid(300 + number), f"out{number}", threads=2)
        return pl.read_parquet(f"out{number}")

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(rows, range(10)))
    serial = swept(softmax_grid(310), threads=1)
    for number, result in enumerate(results):
        assert_frame_equal(result, serial.head((300 + number) * 512), check_exact=True)


def test_pitfall_2_a_forked_child_can_sweep_and_evaluate():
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


def test_pitfall_3_six_processes_fill_an_empty_cache():
    write("cases.csv", CASES)
    with ThreadPoolExecutor(6) as pool:
        results = list(
            pool.map(lambda _: sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache"), range(6))
        )
    assert all(" 4181744 " in result.stdout for result in results)
    assert any("Compiling the softmax kernel" in result.stderr for result in results)
    assert len(list(Path("cache").glob("*.bin"))) == 1  # only what was asked for
    assert "Compiling" not in sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache").stderr


def test_a_later_run_does_not_import_numba():
    write("cases.csv", CASES)
    sweep_in_a_process()
    assert " numba\n" not in sweep_in_a_process(PYTHONPROFILEIMPORTTIME="1").stderr


def test_a_damaged_cache_mends_itself():
    write("cases.csv", CASES)
    sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache")
    for file in Path("cache").glob("*.bin"):
        file.write_bytes(file.read_bytes()[:100])
    assert " 4181744 " in sweep_in_a_process(TILEWRIGHT_CACHE_DIR="cache").stdout
    assert not any(file.stat().st_size == 100 for file in Path("cache").glob("*.bin"))


def test_pitfall_3_nowhere_to_write():
    """A home inside a file cannot be written, even by root."""
    home = str(write("cases.csv", CASES).absolute() / "home")
    result = sweep_in_a_process(HOME=home, TILEWRIGHT_CACHE_DIR=None, XDG_CACHE_HOME=None)
    assert " 4181744 " in result.stdout
    assert "No writable cache folder" in result.stderr


@pytest.mark.parametrize("source", [("softmax", "--cases", "cases.csv"), ("spec.yaml",)])
def test_pitfall_3_an_edit_to_a_helper_in_another_file_takes_effect(source):
    write("cases.csv", CASES)
    write(
        "spec.yaml",
        "{model: softmax, axes: {q: [7, 100]}, inputs: {batch: 1, k: 1000, dtype: bf16}}",
    )
    shutil.copytree(ROOT / "engine", "copy/tilewright")
    for name in ("kernels", "datasets"):
        shutil.copytree(ROOT / name, f"copy/tilewright/{name}")
    environment = {"PYTHONPATH": "copy", "PYTHONDONTWRITEBYTECODE": "1"}
    assert " 4181744 " in sweep_in_a_process(source, **environment).stdout
    helper = Path("copy/tilewright/kernels/arithmetic.py")
    helper.write_text(helper.read_text().replace("(x + unit - 1) & -unit", "x & -unit"))
    assert f" {96 * (37 * 992 + 41)} " in sweep_in_a_process(source, **environment).stdout


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_search_draws_a_bar_and_stops_at_ctrl_c(threads):
    """Left alone it would take minutes."""
    sizes = "batch: 64, q_len: 4194304, kv_len: 4194304, qk_dim: 128, v_dim: 128, causal: true"
    rest = "dtype: bf16, out_bytes: 2, lmem_capacity_bytes: 1152921504606846976"
    spec = write("spec.yaml", f"model: attention\ninputs: {{{sizes}, {rest}}}")
    tw.best(spec, fix={"tile_q": 16, "tile_k": 32})  # compiles
    ours, theirs = pty.openpty()
    command = [*COMMAND, "best", spec, f"--threads={threads}"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        drawn = b""
        while drawn.count(b"attention search") < 5:
            drawn += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert b"%" in drawn
    assert b"Interrupted." in os.read(ours, 1 << 16)
    os.close(ours)
