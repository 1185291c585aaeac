"""Reading and writing NumPy's `.npy` and `.npz` files.

NumPy's own reader cannot open everything that NumPy writes for the types of ml_dtypes, so the
header is parsed here. Nothing is unpickled, and an array's size is checked before it is read.
"""

import ast
import math
import re
import threading
import weakref
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array, contiguous
from tilewright.datasets.errors import InputError, first_line, quote, reading
from tilewright.datasets.text import require_file

MAX_ELEMENTS = 1 << 28

_MAGIC = b"\x93NUMPY"
_PREAMBLE_BYTES = len(_MAGIC) + 2
"""A file starts with the magic string, and then a byte each for the major and minor version."""
_MAX_HEADER_BYTES = 4096
_MAX_RANK = 32
_READ_BYTES = 1 << 20
"""How much is read at a time, since `zipfile` makes copies of all that one call asks for."""
_SUPPORTED_DESCRIPTOR = r"[<>|=]?(b1|[iuV][1248]|f[248])"
"""Booleans, integers, floats, and the raw bytes (`V`) as which NumPy stores ml_dtypes' types."""
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class _NpyHeader(NamedTuple):
    """The layout of the data in a `.npy` file."""

    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    is_fortran_order: bool


class ArrayParts(NamedTuple):
    """An array to write without holding it whole: its consecutive parts along its first axis."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    parts: Iterable[Array]


class StoredArray:
    """An array of a `.npz` file, which is read one index of its first axis at a time.

    Reading is quick only in ascending order. The file stays open from one read to the next, so that
    a compressed array is decompressed once and its checksum is verified at its end.
    """

    def __init__(self, path: Path, name: str) -> None:
        self._path = path.absolute()
        self._name = name
        self._label = f"{path}, array {quote(name)}"
        with _open_archive(path) as archive, archive.open(f"{name}.npy") as file:
            self._header = _read_header(file, self._label)
            self._checksum = archive.getinfo(f"{name}.npy").CRC
        self.shape = self._header.shape
        self._lock = threading.Lock()
        self._file: IO[bytes] | None = None
        self._next_index = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredArray, (self._path, self._name), {"_checksum": self._checksum}

    def __getitem__(self, index: int) -> Array:
        if self._header.is_fortran_order and len(self.shape) > 1:
            raise InputError(
                f"{self._label}: the array is in Fortran order, so it cannot be read a matrix at "
                "a time; save it in C order"
            )
        part = self._header._replace(shape=self.shape[1:])
        with self._lock, _archive_errors(self._path):
            # An error leaves no file behind, so the next read starts from the beginning.
            file, self._file = self._file, None
            if file is not None and index < self._next_index:
                file.close()
            if file is None or file.closed:
                file = self._rewind()
            for _ in range(self._next_index, index + 1):
                array = _read_data(file, part, self._label)
            self._file = file
            self._next_index = index + 1
        return array

    def _rewind(self) -> IO[bytes]:
        """Open the array at the start of its data."""
        member = f"{self._name}.npy"
        with _open_archive(self._path) as archive:
            if member not in archive.namelist() or self._checksum != archive.getinfo(member).CRC:
                raise InputError(f"{self._label}: the array changed while it was in use")
            file = archive.open(member)  # It stays readable after the archive is closed.
        weakref.finalize(self, file.close)
        _read_header(file, self._label)
        self._next_index = 0
        return file


def read_npy(path: Path) -> Array:
    """Read a `.npy` file. An array of an ml_dtypes type comes back as raw bytes of its width."""
    require_file(path)
    with reading(path), path.open("rb") as file:
        return _read_array(file, str(path))


def npz_names(path: Path) -> list[str]:
    """Return the names of the arrays in a `.npz` file."""
    with _open_archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: Path, names: Collection[str] | None = None) -> dict[str, Array]:
    """Read the arrays of a `.npz` file: all of them, or those that are among `names`."""
    selected = [name for name in npz_names(path) if names is None or name in names]
    arrays = {}
    with _open_archive(path) as archive:
        for name in selected:
            with archive.open(f"{name}.npy") as file:
                arrays[name] = _read_array(file, f"{path}, array {quote(name)}")
    return arrays


def open_npz(path: Path, deferred: Collection[str]) -> dict[str, Array | StoredArray]:
    """Read the arrays of a `.npz` file, but only open those whose names are among `deferred`."""
    names = npz_names(path)
    arrays = read_npz(path, set(names).difference(deferred))
    return {name: arrays[name] if name in arrays else StoredArray(path, name) for name in names}


def write_npz(path: Path, arrays: Mapping[str, Array | ArrayParts]) -> None:
    """Write an uncompressed `.npz` file. The same arrays always give the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                if isinstance(array, ArrayParts):
                    _write_parts(file, array)
                else:
                    np.lib.format.write_array(file, contiguous(array), allow_pickle=False)


