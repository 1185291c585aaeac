"""The commands that fit models and export results: `calibrate`, `score`, `export` and `report`."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Chip, Json, ModelName, Overwrite, Threads

commands = typer.Typer()

_Timings = Annotated[
    str,
    typer.Option(
        metavar="FILE",
        help="Read the measurements from this table, which has the model's inputs and a column of "
        "times.",
    ),
]
_TimeColumn = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        show_default=False,
        help="Take the measured times from this column, whose name must end in _s, _ms, _us or "
        "_ns (default: time_us).",
    ),
]
_Dataset = Annotated[
    str,
    typer.Argument(metavar="DIR", help="The folder or Parquet file that `sweep` or `best` wrote."),
]


@commands.command()
def calibrate(
    model: ModelName,
    timings: _Timings,
    out: Annotated[
        str,
        typer.Option(
            "--out", "-o", metavar="CHIP.yaml", help="Write the fitted chip to this file."
        ),
    ],
    chip: Chip = None,
    time_column: _TimeColumn = "time_us",
    correction: Annotated[
        bool,
        typer.Option(
            show_default=False,
            help="Choose whether a model that supports it also learns a correction to its formula "
            "(default: it does).",
        ),
    ] = True,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit the constants of a chip to measured times.

    The fit starts from --chip. It is cross-validated on problems that it has not seen.

    \b
    Example:
      tilewright calibrate gpu_matmul --timings timings.csv -o mine.yaml
    """
    calibration = tw.calibrate(
        model,
        timings,
        out,
        chip=chip,
        time_column=time_column,
        correction=correction,
        threads=threads,
        overwrite=overwrite,
    )
    print(calibration)


@commands.command()
def score(
    model: ModelName,
    timings: _Timings,
    chip: Chip = None,
    time_column: _TimeColumn = "time_us",
    as_json: Json = False,
) -> None:
    """Score the tilings that a model picks against measured times.

    The score of the best single tiling, used for every problem, is given for comparison.

    \b
    Example:
      tilewright score gpu_matmul --timings timings.csv --chip mine.yaml
    """
    result = tw.score(model, timings, chip=chip, time_column=time_column)
    print(result.to_json() if as_json else result)


@commands.command()
def export(
    dataset: _Dataset,
    to: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="Write this format: kernel-tuner, t4, optuna, csv or parquet."
        ),
    ],
    out: Annotated[
        str,
        typer.Option(
            "--out",
            "-o",
            metavar="OUT",
            help="Write to this folder, or to this file if the export needs only one.",
        ),
    ],
    top: Annotated[
        int | None,
        typer.Option(
            metavar="K",
            help="Export only this many of each problem's best rows (default: all, or 100 for "
            "optuna).",
        ),
    ] = None,
    illegal: Annotated[
        bool,
        typer.Option(
            "--illegal", help="Also export the rows that break a rule (default: leave them out)."
        ),
    ] = False,
    test_share: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION",
            help="Put about this fraction of the problems in a test split, and the rest in a "
            "training split (default: do not split).",
        ),
    ] = None,
    seed: Annotated[
        int,
        typer.Option(
            metavar="N",
            show_default=False,
            help="Choose the problems of the test split with this seed (default: 0).",
        ),
    ] = 0,
    time_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Export the measured times in this column of the dataset (default: export the "
            "predicted cost).",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Convert a dataset into the format of an autotuner.

    Each row and each problem gets an id that depends only on its inputs.

    \b
    Example:
      tilewright export out/tilings --to kernel-tuner -o out/cache
    """
    result = tw.tuners.export(
        dataset,
        to,
        out,
        top=top,
        illegal=illegal,
        test_share=test_share,
        seed=seed,
        time_column=time_column,
        overwrite=overwrite,
    )
    print(result)


@commands.command()
def report(
    dataset: Annotated[
        str,
        typer.Argument(
            metavar="DIR",
            help="The folder or Parquet file that `sweep`, `best` or `network` wrote.",
        ),
    ],
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="FILE.html", help="Write the page to this file.")
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE",
            help="Plot only the rows that have these values (default: every problem).",
        ),
    ] = None,
    x: Annotated[
        str | None,
        typer.Option(
            "--x",
            metavar="NAME",
            help="Plot this column on the horizontal axis (default: a tiling field, or the axis "
            "that varies most).",
        ),
    ] = None,
    y: Annotated[
        str | None,
        typer.Option(
            "--y",
            metavar="NAME",
            help="Plot this column on the vertical axis (default: a second column, chosen as for "
            "--x).",
        ),
    ] = None,
    timings: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Compare the predictions with this table, which has the model's inputs and a "
            "column of measured times (default: read no table).",
        ),
    ] = None,
    chip: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Take the timings as measured on this chip, and leave out those that name "
            "another (default: the dataset's chip).",
        ),
    ] = None,
    time_column: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Take the measured times from this column of --timings, or else of the dataset "
            "(default: time_us, or the dataset's measured_us).",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Plot a dataset as a single web page that works offline.

    The page has the best tilings and the cost maps of every problem. With --timings, it also sets
    the predictions beside measured times, and lists the worst misses. For the table of `network`,
    the page has each step's time by operation, a roofline, and throughput against batch size.

    \b
    Examples:
      tilewright report out/softmax -o softmax.html --x q --y k
      tilewright report out/tilings -o tilings.html --timings timings.csv
    """
    from tilewright.cli.settings import read_settings

    where = read_settings(words or [], str.strip)
    path = tw.report(
        dataset,
        out,
        x=x,
        y=y,
        where=where,
        timings=timings,
        chip=chip,
        time_column=time_column,
        overwrite=overwrite,
    )
    print(f"Wrote {path}")
