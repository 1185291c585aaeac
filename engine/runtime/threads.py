"""Work on a pool of threads, with results in order and a bound on how much is in flight.

The kernels release the GIL. numba's own parallel layer is not used: it aborts the process after a
fork, or when two threads enter it. A pool lasts for one call, so a forked child inherits none.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tilewright.datasets.errors import InputError, quote

MAX_THREADS = 1024

T = TypeVar("T")
R = TypeVar("R")


class Cancelled(Exception):
    """Ends a thread's work early, because no more results are wanted."""


def thread_count(threads: int | None) -> int:
    """By default, every core that this process may use."""
    if threads is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {quote(threads)}")
    return int(threads)


def ordered_map(
    work: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    """`map`, on threads. `cancel` tells running work to give up when no more results are wanted."""
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="tilewright")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancel()
        pool.shutdown(cancel_futures=True)
