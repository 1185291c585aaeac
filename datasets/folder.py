"""Writing the parts of a dataset to a folder.

A part appears whole or not at all. On a local disk it is written to a hidden staging folder and
then renamed into the dataset. In an object store it is sent in one upload.
"""

import contextlib
import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tilewright.datasets.errors import InputError, warn, writing
from tilewright.datasets.scratch import try_lock
from tilewright.datasets.staging import require_shared
from tilewright.datasets.stores import Location, RemotePath
from tilewright.datasets.survey import STAGING_NAME, CheckLevel, Survey, survey

_WRITE_BUFFER_BYTES = 1 << 18


def check_folder(
    path: Location, resume: bool, overwrite: bool, check: CheckLevel = CheckLevel.FOOTER
) -> Survey:
    """Check that a sweep may write to the folder, and return what the folder holds."""
    with writing(path):
        if not path.exists():
            return Survey(path)
        if not path.is_dir():
            raise InputError(f"{path}: a file is in the way of the output folder")

    inventory = survey(path, check)
    is_dataset = bool(inventory.parts or inventory.damaged)
    if is_dataset:
        # Readers would take foreign Parquet for rows of the dataset. Other files may stay.
        in_the_way = [file for file in inventory.foreign if file.suffix.lower() == ".parquet"]
    else:
        in_the_way = list(inventory.foreign)
    if not resume:
        # Only by asking to resume does the user say that these files belong to this sweep.
        in_the_way += inventory.unclaimed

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
    return inventory


def warn_of_strays(inventory: Survey) -> None:
    """Give a notice if the folder holds a file that is not part of the dataset."""
    if inventory.foreign:
        warn(
            f"{inventory.foreign[0]} is not part of the dataset and was left alone. "
            "polars.read_parquet refuses a folder that holds other files."
        )


@dataclass(frozen=True)
class DatasetFolder:
    """A dataset folder that one run is writing, from any number of processes."""

    path: Location
    """The folder as the user named it, for messages."""
    absolute: Location
    """The same folder, for workers that have another working directory."""
    staging: Path | None
    """The staging folder, or None in an object store.

    Each run has its own and removes it at the end, so a task that outlives its run can add nothing.
    """

    def clear(self, inventory: Survey) -> None:
        """Delete the parts of an earlier sweep."""
        # Damaged files go first, because it may take an intact part to identify them as ours.
        with writing(self.path):
            for file in inventory.damaged:
                file.unlink(missing_ok=True)
            for part in inventory.parts:
                part.path.unlink(missing_ok=True)

    def add(self, name: str, write: Callable[[pa.NativeFile], None]) -> int:
        """Add the file that `write` produces, unless it raises, and return its size in bytes."""
        target = self.absolute / name
        with writing(self.path):
            if isinstance(target, RemotePath):
                in_memory = pa.BufferOutputStream()
                write(in_memory)
                data = in_memory.getvalue()
                target.write_bytes(data)
                return len(data)

            assert self.staging
            temporary = require_shared(self.staging, self.path) / uuid.uuid4().hex
            with buffered(temporary) as sink:
                write(sink)
            size = temporary.stat().st_size
            temporary.replace(target)
            return size


def buffered(path: Path) -> pa.NativeFile:
    """Open a local file for buffered writing."""
    return pa.output_stream(str(path), compression=None, buffer_size=_WRITE_BUFFER_BYTES)


@contextlib.contextmanager
def open_folder(path: Location) -> Iterator[DatasetFolder]:
    """Create and lock a dataset folder for the duration of the block.

    A new folder is removed again if the block raises `InputError` before it has added a part.
    """
    if isinstance(path, RemotePath):
        yield DatasetFolder(path=path, absolute=path, staging=None)
        return

    with writing(path):
        is_new = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
    with _lock_folder(path):
        with writing(path):
            absolute = path.resolve()
            staging_root = _make_staging_root(absolute)
            staging = staging_root / uuid.uuid4().hex
            staging.mkdir()
        try:
            yield DatasetFolder(path=path, absolute=absolute, staging=staging)
        except InputError:
            if is_new:
                with contextlib.suppress(OSError):
                    path.rmdir()
            raise
        finally:
            shutil.rmtree(staging_root, ignore_errors=True)


def _make_staging_root(dataset: Path) -> Path:
    """Create an empty hidden folder from which files can be renamed into the dataset.

    It lies beside the dataset, because polars cannot read a folder that holds other files. It goes
    inside only if a trial rename fails, as it does when the dataset is a mount point or its parent
    is read-only.
    """
    beside = dataset.parent / f".{dataset.name}{STAGING_NAME}"
    inside = dataset / STAGING_NAME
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
def _lock_folder(path: Path) -> Iterator[None]:
    """Keep a second sweep out of the folder. The system drops the lock if its holder dies."""
    with contextlib.ExitStack() as stack:
        with writing(path):
            is_locked = stack.enter_context(try_lock(path))
        if is_locked is False:
            raise InputError(f"{path}: another sweep is writing to this folder")
        yield
