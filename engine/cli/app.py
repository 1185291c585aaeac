"""Assembles the `tilewright` program from its commands, and runs it."""

import gc
import sys
from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli import (
    cliffs_command,
    cost_commands,
    golden_commands,
    lookup_commands,
    network_commands,
    program_commands,
    run_command,
    tuning_commands,
)
from tilewright.cli.command_groups import GroupedCommands
from tilewright.cli.imports import allow_pandas, block_pandas

_GC_THRESHOLD = 200_000
"""How many new objects trigger a garbage collection. At Python's 700, imports take 10% longer."""

app = typer.Typer(
    cls=GroupedCommands,
    help="Predict what a tiled kernel will cost on an accelerator, and check what it outputs.",
    epilog="Run `tilewright COMMAND --help` for a command's options and examples.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(cost_commands.commands)
app.add_typer(cliffs_command.commands)
app.add_typer(network_commands.commands)
app.add_typer(lookup_commands.commands)
app.add_typer(tuning_commands.commands)
app.add_typer(golden_commands.commands)
app.add_typer(program_commands.commands)
app.add_typer(run_command.commands)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"tilewright {tw.__version__}")
        raise typer.Exit


def _load_plugins(paths: list[str] | None) -> None:
    for path in paths or ():
        from tilewright.models.registry import load_plugin

        allow_pandas()
        load_plugin(path)


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
    plugin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.py",
            callback=_load_plugins,
            help="Run this Python file, and use the models that it declares. The option may be "
            "repeated, and may also follow the command (default: run none).",
        ),
    ] = None,
) -> None:
    """Declare the options that come before a command."""


def main() -> None:
    """Run the command in `sys.argv`, and report an InputError as one line on standard error."""
    gc.set_threshold(_GC_THRESHOLD)
    block_pandas()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A user's text may not fit the terminal's encoding.
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tilewright")
    except tw.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        # Freezing saves collecting all that numba has built when the process exits. But Triton's
        # bindings report every object that is not collected as a leak.
        if "triton" not in sys.modules:
            gc.freeze()
