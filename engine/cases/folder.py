"""The folder in which a golden is saved. docs/reference/case-folders.md lists its files."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cases.data import GoldenData
from tilewright.cases.expected import ExpectedTensor, ToleranceBounds, bounds_dtype
from tilewright.cases.manifest import (
    MANIFEST_FILE,
    entry_from_spec,
    read_manifest,
    spec_from_entry,
    write_manifest,
)
from tilewright.cases.tensors import InputTensor, TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, unknown
from tilewright.datasets.npy import read_npz, write_npz
from tilewright.numerics import codec
from tilewright.numerics.sums import TOLERANCE_RULES

INPUTS_FILE = "inputs.npz"
OUTPUTS_FILE = "outputs.npz"
INTERMEDIATES_FILE = "intermediates.npz"
_TOLERANCE_FILE = "tolerance.npz"
_SOURCES_FILE = "sources.npz"


def write_golden(
    golden: GoldenData, kind: str, program_files: Mapping[str, str], folder: Path
) -> dict[str, Any]:
    """Write a golden and the texts of its program into a folder, and return the manifest."""
    _write_values(folder / INPUTS_FILE, golden.input_tensors)
    _write_values(folder / OUTPUTS_FILE, golden.output_tensors)
    if golden.intermediate_tensors:
        _write_values(folder / INTERMEDIATES_FILE, golden.intermediate_tensors)
    _write_tolerances(
        folder / _TOLERANCE_FILE, {**golden.output_tensors, **golden.intermediate_tensors}
    )
    if golden.sources:
        write_npz(folder / _SOURCES_FILE, golden.sources)
    for name, text in program_files.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")

    entries = _write_device_files(golden, folder)
    for name, intermediate in golden.intermediate_tensors.items():
        entries[name] = entry_from_spec(intermediate.spec, "intermediate")
    return write_manifest(folder, kind, golden.metadata, entries)


def _write_values(path: Path, tensors: Mapping[str, InputTensor | ExpectedTensor]) -> None:
    """Write the logical arrays. A format that NumPy lacks stays in its wider compute dtype."""
    arrays = {}
    for name, tensor in tensors.items():
        element = tensor.spec.format
        arrays[name] = (
            codec.to_user_dtype(tensor.values, element)
            if element.is_numpy_native
            else tensor.values
        )
    write_npz(path, arrays)


def _bounds_keys(name: str) -> list[str]:
    """Return the names under which the tolerance file holds the fields of a tensor's bounds."""
    return [f"{name}.low", f"{name}.high", f"{name}.rigorous"]


def _write_tolerances(path: Path, tensors: Mapping[str, ExpectedTensor]) -> None:
    """Write the radii and bounds. An exact tensor has radii of zero, and no bounds."""
    arrays = {}
    for name, tensor in tensors.items():
        arrays[name] = tensor.tolerance
        if tensor.bounds is None:
            arrays[f"{name}.rigorous"] = arrays[name]
        else:
            arrays.update(zip(_bounds_keys(name), tensor.bounds.arrays(), strict=True))
    write_npz(path, arrays)


def _write_device_files(golden: GoldenData, folder: Path) -> dict[str, Any]:
    """Write each input and output as device bytes, and return their entries for the manifest."""
    tensors: dict[str, InputTensor | ExpectedTensor] = {
        **golden.input_tensors,
        **golden.output_tensors,
    }
    entries = {}
    for name, tensor in tensors.items():
        is_output = name in golden.output_tensors
        entry = entry_from_spec(tensor.spec, "output" if is_output else "input")
        entry |= _write_device_file(tensor, folder / f"{name}.bin")
        if is_output and name in golden.input_tensors:
            entry["initial"] = _write_device_file(
                golden.input_tensors[name], folder / f"{name}.in.bin"
            )
        entries[name] = entry
    return entries


