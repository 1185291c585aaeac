"""The folder in which a golden is saved. docs/reference/case-folders.md lists its files."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.cases import streaming
from tilewright.cases.data import GoldenData
from tilewright.cases.expected import ExpectedTensor, ToleranceBounds, bounds_dtype
from tilewright.cases.manifest import (
    MANIFEST_FILE,
    entry_from_spec,
    read_manifest,
    spec_from_entry,
    write_manifest,
)
from tilewright.cases.tensors import InputTensor, StreamedTensor, TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, reading, unknown
from tilewright.datasets.npy import ArrayParts, npz_names, read_npz, write_npz
from tilewright.numerics import codec
from tilewright.numerics.sums import TOLERANCE_RULES

INPUTS_FILE = "inputs.npz"
OUTPUTS_FILE = "outputs.npz"
INTERMEDIATES_FILE = "intermediates.npz"
_TOLERANCE_FILE = "tolerance.npz"
_SOURCES_FILE = "sources.npz"

_Tensor = InputTensor | StreamedTensor | ExpectedTensor


def write_golden(
    golden: GoldenData, kind: str, program_files: Mapping[str, str], folder: Path
) -> dict[str, Any]:
    """Write a golden and the texts of its program into a folder, and return the manifest."""
    entries = _write_device_files(golden, folder)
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

    for name, intermediate in golden.intermediate_tensors.items():
        entries[name] = entry_from_spec(intermediate.spec, "intermediate")
    return write_manifest(folder, kind, golden.metadata, entries)


def _write_values(path: Path, tensors: Mapping[str, _Tensor]) -> None:
    """Write the logical arrays. A format that NumPy lacks stays in its wider compute dtype.

    A streamed tensor is copied from its device file, which is quicker than making it again.
    """
    arrays: dict[str, Array | ArrayParts] = {}
    for name, tensor in tensors.items():
        element = tensor.spec.format
        if isinstance(tensor, StreamedTensor):
            arrays[name] = streaming.logical_parts(tensor.spec, path.with_name(f"{name}.bin"))
        elif element.is_numpy_native:
            arrays[name] = codec.to_user_dtype(tensor.values, element)
        else:
            arrays[name] = tensor.values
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
    tensors: dict[str, _Tensor] = {**golden.input_tensors, **golden.output_tensors}
    streamed = [tensor for tensor in tensors.values() if isinstance(tensor, StreamedTensor)]
    streaming.write_device_files({folder / f"{each.spec.name}.bin": each for each in streamed})

    entries = {}
    for name, tensor in tensors.items():
        is_output = name in golden.output_tensors
        entry = entry_from_spec(tensor.spec, "output" if is_output else "input")
        entry |= _store_device_file(tensor, folder / f"{name}.bin")
        if is_output and name in golden.input_tensors:
            entry["initial"] = _store_device_file(
                golden.input_tensors[name], folder / f"{name}.in.bin"
            )
        entries[name] = entry
    return entries


def _store_device_file(tensor: _Tensor, path: Path) -> dict[str, Any]:
    """Write a device file, unless it was streamed, and return the manifest's record of it."""
    if isinstance(tensor, StreamedTensor):
        sha256 = _sha256(path)
    else:
        content = tensor.spec.packed(tensor.values).data
        path.write_bytes(content)
        sha256 = hashlib.sha256(content).hexdigest()
    return {"file": path.name, "bytes": path.stat().st_size, "sha256": sha256}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
            self._device_files = _device_files(entries)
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

    def read_expected(self, name: str) -> ExpectedTensor:
        """Return an output or an intermediate value. Its rigorous radius is read on demand."""
        is_output = name in self.output_specs
        spec = (self.output_specs if is_output else self.intermediate_specs)[name]
        values = self._read_values(OUTPUTS_FILE if is_output else INTERMEDIATES_FILE, {name: spec})
        return ExpectedTensor(spec, values[name], _read_bounds(spec, self.path / _TOLERANCE_FILE))

    def check_device_files(self, dump: Path | None) -> None:
        """Refuse a device file whose hash is not the manifest's, unless it is the dump itself."""
        dump = dump.resolve() if dump else None
        for name, (is_output, sha256) in self._device_files.items():
            path = self.path.resolve() / name
            with reading(path):
                if (is_output and dump in (path, path.parent)) or not path.is_file():
                    continue
                is_intact = _sha256(path) == sha256
            if not is_intact:
                raise InputError(
                    f"{self.path / name}: damaged or edited, since its SHA-256 is not the one in "
                    f"{MANIFEST_FILE}. The dump does not match, but that may be the reason; "
                    "write the golden again"
                )

    def read_data(self) -> GoldenData:
        """Return the golden's inputs without its outputs, for the diagnosis of a mismatch."""
        specs = {name: spec for name, spec in self._input_specs.items() if not spec.is_streamed}
        values = self._read_values(INPUTS_FILE, specs)
        inputs: dict[str, InputTensor | StreamedTensor] = {
            name: InputTensor(spec, values[name]) for name, spec in specs.items()
        }
        inputs.update(self._open_streamed())

        path = self.path / _SOURCES_FILE
        sources = read_npz(path) if path.exists() else {}
        for name, source in sources.items():
            if name not in specs or np.shape(source) != specs[name].shape:
                raise InputError(f"{path}: no input has the name and shape of the array {name!r}")
        return GoldenData(inputs, {}, self.manifest, sources=sources)

    def _open_streamed(self) -> dict[str, StreamedTensor]:
        specs = {name: spec for name, spec in self._input_specs.items() if spec.is_streamed}
        if not specs:
            return {}
        _check_has_arrays(self.path / INPUTS_FILE, specs)
        return streaming.open_tensors(self.path / INPUTS_FILE, specs)

    def _read_values(self, file_name: str, specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
        if not specs:
            return {}
        path = self.path / file_name
        _check_has_arrays(path, specs)
        arrays = read_npz(path, specs)
        return {name: spec.read(arrays[name], f"{path}, {name}") for name, spec in specs.items()}


def _check_has_arrays(path: Path, names: Iterable[str]) -> None:
    stored_names = npz_names(path)
    for name in names:
        if name not in stored_names:
            raise InputError(f"{path}: the array {name!r}, which the manifest lists, is missing")


def _device_files(entries: Mapping[str, Any]) -> dict[str, tuple[bool, str]]:
    """Return, by the name of each device file, whether it holds an output, and its SHA-256."""
    files = {}
    for entry in entries.values():
        for record, is_output in (
            (entry, entry["role"] == "output"),
            (entry.get("initial"), False),
        ):
            if record and "sha256" in record:
                files[Path(record["file"]).name] = (is_output, str(record["sha256"]))
    return files


def _check_metadata(manifest: Mapping[str, Any]) -> None:
    """Check the fields of a manifest that a comparison reads, other than the tensors."""
    rule = manifest["tolerance"]["rule"]
    if rule not in TOLERANCE_RULES:
        raise ValueError(unknown("tolerance rule", str(rule), TOLERANCE_RULES))
    if not isinstance(manifest.get("intermediates", {}), dict):
        raise ValueError("intermediates must be a mapping")


def _read_bounds(spec: TensorSpec, path: Path) -> ToleranceBounds | None:
    """Return a tensor's bounds from the tolerance file, or None if it is exact."""
    low_key, high_key, rigorous_key = _bounds_keys(spec.name)
    stored_keys = {low_key, high_key, rigorous_key}.intersection(npz_names(path))
    if stored_keys == {rigorous_key}:  # An exact tensor stores only its rigorous radius.
        return None

    def read(key: str) -> Array:
        array = read_npz(path, [key]).get(key) if len(stored_keys) == 3 else None
        if array is None or (array.shape, array.dtype) != (spec.shape, bounds_dtype(spec.format)):
            raise InputError(f"{path}: the tolerance of {spec.name!r} is missing or damaged")
        return array

    return ToleranceBounds(read(low_key), read(high_key), rigorous=partial(read, rigorous_key))
