"""The `golden` and `compare` commands.

Each imports what it needs only when it runs, so that `--help` stays fast.
"""

from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli.options import Json, Overwrite, Scheduler, Threads, stated
from tilewright.cli.program_options import (
    Dot,
    Entry,
    Grid,
    Ignore,
    MaxPasses,
    OutFolder,
    ProgramPath,
    Sizes,
    read_grid,
    read_sizes,
)

commands = typer.Typer()

_Seed = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Generate the inputs from this seed, except those in --inputs (default: use the case "
        "folder's inputs.npz; without one, or with --cases, use the seed 0).",
    ),
]
_Profile = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Draw generated inputs from this distribution (default: normal). The others are "
        "positive, small (close to 0), offset (close to 100), integer, boundary (with extreme "
        "values and rounding ties) and nonfinite (with NaN and Inf).",
    ),
]
_Inputs = Annotated[
    str | None,
    typer.Option(metavar="FILE.npz", help="Read the input arrays from this .npz file."),
]
_SizeTable = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="Write one golden for each row of this table of sizes (CSV, Parquet, Arrow or JSON "
        "lines), with an index.parquet that lists them.",
    ),
]
_SumRule = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Bound the rounding error of sums by this rule (default: drift, unless a matmul "
        "contract names another). From tightest to loosest, sqrt assumes independent errors, "
        "drift lets errors share a sign, and rigorous holds for any order of summation.",
    ),
]
_NumWarps = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Assume that a Triton kernel runs with this many warps, which affects only FP8 "
        "products under --dot hopper (default: the number in case.json, or else 4).",
    ),
]
_Intermediates = Annotated[
    bool,
    typer.Option(
        "--intermediates",
        help="Also store every intermediate value of a PyPTO program, so that `compare` can name "
        "the first operation that goes wrong.",
    ),
]


@commands.command()
def golden(
    program: ProgramPath,
    out: OutFolder,
    sizes: Sizes = None,
    seed: _Seed = None,
    profile: _Profile = None,
    inputs: _Inputs = None,
    cases: _SizeTable = None,
    rule: _SumRule = None,
    entry: Entry = None,
    grid: Grid = None,
    dot: Dot = None,
    num_warps: _NumWarps = None,
    max_passes: MaxPasses = None,
    ignore: Ignore = None,
    intermediates: _Intermediates = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Compute the outputs that a program must produce.

    The result is a golden: a folder with the inputs, the expected outputs and a tolerance for each
    element. Each tensor is stored both as a NumPy array and as the raw bytes that a device reads.
    Run your kernel on those inputs, and check its output with `tilewright compare`.

    For example: tilewright golden matmul.yaml --seed 1 -o out/golden
    """
    from tilewright.cli import goldens

    if scheduler is not None and cases is None:
        raise tw.InputError("--scheduler distributes the rows of --cases, so it needs --cases")
    options = stated(
        args=inputs,
        seed=seed,
        profile=profile,
        rule=rule,
        threads=threads,
        intermediates=intermediates,
        dot=dot,
        num_warps=num_warps,
        grid=read_grid(grid),
        max_passes=max_passes,
        ignore=ignore,
    )
    loaded = tw.golden.load(program, **stated(entry=entry, sizes=read_sizes(sizes) or None))

    if cases is None:
        goldens.check_golden_folder(out, overwrite)
        has_inputs = inputs is not None or loaded.inputs_path is not None
        result = loaded.golden(**goldens.with_seed(options, has_inputs))
        result.save(out, overwrite)
        goldens.print_golden(result, out)
    else:
        options = goldens.with_seed(options, has_inputs=inputs is not None)
        index = tw.golden.write_cases(
            loaded, cases, out, overwrite=overwrite, scheduler=scheduler, **options
        )
        print(goldens.cases_text(len(index), out))


_GoldenFolder = Annotated[
    str,
    typer.Argument(
        metavar="GOLDEN_DIR",
        help="A folder that `tilewright golden` or `tilewright generate` wrote.",
    ),
]
_Dump = Annotated[
    str,
    typer.Argument(
        metavar="DUMP",
        help="The device's output: an .npz, .npy or raw .bin file, or a folder of such files named "
        "after the outputs. For a folder of cases, give a folder of dumps named after the cases.",
    ),
]
_Exact = Annotated[
    bool, typer.Option("--exact", help="Require every element to equal its golden value.")
]
_Rtol = Annotated[
    float | None,
    typer.Option(
        metavar="R",
        help="Replace the golden's tolerance by this fixed relative one, so that an element passes "
        "if |dump - golden| <= atol + rtol * |golden| (default: 0, if --atol is given).",
    ),
]
_Atol = Annotated[
    float | None,
    typer.Option(
        metavar="A",
        help="Replace the golden's tolerance by this fixed absolute one, which adds to --rtol "
        "(default: 0, if --rtol is given).",
    ),
]
_Finite = Annotated[
    bool,
    typer.Option("--finite", help="Fail every NaN and Inf, even where the golden has the same."),
]
_Plot = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.png",
        help="Draw a heat map of a single case's errors in this file. It needs the plot extra.",
    ),
]
_VerdictFile = Annotated[
    str | None,
    typer.Option(
        "--out",
        "-o",
        metavar="FILE.parquet",
        help="Store the verdicts on a folder of cases in this file, with one row for each case.",
    ),
]


@commands.command()
def compare(
    golden: _GoldenFolder,
    dump: _Dump,
    exact: _Exact = False,
    rtol: _Rtol = None,
    atol: _Atol = None,
    finite: _Finite = False,
    as_json: Json = False,
    plot: _Plot = None,
    out: _VerdictFile = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Check a device's output against a golden.

    By default, each element must be within the tolerance that the golden stores for it. After a
    mismatch, the report says where the failing elements lie and what is likely to have caused them.

    The exit status is 0 for a pass, 1 for a mismatch or if no element could be judged, and 2 if a
    dump is missing or has the wrong size or dtype.

    For example: tilewright compare out/golden device/out.bin
    """
    from tilewright.cli import goldens
    from tilewright.golden.comparison.plot import compare_and_plot
    from tilewright.golden.comparison.rules import ComparisonRule

    criteria = stated(exact=exact, rtol=rtol, atol=atol, finite=finite)
    if goldens.is_folder_of_cases(golden):
        if plot is not None:
            raise tw.InputError(f"--plot draws a single case, but {golden} is a folder of cases")
        verdicts = tw.golden.compare_cases(
            golden, dump, threads=threads, out=out, overwrite=overwrite, **criteria
        )
        print(goldens.verdicts_json(verdicts) if as_json else goldens.verdicts_text(verdicts))
        raise typer.Exit(goldens.exit_status(verdicts["verdict"]))

    if out is not None:
        raise tw.InputError(f"-o stores the verdicts on a folder of cases, and {golden} is not one")
    if plot is None:
        comparison = tw.golden.compare(golden, dump, **criteria)
    else:
        comparison = compare_and_plot(golden, dump, ComparisonRule(**criteria), plot, overwrite)
    print(comparison.to_json() if as_json else comparison)
    raise typer.Exit(goldens.exit_status([comparison.verdict]))
