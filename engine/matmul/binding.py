"""The values of a contract's inputs, from the caller's arrays or from a seed.

A quantised operand becomes several inputs: its elements and its scales. The caller gives either all
of them, or a *source*: unquantised data from which they are computed.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import InputTensor, MatrixLoader, StreamedTensor, TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, capture_warnings, warn
from tilewright.datasets.npy import StoredArray
from tilewright.matmul.contract import Contract, Tensor
from tilewright.matmul.quantising import quantise, swap_k_last
from tilewright.numerics import codec
from tilewright.numerics.casting import as_real_array, check_elements
from tilewright.numerics.formats import BFLOAT16, FLOAT32
from tilewright.numerics.nvfp4 import check_calibrated_scale

_INTEGER_SCALE_EXPONENT = -10
"""Together, the random scales of an integer product are near 2 to this power.

That brings the product into the range of float16.
"""

InputTensors = Mapping[str, InputTensor | StreamedTensor]


class ContractInputs(NamedTuple):
    """The values of a contract's inputs."""

    tensors: InputTensors
    sources: dict[str, Array]
    """The source of each operand that was quantised here, unless it is streamed."""


class _BoundTensor(NamedTuple):
    """The values of one tensor of a contract, and of its scales."""

    arrays: dict[str, Array]
    source: Array | None = None


def bind_inputs(
    contract: Contract, specs: Mapping[str, TensorSpec], input_source: InputSource
) -> ContractInputs:
    """Return the value of every input. `specs` is the result of `tensor_specs`."""
    input_source.check_names(specs)
    for operand in (contract.a, contract.b):
        _check_given_together(operand, input_source)

    binder = _Binder(contract, specs, input_source)
    tensors: dict[str, InputTensor | StreamedTensor] = {}
    sources = {}
    for tensor in contract.inputs:
        if specs[tensor.name].is_streamed:
            load = _MatrixBinder(binder, tensor)
            tensors |= {name: StreamedTensor(specs[name], load) for name in tensor.input_names}
            continue
        arrays, source = binder.bind(tensor)
        tensors |= {name: InputTensor(specs[name], values) for name, values in arrays.items()}
        if source is not None:
            sources[tensor.name] = source
    return ContractInputs(tensors, sources)


def split_inputs(
    contract: Contract, tensors: InputTensors
) -> tuple[dict[str, Array], MatrixLoader]:
    """Return the arrays other than `b` and its scales, and a loader of each matrix of those."""
    b_names = contract.b.input_names
    arrays = {name: tensor.values for name, tensor in tensors.items() if name not in b_names}
    b = tensors[contract.b.name]
    if isinstance(b, StreamedTensor):
        return arrays, b.load
    has_several = len(b.spec.shape) > 2
    values = {name: tensors[name].values for name in b_names}
    stacks = values if has_several else {name: array[None] for name, array in values.items()}
    return arrays, partial(arrays_at, stacks)


def arrays_at(stacks: Mapping[str, Array], index: int) -> dict[str, Array]:
    """Return what each array has at one index of its first axis."""
    return {name: stack[index, ...] for name, stack in stacks.items()}


def _check_given_together(operand: Tensor, input_source: InputSource) -> None:
    """Check that the scales of an operand's blocks come with all of its other inputs."""
    if operand.scale_name not in input_source.arrays:
        return
    for name in operand.input_names:
        if name not in input_source.arrays:
            label = input_source.label_of(name)
            raise InputError(f"{label} must be given together with {operand.scale_name}")


