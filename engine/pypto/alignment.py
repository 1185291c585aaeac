"""PyPTO's types, and its rule that a row is one element or fills whole blocks of 32 bytes."""

import random
from collections.abc import Sequence
from typing import Any

from tilewright.datasets.errors import InputError, quote, warn
from tilewright.numerics.formats import FORMATS, Format, find_format

BLOCK_BYTES = 32
DTYPES = {
    "FP32": FORMATS["float32"],
    "FP16": FORMATS["float16"],
    "BF16": FORMATS["bfloat16"],
    **{name.upper(): FORMATS[name] for name in ("int32", "int16", "int8", "uint8")},
}
DTYPE_NAMES = {element: name for name, element in DTYPES.items()}
_ROWS = (32, 64, 80, 96, 128)


def tile_format(dtype: Any) -> Format:
    element = find_format(dtype)
    if element not in DTYPE_NAMES:
        raise InputError(f"PyPTO's types are {', '.join(DTYPES)}, not {quote(str(dtype))}")
    return element


def _unit(dtype: Any) -> int:
    return BLOCK_BYTES * 8 // tile_format(dtype).bits


def _checked(sizes: Sequence[int], what: str) -> tuple[int, ...]:
    if not len(sizes) or not all(hasattr(size, "__index__") and size >= 1 for size in sizes):
        raise InputError(f"{what} needs whole sizes from 1, not {quote(tuple(sizes))}")
    return tuple(map(int, sizes))


def aligned(shape: Sequence[int], dtype: Any) -> tuple[int, ...]:
    """With its last axis rounded up."""
    (*leading, last), unit = _checked(shape, "a shape"), _unit(dtype)
    return (*leading, last if last == 1 else last + -last % unit)


def is_shape_aligned(shape: Sequence[int], dtype: Any = "FP32") -> bool:
    """Whether the last axis is 1, or fills a multiple of 32 bytes."""
    return aligned(shape, dtype) == tuple(shape)


def get_aligned_shapes(dtype: Any = "FP32", max_size: int = 128) -> list[tuple[int, int]]:
    """Rows of 32, 64, 80, 96 and 128, each with every aligned width up to `max_size`."""
    unit, (most,) = _unit(dtype), _checked([max_size], "max_size")
    if most > 1 << 20:
        raise InputError(f"max_size is {most:,}; the limit is {1 << 20:,}")
    return [(rows, n) for rows in _ROWS if rows <= most for n in (1, *range(unit, most + 1, unit))]


def generate_aligned_shape(
    rng: random.Random, dtype: Any = "FP32", max_size: int = 128
) -> tuple[int, int]:
    """One of `get_aligned_shapes`."""
    shapes = get_aligned_shapes(dtype, max_size)
    if not shapes:
        raise InputError(f"max_size is {max_size}, and the smallest shape has {_ROWS[0]} rows")
    return rng.choice(shapes)


def repaired(shape: Sequence[int], dtype: Any, what: str) -> tuple[int, ...]:
    fixed = aligned(shape, dtype)
    if fixed != tuple(shape):
        name = DTYPE_NAMES[tile_format(dtype)]
        warn(f"Warning: the {what} {tuple(shape)} is not aligned in {name}, so it is now {fixed}.")
    return fixed
