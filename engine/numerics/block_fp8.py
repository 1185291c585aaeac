"""Block FP8 quantisation: FP8 elements, and a float32 scale for each block of 1x128 or 128x128.

The float32 operations are those of torchao's `Float8Tensor` and of compressed-tensors.
"""

from typing import Any

import numpy as np

from tilewright.core.literals import BadValue, parse_shape
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.numerics import codec
from tilewright.numerics.blocks import Float32Blocks
from tilewright.numerics.casting import as_real_array
from tilewright.numerics.formats import E4M3, E5M2, FLOAT32, FORMATS, Format, find_format
from tilewright.numerics.scaling import FP8_ROWS, FP8_TILES, BlockScaling

BLOCK_FP8_ELEMENTS = (E4M3, E5M2, FORMATS["float8_e4m3fnuz"], FORMATS["float8_e5m2fnuz"])


def block_fp8_quantize(
    x: Any, block: Any, dtype: Any = "float8_e4m3fn", *, threads: int | None = None
) -> tuple[Array, Array]:
    """Quantise an array to FP8, with a float32 scale for each block of its last two axes.

    A block's scale is its largest magnitude over the format's largest value, and a value is its
    element times that scale. A short block at an edge counts as padded with zeros. A block of
    zeros has the scale 1. A block with a NaN or an Inf has the scale NaN and elements of zero.

    Args:
        x: Real numbers, with K as the last axis. They are rounded to float32 first.
        block: (1, 128), as for activations, or (128, 128), as for weights.
        dtype: The format of the elements: E4M3 or E5M2, or their FNUZ variants.
        threads: The number of threads. The default is one for each core.

    Returns:
        The elements in the shape of `x`, and the float32 scale of each block.

    Raises:
        InputError: An argument is invalid.
    """
    element = find_format(dtype)
    codes, scales = quantize_to_codes(as_real_array(x), element, find_block(block), threads)
    return codes.view(element.dtype), scales


def block_fp8_dequantize(elements: Any, scales: Any, block: Any) -> Array:
    """Multiply each element of a block FP8 tensor by the scale of its block.

    Args:
        elements: The values of the elements, with K as the last axis.
        scales: One scale for each block.
        block: (1, 128) or (128, 128).

    Returns:
        The values as float64, which holds the product of an FP8 and a float32 number exactly.

    Raises:
        InputError: An argument is invalid, or there is not exactly one scale for each block.
    """
    scaling = find_block(block)
    values = _read_floats(elements, "elements")
    factors = _read_floats(scales, "scales")
    scaling.check_scales_shape(values, factors)
    return scaling.dequantized(values, scaling.for_each_row(factors, values.shape))


def find_block(block: Any) -> BlockScaling:
    """Return the scaling for a block's shape, which is two integers or text such as "1x128"."""
    extents = parse_shape(block) if isinstance(block, str) else block
    for scaling in (FP8_ROWS, FP8_TILES):
        if np.iterable(extents) and list(extents) == [scaling.rows, scaling.length]:
            return scaling
    raise BadValue(f"the block is {quote(block)}, but it must be 1x128 or 128x128")


def quantize_to_codes(
    array: Array, element: Format, scaling: BlockScaling, threads: int | None
) -> tuple[Array, Array]:
    """Quantise an array, and return the codes of its elements and its float32 scales."""
    if element not in BLOCK_FP8_ELEMENTS:
        names = ", ".join(map(str, BLOCK_FP8_ELEMENTS))
        raise InputError(f"dtype is {element}, but block FP8 elements are one of {names}")
    blocks = Float32Blocks(array, scaling, threads)
    magnitudes = blocks.largest_magnitudes()

    with np.errstate(all="ignore"):
        if scaling.rows > 1:
            first_rows = np.arange(0, array.shape[-2], scaling.rows)
            magnitudes = np.maximum.reduceat(magnitudes, first_rows, axis=-2)
        scales = np.maximum(magnitudes / np.float32(element.largest), FLOAT32.least_normal)
    scales[magnitudes == 0] = 1
    return blocks.encoded(np.divide, scaling.for_each_row(scales, array.shape), element), scales


def _read_floats(argument: Any, name: str) -> Array:
    """Return a user's floats. Bytes are refused, since they could be either codes or values."""
    array = as_real_array(argument, name)
    if array.dtype == np.uint8:
        raise InputError(f"{name} holds uint8; if those are codes, `decode` them first")
    return codec.as_floats(array)