def _write_device_file(tensor: InputTensor | ExpectedTensor, path: Path) -> dict[str, Any]:
    """Write one tensor's device bytes, and return what the manifest records about the file."""
    content = tensor.spec.packed(tensor.values).data
    path.write_bytes(content)
    return {"file": path.name, "bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def golden_files(folder: Path) -> list[Path]:
    """Return the files of the golden that is saved in a folder, or none if it holds no golden."""
    try:
        names = read_manifest(folder).get("files")
    except InputError:
        return []
    if not isinstance(names, list):
        return []
    names = [*names, MANIFEST_FILE]
    return [path for path in folder.iterdir() if path.name in names and not path.is_dir()]


class GoldenFolder:
    """A saved golden. Its manifest is read at once, and its arrays only when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = read_manifest(path)
        try:
            entries = dict(self.manifest["tensors"])
            specs = {name: spec_from_entry(name, entry) for name, entry in entries.items()}
            roles = {name: entry["role"] for name, entry in entries.items()}
            _check_metadata(self.manifest)
        except KeyError as error:
            raise InputError(
                f"{path / MANIFEST_FILE}: damaged: the key {error} is missing"
            ) from None
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path / MANIFEST_FILE}: damaged: {first_line(error)}") from None

        def specs_with(role: str) -> dict[str, TensorSpec]:
            return {name: spec for name, spec in specs.items() if roles[name] == role}

        self.output_specs = specs_with("output")
        self.intermediate_specs = specs_with("intermediate")
        self._input_specs = specs_with("input")
        for name, spec in self.output_specs.items():
            if "initial" in entries[name]:  # The program reads this buffer as well as writing it.
                self._input_specs[name] = spec

    def read_outputs(self) -> dict[str, ExpectedTensor]:
        return self._read_expected(OUTPUTS_FILE, self.output_specs)

    def read_intermediates(self, names: Iterable[str]) -> dict[str, ExpectedTensor]:
        specs = {name: self.intermediate_specs[name] for name in names}
        return self._read_expected(INTERMEDIATES_FILE, specs)

    def read_data(self, outputs: Mapping[str, ExpectedTensor]) -> GoldenData:
        """Return the golden with its inputs, which only the diagnosis of a mismatch needs.

        `outputs` is the result of `read_outputs`, which the caller already has.
        """
        specs = self._input_specs
        values = self._read_values(INPUTS_FILE, specs)
        inputs = {name: InputTensor(spec, values[name]) for name, spec in specs.items()}

        path = self.path / _SOURCES_FILE
        sources = read_npz(path) if path.exists() else {}
        for name, source in sources.items():
            if name not in specs or np.shape(source) != specs[name].shape:
                raise InputError(f"{path}: no input has the name and shape of the array {name!r}")
        return GoldenData(inputs, outputs, self.manifest, sources=sources)

    def _read_values(self, file_name: str, specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
        if not specs:
            return {}
        path = self.path / file_name
        arrays = read_npz(path, specs)
        values = {}
        for name, spec in specs.items():
            if name not in arrays:
                raise InputError(
                    f"{path}: the array {name!r}, which the manifest lists, is missing"
                )
            values[name] = spec.read(arrays[name], f"{path}, {name}")
        return values

    def _read_expected(
        self, file_name: str, specs: Mapping[str, TensorSpec]
    ) -> dict[str, ExpectedTensor]:
        values = self._read_values(file_name, specs)
        path = self.path / _TOLERANCE_FILE
        tolerances = read_npz(path, {key for name in specs for key in _bounds_keys(name)})
        return {
            name: ExpectedTensor(spec, values[name], _stored_bounds(spec, tolerances, path))
            for name, spec in specs.items()
        }


def _check_metadata(manifest: Mapping[str, Any]) -> None:
    """Check the fields of a manifest that a comparison reads, other than the tensors."""
    rule = manifest["tolerance"]["rule"]
    if rule not in TOLERANCE_RULES:
        raise ValueError(unknown("tolerance rule", str(rule), TOLERANCE_RULES))
    if not isinstance(manifest.get("intermediates", {}), dict):
        raise ValueError("intermediates must be a mapping")


def _stored_bounds(
    spec: TensorSpec, tolerances: Mapping[str, Array], path: Path
) -> ToleranceBounds | None:
    """Return a tensor's bounds from the arrays of the tolerance file, or None if it is exact."""
    keys = _bounds_keys(spec.name)
    arrays = [tolerances[key] for key in keys if key in tolerances]
    dtype = bounds_dtype(spec.format)
    if all(array.shape == spec.shape and array.dtype == dtype for array in arrays):
        if len(arrays) == len(keys):
            return ToleranceBounds(*arrays)
        if len(arrays) == 1:  # An exact tensor stores only its rigorous radius.
            return None
    raise InputError(f"{path}: the tolerance of {spec.name!r} is missing or damaged")
