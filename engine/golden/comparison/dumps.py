"""Reading a dump from an .npz, .npy or raw .bin file, a folder of them, or arrays in memory."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.folder import INTERMEDIATES_FILE, OUTPUTS_FILE
from tilewright.cases.tensors import TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, reading
from tilewright.datasets.npy import npz_names, read_npy, read_npz
from tilewright.datasets.text import require_file, user_path
from tilewright.numerics.layouts import Layout

_SINGLE_TENSOR_SUFFIXES = (".npy", ".bin")
DUMP_SUFFIXES = (".npz", *_SINGLE_TENSOR_SUFFIXES)
_IN_MEMORY_LABEL = "the dump"
_MAX_LISTED_FILES = 20

TensorSpecs = Mapping[str, TensorSpec]


class _DumpContents(NamedTuple):
    """What was read from a dump."""

    tensors: dict[str, Array]
    """The values of the tensors that the golden has too."""
    names: list[str]
    """The names of the dump's arrays or files, for the message about a missing output."""


def read_dump(dump: Any, outputs: TensorSpecs, intermediates: TensorSpecs) -> dict[str, Array]:
    """Return the dump's values of every output, and of each intermediate tensor that it holds.

    Each array has the compute dtype of its tensor, and its logical shape or that of its view.
    """
    specs = {**outputs, **intermediates}
    if isinstance(dump, str | os.PathLike):
        label = os.fspath(dump)
        contents = _read_path(user_path(dump), outputs, specs)
    else:
        label = _IN_MEMORY_LABEL
        contents = _read_memory(dump, outputs, specs)

    for name, spec in outputs.items():
        if name not in contents.tensors:
            instead = f"it has {quote(contents.names)}" if contents.names else "it is empty"
            raise InputError(
                f"{label}: the output {spec}, of {spec.size_bytes:,} bytes, is missing; {instead}"
            )
    return contents.tensors


def _read_memory(dump: Any, outputs: TensorSpecs, specs: TensorSpecs) -> _DumpContents:
    if not isinstance(dump, Mapping):
        dump = {_only_output(outputs, _IN_MEMORY_LABEL).name: dump}
    tensors = {
        name: _read_tensor(spec, dump[name], f"{_IN_MEMORY_LABEL}, {name}")
        for name, spec in specs.items()
        if name in dump
    }
    return _DumpContents(tensors, [str(name) for name in dump])


def _read_path(path: Path, outputs: TensorSpecs, specs: TensorSpecs) -> _DumpContents:
    with reading(path):
        is_folder = path.is_dir()
    if is_folder:
        return _read_folder(path, specs)
    require_file(path)
    if path.suffix.lower() == ".npz":
        return _DumpContents(_read_archive(path, specs), npz_names(path))
    spec = _only_output(outputs, str(path))
    return _DumpContents({spec.name: _read_file(path, spec)}, [spec.name])


def _only_output(outputs: TensorSpecs, label: str) -> TensorSpec:
    """Return the output that a dump of one unnamed array stands for."""
    if len(outputs) != 1:
        raise InputError(
            f"{label}: this is one array, but the golden has the outputs {', '.join(outputs)}; "
            "give a folder, an .npz file or a dict that has them all"
        )
    (spec,) = outputs.values()
    return spec


def _read_folder(folder: Path, specs: TensorSpecs) -> _DumpContents:
    """Read the archives that a saved golden has, and each file that is named after a tensor."""
    with reading(folder):
        files = sorted(folder.iterdir())
    tensors: dict[str, Array] = {}
    for archive in (folder / OUTPUTS_FILE, folder / INTERMEDIATES_FILE):
        if archive in files:
            tensors |= _read_archive(archive, specs)

    for file in files:
        name = file.stem
        if name not in specs or file.suffix.lower() not in _SINGLE_TENSOR_SUFFIXES:
            continue
        values = _read_file(file, specs[name])
        if name not in tensors:
            tensors[name] = values
        elif not np.array_equal(tensors[name], values, equal_nan=True):
            raise InputError(
                f"{folder}: {file.name} and another file disagree on {name}; keep only one of them"
            )
    return _DumpContents(tensors, [file.name for file in files[:_MAX_LISTED_FILES]])


