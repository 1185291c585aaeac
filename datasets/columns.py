"""Compact columns, which take less memory than Arrow's: constants, grid axes and narrow integers.

The Parquet writer encodes compact columns directly. Other code converts them with `as_arrow`.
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

_INTEGER_RANGES = [np.iinfo(dtype) for dtype in (np.uint8, np.uint16, np.int32, np.int64)]


@dataclass(frozen=True, eq=False)
class Repeated:
    """An axis of a grid, in which row `i` holds `values[(start + i) // stride % len(values)]`.

    With a single value, the column is a constant.
    """

    values: Array
    """One cycle of the axis. Every value here appears in at least one row."""
    stride: int
    """The length of a run: the number of consecutive rows that hold the same value."""
    start: int
    """How far into the first run the column begins. It is less than `stride`."""
    rows: int

    @staticmethod
    def constant(value: Any, rows: int, dtype: DTypeLike | None = None) -> "Repeated":
        return Repeated(np.array([value], dtype), stride=1, start=0, rows=rows)

    @staticmethod
    def positions(indices: range, stride: int, size: int) -> "Repeated":
        """Return the column of `index // stride % size` over a range that is not empty."""
        first_run = indices.start // stride
        runs = indices[-1] // stride - first_run + 1
        first_value = first_run % size
        count = min(size, runs)
        if count == 1:
            return Repeated.constant(first_value, len(indices))

        # Count up from `first_value` and wrap at `size`. Starting one cycle lower avoids both a
        # division for each value and an overflow when `size` is near the 64-bit limit.
        values = np.arange(first_value - size, first_value - size + count)
        values[: size - first_value] += size

        # A stride longer than the column leaves two values, and only the row of the change matters.
        first_run_rows = stride - indices.start % stride
        stride = min(stride, len(indices))
        return Repeated(values, stride=stride, start=stride - first_run_rows, rows=len(indices))

    def __len__(self) -> int:
        return self.rows

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def with_values(self, values: Array) -> "Repeated":
        """Return the same pattern of runs over other values."""
        return Repeated(values, self.stride, self.start, self.rows)

    def expanded(self, dtype: DTypeLike | None = None, rows: int | None = None) -> Array:
        """Return an array with a value for each row. `rows` may extend the pattern past its end."""
        if rows is None:
            rows = self.rows
        result = allocate(rows, dtype or self.dtype)
        if len(self.values) == 1:
            result.fill(self.values[0])
            return result

        # Write one period: the rest of the first run, some whole runs, and the start of another.
        period = min(self.stride * len(self.values), rows)
        head_end = min(self.stride - self.start, period)
        runs = (period - head_end) // self.stride
        tail_start = head_end + runs * self.stride
        result[:head_end] = self.values[0]
        result[head_end:tail_start].reshape(runs, self.stride)[:] = self.values[1 : runs + 1, None]
        result[tail_start:period] = self.values[(runs + 1) % len(self.values)]

        # Double the filled rows until the column is full.
        filled = period
        while filled < rows:
            count = min(filled, rows - filled)
            result[filled : filled + count] = result[:count]
            filled += count
        return result


Values = Array | Repeated
"""The numbers of a column, either one for each row or as a repeating pattern."""


def expanded(values: Values, dtype: DTypeLike | None = None) -> Array:
    """Return an array with a value for each row, cast to `dtype` without a range check."""
    if isinstance(values, Repeated):
        return values.expanded(dtype)
    if dtype is None or values.dtype == dtype:
        return values
    result = allocate(len(values), dtype)
    np.copyto(result, values, casting="unsafe")
    return result


def stored_values(values: Values) -> Array:
    """Return an array that has each of the column's values at least once, and no other value."""
    return values.values if isinstance(values, Repeated) else values


def selected(values: Values, keep: Array, count: int) -> Values:
    """Return the rows for which `keep` is true, of which there are `count`."""
    if isinstance(values, Repeated) and len(values.values) == 1:
        return replace(values, rows=count)
    return expanded(values)[keep]


def narrowest(low: float, high: float) -> np.dtype[Any]:
    """Return the first of uint8, uint16, int32 and int64 that holds the range `low` to `high`."""
    return next(info.dtype for info in _INTEGER_RANGES if info.min <= low and high <= info.max)


