"""Running a job into a dataset folder or a single file."""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from tilewright.cluster.client import Cluster
from tilewright.cost.space.space import MAX_POINTS
from tilewright.cost.sweep import parts
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.progress import Advance, progress_bar
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets import single_file
from tilewright.datasets.errors import InputError, OutputError, notice, writing
from tilewright.datasets.folder import Folder, buffered, check_folder, open_folder, warn_of_strays
from tilewright.datasets.stores import Place, Remote
from tilewright.datasets.survey import Survey, survey
from tilewright.models.registry import all_models
from tilewright.runtime.threads import in_order
from tilewright.values.block import BLOCK_ROWS, blocks_of

_OTHER_FORMATS = (".arrow", ".feather", ".json", ".jsonl", ".ndjson", ".tsv", ".xlsx", ".yaml")


@dataclass(frozen=True)
class Options:
    threads: int
    resume: bool
    overwrite: bool
    progress: bool
    cluster: Cluster | None = None


def is_single_file(path: Place) -> bool:
    if isinstance(path, Remote):
        if path.suffix.lower() in (*_OTHER_FORMATS, *single_file.SUFFIXES):
            raise InputError(f"{path}: a store takes a folder of parts, not a single file")
        return False
    suffix = "" if os.path.isdir(path) else path.suffix.lower()  # noqa: PTH112 - Path's may raise
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: cannot write {suffix}; name a folder, a .parquet or a .csv file")
    return suffix in single_file.SUFFIXES


def check_target(path: Place, overwrite: bool) -> None:
    if not is_single_file(path) or isinstance(path, Remote):
        check_folder(path, False, overwrite)
        return
    outputs = {name for model in all_models() for name in (*model.results, *model.added_names)}
    single_file.check_file(path, overwrite, outputs)


def plan(job: Job, path: Place | None) -> Summary:
    """A dry run."""
    count = job.source.count(thorough=True)
    size = _likely_bytes(job, path, count.rows, job.sample(2 * BLOCK_ROWS))
    if path is not None and size > (free := _free_bytes(path)):
        notice(f"This would not fit: the disk of {path} has {size_text(free)} free.")
    return replace(_summary(job, path, size), rows=count.rows, exact=count.exact)


def write(job: Job, path: Place, options: Options) -> Summary:
    if isinstance(path, Path) and is_single_file(path):
        return _write_file(job, path, options)
    return _write_folder(job, path, options)


def _write_file(job: Job, path: Path, options: Options) -> Summary:
    if options.resume:
        raise InputError(f"{path}: --resume needs a folder; a single file is written in one go")
    check_target(path, options.overwrite)
    _check_room(job, path, 1.0, 0)
    total, statuses, started = job.source.candidates, Counter[str](), time.perf_counter()

    def tables(advance: Advance) -> Iterator[pa.Table]:
        tasks = job.source.tasks(blocks_of(range(total)))
        for table in in_order(lambda task: job.table(task()), tasks, options.threads):
            statuses.update(count_statuses(table))
            advance(BLOCK_ROWS)
            yield table

    with (
        single_file.new_file(path) as temporary,
        progress_bar(job.model.name, total, 0, options.progress) as advance,
    ):
        if path.suffix.lower() == ".csv":
            single_file.write_csv(temporary, job.schema, tables(advance))
        else:
            manifest = replace(job.manifest, part_span=max(1, total))
            with buffered(temporary) as sink:
                parts.write_parquet(job, manifest, 0, tables(advance), sink)
    return _finished(_summary(job, path, path.stat().st_size), statuses, 0, started)


