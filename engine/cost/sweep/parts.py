"""Making the parts of a dataset, on threads or on a cluster."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from tilewright.cluster.client import Cluster
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.progress import Advance
from tilewright.cost.sweep.sources import TableSource, Task
from tilewright.datasets.folder import Folder
from tilewright.datasets.manifest import Manifest, status_metadata
from tilewright.runtime.threads import Cancelled, in_order
from tilewright.values.block import BLOCK_ROWS, Block, blocks_of

MOST_PARTS_A_TASK = 32


class Written(NamedTuple):
    statuses: Counter[str]
    size_bytes: int


def write_parquet(
    job: Job, manifest: Manifest, index: int, tables: Iterable[pa.Table], sink: pa.NativeFile
) -> Counter[str]:
    """Returns the rows by status."""
    statuses: Counter[str] = Counter()

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            statuses.update(count_statuses(table))
            yield table

    schema = job.schema.with_metadata(manifest.metadata(index))
    job.encoder.write(sink, schema, counted(), lambda: status_metadata(statuses))
    return statuses


def _write_part(job: Job, folder: Folder, index: int, blocks: Iterable[Block]) -> Written:
    manifest, statuses = job.manifest, Counter[str]()

    def write(sink: pa.NativeFile) -> None:
        statuses.update(write_parquet(job, manifest, index, map(job.table, blocks), sink))

    return Written(statuses, folder.add(manifest.file_name(index), write))


def _with_tasks(job: Job, indices: Sequence[int]) -> Iterator[tuple[int, list[Task]]]:
    def blocks(index: int) -> list[range]:
        return list(blocks_of(job.manifest.index_range(index)))

    tasks = job.source.tasks(block for index in indices for block in blocks(index))
    return ((index, list(islice(tasks, len(blocks(index))))) for index in indices)


def on_threads(
    job: Job, folder: Folder, indices: Sequence[int], threads: int, advance: Advance
) -> Iterator[Written]:
    stop = threading.Event()

    def blocks(tasks: list[Task]) -> Iterator[Block]:
        for task in tasks:
            if stop.is_set():
                raise Cancelled
            yield task()
            advance(BLOCK_ROWS)

    def work(part: tuple[int, list[Task]]) -> Written:
        return _write_part(job, folder, part[0], blocks(part[1]))

    return in_order(work, _with_tasks(job, indices), threads, stop.set)


def on_a_cluster(
    job: Job, folder: Folder, indices: Sequence[int], cluster: Cluster, advance: Advance
) -> Iterator[Written]:
    """A worker makes a space's rows from the part's number. A table's are sent to it."""
    if isinstance(job.source, TableSource):
        read = ((index, [task() for task in tasks]) for index, tasks in _with_tasks(job, indices))
        results = cluster.map(partial(_part_of_a_table, job, folder), read)
    else:
        batch = cluster.batch(len(indices), MOST_PARTS_A_TASK)
        results = cluster.map(partial(_part_of_a_space, job, folder), indices, batch)
    for written in results:
        advance(job.manifest.part_span)
        yield written


def _part_of_a_table(job: Job, folder: Folder, part: tuple[int, list[Block]]) -> Written:
    return _write_part(job, folder, *part)


def _part_of_a_space(job: Job, folder: Folder, index: int) -> Written:
    tasks = job.source.tasks(blocks_of(job.manifest.index_range(index)))
    return _write_part(job, folder, index, (task() for task in tasks))
