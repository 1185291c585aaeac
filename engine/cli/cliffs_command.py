"""The `cliffs` command."""

from typing import Annotated

import typer

from tilewright.cli.options import Chip, ModelName, Overwrite, RowsFile

commands = typer.Typer()


@commands.command()
def cliffs(
    model: ModelName,
    along: Annotated[
        str,
        typer.Option(
            metavar="NAME=FIRST..LAST", help="Vary this integer input, or this name in a shape."
        ),
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE",
            help="The other inputs, and any hardware parameters to override. Without a tiling, "
            "each size gets its best one.",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION", help="Ignore a smaller relative change of cost (default: 0.05)."
        ),
    ] = None,
    out: RowsFile = None,
    chip: Chip = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the sizes at which one more element changes the branch, the legality or the cost.

    \b
    Examples:
      tilewright cliffs broadcast dtype=float16 'src=[64,1]' 'dst=[64,N]' --along N=1..4096
      tilewright cliffs gpu_matmul n=4096 k=4096 --along m=1..1024
    """
    from tilewright.cli import model_arguments
    from tilewright.cli.cliff_text import cliffs_text
    from tilewright.cost.cliffs.api import DEFAULT_THRESHOLD, scan_and_cliffs
    from tilewright.cost.cliffs.finding import LAST_COLUMNS
    from tilewright.cost.sweep.frames import to_plain_arrow
    from tilewright.datasets.result_file import ResultFile

    file = None if out is None else ResultFile(out, "cliffs", overwrite, LAST_COLUMNS)
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    arguments = model_arguments.read_cliff_arguments(model, words or [], chip)
    scan, found = scan_and_cliffs(model, along, threshold, arguments.chip, arguments.values)
    model_arguments.announce_assumed(arguments.assumed)
    print(model_arguments.note_assumed(cliffs_text(scan, found, threshold), arguments.assumed))
    if file:
        file.write(
            to_plain_arrow(found), model=scan.model.name, along=scan.name, inputs=str(scan.query)
        )
        print(f"Wrote {file.path}")
