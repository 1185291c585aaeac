"""Writing a folder of results so that a failed run leaves nothing behind.

The files are staged: they are written to a hidden folder, and moved into place once all are ready.
They replace only the files that an earlier run wrote. If a run is killed before the move, the next
one discards its files. If it is killed during the move, the next one completes that.
"""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from tilewright.datasets.destination import check_destination, foreign_file_error
from tilewright.datasets.errors import OutputError, writing
from tilewright.datasets.scratch import abandoned_folders, is_scratch, scratch_folder

_STAGED = "new"
_JOURNAL = "replaces.json"
"""The list of the files that the staged ones replace. It appears just before the move starts."""

OwnFileLister = Callable[[Path], list[Path]]
"""A function that lists the files that an earlier run wrote in a folder.

An empty list means that tilewright did not write the folder.
"""


def check_folder(path: Path, overwrite: bool, list_own_files: OwnFileLister) -> list[Path]:
    """Check that results may be written to a folder, and return the files that they replace."""
    with writing(path):
        for folder in (path, path.absolute().parent):
            clear_abandoned(folder)
        if not path.exists() or (path.is_dir() and all(map(is_scratch, path.iterdir()))):
            return []
        own_files = list_own_files(path) if overwrite and path.is_dir() else []
    check_destination(path, overwrite, lambda _: bool(own_files))
    return own_files


@contextlib.contextmanager
def new_folder(path: Path, overwrite: bool, list_own_files: OwnFileLister) -> Iterator[Path]:
    """Yield an empty folder, whose files move to `path` if the block ends without an error."""
    old_files = check_folder(path, overwrite, list_own_files)
    parent = path if path.is_dir() else path.absolute().parent
    with writing(path), scratch_folder(parent) as scratch:
        staging = scratch / _STAGED
        staging.mkdir()
        yield staging
        if not path.exists():
            staging.rename(path)
            return
        _refuse_foreign_files(staging, path, old_files)
        _record_move(scratch, path, old_files)
        _remove_files(path, old_files)
        _record_move(scratch, path, [])  # From here on, those names belong to the new files.
        _move_files(staging, path)


def _record_move(scratch: Path, folder: Path, old_files: list[Path]) -> None:
    """Write the journal, from which a later run can complete the move into the scratch's parent."""
    if scratch.parent == folder:
        draft = scratch / "draft"
        draft.write_text(json.dumps([str(file.relative_to(folder)) for file in old_files]))
        draft.replace(scratch / _JOURNAL)


def clear_abandoned(folder: Path) -> None:
    """Remove what killed runs left in a folder, after completing any move that one had begun."""
    for scratch in abandoned_folders(folder):
        if not (scratch / _JOURNAL).is_file():
            continue
        with contextlib.suppress(ValueError, TypeError):  # A damaged journal removes nothing.
            old_files = [folder / name for name in json.loads((scratch / _JOURNAL).read_text())]
            inside = [file for file in old_files if file.resolve().is_relative_to(folder.resolve())]
            _remove_files(folder, inside)
        _move_files(scratch / _STAGED, folder)


def require_shared(staging: Path, destination: object) -> Path:
    """Return the staging folder, or fail if this worker does not share the client's file system."""
    if not staging.is_dir():
        raise OutputError(
            f"{destination}: a worker cannot see {staging}; share the folder, or use a URI"
        )
    return staging


def _staged_files(staging: Path) -> list[Path]:
    """Return the staged files, relative to their folder."""
    return [file.relative_to(staging) for file in staging.rglob("*") if file.is_file()]


def _refuse_foreign_files(staging: Path, folder: Path, old_files: list[Path]) -> None:
    for target in {folder / name for name in _staged_files(staging)} - set(old_files):
        if target.exists():
            raise foreign_file_error(target)


def _remove_files(folder: Path, files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
    for subfolder in {file.parent for file in files} - {folder}:
        with contextlib.suppress(OSError):  # It stays if the user has put other files in it.
            subfolder.rmdir()


def _move_files(staging: Path, folder: Path) -> None:
    for name in _staged_files(staging):
        (folder / name).parent.mkdir(exist_ok=True)
        if not (folder / name).exists():
            (staging / name).rename(folder / name)
