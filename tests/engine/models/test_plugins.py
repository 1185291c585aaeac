"""Models from a `--plugin` file, and from the entry point of an installed package."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from support import COMMAND, ROOT, printed, refusal, run, write
from tilewright.models import registry

PLUGIN = ROOT / "examples/own/all_reduce.py"
SPEC = "model: all_reduce\naxes: {size: [1e6, 4e6], chunk: [4096, 65536]}\ninputs: {devices: 8}"
WORDS = ["all_reduce", "size=1000000", "devices=8"]


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))


def test_the_option_serves_every_command_before_or_after_its_name():
    assert "needs --plugin" in refusal(printed, "explain", *WORDS)
    assert "all_reduce" in printed("--plugin", PLUGIN, "models")
    plugin = ["--plugin", PLUGIN]
    printed("sweep", write("spec.yaml", SPEC), "-o", "out", *plugin)
    first = tw.scan("out").collect().row(0, named=True)
    assert first["time_us"] == pytest.approx(14 * 31 * (2 + 4096 / 56e3))
    assert "131072" in printed("best", *WORDS, *plugin)
    assert "434" in printed("explain", *WORDS, "chunk=4096", *plugin)
    assert "32769" in printed(
        "cliffs", "all_reduce", "devices=8", "chunk=4096", "--along", "size=9..40000", *plugin
    )
    cases = write("cases.csv", "size,devices\n1000,2\n100000000,8\n")
    assert "2 kernels" in printed("dispatch", "all_reduce", "--cases", cases, *plugin)
    assert "Wrote" in printed("report", "out", "-o", "out.html", *plugin)


def test_a_spec_or_a_dataset_never_runs_a_plugin():
    write("trap.py", "open('ran', 'w').close()")
    for field in (
        "model: trap.py",
        "model: trap",
        "model: softmax\nplugin: trap.py",
        "model: softmax\nchip: trap.py",
    ):
        refusal(tw.sweep, write("spec.yaml", field), "out")
    printed("sweep", write("spec.yaml", SPEC), "-o", "out", "--plugin", PLUGIN)
    del registry._MODELS["all_reduce"]
    assert "all_reduce" in printed("info", "out")
    assert "needs --plugin" in refusal(tw.report, "out", "out.html")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("x = 1", "the plugin declares no tilewright.models.Model"),
        ("x = 1\ny = x / 0", "mine.py, line 2: ZeroDivisionError: division by zero"),
        ("\n\nx = 1\ndef f(:", "mine.py, line 2: SyntaxError"),
        ("import not_installed", "line 1: ModuleNotFoundError"),
        (PLUGIN.read_text().replace('"all_reduce"', '"matmul"'), "'matmul' is a bundled model"),
    ],
    ids=["no model", "error", "syntax", "import", "name"],
)
def test_a_broken_plugin_is_named(source, words):
    assert words in refusal(printed, "models", "--plugin", write("mine.py", source))


def edited_plugin(old, new):
    shutil.copytree(PLUGIN.parent, "own", dirs_exist_ok=True)
    assert old in PLUGIN.read_text()
    return write("own/all_reduce.py", PLUGIN.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("(size + devices", "(sise + devices", "in all_reduce: NameError: name 'sise'"),
        ("- 1) // (devices", "- 1) / (devices", "all_reduce.py, line "),
        ("@formula\ndef all_reduce", "def all_reduce", "'all_reduce' lacks @formula"),
    ],
)
def test_a_formula_that_does_not_compile_gets_one_line(old, new, words):
    plugin = edited_plugin(old, new)
    assert words in refusal(printed, "explain", *WORDS, "chunk=4096", "--plugin", plugin)


def test_a_sweep_is_not_resumed_with_an_edited_plugin():
    command = ["sweep", write("spec.yaml", SPEC), "-o", "out", "--plugin"]
    printed(*command, edited_plugin("# Each of", "# Every one of"))
    printed(*command, edited_plugin("# Each of", "# All of"), "--resume")
    edited = edited_plugin("sends = 2 *", "sends = 3 *")
    assert "plugin_code" in refusal(printed, *command, edited, "--resume")


def test_an_entry_point_registers_its_models_and_a_broken_one_is_only_named():
    shutil.copytree(PLUGIN.parent, "site")
    write("site/rings-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: rings\nVersion: 1.0")
    entry_points = "[tilewright.models]\nring = all_reduce:ALL_REDUCE\nbroken = not_installed"
    write("site/rings-1.0.dist-info/entry_points.txt", entry_points)
    result = run(
        *COMMAND, "sweep", write("spec.yaml", SPEC), "-o", "out.csv", env={"PYTHONPATH": "site"}
    )
    assert result.returncode == 0, result.stderr
    assert "The entry point not_installed is left out: ModuleNotFoundError" in result.stderr
    assert pl.read_csv("out.csv")["sends"].to_list() == [434, 28, 1722, 112]
