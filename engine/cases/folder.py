"""A golden on disk. docs/golden.md describes the folder."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cases.data import GoldenData
from tilewright.cases.expected import Expected, ToleranceBounds, bounds_dtype
from tilewright.cases.tensors import InputTensor, TensorSpec, widened
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, reading, unknown
from tilewright.datasets.npy import read_npz, write_npz
from tilewright.numerics.formats import find_element
from tilewright.numerics.layouts import LAYOUTS, Layout
from tilewright.numerics.sums import RULES

FORMAT, FORMAT_VERSION = "tilewright golden", 1
MANIFEST, _MAX_MANIFEST_BYTES = "manifest.json", 1 << 26
_PARTS = ("low", "high", "rigorous")


def write_golden(
    golden: GoldenData, kind: str, program_files: Mapping[str, str], folder: Path
) -> dict[str, Any]:
    """Write a golden and the texts of its program into a folder, and return the manifest."""
    groups: dict[str, Mapping[str, InputTensor | Expected]]
    groups = {"inputs": golden.given, "outputs": golden.expected, "intermediates": golden.steps}
    for name, group in groups.items():
        if group or name != "intermediates":
            arrays = {n: widened(each.values, each.spec.format) for n, each in group.items()}
            write_npz(folder / f"{name}.npz", arrays)
    write_npz(folder / "tolerance.npz", dict(_tolerances({**golden.expected, **golden.steps})))
    if golden.sources:
        write_npz(folder / "sources.npz", golden.sources)
    for name, text in program_files.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    tensors = _write_bytes(golden, folder)
    manifest = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "kind": kind,
        "contract_status": "confirmed",
        "verification_status": "unverified",
        **golden.metadata,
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


def _write_bytes(golden: GoldenData, folder: Path) -> dict[str, Any]:
    def stored(each: InputTensor | Expected, file: str) -> dict[str, Any]:
        data = each.spec.packed(each.values)
        (folder / file).write_bytes(data.data)
        return {"file": file, "bytes": len(data), "sha256": hashlib.sha256(data.data).hexdigest()}

    tensors = {}
    both: dict[str, InputTensor | Expected] = {**golden.given, **golden.expected}
    for name, each in both.items():
        is_both = name in golden.given and name in golden.expected
        role = "output" if name in golden.expected else "input"
        tensors[name] = _described(each.spec, role) | stored(each, f"{name}.bin")
        if is_both:
            tensors[name]["initial"] = stored(golden.given[name], f"{name}.in.bin")
    return tensors | {n: _described(step.spec, "intermediate") for n, step in golden.steps.items()}


def _described(spec: TensorSpec, role: str) -> dict[str, Any]:
    layout = spec.layout
    return {
        "role": role,
        "dtype": spec.format.name,
        "shape": list(spec.shape),
        "stored_shape": list(layout.stored_shape(spec.shape, spec.format)),
        "layout": layout.name,
        "transposed": layout.transposed,
        "c0": layout.columns(spec.format) if layout.name == "nz" else None,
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


def _spec(name: str, entry: Mapping[str, Any]) -> TensorSpec:
    shape, c0 = tuple(entry["shape"]), entry["c0"]
    numbers = [*shape, 1 if c0 is None else c0 - 1]
    if entry["layout"] not in LAYOUTS or not all(type(n) is int and n >= 0 for n in numbers):
        raise ValueError(f"the shape or the layout of {name!r}")
    layout = Layout(entry["layout"], bool(entry["transposed"]), c0)
    return TensorSpec(name, find_element(entry["dtype"]), shape, layout)


class GoldenFolder:
    """Its parts are read only when they are needed."""

    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, read_manifest(path)
        try:
            self._entries = dict(self.manifest["tensors"])
            self._specs = {name: _spec(name, entry) for name, entry in self._entries.items()}
            self._roles = {name: entry["role"] for name, entry in self._entries.items()}
            if (rule := self.manifest["tolerance"]["rule"]) not in RULES:
                raise ValueError(unknown("tolerance rule", str(rule), RULES))
            if not isinstance(self.manifest.get("intermediates", {}), dict):
                raise ValueError("intermediates must be a mapping")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path / MANIFEST}: damaged: {first_line(error)}") from None

    def specs(self, role: str) -> dict[str, TensorSpec]:
        return {name: spec for name, spec in self._specs.items() if self._roles[name] == role}

    def _values(self, file: str, specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
        path = self.path / file
        arrays = read_npz(path, specs) if specs else {}
        for name in specs.keys() - arrays.keys():
            raise InputError(f"{path}: no array {name!r}, which the manifest lists")
        return {name: spec.read(arrays[name], f"{path}, {name}") for name, spec in specs.items()}

    def expected(self, role: str, names: list[str]) -> dict[str, Expected]:
        specs = {name: self._specs[name] for name in names}
        values = self._values(f"{role}s.npz", specs)
        path = self.path / "tolerance.npz"
        arrays = read_npz(path, {f"{name}.{part}" for name in names for part in _PARTS})
        found = {}
        for name, spec in specs.items():
            parts = [arrays[key] for part in _PARTS if (key := f"{name}.{part}") in arrays]
            is_sound = all(
                (p.shape, p.dtype) == (spec.shape, bounds_dtype(spec.format)) for p in parts
            )
            if not is_sound or len(parts) not in (1, 3):
                raise InputError(f"{path}: the tolerance of {name!r} is missing or damaged")
            found[name] = Expected(
                spec, values[name], ToleranceBounds(*parts) if len(parts) == 3 else None
            )
        return found

    def data(self, expected: Mapping[str, Expected]) -> GoldenData:
        """Return the golden with its inputs, which only the diagnosis of a mismatch needs."""
        initial = {n: s for n, s in self.specs("output").items() if "initial" in self._entries[n]}
        specs = self.specs("input") | initial
        given = {
            n: InputTensor(specs[n], values)
            for n, values in self._values("inputs.npz", specs).items()
        }
        path = self.path / "sources.npz"
        sources = read_npz(path) if path.exists() else {}
        for name, source in sources.items():
            if name not in specs or np.shape(source) != specs[name].shape:
                raise InputError(f"{path}: the array {name!r} is not the source of an input")
        return GoldenData(given, expected, self.manifest, sources=sources)
