"""The layouts of matrices in the memory of an Ascend device.

They follow the data generators of hicann/cann-samples. Bytes are little-endian, padding is zero,
and the matrices of a batch follow one another. There are three layouts:

- *ND* is row-major.
- *NZ* cuts a matrix into blocks of C0 columns, and stores the blocks one after another, each
  row-major. The rows are padded to a multiple of 16.
- *scales* is for a matrix of MX scales, which has a column for each block along K. It keeps the
  scales of two neighbouring blocks together as a pair.

The *logical* shape of an array is the one that a program sees. Its *stored* shape is the one whose
row-major order is the order in memory.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array, contiguous
from tilewright.datasets.errors import InputError, quote
from tilewright.kernels.arithmetic import align_up, cdiv
from tilewright.numerics.casting import as_real_array, decode, encode, format_of
from tilewright.numerics.conventions import parse_option
from tilewright.numerics.formats import UINT8, Format, find_format
from tilewright.numerics.mx import scale_bytes
from tilewright.numerics.padding import pad_to_multiples

NZ_ROWS = 16
"""NZ pads the rows to a multiple of this."""
_NZ_BLOCK_BYTES = 32
"""The default width of an NZ block."""

_MATRIX_LAYOUTS = ("nd", "nz")
LAYOUTS = (*_MATRIX_LAYOUTS, "scales")


class Layout(NamedTuple):
    """The arrangement of an array's elements in device memory."""

    name: str = "nd"
    """One of `LAYOUTS`."""
    transposed: bool = False
    """Whether the transpose is stored. For scales, it says whether K is the outer axis."""
    c0: int | None = None
    """The number of columns in an NZ block, if it is not the default."""

    def __str__(self) -> str:
        if self.name == "scales":
            return f"scale pairs, K {'first' if self.transposed else 'last'}"
        return f"{self.name.upper()}, transposed" if self.transposed else self.name.upper()

    def block_columns(self, element: Format) -> int:
        """Return C0, the number of columns in an NZ block."""
        return self.c0 or _NZ_BLOCK_BYTES * 8 // element.stored_bits

    def stored_shape(self, shape: Sequence[int], element: Format) -> tuple[int, ...]:
        """Return the stored shape, padding included, for a logical shape."""
        if self.name == "nd" and not self.transposed:
            return tuple(shape)
        if len(shape) < 2:
            raise InputError(
                f"the layout {self} needs at least two axes, but the shape is {tuple(shape)}"
            )

        *batch, rows, columns = shape
        if self.name == "scales":
            pairs = cdiv(columns, 2)
            return (*batch, pairs, rows, 2) if self.transposed else (*batch, rows, pairs, 2)
        if self.transposed:
            rows, columns = columns, rows
        if self.name == "nd":
            return (*batch, rows, columns)
        c0 = self.block_columns(element)
        return (*batch, cdiv(columns, c0), align_up(rows, NZ_ROWS), c0)

    def size_bytes(self, shape: Sequence[int], element: Format) -> int:
        """Return the size in memory, or raise if 4-bit elements would leave half a byte over."""
        stored = self.stored_shape(shape, element)
        row_length = stored[-1] if stored else 1
        if element.stored_bits == 4 and row_length % 2:
            raise InputError(
                f"two {element} values share a byte, so the length of a stored row must be even, "
                f"but it is {row_length} for the shape {list(shape)} in {self}"
            )
        return math.prod(stored) * element.stored_bits // 8

    def to_stored(self, array: Array, element: Format) -> Array:
        """Return a logical array padded and rearranged to the stored shape."""
        stored = self.stored_shape(array.shape, element)
        if self.name == "scales":
            pair_count = cdiv(array.shape[-1], 2)
            pairs = pad_to_multiples(array, 2).reshape(*array.shape[:-1], pair_count, 2)
            return pairs.swapaxes(-3, -2) if self.transposed else pairs

        if self.transposed:
            array = array.swapaxes(-1, -2)
        if self.name == "nd":
            return array
        *batch, blocks, rows, c0 = stored
        padded = pad_to_multiples(array, NZ_ROWS, c0)
        return padded.reshape(*batch, rows, blocks, c0).swapaxes(-3, -2)

    def to_logical(self, stored: Array, shape: Sequence[int], element: Format) -> Array:
        """Return a new array of the logical `shape`, from elements in their order in memory."""
        array = stored.reshape(self.stored_shape(shape, element))
        if self.transposed and self.name != "scales":
            array = array.swapaxes(-1, -2)
            if self.name == "nz":  # Join the blocks of each column.
                *batch, blocks, block_rows, columns = array.shape
                array = array.reshape(*batch, blocks * block_rows, columns)
        elif self.name != "nd":  # Join the blocks or the pairs of each row.
            if self.name == "nz" or self.transposed:
                array = array.swapaxes(-3, -2)
            array = array.reshape(*array.shape[:-2], array.shape[-2] * array.shape[-1])
        without_padding = tuple(slice(extent) for extent in shape)
        logical = contiguous(array[without_padding])
        return logical.copy() if np.may_share_memory(logical, stored) else logical

    def packed(self, codes: Array, element: Format) -> Array:
        """Return the bytes of an array of codes. Of two 4-bit codes, the first is the low half."""
        self.size_bytes(codes.shape, element)  # This raises if the shape does not suit the layout.
        flat = contiguous(self.to_stored(codes, element)).ravel()
        if element.stored_bits == 4:
            return flat[0::2] | (flat[1::2] << 4)  # type: ignore[no-any-return]
        return flat.astype(flat.dtype.newbyteorder("<"), copy=False).view(np.uint8)

    def unpacked(self, data: Any, shape: Sequence[int], element: Format) -> Array:
        """Return the codes, in the logical `shape`, that a bytes object or an array holds."""
        raw = _as_bytes(data)
        size = self.size_bytes(shape, element)
        if raw.size != size:
            raise InputError(
                f"{element} {list(shape)} in {self} takes {size:,} bytes, "
                f"but the data has {raw.size:,}"
            )

        if element.stored_bits == 4:
            codes = np.stack([raw & 0xF, raw >> 4], axis=-1)
        else:
            little_endian = raw.view(element.code_dtype.newbyteorder("<"))
            codes = little_endian.astype(element.code_dtype, copy=False)
        return self.to_logical(codes, shape, element)


