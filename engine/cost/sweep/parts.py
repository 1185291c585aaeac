"""Making the parts of a dataset, on threads or on a cluster."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import pyarrow as pa

from tilewright.core.blocks import blocks_of
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.sources import InputRows, TableSource
from tilewright.datasets.columns import Block
from tilewright.datasets.folder import DatasetFolder
from tilewright.datasets.manifest import status_metadata
from tilewright.runtime.executor import Executor, batch_size
from tilewright.runtime.progress import Advance

MOST_PARTS_A_TASK = 32

R = TypeVar("R")


class WrittenPart(NamedTuple):
    statuses: Counter[str]
    size_bytes: int


def write_part(
    job: Job, folder: DatasetFolder, index: int, pieces: Iterable[InputRows]
) -> WrittenPart:
    manifest, statuses = job.manifest, Counter[str]()

    def write(sink: pa.NativeFile) -> None:
        groups = job.encoder.groups(costed(job, pieces, statuses))
        job.encoder.write(sink, groups, manifest.metadata(index), lambda: status_metadata(statuses))

    return WrittenPart(statuses, folder.add(manifest.file_name(index), write))


def costed(job: Job, pieces: Iterable[InputRows], statuses: Counter[str]) -> Iterator[Block]:
    """The rows of each piece. They are added to `statuses` as they go by."""
    for piece in pieces:
        block = job.rows(piece)
        statuses.update(count_statuses(block))
        yield block


class _PartInput(NamedTuple):
    number: int
    table_rows: list[InputRows] | None = None
    """The part's rows, if they come from a table. A space's rows are made from `number`."""


def map_parts(
    job: Job,
    indices: Sequence[int],
    work: Callable[[int, Iterable[InputRows]], R],
    executor: Executor,
    advance: Advance,
) -> Iterator[R]:
    """Yield `work(index, pieces)` for each of these parts."""
    run = partial(_run_part, job, work)
    if isinstance(job.source, TableSource):
        return executor.map(run, _table_parts(job, indices), advance)
    batch = batch_size(executor, len(indices), MOST_PARTS_A_TASK)
    return executor.map(run, map(_PartInput, indices), advance, batch)


def _blocks(job: Job, index: int) -> list[range]:
    return list(blocks_of(job.manifest.index_range(index), job.block_rows))


def _table_parts(job: Job, indices: Sequence[int]) -> Iterator[_PartInput]:
    """Read the table once from its start, and yield the rows of each of these parts."""
    tasks = job.source.tasks(block for index in indices for block in _blocks(job, index))
    for index in indices:
        yield _PartInput(index, [task() for task in islice(tasks, len(_blocks(job, index)))])


def _run_part(
    job: Job, work: Callable[[int, Iterable[InputRows]], R], part: _PartInput, advance: Advance
) -> R:
    blocks = _blocks(job, part.number)
    source = part.table_rows or (task() for task in job.source.tasks(blocks))

    def pieces() -> Iterator[InputRows]:
        for indices, piece in zip(blocks, source, strict=True):
            yield piece
            advance(len(indices))

    return work(part.number, pieces())
