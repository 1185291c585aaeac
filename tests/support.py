"""Paths and helper functions that several test modules share."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import tilewright as tw
from tilewright.cli.app import app

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
REFERENCE = ROOT.parent / "shared/reference"
COMMAND = [sys.executable, "-m", "tilewright"]


def recorded(sample, *full):
    """Return test parameters for a sample in tests/data and for each full set of recorded data.

    The full sets are skipped where they are absent.
    """
    absent = pytest.mark.skipif(not REFERENCE.exists(), reason="the full sets are not here")
    return [
        pytest.param(DATA / sample, id="sample"),
        *(pytest.param(REFERENCE / name, id=name, marks=absent) for name in full),
    ]


def differences(rows, columns=None):
    """Return the outputs that differ from the recorded ones, which a sweep keeps as NAME_input."""
    recorded_columns = [name for name in rows.columns if name.endswith("_input")]
    names = columns or [name.removesuffix("_input") for name in recorded_columns]
    assert names
    return [name for name in names if rows[name].to_list() != rows[f"{name}_input"].to_list()]


@functools.cache
def chip_file(name):
    """Return a bundled chip's file as PyYAML reads it."""
    text = (ROOT / f"engine/chips/{name}.yaml").read_text()
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def assert_rows_match(rows, expected):
    """Check each row of a frame against the columns that an oracle gives for it."""
    for row, oracle_row in zip(rows.to_dicts(), expected, strict=True):
        for name, value in oracle_row.items():
            close = pytest.approx(value, rel=1e-9, abs=1e-12) if isinstance(value, float) else value
            assert row[name] == close, (name, row)


def write(name, text):
    """Write dedented text to a file, creating its folder, and return the path."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def printed(*arguments):
    """Run a command in this process, check that it succeeds, and return its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def invoked(*arguments):
    """Run a command in this process, and return its exit status and its standard output."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout


def run(*command, env=None, **options):
    """Run a subprocess. `env` adds to the environment, and a value of None unsets a variable."""
    environment = os.environ | (env or {})
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env={name: value for name, value in environment.items() if value is not None},
        timeout=300,
        check=False,
        **options,
    )


def swept(spec, **options):
    """Sweep a spec, given as a dict or as YAML text, and return its rows."""
    spec = write("spec.yaml", spec) if isinstance(spec, str) else spec
    tw.sweep(spec, "swept", overwrite=True, **options)
    return tw.scan("swept").collect()


def files(folder):
    """Return the bytes of each file in a folder, by its relative path."""
    found = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def refusal(function, *arguments, **options):
    """Check that a call raises a one-line InputError, and return its message."""
    with pytest.raises(tw.InputError) as caught:
        function(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def softmax_grid(q=1024, k=512, **more):
    """Return a softmax spec, whose dataset has four parts at the default sizes."""
    axes = {"q": {"from": 1, "to": q}, "k": {"from": 1, "to": k}}
    return {"model": "softmax", "axes": axes, "inputs": {"batch": 1, "dtype": "bf16"}, **more}
