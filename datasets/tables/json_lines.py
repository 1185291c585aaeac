"""Reading JSON lines files, in which each line is an object that holds one row."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.datasets.errors import InputError, first_line, quote
from tilewright.datasets.tables.table import (
    FileTable,
    TableChunk,
    normalise_column_names,
    read_block,
)
from tilewright.datasets.text import DOS_END_OF_FILE, open_text

_Row = dict[str, Any]

_IGNORED_AROUND_OBJECT = f" \t{DOS_END_OF_FILE}\N{BYTE ORDER MARK}"
_MAX_CACHED_KEY_LISTS = 1000
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, UnicodeError)
"""The exceptions that pyarrow raises on values that have no common Arrow type."""


class _JsonBlock(NamedTuple):
    """A block of decoded rows."""

    rows: list[_Row]
    lines: list[int]
    """The number of each row's line."""

    def column(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]


class JsonLinesTable(FileTable):
    """A table in a JSON lines file.

    A key that a row lacks is null in that row. A column of mixed types, or of objects, becomes
    text. The constructor reads the whole file once, to count its rows and to find their types.
    """

    def __init__(self, path: Path, encoding: str, expected: Collection[str]) -> None:
        super().__init__(path)
        self._encoding = encoding
        self._expected = expected
        self._names_by_keys: dict[tuple[str, ...], list[str]] = {}

        types: dict[str, pa.DataType] = {}
        self.rows = 0
        for block in self._read_blocks():
            self.rows += len(block.rows)
            names = dict.fromkeys(name for row in block.rows for name in row)
            # The rows together must also keep within the limit on columns.
            normalise_column_names(self.label, list(types | names), expected)
            for name in names:
                types[name] = _common_type(types.get(name, pa.null()), block.column(name))
        self.schema = pa.schema(types.items())

    def chunks(self) -> Iterator[TableChunk]:
        for block in self._read_blocks():
            columns = [_to_array(block.column(field.name), field.type) for field in self.schema]
            data = pa.record_batch(columns, schema=self.schema)
            yield TableChunk(data, np.array(block.lines, np.int64))

    def _read_blocks(self) -> Iterator[_JsonBlock]:
        # An object is decoded as a tuple of pairs, since a dict would hide a repeated key.
        decoder = json.JSONDecoder(object_pairs_hook=tuple)
        line_number = 0
        with open_text(self.path, self._encoding) as file:
            while text := read_block(file, self.label):
                block = _JsonBlock(rows=[], lines=[])
                for line in text.removesuffix("\n").split("\n"):
                    line_number += 1
                    if content := line.strip(_IGNORED_AROUND_OBJECT):
                        block.rows.append(self._parse_row(decoder, content, line_number))
                        block.lines.append(line_number)
                yield block

    def _parse_row(self, decoder: json.JSONDecoder, text: str, line_number: int) -> _Row:
        try:
            pairs = decoder.decode(text)
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
            message = f"{quote(text)} is not one JSON object ({reason})"
            raise InputError(f"{self.label}, line {line_number}: {message}") from None
        if not isinstance(pairs, tuple) or not pairs:
            message = f"{quote(text)} is not one JSON object with at least one key"
            raise InputError(f"{self.label}, line {line_number}: {message}")

        keys, values = zip(*pairs, strict=True)
        if keys not in self._names_by_keys:
            self._cache_column_names(keys, line_number)
        row = dict(zip(self._names_by_keys[keys], values, strict=True))

        # Nested values become JSON text. They are decoded again, because the decoder above has
        # turned their objects into tuples.
        may_be_nested = text.count("{") > 1 or text.count("[") > len(row)
        if may_be_nested:
            for name, value in zip(row, json.loads(text).values(), strict=True):
                if _is_nested(value):
                    row[name] = _to_text(value)
        return row

    def _cache_column_names(self, keys: tuple[str, ...], line_number: int) -> None:
        """Work out the column names for a row's keys, which most other rows will share."""
        if len(self._names_by_keys) > _MAX_CACHED_KEY_LISTS:
            self._names_by_keys.clear()
        names = [_escape_surrogates(key) for key in keys]
        location = f"{self.label}, line {line_number}"
        self._names_by_keys[keys] = normalise_column_names(location, names, self._expected)


def _is_nested(value: object) -> bool:
    """Return whether a value is an object, or a list that holds objects or lists."""
    if isinstance(value, list):
        return any(isinstance(item, dict | list) for item in value)
    return isinstance(value, dict)


def _common_type(earlier_type: pa.DataType, values: list[Any]) -> pa.DataType:
    """Return a type that holds these values and the earlier ones. Text holds anything."""
    python_types = set(map(type, values)) - {type(None)}
    mixes_booleans = bool in python_types and len(python_types) > 1
    if earlier_type == pa.string() or mixes_booleans:
        return pa.string()
    try:
        new_type = pa.array(values).type
    except _CONVERSION_ERRORS:
        return pa.string()

    if pa.types.is_null(earlier_type):
        return new_type
    if pa.types.is_null(new_type) or new_type == earlier_type:
        return earlier_type
    return pa.string()


def _to_array(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
    if arrow_type == pa.string():
        values = [None if value is None else _to_text(value) for value in values]
    return pa.array(values, arrow_type)


def _to_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _escape_surrogates(text)


def _escape_surrogates(text: str) -> str:
    """Escape any lone half of a surrogate pair, which JSON can spell but UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