class Flat(NamedTuple):
    """A column of scalars: numbers, booleans, or the codes of labels.

    Integers may be stored at any width, and become int64 in Arrow and Parquet.
    """

    values: Values
    valid: Array | None = None
    """A mask that is false for each null, or None if the column has no nulls."""
    labels: pa.Array | None = None
    """The dictionary that `values` index, if the column holds labels."""
    label_type: pa.DataType | None = None
    """The Arrow type of the codes, if the column holds labels."""

    @property
    def type(self) -> pa.DataType:
        if self.labels is not None:
            return pa.dictionary(self.label_type, self.labels.type)
        if self.values.dtype.kind in "iu":
            return pa.int64()
        return pa.from_numpy_dtype(self.values.dtype)

    def to_arrow(self) -> pa.Array:
        value_type = self.type if self.labels is None else self.label_type
        validity = None if self.valid is None else bitmap(self.valid)
        array = to_arrow(expanded(self.values, numpy_type(value_type)), validity)
        return array if self.labels is None else labelled(array, self.labels)


@dataclass(frozen=True)
class Extents:
    """A column of shapes of one rank, stored axis by axis.

    Code that is compiled for such a column needs no loop over the axes.
    """

    axes: tuple[Values | int, ...]
    """The extents along each axis. A constant may be a number, and equal axes share one array."""
    rows: int

    type = SHAPE_TYPE

    @property
    def columns(self) -> list[Values]:
        """The axes, with each plain number as a constant column."""
        return [
            Repeated.constant(axis, self.rows) if isinstance(axis, int) else axis
            for axis in self.axes
        ]

    def to_arrow(self) -> pa.Array:
        rank = len(self.axes)
        extents = allocate(self.rows * rank, np.int64)
        for position, axis in enumerate(self.axes):
            extents[position::rank] = axis if isinstance(axis, int) else expanded(axis)
        buffers = [None, _uniform_offsets(self.rows, rank)]
        return pa.Array.from_buffers(SHAPE_TYPE, self.rows, buffers, children=[to_arrow(extents)])


@functools.lru_cache(maxsize=4)
def _uniform_offsets(rows: int, rank: int) -> pa.Buffer:
    """Return Arrow's offsets for `rows` lists of `rank` items each."""
    return pa.py_buffer(np.arange(0, (rows + 1) * rank, rank))


Column: TypeAlias = pa.Array | Flat | Extents


def as_arrow(column: Column) -> pa.Array:
    return column.to_arrow() if isinstance(column, Flat | Extents) else column


def compact(column: Column) -> Column:
    """Return an Arrow array of int64, booleans or labels as a `Flat`, and any other unchanged."""
    if isinstance(column, Flat | Extents):
        return column
    valid = to_numpy(column.is_valid()) if column.null_count else None
    if column.type in (pa.int64(), pa.bool_()):
        return Flat(to_numpy(column), valid)
    if pa.types.is_dictionary(column.type) and not column.type.ordered:
        labels = column.dictionary
        if is_text(labels.type) and len(labels) and not labels.null_count:
            codes = to_numpy(column.indices)
            return Flat(codes, valid, labels=labels, label_type=column.type.index_type)
    return column


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table, stored by column."""

    columns: dict[str, Column]
    rows: int

    def arrow(self, name: str) -> pa.Array:
        """Return one column as an Arrow array."""
        return as_arrow(self.columns[name])

    def table(self) -> pa.Table:
        """Return all columns as an Arrow table."""
        return pa.table({name: self.arrow(name) for name in self.columns})


def concatenated(blocks: Sequence[Block]) -> Block:
    """Join one or more blocks that have the same columns, end to end."""
    if len(blocks) == 1:
        return blocks[0]
    rows = sum(block.rows for block in blocks)
    columns = {}
    for name in blocks[0].columns:
        columns[name] = _concatenate_columns([block.columns[name] for block in blocks], rows)
    return Block(columns, rows)


def _concatenate_columns(columns: Sequence[Column], rows: int) -> Column:
    """Join columns. The result is compact if they are all compact in the same way."""
    flats = [column for column in columns if isinstance(column, Flat) and column.valid is None]
    if len(flats) == len(columns) and all(flat.labels is flats[0].labels for flat in flats):
        values = _concatenate_values([flat.values for flat in flats], rows)
        return flats[0]._replace(values=values)

    shapes = [column for column in columns if isinstance(column, Extents)]
    if len(shapes) == len(columns):
        by_axis = zip(*(shape.columns for shape in shapes), strict=True)
        return Extents(tuple(_concatenate_values(axis, rows) for axis in by_axis), rows)

    return pa.chunked_array(map(as_arrow, columns)).combine_chunks()


def _concatenate_values(segments: Sequence[Values], rows: int) -> Values:
    """Join values. Segments that all hold the same constant, bit for bit, stay a constant."""
    stored = [stored_values(segment) for segment in segments]
    if all(len(values) == 1 and values.tobytes() == stored[0].tobytes() for values in stored):
        return Repeated.constant(stored[0][0], rows)
    return np.concatenate([expanded(segment) for segment in segments])
