"""The type of a CSV column that only passes through, judged on all of its values."""

import pyarrow as pa
import pyarrow.compute as pc

# No leading zeros and no more digits than the type holds: `007` and a long id are text.
_INTEGER = r"-?(0|[1-9]\d{0,18})"
_FLOAT = r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?|-?[1-9]\d*\.\d+"
_COMMA_FLOAT = _FLOAT.replace(r"\.", ",")
_THOUSANDS = r"-?\d+|-?[1-9]\d{0,2},\d{3}"
_TYPES = {
    _INTEGER: pa.int64(),
    _FLOAT: pa.float64(),
    _THOUSANDS: pa.string(),  # `1,024` has two readings, until another value rules this one out
    _COMMA_FLOAT: pa.float64(),
    r"(?i:true|false)": pa.bool_(),
}


class TypeGuess:
    """The first of integer, float and boolean that fits every value seen, else text."""

    def __init__(self, text: bool, decimal_comma: bool) -> None:
        patterns = [pattern for pattern in _TYPES if decimal_comma or pattern != _COMMA_FLOAT]
        self._patterns = [] if text else patterns
        self.has_values = False

    def observe(self, column: pa.Array) -> None:
        if column.null_count < len(column):
            self.has_values = True
            if self._patterns:
                values = column.unique().drop_null()
                self._patterns = [pattern for pattern in self._patterns if _fits(values, pattern)]

    @property
    def type(self) -> pa.DataType:
        return _TYPES[self._patterns[0]] if self._patterns and self.has_values else pa.string()

    def convert(self, column: pa.Array) -> pa.Array:
        if self._patterns[:1] == [_COMMA_FLOAT]:
            column = pc.replace_substring(column, ",", ".")
        return column.cast(self.type)


def _fits(values: pa.Array, pattern: str) -> bool:
    if not pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py():
        return False
    try:
        if pattern == _INTEGER:
            values.cast(pa.int64())
    except pa.ArrowInvalid:  # nineteen digits may or may not fit
        return False
    return True
