"""The commands of the golden side. Each imports what it needs when it runs."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Cases, Json, Overwrite, Threads, stated

commands = typer.Typer()
_Folder = Annotated[str, typer.Option("--out", "-o", metavar="DIR", help="The folder to write.")]


@commands.command()
def golden(
    program: Annotated[
        str, typer.Argument(metavar="CASE|PROGRAM", help="A case folder, .yaml, .py or .ttir file.")
    ],
    out: _Folder,
    seed: Annotated[int | None, typer.Option(help="Make the inputs from this seed.")] = None,
    profile: Annotated[
        str | None,
        typer.Option(help="normal, positive, small, offset, integer, boundary or nonfinite."),
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="FILE.npz", help="Your own.")] = None,
    cases: Cases = None,
    rule: Annotated[str | None, typer.Option(help="For sums: drift, sqrt or rigorous.")] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a program's inputs, outputs, tolerances, device bytes and manifest.

    With --cases, make one case for each row of sizes, and a Parquet index.
    """
    from tilewright.cli import goldens

    options = stated(args=inputs, seed=seed, profile=profile, rule=rule, threads=threads)
    print(goldens.golden(tw.golden.load(program), out, cases, options, overwrite))


@commands.command()
def compare(
    golden: Annotated[str, typer.Argument(metavar="GOLDEN_DIR", help="What `golden` wrote.")],
    dump: Annotated[str, typer.Argument(metavar="DUMP", help="An .npz, .npy, .bin or folder.")],
    exact: Annotated[bool, typer.Option("--exact", help="Require equality.")] = False,
    rtol: Annotated[float | None, typer.Option(help="A fixed relative tolerance.")] = None,
    atol: Annotated[float | None, typer.Option(help="A fixed absolute tolerance.")] = None,
    finite: Annotated[bool, typer.Option("--finite", help="Refuse any NaN or Inf.")] = False,
    as_json: Json = False,
    plot: Annotated[str | None, typer.Option(metavar="FILE.png", help="Draw the errors.")] = None,
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", metavar="FILE.parquet", help="For many cases: a row each."),
    ] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Judge a device's output, and say where and why it differs. Exits with 1 on a mismatch."""
    from tilewright.cli import goldens
    from tilewright.comparing.rules import Rule
    from tilewright.datasets.text import user_path
    from tilewright.golden.batches import INDEX

    rule, is_many = Rule(exact, rtol, atol, finite), (user_path(golden) / INDEX).is_file()
    if plot if is_many else out:
        raise tw.InputError("--plot is for one case, and -o for a folder of cases")
    if is_many:
        options = {"out": out, "threads": threads, "overwrite": overwrite}
        text, status = goldens.compare_cases(golden, dump, rule, as_json, options)
    else:
        text, status = goldens.compare(golden, dump, rule, as_json, plot, overwrite)
    print(text)
    raise typer.Exit(status)
