"""Reading CSV files, a block of lines at a time.

Arrow's fast reader splits a block in which every line is one whole row. Python's reader takes any
other block, such as one with comments, short rows, or cells that span lines.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tilewright.datasets.arrays import Array, to_arrow, to_numpy
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.tables.header import find_header
from tilewright.datasets.tables.inference import ColumnTypeInference
from tilewright.datasets.tables.table import (
    FileTable,
    TableChunk,
    normalise_column_names,
    read_block,
    read_line,
)
from tilewright.datasets.text import DOS_END_OF_FILE, canonical_name, open_text

_COMMENT = re.compile(r'^[ \t]*(#(?!N/A|[A-Z/0]+[!?])|"#[^"\n]*"[,;\t| ]*$)', re.MULTILINE)
"""A line that starts with `#`, or such a line as a spreadsheet saves it, in quotes and padded.

A spreadsheet's error value, such as `#N/A` or `#REF!`, is data.
"""


class _CsvBlock(NamedTuple):
    """A block of lines, split into columns of text."""

    columns: list[pa.Array]
    lines: Array
    """The number of the line on which each row starts."""
    next_line: int
    """The number of the first line after the block."""


class CsvTable(FileTable):
    """A table in a CSV file.

    The expected columns stay text, for the caller to parse. The constructor reads the whole file
    once, to count its rows and to infer the types of the other columns.
    """

    def __init__(
        self, path: Path, encoding: str, expected: Collection[str], also_known: Collection[str]
    ) -> None:
        super().__init__(path)
        self._encoding = encoding
        with open_text(path, self._encoding) as file:
            self._header = find_header(file, self.label, [*expected, *also_known])
        # Spreadsheets write semicolons in the locales where the decimal mark is a comma.
        self.dot_is_decimal = self._header.delimiter != ";"

        headings = self._header.names
        names = [heading or f"column_{index + 1}" for index, heading in enumerate(headings)]
        names = normalise_column_names(self.label, names, expected)
        expected_indices = [index for index, name in enumerate(names) if name in expected]
        self._min_cells = max(expected_indices, default=-1) + 1

        allow_decimal_comma = self._header.delimiter != ","
        computed_with = set(map(canonical_name, also_known))
        inferences = [
            ColumnTypeInference(
                keep_as_text=name in expected,
                keep_spelling=canonical_name(name) not in computed_with,
                allow_decimal_comma=allow_decimal_comma,
            )
            for name in names
        ]
        self.rows = 0
        self._commented_rows: set[int] = set()
        """The numbers of the comment lines that would be whole rows without their `#`."""
        for block in self._read_blocks():
            self.rows += len(block.lines)
            for inference, column in zip(inferences, block.columns, strict=True):
                inference.observe(column)

        if self._commented_rows:
            warn(
                f"{self.label}: skipped the rows that start with '#' as comments "
                f"({len(self._commented_rows):,}, from line {min(self._commented_rows)}). "
                "To keep such a row, put its first cell in quotes."
            )

        # Drop a column with no name and no values, which a delimiter at the edge of a line makes.
        self._kept_columns = {
            index: inference
            for index, inference in enumerate(inferences)
            if headings[index] or inference.has_values
        }
        self.schema = pa.schema(
            (names[index], inference.type) for index, inference in self._kept_columns.items()
        )

    def chunks(self) -> Iterator[TableChunk]:
        for block in self._read_blocks():
            columns = [
                inference.convert(block.columns[index])
                for index, inference in self._kept_columns.items()
            ]
            yield TableChunk(pa.record_batch(columns, schema=self.schema), block.lines)

    def _read_blocks(self) -> Iterator[_CsvBlock]:
        """Yield the rows below the header, with cells trimmed and blank rows left out."""
        with open_text(self.path, self._encoding) as file:
            for _ in range(self._header.line):
                read_line(file, self.label)

            first_line = self._header.line + 1
            while text := read_block(file, self.label):
                text = text.rstrip(DOS_END_OF_FILE)
                line_count = text.count("\n")
                if not text.endswith("\n"):
                    line_count += 1

                block = self._split_with_arrow(text, first_line, line_count)
                if block is None:
                    block = self._split_with_python(text, first_line, line_count, file)
                yield _remove_blanks(block)
                first_line = block.next_line

    def _split_with_arrow(self, text: str, first_line: int, line_count: int) -> _CsvBlock | None:
        """Split a block in which every line is one whole row, or return None for any other."""
        delimiter = self._header.delimiter
        last_line = text[text.rfind("\n", 0, -1) + 1 :]
        ends_inside_quotes = last_line.count('"') % 2 == 1
        # Arrow would take a quote that follows a space as part of the cell's text.
        if ends_inside_quotes or f'{delimiter} "' in text or '  "' in text:
            return None
        if "#" in text and _COMMENT.search(text):
            return None

        names = [str(index) for index in range(len(self._header.names))]
        data = text.encode()
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
                arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != line_count:
            return None

        next_line = first_line + line_count
        columns = [column.combine_chunks() for column in table]
        return _CsvBlock(columns, np.arange(first_line, next_line), next_line)

    def _split_with_python(
        self, text: str, first_line: int, line_count: int, file: TextIO
    ) -> _CsvBlock:
        """Split any block. If a quoted cell runs past its end, the rest is read from `file`."""
        later_lines = iter(lambda: read_line(file, self.label), "")
        # The reader asks for a line past the end of the file only if a quote is still open.
        past_the_end = iter(["\n"])
        row_start = 0

        def lines_without_comments() -> Iterator[str]:
            """Blank each comment before it is split, since it may hold an unmatched quote."""
            for index, line in enumerate(chain(io.StringIO(text), later_lines, past_the_end)):
                if index == row_start and _COMMENT.match(line):
                    self._note_comment(line, first_line + index)
                    line = "\n"
                yield line

        reader = csv.reader(
            lines_without_comments(), delimiter=self._header.delimiter, skipinitialspace=True
        )

        rows = []
        lines = []
        while reader.line_num < line_count:
            row_start = reader.line_num
            line = first_line + row_start
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(
                    f"{self.label}, line {line}: {error}; look for an unclosed quote"
                ) from None
            rows.append(self._fit_to_header(cells, line))
            lines.append(line)
        if next(past_the_end, None) is None:
            raise InputError(f"{self.label}, line {lines[-1]}: a quote is never closed")

        columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
        return _CsvBlock(columns, np.array(lines), next_line=first_line + reader.line_num)

    def _note_comment(self, text: str, line: int) -> None:
        cells = [cell for cell in text.split(self._header.delimiter) if cell.strip()]
        if len(cells) >= max(2, self._min_cells):
            self._commented_rows.add(line)

    def _fit_to_header(self, cells: list[str], line: int) -> list[str]:
        """Return exactly one cell for each column.

        A row may leave off trailing cells, but not that of an expected column.
        """
        width = len(self._header.names)
        if len(cells) != width:
            cells = _rejoin_shapes(cells, self._header.delimiter)

        if not "".join(cells).strip():
            return [""] * width
        if len(cells) < self._min_cells or "".join(cells[width:]).strip():
            noun = "cell" if len(cells) == 1 else "cells"
            raise InputError(
                f"{self.label}, line {line}: the row has {len(cells)} {noun}, "
                f"but the header on line {self._header.line} has {width}"
            )
        return cells[:width] + [""] * (width - len(cells))


def _rejoin_shapes(cells: list[str], delimiter: str) -> list[str]:
    """Put back together each shape that was typed without quotes, such as `[4,1,8]`."""
    joined: list[str] = []
    for cell in cells:
        if joined and _is_unclosed_shape(joined[-1]):
            joined[-1] += delimiter + cell
        else:
            joined.append(cell)
    return joined


def _is_unclosed_shape(cell: str) -> bool:
    if not cell.startswith(("[", "(")):
        return False
    return cell.count("[") + cell.count("(") > cell.count("]") + cell.count(")")


def _remove_blanks(block: _CsvBlock) -> _CsvBlock:
    """Trim every cell, turn blank cells into nulls, and drop the rows that are wholly blank."""
    columns = []
    row_has_value = np.zeros(len(block.lines), bool)
    for column in block.columns:
        column = pc.utf8_trim_whitespace(column)
        has_value = to_numpy(pc.binary_length(column)) > 0
        if not has_value.all():
            column = pc.if_else(to_arrow(has_value), column, None)
        columns.append(column)
        row_has_value |= has_value

    if row_has_value.all():
        return block._replace(columns=columns)
    columns = [column.filter(to_arrow(row_has_value)) for column in columns]
    return block._replace(columns=columns, lines=block.lines[row_has_value])
