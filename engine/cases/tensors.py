"""A tensor of a case, and reading a user's array as one."""

import math
import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.ir.ops import MAX_ELEMENTS
from tilewright.numerics import codec
from tilewright.numerics.casting import cast_to_codes, exactly, numbers
from tilewright.numerics.conventions import convention
from tilewright.numerics.formats import BOOL, FORMATS, Format
from tilewright.numerics.layouts import Layout

_NAME = re.compile(r"\w[\w.@-]{0,99}")


@lru_cache(maxsize=64)
def _format_of(dtype: np.dtype[Any]) -> Format | None:
    return {BOOL.name: BOOL, **FORMATS}.get(dtype.type.__name__) if dtype.isnative else None


@dataclass(frozen=True)
class TensorSpec:
    """Its values are held in the format's carrier type."""

    name: str
    format: Format
    shape: tuple[int, ...]
    layout: Layout = Layout()  # noqa: RUF009 - a tuple

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError(f"{quote(self.name)} cannot name a tensor, since it names a file too")
        padded = math.prod(self.layout.stored_shape(self.shape, self.format))
        if padded > MAX_ELEMENTS:
            raise InputError(f"{self} has {padded:,} elements; the limit is {MAX_ELEMENTS:,}")

    def __str__(self) -> str:
        return f"{self.name} ({self.format} {list(self.shape)})"

    @property
    def size_bytes(self) -> int:
        return self.layout.size_bytes(self.shape, self.format)

    def _is_own(self, array: Array) -> bool:
        """Whether it has this format's very type. Not every format has one."""
        return _format_of(array.dtype) is self.format

    def packed(self, values: Array) -> Array:
        return self.layout.packed(codec.codes_of(values, self.format), self.format)

    def unpacked(self, data: Any) -> Array:
        return codec.decoded(self.layout.unpacked(data, self.shape, self.format), self.format)

    def as_stored(self, array: Array) -> Array | None:
        """The values of an array of this very type, or of its raw bits; else None."""
        element = self.format
        if self._is_own(array):
            return codec.carried(array, element)
        is_narrow = not element.is_numpys
        is_raw = array.dtype.type is np.void or (
            array.dtype.kind == "u" and (is_narrow or element.bits == 16)
        )
        if (
            is_raw
            and (element.is_float or is_narrow)
            and array.itemsize == element.code_dtype.itemsize
        ):
            return codec.decoded(array.view(element.code_dtype), element)
        return array != 0 if element is BOOL and array.dtype in (np.uint8, np.int8) else None

    def read(self, given: Any, label: str) -> Array:
        """An input. Floats that the format does not hold are rounded to it, with a notice."""
        if type(given) is np.ndarray and given.shape == self.shape and self._is_own(given):
            return codec.carried(given, self.format)
        array = as_array(given, label)
        self.check_shape(array, label)
        if (values := self.as_stored(array)) is not None:
            return values
        array, element = numbers(array, label), self.format
        if not element.is_float:
            return array != 0 if element is BOOL else exactly(array, element, label)
        try:
            return exactly(array, element, label)
        except InputError:
            warn(f"{label} holds values that {element} does not, so they are rounded to it.")
        try:
            return codec.decoded(cast_to_codes(array, element, convention(element), None), element)
        except InputError as error:
            raise InputError(f"{label}: {str(error).partition(';')[0]}; cast it first") from None

    def check_shape(self, array: Array, label: str) -> None:
        if array.shape != self.shape:
            raise InputError(f"{label} has the shape {list(array.shape)}; expected {self}")


class InputTensor(NamedTuple):
    spec: TensorSpec
    values: Array


def as_array(given: Any, label: str) -> Array:
    """A NumPy array, of a CPU torch tensor too. Raw bytes from a file stay as they are."""
    if type(given).__module__.partition(".")[0] == "torch":
        return from_torch(given, label)
    is_raw = isinstance(given, np.ndarray) and given.dtype.type is np.void and not given.dtype.names
    return given if is_raw else numbers(given, label)


def from_torch(tensor: Any, label: str) -> Array:
    """A view of the tensor's own memory."""
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise InputError(f"{label} is on {tensor.device}; pass {label}.cpu()")
    element, plain = FORMATS.get(str(tensor.dtype).removeprefix("torch.")), tensor.detach()
    if element is None or element.is_numpys:
        return np.asarray(plain.numpy())
    codes = plain.view(torch.int16 if element.bits == 16 else torch.uint8)
    return np.asarray(codes.numpy().view(element.dtype))


def widened(values: Array, element: Format) -> Array:
    """For a file: a type that NumPy lacks is float32."""
    return codec.typed(values, element) if element.is_numpys else values
