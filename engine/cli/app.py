"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli import golden_commands, program_commands, tuning_commands
from tilewright.cli.options import Cases, Chip, Json, Overwrite, Scheduler, Threads

_COLLECTION_THRESHOLD = 200_000
"""New objects between two garbage collections. At Python's 700, importing takes a tenth longer."""

app = typer.Typer(
    help="What will this tile cost, and what must it output?",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_Spec = Annotated[
    str, typer.Argument(metavar="SPEC.yaml | MODEL", help="A spec, or with --cases a model.")
]
_Out = Annotated[
    str | None,
    typer.Option(
        "--out", "-o", metavar="OUT", help="A folder or its URI, or one .parquet or .csv file."
    ),
]
_Columns = Annotated[str | None, typer.Option(metavar="A,B", help="Keep only these outputs.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tilewright {tw.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def sweep(
    spec: _Spec,
    cases: Cases = None,
    out: _Out = None,
    chip: Chip = None,
    columns: _Columns = None,
    threads: Threads = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted sweep.")] = False,
    overwrite: Overwrite = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the rows and estimate the size.")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """Cost every row of a spec or a table of cases.

    Without -o, print the rows. `tilewright models MODEL` lists a model's columns.
    """
    from tilewright.cli import results

    if out is None and not (dry_run or resume or overwrite or scheduler):
        print(results.preview(spec, cases, chip, columns, threads))
        return
    try:
        summary = tw.sweep(
            spec,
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
        can_resume = out is not None and not dry_run and ("://" in out or Path(out).is_dir())
        print("Interrupted." + can_resume * " Finish the sweep with --resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(results.plan_text(summary) if dry_run else results.summary_text(summary))


@app.command()
def best(
    spec: _Spec,
    cases: Cases = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="How many of each problem; by default one.")
    ] = None,
    pareto: Annotated[
        bool, typer.Option("--pareto", help="Give the front of time against buffer use.")
    ] = False,
    fix: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Pin a tiling field. Repeatable."),
    ] = None,
    out: _Out = None,
    chip: Chip = None,
    columns: _Columns = None,
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="Where to search.")] = "cpu",
    threads: Threads = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> None:
    """Find the best legal tilings of each problem.

    For example: best matmul --cases shapes.csv --top 5. Without -o, print them.
    """
    from tilewright.cli import ranking, settings
    from tilewright.cost.search.api import Question

    question = Question(top, pareto, device, threads, scheduler=scheduler)
    pins = settings.read_settings([word for text in fix or [] for word in text.split(",")])
    try:
        print(ranking.search(spec, cases, question, pins, chip, columns, out, overwrite))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(130) from None


@app.command()
def explain(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")],
    settings: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE...", help="Its inputs, and any hardware to override."),
    ] = None,
    chip: Chip = None,
    assume: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION", help='Such as "N % 16 == 0" or "M in 2..512". Repeatable.'
        ),
    ] = None,
    as_json: Json = False,
    emit: Annotated[
        str | None, typer.Option(metavar="c", help="Print a C function of the symbols.")
    ] = None,
) -> None:
    """Say why one configuration costs what it does.

    For example: explain broadcast dtype=float16 src=[64,1] dst=[64,200]. With names for sizes,
    as in src=[M,1] dst=[M,N], the answer is a tree of conditions.
    """
    from tilewright.cli import explaining

    print(explaining.answer(model, settings or [], chip, assume or [], as_json, emit))


@app.command()
def design(
    model: Annotated[str, typer.Argument(metavar="matmul", help="What to design.")],
    request: Annotated[str, typer.Argument(metavar="REQUEST.yaml", help="A contract and needs.")],
    chip: Chip = None,
    library: Annotated[
        str | None, typer.Option(metavar="FILE", help="What your Blaze checkout covers.")
    ] = None,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE.md", help="Write the report there.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Give the design report of a matmul, in Markdown: route, tilings, budgets and coverage."""
    from tilewright.datasets.single_file import TextFile

    file = TextFile(out, "# Matmul design", overwrite) if out is not None else None
    found = tw.design(model, request, chip=chip, library=library)
    if file:
        file.write(found.markdown)
        print(f"Wrote {file.path}: {found.route or 'open questions, and no route'}")
    else:
        print(found, end="")


@app.command()
def models(
    name: Annotated[str | None, typer.Argument(help="A model to describe.")] = None,
) -> None:
    """List the models, or one model's columns, units and statuses."""
    from tilewright.cli import catalogue

    print(catalogue.model_text(name) if name else catalogue.models_text())


@app.command()
def chips(
    name: Annotated[str | None, typer.Argument(help="A chip or a chip file to describe.")] = None,
    template: Annotated[
        bool,
        typer.Option("--template", help="Print a file to edit: the named chip's, or a blank one."),
    ] = False,
) -> None:
    """List the chips, or one chip's constants, units and sources."""
    from tilewright.cli import catalogue

    if template:
        print(catalogue.chip_file(name), end="")
    else:
        print(catalogue.chip_text(name) if name else catalogue.chips_text())


@app.command()
def info(
    path: Annotated[str, typer.Argument(metavar="DIR", help="A folder, URI or Parquet file.")],
) -> None:
    """Say what a dataset holds, and whether it is complete."""
    from tilewright.cli import dataset

    print(dataset.dataset_text(path))


app.add_typer(tuning_commands.commands)
app.add_typer(golden_commands.commands)
app.add_typer(program_commands.commands)


class _WithoutPandas:
    """pyarrow imports pandas, if it is installed, when it first builds an array.

    No command uses pandas, and importing it would add a third to the time of a small sweep.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not use pandas", name=name)


def main() -> None:
    gc.set_threshold(_COLLECTION_THRESHOLD)
    sys.meta_path.insert(0, _WithoutPandas())
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="tilewright")
    except tw.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # spares the collection, at exit, of all that numba has built
