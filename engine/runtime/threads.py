"""Runs work on a pool of threads, with the results in order and a bound on the work in flight.

Threads suffice because the compiled loops release the GIL. numba's own parallel layer is not used,
since it aborts the process after a fork or when two threads enter it. A pool lasts for only one
call, so a forked child inherits none.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tilewright.datasets.errors import InputError, quote

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024
_PENDING_ITEMS_PER_THREAD = 2


def thread_count(threads: int | None) -> int:
    """Validate a number of threads. For None, return the number of cores this process may use."""
    if threads is None:
        affinity = getattr(os, "sched_getaffinity", None)  # macOS and Windows lack it.
        if affinity:
            return len(affinity(0))
        return os.cpu_count() or 1
    if not hasattr(threads, "__index__") or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {quote(threads)}")
    return int(threads)


def ordered_map(
    work: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    cancel: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    """Yield `work(item)` for each item in order, computing the results on `threads` threads.

    `cancel` is called before the pool shuts down, for whatever reason. It should make any work
    that is still running end early.
    """
    if threads == 1:
        yield from map(work, items)
        return

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="tilewright")
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= _PENDING_ITEMS_PER_THREAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        cancel()
        pool.shutdown(cancel_futures=True)
