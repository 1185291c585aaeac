"""JSON lines: one object for each row."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.datasets.errors import InputError, first_line, quote, reading
from tilewright.datasets.tables.table import FileTable, Piece, column_names, read_block
from tilewright.datasets.text import detect_encoding

_Row = dict[str, Any]
_MISFITS = (pa.ArrowException, OverflowError, TypeError, UnicodeError)


class JsonLinesTable(FileTable):
    """A key that a row lacks is null there. A column of mixed types, or of objects, is text."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        self._encoding = detect_encoding(path)
        self._expected = expected
        self._names: dict[tuple[str, ...], list[str]] = {}
        types: dict[str, pa.DataType] = {}
        self.rows = 0
        for rows, _ in self._blocks():
            self.rows += len(rows)
            names = dict.fromkeys(name for row in rows for name in row)
            column_names(self.label, list(types | names), expected)
            for name in names:
                types[name] = _widen(types.get(name, pa.null()), [row.get(name) for row in rows])
        self.schema = pa.schema(types.items())

    def pieces(self) -> Iterator[Piece]:
        for rows, lines in self._blocks():
            columns = [_column([row.get(f.name) for row in rows], f.type) for f in self.schema]
            yield pa.record_batch(columns, schema=self.schema), np.array(lines, np.int64)

    def _blocks(self) -> Iterator[tuple[list[_Row], list[int]]]:
        decoder = json.JSONDecoder(object_pairs_hook=tuple)  # a tuple keeps repeated keys
        number = 0
        with reading(self.path), self.path.open(encoding=self._encoding) as file:
            while block := read_block(file, self.label):
                rows, lines = [], []
                for line in block.removesuffix("\n").split("\n"):
                    number += 1
                    if text := line.strip(" \t\x1a\ufeff"):
                        rows.append(self._row(decoder, text, number))
                        lines.append(number)
                yield rows, lines

    def _row(self, decoder: json.JSONDecoder, text: str, number: int) -> _Row:
        try:
            pairs = decoder.decode(text)
        except (ValueError, RecursionError) as error:
            reason = error.msg if isinstance(error, json.JSONDecodeError) else first_line(error)
            message = f"{quote(text)} is not one JSON object ({reason})"
            raise InputError(f"{self.label}, line {number}: {message}") from None
        if not isinstance(pairs, tuple) or not pairs:
            message = f"{quote(text)} is not one JSON object with at least one key"
            raise InputError(f"{self.label}, line {number}: {message}")
        keys, values = zip(*pairs, strict=True)
        if keys not in self._names:
            if len(self._names) > 1000:
                self._names.clear()
            printable = [_encodable(key) for key in keys]
            where = f"{self.label}, line {number}"
            self._names[keys] = column_names(where, printable, self._expected)
        row = dict(zip(self._names[keys], values, strict=True))
        if text.count("{") > 1 or text.count("[") > len(row):
            nested = json.loads(text).values()
            for name, value in zip(row, nested, strict=True):
                if isinstance(value, dict | list) and not _is_flat(value):
                    row[name] = _as_text(value)
        return row


def _is_flat(value: dict[str, Any] | list[Any]) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)


def _widen(seen: pa.DataType, values: list[Any]) -> pa.DataType:
    """The narrowest type that holds these values as well as those seen before."""
    kinds = set(map(type, values)) - {type(None)}
    if seen == pa.string() or (bool in kinds and len(kinds) > 1):
        return pa.string()
    try:
        found = pa.array(values).type
    except _MISFITS:
        return pa.string()
    if pa.types.is_null(seen) or pa.types.is_null(found):
        return found if pa.types.is_null(seen) else seen
    return seen if seen == found else pa.string()


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [None if value is None else _as_text(value) for value in values]
    return pa.array(values, kind)


def _as_text(value: object) -> str:
    return _encodable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
