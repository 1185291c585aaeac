"""Running a job into a dataset folder or a single file."""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from tilewright.core.blocks import BLOCK_ROWS, blocks_of
from tilewright.cost.space.space import MAX_POINTS
from tilewright.cost.sweep import parts
from tilewright.cost.sweep.csv_lines import csv_lines
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.sources import InputRows, RowLoader, block_of
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets import single_file
from tilewright.datasets.columns import Block
from tilewright.datasets.csv_file import csv_header, csv_rows
from tilewright.datasets.errors import InputError, OutputError, warn, writing
from tilewright.datasets.folder import (
    DatasetFolder,
    buffered,
    check_folder,
    open_folder,
    warn_of_strays,
)
from tilewright.datasets.manifest import status_metadata
from tilewright.datasets.parquet.writer import EncodedRowGroup
from tilewright.datasets.stores import Location, RemotePath
from tilewright.datasets.survey import CheckLevel, Survey, survey
from tilewright.models.registry import all_models, model_version
from tilewright.runtime.executor import Executor, ThreadExecutor, open_executor
from tilewright.runtime.progress import Advance, progress_bar
from tilewright.runtime.threads import ordered_map

_MOST_EXPANSION = 8
"""No file format takes more than this many times the bytes of the same rows in memory."""
_OTHER_FORMATS = (".arrow", ".feather", ".json", ".jsonl", ".ndjson", ".tsv", ".xlsx", ".yaml")


@dataclass(frozen=True)
class WriteOptions:
    threads: int
    resume: bool
    overwrite: bool
    progress: bool
    scheduler: Any = None


def is_single_file(path: Location) -> bool:
    if isinstance(path, RemotePath):
        if path.suffix.lower() in (*_OTHER_FORMATS, *single_file.SUFFIXES):
            raise InputError(f"{path}: a store takes a folder of parts, not a single file")
        return False
    suffix = "" if os.path.isdir(path) else path.suffix.lower()  # noqa: PTH112 - Path's may raise
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: cannot write {suffix}; name a folder, a .parquet or a .csv file")
    return suffix in single_file.SUFFIXES


def check_target(path: Location, overwrite: bool) -> None:
    if not is_single_file(path) or isinstance(path, RemotePath):
        check_folder(path, False, overwrite)
        return
    outputs = {name for model in all_models() for name in (*model.results, *model.added_names)}
    single_file.check_file(path, overwrite, outputs)


def plan(job: Job, path: Location | None) -> Summary:
    """A dry run."""
    count = job.source.count(thorough=True)
    size = _likely_bytes(job, path, count.rows, job.sample(2 * BLOCK_ROWS))
    if path is not None and size > (free := _free_bytes(path)):
        warn(f"This would not fit: the disk of {path} has {size_text(free)} free.")
    return replace(_summary(job, path), size_bytes=size, rows=count.rows, exact=count.exact)


def write(job: Job, path: Location, options: WriteOptions) -> Summary:
    if isinstance(path, Path) and is_single_file(path):
        return _write_file(job, path, options)
    versions = partial(model_version, job.model.name)
    with open_executor(options.threads, options.scheduler, versions) as executor:
        return _write_folder(job, path, options, executor)


def _write_file(job: Job, path: Path, options: WriteOptions) -> Summary:
    if options.resume:
        raise InputError(f"{path}: --resume needs a folder; a single file is written in one go")
    check_target(path, options.overwrite)
    _check_room(job, path, 1.0, 0)
    summary, statuses = _summary(job, path), Counter[str]()
    started = time.perf_counter()
    with (
        single_file.new_file(path) as temporary,
        buffered(temporary) as sink,
        progress_bar(job.model.name, job.source.candidates, 0, options.progress) as advance,
    ):
        write_rows = _write_csv if path.suffix.lower() == ".csv" else _write_parquet
        write_rows(job, sink, statuses, options.threads, advance)
    return _finished(summary, path.stat().st_size, statuses, 0, started)


def _write_csv(
    job: Job, sink: pa.NativeFile, statuses: Counter[str], threads: int, advance: Advance
) -> None:
    def lines(task: RowLoader) -> tuple[pa.Buffer, Counter[str]]:
        block = job.rows(task())
        return csv_lines(block, job.source.candidates), count_statuses(block)

    sink.write(csv_header(job.names))
    tasks = job.source.tasks(blocks_of(range(job.source.candidates)))
    for text, counts in ordered_map(lines, tasks, threads):
        sink.write(text)
        statuses.update(counts)
        advance(BLOCK_ROWS)


def _write_parquet(
    job: Job, sink: pa.NativeFile, statuses: Counter[str], threads: int, advance: Advance
) -> None:
    """The threads encode the row groups that a folder's parts would have."""

    def encode(
        index: int, pieces: Iterable[InputRows]
    ) -> tuple[list[EncodedRowGroup], Counter[str]]:
        counts = Counter[str]()
        return list(job.encoder.groups(parts.costed(job, pieces, counts))), counts

    def groups() -> Iterator[EncodedRowGroup]:
        indices = range(job.manifest.parts)
        executor = ThreadExecutor(threads)  # Unlike a cluster, threads keep the order.
        for encoded, counts in parts.map_parts(job, indices, encode, executor, advance):
            statuses.update(counts)
            yield from encoded

    manifest = replace(job.manifest, part_span=max(1, job.source.candidates))
    job.encoder.write(sink, groups(), manifest.metadata(0), lambda: status_metadata(statuses))


