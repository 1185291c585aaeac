"""What every table format offers: names, a row count, a digest, and batches of a chosen size."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, reading
from tilewright.datasets.text import canonical_name

MAX_COLUMNS = 1000
MAX_LINE_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 4 << 20

Piece = tuple[pa.RecordBatch, Array | None]
"""Some rows of a table and, for a text file, the line on which each starts."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, which remember where they came from."""

    table: "Table"
    start: int
    data: pa.Table
    lines: Array | None

    def only(self, column: str) -> "Batch":
        return replace(self, data=self.data.select([column]))

    def locate(self, index: int, column: str) -> str:
        line = "" if self.lines is None else f" (line {self.lines[index]})"
        return f"{self.table.label}, row {self.start + index + 1}{line}, column {column!r}"


class Table(ABC):
    label: str
    schema: pa.Schema
    rows: int
    dot_is_decimal = True
    """False where `2.000` might mean two thousand."""

    @abstractmethod
    def pieces(self) -> Iterator[Piece]:
        """Every row in order, in whatever lengths suit the format."""

    @abstractmethod
    def digest(self) -> str:
        """A SHA-256 of the content."""

    def batches(self, size: int) -> Iterator[Batch]:
        """Batches of exactly `size` rows, then a shorter one. An empty table gives an empty one."""
        start, held = 0, self.schema.empty_table()
        held_lines: Array | None = None
        for piece, lines in self.pieces():
            fresh = pa.Table.from_arrays(piece.columns, schema=self.schema)
            held = pa.concat_tables([held, fresh]) if len(held) else fresh
            if lines is not None:
                held_lines = lines if held_lines is None else np.concatenate([held_lines, lines])
            while len(held) >= size:
                yield Batch(self, start, held.slice(0, size), held_lines)
                start, held = start + size, held.slice(size)
                held_lines = None if held_lines is None else held_lines[size:]
        if start + len(held) != self.rows:
            raise InputError(f"{self.label}: the file changed while it was being read")
        if len(held) or not start:
            yield Batch(self, start, held, held_lines)

    def _set_schema(self, fields: Sequence[pa.Field], expected: Collection[str]) -> None:
        names = column_names(self.label, [field.name for field in fields], expected)
        self.schema = pa.schema(map(pa.Field.with_name, fields, names))


class FileTable(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.label = str(path)

    def digest(self) -> str:
        with reading(self.path), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def column_names(label: str, names: Sequence[str], expected: Collection[str]) -> list[str]:
    """The names trimmed, each expected one in its proper spelling. No two may be the same."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{label}: {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
    spelling = {canonical_name(name): name for name in expected}
    result: dict[str, str] = {}
    for name in names:
        proper = name if name in expected else spelling.get(canonical_name(name), name.strip())
        if proper in result:
            both = f"{quote(result[proper])} and {quote(name)}"
            raise InputError(f"{label}: two columns are named {quote(proper)}: {both}")
        result[proper] = name
    return list(result)


def read_line(file: TextIO, label: str) -> str:
    line = file.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{label}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line


def read_block(file: TextIO, label: str) -> str:
    """A few megabytes of whole lines."""
    return file.read(_BLOCK_CHARACTERS) + read_line(file, label)
