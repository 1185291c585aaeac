"""MX (microscaling) quantisation.

An MX tensor has narrow float *elements*. Each *block* of 32 neighbours along the last axis shares
a *scale*, which is a power of two stored as an E8M0 byte. A value is its element times its scale.
"""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.errors import InputError
from tilewright.kernels.numerics.mx import MX_BLOCK_SIZE, NAN_SCALE, scale_blocks
from tilewright.numerics import codec
from tilewright.numerics.casting import as_real_array, cast_exactly, check_code_range
from tilewright.numerics.chunks import for_each_chunk
from tilewright.numerics.conventions import MX_RULES, parse_option
from tilewright.numerics.formats import E8M0, MX_ELEMENTS, Format, find_format
from tilewright.numerics.padding import pad_to_multiples
from tilewright.numerics.scaling import MX
from tilewright.runtime.native import Native

_scale_blocks = Native(scale_blocks)


def mx_quantize(
    x: Any, dtype: Any, rule: str = "floor", *, threads: int | None = None
) -> tuple[Array, Array]:
    """Quantise an array to an MX format, in blocks of 32 along its last axis.

    Elements round to nearest even and saturate. A short last block counts as padded with zeros.
    A block of zeros has the scale byte 0. A block with a NaN or an Inf has the scale byte 255,
    which means NaN, and elements of zero.

    Args:
        x: Real numbers, with at least one axis.
        dtype: The format of the elements: E4M3, E5M2, E2M3, E3M2 or E2M1.
        rule: How a block's scale follows from its largest magnitude. "floor", OCP's rule, gives
            that magnitude the exponent of the largest element. "ceil" doubles that scale unless
            the magnitude is a power of two, and "even" doubles it if the magnitude rounds up to
            one. "rceil" rounds the ratio of the magnitude to the largest element up to a power
            of two.
        threads: The number of threads. The default is one for each core.

    Returns:
        The elements in the shape of `x`, and a uint8 array with the scale byte of each block.

    Raises:
        InputError: An argument is invalid.
    """
    element = find_format(dtype)
    codes, scales = quantize_to_codes(as_real_array(x), element, rule, threads)
    return codes.view(element.dtype), scales


def mx_dequantize(elements: Any, scales: Any) -> Array:
    """Multiply each element of an MX tensor by the scale of its block.

    Args:
        elements: The elements, with the blocks along the last axis.
        scales: One scale for each block: integers are scale bytes, and floats are powers of two.

    Returns:
        The values as float64, because some are beyond the range of float32.

    Raises:
        InputError: A scale is invalid, or there is not exactly one for each block.
    """
    values = as_real_array(elements, "elements")
    scale_codes = scale_bytes(scales)
    MX.check_scales_shape(values, scale_codes)
    return MX.dequantized(codec.as_floats(values), codec.decoded(scale_codes, E8M0))


def quantize_to_codes(
    array: Array, element: Format, rule: str, threads: int | None
) -> tuple[Array, Array]:
    """Quantise an array, and return the codes of its elements and its scale bytes."""
    if element not in MX_ELEMENTS:
        names = ", ".join(map(str, MX_ELEMENTS))
        raise InputError(f"dtype is {element}, but MX elements are one of {names}")
    MX.check_axes(array, "x")
    rule_number = MX_RULES.index(parse_option("MX rule", rule, MX_RULES))

    padded = pad_to_multiples(array, MX_BLOCK_SIZE)
    flat = padded.ravel()
    codes = allocate(padded.size, np.uint8)
    scales = np.empty(padded.size // MX_BLOCK_SIZE, np.uint8)

    def quantize_chunk(chunk: slice) -> None:
        values = codec.as_floats(flat[chunk])
        bits = values.view(f"i{values.itemsize}")
        scaled = np.empty_like(values)
        chunk_scales = scales[chunk.start // MX_BLOCK_SIZE : chunk.stop // MX_BLOCK_SIZE]
        _scale_blocks(
            values, bits, scaled, chunk_scales, rule_number, element.largest, element.fraction_bits
        )
        codec.encode_into(scaled, codes[chunk], element, codec.SATURATING)

    for_each_chunk(quantize_chunk, flat.size, threads)
    unpadded = codes.reshape(padded.shape)[..., : array.shape[-1]]
    return np.ascontiguousarray(unpadded), scales.reshape(MX.scales_shape(array.shape))


def scale_bytes(scales: Any) -> Array:
    """Return a user's scales as bytes. They may be bytes, or the powers of two that bytes mean."""
    array = as_real_array(scales, "scales")
    if array.dtype.kind not in "iu":
        return codec.codes_of(cast_exactly(array, E8M0, "scales"), E8M0)
    check_code_range(array, "scales", "a scale byte", NAN_SCALE)
    return array.astype(np.uint8, copy=False)
