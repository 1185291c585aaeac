"""A result as one `.parquet` or `.csv` file, which appears whole or not at all."""

import contextlib
import csv
import os
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import writing
from tilewright.datasets.survey import survey
from tilewright.datasets.text import user_path

SUFFIXES = (".parquet", ".csv")


def check_file(path: Path, overwrite: bool, outputs: Collection[str]) -> None:
    """Refuse to replace a file unasked, or one that tilewright did not write.

    A CSV has no metadata. It counts as ours when its header ends in `status` and then `outputs`.
    """

    def is_ours(file: Path) -> bool:
        if not file.is_file():
            return False
        if file.suffix.lower() == ".csv":
            return _has_result(file, outputs)
        return _is_our_parquet(file)

    check_destination(path, overwrite, is_ours)


class TextFile:
    """A place for a report, checked before the work starts. One of ours has `mark` near its top."""

    def __init__(self, given: str | os.PathLike[str], mark: str, overwrite: bool) -> None:
        self.path = user_path(given)
        check_destination(self.path, overwrite, lambda file: mark.encode() in first_bytes(file))

    def write(self, content: str | bytes) -> None:
        with new_file(self.path) as temporary:
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def first_bytes(path: Path) -> bytes:
    """Return the first kilobyte of a regular file, or nothing for any other kind of path."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(1024)


def has_metadata_key(path: Path, key: bytes) -> bool:
    """Return whether the path is a Parquet file whose metadata has this key."""
    try:
        return path.is_file() and key in (pq.read_schema(path).metadata or {})
    except (pa.ArrowException, OSError):
        return False


def _is_our_parquet(path: Path) -> bool:
    found = survey(path)
    return bool(found.parts or (found.damaged and not found.unclaimed))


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
