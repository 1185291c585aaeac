"""The kinds of value that a column can hold, and how a user's column becomes one.

Whatever comes in, a kind gives back its one Arrow type, with null for a blank.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilewright.core import literals
from tilewright.core.dtypes import DTYPES, parse_dtype
from tilewright.core.literals import BadValue
from tilewright.datasets.arrays import (
    SHAPE_TYPE,
    dictionary_encoded,
    is_list,
    is_text,
    labelled,
    take,
    to_numpy,
    trimmed,
)
from tilewright.datasets.errors import unknown
from tilewright.datasets.text import canonical_name


class Kind(ABC):
    name: str
    arrow_type: pa.DataType

    @abstractmethod
    def parse(self, text: str, marks: str = ".") -> Any:
        """One value from its text, or BadValue."""

    def from_values(self, values: Sequence[Any]) -> pa.Array:
        """An array of values that `parse` returned."""
        return pa.array(values, self.arrow_type)

    def from_code(self, code: Any) -> Any:
        """A value as users see it, from the number that a formula has for it."""
        return code

    def read(self, array: pa.Array, dot_is_decimal: bool = True) -> pa.Array:
        """The array as this kind. BadValue has the index of a row that cannot be read."""
        try:
            result = self._cast(array, dot_is_decimal)
        except (pa.ArrowInvalid, BadValue):
            result = None
        return self._parse_each(array, dot_is_decimal) if result is None else result

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        """The quick way for usual columns. None or an error sends a column the slow way."""
        return None

    def _parse_each(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array:
        """Parse the text of each distinct value, so that every source obeys the same rules."""
        if not pa.types.is_dictionary(array.type):
            if not is_text(array.type):
                array = pa.array([_as_text(value) for value in array.to_pylist()], pa.string())
            array = dictionary_encoded(array)
        texts = [(_as_text(value) or "").strip() for value in array.dictionary.to_pylist()]
        marks = literals.decimal_marks(texts, dot_is_decimal)
        values, errors = [], {}
        for code, text in enumerate(texts):
            try:
                values.append(self.parse(text, marks) if text else None)
            except BadValue as error:
                values.append(None)
                errors[code] = str(error)
        if errors:  # a dictionary may hold values that no row uses
            codes = to_numpy(array.indices.cast(pa.int64()), blank=-1)
            for index in np.flatnonzero(np.isin(codes, list(errors)))[:1]:
                raise BadValue(errors[codes[index]], int(index))
        return take(self.from_values(values), array.indices)


def _as_text(value: object) -> str | None:
    """NaN is how pandas leaves a cell blank."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) <= 2**53 else f"{value!r} (inexact as a float)"
    if isinstance(value, list):
        return f"[{', '.join(_as_text(item) or 'null' for item in value)}]"
    return str(value)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


class _Singleton(Kind):
    """A kind that has one instance, which code compares by identity."""

    def __reduce__(self) -> str:
        """Pickle the instance by its name in this module."""
        return type(self).__name__.upper()


class Integer(_Singleton):
    name = "integer"
    arrow_type = pa.int64()

    def parse(self, text: str, marks: str = ".") -> int:
        return literals.parse_integer(text, marks)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        if is_text(array.type):
            array = array.cast(pa.large_string())
            if not pc.all(pc.ascii_is_decimal(array)).as_py():
                return None  # Arrow would read 0x10 as 16, and wrap a long one
        elif not _is_number(array.type):
            return None
        result = array if array.type == pa.int64() else array.cast(pa.int64())
        limit = 2**53 if pa.types.is_floating(array.type) else literals.INT64_MAX
        values = to_numpy(result)
        if values.min(initial=0) < -limit or (limit == 2**53 and values.max(initial=0) > limit):
            return None
        return result


class Real(_Singleton):
    name = "float"
    arrow_type = pa.float64()

    def parse(self, text: str, marks: str = ".") -> float:
        return literals.parse_real(text, marks)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        if _is_number(array.type) or (is_text(array.type) and dot_is_decimal):
            return array.cast(pa.float64(), safe=False)
        return None


class Boolean(_Singleton):
    name = "boolean"
    arrow_type = pa.bool_()

    def parse(self, text: str, marks: str = ".") -> bool:
        return literals.parse_boolean(text)

    def from_code(self, code: Any) -> bool:
        return bool(code)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        return array if array.type == pa.bool_() else None


class Shape(_Singleton):
    name = "shape"
    arrow_type = SHAPE_TYPE
    _EXTENT = r"(?:0|[1-9]\d{0,17})"
    _USUAL = rf"^(?:\[{_EXTENT}(?:, ?{_EXTENT})*\]|{_EXTENT}(?:x{_EXTENT})*)$"

    def parse(self, text: str, marks: str = ".") -> list[int]:
        return literals.parse_shape(text)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        if is_text(array.type):
            array = array.cast(pa.large_string())
            if not pc.all(pc.match_substring_regex(array, self._USUAL)).as_py():
                return None
            bare = pc.replace_substring(pc.ascii_trim(array, "[]"), "x", ",")
            return pc.split_pattern(pc.replace_substring(bare, " ", ""), ",").cast(SHAPE_TYPE)
        if is_list(array.type) and pa.types.is_integer(array.type.value_type):
            result = array if array.type == SHAPE_TYPE else trimmed(array).cast(SHAPE_TYPE)
            return None if result.values.null_count else result
        return None


class Choice(Kind):
    """One of a few labels. A formula sees the label's position."""

    name = "label"
    arrow_type = pa.dictionary(pa.int8(), pa.string())

    def __init__(self, labels: Sequence[str]) -> None:
        if not 0 < len(labels) <= 127:
            raise ValueError(f"a choice has 1 to 127 labels, not {len(labels)}")
        self.labels = tuple(labels)

    def parse(self, text: str, marks: str = ".") -> str:
        for label in self.labels:
            if canonical_name(label) == canonical_name(text):
                return label
        raise BadValue(unknown("value", text, self.labels))

    def from_code(self, code: Any) -> str:
        return self.labels[int(code)]

    @cached_property
    def dictionary(self) -> pa.Array:
        return pa.array(self.labels, pa.string())

    def from_values(self, values: Sequence[str | None]) -> pa.Array:
        codes = [None if value is None else self.labels.index(value) for value in values]
        return labelled(pa.array(codes, pa.int8()), self.dictionary)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        ours = array.type == self.arrow_type and array.dictionary.equals(self.dictionary)
        return array if ours else None


class ElementType(Choice):
    """A dtype in any usual spelling. Results spell it `bfloat16`, or `BF16` if `short`."""

    name = "dtype"

    def __init__(self, short: bool = False) -> None:
        super().__init__([dtype.short if short else dtype.name for dtype in DTYPES])

    def parse(self, text: str, marks: str = ".") -> str:
        return self.labels[DTYPES.index(parse_dtype(text))]


class Text(Kind):
    """Labels that are not known in advance. `check` may correct one, or refuse it."""

    name = "text"
    arrow_type = pa.dictionary(pa.int32(), pa.string())

    def __init__(self, check: Callable[[str], str] = str) -> None:
        self._check = check

    def parse(self, text: str, marks: str = ".") -> str:
        return self._check(text)

    def from_values(self, values: Sequence[str | None]) -> pa.Array:
        return pa.array(values, pa.string()).dictionary_encode()


INTEGER, REAL, BOOLEAN, SHAPE = Integer(), Real(), Boolean(), Shape()


def require_values(array: pa.Array) -> None:
    if array.null_count:
        raise BadValue("a value is required", int(np.argmax(to_numpy(array.is_null()))))
