"""The shapes and layouts of a contract's tensors, including the scales of its operands."""

import math

from tilewright.cases.tensors import TensorSpec
from tilewright.ir.ops import MAX_ELEMENTS
from tilewright.matmul.contract import Contract, Tensor
from tilewright.numerics.formats import FLOAT32
from tilewright.numerics.layouts import Layout

MAX_HELD_ELEMENTS = MAX_ELEMENTS
"""If the matrices of `b` have more elements than this together, they are streamed."""


def tensor_specs(contract: Contract) -> dict[str, TensorSpec]:
    """Return the specs of every input and of the output."""
    specs: dict[str, TensorSpec] = {}
    for tensor in (*contract.inputs, contract.out):
        specs |= {spec.name: spec for spec in _specs_of(contract, tensor)}
    return specs


def streams_weights(contract: Contract) -> bool:
    """Return whether `b` and its scales are handled a matrix at a time, and never held whole."""
    b = contract.b
    shape = _shape_of(contract, b)
    stored_elements = math.prod(b.device_layout.stored_shape(shape, b.format))
    return len(shape) > 2 and stored_elements > MAX_HELD_ELEMENTS


def _specs_of(contract: Contract, tensor: Tensor) -> list[TensorSpec]:
    """Return the spec of a tensor, and then those of its scales."""
    shape = _shape_of(contract, tensor)
    is_streamed = tensor is contract.b and streams_weights(contract)
    specs = [
        TensorSpec(tensor.name, tensor.format, shape, tensor.device_layout, is_streamed=is_streamed)
    ]

    scaling = tensor.scaling
    if scaling is None:
        return specs
    leading = shape[:-2]
    rows = contract.size("m" if tensor.name == "a" else "n")
    shape = scaling.scales_shape((*leading, rows, contract.size("k")))
    layout = Layout("scales", transposed=tensor.contiguous_axis != "k") if tensor.mx else Layout()
    specs.append(
        TensorSpec(tensor.scale_name, scaling.scale_format, shape, layout, is_streamed=is_streamed)
    )
    if scaling.has_global_scale:
        specs.append(
            TensorSpec(tensor.global_scale_name, FLOAT32, leading, is_streamed=is_streamed)
        )
    return specs


def _shape_of(contract: Contract, tensor: Tensor) -> tuple[int, ...]:
    """Return a tensor's shape, with any axis that a batch or the groups put before its own."""
    shape = tuple(map(contract.size, tensor.axes))
    if "batch" in contract.sizes and len(tensor.axes) == 2:
        return (contract.size("batch"), *shape)
    if contract.groups and tensor.name == "b":
        return (len(contract.groups), *shape)
    return shape
