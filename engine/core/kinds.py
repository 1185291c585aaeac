"""The kinds of value that a model's inputs, parameters and outputs can have.

A kind parses one value from text, and converts a user's column, whatever its type, into the one
Arrow type of that kind. A blank cell becomes a null.
"""

import math
import re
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
    dictionary_encode,
    is_list,
    is_text,
    labelled,
    take,
    to_numpy,
    trim_lists,
)
from tilewright.datasets.errors import unknown
from tilewright.datasets.text import canonical_name

_MAX_EXACT_FLOAT = 2**53
"""Beyond this magnitude, a float64 cannot hold every integer."""
_MAX_CHOICE_LABELS = 127
"""The position of a label is stored as an int8."""


class Kind(ABC):
    """A kind of value, such as an integer or a shape."""

    name: str
    """The name that users see."""
    arrow_type: pa.DataType

    @abstractmethod
    def parse(self, text: str, decimal_marks: str = ".") -> Any:
        """Parse one value, or raise `BadValue`. The `literals` module explains `decimal_marks`."""

    def from_values(self, values: Sequence[Any]) -> pa.Array:
        """Build an array from values that `parse` returned, with None for a null."""
        return pa.array(values, self.arrow_type)

    def from_code(self, code: Any) -> Any:
        """Return the value that users see for the number that a formula sees."""
        return code

    def read(self, array: pa.Array, dot_is_decimal: bool = True) -> pa.Array:
        """Convert a column to this kind, or raise `BadValue` with the index of its first bad row.

        `dot_is_decimal` is false if the column comes from a file where `2.000` may be two thousand.
        """
        try:
            result = self._cast(array, dot_is_decimal)
        except pa.ArrowInvalid:
            result = None
        return self._parse_distinct_values(array, dot_is_decimal) if result is None else result

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        """Convert a column of the usual form quickly.

        If this returns None or raises `ArrowInvalid`, the values are parsed one by one instead.
        """
        return None

    def _parse_distinct_values(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array:
        """Parse each distinct value from its text, so that every source obeys the same rules."""
        if not pa.types.is_dictionary(array.type):
            if not is_text(array.type):
                array = pa.array([_to_text(value) for value in array.to_pylist()], pa.string())
            array = dictionary_encode(array)
        texts = [(_to_text(value) or "").strip() for value in array.dictionary.to_pylist()]
        decimal_marks = literals.infer_decimal_marks(texts, dot_is_decimal)

        values = []
        error_by_code = {}
        for code, text in enumerate(texts):
            try:
                values.append(self.parse(text, decimal_marks) if text else None)
            except BadValue as error:
                values.append(None)
                error_by_code[code] = str(error)

        if error_by_code:
            # A dictionary may hold values that no row uses, and those are not errors.
            codes = to_numpy(array.indices.cast(pa.int64()), blank=-1)
            bad_rows = np.flatnonzero(np.isin(codes, list(error_by_code)))
            if len(bad_rows):
                row = int(bad_rows[0])
                raise BadValue(error_by_code[codes[row]], row)
        return take(self.from_values(values), array.indices)


def _to_text(value: object) -> str | None:
    """Return a typed value as the text that a user would have typed, or None for a blank."""
    if value is None:
        return None
    if isinstance(value, list):
        items = [_to_text(item) or "null" for item in value]
        return f"[{', '.join(items)}]"
    if isinstance(value, float):
        if math.isnan(value):  # This is how pandas marks a blank.
            return None
        if value.is_integer():
            if abs(value) > _MAX_EXACT_FLOAT:
                # The remark makes the text fail to parse, and explains why in the error message.
                return f"{value!r} (inexact as a float)"
            return str(int(value))
    return str(value)


def _is_number(arrow_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type))


class _SingletonKind(Kind):
    """A kind that has one instance, which code compares by identity."""

    def __reduce__(self) -> str:
        """Pickle the instance by its name in this module."""
        return type(self).__name__.upper()


class Integer(_SingletonKind):
    """A whole number whose magnitude is at most `INT64_MAX`."""

    name = "integer"
    arrow_type = pa.int64()

    def parse(self, text: str, decimal_marks: str = ".") -> int:
        return literals.parse_integer(text, decimal_marks)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        if is_text(array.type):
            array = array.cast(pa.large_string())
            if not pc.all(pc.ascii_is_decimal(array)).as_py():
                return None  # Arrow would read 0x10 as 16, and let a long hexadecimal number wrap.
        elif not _is_number(array.type):
            return None

        result = array if array.type == pa.int64() else array.cast(pa.int64())
        values = to_numpy(result)
        lowest = int(values.min(initial=0))
        if pa.types.is_floating(array.type):
            is_in_range = max(-lowest, int(values.max(initial=0))) <= _MAX_EXACT_FLOAT
        else:
            is_in_range = lowest >= -literals.INT64_MAX
        return result if is_in_range else None


class Real(_SingletonKind):
    """A 64-bit floating-point number."""

    name = "float"
    arrow_type = pa.float64()

    def parse(self, text: str, decimal_marks: str = ".") -> float:
        return literals.parse_real(text, decimal_marks)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        if _is_number(array.type) or (is_text(array.type) and dot_is_decimal):
            return array.cast(pa.float64(), safe=False)
        return None


