"""A large result's CSV lines from one compiled loop. The bytes are those of `csv_rows`."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilewright.datasets.arrays import Array, allocate, is_constant, to_numpy
from tilewright.datasets.columns import (
    Block,
    Column,
    Extents,
    Flat,
    Values,
    as_arrow,
    compact,
    expanded,
    stored_values,
)
from tilewright.datasets.csv_file import csv_cells, csv_rows
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.csv_encoder import (
    DIGIT_GROUPS,
    INTEGERS,
    MAX_INTEGER_BYTES,
    SLACK_BYTES,
    join_lines,
)
from tilewright.runtime.native import Native

_MIN_COMPILED_ROWS = 1 << 16
"""Arrow writes a smaller result in less time than the loop takes to compile."""
_SHORT_TEXT_BYTES = 32
_join_lines = Native(join_lines, is_standalone=True)


class _Field(NamedTuple):
    values: Array
    texts: pa.Array | None = None
    """The texts that the values number. None if the values are written as integers."""


def csv_lines(block: Block, total_rows: int) -> pa.Buffer:
    if total_rows < _MIN_COMPILED_ROWS or not block.rows:
        return csv_rows(block.table())
    # Text that is the same in every line is joined to what follows the field before it.
    fields, following = [_Field(np.full(1, ABSENT))], [""]
    for column, separator in zip(
        block.columns.values(), [","] * (len(block.columns) - 1) + ["\n"], strict=True
    ):
        for part in (*_parts(compact(column), block.rows), separator):
            if isinstance(part, str):
                following[-1] += part
            else:
                fields.append(part)
                following.append("")
    return _joined(fields, following, block.rows)


def _parts(column: Column, rows: int) -> list[_Field | str]:
    if isinstance(column, Extents):
        parts = [part for axis in column.columns for part in (",", _integers(axis, None))]
        return ['"[', *parts[1:], ']"']
    if isinstance(column, Flat) and (column.labels is not None or column.values.dtype == bool):
        labels = (False, True) if column.labels is None else tuple(column.labels.to_pylist())
        return [_labels(column, _label_cells(labels))]
    if (
        isinstance(column, Flat)
        and column.type == pa.int64()
        and stored_values(column.values).min() > ABSENT
    ):
        return [_integers(column.values, column.valid)]
    return [_Field(np.arange(rows), csv_cells(as_arrow(column)))]


def _integers(values: Values, valid: Array | None) -> _Field | str:
    if valid is not None:
        return _Field(np.where(valid, expanded(values, np.int64), ABSENT))
    stored = stored_values(values)
    return str(stored[0]) if is_constant(stored) else _Field(expanded(values))


@functools.lru_cache(maxsize=16)
def _label_cells(labels: tuple[str | bool, ...]) -> pa.Array:
    return csv_cells(pa.array(labels))


def _labels(column: Flat, texts: pa.Array) -> _Field | str:
    if column.valid is not None:
        codes = np.where(column.valid, expanded(column.values, np.int64), len(texts))
        return _Field(codes, pa.concat_arrays([texts, pa.array([""])]))
    if is_constant(codes := stored_values(column.values)):
        return str(texts[int(codes[0])])
    return _Field(expanded(column.values), texts)


@functools.cache
def _digits() -> Array:
    text = "".join(f"{number:04}" for number in range(DIGIT_GROUPS)) + " " * SLACK_BYTES
    return np.frombuffer(text.encode(), np.uint8)


def _joined(fields: list[_Field], following: list[str], rows: int) -> pa.Buffer:
    groups = [pa.array(following, pa.string())]
    first_texts = np.full(len(fields), INTEGERS)
    most_bytes = rows * len("".join(following).encode())
    stride = rows + 8 * 9  # A power of two would put a line's fields in the same cache set.
    matrix = allocate(len(fields) * stride, np.int64).reshape(len(fields), stride)
    for i, field in enumerate(fields):
        matrix[i, :rows] = field.values
        if field.texts is None:
            most_bytes += rows * MAX_INTEGER_BYTES
        else:
            first_texts[i] = sum(map(len, groups))
            groups.append(field.texts)
            lengths = to_numpy(pc.binary_length(field.texts))
            is_short = lengths.max() <= _SHORT_TEXT_BYTES
            most_bytes += rows * _SHORT_TEXT_BYTES if is_short else int(lengths[field.values].sum())
    texts = pa.concat_arrays(
        [group.cast(pa.large_string()) for group in (*groups, pa.array([" " * SLACK_BYTES]))]
    )
    _, offsets, characters = texts.buffers()
    out = allocate(most_bytes + SLACK_BYTES, np.uint8)
    size = _join_lines(
        matrix,
        first_texts,
        np.frombuffer(characters, np.uint8),
        np.frombuffer(offsets, np.int64),
        _digits(),
        out,
        rows,
    )
    return pa.py_buffer(out[:size])
