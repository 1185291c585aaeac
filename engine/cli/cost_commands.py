"""The commands that run a cost model: `sweep`, `best`, `explain` and `design`."""

import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import tilewright as tw
from tilewright.cli.options import (
    Cases,
    Chip,
    Fix,
    FunctionName,
    Json,
    ModelName,
    Overwrite,
    Scheduler,
    Threads,
    stated,
)

commands = typer.Typer()

_EXIT_INTERRUPTED = 130
_DESIGN_REPORT_START = "# Matmul design"
"""`--overwrite` replaces only a file that starts with this, as a design report does."""

_Out = Annotated[
    str | None,
    typer.Option(
        "--out",
        "-o",
        metavar="OUT",
        help="Write the rows to this folder, object-store URI, .parquet file or .csv file "
        "(default: print the first 1,000 rows).",
    ),
]
_Columns = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="Keep only these output columns (default: keep them all)."),
]
_Resume = Annotated[
    bool,
    typer.Option(
        "--resume",
        help="Finish an interrupted sweep, keeping the parts that it wrote (default: start anew).",
    ),
]
_DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Only count the rows and estimate their size (default: run the sweep)."
    ),
]
_Top = Annotated[
    int | None,
    typer.Option(
        metavar="K",
        help="Keep this many tilings of each problem (default: 1, or the whole front with "
        "--pareto).",
    ),
]
_Pareto = Annotated[
    bool,
    typer.Option(
        "--pareto",
        help="Keep the tilings that no other beats on both time and buffer use (default: rank by "
        "time).",
    ),
]
_Device = Annotated[
    str,
    typer.Option(
        metavar="cpu|cuda",
        show_default=False,
        help="Run the search on the CPU or on an NVIDIA GPU; the result is the same "
        "(default: cpu).",
    ),
]
_Assume = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONDITION",
        help='Constrain the named sizes, as in "N % 16 == 0" or "M in 2..512". Repeat the option '
        "to add more (default: every size is at least 1).",
    ),
]
_Emit = Annotated[
    str | None,
    typer.Option(
        metavar="c",
        help="Print a C function that computes a broadcast's cycles from its named sizes "
        "(default: print an explanation).",
    ),
]


def _exit_interrupted(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(_EXIT_INTERRUPTED) from None


@commands.command()
def sweep(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SPEC.yaml|MODEL",
            help="A spec file that describes a space of configurations or, with --cases, the name "
            "of a model.",
        ),
    ],
    cases: Cases = None,
    out: _Out = None,
    chip: Chip = None,
    columns: _Columns = None,
    threads: Threads = None,
    resume: _Resume = False,
    overwrite: Overwrite = False,
    dry_run: _DryRun = False,
    scheduler: Scheduler = None,
) -> None:
    """Predict the cost of every configuration in a spec or a table.

    `tilewright models MODEL` lists the columns that a model reads and writes. To cost one
    configuration from NAME=VALUE words, use `tilewright explain`.

    \b
    Examples:
      tilewright sweep examples/softmax.yaml -o out/softmax
      tilewright sweep broadcast --cases examples/networks.csv
    """
    from tilewright.cli import sweep_text

    if out is None and not (dry_run or resume or overwrite or scheduler):
        print(sweep_text.preview_text(source, cases, chip, columns, threads))
        return
    try:
        summary = tw.sweep(
            source,
            out,
            cases=cases,
            chip=chip,
            columns=columns,
            threads=threads,
            resume=resume,
            overwrite=overwrite,
            dry_run=dry_run,
            scheduler=scheduler,
        )
    except KeyboardInterrupt:
        has_parts = out is not None and not dry_run and ("://" in out or Path(out).is_dir())
        _exit_interrupted(
            "Interrupted. Finish the sweep with --resume." if has_parts else "Interrupted."
        )
    print(sweep_text.dry_run_text(summary) if dry_run else sweep_text.summary_text(summary))


