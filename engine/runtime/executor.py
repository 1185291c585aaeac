"""The executors that run a job's work items: this machine's threads, or a Dask cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from tilewright.runtime.cluster.client import connected
from tilewright.runtime.cluster.worker import VersionSource
from tilewright.runtime.progress import Advance
from tilewright.runtime.threads import Cancelled, ordered_map

T = TypeVar("T")
R = TypeVar("R")

_LEAST_TASKS_PER_THREAD = 16


class Executor(Protocol):
    @property
    def threads(self) -> int:
        """The number of items that can run at the same time."""

    def warm_up(self, compile_loops: Callable[[], object]) -> None:
        """Call `compile_loops` on this thread if the work will run in this process."""

    def map(
        self, work: Callable[[T, Advance], R], items: Iterable[T], advance: Advance, batch: int = 1
    ) -> Iterator[R]:
        """Yield `work(item, advance)` for each item. The results may come in any order.

        `work` reports its progress by calling its second argument. A cluster sends `batch` items
        in each task, and may run an item twice if a worker is lost.
        """


class ThreadExecutor:
    """Runs work on threads of this process, and yields the results in the order of the items."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def warm_up(self, compile_loops: Callable[[], object]) -> None:
        compile_loops()

    def map(
        self, work: Callable[[T, Advance], R], items: Iterable[T], advance: Advance, batch: int = 1
    ) -> Iterator[R]:
        stop = threading.Event()

        def advance_unless_stopped(steps: int) -> None:
            advance(steps)
            if stop.is_set():
                raise Cancelled

        remaining = iter(items)
        first = list(islice(remaining, min(self.threads, 2)))
        threads = self.threads if len(first) > 1 else 1  # A single item does not repay a pool.
        return ordered_map(
            lambda item: work(item, advance_unless_stopped),
            chain(_drained(first), remaining),
            threads,
            cancel=stop.set,
        )


def _drained(items: list[T]) -> Iterator[T]:
    """Yield the items and keep no reference to them, since each may hold many rows."""
    while items:
        yield items.pop(0)


@contextlib.contextmanager
def open_executor(
    threads: int, scheduler: Any = None, versions: VersionSource = dict
) -> Iterator[Executor]:
    """Yield a cluster if `scheduler` is a Dask client or an address, and otherwise local threads.

    Every worker of a cluster must get the same result from `versions` as this process does.
    """
    if scheduler is None:
        yield ThreadExecutor(threads)
        return
    with connected(scheduler, versions) as cluster:
        yield cluster


def batch_size(executor: Executor, items: int, most: int) -> int:
    """Return how many items to put in one task, such that each thread still gets many tasks."""
    return max(1, min(most, items // (executor.threads * _LEAST_TASKS_PER_THREAD)))
