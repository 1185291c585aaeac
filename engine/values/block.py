"""Rows on their way to a kernel, with every input already of its proper kind."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import SHAPE_TYPE, Array, allocate, to_arrow

BLOCK_ROWS = 1 << 17


def blocks_of(indices: range, size: int = BLOCK_ROWS) -> Iterator[range]:
    """At least one block, so that an empty table still gives its columns."""
    starts = range(indices.start, max(indices.stop, indices.start + 1), size)
    return (range(start, min(start + size, indices.stop)) for start in starts)


@dataclass(frozen=True)
class Extents:
    """Shapes of one rank, held an axis at a time. A loop compiled for them has no loop over axes.

    An axis that is 1 in every row is the number 1, and axes that are equal share one array.
    """

    axes: tuple[Array | int, ...]
    rows: int

    def to_arrow(self) -> pa.Array:
        rank = len(self.axes)
        values = allocate(self.rows * rank, np.int64)
        for i, extent in enumerate(self.axes):
            values[i::rank] = extent
        buffers = [None, _offsets(self.rows, rank)]
        return pa.Array.from_buffers(SHAPE_TYPE, self.rows, buffers, children=[to_arrow(values)])


@functools.lru_cache(maxsize=4)
def _offsets(rows: int, rank: int) -> pa.Buffer:
    return pa.py_buffer(np.arange(0, (rows + 1) * rank, rank))


@dataclass(frozen=True)
class Block:
    columns: dict[str, pa.Array | Extents]
    rows: int

    def arrow(self, name: str) -> pa.Array:
        column = self.columns[name]
        return column.to_arrow() if isinstance(column, Extents) else column
