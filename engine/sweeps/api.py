"""The functions behind `tw.evaluate` and `tw.sweep`."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilewright.datasets.errors import InputError, shown
from tilewright.datasets.tables import MemoryTable, open_table
from tilewright.datasets.text import canonical_name, user_path
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import all_models, find_model
from tilewright.spaces.spec import read_spec
from tilewright.sweeps import writing
from tilewright.sweeps.frames import to_polars, to_table, with_enums
from tilewright.sweeps.job import Job
from tilewright.sweeps.sources import PART_ROWS, Source, SpaceSource, TableSource
from tilewright.sweeps.summary import Summary
from tilewright.sweeps.threads import in_order, thread_count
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
    source = _table_source(model, cases, chip)
    job = Job(source, _chosen(columns, source))
    rows = source.candidates
    size = min(max(-(-rows // threads), _LEAST_SHARED_ROWS), PART_ROWS)
    tasks = source.tasks(blocks_of(range(rows), size), size)
    frames = in_order(
        lambda task: to_polars(job.table(task())), tasks, threads if rows > size else 1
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
) -> Summary:
    """Cost a space or a table into a Parquet dataset, in bounded memory.

    Args:
        spec: A spec file, or a dict of the same form. With `cases`, a model's name.
        out: A folder, or one `.parquet` or `.csv` file. Only a dry run may leave it out.
        cases: Anything that `evaluate` takes.
        chip: Replaces the spec's chip, or the model's default.
        columns: Replaces the spec's list of columns to keep.
        threads: By default, one for each core. The rows do not depend on it.
        resume: Write only the parts that an interrupted run of the same sweep left missing.
        overwrite: Replace what tilewright wrote there before.
        dry_run: Only count the rows and estimate the size.
        progress: Draw a bar, if standard error is a terminal.
    """
    options = writing.Options(thread_count(threads), resume, overwrite, progress)
    if resume and overwrite:
        raise InputError("--resume keeps what is there and --overwrite replaces it: choose one")
    if out is not None and (not os.fspath(out) or "://" in os.fspath(out)):
        raise InputError(f"the output must be a local path, not {shown(os.fspath(out))}")
    job = make_job(spec, cases, chip, columns)
    path = None if out is None else user_path(out)
    if dry_run:
        return writing.plan(job, path)
    if path is None:
        raise InputError("a sweep needs a place to write to, unless it is a dry run")
    if isinstance(cases, str | os.PathLike):
        source = user_path(cases).resolve()
        if path.resolve() in (source, source.parent) and overwrite:
            raise InputError(f"{path}: writing here would replace the cases, {cases}")
    write = writing.write_file if writing.is_single_file(path) else writing.write_folder
    return write(job, path, options)


def make_job(
    spec: PathLike | Mapping[str, Any],
    cases: Any,
    chip: PathLike | None,
    columns: Sequence[str] | None,
) -> Job:
    source: Source
    if cases is not None:
        if not isinstance(spec, str) or spec.lower().endswith((".yaml", ".yml")):
            raise InputError("--cases goes with a model's name; in a spec, use `problems`")
        source = _table_source(spec, cases, chip)
        return Job(source, _chosen(columns, source))
    if isinstance(spec, Mapping):
        read = read_spec(from_python(spec, "spec"), Path(), chip)
    elif (
        canonical_name(str(spec)) in [m.name for m in all_models()]
        and not user_path(spec).is_file()
    ):
        raise InputError(f"{spec} is a model: give it a table with --cases, or name a spec file")
    else:
        path = user_path(spec)
        read = read_spec(parse_document(read_document(path), path), path.parent, chip)
    source = SpaceSource(read)
    return Job(source, _chosen(columns, source) or read.columns)


def _table_source(name: str, cases: Any, chip: PathLike | None) -> TableSource:
    model = find_model(name)
    is_path = isinstance(cases, str | os.PathLike)
    hardware = Hardware(
        model, chip_for(model, chip), user_path(cases).parent if is_path else Path()
    )
    if is_path:
        return TableSource(open_table(user_path(cases), hardware.kinds), hardware)
    shapes = [column.name for column in model.inputs if column.kind is SHAPE]
    return TableSource(MemoryTable(to_table(cases, shapes), hardware.kinds), hardware)


def _chosen(columns: Sequence[str] | None, source: Source) -> list[str] | None:
    if columns is None:
        return None
    typed = columns.split(",") if isinstance(columns, str) else columns
    return source.hardware.model.choose_columns(typed, source.names)
