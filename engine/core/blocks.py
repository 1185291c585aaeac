"""Cutting a range of row indices into blocks, which are processed one at a time."""

from collections.abc import Iterator

BLOCK_ROWS = 1 << 17


def blocks_of(indices: range, size: int = BLOCK_ROWS) -> Iterator[range]:
    """Yield consecutive ranges of at most `size` indices.

    An empty range yields one empty block, so that a result with no rows still gets its columns.
    """
    if not indices:
        yield indices
    for start in range(indices.start, indices.stop, size):
        yield range(start, min(start + size, indices.stop))
