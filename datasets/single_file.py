"""Writing a result as a single file, which appears whole or not at all."""

import contextlib
import csv
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import writing
from tilewright.datasets.scratch import scratch_folder
from tilewright.datasets.staging import clear_abandoned
from tilewright.datasets.survey import survey
from tilewright.datasets.text import PathLike, user_path

SUFFIXES = (".parquet", ".csv")
"""A sweep whose destination has one of these suffixes writes a single file instead of a folder."""

_HEAD_BYTES = 1024
_MAX_HEADER_CHARACTERS = 1 << 16


@contextlib.contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error."""
    with writing(path):
        clear_abandoned(path.parent)
        with scratch_folder(path.parent) as scratch:
            temporary = scratch / path.name
            yield temporary
            temporary.replace(path)


class TextFile:
    """The destination of a report.

    The constructor checks the path, so that a command can refuse it before doing any work. An
    existing file counts as tilewright's own if it has `marker` near its top.
    """

    def __init__(self, path: PathLike, marker: str, overwrite: bool) -> None:
        self.path = user_path(path)
        check_destination(self.path, overwrite, lambda file: marker.encode() in first_bytes(file))

    def write(self, content: str | bytes) -> None:
        with new_file(self.path) as temporary:
            temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def check_file(path: Path, overwrite: bool, outputs: Collection[str]) -> None:
    """Check that a sweep may write to this file. `outputs` are the names of models' outputs."""

    def is_ours(file: Path) -> bool:
        if not file.is_file():
            return False
        if file.suffix.lower() == ".csv":
            return _is_our_csv(file, outputs)
        return _is_our_parquet(file)

    check_destination(path, overwrite, is_ours)


def first_bytes(path: Path) -> bytes:
    """Return the first kilobyte of a regular file, or nothing for any other kind of path."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def csv_names(path: Path) -> list[str]:
    """Return the fields of a regular file's first line, or nothing for any other kind of path."""
    if not path.is_file():
        return []
    with path.open(encoding="utf-8", errors="replace") as file:
        return next(csv.reader([file.readline(_MAX_HEADER_CHARACTERS)]), [])


def has_metadata_key(path: Path, key: bytes) -> bool:
    """Return whether the path is a Parquet file whose metadata has this key."""
    try:
        return path.is_file() and key in (pq.read_schema(path).metadata or {})
    except (pa.ArrowException, OSError):
        return False


def _is_our_parquet(path: Path) -> bool:
    """Return whether the file is a sweep's result, intact or damaged but still recognisable."""
    inventory = survey(path)
    return bool(inventory.parts or (inventory.damaged and not inventory.unclaimed))


def _is_our_csv(path: Path, outputs: Collection[str]) -> bool:
    """Return whether the header ends in `status` and then outputs, since CSV has no metadata."""
    names = csv_names(path)
    if "status" not in names:
        return False
    after_status = names[names.index("status") + 1 :]
    return bool(after_status) and all(name in outputs for name in after_status)
