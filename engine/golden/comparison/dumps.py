"""Reading a device's output: `.npz`, `.npy`, raw `.bin`, a folder of them, or arrays in memory."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cases.tensors import TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, reading
from tilewright.datasets.npy import npz_names, read_npy, read_npz
from tilewright.datasets.text import require_file, user_path
from tilewright.numerics.layouts import Layout

SUFFIXES = (".npz", ".npy", ".bin")
Slots = Mapping[str, TensorSpec]


def read_dump(dump: Any, outputs: Slots, optional: Slots) -> dict[str, Array]:
    """Every output, and those of `optional` that are there, as logical arrays of carrier types."""
    specs = {**outputs, **optional}
    if isinstance(dump, str | os.PathLike):
        label, (found, names) = os.fspath(dump), _read_path(user_path(dump), outputs, specs)
    else:
        label = "the dump"
        given = dump if isinstance(dump, Mapping) else {_only(outputs, label): dump}
        found = {n: _logical(specs[n], given[n], f"{label}, {n}") for n in specs if n in given}
        names = list(map(str, given))
    for name, spec in outputs.items():
        if name not in found:
            has = f"it has {quote(names)}" if names else "it is empty"
            raise InputError(f"{label}: no output {spec}, of {spec.size_bytes:,} bytes; {has}")
    return found


def _only(outputs: Slots, label: str) -> str:
    if len(outputs) != 1:
        wanted = ", ".join(outputs)
        raise InputError(f"{label}: one array, for the outputs {wanted}; give a folder or an .npz")
    return next(iter(outputs))


def _read_path(path: Path, outputs: Slots, specs: Slots) -> tuple[dict[str, Array], list[str]]:
    """And the names that it holds."""
    with reading(path):
        files = sorted(path.iterdir()) if path.is_dir() else None
    if files is None:
        require_file(path)
        if path.suffix.lower() == ".npz":
            return _from_archive(path, specs), npz_names(path)
        name = _only(outputs, str(path))
        return {name: _from_file(path, specs[name])}, [name]
    found: dict[str, Array] = {}
    for name in ("outputs.npz", "intermediates.npz"):
        found |= _from_archive(path / name, specs) if path / name in files else {}
    for file in files:
        if file.stem in specs and file.suffix.lower() in SUFFIXES[1:]:
            values = _from_file(file, specs[file.stem])
            if not np.array_equal(found.setdefault(file.stem, values), values, equal_nan=True):
                raise InputError(f"{path}: {file.name} and another file disagree on {file.stem}")
    return found, [file.name for file in files[:20]]


def _from_archive(path: Path, specs: Slots) -> dict[str, Array]:
    return {n: _logical(specs[n], x, f"{path}, {n}") for n, x in read_npz(path, specs).items()}


def _from_file(path: Path, spec: TensorSpec) -> Array:
    if path.suffix.lower() == ".npy":
        return _logical(spec, read_npy(path), str(path))
    with reading(path):
        if (size := path.stat().st_size) != spec.size_bytes:
            raise _wrong_size(spec, str(path), size)
        return spec.unpacked(path.read_bytes())


def _wrong_size(spec: TensorSpec, label: str, size: int, found: str = "") -> InputError:
    hint, count = "", math.prod(spec.shape)
    is_matrix = len(spec.shape) > 1 and spec.layout.name == "nd"
    if is_matrix and size == Layout("nz").size_bytes(spec.shape, spec.format):
        hint = "; that is its size when still packed as NZ"
    elif count and size % count == 0 and size // count in (1, 2, 4, 8) and not found:
        hint = f"; that would be {size // count} bytes an element"
    expected = f"{spec} in {spec.layout} takes {spec.size_bytes:,}"
    return InputError(f"{label}: {found}{size:,} bytes, and {expected}{hint}")


def _logical(spec: TensorSpec, given: Any, label: str) -> Array:
    if isinstance(given, bytes | bytearray | memoryview):
        if memoryview(given).nbytes != spec.size_bytes:
            raise _wrong_size(spec, label, memoryview(given).nbytes)
        return spec.unpacked(given)
    array, element = as_array(given, label), spec.format
    values = spec.as_stored(np.ascontiguousarray(array).reshape(array.shape))
    if values is None and array.dtype != element.compute_dtype:
        forms = dict.fromkeys([element.name, element.compute_dtype.name])
        raw = f", or its bits as {element.code_dtype}" * (element.is_float and element.bits < 32)
        raise InputError(f"{label}: holds {array.dtype}; expected {' or '.join(forms)}{raw}")
    values = array if values is None else values
    stored = spec.layout.stored_shape(spec.shape, element)
    if values.shape != spec.shape and values.shape in (stored, (math.prod(stored),)):
        return spec.layout.logical(values, spec.shape, element)
    squeezed = [[extent for extent in shape if extent != 1] for shape in (values.shape, spec.shape)]
    is_rearranged = values.ndim in (1, len(spec.shape) + 1, len(spec.shape) + 2)
    if values.size == math.prod(spec.shape) and (
        is_rearranged or sorted(squeezed[0]) == sorted(squeezed[1])
    ):
        return values.reshape(spec.shape)  # as a device's bytes would be; a diagnosis may follow
    size = values.size * element.stored_bits // 8
    raise _wrong_size(spec, label, size, f"the shape {list(values.shape)} is ")
