"""Formats the CSV lines of a large result in one compiled loop. The bytes equal `csv_rows`'s.

A line is a sequence of *fields*, which vary from row to row, each followed by a *suffix*, which
does not. Commas, the brackets of a shape and the cells of constant columns all become suffixes.
"""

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
"""For texts up to this long, reserving this much for every row is quicker than adding them up."""
_PADDING_WORDS = 9 * 8
"""Nine cache lines. Without them, the fields of one line could all fall in the same cache set."""
_join_lines = Native(join_lines, is_standalone=True)


class _CsvField(NamedTuple):
    """A part of a line that varies from row to row."""

    values: Array
    """An integer to write for each row, or ABSENT for none. With `texts`, an index into those."""
    texts: pa.Array | None = None


_LinePart = _CsvField | str
"""A field, or text that is the same in every line."""


def csv_lines(block: Block, total_rows: int) -> pa.Buffer:
    """Return the lines for one block of a result that has `total_rows` rows in all."""
    if total_rows < _MIN_COMPILED_ROWS or not block.rows:
        return csv_rows(block.table())

    # The first field is empty, so that a line can start with a suffix.
    fields = [_CsvField(np.full(1, ABSENT))]
    suffixes = [""]
    separators = [","] * (len(block.columns) - 1) + ["\n"]
    for column, separator in zip(block.columns.values(), separators, strict=True):
        for part in (*_cell_parts(compact(column), block.rows), separator):
            if isinstance(part, str):
                suffixes[-1] += part
            else:
                fields.append(part)
                suffixes.append("")
    return _encode(fields, suffixes, block.rows)


def _cell_parts(column: Column, rows: int) -> list[_LinePart]:
    if isinstance(column, Extents):
        return _shape_parts(column)
    if isinstance(column, Flat):
        if column.labels is not None:
            return [_label_part(column, tuple(column.labels.to_pylist()))]
        if column.values.dtype == bool:
            return [_label_part(column, (False, True))]
        # The loop would take a real value that equals ABSENT for a blank.
        if column.type == pa.int64() and stored_values(column.values).min() > ABSENT:
            return [_integer_part(column.values, column.valid)]
    return [_CsvField(np.arange(rows), csv_cells(as_arrow(column)))]


def _shape_parts(shapes: Extents) -> list[_LinePart]:
    parts: list[_LinePart] = ['"[']
    for axis, extents in enumerate(shapes.columns):
        if axis:
            parts.append(",")
        parts.append(_integer_part(extents, valid=None))
    return [*parts, ']"']


def _integer_part(values: Values, valid: Array | None) -> _LinePart:
    if valid is not None:
        return _CsvField(np.where(valid, expanded(values, np.int64), ABSENT))
    stored = stored_values(values)
    return str(stored[0]) if is_constant(stored) else _CsvField(expanded(values))


def _label_part(column: Flat, labels: tuple[str | bool, ...]) -> _LinePart:
    texts = _label_cells(labels)
    if column.valid is not None:
        blank_code = len(texts)
        codes = np.where(column.valid, expanded(column.values, np.int64), blank_code)
        return _CsvField(codes, pa.concat_arrays([texts, pa.array([""])]))
    codes = stored_values(column.values)
    if is_constant(codes):
        return str(texts[int(codes[0])])
    return _CsvField(expanded(column.values), texts)


@functools.lru_cache(maxsize=16)
def _label_cells(labels: tuple[str | bool, ...]) -> pa.Array:
    return csv_cells(pa.array(labels))


@functools.cache
def _digit_table() -> Array:
    """Return the bytes of 0000, 0001 and so on to 9999."""
    text = "".join(f"{number:04}" for number in range(DIGIT_GROUPS)) + " " * SLACK_BYTES
    return np.frombuffer(text.encode(), np.uint8)


def _max_bytes(field: _CsvField, rows: int) -> int:
    """Return an upper bound on the bytes that a field takes in all the lines together."""
    if field.texts is None:
        return rows * MAX_INTEGER_BYTES
    lengths = to_numpy(pc.binary_length(field.texts))
    if lengths.max() <= _SHORT_TEXT_BYTES:
        return rows * _SHORT_TEXT_BYTES
    return int(lengths[field.values].sum())


def _encode(fields: list[_CsvField], suffixes: list[str], rows: int) -> pa.Buffer:
    """Lay the fields and all their texts out as `join_lines` takes them, and call it."""
    stride = rows + _PADDING_WORDS
    matrix = allocate(len(fields) * stride, np.int64).reshape(len(fields), stride)
    text_groups = [pa.array(suffixes, pa.string())]
    first_texts = np.full(len(fields), INTEGERS)
    for i, field in enumerate(fields):
        matrix[i, :rows] = field.values
        if field.texts is not None:
            first_texts[i] = sum(map(len, text_groups))
            text_groups.append(field.texts)
    text_groups.append(pa.array([" " * SLACK_BYTES]))
    texts = pa.concat_arrays([group.cast(pa.large_string()) for group in text_groups])
    _, offsets, characters = texts.buffers()

    suffix_bytes = rows * len("".join(suffixes).encode())
    field_bytes = sum(_max_bytes(field, rows) for field in fields)
    out = allocate(suffix_bytes + field_bytes + SLACK_BYTES, np.uint8)
    size_bytes = _join_lines(
        matrix,
        first_texts,
        np.frombuffer(characters, np.uint8),
        np.frombuffer(offsets, np.int64),
        _digit_table(),
        out,
        rows,
    )
    return pa.py_buffer(out[:size_bytes])
