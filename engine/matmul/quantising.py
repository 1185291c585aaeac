"""Quantising an operand of a contract, whose blocks run along K wherever that axis is."""

from tilewright.datasets.arrays import Array, contiguous
from tilewright.matmul.contract import Tensor
from tilewright.numerics import block_fp8, codec, mx, nvfp4
from tilewright.numerics.formats import E4M3, E8M0
from tilewright.numerics.scaling import NVFP4


def quantise(
    tensor: Tensor, source: Array, threads: int | None, global_scale: Array | None = None
) -> dict[str, Array]:
    """Return an operand's elements and scales by name. `global_scale` is a calibrated one."""
    assert tensor.scaling is not None
    values = contiguous(swap_k_last(tensor, source))
    if tensor.mx:
        codes, scale_codes = mx.quantize_to_codes(values, tensor.format, tensor.mx, threads)
        scales = {tensor.scale_name: codec.decoded(scale_codes, E8M0)}
    elif tensor.scaling == NVFP4:
        codes, scale_codes, global_scale = nvfp4.quantize_to_codes(values, global_scale, threads)
        scales = {
            tensor.scale_name: codec.decoded(scale_codes, E4M3),
            tensor.global_scale_name: global_scale,
        }
    else:
        codes, factors = block_fp8.quantize_to_codes(values, tensor.format, tensor.scaling, threads)
        scales = {tensor.scale_name: factors}
    return {tensor.name: swap_k_last(tensor, codec.decoded(codes, tensor.format)), **scales}


def swap_k_last(tensor: Tensor, array: Array) -> Array:
    """Return a view of an operand with K as its last axis. Applying this twice undoes it."""
    return array if tensor.axes[-1] == "k" else array.swapaxes(-1, -2)
