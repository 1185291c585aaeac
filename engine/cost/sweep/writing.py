"""Runs a job into a dataset folder or a single file."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.cost.sweep import sizing
from tilewright.cost.sweep.csv_lines import csv_lines
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.opening import is_single_file
from tilewright.cost.sweep.parts import WriteTotals, map_parts, write_part
from tilewright.cost.sweep.sources import InputRows, RowLoader, all_blocks, block_of
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets import single_file
from tilewright.datasets.csv_file import csv_header
from tilewright.datasets.errors import InputError, OutputError, warn
from tilewright.datasets.folder import (
    DatasetFolder,
    buffered,
    check_folder,
    open_folder,
    warn_of_strays,
)
from tilewright.datasets.manifest import RowTotals
from tilewright.datasets.parquet.writer import EncodedRowGroup
from tilewright.datasets.stores import Location, RemotePath
from tilewright.datasets.survey import CheckLevel, Survey, survey
from tilewright.models.registry import all_models, version_source
from tilewright.runtime.executor import Executor, ThreadExecutor, open_executor
from tilewright.runtime.progress import Advance, progress_bar
from tilewright.runtime.threads import ordered_map


@dataclass(frozen=True)
class WriteOptions:
    """The arguments of `tw.sweep` that affect how the result is written, but not its rows."""

    threads: int
    resume: bool
    overwrite: bool
    progress: bool
    scheduler: Any = None


def check_target(path: Location, overwrite: bool) -> None:
    """Raise an error unless a new result may be written to the path."""
    if is_single_file(path) and isinstance(path, Path):
        # A CSV file has no metadata, so these columns are what marks it as one of our results.
        outputs = {name for model in all_models() for name in (*model.results, *model.added_names)}
        single_file.check_file(path, overwrite, outputs)
    else:
        check_folder(path, resume=False, overwrite=overwrite)


def dry_run(job: Job, path: Location | None) -> Summary:
    """Count the job's rows and estimate their size, without writing anything."""
    count = job.source.count(thorough=True)
    size_bytes = sizing.estimate_bytes(job, path, count.rows)
    if path is not None:
        free_bytes = sizing.free_bytes(path)
        if size_bytes > free_bytes:
            warn(f"This would not fit: the disk of {path} has {size_text(free_bytes)} free.")
    summary = _initial_summary(job, path)
    sampled = RowTotals(validated=summary.validated)
    for input_rows in job.source.probe(BLOCK_ROWS) if summary.validated else ():
        job.rows(input_rows, sampled)
    return replace(
        summary,
        size_bytes=size_bytes,
        rows=count.rows,
        exact=count.exact,
        validated=sampled.validated,
    )


def write(job: Job, path: Location, options: WriteOptions) -> Summary:
    """Cost all the job's rows and write them. The path's suffix decides on a file or a folder."""
    if isinstance(path, Path) and is_single_file(path):
        return _write_file(job, path, options)
    versions = version_source(job.model)
    with open_executor(options.threads, options.scheduler, versions) as executor:
        return _write_folder(job, path, options, executor)


def _write_file(job: Job, path: Path, options: WriteOptions) -> Summary:
    if options.resume:
        raise InputError(f"{path}: --resume needs a folder; a single file is written in one go")
    check_target(path, options.overwrite)
    sizing.check_size(job, path)
    summary = _initial_summary(job, path)
    write_rows = _write_csv if path.suffix.lower() == ".csv" else _write_parquet

    start_time = time.perf_counter()
    with (
        single_file.new_file(path) as temporary,
        buffered(temporary) as sink,
        progress_bar(job.model.name, job.source.candidates, 0, options.progress) as advance,
    ):
        totals = write_rows(job, sink, options.threads, advance)
    written = WriteTotals(rows=totals, size_bytes=path.stat().st_size)
    return _final_summary(summary, written, Survey(path), start_time)


def _write_csv(job: Job, sink: pa.NativeFile, threads: int, advance: Advance) -> RowTotals:
    """Write the whole result as CSV, and return the totals of its rows."""

    def format_block(load: RowLoader) -> tuple[pa.Buffer, RowTotals]:
        block, block_totals = job.counted_rows(load)
        return csv_lines(block, job.source.candidates), block_totals

    totals = RowTotals()
    sink.write(csv_header(job.names))
    for lines, block_totals in ordered_map(format_block, all_blocks(job.source), threads):
        sink.write(lines)
        totals.add(block_totals)
        advance(BLOCK_ROWS)
    return totals


