"""The rule for every place that a command writes to: what may be replaced, and when."""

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
            raise not_ours(path)


def not_ours(path: Path) -> InputError:
    return InputError(
        f"{path}: tilewright did not write this and will not replace it; "
        "move it or choose another name"
    )
