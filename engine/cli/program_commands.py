"""The commands that check, cost, generate and reduce programs."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Cases, Chip, Json, Overwrite, Scheduler, Threads, stated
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
def check(
    program: ProgramPath, sizes: Sizes = None, entry: Entry = None, as_json: Json = False
) -> None:
    """List the rules that a program breaks, by line. Exits with 1 if there is an error."""
    found = tw.golden.load(program, **stated(entry=entry, sizes=read_sizes(sizes) or None)).check()
    print(found.to_json() if as_json else found)
    raise typer.Exit(int(not found))


@commands.command()
def cost(
    program: ProgramPath,
    sizes: Sizes = None,
    entry: Entry = None,
    cases: Cases = None,
    grid: Grid = None,
    max_passes: MaxPasses = None,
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
    launch = stated(grid=read_grid(grid), max_passes=max_passes)
    options |= {"out": out, "overwrite": overwrite, "launch": launch}
    print(programs.cost(program, read_sizes(sizes), stated(entry=entry), options))


@commands.command()
def generate(
    out: OutFolder,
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
    program: ProgramPath,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="It must fail.")],
    out: OutFolder,
    entry: Entry = None,
    timeout: Annotated[float, typer.Option(help="Seconds for each run of the command.")] = 600,
    overwrite: Overwrite = False,
) -> None:
    """Shrink a PyPTO program while a command still fails on it with the same exit status.

    Each candidate is a case folder with its golden. Its path replaces {} in the command, or else
    is added as the last argument.
    """
    from tilewright.cli import programs

    print(programs.reduce(program, out, command, timeout, stated(entry=entry), overwrite))
