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


def _specs_of(contract: Contract, tensor: Tensor) -> list[TensorSpec]:
    """Return the spec of a tensor, and then those of its scales."""
    leading = _leading_shape(contract, tensor)
    shape = (*leading, *map(contract.size, tensor.axes))
    stored_elements = math.prod(tensor.device_layout.stored_shape(shape, tensor.format))
    is_streamed = tensor.name == "b" and bool(leading) and stored_elements > MAX_HELD_ELEMENTS
    specs = [
        TensorSpec(tensor.name, tensor.format, shape, tensor.device_layout, is_streamed=is_streamed)
    ]

    scaling = tensor.scaling
    if scaling is None:
        return specs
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


def _leading_shape(contract: Contract, tensor: Tensor) -> tuple[int, ...]:
    """Return the axis that a batch or the groups put before a tensor's own axes, if any."""
    if "batch" in contract.sizes and len(tensor.axes) == 2:
        return (contract.size("batch"),)
    if contract.groups and tensor.name == "b":
        return (len(contract.groups),)
    return ()
