"""Columns that take less memory than Arrow's: constants, the axes of a grid, and narrow integers.

The Parquet writer encodes these as they are. Anything else asks for `as_arrow`.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from tilewright.datasets.arrays import (
    SHAPE_TYPE,
    Array,
    allocate,
    bitmap,
    is_text,
    labelled,
    numpy_type,
    to_arrow,
    to_numpy,
)

_INTEGER_TYPES = [np.iinfo(kind) for kind in (np.uint8, np.uint16, np.int32, np.int64)]


@dataclass(frozen=True, eq=False)
class Repeated:
    """An axis of a grid: row `i` holds `values[(start + i) // stride % len(values)]`.

    With one value it is a constant. `start` is below `stride`, and some row holds each value.
    """

    values: Array
    stride: int
    start: int
    rows: int

    @staticmethod
    def constant(value: Any, rows: int, dtype: DTypeLike | None = None) -> "Repeated":
        return Repeated(np.array([value], dtype), stride=1, start=0, rows=rows)

    @staticmethod
    def positions(indices: range, stride: int, size: int) -> "Repeated":
        """`index // stride % size` for each of at least one index."""
        first = indices.start // stride
        count = min(size, indices[-1] // stride - first + 1)
        if count == 1:
            return Repeated.constant(first % size, len(indices))
        values = np.arange(first % size - size, first % size - size + count)
        values[: size - first % size] += size
        # A stride longer than the rows leaves two values, and only the place of the change matters.
        head = stride - indices.start % stride
        stride = min(stride, len(indices))
        return Repeated(values, stride=stride, start=stride - head, rows=len(indices))

    def __len__(self) -> int:
        return self.rows

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def holding(self, values: Array) -> "Repeated":
        """The same pattern over other values."""
        return Repeated(values, self.stride, self.start, self.rows)

    def expanded(self, dtype: DTypeLike | None = None, rows: int | None = None) -> Array:
        """A value for each row, by filling and copying. `rows` may go past the column's own."""
        rows = self.rows if rows is None else rows
        result = allocate(rows, dtype or self.dtype)
        if len(self.values) == 1:
            result.fill(self.values[0])
            return result
        period = min(self.stride * len(self.values), rows)
        head = min(self.stride - self.start, period)
        whole = (period - head) // self.stride
        tail = head + whole * self.stride
        result[:head] = self.values[0]
        result[head:tail].reshape(whole, self.stride)[:] = self.values[1 : whole + 1, None]
        result[tail:period] = self.values[(whole + 1) % len(self.values)]
        while period < rows:
            more = min(period, rows - period)
            result[period : period + more] = result[:more]
            period += more
        return result


Values = Array | Repeated


def expanded(values: Values, dtype: DTypeLike | None = None) -> Array:
    if isinstance(values, Repeated):
        return values.expanded(dtype)
    if dtype is None or values.dtype == dtype:
        return values
    np.copyto(result := allocate(len(values), dtype), values, casting="unsafe")
    return result


def stored_values(values: Values) -> Array:
    """An array that has each of the column's values at least once, and no other."""
    return values.values if isinstance(values, Repeated) else values


def selected(values: Values, keep: Array, count: int) -> Values:
    """The `count` rows for which `keep` is true."""
    if isinstance(values, Repeated) and len(values.values) == 1:
        return replace(values, rows=count)
    return expanded(values)[keep]


def narrowest(low: float, high: float) -> np.dtype[Any]:
    """The smallest integer type that holds both."""
    return next(kind.dtype for kind in _INTEGER_TYPES if kind.min <= low and high <= kind.max)


class Flat(NamedTuple):
    """Numbers, booleans or the codes of labels. Integers of any width stand for int64."""

    values: Values
    valid: Array | None = None
    """False for each null. None if there is none."""
    labels: pa.Array | None = None
    label_type: pa.DataType | None = None
    """The Arrow type of the codes, if there are labels."""

    @property
    def type(self) -> pa.DataType:
        if self.labels is not None:
            return pa.dictionary(self.label_type, self.labels.type)
        return (
            pa.int64() if self.values.dtype.kind in "iu" else pa.from_numpy_dtype(self.values.dtype)
        )

    def to_arrow(self) -> pa.Array:
        kind = self.type if self.labels is None else self.label_type
        values = expanded(self.values, numpy_type(kind))
        array = to_arrow(values, None if self.valid is None else bitmap(self.valid))
        return array if self.labels is None else labelled(array, self.labels)