def _write_parquet(job: Job, sink: pa.NativeFile, threads: int, advance: Advance) -> RowTotals:
    """Write the row groups of all the parts to one file, and return the totals of its rows."""
    totals = RowTotals()

    def encode_part(
        number: int, inputs: Iterable[InputRows]
    ) -> tuple[list[EncodedRowGroup], RowTotals]:
        part_totals = RowTotals()
        blocks = (job.rows(input_rows, part_totals) for input_rows in inputs)
        return list(job.encoder.groups(blocks)), part_totals

    def all_groups() -> Iterator[EncodedRowGroup]:
        numbers = range(job.manifest.parts)
        executor = ThreadExecutor(threads)  # Unlike a cluster, threads keep the order.
        for groups, part_totals in map_parts(job, numbers, encode_part, executor, advance):
            totals.add(part_totals)
            yield from groups

    # The file describes itself as a dataset of one part.
    manifest = replace(job.manifest, part_span=max(1, job.source.candidates))
    job.encoder.write(sink, all_groups(), manifest.metadata(0), totals.metadata)
    return totals


def _write_folder(job: Job, path: Location, options: WriteOptions, executor: Executor) -> Summary:
    check_folder(path, options.resume, options.overwrite)
    with open_folder(path) as folder:
        # The folder is checked again under the lock. This time, parts to keep are read whole.
        level = CheckLevel.ROWS if options.resume else CheckLevel.FOOTER
        existing = check_folder(path, options.resume, options.overwrite, level)
        kept = Survey(path)
        if options.resume:
            _check_resumable(job, existing)
            kept = existing

        done = {part.index for part in kept.parts}
        if len(done) < job.manifest.parts:
            share = 1 - len(done) / job.manifest.parts
            sizing.check_size(job, path, share, freed_bytes=existing.size_bytes - kept.size_bytes)
        if options.overwrite and (existing.parts or existing.damaged):
            _validate_all_rows(job, options)  # A bad row must not cost the user the old dataset.
            folder.clear(existing)

        summary = _initial_summary(job, path)
        start_time = time.perf_counter()
        try:
            written = _write_missing_parts(job, folder, done, executor, options.progress)
        except OutputError as error:
            raise OutputError(f"{error}. Finish the sweep with --resume") from None
        except InputError:
            if not done:  # The input has to change, so the new parts could never be resumed.
                folder.clear(survey(path))
            raise
    warn_of_strays(existing)
    return _final_summary(summary, written, kept, start_time)


def _check_resumable(job: Job, existing: Survey) -> None:
    """Refuse a folder that holds parts of another sweep, and announce any damaged parts."""
    if existing.manifest and (difference := existing.manifest.difference(job.manifest)):
        raise InputError(
            f"{existing.path}: cannot resume, because {difference}; "
            "pass --overwrite to start again, or choose another folder"
        )
    for file in existing.damaged:
        if not job.manifest.has_file(file.name):
            raise InputError(f"{file} is damaged and is no part of this sweep; remove it first")
        warn(f"{file} is damaged, and will be written again.")


def _validate_all_rows(job: Job, options: WriteOptions) -> None:
    """Read every input row without costing it, so that a bad one raises its error now."""
    if not job.may_have_bad_rows:
        return

    def validate(load: RowLoader) -> None:
        block_of(load())

    with progress_bar("checking the input", job.source.candidates, 0, options.progress) as advance:
        for _ in ordered_map(validate, all_blocks(job.source), options.threads):
            advance(BLOCK_ROWS)


def _write_missing_parts(
    job: Job, folder: DatasetFolder, done: set[int], executor: Executor, progress: bool
) -> WriteTotals:
    """Write the parts whose numbers are not in `done`, and return their totals."""
    manifest = job.manifest
    missing: Sequence[int] = range(manifest.parts)  # A new sweep may have too many parts to list.
    if done:
        missing = [number for number in missing if number not in done]

    totals = RowTotals()
    size_bytes = 0
    skipped = len(done) * manifest.part_span
    with progress_bar(job.model.name, manifest.candidates, skipped, progress) as advance:
        for part in map_parts(job, missing, partial(write_part, job, folder), executor, advance):
            totals.add(part.rows)
            size_bytes += part.size_bytes
    return WriteTotals(rows=totals, size_bytes=size_bytes)


def _initial_summary(job: Job, path: Location | None) -> Summary:
    """Return what is known before any row is written. This compiles any vector loop."""
    scalar_reason = job.scalar_reason()
    return Summary(
        model=job.model.name,
        path=str(path) if isinstance(path, RemotePath) else path,
        rows=0,
        parts=sizing.file_count(job, path),
        size_bytes=0,
        validated=job.manifest.validated,
        loop="scalar" if scalar_reason else "vector",
        loop_reason=scalar_reason or "",
    )


def _final_summary(
    initial: Summary, written: WriteTotals, kept: Survey, start_time: float
) -> Summary:
    """Add what this run wrote, and the parts that it kept from an earlier one, to the summary."""
    totals = kept.totals
    totals.add(written.rows)
    statuses = totals.statuses
    return replace(
        initial,
        rows=statuses.total(),
        size_bytes=written.size_bytes + kept.size_bytes,
        statuses=dict(statuses.most_common()),
        validated=initial.validated and totals.validated,
        new_rows=written.rows.statuses.total(),
        seconds=time.perf_counter() - start_time,
    )