class Measurement(Real):
    """A measured number, where a tuner's mark for a failed run reads as a blank.

    Triton and Optuna record a failure as infinity, and Kernel Tuner as the name of its error.
    """

    _FAILURE = re.compile(
        r"\w*(failed|invalid|error)config(\(\))?|fail(ed|ure)?|error|time ?out|oom"
        r"|#?n/?a|none|null|-+",
        re.IGNORECASE,
    )

    def parse(self, text: str, decimal_marks: str = ".") -> float:
        return math.nan if self._FAILURE.fullmatch(text) else super().parse(text, decimal_marks)

    def read(self, array: pa.Array, dot_is_decimal: bool = True) -> pa.Array:
        numbers = super().read(array, dot_is_decimal)
        return pc.if_else(pc.is_finite(numbers), numbers, None)


class Boolean(_SingletonKind):
    """A value that is true or false."""

    name = "boolean"
    arrow_type = pa.bool_()

    def parse(self, text: str, decimal_marks: str = ".") -> bool:
        return literals.parse_boolean(text)

    def from_code(self, code: Any) -> bool:
        return bool(code)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        return array if array.type == pa.bool_() else None


class Shape(_SingletonKind):
    """The shape of a tensor: a list of integer extents."""

    name = "shape"
    arrow_type = SHAPE_TYPE

    _EXTENT = r"(?:0|[1-9]\d{0,17})"
    _USUAL_FORMS = rf"^(?:\[{_EXTENT}(?:, ?{_EXTENT})*\]|{_EXTENT}(?:x{_EXTENT})*)$"
    """`[4,1,8]`, `[4, 1, 8]` and `4x1x8`, which Arrow's string functions can split."""

    def parse(self, text: str, decimal_marks: str = ".") -> list[int]:
        return literals.parse_shape(text)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        if is_text(array.type):
            text = array.cast(pa.large_string())
            if not pc.all(pc.match_substring_regex(text, self._USUAL_FORMS)).as_py():
                return None
            text = pc.ascii_trim(text, "[]")
            text = pc.replace_substring(text, "x", ",")
            text = pc.replace_substring(text, " ", "")
            return pc.split_pattern(text, ",").cast(SHAPE_TYPE)

        if is_list(array.type) and pa.types.is_integer(array.type.value_type):
            result = array if array.type == SHAPE_TYPE else trim_lists(array).cast(SHAPE_TYPE)
            return None if result.values.null_count else result
        return None


INTEGER = Integer()
REAL = Real()
MEASUREMENT = Measurement()
BOOLEAN = Boolean()
SHAPE = Shape()


class Choice(Kind):
    """One of a fixed list of labels. A formula sees the label's position in the list.

    Users may type a label in any letter case, and with spaces or hyphens for its underscores.

    Args:
        labels: The labels, as results spell them.

    Raises:
        ValueError: There are no labels, or more than 127.
    """

    name = "label"
    arrow_type = pa.dictionary(pa.int8(), pa.string())

    def __init__(self, labels: Sequence[str]) -> None:
        if not 1 <= len(labels) <= _MAX_CHOICE_LABELS:
            raise ValueError(
                f"a choice must have 1 to {_MAX_CHOICE_LABELS} labels, not {len(labels)}"
            )
        self.labels = tuple(labels)

    def parse(self, text: str, decimal_marks: str = ".") -> str:
        for label in self.labels:
            if canonical_name(label) == canonical_name(text):
                return label
        raise BadValue(unknown("value", text, self.labels))

    def from_code(self, code: Any) -> str:
        return self.labels[int(code)]

    @cached_property
    def dictionary(self) -> pa.Array:
        """The labels as the Arrow dictionary that all columns of this kind share."""
        return pa.array(self.labels, pa.string())

    def from_values(self, values: Sequence[str | None]) -> pa.Array:
        codes = [None if value is None else self.labels.index(value) for value in values]
        return labelled(pa.array(codes, pa.int8()), self.dictionary)

    def _cast(self, array: pa.Array, dot_is_decimal: bool) -> pa.Array | None:
        is_converted = array.type == self.arrow_type and array.dictionary.equals(self.dictionary)
        return array if is_converted else None


class ElementType(Choice):
    """A dtype, which users may type in any usual spelling.

    Args:
        short: Whether results use the short spelling, such as `BF16`, instead of `bfloat16`.
    """

    name = "dtype"

    def __init__(self, short: bool = False) -> None:
        super().__init__([dtype.short if short else dtype.name for dtype in DTYPES])

    def parse(self, text: str, decimal_marks: str = ".") -> str:
        return self.labels[DTYPES.index(parse_dtype(text))]


class Text(Kind):
    """A label that is not known in advance.

    `check` is called on each label. It returns the spelling to keep, or raises `BadValue`.
    """

    name = "text"
    arrow_type = pa.dictionary(pa.int32(), pa.string())

    def __init__(self, check: Callable[[str], str] = str) -> None:
        self._check = check

    def parse(self, text: str, decimal_marks: str = ".") -> str:
        return self._check(text)

    def from_values(self, values: Sequence[str | None]) -> pa.Array:
        return pa.array(values, pa.string()).dictionary_encode()


def require_values(array: pa.Array) -> None:
    """Raise `BadValue` with the index of the first null, if the array has one."""
    if array.null_count:
        first_null = int(np.argmax(to_numpy(array.is_null())))
        raise BadValue("a value is required", first_null)
