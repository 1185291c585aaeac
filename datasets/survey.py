"""The inventory of a dataset folder: its intact parts, its damaged parts, and any other files."""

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
from tilewright.datasets.manifest import (
    DAMAGE_ERRORS,
    PART_NAME,
    Manifest,
    Part,
    RowTotals,
    read_part,
)
from tilewright.datasets.parquet import checksum
from tilewright.datasets.parquet.structures import MAGIC
from tilewright.datasets.stores import Location, RemotePath, file_size, open_file, parse_location
from tilewright.datasets.text import PathLike

if TYPE_CHECKING:
    import polars as pl

STAGING_NAME = ".tilewright-staging"
"""The name of the folder in which a running sweep writes its parts. An inventory ignores it."""

_MAX_READER_THREADS = 32
_READ_BYTES = 1 << 24
_QUEUED_FILES_PER_THREAD = 16
_MAX_NAMED_PARTS = 5
"""A message names at most this many damaged parts."""


class CheckLevel(IntEnum):
    """How thoroughly each part is checked for damage."""

    FOOTER = 0
    """Read only the footer."""
    CHECKSUM = 1
    """Also compare every byte with the checksum in the footer."""
    ROWS = 2
    """Also decode a part that has no checksum. This finds only damage that stops a reader."""


class _FileDamage(Enum):
    """What is known about a file that cannot be used as a part."""

    OWN_PART = auto()
    """The file is damaged, but its footer still shows that tilewright wrote it."""
    UNREADABLE = auto()
    """The file is not readable Parquet, so nothing shows who wrote it."""


_Inspection = Part | _FileDamage | None
"""What one file turned out to be. None stands for a file that is not a part."""


@dataclass
class Survey:
    """The files of a dataset folder, or a single result file, sorted by their condition."""

    path: Location
    parts: list[Part] = field(default_factory=list)
    """The intact parts, in order."""
    damaged: list[Location] = field(default_factory=list)
    """The files that stand where a part belongs, but cannot be read or fail their checksum."""
    unclaimed: list[Location] = field(default_factory=list)
    """Those of the damaged files for which nothing shows that tilewright wrote them."""
    foreign: list[Location] = field(default_factory=list)
    """The files that do not belong to the dataset."""

    @property
    def manifest(self) -> Manifest | None:
        """The manifest of the parts, or None if there is no part. Mixed sweeps are refused."""
        if not self.parts:
            return None
        first = self.parts[0]
        for part in self.parts[1:]:
            if difference := first.manifest.difference(part.manifest):
                raise InputError(
                    f"{self.path}: {first.path.name} and {part.path.name} are from different "
                    f"sweeps: {difference}"
                )
        return first.manifest

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    @property
    def statuses(self) -> Counter[str]:
        """The number of rows that have each status."""
        return self.totals.statuses

    @property
    def totals(self) -> RowTotals:
        totals = RowTotals()
        for part in self.parts:
            totals.add(part.totals)
        return totals

    @property
    def size_bytes(self) -> int:
        return sum(file_size(part.path) for part in self.parts)

    def shortfall(self) -> str | None:
        """Describe what the dataset lacks, or return None if it is complete.

        A folder that holds only foreign files raises `InputError`.
        """
        manifest = self.manifest
        if manifest is None:
            if self.damaged:
                return self._describe_damage()
            if self.foreign:
                raise InputError(f"{self.path}: not a dataset that tilewright wrote")
            return "no part has been written yet"

        if len(self.parts) == manifest.parts:
            return None
        progress = f"{len(self.parts):,} of {manifest.parts:,} parts are written"
        return f"{progress}, and {self._describe_damage()}" if self.damaged else progress

    def _describe_damage(self) -> str:
        names = ", ".join(file.name for file in self.damaged[:_MAX_NAMED_PARTS])
        if len(self.damaged) > _MAX_NAMED_PARTS:
            names += f" and {len(self.damaged) - _MAX_NAMED_PARTS:,} more"
        verb = "is" if len(self.damaged) == 1 else "are"
        return f"{names} {verb} damaged"

    @property
    def remedy(self) -> str:
        """The sentence that tells the user how to complete the dataset."""
        is_single_file = self.damaged == [self.path]
        flag = "--overwrite" if is_single_file else "--resume"
        return f"Run its sweep again with {flag}"

    def scan(self) -> "pl.LazyFrame":
        """Return the rows of the intact parts as a lazy frame."""
        import polars as pl

        if isinstance(self.path, RemotePath):
            # Read through pyarrow, since polars has its own rules for endpoints and credentials.
            from pyarrow.dataset import dataset

            keys = [part.path.key for part in self.parts if isinstance(part.path, RemotePath)]
            return pl.scan_pyarrow_dataset(dataset(keys, filesystem=self.path.store))
        paths = [Path(str(part.path)).absolute() for part in self.parts]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def scan(path: PathLike, *, verify: bool = True) -> "pl.LazyFrame":
    """Open the result of a sweep, after checking that it is complete.

    `polars.scan_parquet` reads the same files, but cannot know that a part is missing or damaged.

    Args:
        path: A dataset's folder or URI, or a single Parquet file that a sweep wrote.
        verify: Whether to read every byte once to find damage. If false, only the footers of the
            parts are read, which suits a large dataset in an object store.

    Returns:
        The rows in order, as a lazy polars frame.

    Raises:
        InputError: The path is not a dataset, a part is missing or damaged, or the parts come from
            different sweeps.
    """
    return survey_complete(path, CheckLevel.CHECKSUM if verify else CheckLevel.FOOTER).scan()


