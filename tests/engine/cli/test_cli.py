"""The command line as a whole: what it prints, its exit statuses, and what it imports."""

import os
import pty
import subprocess
import sys

import pytest

from support import COMMAND, printed, run, write

SPEC = "model: softmax\naxes: {q: [0, 100]}\ninputs: {batch: 1, k: 1000, dtype: bf16}\n"


def test_a_sweep_prints_a_summary_and_info_describes_its_dataset():
    summary = printed("sweep", write("spec.yaml", SPEC), "-o", "out")
    for words in ("rows    2\n", "ok 1, q 1", "rows/s", "files   out (", "predicted, not measured"):
        assert words in summary
    info = " ".join(printed("info", "out").split())
    for words in ("out: complete", "sg2262", "ok 1, q 1", "q [0, 100]", "t_softmax_us float64 us"):
        assert words in info


def test_a_dry_run_counts_the_rows_and_estimates_their_size():
    assert "rows  2\n  size  about " in printed("sweep", write("spec.yaml", SPEC), "--dry-run")


def test_without_an_output_the_rows_are_printed(caplog):
    write("cases.csv", "dtype,src,dst,note\nhalf,64x1,64x200,\x1b[2J\nhalf,2,3,\n")
    header, first, second = printed("sweep", "broadcast", "--cases", "cases.csv").splitlines()
    row = dict(zip(header.split(), first.split(), strict=True))
    assert row == row | {"dst": "[64,200]", "note": r"\x1b[2J", "load_brc": "64", "cycles": "660"}
    assert second.split()[-1] == "-"
    assert "ok 1, shape 1" in caplog.text


def test_a_vast_space_prints_only_its_start(caplog):
    spec = write("spec.yaml", SPEC.replace("[0, 100]", "{from: 1, to: 1e15}"))
    assert len(printed("sweep", spec).splitlines()) == 1001
    assert "Only the first 1,000 rows" in caplog.text


def test_chips_lists_each_chip_with_its_models_and_describes_one():
    listing = " ".join(printed("chips").split())
    assert "model ascend910b ascend950 h100 h200 sg2262 broadcast - yes - - -" in listing
    assert "gpu_matmul - - yes validated -" in listing
    assert "placeholders: arange, createmask, gather," in printed("chips", "ascend950")


@pytest.mark.parametrize(
    "arguments",
    [
        "sweep missing.yaml -o out",
        "sweep softmax -o out",
        "sweep spec.yaml -o out --resume --overwrite",
        "sweep spec.yaml -o spec.yaml/out",
        "sweep spec.yaml -o out.json",
        "sweep spec.yaml -o ftp://bucket/out",
        "info .",
        "models sofmax",
        "best matmul m=512 n=4096",
        "best matmul m=512 n=4096 k=4096 --chip sg2262",
    ],
)
def test_bad_input_is_one_line_and_exit_2(arguments):
    write("spec.yaml", SPEC)
    result = run(*COMMAND, *arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1


def test_the_bar_is_drawn_only_on_a_terminal():
    command = [*COMMAND, "sweep", write("spec.yaml", SPEC), "-o", "out", "--overwrite"]
    assert "%" not in run(*command).stderr
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, env=environment, check=True)
    os.close(terminal)
    assert b"%" in os.read(screen, 1 << 16)
    os.close(screen)


@pytest.mark.parametrize(
    ("arguments", "unloaded"),
    [
        (["--help"], "numba numpy polars pyarrow rich yaml"),
        (["sweep", "spec.yaml", "-o", "out"], "polars pandas"),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unloaded):
    write("spec.yaml", SPEC)
    script = "import atexit, runpy, sys; atexit.register(lambda: print(*sys.modules))\n"
    result = run(sys.executable, "-c", f"{script}runpy.run_module('tilewright')", *arguments)
    assert result.returncode == 0
    assert not set(result.stdout.splitlines()[-1].split()) & set(unloaded.split())
