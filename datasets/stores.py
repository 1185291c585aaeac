"""Folders in an object store, through `pyarrow.fs`.

A store has no rename, and needs none: an object appears whole when its upload ends, or not at all.
But pyarrow ends an upload whenever its stream is closed, even by an error. So an object is made in
memory first, and sent in one write.
"""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from tilewright.datasets.errors import InputError, first_line, quote
from tilewright.datasets.text import user_path

SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss")


@functools.lru_cache(maxsize=16)
def _connected(uri: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(uri)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Remote:
    """An object or a prefix, with as much of `Path`'s interface as datasets need."""

    uri: str = field(repr=False)
    inside: str = ""
    """The rest of the key, with a leading slash."""
    size: int | None = field(default=None, compare=False)
    """Of an object, as a listing gave it."""

    def __str__(self) -> str:
        """Without the credentials that a URI may hold."""
        scheme, _, rest = self.uri.partition("?")[0].partition("://")
        who, _, where = rest.rpartition("@")
        container = f"{who}@" * (scheme.startswith("abfs") and bool(who) and ":" not in who)
        return f"{scheme}://{container}{where.rstrip('/')}{self.inside}"

    def __truediv__(self, name: str) -> "Remote":
        return Remote(self.uri, f"{self.inside}/{name}")

    @property
    def store(self) -> Any:
        return _connected(self.uri)[0]

    @property
    def key(self) -> str:
        return _connected(self.uri)[1].rstrip("/") + self.inside

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(str(self)).suffix

    def resolve(self) -> "Remote":
        return self

    def exists(self) -> bool:
        return bool(self.store.get_file_info(self.key).type.name != "NotFound")

    def is_file(self) -> bool:
        return self.size is not None or self.store.get_file_info(self.key).is_file

    def is_dir(self) -> bool:
        return not self.is_file()

    def iterdir(self) -> list["Remote"]:
        from pyarrow.fs import FileSelector

        found = self.store.get_file_info(FileSelector(self.key))
        return [Remote(self.uri, f"{self.inside}/{each.base_name}", each.size) for each in found]

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            self.store.delete_file(self.key)

    def write_bytes(self, data: bytes | pa.Buffer) -> None:
        with self.store.open_output_stream(self.key, compression=None) as stream:
            stream.write(data)


Place = Path | Remote


def place(given: str | os.PathLike[str]) -> Place:
    """A path or a URI, as typed."""
    scheme, is_uri, rest = os.fspath(given).partition("://")
    if not is_uri:
        return user_path(given)
    if scheme.lower() == "file":
        return Path(unquote(urlsplit(f"file://{rest}").path))
    if scheme.lower() not in SCHEMES:
        raise InputError(
            f"cannot reach {quote(f'{scheme}://')}; the stores are {', '.join(SCHEMES)}"
        )
    remote = Remote(f"{scheme.lower()}://{rest}")
    try:
        _connected(remote.uri)
    except (OSError, pa.ArrowException) as error:
        reason = (
            "not a valid URI" if "@" in rest or "'" + scheme in str(error) else first_line(error)
        )
        raise InputError(f"{remote}: cannot open the store: {reason}") from None
    return remote


def open_file(file: Place) -> pa.NativeFile:
    return (
        file.store.open_input_file(file.key) if isinstance(file, Remote) else pa.OSFile(str(file))
    )


def file_size(file: Place) -> int:
    if isinstance(file, Path):
        return file.stat().st_size
    return file.store.get_file_info(file.key).size if file.size is None else file.size
