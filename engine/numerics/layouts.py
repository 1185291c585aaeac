"""Matrices as the bytes that an Ascend kernel reads (hicann/cann-samples' data generators).

Bytes are little-endian, padding is zero, and the matrices of a batch follow one another.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.numerics.casting import decode, encode, numbers
from tilewright.numerics.conventions import one_of
from tilewright.numerics.formats import Format, find_format
from tilewright.numerics.mx import padded, scale_bytes

NZ_ROWS, NZ_BYTES = 16, 32
LAYOUTS = ("nd", "nz", "scales")


class Layout(NamedTuple):
    """`scales` is for MX scales, of rows by blocks. They are `transposed` if K is stored first."""

    name: str = "nd"
    transposed: bool = False
    c0: int | None = None

    def __str__(self) -> str:
        if self.name == "scales":
            return f"scale pairs, K {'first' if self.transposed else 'last'}"
        return self.name.upper() + ", transposed" * self.transposed

    def columns(self, element: Format) -> int:
        return self.c0 or NZ_BYTES * 8 // element.stored_bits

    def stored_shape(self, shape: Sequence[int], element: Format) -> tuple[int, ...]:
        if self.name == "nd" and not self.transposed:
            return tuple(shape)
        if len(shape) < 2:
            raise InputError(f"the layout {self} needs at least two axes, not {tuple(shape)}")
        *batch, rows, columns = shape
        if self.name == "scales":
            pairs = -(-columns // 2)
            return (*batch, pairs, rows, 2) if self.transposed else (*batch, rows, pairs, 2)
        rows, columns = (columns, rows) if self.transposed else (rows, columns)
        if self.name == "nd":
            return (*batch, rows, columns)
        c0 = self.columns(element)
        return (*batch, -(-columns // c0), -(-rows // NZ_ROWS) * NZ_ROWS, c0)

    def size_bytes(self, shape: Sequence[int], element: Format) -> int:
        stored = self.stored_shape(shape, element)
        if element.stored_bits == 4 and (stored or (1,))[-1] % 2:
            row = (stored or (1,))[-1]
            raise InputError(f"two {element} values share a byte, so rows must be even, not {row}")
        return math.prod(stored) * element.stored_bits // 8

    def arranged(self, array: Array, element: Format) -> Array:
        """In the stored shape."""
        stored = self.stored_shape(array.shape, element)
        if self.name == "scales":
            pairs = padded(array, 2).reshape(*array.shape[:-1], -(-array.shape[-1] // 2), 2)
            return pairs.swapaxes(-3, -2) if self.transposed else pairs
        array = array.swapaxes(-1, -2) if self.transposed else array
        if self.name == "nd":
            return array
        *batch, blocks, rows, c0 = stored
        return padded(array, NZ_ROWS, c0).reshape(*batch, rows, blocks, c0).swapaxes(-3, -2)

    def logical(self, stored: Array, shape: Sequence[int], element: Format) -> Array:
        """The reverse of `arranged`, from elements in their stored order."""
        array = stored.reshape(self.stored_shape(shape, element))
        if self.name == "nz" or (self.name == "scales" and self.transposed):
            array = array.swapaxes(-3, -2)
        if self.name != "nd":
            array = array.reshape(*array.shape[:-2], array.shape[-2] * array.shape[-1])
        if self.transposed and self.name != "scales":
            array = array.swapaxes(-1, -2)
        return np.array(array[tuple(map(slice, shape))], order="C")

    def packed(self, codes: Array, element: Format) -> Array:
        """Of two 4-bit elements, the even one is the low nibble."""
        self.size_bytes(codes.shape, element)
        flat = self.arranged(codes, element).ravel()
        if element.stored_bits == 4:
            return flat[0::2] | flat[1::2] << 4  # type: ignore[no-any-return]
        return flat.astype(flat.dtype.newbyteorder("<"), copy=False).view(np.uint8)

    def unpacked(self, data: Any, shape: Sequence[int], element: Format) -> Array:
        raw = np.frombuffer(
            np.ascontiguousarray(data) if hasattr(data, "shape") else data, np.uint8
        )
        if raw.size != (size := self.size_bytes(shape, element)):
            what = f"{element} {list(shape)} in {self}"
            raise InputError(f"{what} takes {size:,} bytes, not {raw.size:,}")
        if element.stored_bits == 4:
            flat = np.stack([raw & 15, raw >> 4], axis=-1)
        else:
            flat = raw.view(element.code_dtype.newbyteorder("<")).astype(
                element.code_dtype, copy=False
            )
        return self.logical(flat, shape, element)


def _layout(name: str, transposed: bool, c0: int | None) -> Layout:
    name = one_of("layout", name, LAYOUTS[:2])
    if c0 is not None and (name != "nz" or not hasattr(c0, "__index__") or c0 < 1):
        raise InputError(f"c0 is a whole number from 1, and goes with NZ; not {quote(c0)}")
    return Layout(name, bool(transposed), c0)


def pack(
    x: Any,
    layout: str = "nd",
    *,
    transposed: bool = False,
    c0: int | None = None,
    dtype: Any = None,
) -> Array:
    """An array as device bytes, in a new flat uint8 array.

    Args:
        x: Its last two axes are a matrix. It is not rounded: `cast` it first.
        layout: "nd" (row by row), or "nz": columns in blocks of `c0`, and rows padded to 16.
        transposed: Store the transpose, and then apply the layout.
        c0: By default, the elements in 32 bytes.
        dtype: The format, if it is not the array's own type.
    """
    array = numbers(x)
    element = find_format(array.dtype if dtype is None else dtype)
    return _layout(layout, transposed, c0).packed(encode(array, element), element).copy()


def unpack(
    data: Any,
    dtype: Any,
    shape: Sequence[int],
    layout: str = "nd",
    *,
    transposed: bool = False,
    c0: int | None = None,
) -> Array:
    """The reverse of `pack`, from bytes or a uint8 array. `shape` is the logical one."""
    element = find_format(dtype)
    return decode(_layout(layout, transposed, c0).unpacked(data, shape, element), element)


def pack_scales(scales: Any, *, k_first: bool = False) -> Array:
    """MX scales as `mx_quantize` gives them, in pairs. `k_first`: their matrix is stored k x n."""
    return Layout("scales", k_first).packed(scale_bytes(scales), find_format("uint8")).copy()


def unpack_scales(data: Any, shape: Sequence[int], *, k_first: bool = False) -> Array:
    return Layout("scales", k_first).unpacked(data, shape, find_format("uint8"))
