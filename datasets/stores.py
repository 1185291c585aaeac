"""Paths in object stores such as S3, which are reached through `pyarrow.fs`.

An object store has no rename and needs none, since an object appears only when its upload ends.
However, pyarrow ends an upload whenever its stream is closed, even by an error. An object is
therefore built in memory first, and sent in one write.
"""

import functools
import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from tilewright.datasets.errors import InputError, first_line, quote
from tilewright.datasets.text import PathLike, user_path

SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss")


class _StoreConnection(NamedTuple):
    """A pyarrow file system, and the key that a URI names within it."""

    filesystem: Any
    key: str


@functools.lru_cache(maxsize=16)
def _connect(uri: str) -> _StoreConnection:
    from pyarrow.fs import FileSystem

    filesystem, key = FileSystem.from_uri(uri)
    return _StoreConnection(filesystem, key.rstrip("/"))


def _split_user_info(rest: str) -> tuple[str, str]:
    """Split what follows `://` into any credentials and the address. A key may also hold an `@`."""
    authority = rest.partition("/")[0]
    if "@" in authority:
        user_info = authority.rpartition("@")[0]
    elif ":" in authority and "@" in rest:  # The password holds a slash.
        user_info = rest.partition("@")[0]
    else:
        return "", rest
    return user_info, rest.removeprefix(f"{user_info}@")


@dataclass(frozen=True)
class RemotePath:
    """An object or a prefix in an object store, with the methods of `Path` that datasets need."""

    uri: str = field(repr=False)
    """The URI as the user gave it, which may hold credentials."""
    subpath: str = ""
    """The rest of the key below the URI, with a leading slash."""
    size: int | None = field(default=None, compare=False)
    """The object's size in bytes, if a listing has supplied it."""

    def __str__(self) -> str:
        """Return the URI without its credentials and options, so that it is safe to print."""
        without_options = self.uri.partition("?")[0]
        scheme, _, rest = without_options.partition("://")
        user_info, address = _split_user_info(rest)
        # In an Azure URI, a name before the `@` that has no password is the container.
        if scheme.startswith("abfs") and user_info and ":" not in user_info:
            address = f"{user_info}@{address}"
        return f"{scheme}://{address.rstrip('/')}{self.subpath}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.uri, f"{self.subpath}/{name}")

    @property
    def store(self) -> Any:
        """The `pyarrow.fs.FileSystem` that holds this path."""
        return _connect(self.uri).filesystem

    @property
    def key(self) -> str:
        """The path within `store`."""
        return _connect(self.uri).key + self.subpath

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(str(self)).suffix

    def resolve(self) -> "RemotePath":
        return self

    def exists(self) -> bool:
        return bool(self.store.get_file_info(self.key).type.name != "NotFound")

    def is_file(self) -> bool:
        return self.size is not None or self.store.get_file_info(self.key).is_file

    def is_dir(self) -> bool:
        """Return whether this is not an object, since any other key can serve as a prefix."""
        return not self.is_file()

    def iterdir(self) -> list["RemotePath"]:
        from pyarrow.fs import FileSelector

        listing = self.store.get_file_info(FileSelector(self.key))
        return [
            RemotePath(self.uri, f"{self.subpath}/{info.base_name}", info.size) for info in listing
        ]

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            self.store.delete_file(self.key)

    def write_bytes(self, data: bytes | pa.Buffer) -> None:
        with self.store.open_output_stream(self.key, compression=None) as stream:
            stream.write(data)


Location = Path | RemotePath
"""The location of a file or a folder, on a local disk or in an object store."""


def parse_location(path_or_uri: PathLike) -> Location:
    """Return the location that a user typed. For a URI, check that its store can be opened."""
    scheme, separator, rest = os.fspath(path_or_uri).partition("://")
    if not separator:
        return user_path(path_or_uri)
    if scheme.lower() == "file":
        return Path(unquote(urlsplit(f"file://{rest}").path))
    if scheme.lower() not in SCHEMES:
        raise InputError(
            f"cannot reach a URI that starts with {quote(f'{scheme}://')}; "
            f"the stores are {', '.join(SCHEMES)}"
        )

    remote = RemotePath(f"{scheme.lower()}://{rest}")
    try:
        _connect(remote.uri)
    except (OSError, pa.ArrowException) as error:
        # pyarrow's message may repeat the URI, and with it the credentials.
        may_leak_credentials = _split_user_info(rest)[0] or f"'{scheme}" in str(error)
        reason = "not a valid URI" if may_leak_credentials else first_line(error)
        raise InputError(f"{remote}: cannot open the store: {reason}") from None
    return remote


def open_file(path: Location) -> pa.NativeFile:
    """Open a local or remote file for reading at any offset."""
    if isinstance(path, RemotePath):
        return path.store.open_input_file(path.key)
    return pa.OSFile(str(path))


def file_size(path: Location) -> int:
    """Return the size of a local or remote file in bytes."""
    if isinstance(path, Path):
        return path.stat().st_size
    return path.store.get_file_info(path.key).size if path.size is None else path.size