def pack(
    x: Any,
    layout: str = "nd",
    *,
    transposed: bool = False,
    c0: int | None = None,
    dtype: Any = None,
) -> Array:
    """Return the bytes that a device reads for a matrix or a batch of matrices.

    Args:
        x: The values, whose last two axes are a matrix. They are not rounded, so `cast` them first.
        layout: "nd" is row-major. "nz" stores blocks of `c0` columns, and pads the rows to a
            multiple of 16.
        transposed: Whether the matrix is transposed before the layout is applied.
        c0: The number of columns in an NZ block. The default is as many as fill 32 bytes.
        dtype: The format. The default is the type of `x`.

    Returns:
        A new, flat uint8 array.

    Raises:
        InputError: The format does not hold a value, or the shape does not suit the layout.
    """
    array = as_real_array(x)
    element = format_of(array, "x") if dtype is None else find_format(dtype)
    return _parse_layout(layout, transposed, c0).packed(encode(array, element), element).copy()


def unpack(
    data: Any,
    dtype: Any,
    shape: Sequence[int],
    layout: str = "nd",
    *,
    transposed: bool = False,
    c0: int | None = None,
) -> Array:
    """Return the values that a device's bytes hold. This is the inverse of `pack`.

    Args:
        data: A bytes object or a uint8 array.
        dtype: The format of the elements.
        shape: The logical shape, before any transposing or padding.
        layout, transposed, c0: The layout, as for `pack`.

    Returns:
        An array of that shape and type.

    Raises:
        InputError: An argument is invalid, or `data` has the wrong number of bytes.
    """
    element = find_format(dtype)
    codes = _parse_layout(layout, transposed, c0).unpacked(data, _parse_shape(shape), element)
    return decode(codes, element)


def pack_scales(scales: Any, *, k_first: bool = False) -> Array:
    """Return the bytes that a device reads for MX scales, which it takes in pairs along K.

    Args:
        scales: The scales as `mx_quantize` returns them, with the blocks along the last axis.
        k_first: Whether the matrix that they belong to is stored with K as its outer axis.

    Returns:
        A new, flat uint8 array.

    Raises:
        InputError: A scale is invalid, or `scales` has fewer than two axes.
    """
    return Layout("scales", transposed=k_first).packed(scale_bytes(scales), UINT8).copy()


def unpack_scales(data: Any, shape: Sequence[int], *, k_first: bool = False) -> Array:
    """Return the MX scales that a device's bytes hold. This is the inverse of `pack_scales`.

    Args:
        data: A bytes object or a uint8 array.
        shape: The logical shape of the scales, with the blocks along the last axis.
        k_first: Whether the matrix that they belong to is stored with K as its outer axis.

    Returns:
        A uint8 array of scale bytes in that shape.

    Raises:
        InputError: The shape is invalid, or `data` has the wrong number of bytes.
    """
    return Layout("scales", transposed=k_first).unpacked(data, _parse_shape(shape), UINT8)


def _parse_layout(name: str, transposed: bool, c0: int | None) -> Layout:
    name = parse_option("layout", name, _MATRIX_LAYOUTS)
    if c0 is not None:
        if name != "nz":
            raise InputError(f"c0 is {quote(c0)}, but only the NZ layout takes c0, not {name!r}")
        if not hasattr(c0, "__index__") or c0 < 1:
            raise InputError(f"c0 is {quote(c0)}, but it must be an integer of at least 1")
    return Layout(name, bool(transposed), c0)


def _parse_shape(shape: Any) -> tuple[int, ...]:
    if not np.iterable(shape):
        raise InputError(f"shape is {quote(shape)}, but it must be a sequence of integers")
    extents = tuple(shape)
    for axis, extent in enumerate(extents):
        if not hasattr(extent, "__index__") or extent < 0:
            raise InputError(
                f"shape[{axis}] is {quote(extent)}, but it must be an integer of at least 0"
            )
    return tuple(map(int, extents))


def _as_bytes(data: Any) -> Array:
    buffer = np.ascontiguousarray(data) if hasattr(data, "shape") else data
    try:
        return np.frombuffer(buffer, np.uint8)
    except TypeError:
        raise InputError(f"data must be bytes or an array, not {type(data).__name__}") from None
