"""Writing and reading the files of streamed tensors, one matrix at a time."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from tilewright.cases.tensors import StreamedTensor, TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.npy import ArrayParts, StoredArray


def write_device_files(tensors: Mapping[Path, StreamedTensor]) -> None:
    """Write the device bytes of a golden's streamed tensors, loading each matrix once for all."""
    if not tensors:
        return
    first = next(iter(tensors.values()))
    with ExitStack() as stack:
        files = {path: stack.enter_context(path.open("wb")) for path in tensors}
        for index in range(first.spec.shape[0]):
            arrays = first.load(index)
            for path, tensor in tensors.items():
                files[path].write(tensor.spec.matrix_spec.packed(arrays[tensor.spec.name]).data)


def logical_parts(spec: TensorSpec, device_file: Path) -> ArrayParts:
    """Return a streamed tensor in its logical shape, from the file of its device bytes.

    A format that NumPy lacks is not widened, which would multiply the size of the file. Its items
    are raw bytes, as NumPy saves an ml_dtypes array, so that nobody can take them for integers.
    """
    element = spec.format
    matrix = spec.matrix_spec

    def codes() -> Iterator[Array]:
        with device_file.open("rb") as file:
            for _ in range(spec.shape[0]):
                yield matrix.layout.unpacked(file.read(matrix.size_bytes), matrix.shape, element)

    raw_dtype = np.dtype(f"V{element.code_dtype.itemsize}")
    return ArrayParts(element.dtype if element.is_numpy_native else raw_dtype, spec.shape, codes())


def open_tensors(path: Path, specs: Mapping[str, TensorSpec]) -> dict[str, StreamedTensor]:
    """Return streamed tensors that are read from the arrays of the same names in an .npz file."""
    stored = {spec: StoredArray(path, name) for name, spec in specs.items()}
    for spec, array in stored.items():
        spec.check_shape(array, f"{path}, {spec.name}")
    load = partial(_read_matrices, path, stored)
    return {name: StreamedTensor(spec, load) for name, spec in specs.items()}


def _read_matrices(
    path: Path, stored: Mapping[TensorSpec, StoredArray], index: int
) -> dict[str, Array]:
    return {
        spec.name: spec.matrix_spec.read(array[index], f"{path}, {spec.name}[{index}]")
        for spec, array in stored.items()
    }
