"""Estimates the size of a sweep's output, and refuses a sweep that is too large before it runs."""

import shutil
import sys

import pyarrow as pa

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.cost.space.space import MAX_POINTS
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.opening import is_single_file
from tilewright.cost.sweep.summary import size_text
from tilewright.datasets.columns import Block
from tilewright.datasets.csv_file import csv_rows
from tilewright.datasets.errors import InputError, writing
from tilewright.datasets.stores import Location, RemotePath

_MAX_EXPANSION = 8
"""No file format takes more than this many times the bytes of the same rows in memory."""
_LARGE_SAMPLE_ROWS = 2 * BLOCK_ROWS


def file_count(job: Job, path: Location | None) -> int:
    """Return the number of files in the output. Without a path, the output is a folder."""
    return 1 if path is not None and is_single_file(path) else job.manifest.parts


def estimate_bytes(job: Job, path: Location | None, rows: int) -> int:
    """Estimate the size of an output of this many rows, by encoding a large sample."""
    return _extrapolate_bytes(job, path, rows, job.sample(_LARGE_SAMPLE_ROWS))


def _extrapolate_bytes(job: Job, path: Location | None, rows: int, sample: Block) -> int:
    sample_rows = max(1, sample.rows)
    if path is not None and is_single_file(path) and path.suffix.lower() == ".csv":
        return len(csv_rows(sample.table())) * rows // sample_rows

    empty_file = pa.MockOutputStream()
    job.encoder.write(empty_file, [], job.manifest.metadata(0))
    chunks = [chunk for group in job.encoder.groups([sample]) for chunk in group.chunks]
    sample_bytes = sum(len(chunk.pages) for chunk in chunks)
    return int(sample_bytes * rows // sample_rows + file_count(job, path) * empty_file.size())


def free_bytes(path: Location) -> int:
    """Return the free space on the disk that holds the path, which need not exist yet."""
    if isinstance(path, RemotePath):
        return sys.maxsize
    with writing(path):
        absolute = path.absolute()
        nearest_folder = next(each for each in (absolute, *absolute.parents) if each.is_dir())
        return shutil.disk_usage(nearest_folder).free


def check_size(job: Job, path: Location, share: float = 1.0, freed_bytes: int = 0) -> None:
    """Refuse a sweep that would not fit on the disk, or that has too many points ever to end.

    Args:
        job: The sweep.
        path: Its output.
        share: The fraction of the output that is still to be written.
        freed_bytes: The size of the old files that the sweep will replace.
    """
    rows = job.source.count(thorough=False).rows
    available_bytes = free_bytes(path) + freed_bytes
    max_bytes = available_bytes / share

    # Each estimate is slower and tighter than the one before, so most sweeps stop at the first.
    sample = job.first_sample
    size_bytes = _MAX_EXPANSION * sample.table().nbytes * rows // max(1, sample.rows)
    if size_bytes > max_bytes:
        size_bytes = _extrapolate_bytes(job, path, rows, job.tuning_sample)
    if size_bytes > max_bytes:
        size_bytes = estimate_bytes(job, path, rows)
    if size_bytes > max_bytes:
        raise InputError(
            f"{path}: {rows:,} rows would take about {size_text(size_bytes)}, and the disk has "
            f"{size_text(available_bytes)} of free space; "
            "narrow the axes, or use `sample` or `columns`"
        )
    if job.source.candidates > MAX_POINTS:
        raise InputError(
            f"{job.source.label}: the space has {job.source.candidates:,} points; "
            f"the limit is {MAX_POINTS:,} without `sample`"
        )
