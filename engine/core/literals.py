"""Parsing a number, a boolean or a shape from text, in the forms that people and spreadsheets use.

Text that has two possible readings, such as `2,000`, is an error rather than a guess.

The decimal mark is the dot or comma before a number's fraction. The number parsers take a string,
`decimal_marks`, of the marks that the source may be using: ".", "," or ".,". It matters only for a
number such as `1.500`, whose own form does not show whether its separator groups thousands.
"""

import re
from decimal import Decimal, InvalidOperation

from tilewright.datasets.errors import InputError, quote

INT64_MAX = 2**63 - 1
MAX_LITERAL_CHARACTERS = 1000

_EITHER_MARK = ".,"
_SAFE_INTEGER_DIGITS = 18
"""Every number of this many digits fits in 64 bits."""
_TRUE_WORDS = ("true", "yes", "y", "t", "on", "1", "1.0")
_FALSE_WORDS = ("false", "no", "n", "f", "off", "0", "0.0")

_FULL_WIDTH_OFFSET = 0xFEE0
"""The distance from an ASCII character to the full-width form that CJK input methods type."""
_ASCII_REPLACEMENTS = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{LEFT SINGLE QUOTATION MARK}": "'",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{LEFT DOUBLE QUOTATION MARK}": '"',
        "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
        "\N{ZERO WIDTH SPACE}": "",
        "\N{BYTE ORDER MARK}": "",
        **{chr(code + _FULL_WIDTH_OFFSET): chr(code) for code in range(ord("!"), ord("~") + 1)},
    }
)

_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|[-+]?(inf|infinity|nan)")
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<separator>[., '_])\d{3}((?P=separator)\d{3})*"
    r"((?!(?P=separator))(?P<mark>[.,])\d+)?"
)
"""A number with thousands separators, such as `12 000` or `8.601,6`."""
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?P<separator>[.,])\d{3}")
"""A number such as `1,500`, whose one separator may group thousands or start a fraction."""
_DECIMAL_FRACTION = re.compile(r"[-+]?\d*(?P<mark>[.,])\d+")
_SPREADSHEET_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+1[1-9]")
"""How a spreadsheet saves an integer of twelve digits or more, having dropped the last digits."""

_BRACKETED_SHAPE = re.compile(r"(?:torch\.size\()?[\[({](?P<extents>.*?)[\])}]\)?")
_TIMES = "\N{MULTIPLICATION SIGN}"
_EXTENT_SEPARATOR = re.compile(rf"\s*[,;x{_TIMES}*]\s*|\s+")
_EXTENT = re.compile(r"[-+]?\d+(\.0{1,2})?")


class BadValue(InputError):
    """A value that cannot be parsed. The code that catches this adds where the value stands.

    If the value came from a column, `index` is its row.
    """

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def plain(text: str) -> str:
    """Trim text, and make its punctuation plain."""
    return plain_punctuation(text).strip()


def plain_punctuation(text: str) -> str:
    """Replace the dashes, quotes and spaces of word processors with ASCII ones."""
    if text.isascii():
        return text
    return re.sub(r"[^\S\t\n]", " ", text.translate(_ASCII_REPLACEMENTS))


def _normalise(text: str) -> str:
    """Return a literal as plain lower-case text, after checking its length."""
    if len(text) > MAX_LITERAL_CHARACTERS:
        raise BadValue(f"{quote(text)} is over the limit of {MAX_LITERAL_CHARACTERS:,} characters")
    return plain(text).lower()


def parse_decimal(text: str, decimal_marks: str = ".") -> Decimal:
    """Parse a number exactly."""
    return _sole_reading(text, _possible_readings(text, decimal_marks), "a number")


def parse_real(text: str, decimal_marks: str = ".") -> float:
    return float(parse_decimal(text, decimal_marks))


def parse_integer(text: str, decimal_marks: str = ".") -> int:
    """Parse a whole number that fits in 64 bits. `1e3`, `1000.0`, `1 000` and `1,024` all count."""
    if text.isascii() and text.isdigit() and len(text) <= _SAFE_INTEGER_DIGITS:
        return int(text)

    whole_readings = [
        number
        for number in _possible_readings(text, decimal_marks)
        if number.is_finite() and number == number.to_integral_value()
    ]
    number = _sole_reading(text, whole_readings, "a whole number")
    if number.copy_abs() > INT64_MAX:
        raise BadValue(f"{quote(text)} is past the 64-bit limit of {INT64_MAX}")
    if _SPREADSHEET_ROUNDED.fullmatch(text.strip()):
        raise BadValue(f"{quote(text)} looks rounded by a spreadsheet: write all of its digits")
    return int(number)


