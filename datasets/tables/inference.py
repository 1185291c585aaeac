"""Inferring the type of a CSV column from all of its values.

This is for the columns that no model reads. One that only passes through to the result gets a type
only if its values would be written back as the same text, so `3.10` and `TRUE` stay text.
"""

import pyarrow as pa
import pyarrow.compute as pc

from tilewright.datasets.csv_file import csv_cells

# A number has no leading zero and no more digits than its type holds, so that `007` and a long
# identifier stay text.
_INTEGER = r"-?(0|[1-9]\d{0,18})"
_FLOAT = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?|-?[1-9]\d*\.\d+"
_DECIMAL_COMMA_FLOAT = _FLOAT.replace(r"\.", ",")
_AMBIGUOUS_COMMA = r"-?\d+|-?[1-9]\d{0,2},\d{3}"
"""`1,024` has two readings, so it stays text unless another value shows a decimal comma."""
_BOOLEAN = r"(?i:true|false)"

_TYPE_BY_PATTERN = {
    _INTEGER: pa.int64(),
    _FLOAT: pa.float64(),
    _AMBIGUOUS_COMMA: pa.string(),
    _DECIMAL_COMMA_FLOAT: pa.float64(),
    _BOOLEAN: pa.bool_(),
}
"""The first pattern that matches every value gives the column its type."""


class ColumnTypeInference:
    """The types that one column could still have, given the values seen so far."""

    def __init__(self, keep_as_text: bool, keep_spelling: bool, allow_decimal_comma: bool) -> None:
        """`keep_spelling` allows only a type whose values are written as they were read."""
        self._keep_spelling = keep_spelling
        self._patterns = list(_TYPE_BY_PATTERN)
        if keep_as_text:
            self._patterns.clear()
        elif keep_spelling or not allow_decimal_comma:
            self._patterns.remove(_DECIMAL_COMMA_FLOAT)
        self.has_values = False

    def observe(self, column: pa.Array) -> None:
        """Rule out the types that do not fit these values."""
        if column.null_count == len(column):
            return
        self.has_values = True
        if self._patterns:
            values = column.unique().drop_null()
            self._patterns = [each for each in self._patterns if self._all_fit(values, each)]

    def _all_fit(self, values: pa.Array, pattern: str) -> bool:
        if not pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py():
            return False
        if pattern in (_AMBIGUOUS_COMMA, _DECIMAL_COMMA_FLOAT):
            return True
        try:
            typed = values.cast(_TYPE_BY_PATTERN[pattern])
        except pa.ArrowInvalid:  # Not every number of nineteen digits fits in 64 bits.
            return False
        return not self._keep_spelling or bool(csv_cells(typed).equals(values))

    @property
    def type(self) -> pa.DataType:
        """The first of integer, float and boolean that fits every value, or else text."""
        if self._patterns and self.has_values:
            return _TYPE_BY_PATTERN[self._patterns[0]]
        return pa.string()

    def convert(self, column: pa.Array) -> pa.Array:
        """Convert a column of text to the inferred type."""
        if self._patterns and self._patterns[0] == _DECIMAL_COMMA_FLOAT:
            column = pc.replace_substring(column, ",", ".")
        return column.cast(self.type)
