"""Writing a dataset folder. A part appears whole or not at all, by write-then-rename."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from tilewright.datasets.errors import InputError, notice, writing
from tilewright.datasets.manifest import Manifest
from tilewright.datasets.survey import STAGING, Survey, survey


def check_folder(path: Path, resume: bool, overwrite: bool) -> Survey:
    """What is in the folder, once it is clear that the sweep may write there."""
    with writing(path):
        if not path.exists():
            return Survey(path)
        if not path.is_dir():
            raise InputError(f"{path}: a file is in the way of the output folder")
    found = survey(path)
    # Foreign Parquet would be read as rows of this dataset. Other files beside it only annoy.
    in_the_way = [f for f in found.foreign if not found.parts or f.suffix.lower() == ".parquet"]
    if in_the_way:
        raise InputError(
            f"{path}: holds {in_the_way[0].name}, which tilewright did not write and will not "
            "remove; move it or choose another folder"
        )
    if found.parts and not (resume or overwrite):
        raise InputError(
            f"{path}: already holds a dataset; pass --resume to finish it, "
            "or --overwrite to replace it"
        )
    return found


class Folder:
    """A dataset folder that this process alone is writing."""

    def __init__(self, path: Path, staging: Path) -> None:
        self.path = path
        self._staging = staging

    def clear(self, found: Survey) -> None:
        # Damaged files go first: they are only known as ours while a sound part is beside them.
        with writing(self.path):
            for file in [*found.damaged, *(part.path for part in found.parts)]:
                file.unlink(missing_ok=True)

    @contextlib.contextmanager
    def new_part(self, manifest: Manifest, index: int) -> Iterator[Path]:
        """A path to write to. The file joins the dataset when the block ends without an error."""
        name = manifest.file_name(index)
        with writing(self.path):
            yield self._staging / name
            (self._staging / name).replace(self.path / name)


@contextlib.contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    """Create and lock the folder. One that is new and stays empty through bad input is removed."""
    with writing(path):
        is_new = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        with writing(path):
            staging = _make_staging(path.resolve())
        try:
            yield Folder(path, staging)
        except InputError:
            if is_new:
                with contextlib.suppress(OSError):
                    path.rmdir()
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def warn_of_strays(found: Survey) -> None:
    if found.foreign:
        notice(
            f"{found.foreign[0]} is not part of the dataset and was left alone. "
            "polars.read_parquet refuses a folder that holds other files."
        )


def _make_staging(path: Path) -> Path:
    """A fresh folder beside the dataset, since a stray file inside it stops polars.

    Only where a rename from there cannot work (the dataset is a mount point, or its parent is
    read-only) does the folder go inside.
    """
    beside, inside = path.parent / f".{path.name}{STAGING}", path / STAGING
    for leftover in (beside, inside):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        beside.mkdir()
        beside.rename(inside)
    except OSError:
        shutil.rmtree(beside, ignore_errors=True)
        inside.mkdir()
        return inside
    return inside.rename(beside)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Keep a second sweep out. The system drops the lock when its holder dies."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    with writing(path):
        descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path}: another sweep is writing here") from None
        except OSError:
            pass  # some network file systems have no locks
        yield
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
        os.close(descriptor)
