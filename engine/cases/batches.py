"""Writing a folder of cases, on threads or on a cluster.

A folder of cases holds one case folder for each case, named `case-NNNNN`, and an index of them.
"""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from tilewright.cases.index import INDEX_FILE, IndexRow, case_name, owned_files, write_index
from tilewright.datasets.errors import InputError, writing
from tilewright.datasets.staging import check_folder, new_folder, require_shared
from tilewright.datasets.stores import Location, RemotePath
from tilewright.runtime.executor import batch_size, open_executor
from tilewright.runtime.progress import Advance, progress_bar
from tilewright.runtime.threads import thread_count

MAX_CASES = 100_000
_MAX_CASES_PER_TASK = 16

CaseWriter = Callable[[int, Path], IndexRow]
"""A function that writes the case of a given number into a folder, and returns its index row."""


@dataclass(frozen=True)
class CaseDestination:
    """Where a folder of cases goes, and how it is written.

    Creating one checks the path, so that a path in use is refused before any work is done.
    """

    path: Location
    overwrite: bool = False
    threads: int | None = None
    scheduler: Any = None
    """A Dask client or a scheduler's address, or None to use this machine's threads."""
    progress: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.path, Path):
            check_folder(self.path, self.overwrite, owned_files)
            return
        with writing(self.path):
            if self.path.exists() and (self.path.is_file() or self.path.iterdir()):
                raise InputError(
                    f"{self.path}: not empty, and cases in an object store are never replaced; "
                    "choose another path"
                )

    @contextlib.contextmanager
    def open(self) -> Iterator[Location]:
        """Yield the folder to write into.

        A local folder is staged, and appears only on success. An object store is written in place.
        """
        if isinstance(self.path, RemotePath):
            yield self.path
            return
        with new_folder(self.path, self.overwrite, owned_files) as staging:
            yield staging.absolute()


def write_case_folders(
    count: int,
    make: CaseWriter,
    finish: Callable[[list[IndexRow]], pa.Table],
    target: CaseDestination,
) -> pa.Table:
    """Write `count` cases and then their index, and return the index.

    Args:
        count: The number of cases.
        make: Writes one case. It must be picklable, since it may run on a cluster.
        finish: Builds the index from the rows that `make` returned, in the order of the cases.
        target: Where and how to write.
    """
    threads = thread_count(target.threads)
    with open_executor(threads, target.scheduler) as executor, target.open() as root:
        write_case = partial(_write_case, make, root)
        cases_per_task = batch_size(executor, count, _MAX_CASES_PER_TASK)
        # The order in which BLAS sums depends on its threads. A Dask worker gives it one thread,
        # so doing the same here gives the same bytes on threads and on a cluster.
        with threadpool_limits(1, "blas"), progress_bar("cases", count, 0, target.progress) as bar:
            rows = list(executor.map(write_case, range(count), bar, cases_per_task))

        rows.sort(key=lambda row: row["case"])
        index = finish(rows)
        with _new_entry(root, INDEX_FILE) as path:
            write_index(path, index)
    return index


def _write_case(make: CaseWriter, root: Location, number: int, advance: Advance) -> IndexRow:
    name = case_name(number)
    with _new_entry(root, name) as path:
        path.mkdir()
        row = {"case": name} | make(number, path)
    advance(1)
    return row


@contextlib.contextmanager
def _new_entry(root: Location, name: str) -> Iterator[Path]:
    """Yield a local path for a file or folder, which becomes `root / name` when the block ends.

    A cluster may run a task twice. Both runs write the same bytes, so either result will do.
    """
    parent = None if isinstance(root, RemotePath) else require_shared(root, name).parent
    with writing(root), tempfile.TemporaryDirectory(dir=parent) as scratch:
        path = Path(scratch, name)
        yield path
        if isinstance(root, RemotePath):
            _upload(Path(scratch), root)
        elif not (root / name).exists():
            path.rename(root / name)


def _upload(local: Path, remote: RemotePath) -> None:
    for path in local.rglob("*"):
        if path.is_file():
            (remote / path.relative_to(local).as_posix()).write_bytes(path.read_bytes())
