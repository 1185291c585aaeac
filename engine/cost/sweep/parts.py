"""Making the parts of a dataset, on threads or on a cluster."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

import pyarrow as pa

from tilewright.cluster.client import Cluster
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.progress import Advance
from tilewright.cost.sweep.sources import Piece, TableSource, Task, block_of
from tilewright.datasets.columns import Block
from tilewright.datasets.folder import Folder
from tilewright.datasets.manifest import status_metadata
from tilewright.runtime.threads import Cancelled, in_order
from tilewright.values.block import blocks_of

MOST_PARTS_A_TASK = 32

R = TypeVar("R")


class Written(NamedTuple):
    statuses: Counter[str]
    size_bytes: int


def write_part(job: Job, folder: Folder, index: int, pieces: Iterable[Piece]) -> Written:
    manifest, statuses = job.manifest, Counter[str]()

    def write(sink: pa.NativeFile) -> None:
        groups = job.encoder.groups(costed(job, pieces, statuses))
        job.encoder.write(sink, groups, manifest.metadata(index), lambda: status_metadata(statuses))

    return Written(statuses, folder.add(manifest.file_name(index), write))


def costed(job: Job, pieces: Iterable[Piece], statuses: Counter[str]) -> Iterator[Block]:
    """The rows of each piece. They are added to `statuses` as they go by."""
    for piece in pieces:
        block = job.rows(piece)
        statuses.update(count_statuses(block))
        yield block


def _with_tasks(job: Job, indices: Sequence[int]) -> Iterator[tuple[int, list[Task]]]:
    """Each of these parts, with a task for each of its blocks."""

    def blocks(index: int) -> list[range]:
        return list(blocks_of(job.manifest.index_range(index), job.block_rows))

    tasks = job.source.tasks(block for index in indices for block in blocks(index))
    return ((index, list(islice(tasks, len(blocks(index))))) for index in indices)


def on_threads(
    job: Job,
    indices: Sequence[int],
    work: Callable[[int, Iterable[Piece]], R],
    threads: int,
    advance: Advance,
) -> Iterator[R]:
    """What `work` makes of each part's number and pieces, in order."""
    stop = threading.Event()

    def pieces(tasks: list[Task]) -> Iterator[Piece]:
        for task in tasks:
            if stop.is_set():
                raise Cancelled
            yield task()
            advance(min(job.block_rows, job.manifest.part_span))

    def run(part: tuple[int, list[Task]]) -> R:
        index, tasks = part
        return work(index, pieces(tasks))

    return in_order(run, _with_tasks(job, indices), threads, stop.set)


def on_a_cluster(
    job: Job, folder: Folder, indices: Sequence[int], cluster: Cluster, advance: Advance
) -> Iterator[Written]:
    """A worker makes a space's rows from the part's number. A table's are sent to it."""
    if isinstance(job.source, TableSource):
        read = (
            (index, [block_of(task()) for task in tasks])
            for index, tasks in _with_tasks(job, indices)
        )
        results = cluster.map(partial(_part_of_a_table, job, folder), read)
    else:
        batch = cluster.batch(len(indices), MOST_PARTS_A_TASK)
        results = cluster.map(partial(_part_of_a_space, job, folder), indices, batch)
    for written in results:
        advance(job.manifest.part_span)
        yield written


def _part_of_a_table(job: Job, folder: Folder, part: tuple[int, list[Piece]]) -> Written:
    return write_part(job, folder, *part)


def _part_of_a_space(job: Job, folder: Folder, index: int) -> Written:
    tasks = job.source.tasks(blocks_of(job.manifest.index_range(index), job.block_rows))
    return write_part(job, folder, index, (task() for task in tasks))