def _read_archive(path: Path, specs: TensorSpecs) -> dict[str, Array]:
    arrays = read_npz(path, specs)
    return {
        name: _read_tensor(specs[name], array, f"{path}, {name}") for name, array in arrays.items()
    }


def _read_file(path: Path, spec: TensorSpec) -> Array:
    """Read one tensor from an .npy file, or from any other file as raw device bytes."""
    if path.suffix.lower() == ".npy":
        return _read_tensor(spec, read_npy(path), str(path))
    with reading(path):
        _check_byte_count(spec, path.stat().st_size, str(path))
        return spec.unpacked(path.read_bytes())


def _read_tensor(spec: TensorSpec, data: Any, label: str) -> Array:
    """Return the logical values of one tensor, from device bytes or from an array."""
    if isinstance(data, bytes | bytearray | memoryview):
        _check_byte_count(spec, memoryview(data).nbytes, label)
        return spec.unpacked(data)
    values = _to_compute_dtype(spec, as_array(data, label), label)
    return _to_logical_shape(spec, values, label)


def _to_compute_dtype(spec: TensorSpec, array: Array, label: str) -> Array:
    """Return an array's values. Unlike an input, a dump is never rounded to fit the format."""
    element = spec.format
    values = spec.reinterpret(np.asarray(array, order="C"))
    if values is not None:
        return values
    if array.dtype == element.compute_dtype:
        return array

    accepted = " or ".join(dict.fromkeys([element.name, element.compute_dtype.name]))
    if element.is_float and element.bits < 32:
        accepted += f", or its bits as {element.code_dtype}"
    raise InputError(f"{label}: the array holds {array.dtype}; expected {accepted}")


def _to_logical_shape(spec: TensorSpec, values: Array, label: str) -> Array:
    """Return the values in the tensor's shape. They may also come in its stored shape, or flat."""
    if spec.view and values.shape == spec.view.shape:
        return values
    stored_shape = spec.layout.stored_shape(spec.shape, spec.format)
    flat_shape = (math.prod(stored_shape),)
    if values.shape != spec.shape and values.shape in (stored_shape, flat_shape):
        return spec.layout.to_logical(values, spec.shape, spec.format)

    # An array that is flat, blocked or transposed is read in the order of its elements, as device
    # bytes would be. If that order is wrong, the diagnosis of the mismatch names the layout.
    rank = len(spec.shape)
    is_flat_or_blocked = values.ndim in (1, rank + 1, rank + 2)
    has_same_extents = _sorted_extents(values.shape) == _sorted_extents(spec.shape)
    if values.size == math.prod(spec.shape) and (is_flat_or_blocked or has_same_extents):
        return values.reshape(spec.shape)

    size_bytes = values.size * spec.format.stored_bits // 8
    problem = f"the shape {list(values.shape)} takes {size_bytes:,} bytes"
    raise InputError(f"{label}: {problem}, but {_describe_size(spec, size_bytes)}")


def _sorted_extents(shape: tuple[int, ...]) -> list[int]:
    """Return the extents other than 1, which neither a transpose nor a squeeze changes."""
    return sorted(extent for extent in shape if extent != 1)


def _check_byte_count(spec: TensorSpec, size_bytes: int, label: str) -> None:
    if size_bytes == spec.size_bytes:
        return
    message = f"{label}: there are {size_bytes:,} bytes, but {_describe_size(spec, size_bytes)}"
    elements = math.prod(spec.shape)
    if elements and size_bytes / elements in (1, 2, 4, 8) and not _is_nz_size(spec, size_bytes):
        message += f"; the dump may have a {size_bytes // elements}-byte dtype"
    raise InputError(message)


def _describe_size(spec: TensorSpec, dump_bytes: int) -> str:
    """Return the tensor's size in words, with a hint if the dump has its size in the NZ layout."""
    text = f"{spec} takes {spec.size_bytes:,} bytes in the layout {spec.layout}"
    if _is_nz_size(spec, dump_bytes):
        return f"{text}; the dump has the size of a result that is still packed as NZ"
    return text


def _is_nz_size(spec: TensorSpec, size_bytes: int) -> bool:
    is_nd_matrix = len(spec.shape) > 1 and spec.layout.name == "nd"
    return is_nd_matrix and size_bytes == Layout("nz").size_bytes(spec.shape, spec.format)
