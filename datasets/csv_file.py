"""Rows as the text of a CSV file."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tilewright.datasets.arrays import is_list, is_text

_FORMULA_START = r"^([=+\-@\t\r])"


def write_csv(path: Path, schema: pa.Schema, rows: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        file.write(csv_header(schema.names))
        for table in rows:
            file.write(csv_rows(table))


def csv_header(names: Sequence[str]) -> pa.Buffer:
    return csv_rows(pa.table([[name] for name in names], names))


def csv_rows(table: pa.Table) -> pa.Buffer:
    """Arrow's own writer quotes every label and drops the `.0` by which readers know a float."""
    cells = [csv_cells(column.combine_chunks()) for column in table]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def csv_cells(column: pa.Array) -> pa.Array:
    """The text of each cell. A null is empty."""
    return _cells(column).fill_null("")


def _cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _cells(column.dictionary).take(column.indices)
    if is_text(kind):
        return _quoted(_defused(column.cast(pa.string())))
    if is_list(kind) and pa.types.is_integer(kind.value_type):
        extents = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        if extents.null_count == column.null_count:
            return pc.binary_join_element_wise('"[', extents, ']"', "")
    if pa.types.is_nested(kind) or "binary" in str(kind):
        texts = [None if v is None else json.dumps(v, default=str) for v in column.to_pylist()]
        return _quoted(pa.array(texts, pa.string()))
    text = column.cast(pa.string())
    if pa.types.is_floating(kind):
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.binary_join_element_wise(text, pc.if_else(is_whole, ".0", ""), "")
    return text


def _quoted(text: pa.Array) -> pa.Array:
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[",\r\n]'), quoted, text)


def _defused(text: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return pc.replace_substring_regex(text, _FORMULA_START, r"'\1")
