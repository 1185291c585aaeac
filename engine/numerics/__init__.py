"""Number formats, casts, block quantisation, device layouts and tensor-core products.

The public functions take and return NumPy arrays, with ml_dtypes types for the narrow formats.
The package also holds the interval arithmetic (`intervals`, `sums`) that tolerances come from.
"""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.numerics.block_fp8 import block_fp8_dequantize, block_fp8_quantize
    from tilewright.numerics.casting import cast, decode, encode
    from tilewright.numerics.formats import FORMATS
    from tilewright.numerics.layouts import pack, pack_scales, unpack, unpack_scales
    from tilewright.numerics.mx import mx_dequantize, mx_quantize
    from tilewright.numerics.nvfp4 import nvfp4_dequantize, nvfp4_quantize
    from tilewright.numerics.products import dot

__all__ = [
    "FORMATS",
    "block_fp8_dequantize",
    "block_fp8_quantize",
    "cast",
    "decode",
    "dot",
    "encode",
    "mx_dequantize",
    "mx_quantize",
    "nvfp4_dequantize",
    "nvfp4_quantize",
    "pack",
    "pack_scales",
    "unpack",
    "unpack_scales",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "numerics.block_fp8": "block_fp8_dequantize block_fp8_quantize",
        "numerics.casting": "cast decode encode",
        "numerics.formats": "FORMATS",
        "numerics.layouts": "pack pack_scales unpack unpack_scales",
        "numerics.mx": "mx_dequantize mx_quantize",
        "numerics.nvfp4": "nvfp4_dequantize nvfp4_quantize",
        "numerics.products": "dot",
    },
)
