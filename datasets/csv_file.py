"""Formatting Arrow tables as CSV.

Arrow's own writer does not serve, because it quotes every label and drops the `.0` by which readers
recognise a whole float.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tilewright.datasets.arrays import is_list, is_text

_SPREADSHEET_FORMULA_START = r"^([=+\-@\t\r])"
_SIGNED_NUMBER = r"^[+\-]\d+([.,]\d+)?([eE][+\-]?\d+)?$"
_NEEDS_QUOTES = r'[",\r\n]|^#'
"""Without quotes, a `#` at the start of a line would make it a comment."""


def write_csv(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Write a header and then the rows of each table."""
    with path.open("wb") as file:
        file.write(csv_header(schema.names))
        for table in tables:
            file.write(csv_rows(table))


def csv_header(names: Sequence[str]) -> pa.Buffer:
    """Return the header line as UTF-8."""
    return csv_rows(pa.table([[name] for name in names], names))


def csv_rows(table: pa.Table) -> pa.Buffer:
    """Return a line for each row of the table, as UTF-8."""
    cells = [csv_cells(column.combine_chunks()) for column in table]
    lines = _concatenate(pc.binary_join_element_wise(*cells, ","), "\n")
    one_list_of_lines = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(one_list_of_lines, "")[0].as_buffer()


def csv_cells(column: pa.Array) -> pa.Array:
    """Return the text of each cell, quoted where CSV needs it. A null becomes an empty cell."""
    return _format_column(column).fill_null("")


def _format_column(column: pa.Array) -> pa.Array:
    arrow_type = column.type
    if pa.types.is_dictionary(arrow_type):
        return _format_column(column.dictionary).take(column.indices)
    if is_text(arrow_type):
        return _quote_if_needed(_escape_formulas(column.cast(pa.string())))

    if is_list(arrow_type) and pa.types.is_integer(arrow_type.value_type):
        extents = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        if extents.null_count == column.null_count:  # No list has a null inside it.
            return _concatenate('"[', extents, ']"')
    if pa.types.is_nested(arrow_type) or "binary" in str(arrow_type):
        values = column.to_pylist()
        texts = [None if value is None else json.dumps(value, default=str) for value in values]
        return _quote_if_needed(pa.array(texts, pa.string()))

    text = column.cast(pa.string())
    if pa.types.is_floating(arrow_type):
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return _concatenate(text, pc.if_else(is_whole, ".0", ""))
    return text


def _concatenate(*texts: pa.Array | str) -> pa.Array:
    """Join columns of text and constant strings, row by row."""
    return pc.binary_join_element_wise(*texts, "")


def _quote_if_needed(text: pa.Array) -> pa.Array:
    quoted = _concatenate('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(text, _NEEDS_QUOTES), quoted, text)


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    escaped = pc.replace_substring_regex(text, _SPREADSHEET_FORMULA_START, r"'\1")
    return pc.if_else(pc.match_substring_regex(text, _SIGNED_NUMBER), text, escaped)
