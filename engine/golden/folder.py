"""A golden on disk. docs/golden.md describes the folder."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, reading, unknown
from tilewright.datasets.npy import read_npz, write_npz
from tilewright.datasets.staging import new_folder
from tilewright.datasets.text import user_path
from tilewright.golden.result import Bounds, Expected, Given, Golden, bounds_dtype
from tilewright.golden.tensors import Slot, widened
from tilewright.numerics.formats import find_element
from tilewright.numerics.layouts import LAYOUTS, Layout
from tilewright.tolerances.sums import RULES

FORMAT, FORMAT_VERSION = "tilewright golden", 1
MANIFEST, _MAX_MANIFEST_BYTES = "manifest.json", 1 << 26
_PARTS = ("low", "high", "rigorous")


def save(golden: Golden, folder: str | os.PathLike[str], overwrite: bool) -> None:
    with new_folder(user_path(folder), overwrite, owned_files) as staged:
        write(golden, staged)


def write(golden: Golden, folder: Path) -> dict[str, Any]:
    """Into a folder that exists. Returns the manifest."""
    groups: dict[str, Mapping[str, Given | Expected]]
    groups = {"inputs": golden.given, "outputs": golden.expected, "intermediates": golden.steps}
    for name, group in groups.items():
        if group or name != "intermediates":
            arrays = {n: widened(each.values, each.slot.format) for n, each in group.items()}
            write_npz(folder / f"{name}.npz", arrays)
    write_npz(folder / "tolerance.npz", dict(_tolerances({**golden.expected, **golden.steps})))
    if golden.sources:
        write_npz(folder / "sources.npz", golden.sources)
    for name, text in (golden.program.files(golden) if golden.program else {}).items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    tensors = _write_bytes(golden, folder)
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "kind": golden.program and golden.program.kind,
        "contract_status": "confirmed",
        "verification_status": "unverified",
        **golden.about,
        "tensors": tensors,
        "files": sorted(path.name for path in folder.iterdir()),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    return manifest


def _tolerances(expected: Mapping[str, Expected]) -> Iterator[tuple[str, Array]]:
    for name, each in expected.items():
        yield name, (tolerance := each.tolerance)
        if each.bounds:
            yield from zip((f"{name}.{part}" for part in _PARTS), each.bounds.arrays(), strict=True)
        else:
            yield f"{name}.rigorous", tolerance


def _write_bytes(golden: Golden, folder: Path) -> dict[str, Any]:
    def stored(each: Given | Expected, file: str) -> dict[str, Any]:
        data = each.slot.packed(each.values)
        (folder / file).write_bytes(data.data)
        return {"file": file, "bytes": len(data), "sha256": hashlib.sha256(data.data).hexdigest()}

    tensors = {}
    both: dict[str, Given | Expected] = {**golden.given, **golden.expected}
    for name, each in both.items():
        is_both = name in golden.given and name in golden.expected
        role = "output" if name in golden.expected else "input"
        tensors[name] = _described(each.slot, role) | stored(each, f"{name}.bin")
        if is_both:
            tensors[name]["initial"] = stored(golden.given[name], f"{name}.in.bin")
    return tensors | {n: _described(step.slot, "intermediate") for n, step in golden.steps.items()}


def _described(slot: Slot, role: str) -> dict[str, Any]:
    layout = slot.layout
    return {
        "role": role,
        "dtype": slot.format.name,
        "shape": list(slot.shape),
        "stored_shape": list(layout.stored_shape(slot.shape, slot.format)),
        "layout": layout.name,
        "transposed": layout.transposed,
        "c0": layout.columns(slot.format) if layout.name == "nz" else None,
    }


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    with reading(path):
        if not path.is_file():
            raise InputError(f"{folder}: no {MANIFEST}; `tilewright golden` writes such a folder")
        if path.stat().st_size > _MAX_MANIFEST_BYTES:
            raise InputError(f"{path}: over the limit of {_MAX_MANIFEST_BYTES:,} bytes")
        data = path.read_bytes()
    try:
        manifest = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {first_line(error)}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path}: not the manifest of a golden")
    if (version := manifest.get("version")) != FORMAT_VERSION:
        raise InputError(
            f"{path}: this release reads format version {FORMAT_VERSION}, not {version}"
        )
    return manifest


def owned_files(folder: Path) -> list[Path]:
    try:
        listed = read_manifest(folder).get("files")
    except InputError:
        return []
    names = [*listed, MANIFEST] if isinstance(listed, list) else []
    return [path for path in folder.iterdir() if path.name in names and not path.is_dir()]


def _slot(name: str, entry: Mapping[str, Any]) -> Slot:
    shape, c0 = tuple(entry["shape"]), entry["c0"]
    numbers = [*shape, 1 if c0 is None else c0 - 1]
    if entry["layout"] not in LAYOUTS or not all(type(n) is int and n >= 0 for n in numbers):
        raise ValueError(f"the shape or the layout of {name!r}")
    layout = Layout(entry["layout"], bool(entry["transposed"]), c0)
    return Slot(name, find_element(entry["dtype"]), shape, layout)


class Folder:
    """Its parts are read only when they are needed."""

    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, read_manifest(path)
        try:
            self._entries = dict(self.manifest["tensors"])
            self._slots = {name: _slot(name, entry) for name, entry in self._entries.items()}
            self._roles = {name: entry["role"] for name, entry in self._entries.items()}
            if (rule := self.manifest["tolerance"]["rule"]) not in RULES:
                raise ValueError(unknown("tolerance rule", str(rule), RULES))
            if not isinstance(self.manifest.get("intermediates", {}), dict):
                raise ValueError("intermediates must be a mapping")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path / MANIFEST}: damaged: {first_line(error)}") from None

    def slots(self, role: str) -> dict[str, Slot]:
        return {name: slot for name, slot in self._slots.items() if self._roles[name] == role}

    def _values(self, file: str, slots: Mapping[str, Slot]) -> dict[str, Array]:
        path = self.path / file
        arrays = read_npz(path, slots) if slots else {}
        for name in slots.keys() - arrays.keys():
            raise InputError(f"{path}: no array {name!r}, which the manifest lists")
        return {name: slot.read(arrays[name], f"{path}, {name}") for name, slot in slots.items()}

    def expected(self, role: str, names: list[str]) -> dict[str, Expected]:
        slots = {name: self._slots[name] for name in names}
        values = self._values(f"{role}s.npz", slots)
        path = self.path / "tolerance.npz"
        arrays = read_npz(path, {f"{name}.{part}" for name in names for part in _PARTS})
        found = {}
        for name, slot in slots.items():
            parts = [arrays[key] for part in _PARTS if (key := f"{name}.{part}") in arrays]
            is_sound = all(
                (p.shape, p.dtype) == (slot.shape, bounds_dtype(slot.format)) for p in parts
            )
            if not is_sound or len(parts) not in (1, 3):
                raise InputError(f"{path}: the tolerance of {name!r} is missing or damaged")
            found[name] = Expected(slot, values[name], Bounds(*parts) if len(parts) == 3 else None)
        return found

    def golden(self, expected: Mapping[str, Expected]) -> Golden:
        """With its inputs and its program, which only a diagnosis needs."""
        from tilewright.golden.loading import load

        initial = {n: s for n, s in self.slots("output").items() if "initial" in self._entries[n]}
        slots = self.slots("input") | initial
        given = {
            n: Given(slots[n], values) for n, values in self._values("inputs.npz", slots).items()
        }
        path = self.path / "sources.npz"
        sources = read_npz(path) if path.exists() else {}
        for name, source in sources.items():
            if name not in slots or np.shape(source) != slots[name].shape:
                raise InputError(f"{path}: the array {name!r} is not the source of an input")
        return Golden(given, expected, self.manifest, load(self.path), sources=sources)
