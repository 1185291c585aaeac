"""The executors that run a job's work items: this machine's threads, or a Dask cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from tilewright.runtime.cluster.client import connected
from tilewright.runtime.cluster.worker import VersionSource
from tilewright.runtime.progress import Advance
from tilewright.runtime.threads import ordered_map

T = TypeVar("T")
R = TypeVar("R")

_MIN_TASKS_PER_THREAD = 16


class Executor(Protocol):
    """Something that applies a function to many work items in parallel."""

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


class _WorkCancelled(Exception):
    """Raised in a thread when it reports progress after the caller has stopped reading results."""


class ThreadExecutor:
    """The `Executor` that runs work on this process's threads. It yields the results in order."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def warm_up(self, compile_loops: Callable[[], object]) -> None:
        compile_loops()

    def map(
        self, work: Callable[[T, Advance], R], items: Iterable[T], advance: Advance, batch: int = 1
    ) -> Iterator[R]:
        cancelled = threading.Event()

        def advance_unless_cancelled(steps: int) -> None:
            advance(steps)
            if cancelled.is_set():
                raise _WorkCancelled

        # A single item does not repay starting a pool, so look ahead for a second one.
        remaining = iter(items)
        lookahead = list(islice(remaining, min(self.threads, 2)))
        threads = self.threads if len(lookahead) > 1 else 1
        return ordered_map(
            lambda item: work(item, advance_unless_cancelled),
            chain(_drain(lookahead), remaining),
            threads,
            cancel=cancelled.set,
        )


def _drain(items: list[T]) -> Iterator[T]:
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


def batch_size(executor: Executor, items: int, max_size: int) -> int:
    """Return how many items to put in one task, such that each thread still gets many tasks."""
    min_tasks = executor.threads * _MIN_TASKS_PER_THREAD
    return max(1, min(max_size, items // min_tasks))
