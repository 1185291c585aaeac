"""The commands of the golden side. Each imports what it needs when it runs."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Cases, Json, Overwrite, Scheduler, Threads, stated
from tilewright.cli.program_options import (
    Entry,
    Grid,
    MaxPasses,
    OutFolder,
    ProgramPath,
    Sizes,
    read_grid,
    read_sizes,
)

commands = typer.Typer()


@commands.command()
def golden(
    program: ProgramPath,
    out: OutFolder,
    sizes: Sizes = None,
    seed: Annotated[int | None, typer.Option(help="Make the inputs from this seed.")] = None,
    profile: Annotated[
        str | None,
        typer.Option(help="normal, positive, small, offset, integer, boundary or nonfinite."),
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="FILE.npz", help="Your own.")] = None,
    cases: Cases = None,
    rule: Annotated[str | None, typer.Option(help="For sums: drift, sqrt or rigorous.")] = None,
    entry: Entry = None,
    grid: Grid = None,
    dot: Annotated[str | None, typer.Option(help="fast, or hopper for an H100's bits.")] = None,
    num_warps: Annotated[int | None, typer.Option(help="For FP8 under --dot hopper.")] = None,
    max_passes: MaxPasses = None,
    intermediates: Annotated[
        bool, typer.Option("--intermediates", help="Keep every intermediate value.")
    ] = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Write a program's inputs, outputs, tolerances, device bytes and manifest.

    With --cases, make one case for each row of sizes, and a Parquet index.
    """
    from tilewright.cli import goldens

    options = stated(args=inputs, seed=seed, profile=profile, rule=rule, threads=threads)
    options |= stated(intermediates=intermediates, dot=dot, num_warps=num_warps)
    options |= stated(grid=read_grid(grid), max_passes=max_passes)
    loaded = tw.golden.load(program, **stated(entry=entry, sizes=read_sizes(sizes) or None))
    if cases is not None:
        print(goldens.golden_cases(loaded, cases, options, out, overwrite, scheduler))
    elif scheduler is not None:
        raise tw.InputError("--scheduler shares out the rows of --cases; one case runs here")
    else:
        print(goldens.golden(loaded, out, options, overwrite))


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
    from tilewright.cases.index import INDEX
    from tilewright.cli import goldens
    from tilewright.datasets.text import user_path
    from tilewright.golden.comparison.rules import Rule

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
