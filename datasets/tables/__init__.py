"""Users' tables of cases, read a batch at a time: CSV, JSON lines, Parquet and Arrow."""

from collections.abc import Collection
from pathlib import Path

from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.tables.columnar import ArrowTable, MemoryTable, ParquetTable
from tilewright.datasets.tables.delimited import CsvTable
from tilewright.datasets.tables.json_lines import JsonLinesTable
from tilewright.datasets.tables.table import Batch, Table
from tilewright.datasets.text import require_file

__all__ = ["Batch", "MemoryTable", "Table", "open_table"]


def open_table(path: Path, expected: Collection[str], also_known: Collection[str] = ()) -> Table:
    """Open a table by its content, or failing that its suffix.

    `expected` names the columns that the caller reads itself. A column that is one of them but for
    case or spacing takes that spelling. They and `also_known` locate a CSV's header.
    """
    require_file(path)
    with reading(path), path.open("rb") as file:
        head = file.read(8)
    suffix = path.suffix.lower()
    if head.startswith(b"PAR1") or suffix in (".parquet", ".pq"):
        return ParquetTable(path, expected)
    if head.startswith((b"ARROW1", b"\xff\xff\xff\xff")) or suffix in (".arrow", ".feather"):
        return ArrowTable(path, expected)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path}: a workbook or an archive; save or unpack the table as CSV")
    if suffix in (".jsonl", ".ndjson", ".json"):
        return JsonLinesTable(path, expected)
    return CsvTable(path, expected, also_known)
