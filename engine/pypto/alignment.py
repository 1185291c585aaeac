"""PyPTO's dtypes and its alignment rule.

A shape is aligned if its last axis is 1, or fills a whole number of 32-byte blocks.
"""

import random
from collections.abc import Sequence
from typing import Any

from tilewright.datasets.errors import InputError, quote
from tilewright.kernels.arithmetic import align_up
from tilewright.numerics.formats import FORMATS, Format, find_format

BLOCK_BYTES = 32
DTYPES = {
    "FP32": FORMATS["float32"],
    "FP16": FORMATS["float16"],
    "BF16": FORMATS["bfloat16"],
    "INT32": FORMATS["int32"],
    "INT16": FORMATS["int16"],
    "INT8": FORMATS["int8"],
    "UINT8": FORMATS["uint8"],
    "INT64": FORMATS["int64"],
    "UINT16": FORMATS["uint16"],
    "UINT32": FORMATS["uint32"],
}
"""The dtypes of tiles and tensors, by their names in PyPTO."""
DTYPE_NAMES = {element: name for name, element in DTYPES.items()}

_ROW_COUNTS = (32, 64, 80, 96, 128)
_MAX_SIZE_LIMIT = 1 << 20


def tile_format(dtype: Any) -> Format:
    """Return the format that `dtype` names, which must be one of PyPTO's dtypes."""
    element = find_format(dtype)
    if element not in DTYPE_NAMES:
        raise InputError(f"PyPTO's dtypes are {', '.join(DTYPES)}, not {quote(str(dtype))}")
    return element


def _elements_per_block(element: Format) -> int:
    return BLOCK_BYTES * 8 // element.bits


def _is_size(value: Any) -> bool:
    return hasattr(value, "__index__") and value >= 1


def aligned_width(width: int, element: Format) -> int:
    """Return the smallest aligned last axis that holds `width` elements."""
    return 1 if width == 1 else align_up(width, _elements_per_block(element))


def align_shape(shape: Sequence[int], dtype: Any) -> tuple[int, ...]:
    """Return `shape` with its last axis rounded up until it is aligned."""
    if len(shape) == 0 or not all(map(_is_size, shape)):
        raise InputError(
            f"a shape needs one or more whole numbers from 1 up, not {quote(tuple(shape))}"
        )
    *leading, width = map(int, shape)
    return (*leading, aligned_width(width, tile_format(dtype)))


def is_shape_aligned(shape: Sequence[int], dtype: Any = "FP32") -> bool:
    """Return whether the last axis of a shape is 1, or fills a multiple of 32 bytes.

    Args:
        shape: The extent of each axis.
        dtype: A PyPTO dtype, such as "FP32", "BF16" or "INT8".

    Raises:
        InputError: The shape is empty or has an extent below 1, or PyPTO has no such dtype.
    """
    return align_shape(shape, dtype) == tuple(shape)


def get_aligned_shapes(dtype: Any = "FP32", max_size: int = 128) -> list[tuple[int, int]]:
    """Return the aligned shapes that have 32, 64, 80, 96 or 128 rows, in ascending order.

    Args:
        dtype: A PyPTO dtype, such as "FP32", "BF16" or "INT8".
        max_size: The largest extent of either axis.

    Raises:
        InputError: `max_size` is not from 1 to 1,048,576, or PyPTO has no such dtype.
    """
    step = _elements_per_block(tile_format(dtype))
    if not _is_size(max_size) or max_size > _MAX_SIZE_LIMIT:
        raise InputError(
            f"max_size must be a whole number from 1 to {_MAX_SIZE_LIMIT:,}, not {quote(max_size)}"
        )
    widths = [1, *range(step, int(max_size) + 1, step)]
    return [(rows, width) for rows in _ROW_COUNTS if rows <= max_size for width in widths]


def generate_aligned_shape(
    rng: random.Random, dtype: Any = "FP32", max_size: int = 128
) -> tuple[int, int]:
    """Return a random choice from `get_aligned_shapes(dtype, max_size)`.

    Args:
        rng: The random number generator that makes the choice.
        dtype: A PyPTO dtype, such as "FP32", "BF16" or "INT8".
        max_size: The largest extent of either axis.

    Raises:
        InputError: `max_size` is not from 32 to 1,048,576, or PyPTO has no such dtype.
    """
    shapes = get_aligned_shapes(dtype, max_size)
    if not shapes:
        raise InputError(
            f"max_size is {max_size}, but the smallest shape has {_ROW_COUNTS[0]} rows"
        )
    return rng.choice(shapes)
