"""Implements `tw.evaluate` and `tw.sweep`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilewright.core.blocks import blocks_of
from tilewright.cost.space.spec import Spec
from tilewright.cost.sweep import writing
from tilewright.cost.sweep.frames import restore_enums, to_polars
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.opening import is_single_file, open_cases, open_spec, output_path
from tilewright.cost.sweep.sources import PART_ROWS, SpaceSource, SweepSource, TableSource
from tilewright.cost.sweep.summary import Summary
from tilewright.datasets.errors import InputError
from tilewright.datasets.text import PathLike
from tilewright.runtime.threads import ordered_map, thread_count

if TYPE_CHECKING:
    import polars as pl

_MIN_ROWS_PER_THREAD = 1 << 15
"""A smaller block does not repay handing it to another thread."""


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
        columns: The outputs to compute. By default, all of them are computed.
        threads: The number of threads. By default, there is one for each core.

    Returns:
        A polars frame. Its times and cycles are predictions. A row that breaks one of the model's
        rules has that rule as its status, and null outputs.

    Raises:
        InputError: A required column is missing, or a value cannot be read.
    """
    threads = thread_count(threads)
    source = TableSource(*open_cases(str(model), cases, chip))
    source.hardware.model.announce_defaults(source.names)
    job = Job(source, _choose_columns(columns, source))

    rows = source.candidates
    rows_per_thread = -(-rows // threads)
    block_rows = min(max(rows_per_thread, _MIN_ROWS_PER_THREAD), PART_ROWS)
    if rows <= block_rows:
        threads = 1
    loaders = source.loaders(blocks_of(range(rows), block_rows), block_rows)
    frames = ordered_map(lambda load: to_polars(job.rows(load()).table()), loaders, threads)
    result = next(frames)
    for frame in frames:
        result.vstack(frame, in_place=True)
    return restore_enums(result, cases, [*source.hardware.kinds, *job.model.results])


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
        cases: A table to cost in place of a space, in any form that `evaluate` takes.
        chip: A chip that replaces the spec's own, or the model's default.
        columns: The columns to keep. They replace the spec's own list.
        threads: The number of threads, by default one for each core. The rows do not depend on it.
        resume: Write only the parts that an interrupted run of the same sweep left missing.
        overwrite: Replace what tilewright wrote there before.
        dry_run: Only count the rows and estimate the size.
        progress: Draw a progress bar, if standard error is a terminal.
        scheduler: A Dask `Client` or a scheduler's address, whose workers then write the parts.

    Raises:
        InputError: The spec or a case is invalid, or the output cannot be written.
    """
    options = writing.WriteOptions(
        threads=thread_count(threads),
        resume=resume,
        overwrite=overwrite,
        progress=progress,
        scheduler=scheduler,
    )
    if resume and overwrite:
        raise InputError("--resume keeps what is there and --overwrite replaces it: choose one")
    path = None if out is None else output_path(out, cases, overwrite)
    job = make_job(spec, cases, chip, columns, options.threads, progress)
    if dry_run:
        return writing.dry_run(job, path)
    if path is None:
        raise InputError("a sweep needs a place to write to, unless it is a dry run")
    if is_single_file(path) and scheduler is not None:
        raise InputError(f"{path}: each worker writes its own parts, so -o must be a folder")
    return writing.write(job, path, options)


def make_job(
    spec: PathLike | Mapping[str, Any],
    cases: Any,
    chip: PathLike | None,
    columns: Sequence[str] | None,
    threads: int = 1,
    progress: bool = False,
) -> Job:
    """Return the job that `sweep` would run for these arguments."""
    source: SweepSource
    if cases is not None:
        source = TableSource(*open_cases(spec, cases, chip))
        spec_columns = None
    else:
        parsed = open_spec(spec, chip)
        source = SpaceSource(_expand_tilings(parsed, threads, progress))
        spec_columns = parsed.columns
    source.hardware.model.announce_defaults(source.names)
    return Job(source, _choose_columns(columns, source) or spec_columns)


def _expand_tilings(spec: Spec, threads: int, progress: bool) -> Spec:
    """If the spec has a `tilings` field, replace its space with the tilings of every problem."""
    if spec.tilings is None:
        return spec
    # Most sweeps list no tilings, so they do not wait for the search to be imported.
    from tilewright.cost.search.listing import listed_space
    from tilewright.cost.search.plan import SearchPlan

    space, _ = listed_space(SearchPlan(spec), spec.tilings == "legal", threads, progress)
    if not space.size:
        raise InputError(f"{spec.label}: nothing passes `where`, so there are no tilings to list")
    return replace(spec, space=space)


def _choose_columns(columns: Sequence[str] | None, source: SweepSource) -> list[str] | None:
    if columns is None:
        return None
    requested = columns.split(",") if isinstance(columns, str) else columns
    return source.hardware.model.choose_columns(requested, source.names)
