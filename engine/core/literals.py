"""One value from its text. Where the text has two readings, that is an error and not a guess."""

import re
from decimal import Decimal, InvalidOperation

from tilewright.datasets.errors import InputError, quote

INT64_MAX = 2**63 - 1
MAX_LITERAL_CHARACTERS = 1000

_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "on", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "f", "off", "0", "0.0"), False)
_TYPOGRAPHY: dict[int, int | None] = str.maketrans(
    "\u2212\u2013\u2018\u2019\u201c\u201d", "--''\"\"", "\u200b\ufeff"
)
_TYPOGRAPHY |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|[-+]?(inf|infinity|nan)")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '_])\d{3}(\1\d{3})*(?:(?!\1)([.,])\d+)?")
_TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_SHAPE = re.compile(r"(?:torch\.size\()?[\[({](.*?)[\])}]\)?")


class BadValue(InputError):
    """A value that cannot be read. Whoever catches this knows where the value stands."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


def plain(text: str) -> str:
    """Text without the dashes, quotes and spaces of word processors and input methods."""
    return (
        text if text.isascii() else re.sub(r"[^\S\t\n]", " ", text.translate(_TYPOGRAPHY))
    ).strip()


def _tidy(text: str) -> str:
    if len(text) > MAX_LITERAL_CHARACTERS:
        raise BadValue(f"{quote(text)} is over the limit of {MAX_LITERAL_CHARACTERS:,} characters")
    return plain(text).lower()


def _decimal(text: str, mark: str) -> Decimal | None:
    """The number, reading `mark` as the decimal mark and other separators as grouping."""
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != mark and grouped[3] in (None, mark):
        text = text.replace(grouped[1], "")
    elif {".": ",", ",": "."}[mark] in text:
        return None
    text = text.replace(mark, ".")
    try:
        return Decimal(text) if _PLAIN_NUMBER.fullmatch(text) else None
    except InvalidOperation:
        return None


def _readings(text: str, marks: str) -> list[Decimal]:
    """What the text may mean. `marks` only settles a form like `1,500`, which fits both."""
    tidy = _tidy(text)
    if two := _TWO_READINGS.fullmatch(tidy):
        # A dot is trusted as the decimal mark where `marks` says so; a comma needs evidence.
        marks = ".," if two[1] == "," and marks != "," else marks
    else:
        marks = ".,"
    readings = [number for mark in marks if (number := _decimal(tidy, mark)) is not None]
    return readings if two else readings[:1]


def _only(text: str, readings: list[Decimal], what: str) -> Decimal:
    if not readings:
        raise BadValue(f"{quote(text)} is not {what}")
    if len(readings) > 1:
        low, high = (f"{number.normalize():f}" for number in sorted(readings))
        exact = f"{low}0" if len(low.partition(".")[2]) == 3 else low
        raise BadValue(f"{quote(text)} is ambiguous: write {high} or {exact}")
    return readings[0]


def parse_decimal(text: str, marks: str = ".") -> Decimal:
    """`marks` holds what may be the decimal mark: ".", "," or both."""
    return _only(text, _readings(text, marks), "a number")


def parse_real(text: str, marks: str = ".") -> float:
    return float(parse_decimal(text, marks))


def parse_integer(text: str, marks: str = ".") -> int:
    """A whole number. `1e3`, `1000.0`, `1 000` and `1,024` are whole too."""
    if text.isascii() and text.isdigit() and len(text) < 19:
        return int(text)
    whole = [n for n in _readings(text, marks) if n.is_finite() and n == n.to_integral_value()]
    number = _only(text, whole, "a whole number")
    if number.copy_abs() > INT64_MAX:
        raise BadValue(f"{quote(text)} is past the 64-bit limit of {INT64_MAX}")
    if re.fullmatch(r"\d[.,]\d{1,5}E\+(1[1-9])", text.strip()):
        raise BadValue(f"{quote(text)} looks rounded by a spreadsheet: write all of its digits")
    return int(number)


def decimal_marks(texts: list[str], dot_is_decimal: bool) -> str:
    """Which decimal mark a column uses, going by the values that have only one reading."""
    sure = {
        match[1]
        for text in texts
        if (match := re.fullmatch(r"[-+]?\d*([.,])\d+", text)) and not _TWO_READINGS.fullmatch(text)
    }
    if len(sure) == 1:
        return sure.pop()
    return "." if dot_is_decimal and not sure else ".,"


def parse_boolean(text: str) -> bool:
    truth = _TRUTH.get(_tidy(text))
    if truth is None:
        raise BadValue(f"{quote(text)} is not true or false")
    return truth


def parse_shape(text: str) -> list[int]:
    """`[4,1,8]`, `(4, 1, 8)`, `4x1x8` or `[4 1 8]`. One bare number is a shape of rank 1."""
    tidy = _tidy(text)
    bracketed = _SHAPE.fullmatch(tidy)
    inner = bracketed[1].strip().removesuffix(",").strip() if bracketed else tidy
    if bracketed and not inner:
        return []
    extents = re.split(r"\s*[,;x\u00d7*]\s*|\s+", inner)
    if not all(re.fullmatch(r"[-+]?\d+(\.0{1,2})?", extent) for extent in extents):
        raise BadValue(f"{quote(text)} is not a shape such as [4,1,8] or 4x1x8")
    grouped = re.search(r"\d[, ]\d{3}(?!\d)", inner) and re.search(r"\d\s*[x\u00d7*;]", inner)
    if grouped or _GROUPED.fullmatch(tidy) or any(re.fullmatch(r"0\d\d", e) for e in extents):
        raise BadValue(
            f"{quote(text)} is ambiguous: write a shape in brackets, with no thousands separator"
        )
    return [parse_integer(extent) for extent in extents]
