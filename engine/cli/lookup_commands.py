"""The commands that describe what is available: `models`, `chips` and `info`."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def models(
    name: Annotated[
        str | None,
        typer.Argument(metavar="MODEL", help="The model to describe (default: list them all)."),
    ] = None,
) -> None:
    """List the cost models, or describe the columns of one.

    \b
    Examples:
      tilewright models
      tilewright models matmul
    """
    from tilewright.cli import model_text

    print(model_text.model_details(name) if name else model_text.model_list())


@commands.command()
def chips(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="CHIP",
            help="The bundled chip or the chip file to describe (default: list them all).",
        ),
    ] = None,
    template: Annotated[
        bool,
        typer.Option(
            "--template",
            help="Print a chip file to edit: that of CHIP, or else a blank one (default: print a "
            "description).",
        ),
    ] = False,
) -> None:
    """List the bundled chips, or show the constants of one.

    \b
    Examples:
      tilewright chips ascend950
      tilewright chips sg2262 --template > mine.yaml
    """
    from tilewright.cli import chip_text

    if template:
        print(chip_text.chip_template(name), end="")
    elif name:
        print(chip_text.chip_details(name))
    else:
        print(chip_text.chip_list())


@commands.command()
def info(
    path: Annotated[
        str,
        typer.Argument(
            metavar="DIR", help="The folder, URI or Parquet file that `sweep` or `best` wrote."
        ),
    ],
) -> None:
    """Show what a dataset holds, and whether it is complete.

    \b
    Example:
      tilewright info out/softmax
    """
    from tilewright.cli import dataset_text

    print(dataset_text.dataset_details(path))
