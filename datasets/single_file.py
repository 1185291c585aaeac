"""A result as one `.parquet` or `.csv` file, which appears whole or not at all."""

import contextlib
import csv
import os
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from tilewright.datasets.errors import InputError, writing
from tilewright.datasets.survey import survey
from tilewright.datasets.text import user_path

SUFFIXES = (".parquet", ".csv")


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
        ours = path.is_file() and (_has_result(path, outputs) if is_csv else _is_our_parquet(path))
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