@dataclass(frozen=True)
class _Binder:
    """Reads or generates the inputs of a contract."""

    contract: Contract
    specs: Mapping[str, TensorSpec]
    input_source: InputSource
    index: int | None = None
    """The one matrix of a streamed tensor to bind, or None to bind a tensor whole."""

    def bind(self, tensor: Tensor) -> _BoundTensor:
        given = self.input_source.arrays
        if tensor.scaling is None:
            values = self._read(tensor.name) if tensor.name in given else self._generate(tensor)
            return _BoundTensor({tensor.name: self._as_stored(tensor.name, values)})
        if tensor.scale_name in given:
            return _BoundTensor(self._read_quantised(tensor))

        is_generated = given.keys().isdisjoint(tensor.input_names)
        if is_generated and tensor.has_float_scales and self.input_source.profile == "integer":
            return _BoundTensor(self._generate_integers(tensor))
        source = self._read_source(tensor) if tensor.name in given else self._draw_source(tensor)
        global_scale = None
        if tensor.global_scale_name in given:
            global_scale = self._read(tensor.global_scale_name)
            check_calibrated_scale(global_scale, self._label(tensor.global_scale_name))
        arrays = quantise(tensor, source, self.input_source.threads, global_scale)
        return _BoundTensor(arrays, source)

    @property
    def _float32_scale_names(self) -> list[str]:
        operands = (self.contract.a, self.contract.b)
        scale_names = (name for operand in operands for name in operand.input_names[1:])
        return [name for name in scale_names if self.specs[name].format is FLOAT32]

    def _spec(self, name: str) -> TensorSpec:
        return self.specs[name] if self.index is None else self.specs[name].matrix_spec

    def _label(self, name: str) -> str:
        return self.input_source.label_of(name if self.index is None else f"{name}[{self.index}]")

    def _given(self, name: str) -> Array:
        argument = self.input_source.arrays[name]
        return as_array(argument if self.index is None else argument[self.index], self._label(name))

    def _as_stored(self, name: str, values: Array) -> Array:
        """Return narrow values as they decode from the very bytes that the device gets."""
        spec = self._spec(name)
        return spec.unpacked(spec.packed(values)) if spec.format.bits <= 8 else values

    def _read(self, name: str) -> Array:
        """Read one of the caller's arrays.

        A vector may also be given as one row or one column, and a matrix of 4-bit elements as the
        bytes in which it is stored.
        """
        spec = self._spec(name)
        array = self._given(name)
        if array.dtype == np.uint8 and array.shape == _packed_shape(spec):
            return spec.unpacked(array)
        if name in self._float32_scale_names and _may_hold_bits(array):
            raise InputError(
                f"{self._label(name)} holds {array.dtype}, which could be the bits of a narrow "
                "float; give these scales as float32"
            )
        is_vector = array.size == max(array.shape, default=1)
        if len(spec.shape) < 2 and is_vector and array.size == math.prod(spec.shape):
            array = array.reshape(spec.shape)
        return spec.read(array, self._label(name))

    def _read_quantised(self, tensor: Tensor) -> dict[str, Array]:
        """Read an operand's elements and scales. A block's scale may be NaN, as in MX."""
        arrays = {name: self._as_stored(name, self._read(name)) for name in tensor.input_names}
        for name in tensor.input_names[1:]:
            scales = arrays[name]
            is_invalid = (scales < 0) | np.isinf(scales)
            if name == tensor.global_scale_name:
                is_invalid |= np.isnan(scales)
            requirement = "a scale must be finite and not negative"
            check_elements(scales, is_invalid, self._label(name), requirement)
        return arrays

    def _read_source(self, tensor: Tensor) -> Array:
        label = self._label(tensor.name)
        array = self._given(tensor.name)
        if array.itemsize == 1:
            raise InputError(
                f"{label} holds quantised elements, so {tensor.scale_name} must be given too"
            )
        self._spec(tensor.name).check_shape(array, label)
        if array.dtype == np.dtype("V2"):  # NumPy saves bfloat16, and nothing else, in this way.
            return codec.to_compute_dtype(array, BFLOAT16)
        if tensor.has_float_scales and _may_hold_bits(array):
            raise InputError(
                f"{label} holds {array.dtype}, which could be the bits of bfloat16 or of float16; "
                "give the data to quantise as floats"
            )
        return codec.as_floats(as_real_array(array, label))

    def _random_values(self, name: str) -> Array:
        spec = self.specs[name]
        source = self.input_source
        seed = source.seed_for(spec)
        return inputs.random_values(
            seed, name, spec.shape, spec.format, source.profile, source.threads, self.index
        )

    def _generate(self, tensor: Tensor) -> Array:
        """Generate an input. Float scales are positive, except in the integer profile."""
        spec = self.specs[tensor.name]
        is_float_scale = tensor in self.contract.scales and spec.format.is_float
        if not is_float_scale or self.input_source.profile == "integer":
            return self._random_values(spec.name)

        seed = self.input_source.seed_for(spec)
        values = inputs.unrounded_values(seed, spec.name, spec.shape, spec.format, "positive")
        if not self.contract.accumulator.is_float:
            values = values * 2.0 ** (_INTEGER_SCALE_EXPONENT // len(self.contract.scales))
        return codec.rounded(values, spec.format, codec.SATURATING)

    def _generate_integers(self, tensor: Tensor) -> dict[str, Array]:
        """Generate integer elements and scales of 1 or 2, since quantising would give fractions."""
        arrays = {tensor.name: self._random_values(tensor.name)}
        for name in tensor.input_names[1:]:
            arrays[name] = np.where(self._random_values(name) > 0, np.float32(2), np.float32(1))
        return arrays

    def _draw_source(self, tensor: Tensor) -> Array:
        assert tensor.scaling is not None
        spec = self.specs[tensor.name]
        *leading, rows, columns = spec.shape
        values = inputs.unrounded_values(
            seed=self.input_source.seed_for(spec),
            name=spec.name,
            shape=spec.shape if tensor.axes[-1] == "k" else (*leading, columns, rows),
            element=spec.format,
            profile=self.input_source.profile,
            threads=self.input_source.threads,
            index=self.index,
            block_length=tensor.scaling.length,
        )
        return swap_k_last(tensor, values)


class _MatrixBinder:
    """The `MatrixLoader` of a streamed operand. It warns only of the first matrix that needs it."""

    def __init__(self, binder: _Binder, tensor: Tensor) -> None:
        source = binder.input_source
        arrays = {}
        for name in source.arrays.keys() & tensor.input_names:
            label = source.label_of(name)
            given = source.arrays[name]
            arrays[name] = given if isinstance(given, StoredArray) else as_array(given, label)
            if arrays[name].shape[:1] != binder.specs[name].shape[:1]:
                binder.specs[name].check_shape(arrays[name], label)
        self._binder = replace(binder, input_source=replace(source, arrays=arrays))
        self._tensor = tensor
        self._has_warned = False

    def __call__(self, index: int) -> dict[str, Array]:
        with capture_warnings() as notices, np.errstate(all="ignore"):
            arrays = replace(self._binder, index=index).bind(self._tensor).arrays
        if notices and not self._has_warned:
            self._has_warned = True
            warn(f"{' '.join(notices)} The other matrices are treated alike, without a notice.")
        return arrays


def _may_hold_bits(array: Array) -> bool:
    """Return whether an array has a type in which the bits of narrow floats are often saved."""
    return array.itemsize <= 2 and (array.dtype.kind in "iu" or array.dtype.type is np.void)


def _packed_shape(spec: TensorSpec) -> tuple[int, ...] | None:
    """Return the shape of the bytes of a 4-bit matrix in the ND layout, or None for any other."""
    if spec.format.stored_bits != 4 or spec.layout.name != "nd" or len(spec.shape) < 2:
        return None
    *outer, row_length = spec.layout.stored_shape(spec.shape, spec.format)
    return (*outer, row_length // 2)
