"""Produces the parts of a dataset, on threads or on a cluster.

A *part* is one Parquet file. It holds the rows of a fixed range of candidates, so any thread or
worker can produce it without the others.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import pyarrow as pa

from tilewright.core.blocks import blocks_of
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.sources import InputRows, TableSource
from tilewright.datasets.folder import DatasetFolder
from tilewright.datasets.manifest import RowTotals
from tilewright.runtime.executor import Executor, batch_size
from tilewright.runtime.progress import Advance

_MAX_PARTS_PER_TASK = 32

R = TypeVar("R")


class WriteTotals(NamedTuple):
    """The rows and the size on disk of one or more parts, or of a single file."""

    rows: RowTotals
    size_bytes: int


class _PartInput(NamedTuple):
    """What a thread or a worker is given to produce one part."""

    number: int
    table_rows: list[InputRows] | None = None
    """The part's rows, if they come from a table. A space's rows are generated from `number`."""


def write_part(
    job: Job, folder: DatasetFolder, number: int, inputs: Iterable[InputRows]
) -> WriteTotals:
    """Cost the rows of one part, and add its file to the folder."""
    totals = RowTotals()

    def write(sink: pa.NativeFile) -> None:
        groups = job.encoder.groups(job.rows(input_rows, totals) for input_rows in inputs)
        job.encoder.write(sink, groups, job.manifest.metadata(number), totals.metadata)

    size_bytes = folder.add(job.manifest.file_name(number), write)
    return WriteTotals(rows=totals, size_bytes=size_bytes)


def map_parts(
    job: Job,
    numbers: Sequence[int],
    work: Callable[[int, Iterable[InputRows]], R],
    executor: Executor,
    advance: Advance,
) -> Iterator[R]:
    """Yield `work(number, inputs)` for each of these parts, in the executor's order."""
    run = partial(_run_part, job, work)
    if isinstance(job.source, TableSource):
        return executor.map(run, _read_table_parts(job, numbers), advance)
    batch = batch_size(executor, len(numbers), _MAX_PARTS_PER_TASK)
    return executor.map(run, map(_PartInput, numbers), advance, batch)


def _block_ranges(job: Job, number: int) -> list[range]:
    """Return the candidates of each block of a part."""
    return list(blocks_of(job.manifest.index_range(number), job.block_rows))


def _read_table_parts(job: Job, numbers: Sequence[int]) -> Iterator[_PartInput]:
    """Read the table once from its start, and yield the rows of each of these parts."""
    all_ranges = (indices for number in numbers for indices in _block_ranges(job, number))
    loaders = job.source.loaders(all_ranges)
    for number in numbers:
        block_count = len(_block_ranges(job, number))
        yield _PartInput(number, table_rows=[load() for load in islice(loaders, block_count)])


def _run_part(
    job: Job, work: Callable[[int, Iterable[InputRows]], R], part: _PartInput, advance: Advance
) -> R:
    ranges = _block_ranges(job, part.number)
    inputs = part.table_rows or (load() for load in job.source.loaders(ranges))

    def inputs_with_progress() -> Iterator[InputRows]:
        for indices, input_rows in zip(ranges, inputs, strict=True):
            yield input_rows
            advance(len(indices))

    return work(part.number, inputs_with_progress())
