"""The commands that check, cost, generate and reduce tile programs."""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Json, Overwrite, Scheduler, Threads, stated
from tilewright.cli.program_options import (
    Entry,
    Grid,
    MaxPasses,
    OutFolder,
    Sizes,
    read_grid,
    read_sizes,
)

commands = typer.Typer()

_Source = Annotated[
    str,
    typer.Argument(
        metavar="CASE|PROGRAM",
        help="A PyPTO .py file, a Triton .ttir file, or a case folder that holds one.",
    ),
]


@commands.command()
def check(
    program: _Source, sizes: Sizes = None, entry: Entry = None, as_json: Json = False
) -> None:
    """List the rules that a PyPTO or Triton program breaks, without running it.

    Each diagnostic gives the file and line, its level (error or warning) and the rule's name in
    brackets. The exit status is 1 if there is an error, and 0 if there are only warnings.

    \b
    Example:
      tilewright check examples/pypto/softmax.py
    """
    loaded = tw.golden.load(program, **stated(entry=entry, sizes=read_sizes(sizes) or None))
    diagnostics = loaded.check()
    print(diagnostics.to_json() if as_json else diagnostics)
    raise typer.Exit(1 if diagnostics.errors else 0)


_SizeTable = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Cost a PyPTO program once for each row of this CSV, Parquet, Arrow or JSON lines "
        "table, whose columns are named after the program's sizes (default: no table).",
    ),
]
_ProgramChip = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|FILE",
        help="Cost a PyPTO program on this bundled chip or chip file (default: ascend950).",
    ),
]
_Cores = Annotated[
    int,
    typer.Option(
        metavar="N",
        show_default=False,
        help="Assume that this many cores share the bandwidth of global memory (default: 1).",
    ),
]
_SweepFile = Annotated[
    str | None,
    typer.Option(
        "--out",
        "-o",
        metavar="FILE.parquet",
        help="Write the rows of a sweep to this file (default: print the first 1,000).",
    ),
]


@commands.command()
def cost(
    program: _Source,
    sizes: Sizes = None,
    entry: Entry = None,
    cases: _SizeTable = None,
    grid: Grid = None,
    max_passes: MaxPasses = None,
    chip: _ProgramChip = None,
    cores: _Cores = 1,
    as_json: Json = False,
    out: _SweepFile = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict a PyPTO program's cycles and buffer use, or count a Triton kernel's operations.

    To sweep a size of a PyPTO program, give it several values: a list (N=16,32,64), a range with a
    step (N=16..256:16) or a range with a factor (N=16..256*2). Each combination gives one row.

    \b
    Example:
      tilewright cost examples/pypto/softmax.py BAND=8,16,32
    """
    from tilewright.cli import programs
    from tilewright.core.text_layout import plural

    launch = stated(grid=read_grid(grid), max_passes=max_passes)
    fixed, axes = programs.split_sizes(read_sizes(sizes))
    load_options = stated(entry=entry, sizes=fixed or None)
    if not axes and not cases:
        if out:
            raise tw.InputError(
                "-o stores a sweep, so give a size several values, as in N=16,32, or pass --cases"
            )
        estimate = tw.golden.load(program, **load_options).cost(chip, cores, **launch)
        print(estimate.to_json() if as_json else estimate)
        return

    from tilewright.datasets.result_file import ResultFile

    file = ResultFile(out, "program costs", overwrite) if out else None
    rows = tw.golden.load(program, **load_options).sweep(axes, cases, chip, cores)
    if file:
        file.write(rows.to_arrow(), values="predicted")
        print(f"Wrote {plural(len(rows), 'row')} to {file.path}. {programs.cost_caveat(rows)}")
    else:
        print(rows.write_json() if as_json else programs.sweep_text(rows))


_Count = Annotated[
    int,
    typer.Option(
        "-n",
        "--count",
        metavar="N",
        show_default=False,
        help="Write this many programs, up to 100,000 (default: 1).",
    ),
]
_Seed = Annotated[
    int,
    typer.Option(
        metavar="N",
        show_default=False,
        help="Draw the programs from this seed; the same seed gives the same files (default: 0).",
    ),
]
_Form = Annotated[
    str,
    typer.Option(
        metavar="today|classic",
        show_default=False,
        help="Write each program in today's form, as a @pl.program class, or in the classic form, "
        "as one @pl.function with PyPTO's older operation names (default: today).",
    ),
]
_Dtype = Annotated[
    str | None,
    typer.Option(
        metavar="FP32|FP16|BF16",
        help="Start each program from an input of this dtype (default: a random one).",
    ),
]
_Ops = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Draw this many operations for each program, up to 200 (default: 3 to 10).",
    ),
]
_Pattern = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Also insert softmax, layernorm, gelu, relu, leaky_relu or elu into each program, "
        "or a random one of them with 'any' (default: no pattern).",
    ),
]
_Constructs = Annotated[
    bool,
    typer.Option(
        "--constructs",
        help="Also pass each output through spmd launches, valid shapes, atomic writes, scalars, "
        "gathers or sorts, which leave its values as they are.",
    ),
]


@commands.command()
def generate(
    out: OutFolder,
    count: _Count = 1,
    seed: _Seed = 0,
    form: _Form = "today",
    dtype: _Dtype = None,
    ops: _Ops = None,
    pattern: _Pattern = None,
    constructs: _Constructs = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Write valid random PyPTO programs, to test a compiler or a device.

    Each program gets a case folder with its source, its inputs and its golden output. The file
    index.parquet lists the cases, and the command prints which operations they cover.

    \b
    Example:
      tilewright generate -n 100 --seed 1 -o out/programs
    """
    from tilewright.cli import programs

    index = tw.pypto.generate_cases(
        count,
        out,
        seed=seed,
        form=form,
        dtype=dtype,
        num_ops=ops,
        pattern=pattern,
        constructs=constructs,
        threads=threads,
        overwrite=overwrite,
        scheduler=scheduler,
    )
    print(programs.batch_text(index, out))


_FailingSource = Annotated[
    str,
    typer.Argument(
        metavar="CASE|PROGRAM",
        help="The failing PyPTO program: a case folder, or a .py file, whose inputs are then "
        "drawn from the seed 0.",
    ),
]
_Command = Annotated[
    list[str],
    typer.Argument(
        metavar="-- COMMAND",
        help="The command that tests one case folder. It must fail on the whole program.",
    ),
]
_Timeout = Annotated[
    float,
    typer.Option(
        metavar="SECONDS",
        show_default=False,
        help="Stop each run of the command after this long. A timeout counts as a failure of its "
        "own kind, so a hang can be reduced too (default: 600).",
    ),
]


@commands.command()
def reduce(
    program: _FailingSource,
    command: _Command,
    out: OutFolder,
    entry: Entry = None,
    timeout: _Timeout = 600,
    overwrite: Overwrite = False,
) -> None:
    """Shrink a failing PyPTO program to the few operations that still make it fail.

    Each smaller candidate is written to a temporary case folder with its own golden, and is kept if
    the command fails on it with the same exit status as on the whole program. The folder's path
    replaces {} in the command, or else is added as the last argument. It is also in the environment
    variable TILEWRIGHT_CASE.

    \b
    Example:
      tilewright reduce out/programs/case-00003 -o out/small -- ./run-on-device.sh {}
    """
    from tilewright.cli import programs

    reduction = tw.pypto.reduce(
        program, command, out, entry=entry, timeout=timeout, overwrite=overwrite
    )
    print(programs.reduction_text(reduction, out))
