"""Running a loop over a flat array in cache-sized chunks, on several threads if it is large."""

from collections.abc import Callable

from tilewright.runtime.threads import ordered_map, thread_count

CHUNK_ELEMENTS = 1 << 16
_TASK_ELEMENTS = 1 << 19
"""A thread takes this many elements at a time, which is a whole number of chunks."""


def for_each_chunk(work: Callable[[slice], object], size: int, threads: int | None = 1) -> None:
    """Call `work` with slices that cover `size` elements. The last one may reach past the end.

    The slices are the same for any number of threads, so the results do not depend on it.
    """

    def run_task(task_start: int) -> None:
        task_stop = min(task_start + _TASK_ELEMENTS, size)
        for start in range(task_start, task_stop, CHUNK_ELEMENTS):
            work(slice(start, start + CHUNK_ELEMENTS))

    workers = thread_count(threads)
    if size <= _TASK_ELEMENTS:
        workers = 1
    for _ in ordered_map(run_task, range(0, size, _TASK_ELEMENTS), workers):
        pass
