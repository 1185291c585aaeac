"""The description of a case's tensors, and the conversion of users' arrays to them.

A tensor's values are held in the compute dtype of its format: the NumPy type that arithmetic on the
format uses, such as float32 for bfloat16.
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.ir.ops import MAX_ELEMENTS
from tilewright.numerics import codec
from tilewright.numerics.casting import as_real_array, cast_exactly, cast_to_codes
from tilewright.numerics.conventions import resolve_convention
from tilewright.numerics.formats import BOOL, FORMATS, Format
from tilewright.numerics.layouts import Layout

_VALID_NAME = re.compile(r"\w[\w.@-]{0,99}")


class StridedView(NamedTuple):
    """How a caller's array lies in a flat tensor that holds all of the memory that it spans."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """The distance between neighbours along each axis, in elements."""

    @staticmethod
    def of(array: Array) -> "StridedView":
        return StridedView(array.shape, tuple(stride // array.itemsize for stride in array.strides))

    @property
    def span(self) -> int:
        """The number of elements from the array's first to its last."""
        return 1 + sum((extent - 1) * stride for extent, stride in zip(*self, strict=True))

    def gather(self, flat: Array) -> Array:
        """Return a contiguous copy of the array's elements."""
        byte_strides = [stride * flat.itemsize for stride in self.strides]
        return as_strided(np.ascontiguousarray(flat), self.shape, byte_strides).copy()


@dataclass(frozen=True)
class TensorSpec:
    """The name, format, logical shape and device layout of one tensor."""

    name: str
    format: Format
    shape: tuple[int, ...]
    layout: Layout = Layout()  # noqa: RUF009 - a Layout is immutable
    view: StridedView | None = None
    """For a flat tensor that stands for a strided argument, where that argument's elements lie."""

    def __post_init__(self) -> None:
        if not _VALID_NAME.fullmatch(self.name):
            raise InputError(
                f"{quote(self.name)} cannot name a tensor, because the name is also a file name; "
                "use up to 100 letters, digits and underscores"
            )
        stored_elements = math.prod(self.layout.stored_shape(self.shape, self.format))
        if stored_elements > MAX_ELEMENTS:
            raise InputError(
                f"{self} has {stored_elements:,} elements; the limit is {MAX_ELEMENTS:,}"
            )

    def __str__(self) -> str:
        return f"{self.name} ({self.format} {list(self.shape)})"

    @property
    def size_bytes(self) -> int:
        """The size of the tensor on a device, including the padding of its layout."""
        return self.layout.size_bytes(self.shape, self.format)

    def packed(self, values: Array) -> Array:
        """Return the values as the bytes that a device reads, in a flat uint8 array."""
        return self.layout.packed(codec.codes_of(values, self.format), self.format)

    def unpacked(self, data: Any) -> Array:
        """Return the values that a device's bytes hold, in the logical shape."""
        return codec.decoded(self.layout.unpacked(data, self.shape, self.format), self.format)

    def check_shape(self, array: Array, label: str) -> None:
        if array.shape != self.shape:
            raise InputError(f"{label} has the shape {list(array.shape)}; expected {self}")

    def reinterpret(self, array: Array) -> Array | None:
        """Return the values of an array that has the format's own dtype or holds its raw bits.

        Return None for any other array, whose values would have to be converted.
        """
        if _format_of(array.dtype) is self.format:
            return codec.to_compute_dtype(array, self.format)
        if _holds_raw_bits(array, self.format):
            return codec.decoded(array.view(self.format.code_dtype), self.format)
        if self.format is BOOL and array.dtype in (np.uint8, np.int8):
            return array != 0  # type: ignore[no-any-return]
        return None

    def read(self, argument: Any, label: str) -> Array:
        """Return the values of a user's input, which messages call `label`.

        A float format rounds the values that it cannot represent, with a warning. An integer format
        refuses them.
        """
        # The usual case comes first, because these checks dominate the run of a small program.
        if (
            type(argument) is np.ndarray
            and argument.shape == self.shape
            and _format_of(argument.dtype) is self.format
        ):
            return codec.to_compute_dtype(argument, self.format)

        array = as_array(argument, label)
        self.check_shape(array, label)
        values = self.reinterpret(array)
        if values is not None:
            return values

        array = as_real_array(array, label)
        if self.format is BOOL:
            return array != 0  # type: ignore[no-any-return]
        if self.format.is_float:
            return _round_input(array, self.format, label)
        return cast_exactly(array, self.format, label)


class InputTensor(NamedTuple):
    """One input of a case, with its values."""

    spec: TensorSpec
    values: Array


def as_array(argument: Any, label: str) -> Array:
    """Return a user's number, list, array or CPU torch tensor as a NumPy array.

    An array of NumPy's `void` type is returned as it is, because a .npy file stores the raw bits of
    a type such as bfloat16 in that way.
    """
    is_void = isinstance(argument, np.ndarray) and argument.dtype.type is np.void
    if is_void and not argument.dtype.names:
        return argument  # type: ignore[no-any-return]
    return as_real_array(argument, label)


@lru_cache(maxsize=64)
def _format_of(dtype: np.dtype[Any]) -> Format | None:
    """Return the format that a dtype stores in this machine's byte order, if there is one."""
    if not dtype.isnative:
        return None
    name = dtype.type.__name__
    return BOOL if name == BOOL.name else FORMATS.get(name)


def _holds_raw_bits(array: Array, element: Format) -> bool:
    """Return whether the array's items are bit patterns of the format, rather than numbers."""
    if array.itemsize != element.code_dtype.itemsize:
        return False
    if array.dtype.type is np.void:
        return element.is_float or not element.is_numpy_native
    if array.dtype.kind == "u":
        return not element.is_numpy_native or (element.is_float and element.bits == 16)
    return False


def _round_input(array: Array, element: Format, label: str) -> Array:
    """Convert an input to a float format, and warn if that changes any value."""
    try:
        return cast_exactly(array, element, label)
    except InputError:
        warn(f"{label} holds values that {element} cannot represent, so they are rounded to it.")

    try:
        codes = cast_to_codes(array, element, resolve_convention(element), None)
    except InputError as error:
        # After its semicolon, the error advises an argument that only `tw.numerics.cast` takes.
        problem = str(error).partition(";")[0]
        raise InputError(f"{label}: {problem}; cast it to {element} first") from None
    return codec.decoded(codes, element)