def _write_parts(file: IO[bytes], array: ArrayParts) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for part in array.parts:
        file.write(part.tobytes())


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a `.npz` file. Damage that is met within the block raises `InputError`."""
    require_file(path)
    with _archive_errors(path), zipfile.ZipFile(path) as archive:
        yield archive


@contextmanager
def _archive_errors(path: Path) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except InputError:
        raise  # It is also a ValueError, but already has its message.
    except _ARCHIVE_ERRORS as error:
        raise InputError(f"{path}: not a readable .npz file ({first_line(error)})") from None


def _read_array(file: IO[bytes], label: str) -> Array:
    """Read an array's header and its data. `label` names it in errors."""
    return _read_data(file, _read_header(file, label), label)


def _read_data(file: IO[bytes], header: _NpyHeader, label: str) -> Array:
    """Read the data that a header describes, into C order and native byte order."""
    # An extent of 0 counts as 1, so that an empty array cannot have enormous other extents.
    if math.prod(max(extent, 1) for extent in header.shape) > MAX_ELEMENTS:
        raise InputError(
            f"{label}: the shape {header.shape} is over the limit of {MAX_ELEMENTS:,} elements"
        )
    data = np.empty(math.prod(header.shape) * header.dtype.itemsize, np.uint8)
    for start in range(0, len(data), _READ_BYTES):
        chunk = data[start : start + _READ_BYTES]
        if file.readinto(chunk) != len(chunk):  # type: ignore[attr-defined]
            raise InputError(
                f"{label}: the data is cut short; a {header.dtype} array of shape {header.shape} "
                f"takes {len(data):,} bytes"
            )
    array = data.view(header.dtype).reshape(
        header.shape, order="F" if header.is_fortran_order else "C"
    )
    return np.asarray(array, header.dtype.newbyteorder("="), order="C")


def _read_header(file: IO[bytes], label: str) -> _NpyHeader:
    preamble = file.read(_PREAMBLE_BYTES)
    if len(preamble) < _PREAMBLE_BYTES or not preamble.startswith(_MAGIC):
        raise InputError(f"{label}: not a .npy array; if it holds raw bytes, name the file .bin")
    major_version = preamble[len(_MAGIC)]
    header_bytes = int.from_bytes(file.read(2 if major_version == 1 else 4), "little")

    try:
        entries = ast.literal_eval(file.read(min(header_bytes, _MAX_HEADER_BYTES)).decode())
        descriptor = str(entries["descr"])
        shape = tuple(entries["shape"])
        is_fortran_order = bool(entries["fortran_order"])
    except (ValueError, SyntaxError, KeyError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{label}: the array's header is damaged") from None

    if descriptor.endswith("f1"):  # NumPy writes this for an 8-bit float, but has no such dtype.
        descriptor = descriptor.replace("f1", "V1")
    if not re.fullmatch(_SUPPORTED_DESCRIPTOR, descriptor):
        raise InputError(
            f"{label}: the array has type {quote(descriptor)}, but only real numbers can be read"
        )

    if len(shape) > _MAX_RANK or not all(type(extent) is int and extent >= 0 for extent in shape):
        raise InputError(f"{label}: the array's header is damaged")
    return _NpyHeader(np.dtype(descriptor), shape, is_fortran_order)