def _write_folder(job: Job, path: Location, options: WriteOptions, executor: Executor) -> Summary:
    check_folder(path, options.resume, options.overwrite)
    with open_folder(path) as folder:
        # The folder is checked again under the lock. This time, parts to keep are read whole.
        check = CheckLevel.ROWS if options.resume else CheckLevel.FOOTER
        found = check_folder(path, options.resume, options.overwrite, check)
        kept = _resumable(job, found) if options.resume else Survey(path)
        done = {part.index for part in kept.parts}
        if len(done) < job.manifest.parts:
            freed = found.size_bytes - kept.size_bytes
            _check_room(job, path, 1 - len(done) / job.manifest.parts, freed)
        if options.overwrite and (found.parts or found.damaged):
            _read_all(job, options)  # a bad row must not cost the user the old dataset
            folder.clear(found)
        summary = _summary(job, path)
        started = time.perf_counter()
        try:
            statuses, size = _write_parts(job, folder, done, executor, options.progress)
        except OutputError as error:
            raise OutputError(f"{error}. Finish the sweep with --resume") from None
        except InputError:
            if not done:  # the input has to change, so these parts can never be resumed
                folder.clear(survey(path))
            raise
    warn_of_strays(found)
    return _finished(summary, size + kept.size_bytes, statuses + kept.statuses, kept.rows, started)


def _resumable(job: Job, found: Survey) -> Survey:
    if found.manifest and (difference := found.manifest.difference(job.manifest)):
        raise InputError(
            f"{found.path}: cannot resume, because {difference}; "
            "pass --overwrite to start again, or choose another folder"
        )
    for file in found.damaged:
        if not job.manifest.has_file(file.name):
            raise InputError(f"{file} is damaged and is no part of this sweep; remove it first")
        warn(f"{file} is damaged, and will be written again.")
    return found


def _read_all(job: Job, options: WriteOptions) -> None:
    if not job.may_meet_bad_input:
        return
    total = job.source.candidates
    tasks = job.source.tasks(blocks_of(range(total)))
    with progress_bar("checking the input", total, 0, options.progress) as advance:
        for _ in ordered_map(lambda task: block_of(task()).rows, tasks, options.threads):
            advance(BLOCK_ROWS)


def _write_parts(
    job: Job, folder: DatasetFolder, done: set[int], executor: Executor, progress: bool
) -> parts.WrittenPart:
    """Those that are missing, added up."""
    manifest, statuses, size = job.manifest, Counter[str](), 0
    missing = [i for i in range(manifest.parts) if i not in done] if done else range(manifest.parts)
    skipped = len(done) * manifest.part_span
    with progress_bar(job.model.name, manifest.candidates, skipped, progress) as advance:
        write_part = partial(parts.write_part, job, folder)
        for written in parts.map_parts(job, missing, write_part, executor, advance):
            statuses.update(written.statuses)
            size += written.size_bytes
    return parts.WrittenPart(statuses, size)


def _likely_bytes(job: Job, path: Location | None, rows: int, sample: Block) -> int:
    if path is not None and is_single_file(path) and path.suffix.lower() == ".csv":
        return len(csv_rows(sample.table())) * rows // max(1, sample.rows)
    return job.parquet_bytes(rows, _parts(job, path), sample)


def _parts(job: Job, path: Location | None) -> int:
    return 1 if path is not None and is_single_file(path) else job.manifest.parts


def _free_bytes(path: Location) -> int:
    if isinstance(path, RemotePath):
        return sys.maxsize
    with writing(path):
        folder = next(p for p in (path.absolute(), *path.absolute().parents) if p.is_dir())
        return shutil.disk_usage(folder).free


def _check_room(job: Job, path: Location, share: float, freed: int) -> None:
    """Refuse a sweep whose unwritten `share` is larger than the disk, or could never end."""
    rows, free = job.source.count(thorough=False).rows, _free_bytes(path) + freed
    # Each estimate takes longer than the last and is lower, so most sweeps stop at the first.
    sample = job.first_sample
    size = _MOST_EXPANSION * sample.table().nbytes * rows // max(1, sample.rows)
    if size > free / share:
        size = _likely_bytes(job, path, rows, job.tuning_sample)
    if size > free / share:
        size = _likely_bytes(job, path, rows, job.sample(2 * BLOCK_ROWS))
    if size > free / share:
        raise InputError(
            f"{path}: {rows:,} rows would take about {size_text(size)}, and the disk has "
            f"{size_text(free)} of free space; narrow the axes, or use `sample` or `columns`"
        )
    if job.source.candidates > MAX_POINTS:
        raise InputError(
            f"{job.source.label}: the space has {job.source.candidates:,} points; "
            f"the limit is {MAX_POINTS:,} without `sample`"
        )


def _summary(job: Job, path: Location | None) -> Summary:
    """What is known before any row is written."""
    reason = job.scalar_reason()
    return Summary(
        model=job.model.name,
        path=str(path) if isinstance(path, RemotePath) else path,
        rows=0,
        parts=_parts(job, path),
        size_bytes=0,
        validated=job.manifest.validated,
        loop="scalar" if reason else "vector",
        loop_reason=reason or "",
    )


def _finished(
    summary: Summary, size: int, statuses: Counter[str], old_rows: int, started: float
) -> Summary:
    return replace(
        summary,
        rows=statuses.total(),
        size_bytes=size,
        statuses=dict(statuses.most_common()),
        new_rows=statuses.total() - old_rows,
        seconds=time.perf_counter() - started,
    )
