"""A folder of results that appears whole, and replaces only what an earlier run wrote."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tilewright.datasets.destination import check_destination, not_ours
from tilewright.datasets.errors import OutputError, writing

Owned = Callable[[Path], list[Path]]
"""The files that an earlier run wrote in a folder. No files means that the folder is not ours."""


def check_folder(path: Path, overwrite: bool, owned: Owned) -> list[Path]:
    with writing(path):
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return []
        files = owned(path) if overwrite and path.is_dir() else []
    check_destination(path, overwrite, lambda _: bool(files))
    return files


@contextlib.contextmanager
def new_folder(path: Path, overwrite: bool, owned: Owned) -> Iterator[Path]:
    """A folder to fill. Its files move to `path` when the block ends without an error."""
    old = check_folder(path, overwrite, owned)
    with writing(path):
        beside = path if path.is_dir() else path.absolute().parent
        beside.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".tilewright-", dir=beside))
        try:
            (staged := scratch / "new").mkdir()
            yield staged
            _replace(staged, path, old) if path.exists() else staged.rename(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def require_shared(staging: Path, label: object) -> Path:
    """A worker that cannot see the client's staging folder is on another file system."""
    if not staging.is_dir():
        raise OutputError(f"{label}: a worker cannot see {staging}; share the folder, or use a URI")
    return staging


def _replace(staged: Path, path: Path, old: list[Path]) -> None:
    moves = {f: path / f.relative_to(staged) for f in staged.rglob("*") if f.is_file()}
    for target in set(moves.values()) - set(old):
        if target.exists():
            raise not_ours(target)
    for file in old:
        file.unlink(missing_ok=True)
    for folder in {file.parent for file in old} - {path}:
        with contextlib.suppress(OSError):
            folder.rmdir()
    for file, target in moves.items():
        target.parent.mkdir(exist_ok=True)
        file.rename(target)
