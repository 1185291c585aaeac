"""The tensors of a contract, and their values from the caller's arrays or from a seed.

An MX operand becomes two inputs, its elements and its scales. The caller gives either both, or a
*source*: unquantised data from which both are computed.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.matmul.contract import Contract, Tensor
from tilewright.numerics import codec
from tilewright.numerics.casting import as_real_array
from tilewright.numerics.formats import E8M0
from tilewright.numerics.layouts import Layout
from tilewright.numerics.mx import block_count, quantize_to_codes

_INTEGER_SCALE_EXPONENT = -10
"""Together, the random scales of an integer product are near 2 to this power.

That brings the product into the range of float16.
"""


class ContractInputs(NamedTuple):
    """The values of a contract's inputs."""

    arrays: dict[str, Array]
    sources: dict[str, Array]
    """The source of each MX operand that was quantised here."""


def tensor_specs(contract: Contract) -> dict[str, TensorSpec]:
    """Return the specs of every input, including MX scales, and of the output."""
    specs = {}
    for tensor in (*contract.inputs, contract.out):
        leading = _leading_shape(contract, tensor)
        shape = (*leading, *map(contract.size, tensor.axes))
        specs[tensor.name] = TensorSpec(tensor.name, tensor.format, shape, tensor.device_layout)
        if tensor.mx:
            rows = contract.size("m" if tensor.name == "a" else "n")
            shape = (*leading, rows, block_count(contract.size("k")))
            layout = Layout("scales", transposed=tensor.contiguous_axis != "k")
            specs[tensor.scale_name] = TensorSpec(tensor.scale_name, E8M0, shape, layout)
    return specs


def _leading_shape(contract: Contract, tensor: Tensor) -> tuple[int, ...]:
    """Return the axis that a batch or the groups put before a tensor's own axes, if any."""
    if "batch" in contract.sizes and len(tensor.axes) == 2:
        return (contract.size("batch"),)
    if contract.groups and tensor.name == "b":
        return (len(contract.groups),)
    return ()


def bind_inputs(
    contract: Contract, specs: Mapping[str, TensorSpec], input_source: InputSource
) -> ContractInputs:
    """Return the value of every input. `specs` is the result of `tensor_specs`."""
    input_source.check_names(specs)
    arrays = {}
    sources = {}
    for tensor in contract.inputs:
        name = tensor.name
        if tensor.mx and tensor.scale_name in input_source.arrays:
            if name not in input_source.arrays:
                label = input_source.label_of(name)
                raise InputError(f"{label} must be given together with {tensor.scale_name}")
            arrays[name] = _read_input(specs[name], input_source)
            arrays[tensor.scale_name] = _read_input(specs[tensor.scale_name], input_source)
        elif tensor.mx:
            sources[name] = _mx_source(tensor, specs[name], input_source)
            arrays |= quantise(tensor, sources[name], tensor.mx, input_source.threads)
        elif name in input_source.arrays:
            arrays[name] = _read_input(specs[name], input_source)
        else:
            arrays[name] = _generate_input(contract, specs[name], input_source)

    # With a narrow format, the golden must come from decoding the very bytes that the device gets.
    for name, values in arrays.items():
        spec = specs[name]
        if spec.format.bits <= 8:
            arrays[name] = spec.unpacked(spec.packed(values))
    return ContractInputs(arrays, sources)


def quantise(tensor: Tensor, source: Array, rule: str, threads: int | None) -> dict[str, Array]:
    """Quantise an operand under an MX scale rule, and return its elements and scales by name."""
    element_codes, scale_codes = quantize_to_codes(
        _swap_k_last(tensor, source), tensor.format, rule, threads
    )
    element_codes = np.ascontiguousarray(_swap_k_last(tensor, element_codes))
    return {
        tensor.name: codec.decoded(element_codes, tensor.format),
        tensor.scale_name: codec.decoded(scale_codes, E8M0),
    }


def _swap_k_last(tensor: Tensor, array: Array) -> Array:
    """Return a view of an operand with K as its last axis. Applying this twice undoes it."""
    return array if tensor.axes[-1] == "k" else array.swapaxes(-1, -2)


def _read_input(spec: TensorSpec, input_source: InputSource) -> Array:
    """Read one of the caller's arrays. A vector may also be given as one row or one column."""
    label = input_source.label_of(spec.name)
    array = as_array(input_source.arrays[spec.name], label)
    is_vector = array.size == max(array.shape, default=1)
    if len(spec.shape) < 2 and is_vector and array.size == math.prod(spec.shape):
        array = array.reshape(spec.shape)
    return spec.read(array, label)


def _generate_input(contract: Contract, spec: TensorSpec, input_source: InputSource) -> Array:
    """Generate an input from the seed. Float scales are positive, except in the integer profile."""
    seed = input_source.seed_for(spec)
    profile = input_source.profile
    is_float_scale = spec.name in ("row_scale", "col_scale") and spec.format.is_float
    if not is_float_scale or profile == "integer":
        return inputs.random_values(
            seed, spec.name, spec.shape, spec.format, profile, input_source.threads
        )

    values = inputs.unrounded_values(seed, spec.name, spec.shape, spec.format, "positive")
    if not contract.accumulator.is_float:
        values = values * 2.0 ** (_INTEGER_SCALE_EXPONENT // len(contract.scales))
    return codec.rounded(values, spec.format, inputs.SATURATING)


def _mx_source(tensor: Tensor, spec: TensorSpec, input_source: InputSource) -> Array:
    """Return the source of an MX operand, from the caller's array or else from the seed."""
    if spec.name in input_source.arrays:
        label = input_source.label_of(spec.name)
        array = as_array(input_source.arrays[spec.name], label)
        spec.check_shape(array, label)
        if array.itemsize == 1:
            raise InputError(
                f"{label} holds quantised elements, so {tensor.scale_name} must be given too"
            )
        return codec.as_floats(as_real_array(array, label))

    *leading, rows, columns = spec.shape
    k_last_shape = spec.shape if tensor.axes[-1] == "k" else (*leading, columns, rows)
    values = inputs.unrounded_values(
        seed=input_source.seed_for(spec),
        name=spec.name,
        shape=k_last_shape,
        element=spec.format,
        profile=input_source.profile,
        threads=input_source.threads,
        is_mx=True,
    )
    return _swap_k_last(tensor, values)
