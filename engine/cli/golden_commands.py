"""The commands of the golden side. Each imports what it needs when it runs."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Cases, Chip, Json, Overwrite, Scheduler, Threads, stated

commands = typer.Typer()
_Folder = Annotated[str, typer.Option("--out", "-o", metavar="DIR", help="The folder to write.")]
_Program = Annotated[
    str,
    typer.Argument(metavar="CASE|PROGRAM", help="A case folder, or a .yaml, .py or .ttir file."),
]
_Sizes = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME=VALUE]...", help="Sizes, scalars, or shapes as in x=fp16[32,64]."
    ),
]
_Entry = Annotated[str | None, typer.Option(metavar="NAME", help="The function to run.")]
_Grid = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="A Triton kernel's programs.")]
_Passes = Annotated[int | None, typer.Option(help="Of a Triton program's loops; 250,000.")]


def _read_grid(text: str | None) -> list[int] | None:
    from tilewright.core.literals import parse_shape

    return None if text is None else parse_shape(text if text.lstrip()[:1] in "([" else f"[{text}]")


def _read_sizes(words: list[str] | None) -> dict[str, str]:
    from tilewright.cli.settings import read_settings

    return read_settings(words or [], str.strip)


@commands.command()
def golden(
    program: _Program,
    out: _Folder,
    sizes: _Sizes = None,
    seed: Annotated[int | None, typer.Option(help="Make the inputs from this seed.")] = None,
    profile: Annotated[
        str | None,
        typer.Option(help="normal, positive, small, offset, integer, boundary or nonfinite."),
    ] = None,
    inputs: Annotated[str | None, typer.Option(metavar="FILE.npz", help="Your own.")] = None,
    cases: Cases = None,
    rule: Annotated[str | None, typer.Option(help="For sums: drift, sqrt or rigorous.")] = None,
    entry: _Entry = None,
    grid: _Grid = None,
    dot: Annotated[str | None, typer.Option(help="fast, or hopper for an H100's bits.")] = None,
    num_warps: Annotated[int | None, typer.Option(help="For FP8 under --dot hopper.")] = None,
    max_passes: _Passes = None,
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
    options |= stated(grid=_read_grid(grid), max_passes=max_passes)
    loaded = tw.golden.load(program, **stated(entry=entry, sizes=_read_sizes(sizes) or None))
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


@commands.command()
def check(
    program: _Program, sizes: _Sizes = None, entry: _Entry = None, as_json: Json = False
) -> None:
    """List the rules that a program breaks, by line. Exits with 1 if there is an error."""
    found = tw.golden.load(program, **stated(entry=entry, sizes=_read_sizes(sizes) or None)).check()
    print(found.to_json() if as_json else found)
    raise typer.Exit(int(not found))


@commands.command()
def cost(
    program: _Program,
    sizes: _Sizes = None,
    entry: _Entry = None,
    cases: Cases = None,
    grid: _Grid = None,
    max_passes: _Passes = None,
    chip: Chip = None,
    cores: Annotated[int, typer.Option(help="How many share the memory's bandwidth.")] = 1,
    as_json: Json = False,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE.parquet", help="Store a sweep.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict a PyPTO program's cycles and buffer use, or count what a Triton kernel does.

    A size with several values is swept: N=16,32,64 or N=16..256:16 or N=16..256*2.
    """
    from tilewright.cli import programs

    options: dict[str, object] = {"cases": cases, "chip": chip, "cores": cores, "as_json": as_json}
    launch = stated(grid=_read_grid(grid), max_passes=max_passes)
    options |= {"out": out, "overwrite": overwrite, "launch": launch}
    print(programs.cost(program, _read_sizes(sizes), stated(entry=entry), options))


@commands.command()
def generate(
    out: _Folder,
    count: Annotated[int, typer.Option("-n", "--count", help="How many programs.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same bytes.")] = 0,
    form: Annotated[str, typer.Option(help="today or classic.")] = "today",
    dtype: Annotated[str | None, typer.Option(help="FP32, FP16 or BF16; by default a mix.")] = None,
    ops: Annotated[int | None, typer.Option(help="In each program; by default 3 to 10.")] = None,
    pattern: Annotated[
        str | None,
        typer.Option(help="Insert softmax, layernorm, gelu, relu, leaky_relu, elu, or any."),
    ] = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Write valid random PyPTO programs with their inputs and goldens, and a Parquet index."""
    from tilewright.cli import programs

    wanted = {"dtype": dtype, "form": form, "pattern": pattern, "num_ops": ops}
    print(programs.generate(out, count, seed, wanted, overwrite, threads, scheduler))


@commands.command()
def reduce(
    program: _Program,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="It must fail.")],
    out: _Folder,
    entry: _Entry = None,
    timeout: Annotated[float, typer.Option(help="Seconds for each run of the command.")] = 600,
    overwrite: Overwrite = False,
) -> None:
    """Shrink a PyPTO program while a command still fails on it with the same exit status.

    Each candidate is a case folder with its golden. Its path replaces {} in the command, or else
    is added as the last argument.
    """
    from tilewright.cli import programs

    print(programs.reduce(program, out, command, timeout, stated(entry=entry), overwrite))