def _write_folder(job: Job, path: Place, options: Options) -> Summary:
    check_folder(path, options.resume, options.overwrite)
    with open_folder(path) as folder:
        found = check_folder(path, options.resume, options.overwrite)  # again, under the lock
        kept = _resumable(job, found) if options.resume else Survey(path)
        done = {part.index for part in kept.parts}
        if len(done) < job.manifest.parts:
            freed = found.size_bytes - kept.size_bytes
            _check_room(job, path, 1 - len(done) / job.manifest.parts, freed)
        if found.parts and not kept.parts:
            _read_all(job, options)  # a bad row must not cost the user the old dataset
            folder.clear(found)
        started = time.perf_counter()
        try:
            statuses, size = _write_parts(job, folder, done, options)
        except OutputError as error:
            raise OutputError(f"{error}. Finish the sweep with --resume") from None
        except InputError:
            if not done:  # the input has to change, so these parts can never be resumed
                folder.clear(survey(path))
            raise
    warn_of_strays(found)
    summary = _summary(job, path, size + kept.size_bytes)
    return _finished(summary, statuses + kept.statuses, kept.rows, started)


def _resumable(job: Job, found: Survey) -> Survey:
    if found.manifest and (difference := found.manifest.difference(job.manifest)):
        raise InputError(
            f"{found.path}: cannot resume, because {difference}; "
            "pass --overwrite to start again, or choose another folder"
        )
    for file in found.damaged:
        notice(f"{file} is damaged, and will be written again.")
    return found


def _read_all(job: Job, options: Options) -> None:
    total = job.source.candidates
    tasks = job.source.tasks(blocks_of(range(total)))
    with progress_bar("checking the input", total, 0, options.progress) as advance:
        for _ in in_order(lambda task: task().rows, tasks, options.threads):
            advance(BLOCK_ROWS)


def _write_parts(job: Job, folder: Folder, done: set[int], options: Options) -> parts.Written:
    """Those that are missing, added up."""
    manifest, statuses, size = job.manifest, Counter[str](), 0
    missing = [i for i in range(manifest.parts) if i not in done] if done else range(manifest.parts)
    skipped = len(done) * manifest.part_span
    with progress_bar(job.model.name, manifest.candidates, skipped, options.progress) as advance:
        if options.cluster:
            results = parts.on_a_cluster(job, folder, missing, options.cluster, advance)
        else:
            results = parts.on_threads(job, folder, missing, options.threads, advance)
        for written in results:
            statuses.update(written.statuses)
            size += written.size_bytes
    return parts.Written(statuses, size)


def _likely_bytes(job: Job, path: Place | None, rows: int, sample: pa.Table) -> int:
    if path is not None and is_single_file(path) and path.suffix.lower() == ".csv":
        return len(single_file.csv_rows(sample)) * rows // max(1, len(sample))
    return job.parquet_bytes(rows, _parts(job, path), sample)


def _parts(job: Job, path: Place | None) -> int:
    return 1 if path is not None and is_single_file(path) else job.manifest.parts


def _free_bytes(path: Place) -> int:
    if isinstance(path, Remote):
        return sys.maxsize
    with writing(path):
        folder = next(p for p in (path.absolute(), *path.absolute().parents) if p.is_dir())
        return shutil.disk_usage(folder).free


def _check_room(job: Job, path: Place, share: float, freed: int) -> None:
    """Refuse a sweep whose unwritten `share` is larger than the disk, or could never end."""
    rows, free = job.source.count(thorough=False).rows, _free_bytes(path) + freed
    size = _likely_bytes(job, path, rows, job.tuning_sample)
    if size > free / share:  # a closer look first: a small sample overstates the size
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


def _summary(job: Job, path: Place | None, size: int) -> Summary:
    return Summary(
        model=job.model.name,
        path=str(path) if isinstance(path, Remote) else path,
        rows=0,
        parts=_parts(job, path),
        size_bytes=size,
        validated=job.manifest.validated,
    )


def _finished(summary: Summary, statuses: Counter[str], old_rows: int, started: float) -> Summary:
    return replace(
        summary,
        rows=statuses.total(),
        statuses=dict(statuses.most_common()),
        new_rows=statuses.total() - old_rows,
        seconds=time.perf_counter() - started,
    )