@commands.command()
def best(
    source: Annotated[
        str,
        typer.Argument(
            metavar="MODEL|SPEC.yaml",
            help="The name of a model, or a spec file that describes the problems.",
        ),
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE",
            help="The inputs of one problem, and any hardware parameters to override. A tiling "
            "field is held fixed, as with --fix.",
        ),
    ] = None,
    cases: Cases = None,
    top: _Top = None,
    pareto: _Pareto = False,
    fix: Fix = None,
    out: _Out = None,
    chip: Chip = None,
    columns: _Columns = None,
    device: _Device = "cpu",
    threads: Threads = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Find the fastest legal tilings of one problem or of many.

    Describe one problem with NAME=VALUE words, or many with --cases or a spec. If the words leave
    out `dtype` or `out_bytes`, a usual value is assumed and printed.

    \b
    Examples:
      tilewright best matmul m=512 n=4096 k=4096
      tilewright best matmul --cases examples/llm_matmul.csv --top 5
    """
    from tilewright.cli import model_arguments, ranking_text
    from tilewright.cost.search.api import SearchOptions, search

    options = SearchOptions(
        top=top, pareto=pareto, device=device, threads=threads, scheduler=scheduler
    )
    arguments = model_arguments.read_search_arguments(source, words or [], cases, chip, fix or [])
    try:
        result = search(
            arguments.source,
            arguments.cases,
            options,
            fix=arguments.fixed,
            chip=arguments.chip,
            columns=columns,
            out=out,
            overwrite=overwrite,
        )
        model_arguments.announce_assumed(arguments.assumed)
        ranking_text.warn_of_cautions(result)
        text = ranking_text.result_text(result)
    except KeyboardInterrupt:
        _exit_interrupted("Interrupted.")
    print(model_arguments.note_assumed(text, arguments.assumed))


@commands.command()
def explain(
    model: ModelName,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE",
            help="The model's inputs, and any hardware parameters to override.",
        ),
    ] = None,
    chip: Chip = None,
    assume: _Assume = None,
    as_json: Json = False,
    emit: _Emit = None,
    name: FunctionName = None,
) -> None:
    """Explain why one configuration costs what it does.

    In a shape of the broadcast model, a size may be a name. The answer is then a tree of conditions
    that gives the cost at every size.

    \b
    Examples:
      tilewright explain softmax batch=1 q=100 k=1000 dtype=bf16
      tilewright explain broadcast dtype=float16 'src=[M,1]' 'dst=[M,N]'
    """
    from tilewright.cli import model_arguments
    from tilewright.cost.explain.api import build_tree
    from tilewright.cost.explain.query import read_query
    from tilewright.datasets.errors import quote

    if emit is not None and emit.lower() != "c":
        raise tw.InputError(f"--emit is {quote(emit)}, but the only language that it takes is c")
    if emit is not None and as_json:
        raise tw.InputError("--emit prints C and --json prints JSON; choose one")
    if name is not None and emit is None:
        raise tw.InputError("--name names the function that --emit prints; add --emit c")
    arguments = model_arguments.read_explain_arguments(model, words or [], chip)
    if emit:
        query = read_query(arguments.model, arguments.chip, arguments.values)
        print(build_tree(query, assume or []).to_c(**stated(name=name)), end="")
        return

    result = tw.explain(model, chip=arguments.chip, assume=assume, **arguments.values)
    model_arguments.announce_assumed(arguments.assumed)
    print(
        result.to_json()
        if as_json
        else model_arguments.note_assumed(str(result), arguments.assumed)
    )


@commands.command()
def design(
    model: Annotated[
        str,
        typer.Argument(
            metavar="matmul", help="The kind of kernel to design. Only matmul is supported."
        ),
    ],
    request: Annotated[
        str,
        typer.Argument(
            metavar="REQUEST.yaml",
            help="A file that says what the matmul must compute, and for which sizes.",
        ),
    ],
    chip: Chip = None,
    library: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Read what your checkout of the Blaze kernel library supports from this file "
            "(default: the bundled description).",
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE.md",
            help="Write the report to this file (default: print it).",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a design report for an Ascend matmul kernel.

    The report is in Markdown. It says how the kernel can be built, and gives its tilings, its
    buffer budgets and the sizes that each tiling covers.

    \b
    Example:
      tilewright design matmul examples/designs/custom.yaml -o design.md
    """
    from tilewright.datasets.single_file import TextFile

    file = None if out is None else TextFile(out, _DESIGN_REPORT_START, overwrite)
    report = tw.design(model, request, chip=chip, library=library)
    if file is None:
        print(report, end="")
        return
    file.write(report.markdown)
    print(f"Wrote {file.path}: {report.route or 'open questions, and no route'}")
