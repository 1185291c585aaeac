"""NVFP4 quantisation: E2M1 elements in blocks of 16, E4M3 scales and a float32 global scale.

The float32 operations are those of torchao's `nvfp4_quantize`, in the same order, since another
order rounds some elements differently.
"""

from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.numerics import codec
from tilewright.numerics.blocks import Float32Blocks
from tilewright.numerics.casting import as_real_array, cast_exactly, check_elements, decode
from tilewright.numerics.formats import E2M1, E4M3, FLOAT32
from tilewright.numerics.scaling import NVFP4

_LEAST_GLOBAL_SCALE = np.float32(FLOAT32.least_normal / E4M3.least_normal)
"""2^-120. Below this, the reciprocal of a block's two scales could overflow float32."""


class Nvfp4Codes(NamedTuple):
    """An NVFP4 tensor, as the codes of its elements and of its scales."""

    elements: Array
    scales: Array
    global_scale: Array


def nvfp4_quantize(
    x: Any, global_scale: Any = None, *, threads: int | None = None
) -> tuple[Array, Array, Array]:
    """Quantise an array to NVFP4, in blocks of 16 along its last axis.

    A value is its element, times the scale of its block, times the global scale. A short last
    block counts as padded with zeros. A block with a NaN or an Inf has the scale NaN and elements
    of zero, and does not affect the global scale.

    Args:
        x: Real numbers, with at least one axis. They are rounded to float32 first.
        global_scale: A calibrated global scale, or one for each matrix in the last two axes of
            `x`. The default is each matrix's largest magnitude over 6 * 448, or 1 if that
            magnitude is 0. compressed-tensors stores the reciprocal of this number.
        threads: The number of threads. The default is one for each core.

    Returns:
        The E2M1 elements in the shape of `x`, the E4M3 scale of each block, and the float32 global
        scale of each matrix, which is always finite and positive.

    Raises:
        InputError: An argument is invalid.
    """
    array = as_real_array(x)
    if global_scale is not None:
        global_scale = _read_global_scale(global_scale, array.shape[:-2])
        check_calibrated_scale(global_scale, "global_scale")
    codes = quantize_to_codes(array, global_scale, threads)
    return codes.elements.view(E2M1.dtype), codes.scales.view(E4M3.dtype), codes.global_scale


def nvfp4_dequantize(elements: Any, scales: Any, global_scale: Any) -> Array:
    """Multiply each element of an NVFP4 tensor by the scale of its block and by the global scale.

    Args:
        elements: The E2M1 values, with the blocks along the last axis.
        scales: One scale for each block: integers are E4M3 codes, and floats are E4M3 values.
        global_scale: One number, or one for each matrix in the last two axes of `elements`.

    Returns:
        The values as float64, which holds every such product exactly.

    Raises:
        InputError: An element or a scale is invalid, or there is not one scale for each block.
    """
    values = cast_exactly(as_real_array(elements, "elements"), E2M1, "elements")
    stored_scales = as_real_array(scales, "scales")
    if stored_scales.dtype.kind in "iu":
        stored_scales = decode(stored_scales, E4M3)
    block_scales = cast_exactly(stored_scales, E4M3, "scales")
    NVFP4.check_scales_shape(values, block_scales)
    factors = _read_global_scale(global_scale, values.shape[:-2]).astype(np.float64)
    return NVFP4.dequantized(values, block_scales * _across_matrix(factors, block_scales))


def quantize_to_codes(array: Array, global_scale: Array | None, threads: int | None) -> Nvfp4Codes:
    """Quantise an array, under a float32 global scale for each of its matrices if one is given."""
    blocks = Float32Blocks(array, NVFP4, threads)
    magnitudes = blocks.largest_magnitudes()
    if global_scale is None:
        global_scale = _choose_global_scale(magnitudes)
    outer = _across_matrix(global_scale, magnitudes)

    with np.errstate(all="ignore"):
        ideal_scales = magnitudes / np.float32(E2M1.largest) / outer
        normal_scales = np.maximum(ideal_scales, E4M3.least_normal)
        scales = codec.rounded(normal_scales, E4M3, codec.SATURATING)
        reciprocals = np.float32(1) / outer / scales
    return Nvfp4Codes(
        elements=blocks.encoded(np.multiply, reciprocals, E2M1),
        scales=codec.codes_of(scales, E4M3),
        global_scale=global_scale,
    )


def check_calibrated_scale(global_scale: Array, name: str) -> None:
    """Raise InputError unless values can be quantised under each of these global scales."""
    is_valid = (global_scale >= _LEAST_GLOBAL_SCALE) & np.isfinite(global_scale)
    requirement = "a global scale to quantise with must be finite and at least 2^-120"
    check_elements(global_scale, ~is_valid, name, requirement)


def _choose_global_scale(magnitudes: Array) -> Array:
    """Return the scale that takes each matrix's largest magnitude to the largest NVFP4 value."""
    matrices = np.atleast_2d(magnitudes)
    largest = np.fmax.reduce(matrices, axis=(-2, -1), initial=0)  # fmax ignores NaN.
    scale = np.maximum(largest / np.float32(E2M1.largest * E4M3.largest), _LEAST_GLOBAL_SCALE)
    return np.where(largest == 0, np.float32(1), scale)


def _across_matrix(global_scale: Array, scales: Array) -> Array:
    """Return the global scales in a shape that broadcasts against the scales of the blocks."""
    return global_scale[..., None, None] if scales.ndim > 1 else global_scale


def _read_global_scale(global_scale: Any, shape: tuple[int, ...]) -> Array:
    """Return a user's global scale as float32, with one value for each matrix."""
    array = as_real_array(global_scale, "global_scale")
    if array.size == 1:
        array = array.reshape(())
    elif array.shape != shape:
        raise InputError(
            f"global_scale has the shape {array.shape}, but it must be one number, or have one "
            f"for each matrix in the shape {shape}"
        )
    with np.errstate(over="ignore"):
        return np.broadcast_to(array, shape).astype(np.float32)
