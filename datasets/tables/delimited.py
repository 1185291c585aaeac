"""CSV files. Arrow splits a tidy block of lines; Python's reader takes any other block."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tilewright.datasets.arrays import Array, to_arrow, to_numpy
from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.tables.header import find_header
from tilewright.datasets.tables.inference import TypeGuess
from tilewright.datasets.tables.table import FileTable, Piece, column_names, read_block, read_line
from tilewright.datasets.text import detect_encoding

_Cells = tuple[list[pa.Array], Array]


class CsvTable(FileTable):
    """Expected columns stay text, for the caller to read. Others get the type that fits them."""

    def __init__(self, path: Path, expected: Collection[str], also_known: Collection[str]) -> None:
        super().__init__(path)
        self._encoding = detect_encoding(path)
        with self._open() as file:
            self._header = find_header(file, self.label, [*expected, *also_known])
        self.dot_is_decimal = self._header.delimiter != ";"
        headings = self._header.names
        names = [name or f"column_{i + 1}" for i, name in enumerate(headings)]
        names = column_names(self.label, names, expected)
        self._least_cells = max((i + 1 for i, n in enumerate(names) if n in expected), default=0)

        guesses = [TypeGuess(name in expected, self._header.delimiter != ",") for name in names]
        self.rows = 0
        for columns, lines in self._blocks():
            self.rows += len(lines)
            for guess, column in zip(guesses, columns, strict=True):
                guess.observe(column)
        # A delimiter at the edge of every line makes a column with no name and no values.
        self._kept = {i: g for i, g in enumerate(guesses) if headings[i] or g.has_values}
        self.schema = pa.schema((names[i], guess.type) for i, guess in self._kept.items())

    def pieces(self) -> Iterator[Piece]:
        for columns, lines in self._blocks():
            typed = [guess.convert(columns[i]) for i, guess in self._kept.items()]
            yield pa.record_batch(typed, schema=self.schema), lines

    def _open(self) -> TextIO:
        with reading(self.path):
            return self.path.open(encoding=self._encoding)

    def _blocks(self) -> Iterator[_Cells]:
        """Trimmed text columns with null for a blank cell, and each row's line. No blank rows."""
        with reading(self.path), self._open() as file:
            for _ in range(self._header.line):
                read_line(file, self.label)
            line = self._header.line + 1
            while block := read_block(file, self.label):
                block = block.rstrip("\x1a")  # DOS's end-of-file mark
                count = block.count("\n") + (not block.endswith("\n"))
                columns = self._split_tidy(block, count)
                if columns is not None:
                    lines = np.arange(line, line + count)
                else:
                    columns, lines, count = self._split_untidy(block, count, file, line)
                yield _without_blanks(columns, lines)
                line += count

    def _split_tidy(self, block: str, count: int) -> list[pa.Array] | None:
        """The columns, if every line is one whole row."""
        delimiter = self._header.delimiter
        last_line = block[block.rfind("\n", 0, -1) + 1 :]
        if last_line.count('"') % 2 or f'{delimiter} "' in block or '  "' in block:
            return None
        names = [str(i) for i in range(len(self._header.names))]
        data = block.encode()
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
                arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        return [column.combine_chunks() for column in table] if len(table) == count else None

    def _split_untidy(
        self, block: str, count: int, file: TextIO, first_line: int
    ) -> tuple[list[pa.Array], Array, int]:
        """Also returns the lines consumed: a quoted cell may run on past the block."""
        end = iter(["\n"])  # only a quote that is never closed makes the reader ask for this
        more = iter(lambda: read_line(file, self.label), "")
        source = chain(io.StringIO(block), more, end)
        reader = csv.reader(source, delimiter=self._header.delimiter, skipinitialspace=True)
        rows, lines = [], []
        while reader.line_num < count:
            line = first_line + reader.line_num
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(f"{self.label}, line {line}: {error}; unclosed quote?") from None
            rows.append(self._fit(cells, line))
            lines.append(line)
        if next(end, None) is None:
            raise InputError(f"{self.label}, line {lines[-1]}: a quote is never closed")
        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        return columns, np.array(lines), reader.line_num

    def _fit(self, cells: list[str], line: int) -> list[str]:
        """One cell for each column. Only trailing cells that no one reads may be left off."""
        width = len(self._header.names)
        if len(cells) != width:
            cells = _join_brackets(cells, self._header.delimiter)
        is_comment = len(cells) < width and bool(cells) and cells[0].startswith("#")
        if is_comment or not "".join(cells).strip():
            return [""] * width
        if len(cells) < self._least_cells or "".join(cells[width:]).strip():
            raise InputError(
                f"{self.label}, line {line}: the row has {len(cells)} cells, "
                f"but the header on line {self._header.line} has {width}"
            )
        return cells[:width] + [""] * (width - len(cells))


def _is_open(cell: str) -> bool:
    return cell.count("[") + cell.count("(") > cell.count("]") + cell.count(")")


def _join_brackets(cells: list[str], delimiter: str) -> list[str]:
    """Put back together a shape that was typed without quotes, such as `[4,1,8]`."""
    joined: list[str] = []
    for cell in cells:
        if joined and joined[-1].startswith(("[", "(")) and _is_open(joined[-1]):
            joined[-1] += delimiter + cell
        else:
            joined.append(cell)
    return joined


def _without_blanks(columns: list[pa.Array], lines: Array) -> _Cells:
    trimmed = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = [to_numpy(pc.binary_length(column)) > 0 for column in trimmed]
    columns = [
        column if flags.all() else pc.if_else(to_arrow(flags), column, None)
        for column, flags in zip(trimmed, filled, strict=True)
    ]
    keep = np.logical_or.reduce(filled)
    if keep.all():
        return columns, lines
    return [column.filter(to_arrow(keep)) for column in columns], lines[keep]
