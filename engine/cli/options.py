"""Declares the arguments and options that several commands share."""

from typing import Annotated, Any

import typer

ModelName = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="The name of a model. `tilewright models` lists them."),
]
Chip = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="Use this bundled chip or chip file (default: the model's own, unless a spec or "
        "a contract names one).",
    ),
]
Cases = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Read one case from each row of this CSV, Parquet, Arrow or JSON Lines file, or from "
        "a profiler's or a tuner's file (default: read no table).",
    ),
]
RowsFile = Annotated[
    str | None,
    typer.Option(
        "--out",
        "-o",
        metavar="FILE",
        help="Write the rows to this .parquet or .csv file (default: only print a summary).",
    ),
]
Threads = Annotated[
    int | None,
    typer.Option(metavar="N", help="Run on this many threads (default: one for each core)."),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite", help="Replace output that tilewright wrote earlier (default: refuse to)."
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Run on the workers of this Dask scheduler (default: run on this machine).",
    ),
]
Fix = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="Fix one tiling input, such as tile_m=128, instead of searching it. Repeat the "
        "option to fix several (default: search them all).",
    ),
]
FunctionName = Annotated[
    str | None,
    typer.Option(
        "--name",
        metavar="NAME",
        help="Give this name to what --emit defines (default: cycles for `explain`, and "
        "pick_tiling or CONFIGS for `dispatch`).",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON (default: as text).")]


def stated(**options: Any) -> dict[str, Any]:
    """Return only the options that the user set, so that a callee's own defaults apply."""
    return {
        name: value for name, value in options.items() if value is not None and value is not False
    }
