"""The arguments that several commands share."""

from typing import Annotated, Any

import typer

Chip = Annotated[str | None, typer.Option(metavar="NAME|FILE", help="Replace the default chip.")]
Cases = Annotated[
    str | None, typer.Option(metavar="FILE", help="A CSV, Parquet, Arrow or JSON lines table.")
]
Threads = Annotated[int | None, typer.Option(help="By default, one for each core.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace what tilewright wrote there before.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def stated(**options: Any) -> dict[str, Any]:
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }
