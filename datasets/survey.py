"""What a dataset folder holds, read from the parts' own metadata."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.manifest import DAMAGE, PART_NAME, Manifest, Part, read_part
from tilewright.datasets.parquet import checksum
from tilewright.datasets.parquet.structures import MAGIC
from tilewright.datasets.stores import Place, Remote, file_size, open_file, place

if TYPE_CHECKING:
    import polars as pl

STAGING = ".tilewright-staging"
_REQUESTS = 32
"""At once, to an object store."""
_NAMED = 5
"""A message names at most this many damaged parts."""


class Check(IntEnum):
    """How much of each part a survey reads."""

    FOOTER = 0
    CHECKSUM = 1
    """Every byte, against the checksum in the footer."""
    ROWS = 2
    """Also the rows of a part that has no checksum, which finds only damage that stops a reader."""


class _Fault(Enum):
    OURS = auto()
    """The file is damaged, and its footer still shows that tilewright wrote it."""
    UNREADABLE = auto()


@dataclass
class Survey:
    path: Place
    parts: list[Part] = field(default_factory=list)
    damaged: list[Place] = field(default_factory=list)
    """Files that stand where a part belongs and cannot be read, or fail their checksum."""
    unclaimed: list[Place] = field(default_factory=list)
    """Those damaged files of which nothing shows that tilewright wrote them."""
    foreign: list[Place] = field(default_factory=list)

    @property
    def manifest(self) -> Manifest | None:
        """The sweep that the parts belong to, or None if there is no part yet."""
        for part in self.parts[1:]:
            if difference := self.parts[0].manifest.difference(part.manifest):
                names = f"{self.parts[0].path.name} and {part.path.name}"
                raise InputError(f"{self.path}: {names} are from different sweeps: {difference}")
        return self.parts[0].manifest if self.parts else None

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def statuses(self) -> Counter[str]:
        return sum((part.statuses for part in self.parts), Counter())

    @property
    def size_bytes(self) -> int:
        return sum(file_size(part.path) for part in self.parts)

    def shortfall(self) -> str | None:
        """What is missing, in words, or None if the dataset is complete."""
        manifest = self.manifest
        names = ", ".join(file.name for file in self.damaged[:_NAMED])
        if len(self.damaged) > _NAMED:
            names += f" and {len(self.damaged) - _NAMED:,} more"
        damage = f"{names} {'is' if len(self.damaged) == 1 else 'are'} damaged"
        if manifest is None:
            if self.damaged:
                return damage
            if self.foreign:
                raise InputError(f"{self.path}: not a dataset that tilewright wrote")
            return "no part has been written yet"
        if len(self.parts) == manifest.parts:
            return None
        written = f"{len(self.parts):,} of {manifest.parts:,} parts are written"
        return f"{written}, and {damage}" if self.damaged else written

    @property
    def remedy(self) -> str:
        is_single_file = self.damaged == [self.path]
        return f"Run its sweep again with {'--overwrite' if is_single_file else '--resume'}"

    def scan(self) -> "pl.LazyFrame":
        """The rows of the parts that are there."""
        import polars as pl

        if isinstance(self.path, Remote):  # polars would reach the store by other rules
            from pyarrow.dataset import dataset

            keys = [part.path.key for part in self.parts if isinstance(part.path, Remote)]
            return pl.scan_pyarrow_dataset(dataset(keys, filesystem=self.path.store))
        paths = [Path(str(part.path)).absolute() for part in self.parts]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def survey(path: Place, check: Check = Check.FOOTER) -> Survey:
    """Sort the files of a folder, or one Parquet file, into parts and the rest."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path}: no such dataset")
        is_folder = path.is_dir()
        listed: Iterable[Place] = path.iterdir() if is_folder else [path]
        files = sorted((file for file in listed if file.name != STAGING), key=lambda f: f.name)
    result = Survey(path)
    faults: dict[Place, _Fault] = {}
    for file, part in zip(files, _read_all(files, is_folder, check), strict=True):
        if isinstance(part, _Fault):
            faults[file] = part
        elif part is None or (is_folder and file.name != part.manifest.file_name(part.index)):
            result.foreign.append(file)
        elif result.parts and part.manifest == result.parts[0].manifest:
            result.parts.append(replace(part, manifest=result.parts[0].manifest))  # saves memory
        else:
            result.parts.append(part)
    for file, fault in faults.items():
        if result.parts and not result.parts[0].manifest.has_file(file.name):
            result.foreign.append(file)
        elif result.parts or fault is _Fault.OURS:
            result.damaged.append(file)
        elif _starts_as_parquet(file):
            result.damaged.append(file)
            result.unclaimed.append(file)
        else:
            result.foreign.append(file)
    return result


def _read_all(files: list[Place], is_folder: bool, check: Check) -> Iterator[Part | _Fault | None]:
    def read(file: Place) -> Part | _Fault | None:
        try:
            is_named = PART_NAME.fullmatch(file.name) or not is_folder
            return _read(file, check) if is_named and file.is_file() else None
        except DAMAGE:
            return _Fault.UNREADABLE

    is_remote = bool(files) and isinstance(files[0], Remote)
    threads = _REQUESTS if is_remote else min(_REQUESTS, os.cpu_count() or 1)
    if len(files) < 2 or not (is_remote or check > Check.FOOTER):
        yield from map(read, files)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(files), 16 * threads):
            yield from pool.map(read, files[start : start + 16 * threads])


def _read(path: Place, check: Check) -> Part | _Fault | None:
    """A damaged footer can say anything, so one that is not a sound part's is checked anyway."""
    if check is Check.FOOTER:
        with contextlib.suppress(*DAMAGE, InputError):
            if part := read_part(path):
                return part
    with open_file(path) as file:
        is_intact = checksum.is_intact(file)
        if is_intact is False:
            return _Fault.OURS
        part = read_part(path)
        if part and is_intact is None and check is Check.ROWS and not _has_readable_rows(file):
            return _Fault.OURS
        return part


def _has_readable_rows(file: pa.NativeFile) -> bool:
    try:
        reader = pq.ParquetFile(file, pre_buffer=False)
        rows = 0
        for batch in reader.iter_batches(use_threads=False):
            batch.validate(full=True)
            rows += len(batch)
        return bool(rows == reader.metadata.num_rows)
    except DAMAGE:
        return False


def _starts_as_parquet(path: Place) -> bool:
    with reading(path), open_file(path) as file:
        return MAGIC.startswith(file.read(len(MAGIC)))


def complete(path: str | os.PathLike[str], check: Check = Check.CHECKSUM) -> Survey:
    found = survey(place(path), check)
    if shortfall := found.shortfall():
        raise InputError(f"{found.path}: the dataset is incomplete: {shortfall}. {found.remedy}")
    return found


def scan(path: str | os.PathLike[str], *, verify: bool = True) -> "pl.LazyFrame":
    """Open a dataset folder or URI, or a single Parquet result, as a lazy polars frame.

    Raises `InputError` if a part is missing or damaged, which `polars.scan_parquet` cannot know.
    To find damage it reads every byte once. With `verify=False` it reads only the parts' footers.
    """
    return complete(path, Check.CHECKSUM if verify else Check.FOOTER).scan()