@dataclass(frozen=True)
class Extents:
    """Shapes of one rank, held an axis at a time. A loop compiled for them has no loop over axes.

    An axis that is the same in every row may be a number, and axes that are equal share one array.
    """

    axes: tuple[Values | int, ...]
    rows: int

    type = SHAPE_TYPE

    @property
    def columns(self) -> list[Values]:
        return [
            Repeated.constant(axis, self.rows) if isinstance(axis, int) else axis
            for axis in self.axes
        ]

    def to_arrow(self) -> pa.Array:
        rank = len(self.axes)
        values = allocate(self.rows * rank, np.int64)
        for i, extent in enumerate(self.axes):
            values[i::rank] = extent if isinstance(extent, int) else expanded(extent)
        buffers = [None, _offsets(self.rows, rank)]
        return pa.Array.from_buffers(SHAPE_TYPE, self.rows, buffers, children=[to_arrow(values)])


@functools.lru_cache(maxsize=4)
def _offsets(rows: int, rank: int) -> pa.Buffer:
    return pa.py_buffer(np.arange(0, (rows + 1) * rank, rank))


Column: TypeAlias = pa.Array | Flat | Extents


def as_arrow(column: Column) -> pa.Array:
    return column.to_arrow() if isinstance(column, Flat | Extents) else column


def compact(column: Column) -> Column:
    """An Arrow array of int64, booleans or labels as a `Flat`. Any other column stays as it is."""
    if isinstance(column, Flat | Extents):
        return column
    valid = to_numpy(column.is_valid()) if column.null_count else None
    if column.type in (pa.int64(), pa.bool_()):
        return Flat(to_numpy(column), valid)
    if pa.types.is_dictionary(column.type) and not column.type.ordered:
        labels = column.dictionary
        if is_text(labels.type) and len(labels) and not labels.null_count:
            return Flat(to_numpy(column.indices), valid, labels, column.type.index_type)
    return column


@dataclass(frozen=True)
class Block:
    """Some consecutive rows, by column."""

    columns: dict[str, Column]
    rows: int

    def arrow(self, name: str) -> pa.Array:
        return as_arrow(self.columns[name])

    def table(self) -> pa.Table:
        return pa.table({name: self.arrow(name) for name in self.columns})


def concatenated(blocks: Sequence[Block]) -> Block:
    """At least one block, all with the same columns, end to end."""
    if len(blocks) == 1:
        return blocks[0]
    rows = sum(block.rows for block in blocks)
    columns = {
        name: _joined([block.columns[name] for block in blocks], rows) for name in blocks[0].columns
    }
    return Block(columns, rows)


def _joined(parts: Sequence[Column], rows: int) -> Column:
    flats = [part for part in parts if isinstance(part, Flat) and part.valid is None]
    if len(flats) == len(parts) and all(flat.labels is flats[0].labels for flat in flats):
        return flats[0]._replace(values=_joined_values([flat.values for flat in flats], rows))
    shapes = [part for part in parts if isinstance(part, Extents)]
    if len(shapes) == len(parts):
        by_axis = zip(*(shape.columns for shape in shapes), strict=True)
        return Extents(tuple(_joined_values(axis, rows) for axis in by_axis), rows)
    return pa.chunked_array(map(as_arrow, parts)).combine_chunks()


def _joined_values(parts: Sequence[Values], rows: int) -> Values:
    stored = [stored_values(part) for part in parts]
    if all(len(values) == 1 and values.tobytes() == stored[0].tobytes() for values in stored):
        return Repeated.constant(stored[0][0], rows)
    return np.concatenate([expanded(part) for part in parts])
