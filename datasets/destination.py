"""The one rule that decides whether a command may replace an existing file or folder."""

from collections.abc import Callable
from pathlib import Path

from tilewright.datasets.errors import InputError, writing


def check_destination(path: Path, overwrite: bool, is_ours: Callable[[Path], bool]) -> None:
    """Refuse an existing path, unless `overwrite` is set and an earlier run wrote it.

    `is_ours` tells from the path's contents whether tilewright wrote it.
    """
    with writing(path):
        if not path.exists():
            return
        if not overwrite:
            raise InputError(f"{path}: already exists; pass --overwrite to replace it")
        if not is_ours(path):
            raise foreign_file_error(path)


def foreign_file_error(path: Path) -> InputError:
    """Return the error for a path that is in the way and that tilewright did not write."""
    return InputError(
        f"{path}: tilewright did not write this and will not replace it; "
        "move it or choose another name"
    )
