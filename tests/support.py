"""What several test modules share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tilewright as tw
from tilewright.cli.app import app

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
REFERENCE = ROOT.parent / "shared/reference"
COMMAND = [sys.executable, "-m", "tilewright"]


def recorded(sample, *full):
    """The sample in the repository, and each full set if it is there."""
    absent = pytest.mark.skipif(not REFERENCE.exists(), reason="the full sets are not here")
    return [
        pytest.param(DATA / sample, id="sample"),
        *(pytest.param(REFERENCE / name, id=name, marks=absent) for name in full),
    ]


def differences(rows, columns=None):
    """The outputs that differ from the recorded ones, which a sweep keeps as NAME_input."""
    names = columns or [name[:-6] for name in rows.columns if name.endswith("_input")]
    assert names
    return [name for name in names if rows[name].to_list() != rows[f"{name}_input"].to_list()]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def printed(*arguments):
    """The standard output of a command that succeeds, run in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def invoked(*arguments):
    """The exit status and the standard output of a command run in this process."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout


def run(*command, env=None, **options):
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
    """The rows of a spec, given as a dict or as YAML text."""
    spec = write("spec.yaml", spec) if isinstance(spec, str) else spec
    tw.sweep(spec, "swept", overwrite=True, **options)
    return tw.scan("swept").collect()


def files(folder):
    """Each file's bytes, by its path in the folder."""
    found = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def refusal(function, *arguments, **options):
    """The message of the InputError that a call must raise."""
    with pytest.raises(tw.InputError) as caught:
        function(*arguments, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def softmax_grid(q=1024, k=512, **more):
    """Four parts, unless it is made smaller."""
    axes = {"q": {"from": 1, "to": q}, "k": {"from": 1, "to": k}}
    return {"model": "softmax", "axes": axes, "inputs": {"batch": 1, "dtype": "bf16"}, **more}
