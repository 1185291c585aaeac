"""The interface that every table format offers, and the helpers that the formats share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, reading
from tilewright.datasets.text import canonical_name

MAX_COLUMNS = 1000
MAX_LINE_CHARACTERS = 1 << 20
_BLOCK_CHARACTERS = 4 << 20


class TableChunk(NamedTuple):
    """Consecutive rows of a table, as many as its format finds convenient to read at once."""

    data: pa.RecordBatch
    lines: Array | None = None
    """For a text file, the number of the line on which each row starts."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, with what an error message needs to point at one of them."""

    table: "Table"
    start: int
    """The index in the table of the first row."""
    data: pa.Table
    lines: Array | None
    """For a text file, the number of the line on which each row starts."""

    def only(self, column: str) -> "Batch":
        """Return the same rows with just one column."""
        return replace(self, data=self.data.select([column]))

    def locate(self, index: int, column: str) -> str:
        """Return the file, row, line and column of a cell, for the start of an error message."""
        row = f"row {self.start + index + 1}"
        if self.lines is not None:
            row += f" (line {self.lines[index]})"
        return f"{self.table.label}, {row}, column {self.table.heading(column)!r}"


class Table(ABC):
    """A table whose schema and length are known, and whose rows can be read more than once."""

    label: str
    """The name of the table in messages."""
    schema: pa.Schema
    rows: int
    dot_is_decimal = True
    """Whether a dot is surely a decimal mark. If not, `2.000` might mean two thousand."""

    @abstractmethod
    def chunks(self) -> Iterator[TableChunk]:
        """Yield every row in order, in chunks of any length."""

    @abstractmethod
    def digest(self) -> str:
        """Return a SHA-256 of the content, in hexadecimal."""

    def heading(self, column: str) -> str:
        """Return what the user's own table calls a column."""
        return column

    def batches(self, size: int) -> Iterator[Batch]:
        """Yield the rows in batches of `size`, of which the last may be shorter.

        An empty table yields one empty batch.
        """
        start = 0
        pending = self.schema.empty_table()
        lines: Array | None = None
        for chunk in self.chunks():
            data = pa.Table.from_arrays(chunk.data.columns, schema=self.schema)
            pending = pa.concat_tables([pending, data]) if len(pending) else data
            if chunk.lines is not None:
                lines = chunk.lines if lines is None else np.concatenate([lines, chunk.lines])

            while len(pending) >= size:
                yield Batch(table=self, start=start, data=pending.slice(0, size), lines=lines)
                start += size
                pending = pending.slice(size)
                if lines is not None:
                    lines = lines[size:]

        if start + len(pending) != self.rows:
            raise InputError(f"{self.label}: the file changed while it was being read")
        if len(pending) or start == 0:
            yield Batch(table=self, start=start, data=pending, lines=lines)

    def _set_schema(self, schema: pa.Schema, expected: Collection[str]) -> None:
        """Adopt the schema of typed data, with its column names normalised."""
        names = normalise_column_names(self.label, schema.names, expected)
        fields = [field.with_name(name) for field, name in zip(schema, names, strict=True)]
        self.schema = pa.schema(fields)


class FileTable(Table):
    """A table that is stored in a file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.label = str(path)

    def digest(self) -> str:
        with reading(self.path), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


class RenamedTable(Table):
    """Another table, with new names for some of its columns. Errors still use the old names."""

    def __init__(self, table: Table, new_names: Mapping[str, str]) -> None:
        self._table = table
        self._old_names = {new: old for old, new in new_names.items()}
        self.label = table.label
        self.rows = table.rows
        self.dot_is_decimal = table.dot_is_decimal
        self.schema = pa.schema(
            field.with_name(new_names.get(field.name, field.name)) for field in table.schema
        )

    def chunks(self) -> Iterator[TableChunk]:
        return self._table.chunks()

    def digest(self) -> str:
        return self._table.digest()

    def heading(self, column: str) -> str:
        return self._old_names.get(column, column)


def normalise_column_names(
    label: str, names: Sequence[str], expected: Collection[str]
) -> list[str]:
    """Trim the names, give each expected one its proper spelling, and refuse duplicates."""
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{label}: the table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}"
        )
    spellings = {canonical_name(name): name for name in expected}
    originals: dict[str, str] = {}
    for name in names:
        proper = name if name in expected else spellings.get(canonical_name(name), name.strip())
        if proper in originals:
            raise InputError(
                f"{label}: two columns are named {quote(proper)}: "
                f"{quote(originals[proper])} and {quote(name)}"
            )
        originals[proper] = name
    return list(originals)


def read_line(file: TextIO, label: str) -> str:
    """Read one line, refusing an overlong one before it can fill the memory."""
    line = file.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"{label}: a line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line


def read_block(file: TextIO, label: str) -> str:
    """Read a few megabytes of whole lines. The result is empty at the end of the file."""
    return file.read(_BLOCK_CHARACTERS) + read_line(file, label)
