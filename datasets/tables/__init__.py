"""Reading users' tables of cases a batch at a time, from CSV, JSON lines, Parquet or Arrow."""

from collections.abc import Callable, Collection
from pathlib import Path

from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.parquet.structures import MAGIC as PARQUET_MAGIC
from tilewright.datasets.tables.columnar import (
    ARROW_FILE_MAGIC,
    ArrowTable,
    MemoryTable,
    ParquetTable,
)
from tilewright.datasets.tables.delimited import CsvTable
from tilewright.datasets.tables.json_lines import JsonLinesTable
from tilewright.datasets.tables.table import Batch, RenamedTable, Table
from tilewright.datasets.text import detect_encoding, require_file

__all__ = ["Batch", "MemoryTable", "RenamedTable", "Table", "open_table"]

_SIGNATURE_BYTES = 8
_ARROW_STREAM_START = b"\xff\xff\xff\xff"
_ARCHIVE_SIGNATURES = (
    b"PK\x03\x04",  # ZIP, which includes .xlsx
    b"\xd0\xcf\x11\xe0",  # .xls
    b"\x1f\x8b",  # gzip
)


def open_table(
    path: Path,
    expected: Collection[str],
    also_known: Collection[str] = (),
    open_other: Callable[[str], Table | None] | None = None,
) -> Table:
    """Open a table, whose format is recognised by its first bytes or by its suffix.

    `expected` names the columns whose values the caller parses itself. A column whose name differs
    from one of them only in case or spacing is renamed to it. The names in `expected` and in
    `also_known` serve to find the header of a CSV file. Those in `also_known` are computed with, so
    their numbers may be spelt in any way.

    `open_other` is tried first on a text file. It takes the file's encoding, and returns None
    unless the file is in a format of the caller's own.
    """
    require_file(path)
    with reading(path), path.open("rb") as file:
        signature = file.read(_SIGNATURE_BYTES)
    suffix = path.suffix.lower()

    if signature.startswith(PARQUET_MAGIC) or suffix in (".parquet", ".pq"):
        return ParquetTable(path, expected)
    is_arrow = signature.startswith((ARROW_FILE_MAGIC, _ARROW_STREAM_START))
    if is_arrow or suffix in (".arrow", ".feather"):
        return ArrowTable(path, expected)
    if signature.startswith(_ARCHIVE_SIGNATURES):
        raise InputError(
            f"{path}: cannot read a workbook or an archive; save or unpack the table as CSV"
        )

    encoding = detect_encoding(path)
    if open_other and (table := open_other(encoding)):
        return table
    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLinesTable(path, encoding, expected)
    return CsvTable(path, encoding, expected, also_known)
