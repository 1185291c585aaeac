"""Writing a folder of results so that a failed run leaves nothing behind.

The files are staged: they are written to a hidden folder, and moved into place once all are ready.
They replace only the files that an earlier run wrote.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tilewright.datasets.destination import check_destination, foreign_file_error
from tilewright.datasets.errors import OutputError, writing

OwnFileLister = Callable[[Path], list[Path]]
"""A function that lists the files that an earlier run wrote in a folder.

An empty list means that tilewright did not write the folder.
"""


def check_folder(path: Path, overwrite: bool, list_own_files: OwnFileLister) -> list[Path]:
    """Check that results may be written to a folder, and return the files that they replace."""
    with writing(path):
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return []
        own_files = list_own_files(path) if overwrite and path.is_dir() else []
    check_destination(path, overwrite, lambda _: bool(own_files))
    return own_files


@contextlib.contextmanager
def new_folder(path: Path, overwrite: bool, list_own_files: OwnFileLister) -> Iterator[Path]:
    """Yield an empty folder, whose files move to `path` if the block ends without an error."""
    old_files = check_folder(path, overwrite, list_own_files)
    with writing(path):
        parent = path if path.is_dir() else path.absolute().parent
        parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".tilewright-", dir=parent))
        try:
            staging = scratch / "new"
            staging.mkdir()
            yield staging
            if path.exists():
                _replace_files(staging, path, old_files)
            else:
                staging.rename(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def require_shared(staging: Path, destination: object) -> Path:
    """Return the staging folder, or fail if this worker does not share the client's file system."""
    if not staging.is_dir():
        raise OutputError(
            f"{destination}: a worker cannot see {staging}; share the folder, or use a URI"
        )
    return staging


def _replace_files(staging: Path, folder: Path, old_files: list[Path]) -> None:
    """Remove an earlier run's files from the folder, and move the staged files in."""
    new_files = [file for file in staging.rglob("*") if file.is_file()]
    targets = {file: folder / file.relative_to(staging) for file in new_files}
    for target in set(targets.values()) - set(old_files):
        if target.exists():
            raise foreign_file_error(target)

    for file in old_files:
        file.unlink(missing_ok=True)
    for subfolder in {file.parent for file in old_files} - {folder}:
        with contextlib.suppress(OSError):  # It stays if the user has put other files in it.
            subfolder.rmdir()

    for file, target in targets.items():
        target.parent.mkdir(exist_ok=True)
        file.rename(target)
