"""Writing a dataset folder. A part appears whole or not at all, by a rename or by one upload."""

import contextlib
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tilewright.datasets.errors import InputError, warn, writing
from tilewright.datasets.staging import require_shared
from tilewright.datasets.stores import Place, Remote
from tilewright.datasets.survey import STAGING, Check, Survey, survey


def check_folder(path: Place, resume: bool, overwrite: bool, check: Check = Check.FOOTER) -> Survey:
    """What is in the folder, once it is clear that the sweep may write there."""
    with writing(path):
        if not path.exists():
            return Survey(path)
        if not path.is_dir():
            raise InputError(f"{path}: a file is in the way of the output folder")
    found = survey(path, check)
    # Foreign Parquet would be read as rows of this dataset. Other files beside it only annoy.
    is_dataset = bool(found.parts or found.damaged)
    in_the_way = [f for f in found.foreign if not is_dataset or f.suffix.lower() == ".parquet"]
    if not resume:  # Only the user's word that this is the same sweep makes these ours.
        in_the_way += found.unclaimed
    if in_the_way:
        raise InputError(
            f"{path}: holds {in_the_way[0].name}, which tilewright did not write and will not "
            "remove; move it or choose another folder"
        )
    if is_dataset and not (resume or overwrite):
        raise InputError(
            f"{path}: already holds a dataset; pass --resume to finish it, "
            "or --overwrite to replace it"
        )
    return found


@dataclass(frozen=True)
class DatasetFolder:
    """A dataset folder that one run is writing, from any number of processes."""

    path: Place
    absolute: Place
    staging: Path | None
    """This run's own, so that a task which outlives its run can add nothing. A store has none."""

    def clear(self, found: Survey) -> None:
        # Damaged files go first: they are only known as ours while a sound part is beside them.
        with writing(self.path):
            for file in [*found.damaged, *(part.path for part in found.parts)]:
                file.unlink(missing_ok=True)

    def add(self, name: str, write: Callable[[pa.NativeFile], None]) -> int:
        """The file joins the dataset if `write` ends without an error. Returns its size."""
        target = self.absolute / name
        with writing(self.path):
            if isinstance(target, Remote):
                write(memory := pa.BufferOutputStream())
                target.write_bytes(data := memory.getvalue())
                return len(data)
            assert self.staging
            temporary = require_shared(self.staging, self.path) / uuid.uuid4().hex
            with buffered(temporary) as sink:
                write(sink)
            size = temporary.stat().st_size
            temporary.replace(target)
            return size


def buffered(path: Path) -> pa.NativeFile:
    return pa.output_stream(str(path), compression=None, buffer_size=1 << 18)


@contextlib.contextmanager
def open_folder(path: Place) -> Iterator[DatasetFolder]:
    """Create and lock the folder. One that is new and stays empty through bad input is removed."""
    if isinstance(path, Remote):
        yield DatasetFolder(path, path, None)
        return
    with writing(path):
        is_new = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        with writing(path):
            staging = _make_staging(path.resolve())
            (own := staging / uuid.uuid4().hex).mkdir()
        try:
            yield DatasetFolder(path, path.resolve(), own)
        except InputError:
            if is_new:
                with contextlib.suppress(OSError):
                    path.rmdir()
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def warn_of_strays(found: Survey) -> None:
    if found.foreign:
        warn(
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