def survey_complete(path: PathLike, check: CheckLevel = CheckLevel.CHECKSUM) -> Survey:
    """Return the inventory of a dataset, or raise `InputError` if it is incomplete."""
    inventory = survey(parse_location(path), check)
    if missing := inventory.shortfall():
        raise InputError(
            f"{inventory.path}: the dataset is incomplete: {missing}. {inventory.remedy}"
        )
    return inventory


def survey(path: Location, check: CheckLevel = CheckLevel.FOOTER) -> Survey:
    """Return the inventory of a folder, or of a single Parquet file."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path}: no such dataset")
        is_folder = path.is_dir()
        listing: Iterable[Location] = path.iterdir() if is_folder else [path]
        files = [file for file in listing if file.name != STAGING_NAME]
    files.sort(key=lambda file: file.name)

    inventory = Survey(path)
    unusable: dict[Location, _FileDamage] = {}
    for file, result in zip(files, _inspect_files(files, is_folder, check), strict=True):
        if isinstance(result, _FileDamage):
            unusable[file] = result
        elif result is None or (is_folder and file.name != result.manifest.file_name(result.index)):
            inventory.foreign.append(file)
        elif inventory.parts and result.manifest == inventory.parts[0].manifest:
            # Sharing one copy of the manifest saves memory when there are many parts.
            inventory.parts.append(replace(result, manifest=inventory.parts[0].manifest))
        else:
            inventory.parts.append(result)

    for file, damage in unusable.items():
        _add_unusable_file(inventory, file, damage)
    return inventory


def _add_unusable_file(inventory: Survey, file: Location, damage: _FileDamage) -> None:
    """Record a file as damaged or foreign. An intact part, if any, says which names are ours."""
    if inventory.parts:
        if inventory.parts[0].manifest.has_file(file.name):
            inventory.damaged.append(file)
        else:
            inventory.foreign.append(file)
    elif damage is _FileDamage.OWN_PART:
        inventory.damaged.append(file)
    elif _starts_like_parquet(file):
        inventory.damaged.append(file)
        inventory.unclaimed.append(file)
    else:
        inventory.foreign.append(file)


def _inspect_files(
    files: list[Location], is_folder: bool, check: CheckLevel
) -> Iterator[_Inspection]:
    """Inspect the files in order, using threads if they are remote or must be read in full."""

    def inspect(file: Location) -> _Inspection:
        if is_folder and not PART_NAME.fullmatch(file.name):
            return None
        try:
            return _inspect_file(file, check) if file.is_file() else None
        except DAMAGE_ERRORS:
            _require_readable(file)
            return _FileDamage.UNREADABLE

    is_remote = bool(files) and isinstance(files[0], RemotePath)
    if len(files) < 2 or (check is CheckLevel.FOOTER and not is_remote):
        yield from map(inspect, files)
        return

    threads = _MAX_READER_THREADS if is_remote else min(_MAX_READER_THREADS, os.cpu_count() or 1)
    batch_size = _QUEUED_FILES_PER_THREAD * threads
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(files), batch_size):
            yield from pool.map(inspect, files[start : start + batch_size])


def _require_readable(path: Location) -> None:
    """Raise `InputError` if a file's bytes cannot be fetched, which says nothing of its content."""
    with reading(path), open_file(path) as file:
        while file.read(_READ_BYTES):
            pass


def _inspect_file(path: Location, check: CheckLevel) -> _Inspection:
    """Read one file as a part.

    A damaged footer can say anything. So if the footer is not that of a valid part, the checksum is
    verified whatever the level of `check`.
    """
    if check is CheckLevel.FOOTER:
        with contextlib.suppress(*DAMAGE_ERRORS, InputError):
            if part := read_part(path):
                return part

    with open_file(path) as file:
        is_intact = checksum.is_intact(file)
        if is_intact is False:
            return _FileDamage.OWN_PART
        part = read_part(path)
        lacks_checksum = is_intact is None
        if part and lacks_checksum and check is CheckLevel.ROWS and not _has_readable_rows(file):
            return _FileDamage.OWN_PART
        return part


def _has_readable_rows(file: pa.NativeFile) -> bool:
    try:
        reader = pq.ParquetFile(file, pre_buffer=False)
        rows = 0
        for batch in reader.iter_batches(use_threads=False):
            batch.validate(full=True)
            rows += len(batch)
        return bool(rows == reader.metadata.num_rows)
    except DAMAGE_ERRORS:
        return False


def _starts_like_parquet(path: Location) -> bool:
    """Return whether the file could be Parquet that was cut short, even to no bytes at all."""
    with reading(path), open_file(path) as file:
        return MAGIC.startswith(file.read(len(MAGIC)))
