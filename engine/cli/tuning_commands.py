"""The commands for measured times, tuners and reports. Each imports what it needs when it runs."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Chip, Json, Overwrite, Threads

commands = typer.Typer()
_Model = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
_Timings = Annotated[str, typer.Option(metavar="FILE", help="Its inputs, and measured times.")]
_TimeColumn = Annotated[str, typer.Option(metavar="NAME", help="Ending in _s, _ms, _us or _ns.")]
_Dataset = Annotated[str, typer.Argument(metavar="DIR", help="What `sweep` or `best` wrote.")]
_Measured = Annotated[
    str | None, typer.Option(metavar="NAME", help="A column of measured times in the dataset.")
]


@commands.command()
def calibrate(
    model: _Model,
    timings: _Timings,
    out: Annotated[str, typer.Option("--out", "-o", metavar="CHIP.yaml", help="The new chip.")],
    chip: Chip = None,
    time_column: _TimeColumn = "time_us",
    correction: Annotated[bool, typer.Option(help="Allow a learned correction.")] = True,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a chip's constants to measured times, and cross-validate them by problem."""
    fitted = tw.calibrate(
        model,
        timings,
        out,
        chip=chip,
        time_column=time_column,
        correction=correction,
        threads=threads,
        overwrite=overwrite,
    )
    print(fitted)


@commands.command()
def score(
    model: _Model,
    timings: _Timings,
    chip: Chip = None,
    time_column: _TimeColumn = "time_us",
    as_json: Json = False,
) -> None:
    """Say how good a model's picks are on measured times, beside the best fixed tiling."""
    found = tw.score(model, timings, chip=chip, time_column=time_column)
    print(found.to_json() if as_json else found)


@commands.command()
def export(
    dataset: _Dataset,
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="kernel-tuner, t4, optuna, csv or parquet.")
    ],
    out: Annotated[str, typer.Option("--out", "-o", metavar="OUT", help="A folder, or one file.")],
    top: Annotated[int | None, typer.Option(metavar="K", help="Only each problem's best.")] = None,
    illegal: Annotated[bool, typer.Option("--illegal", help="Keep illegal rows too.")] = False,
    test_share: Annotated[
        float | None, typer.Option(metavar="0.2", help="Split the problems into train and test.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of that split.")] = 0,
    time_column: _Measured = None,
    overwrite: Overwrite = False,
) -> None:
    """Hand a dataset to a tuner, with stable ids for its rows and problems."""
    print(
        tw.tuners.export(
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
    )


@commands.command()
def report(
    dataset: _Dataset,
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="FILE.html", help="The page to write.")
    ],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="The slice to draw.")
    ] = None,
    x: Annotated[str | None, typer.Option("--x", metavar="NAME", help="The column across.")] = None,
    y: Annotated[
        str | None, typer.Option("--y", metavar="NAME", help="The column upwards.")
    ] = None,
    time_column: _Measured = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a dataset as one web page that works offline."""
    from tilewright.cli.settings import read_settings

    where = read_settings(settings or [], str.strip)
    path = tw.report(
        dataset, out, x=x, y=y, where=where, time_column=time_column, overwrite=overwrite
    )
    print(f"Wrote {path}")
