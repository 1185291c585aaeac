"""Reading a device's output: `.npz`, `.npy`, raw `.bin`, a folder of them, or arrays in memory."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, reading, shown
from tilewright.datasets.npy import npz_names, read_npy, read_npz
from tilewright.datasets.text import require_file, user_path
from tilewright.golden.tensors import Slot, as_array
from tilewright.numerics.layouts import Layout

SUFFIXES = (".npz", ".npy", ".bin")
Slots = Mapping[str, Slot]


def read_dump(dump: Any, outputs: Slots, optional: Slots) -> dict[str, Array]:
    """Every output, and those of `optional` that are there, as logical arrays of carrier types."""
    slots = {**outputs, **optional}
    if isinstance(dump, str | os.PathLike):
        label, (found, names) = os.fspath(dump), _read_path(user_path(dump), outputs, slots)
    else:
        label = "the dump"
        given = dump if isinstance(dump, Mapping) else {_only(outputs, label): dump}
        found = {n: _logical(slots[n], given[n], f"{label}, {n}") for n in slots if n in given}
        names = list(map(str, given))
    for name, slot in outputs.items():
        if name not in found:
            has = f"it has {shown(names)}" if names else "it is empty"
            raise InputError(f"{label}: no output {slot}, of {slot.size_bytes:,} bytes; {has}")
    return found


def _only(outputs: Slots, label: str) -> str:
    if len(outputs) != 1:
        wanted = ", ".join(outputs)
        raise InputError(f"{label}: one array, for the outputs {wanted}; give a folder or an .npz")
    return next(iter(outputs))


def _read_path(path: Path, outputs: Slots, slots: Slots) -> tuple[dict[str, Array], list[str]]:
    """And the names that it holds."""
    with reading(path):
        files = sorted(path.iterdir()) if path.is_dir() else None
    if files is None:
        require_file(path)
        if path.suffix.lower() == ".npz":
            return _from_archive(path, slots), npz_names(path)
        name = _only(outputs, str(path))
        return {name: _from_file(path, slots[name])}, [name]
    found: dict[str, Array] = {}
    for name in ("outputs.npz", "intermediates.npz"):
        found |= _from_archive(path / name, slots) if path / name in files else {}
    for file in files:
        if file.stem in slots and file.suffix.lower() in SUFFIXES[1:]:
            values = _from_file(file, slots[file.stem])
            if not np.array_equal(found.setdefault(file.stem, values), values, equal_nan=True):
                raise InputError(f"{path}: {file.name} and another file disagree on {file.stem}")
    return found, [file.name for file in files[:20]]


def _from_archive(path: Path, slots: Slots) -> dict[str, Array]:
    return {n: _logical(slots[n], x, f"{path}, {n}") for n, x in read_npz(path, slots).items()}


def _from_file(path: Path, slot: Slot) -> Array:
    if path.suffix.lower() == ".npy":
        return _logical(slot, read_npy(path), str(path))
    with reading(path):
        if (size := path.stat().st_size) != slot.size_bytes:
            raise _wrong_size(slot, str(path), size)
        return slot.unpacked(path.read_bytes())


def _wrong_size(slot: Slot, label: str, size: int, found: str = "") -> InputError:
    hint, count = "", math.prod(slot.shape)
    is_matrix = len(slot.shape) > 1 and slot.layout.name == "nd"
    if is_matrix and size == Layout("nz").size_bytes(slot.shape, slot.format):
        hint = "; that is its size when still packed as NZ"
    elif count and size % count == 0 and size // count in (1, 2, 4, 8) and not found:
        hint = f"; that would be {size // count} bytes an element"
    expected = f"{slot} in {slot.layout} takes {slot.size_bytes:,}"
    return InputError(f"{label}: {found}{size:,} bytes, and {expected}{hint}")


def _logical(slot: Slot, given: Any, label: str) -> Array:
    if isinstance(given, bytes | bytearray | memoryview):
        if memoryview(given).nbytes != slot.size_bytes:
            raise _wrong_size(slot, label, memoryview(given).nbytes)
        return slot.unpacked(given)
    array, element = as_array(given, label), slot.format
    values = slot.as_stored(np.ascontiguousarray(array).reshape(array.shape))
    if values is None and array.dtype != element.carrier:
        forms = dict.fromkeys([element.name, element.carrier.name])
        raw = f", or its bits as {element.code_dtype}" * (element.is_float and element.bits < 32)
        raise InputError(f"{label}: holds {array.dtype}; expected {' or '.join(forms)}{raw}")
    values = array if values is None else values
    stored = slot.layout.stored_shape(slot.shape, element)
    if values.shape != slot.shape and values.shape in (stored, (math.prod(stored),)):
        return slot.layout.logical(values, slot.shape, element)
    squeezed = [[extent for extent in shape if extent != 1] for shape in (values.shape, slot.shape)]
    is_rearranged = values.ndim in (1, len(slot.shape) + 1, len(slot.shape) + 2)
    if values.size == math.prod(slot.shape) and (
        is_rearranged or sorted(squeezed[0]) == sorted(squeezed[1])
    ):
        return values.reshape(slot.shape)  # as a device's bytes would be; a diagnosis may follow
    size = values.size * element.stored_bits // 8
    raise _wrong_size(slot, label, size, f"the shape {list(values.shape)} is ")