def _possible_readings(text: str, decimal_marks: str) -> list[Decimal]:
    """Return the numbers that the text may mean: none, one, or two if it is ambiguous."""
    text = _normalise(text)
    ambiguous = _AMBIGUOUS_NUMBER.fullmatch(text)
    if not ambiguous:
        number = _read_with_mark(text, ".")
        if number is None:
            number = _read_with_mark(text, ",")
        return [] if number is None else [number]

    # A dot is only the default mark, so it does not prove that a comma groups thousands.
    if ambiguous["separator"] == "," and decimal_marks != ",":
        decimal_marks = _EITHER_MARK
    readings = [_read_with_mark(text, mark) for mark in decimal_marks]
    return [number for number in readings if number is not None]


def _read_with_mark(text: str, mark: str) -> Decimal | None:
    """Read a number whose decimal mark is `mark`. Any other separator must group thousands."""
    other_mark = "," if mark == "." else "."
    grouped = _GROUPED_NUMBER.fullmatch(text)
    if grouped and grouped["separator"] != mark and grouped["mark"] != other_mark:
        text = text.replace(grouped["separator"], "")
    elif other_mark in text:
        return None

    text = text.replace(mark, ".")
    try:
        return Decimal(text) if _PLAIN_NUMBER.fullmatch(text) else None
    except InvalidOperation:
        return None


def _sole_reading(text: str, readings: list[Decimal], expected: str) -> Decimal:
    """Return the only reading, or raise an error that shows how to write each of two."""
    if not readings:
        raise BadValue(f"{quote(text)} is not {expected}")
    if len(readings) > 1:
        low, high = (f"{number.normalize():f}" for number in sorted(readings))
        if len(low.partition(".")[2]) == 3:
            low += "0"  # With exactly three decimals, the suggestion would be ambiguous too.
        raise BadValue(f"{quote(text)} is ambiguous: write {high} or {low}")
    return readings[0]


def infer_decimal_marks(texts: list[str], dot_is_decimal: bool) -> str:
    """Return the decimal marks that a column may use, judging by its unambiguous fractions.

    If it has none, `dot_is_decimal` says whether the file's format implies a dot.
    """
    marks = set()
    for text in texts:
        fraction = _DECIMAL_FRACTION.fullmatch(text)
        if fraction and not _AMBIGUOUS_NUMBER.fullmatch(text):
            marks.add(fraction["mark"])
    if len(marks) == 1:
        return marks.pop()
    return "." if dot_is_decimal and not marks else _EITHER_MARK


def parse_boolean(text: str) -> bool:
    """Parse `true`, `yes`, `on`, `1` or one of their opposites, in any letter case."""
    word = _normalise(text)
    if word in _TRUE_WORDS:
        return True
    if word in _FALSE_WORDS:
        return False
    raise BadValue(f"{quote(text)} is not true or false")


def parse_shape(text: str) -> list[int]:
    """Parse `[4,1,8]`, `(4, 1, 8)`, `4x1x8` or `[4 1 8]`. A bare number is a shape of rank 1."""
    normalised = _normalise(text)
    body = normalised
    if bracketed := _BRACKETED_SHAPE.fullmatch(normalised):
        body = bracketed["extents"].strip().removesuffix(",").strip()
        if not body:
            return []

    extents = _EXTENT_SEPARATOR.split(body)
    if not all(_EXTENT.fullmatch(extent) for extent in extents):
        raise BadValue(f"{quote(text)} is not a shape such as [4,1,8] or 4x1x8")
    # Without brackets, `64,200` could be one extent or two.
    if _GROUPED_NUMBER.fullmatch(normalised) or _may_group_thousands(body, extents):
        raise BadValue(
            f"{quote(text)} is ambiguous: write a shape in brackets, with no thousands separator"
        )
    return [parse_integer(extent) for extent in extents]


def _may_group_thousands(body: str, extents: list[str]) -> bool:
    """Return whether a separator in a shape may lie within an extent: `4 x 1,128` or `[1,024]`."""
    if any(re.fullmatch(r"0\d\d", extent) for extent in extents):
        return True
    has_group_of_three = re.search(r"\d[, ]\d{3}(?!\d)", body)
    has_other_separator = re.search(rf"\d\s*[x{_TIMES}*;]", body)
    return bool(has_group_of_three and has_other_separator)
