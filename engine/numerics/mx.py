"""MX quantisation: 32 neighbours along the last axis share a power of two."""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.errors import InputError
from tilewright.kernels.numerics import mx
from tilewright.kernels.numerics.mx import BLOCK
from tilewright.numerics import codec
from tilewright.numerics.casting import encode, numbers
from tilewright.numerics.chunks import in_chunks
from tilewright.numerics.conventions import MX_RULES, Convention, one_of
from tilewright.numerics.formats import E8M0, MX_ELEMENTS, Format, find_format
from tilewright.runtime.native import Native

_scale_blocks = Native(mx.scale_blocks)
_ELEMENT_CAST = Convention("rint", "saturate")


def block_count(length: int) -> int:
    return -(-length // BLOCK)


def padded(array: Array, *units: int) -> Array:
    """With zeros after its last axes, up to multiples of these units."""
    extra = [
        (0, -size % unit) for size, unit in zip(array.shape[-len(units) :], units, strict=True)
    ]
    if not any(after for _, after in extra):
        return array
    return np.pad(array, [(0, 0)] * (array.ndim - len(units)) + extra)


def mx_quantize(
    x: Any, dtype: Any, rule: str = "floor", *, threads: int | None = None
) -> tuple[Array, Array]:
    """The elements, in `x`'s shape, and one E8M0 byte for each block along the last axis.

    `rule` picks a block's scale from its largest magnitude: "floor" (OCP's), "ceil", "even" or
    "rceil". Elements round to nearest even and saturate. A short last block counts as padded with
    zeros. A block of zeros has byte 0; one with NaN or Inf has byte 255 and zero elements.
    """
    element = find_format(dtype)
    codes, scales = mx_codes(numbers(x), element, rule, threads)
    return codes.view(element.dtype), scales


def mx_codes(array: Array, element: Format, rule: str, threads: int | None) -> tuple[Array, Array]:
    if element not in MX_ELEMENTS:
        raise InputError(f"MX elements are {', '.join(map(str, MX_ELEMENTS))}, not {element}")
    if not array.ndim:
        raise InputError("x needs at least one axis, along which the blocks lie")
    settings = MX_RULES.index(one_of("MX rule", rule, MX_RULES)), element.largest
    whole = padded(array, BLOCK)
    flat, found = whole.ravel(), allocate(whole.size, np.uint8)
    scales = np.empty(whole.size // BLOCK, np.uint8)

    def work(part: slice) -> None:
        values = codec.as_floats(flat[part])
        scaled, bits = np.empty_like(values), values.view(f"i{values.itemsize}")
        own = scales[part.start // BLOCK : part.stop // BLOCK]
        _scale_blocks(values, bits, scaled, own, *settings, element.fraction_bits)
        codec.encode_into(scaled, found[part], element, _ELEMENT_CAST)

    in_chunks(work, flat.size, threads)
    elements = np.ascontiguousarray(found.reshape(whole.shape)[..., : array.shape[-1]])
    return elements, scales.reshape(*array.shape[:-1], block_count(array.shape[-1]))


def scale_bytes(scales: Any) -> Array:
    """From bytes, or from the powers of two that they stand for."""
    array = numbers(scales, "scales")
    if array.dtype.kind not in "iu":
        return encode(array, E8M0)
    if array.min(initial=0) < 0 or array.max(initial=0) > 255:
        raise InputError("scale bytes are from 0 to 255")
    return array.astype(np.uint8, copy=False)


def mx_dequantize(elements: Any, scales: Any) -> Array:
    """Each element times its block's scale. It is float64, since some are past float32's range."""
    values, found = numbers(elements, "elements"), scale_bytes(scales)
    expected = (*values.shape[:-1], block_count(values.shape[-1])) if values.ndim else None
    if found.shape != expected:
        raise InputError(
            f"elements of shape {values.shape} need scales of shape {expected}, not {found.shape}"
        )
    return scaled_up(codec.as_floats(values), codec.decoded(found, E8M0))


def scaled_up(values: Array, factors: Array) -> Array:
    whole = padded(values, BLOCK)
    blocks = whole.reshape(*factors.shape, BLOCK) * factors[..., None].astype(np.float64)
    return blocks.reshape(whole.shape)[..., : values.shape[-1]]
