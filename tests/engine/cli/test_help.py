"""The help of the program and of its commands, and the `models` command."""

import re

import pytest
import typer

from support import printed
from tilewright.cli.app import app

COMMANDS = typer.main.get_command(app).commands
MODELS = [
    *("broadcast", "softmax", "attention", "matmul", "gpu_matmul", "gpu_attention"),
    *("tpu_matmul", "ascend_attention", "library_matmul", "library_attention", "library_mla"),
    *("library_moe", "tiled_broadcast"),
]
COST_SIDE_COMMANDS = (
    "best explain sweep cliffs design network dispatch calibrate score export report models chips "
    "info"
)


def help_sections():
    """Return the lines below each unindented title of `tilewright --help`."""
    blocks = (block.splitlines() for block in printed("--help").split("\n\n"))
    return {title: lines for title, *lines in blocks if title.endswith(":")}


def test_every_command_is_listed_once_under_its_job_with_a_whole_sentence():
    groups = help_sections()
    del groups["Options:"]
    entries = {}
    for title, lines in groups.items():
        for entry in re.split(r"\n(?=  \S)", "\n".join(lines)):
            name, *words = entry.split()
            assert name not in entries
            assert re.fullmatch(r"[A-Z].*[^.]\.", " ".join(words))
            entries[name] = title
    assert entries.keys() == COMMANDS.keys()
    assert entries["best"] == "Predict costs:"
    assert entries["compare"] == "Check programs and their outputs:"
    assert entries["export"] == "Fit models and export results:"
    assert entries["models"] == "Look things up:"


@pytest.mark.parametrize("name", COST_SIDE_COMMANDS.split())
def test_a_command_has_an_example_and_each_option_states_its_default(name):
    assert re.search(rf"[Ee]xamples?:\s+tilewright {name}\b", printed(name, "--help"))
    for parameter in COMMANDS[name].params:
        assert parameter.help.endswith(".")
        if parameter.param_type_name == "option" and not parameter.required:
            assert "(default: " in parameter.help


def test_models_prints_one_line_for_each_model_and_says_how_to_get_details():
    listing, hint = printed("models").split("\n\n")
    _, *lines = listing.splitlines()
    assert [line.split()[0] for line in lines] == MODELS
    assert "tilewright models MODEL" in hint


def test_the_details_of_a_model_give_types_units_and_defaults():
    assert "t_softmax_us float us" in " ".join(printed("models", "softmax").split())
    assert "cycles integer cycles" in " ".join(printed("models", "broadcast").split())

    blocks = [" ".join(block.split()) for block in printed("models", "matmul").split("\n\n")]
    _, inputs, tiling, outputs, hardware, fitted, statuses = blocks
    assert "1, 2 or 4 (default: 2)" in inputs
    assert "words assume BF16" in inputs
    assert "base_m" not in inputs
    assert "(default: base_m)" in tiling
    assert "total_us float us" in outputs
    assert "l1_bytes integer bytes" in hardware
    assert "launch_us" in fitted
    assert "fp4_odd" in statuses


@pytest.mark.parametrize("model", ["", *MODELS])
def test_what_models_prints_fits_in_100_columns(model):
    lines = printed("models", *model.split()).splitlines()
    assert max(map(len, lines)) <= 100
