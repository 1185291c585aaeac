"""The functions behind `tw.evaluate` and `tw.sweep`."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright.cluster.client import connected
from tilewright.cost.space.spec import Spec, read_spec
from tilewright.cost.sweep import writing
from tilewright.cost.sweep.frames import to_polars, to_table, with_enums
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.sources import PART_ROWS, Source, SpaceSource, TableSource
from tilewright.cost.sweep.summary import Summary
from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import Place, place
from tilewright.datasets.tables import MemoryTable, Table, open_table
from tilewright.datasets.text import canonical_name, user_path
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import all_models, find_model
from tilewright.runtime.threads import in_order, thread_count
from tilewright.values.block import blocks_of
from tilewright.values.document import from_python, parse_document, read_document
from tilewright.values.kinds import SHAPE

if TYPE_CHECKING:
    import polars as pl

PathLike = str | os.PathLike[str]
_LEAST_SHARED_ROWS = 1 << 15


def evaluate(
    model: str,
    cases: Any,
    *,
    chip: PathLike | None = None,
    columns: Sequence[str] | None = None,
    threads: int | None = None,
) -> "pl.DataFrame":
    """Cost each row of `cases` and return it with its `status` and outputs, in the same order.

    Args:
        model: A model's name, such as "broadcast" or "softmax".
        cases: A polars or pandas frame, an Arrow table, a dict of columns, a list of dicts, or the
            path of a table. In a dict, one value stands for a whole column.
        chip: A bundled chip's name or a chip file's path. Each model has a default.
        columns: The outputs to compute. By default, all.
        threads: By default, one for each core.

    Times and cycles are predictions. A row that breaks a rule has that status and null outputs.
    A value that cannot be read raises `InputError`.
    """
    threads = thread_count(threads)
    source = TableSource(*open_cases(str(model), cases, chip))
    source.hardware.model.announce_defaults(source.names)
    job = Job(source, _chosen(columns, source))
    rows = source.candidates
    size = min(max(-(-rows // threads), _LEAST_SHARED_ROWS), PART_ROWS)
    tasks = source.tasks(blocks_of(range(rows), size), size)
    frames = in_order(
        lambda task: to_polars(job.rows(task()).table()), tasks, threads if rows > size else 1
    )
    result = functools.reduce(lambda whole, more: whole.vstack(more, in_place=True), frames)
    return with_enums(result, cases, [*source.hardware.kinds, *job.model.results])


def sweep(
    spec: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    cases: Any = None,
    chip: PathLike | None = None,
    columns: Sequence[str] | None = None,
    threads: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: bool = True,
    scheduler: Any = None,
) -> Summary:
    """Cost a space or a table into a Parquet dataset, in bounded memory.

    Args:
        spec: A spec file, or a dict of the same form. With `cases`, a model's name.
        out: A folder, its URI in an object store, or one `.parquet` or `.csv` file. Only a dry
            run may leave it out.
        cases: Anything that `evaluate` takes.
        chip: Replaces the spec's chip, or the model's default.
        columns: Replaces the spec's list of columns to keep.
        threads: By default, one for each core. The rows do not depend on it.
        resume: Write only the parts that an interrupted run of the same sweep left missing.
        overwrite: Replace what tilewright wrote there before.
        dry_run: Only count the rows and estimate the size.
        progress: Draw a bar, if standard error is a terminal.
        scheduler: A Dask `Client` or a scheduler's address, whose workers then write the parts.
    """
    options = writing.Options(thread_count(threads), resume, overwrite, progress)
    if resume and overwrite:
        raise InputError("--resume keeps what is there and --overwrite replaces it: choose one")
    path = None if out is None else output_path(out, cases, overwrite)
    job = make_job(spec, cases, chip, columns, options.threads, progress)
    if dry_run:
        return writing.plan(job, path)
    if path is None:
        raise InputError("a sweep needs a place to write to, unless it is a dry run")
    if writing.is_single_file(path) and scheduler is not None:
        raise InputError(f"{path}: each worker writes its own parts, so -o must be a folder")
    with connected(scheduler, job.model.name) as cluster:
        return writing.write(job, path, replace(options, cluster=cluster))


def output_path(out: PathLike, cases: Any, overwrite: bool) -> Place:
    if not os.fspath(out):
        raise InputError("the output's name is empty")
    path = place(out)
    if isinstance(cases, str | os.PathLike):
        source = user_path(cases).resolve()
        if path.resolve() in (source, source.parent) and overwrite:
            raise InputError(f"{path}: writing here would replace the cases, {cases}")
    return path


def make_job(
    spec: PathLike | Mapping[str, Any],
    cases: Any,
    chip: PathLike | None,
    columns: Sequence[str] | None,
    threads: int = 1,
    progress: bool = False,
) -> Job:
    source: Source
    if cases is not None:
        source, usual = TableSource(*open_cases(spec, cases, chip)), None
    else:
        read = open_spec(spec, chip)
        source, usual = SpaceSource(_with_tilings(read, threads, progress)), read.columns
    source.hardware.model.announce_defaults(source.names)
    return Job(source, _chosen(columns, source) or usual)


def _with_tilings(spec: Spec, threads: int, progress: bool) -> Spec:
    if spec.tilings is None:
        return spec
    from tilewright.cost.search.listing import listed_space
    from tilewright.cost.search.plan import Plan

    space, _ = listed_space(Plan(spec), spec.tilings == "legal", threads, progress)
    if not space.size:
        raise InputError(f"{spec.label}: nothing passes `where`, so there are no tilings to list")
    return replace(spec, space=space)


def open_spec(
    spec: PathLike | Mapping[str, Any], chip: PathLike | None, searching: bool = False
) -> Spec:
    if isinstance(spec, Mapping):
        return read_spec(from_python(spec, "spec"), Path(), chip, searching)
    path = user_path(spec)
    if canonical_name(str(spec)) in [model.name for model in all_models()] and not path.is_file():
        raise InputError(f"{spec} is a model: give it a table with --cases, or name a spec file")
    return read_spec(parse_document(read_document(path), path), path.parent, chip, searching)


def open_cases(
    name: Any, cases: Any, chip: PathLike | None, searching: bool = False
) -> tuple[Table, Hardware]:
    """When `searching`, tiling columns mean nothing to the model."""
    if not isinstance(name, str) or name.lower().endswith((".yaml", ".yml")):
        raise InputError("--cases goes with a model's name; in a spec, use `problems`")
    model = find_model(name)
    is_path = isinstance(cases, str | os.PathLike)
    folder = user_path(cases).parent if is_path else Path()
    hardware = Hardware(model, chip_for(model, chip), folder)
    kinds = hardware.problem_kinds if searching else hardware.kinds
    return open_rows(cases, model, kinds), hardware


def open_rows(cases: Any, model: Model, expected: Collection[str]) -> Table:
    if isinstance(cases, str | os.PathLike):
        return open_table(user_path(cases), expected)
    shapes = [column.name for column in model.inputs if column.kind is SHAPE]
    return MemoryTable(to_table(cases, shapes), expected)


def _chosen(columns: Sequence[str] | None, source: Source) -> list[str] | None:
    if columns is None:
        return None
    typed = columns.split(",") if isinstance(columns, str) else columns
    return source.hardware.model.choose_columns(typed, source.names)
