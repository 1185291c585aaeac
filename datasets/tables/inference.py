"""The type of a CSV column that only passes through, judged on all of its values."""

import pyarrow as pa
import pyarrow.compute as pc

# No leading zeros and no more digits than the type holds: `007` and a long id are text.
_WHOLE = r"-?(0|[1-9]\d{0,14})"
_PATTERNS = {
    r"-?(0|[1-9]\d{0,18})": pa.int64(),
    rf"{_WHOLE}(\.\d+)?([eE][-+]?\d{{1,2}})?|-?[1-9]\d*\.\d+": pa.float64(),
    r"(?i:true|false)": pa.bool_(),
}


class TypeGuess:
    """The first of integer, float and boolean that fits every value seen, else text."""

    def __init__(self, text: bool) -> None:
        self._patterns = [] if text else list(_PATTERNS)
        self.has_values = False

    def observe(self, column: pa.Array) -> None:
        if column.null_count < len(column):
            self.has_values = True
            if self._patterns:
                values = column.unique().drop_null()
                self._patterns = [pattern for pattern in self._patterns if _fits(values, pattern)]

    @property
    def type(self) -> pa.DataType:
        return _PATTERNS[self._patterns[0]] if self._patterns and self.has_values else pa.string()

    def convert(self, column: pa.Array) -> pa.Array:
        return column.cast(self.type)


def _fits(values: pa.Array, pattern: str) -> bool:
    if not pc.all(pc.match_substring_regex(values, f"^(?:{pattern})$")).as_py():
        return False
    try:
        values.cast(_PATTERNS[pattern])
    except pa.ArrowInvalid:
        return False
    return True
