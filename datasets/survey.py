"""What a dataset folder holds, read from the parts' own metadata."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.manifest import DAMAGE, Manifest, Part, read_part
from tilewright.datasets.stores import Place, Remote, file_size, place

if TYPE_CHECKING:
    import polars as pl

STAGING = ".tilewright-staging"
_REQUESTS = 32
"""At once, to an object store."""
_PART_NAME = re.compile(r"part-(\d{5,})\.parquet")


@dataclass
class Survey:
    path: Place
    parts: list[Part] = field(default_factory=list)
    damaged: list[Place] = field(default_factory=list)
    """Files that stand where a part belongs and cannot be read."""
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
        if manifest is None:
            if self.foreign:
                raise InputError(f"{self.path}: not a dataset that tilewright wrote")
            return "no part has been written yet"
        if len(self.parts) == manifest.parts:
            return None
        damage = f", and {self.damaged[0].name} is damaged" if self.damaged else ""
        return f"{len(self.parts):,} of {manifest.parts:,} parts are written{damage}"

    def scan(self) -> "pl.LazyFrame":
        """The rows of the parts that are there."""
        import polars as pl

        if isinstance(self.path, Remote):  # polars would reach the store by other rules
            from pyarrow.dataset import dataset

            keys = [part.path.key for part in self.parts if isinstance(part.path, Remote)]
            return pl.scan_pyarrow_dataset(dataset(keys, filesystem=self.path.store))
        paths = [Path(str(part.path)).absolute() for part in self.parts]
        return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def survey(path: Place) -> Survey:
    """Sort the files of a folder, or one Parquet file, into parts and the rest."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path}: no such dataset")
        is_folder = path.is_dir()
        listed: Iterable[Place] = path.iterdir() if is_folder else [path]
        files = sorted((file for file in listed if file.name != STAGING), key=lambda f: f.name)
    result = Survey(path)
    unreadable = []
    for file, part in zip(files, _footers(files, is_folder), strict=True):
        if isinstance(part, Exception):
            unreadable.append(file)
        elif part is None or (is_folder and file.name != part.manifest.file_name(part.index)):
            result.foreign.append(file)
        elif result.parts and part.manifest == result.parts[0].manifest:
            result.parts.append(replace(part, manifest=result.parts[0].manifest))  # saves memory
        else:
            result.parts.append(part)
    for file in unreadable:
        (result.damaged if _is_expected(file, result.parts) else result.foreign).append(file)
    return result


def _footers(files: list[Place], is_folder: bool) -> Iterator[Part | Exception | None]:
    def read(file: Place) -> Part | Exception | None:
        try:
            named = _PART_NAME.fullmatch(file.name) or not is_folder
            return read_part(file) if named and file.is_file() else None
        except DAMAGE as error:
            return error

    if not (files and isinstance(files[0], Remote)):
        yield from map(read, files)
        return
    with ThreadPoolExecutor(_REQUESTS) as pool:
        for start in range(0, len(files), 16 * _REQUESTS):
            yield from pool.map(read, files[start : start + 16 * _REQUESTS])


def _is_expected(file: Place, parts: list[Part]) -> bool:
    match = _PART_NAME.fullmatch(file.name)
    if not match or not parts:
        return False
    manifest, index = parts[0].manifest, int(match[1])
    return index < manifest.parts and file.name == manifest.file_name(index)


def complete(path: str | os.PathLike[str]) -> Survey:
    found = survey(place(path))
    if shortfall := found.shortfall():
        raise InputError(
            f"{found.path}: the dataset is incomplete: {shortfall}. "
            "Run its sweep again with --resume"
        )
    return found


def scan(path: str | os.PathLike[str]) -> "pl.LazyFrame":
    """Open a dataset folder or URI, or a single Parquet result, as a lazy polars frame.

    Raises `InputError` if a part is missing or damaged, which `polars.scan_parquet` cannot know.
    """
    return complete(path).scan()
