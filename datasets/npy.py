"""NumPy's `.npy` and `.npz` files. Nothing is unpickled, and a size is checked before it is read.

NumPy's own reader cannot open all that it writes for ml_dtypes' types, so the header is read here.
"""

import ast
import math
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, quote, reading
from tilewright.datasets.text import require_file

MAX_ELEMENTS = 1 << 28
_MAGIC, _MAX_HEADER, _PIECE = b"\x93NUMPY", 4096, 1 << 24
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
    UnicodeError,
)


def _header(file: IO[bytes], label: str) -> tuple[np.dtype[np.generic], tuple[int, ...], bool]:
    start = file.read(8)
    if len(start) < 8 or not start.startswith(_MAGIC):
        raise InputError(f"{label}: not a .npy array; raw bytes go in a file named .bin")
    length = int.from_bytes(file.read(2 if start[6] == 1 else 4), "little")
    try:
        header = ast.literal_eval(file.read(min(length, _MAX_HEADER)).decode())
        kind, shape, is_fortran = (
            str(header["descr"]),
            tuple(header["shape"]),
            header["fortran_order"],
        )
    except (ValueError, SyntaxError, KeyError, TypeError, RecursionError, MemoryError):
        raise InputError(f"{label}: the array's header is damaged") from None
    kind = kind.replace("f1", "V1") if kind.endswith("f1") else kind
    if not re.fullmatch(r"[<>|=]?(b1|[iuV][1248]|f[248])", kind):
        raise InputError(f"{label}: holds {quote(kind)}; only real numbers are read")
    if len(shape) > 32 or not all(type(extent) is int and extent >= 0 for extent in shape):
        raise InputError(f"{label}: the array's header is damaged")
    if math.prod(max(extent, 1) for extent in shape) > MAX_ELEMENTS:
        raise InputError(
            f"{label}: the shape {shape} is over the limit of {MAX_ELEMENTS:,} elements"
        )
    return np.dtype(kind), shape, bool(is_fortran)


def _read(file: IO[bytes], label: str) -> Array:
    dtype, shape, is_fortran = _header(file, label)
    data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    for start in range(0, len(data), _PIECE):
        piece = data[start : start + _PIECE]
        if file.readinto(piece) != len(piece):  # type: ignore[attr-defined]
            raise InputError(f"{label}: cut short; {dtype} {shape} takes {len(data):,} bytes")
    array = data.view(dtype).reshape(shape, order="F" if is_fortran else "C")
    return np.asarray(array, dtype.newbyteorder("="), order="C")


def read_npy(path: Path) -> Array:
    """An ml_dtypes array comes back as raw bytes of its width."""
    require_file(path)
    with reading(path), path.open("rb") as file:
        return _read(file, str(path))


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    require_file(path)
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except (*_DAMAGE, ValueError) as error:
        raise InputError(f"{path}: not a readable .npz file ({first_line(error)})") from None


def npz_names(path: Path) -> list[str]:
    with _archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: Path, wanted: Collection[str] | None = None) -> dict[str, Array]:
    names = [name for name in npz_names(path) if wanted is None or name in wanted]
    arrays = {}
    with _archive(path) as archive:
        for name in names:
            with archive.open(f"{name}.npy") as file:
                arrays[name] = _read(file, f"{path}, array {quote(name)}")
    return arrays


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """The same arrays give the same bytes."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array, order="C"), allow_pickle=False)
