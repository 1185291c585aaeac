"""Running a flat loop in cache-sized chunks, on every core if the array is large."""

from collections.abc import Callable

from tilewright.runtime.threads import ordered_map, thread_count

CHUNK = 1 << 16
_A_THREAD = 1 << 19


def in_chunks(work: Callable[[slice], object], size: int, threads: int | None = 1) -> None:
    """Chunks start at multiples of CHUNK, whatever the number of threads."""

    def stretch(start: int) -> None:
        for first in range(start, min(start + _A_THREAD, size), CHUNK):
            work(slice(first, first + CHUNK))

    count = thread_count(threads)
    for _ in ordered_map(stretch, range(0, size, _A_THREAD), count if size > _A_THREAD else 1):
        pass
