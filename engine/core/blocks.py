"""Cutting a range of rows into blocks."""

from collections.abc import Iterator

BLOCK_ROWS = 1 << 17


def blocks_of(indices: range, size: int = BLOCK_ROWS) -> Iterator[range]:
    """At least one block, so that an empty table still gives its columns."""
    starts = range(indices.start, max(indices.stop, indices.start + 1), size)
    return (range(start, min(start + size, indices.stop)) for start in starts)
