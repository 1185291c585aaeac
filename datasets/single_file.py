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

from tilewright.datasets.arrays import is_list, is_text
from tilewright.datasets.errors import InputError, writing
from tilewright.datasets.survey import survey
from tilewright.datasets.text import user_path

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
        raise not_ours(path)


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{path}: tilewright did not write this and will not replace it; "
        "move it or choose another name"
    )


class TextFile:
    """A place for a report, checked before the work starts. One of ours has `mark` near its top."""

    def __init__(self, given: str | os.PathLike[str], mark: str, overwrite: bool) -> None:
        self.path = path = user_path(given)
        with writing(path):
            if not path.exists():
                return
            if not overwrite:
                raise InputError(f"{path}: already exists; pass --overwrite to replace it")
            if not path.is_file():
                raise not_ours(path)
            with path.open("rb") as file:
                if mark.encode() not in file.read(1024):
                    raise not_ours(path)

    def write(self, content: str | bytes) -> None:
        with new_file(self.path) as temporary:
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)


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


def write_csv(path: Path, schema: pa.Schema, rows: Iterable[pa.Table]) -> None:
    with path.open("wb") as file:
        file.write(csv_rows(pa.table([[name] for name in schema.names], schema.names)))
        for table in rows:
            file.write(csv_rows(table))


def csv_rows(table: pa.Table) -> pa.Buffer:
    """Arrow's own writer quotes every label and drops the `.0` by which readers know a float."""
    cells = [_cells(column.combine_chunks()).fill_null("") for column in table]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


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
