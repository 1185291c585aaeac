"""A result as one `.parquet` or `.csv` file, which appears whole or not at all."""

import contextlib
import csv
import json
import os
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tilewright.datasets.arrays import is_list, is_text
from tilewright.datasets.errors import InputError, writing
from tilewright.datasets.survey import survey

SUFFIXES = (".parquet", ".csv")
_FORMULA_START = r"^([=+\-@\t\r])"


def check_file(path: Path, overwrite: bool, outputs: Collection[str]) -> None:
    """Refuse to replace a file unasked, or one that tilewright did not write.

    A CSV has no metadata. It counts as ours when its header ends in `status` and then `outputs`.
    """
    with writing(path):
        if not path.exists():
            return
        if not overwrite:
            raise InputError(f"{path}: already exists; pass --overwrite to replace it")
        is_csv = path.suffix.lower() == ".csv"
        ours = path.is_file() and (_has_result(path, outputs) if is_csv else survey(path).parts)
    if not ours:
        raise InputError(
            f"{path}: tilewright did not write this and will not replace it; "
            "move it or choose another name"
        )


def _has_result(path: Path, outputs: Collection[str]) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        names = next(csv.reader([file.readline(1 << 16)]), [])
    results = names[names.index("status") + 1 :] if "status" in names else []
    return bool(results) and all(name in outputs for name in results)


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A path to write to, which replaces `path` when the block ends without an error."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def csv_header(schema: pa.Schema) -> bytes:
    names = _defused(pa.array(schema.names, pa.string())).to_pylist()
    quoted = [
        '"{}"'.format(name.replace('"', '""')) if set(name) & set('",\r\n') else name
        for name in names
    ]
    return (",".join(quoted) + "\n").encode()


def csv_rows(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    cells = pa.table([_cells(column.combine_chunks()) for column in table], table.column_names)
    arrow_csv.write_csv(cells, sink, arrow_csv.WriteOptions(include_header=False))
    return sink.getvalue()


def write_csv(path: Path, schema: pa.Schema, rows: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        file.write(csv_header(schema))
        for table in rows:
            file.write(csv_rows(table))


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary).take(column.indices)
    if is_text(column.type):
        return _defused(column.cast(pa.string()))
    if is_list(column.type) and pa.types.is_integer(column.type.value_type):
        extents = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        if extents.null_count == column.null_count:
            return pc.binary_join_element_wise("[", extents, "]", "")
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        values = column.to_pylist()
        texts = [None if value is None else json.dumps(value, default=str) for value in values]
        return pa.array(texts, pa.string())
    return column


def _defused(text: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return pc.replace_substring_regex(text, _FORMULA_START, r"'\1")
