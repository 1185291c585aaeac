"""The `run` command, which runs a user's script with CUDA emulated."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.imports import allow_pandas
from tilewright.cli.options import Overwrite, stated
from tilewright.cli.program_options import Dot, Ignore, MaxPasses

commands = typer.Typer()

_Script = Annotated[str, typer.Argument(metavar="SCRIPT", help="The Python file to execute.")]
_ScriptArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="ARGUMENTS", help="Everything after the script is passed on to it."),
]
_Strict = Annotated[
    bool, typer.Option("--strict", help="Stop with the exit status 1 at the first finding.")
]
_Config = Annotated[
    str | None,
    typer.Option(
        metavar="N|all",
        help="Run the config at this position in each autotuner, where -1 is the last "
        "(default: 0). all runs every config and compares their results.",
    ),
]
_Bounds = Annotated[
    str | None,
    typer.Option(
        metavar="storage|tensor",
        help="Let an access reach all of its argument's storage (the default), or only the bytes "
        "that the argument spans.",
    ),
]
_Save = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="Save each distinct launch here, as a case with a golden."),
]


@commands.command(context_settings={"allow_interspersed_args": False})
def run(
    script: _Script,
    arguments: _ScriptArguments = None,
    strict: _Strict = False,
    ignore: Ignore = None,
    config: _Config = None,
    bounds: _Bounds = None,
    dot: Dot = None,
    max_passes: MaxPasses = None,
    save: _Save = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a Python script that was written for a CUDA GPU, on the CPU.

    torch and Triton see an H100, and a sanitizer checks every Triton launch for races and other
    faults. This command executes the script, so give it only code that you trust. Put the options
    before the script's name. For a test suite, use `pytest --tilewright`.

    For example: tilewright run --strict train.py --steps 2
    """
    from tilewright.datasets.text import require_file, user_path

    path = user_path(script)
    require_file(path)
    allow_pandas()
    options = stated(
        ignore=ignore, config=config, bounds=bounds, dot=dot, max_passes=max_passes, save=save
    )
    with tw.emulate_cuda(strict=strict, overwrite=overwrite, **options) as emulation:
        try:
            _execute(path, arguments or [])
        finally:
            print(emulation, file=sys.stderr)
            has_failed = strict and bool(emulation.findings)
    if has_failed:
        raise typer.Exit(1)


def _execute(path: Path, arguments: list[str]) -> None:
    """Run a script as `python` does. Its own errors keep their traceback, from the script down."""
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        runpy.run_path(str(path), run_name="__main__")
    except SystemExit as exit_request:
        if exit_request.code:
            raise
    except tw.InputError:
        raise
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(path):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        raise typer.Exit(1) from None
