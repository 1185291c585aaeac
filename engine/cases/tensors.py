"""The description of a case's tensors, and the conversion of users' arrays to them.

A tensor's values are held in the compute dtype of its format: the NumPy type that arithmetic on the
format uses, such as float32 for bfloat16.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.datasets.arrays import Array, is_transposed
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.npy import StoredArray
from tilewright.ir.ops import MAX_ELEMENTS
from tilewright.numerics import codec
from tilewright.numerics.casting import as_real_array, cast_exactly, cast_to_codes
from tilewright.numerics.conventions import resolve_convention
from tilewright.numerics.formats import BOOL, FORMATS, Format
from tilewright.numerics.layouts import Layout

MAX_STREAMED_ELEMENTS = 1 << 34
MAX_STREAMED_MATRICES = 1 << 14

MatrixLoader = Callable[[int], Mapping[str, Array]]
"""A picklable function from an index of the first axis to some tensors' values there, by name."""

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
    is_streamed: bool = False
    """Whether the tensor is handled one index of its first axis at a time, and never held whole."""

    def __post_init__(self) -> None:
        if not _VALID_NAME.fullmatch(self.name):
            raise InputError(
                f"{quote(self.name)} cannot name a tensor, because the name is also a file name; "
                "use up to 100 letters, digits and underscores"
            )
        stored_shape = self.layout.stored_shape(self.shape, self.format)
        if not self.is_streamed:
            self._check_limit(math.prod(stored_shape), "elements", MAX_ELEMENTS)
            return
        count, *matrix_shape = stored_shape
        self._check_limit(math.prod(matrix_shape), "elements in each matrix", MAX_ELEMENTS)
        self._check_limit(math.prod(stored_shape), "elements", MAX_STREAMED_ELEMENTS)
        self._check_limit(count, "matrices", MAX_STREAMED_MATRICES)

    def _check_limit(self, count: int, what: str, limit: int) -> None:
        if count > limit:
            raise InputError(f"{self} has {count:,} {what}; the limit is {limit:,}")

    def __str__(self) -> str:
        return f"{self.name} ({self.format} {list(self.shape)})"

    @property
    def size_bytes(self) -> int:
        """The size of the tensor on a device, including the padding of its layout."""
        return self.layout.size_bytes(self.shape, self.format)

    @property
    def matrix_spec(self) -> "TensorSpec":
        """What lies at one index of a streamed tensor's first axis."""
        return replace(self, shape=self.shape[1:], is_streamed=False)

    def packed(self, values: Array) -> Array:
        """Return the values as the bytes that a device reads, in a flat uint8 array."""
        if is_transposed(values):  # Codes are narrower than values, and so quicker to reorder.
            codes = codec.codes_of(values.swapaxes(-1, -2), self.format).swapaxes(-1, -2)
        else:
            codes = codec.codes_of(values, self.format)
        return self.layout.packed(codes, self.format)

    def unpacked(self, data: Any) -> Array:
        """Return the values that a device's bytes hold, in the logical shape."""
        return codec.decoded(self.layout.unpacked(data, self.shape, self.format), self.format)

    def check_shape(self, array: Array | StoredArray, label: str) -> None:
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

    def user_array(self) -> Array:
        """Return the values in the NumPy or ml_dtypes type of their format."""
        return codec.to_user_dtype(self.values, self.spec.format)


class StreamedTensor(NamedTuple):
    """An input that is too large to hold, and is made or read again whenever it is needed.

    The streamed tensors of one golden share their loader, since they are computed together.
    """

    spec: TensorSpec
    load: MatrixLoader

    @property
    def values(self) -> Array:
        """The whole tensor, in the compute dtype."""
        return codec.to_compute_dtype(self.user_array(), self.spec.format)

    def user_array(self) -> Array:
        """Return the whole tensor, in the NumPy or ml_dtypes type of its format."""
        spec = self.spec
        whole = np.empty(spec.shape, spec.format.dtype)
        for index in range(len(whole)):
            whole[index] = codec.to_user_dtype(self.load(index)[spec.name], spec.format)
        return whole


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
