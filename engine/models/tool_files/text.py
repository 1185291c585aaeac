"""The text of a tool's file, and the CSV rows that stand in it among the lines of a log."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tilewright.core.literals import BadValue, parse_integer
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.tables.header import DELIMITERS, split_line
from tilewright.datasets.tables.table import read_line
from tilewright.datasets.text import DOS_END_OF_FILE, open_text

_START_CHARACTERS = 1 << 16
"""How much of a file is searched for the signs of a tool."""
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_FIRST_CELL_OF_ROW = re.compile(r"\d+|[A-Za-z]")
_HEADER_INDEX = re.compile(r"^.*\[(\d+)\]:?")
"""The number that hipblaslt-bench puts before a header, with whatever a logger put before that."""


class TextFile:
    """A text file that a tool may have written."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.encoding = encoding

    @cached_property
    def start(self) -> str:
        """The start of the text, in lower case."""
        with open_text(self.path, self.encoding) as file:
            return file.read(_START_CHARACTERS).lower()

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line that is not blank."""
        with open_text(self.path, self.encoding) as file:
            every_line = iter(lambda: read_line(file, str(self.path)), "")
            for number, line in enumerate(every_line, start=1):
                # Files that were joined end to end have a byte order mark at each seam.
                text = _COLOUR_CODE.sub("", line).strip(f" \n{DOS_END_OF_FILE}\N{BYTE ORDER MARK}")
                if text:
                    yield number, text

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")


def column_key(name: str) -> str:
    """Return a name with only its letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", name.lower())


class Header:
    """A line that names the columns of the rows below it."""

    def __init__(self, line: int, delimiter: str, cells: list[str]) -> None:
        self.line = line
        self.delimiter = delimiter
        index = _HEADER_INDEX.match(cells[0])
        self.index = index[1] if index else None
        self.names = [_HEADER_INDEX.sub("", cells[0]), *cells[1:]]
        while len(self.names) > 1 and not self.names[-1]:
            self.names.pop()
        self.keys = [column_key(name) for name in self.names]
        self._places: dict[str, list[int]] = {}
        for place, key in enumerate(self.keys):
            self._places.setdefault(key, []).append(place)

    def has(self, *keys: str) -> bool:
        return all(key in self._places for key in keys)

    def place(self, key: str) -> int | None:
        """Return the position of the column with this `column_key`, if there is one."""
        places = self._places.get(key)
        if places and len(places) > 1:
            name = quote(self.names[places[0]])
            raise BadValue(f"the header on line {self.line} has two columns named {name}")
        return places[0] if places else None


class Row(NamedTuple):
    """The cells of one line. Its methods find a cell by the `column_key` of its column."""

    line: int
    header: Header
    cells: list[str]
    title: str
    """The last line of other text since the previous row, if there was one."""

    def get(self, key: str) -> str:
        """Return a cell, which is empty if the column is absent."""
        place = self.header.place(key)
        return "" if place is None else self.cells[place]

    def text(self, key: str) -> str:
        """Return a cell that must have a value."""
        if text := self.get(key):
            return text
        raise self.error(key, "a value is required")

    def integer(self, key: str) -> int:
        text = self.text(key)
        try:
            return parse_integer(text, "." if self.header.delimiter != ";" else ".,")
        except BadValue as error:
            raise self.error(key, str(error)) from None

    def optional_integer(self, key: str) -> int | None:
        return self.integer(key) if self.get(key) else None

    def settings(self, keys: Collection[str], usual: Collection[str]) -> Iterator[str]:
        """Yield NAME=VALUE for each of these columns whose value is not among the `usual` ones."""
        for name, key, value in zip(self.header.names, self.header.keys, self.cells, strict=True):
            if key in keys and value and value.lower() not in usual:
                yield f"{name}={value}"

    def error(self, key: str, message: str) -> BadValue:
        place = self.header.place(key)
        if place is None:
            return BadValue(f"the header on line {self.header.line} has no column {key!r}")
        return BadValue(f"column {quote(self.header.names[place])}: {message}")


class CsvLayout(NamedTuple):
    """What sets one tool's CSV apart from other tables, and from the log that it may stand in."""

    marker: str
    """A pattern that every header matches in lower case. Other lines are not split to find one."""
    is_header: Callable[[Header], bool]
    banner: str = ""
    """Words near the start of a log, whose header may then be anywhere in the file."""

    def matches(self, file: TextFile) -> bool:
        first_lines = file.start.split("\n") if re.search(self.marker, file.start) else []
        if any(self._header(0, line) for line in first_lines):
            return True
        is_log = bool(self.banner and self.banner in file.start)
        return is_log and any(self._header(*line) for line in file.lines())

    def rows(self, file: TextFile) -> Iterator[Row]:
        """Yield the rows under each header, and pass over the text around them."""
        header = None
        title = ""
        for number, line in file.lines():
            if new_header := self._header(number, line):
                header = new_header
                continue
            cells = split_line(line, header.delimiter) if header else []
            if header is None or not _is_row(cells, header):
                title = line
                continue
            width = len(header.names)
            if len(cells) < width or any(cells[width:]):
                raise file.error(
                    number,
                    f"the row has {len(cells)} cells, but the header on line {header.line} has "
                    f"{width}",
                )
            yield Row(number, header, cells[:width], title)
            title = ""

    def _header(self, number: int, line: str) -> Header | None:
        if not re.search(self.marker, line.lower()) or line.startswith("#"):
            return None
        for delimiter in DELIMITERS:
            cells = split_line(line, delimiter)
            if cells and self.is_header(header := Header(number, delimiter, cells)):
                return header
        return None


def _is_row(cells: list[str], header: Header) -> bool:
    """Return whether a line is meant as a row, even if it is damaged, and is not a log's text."""
    filled = len(cells) - cells.count("")
    if filled < 2:
        return False
    if cells[0].startswith("#"):
        return len(cells) == len(header.names)
    return 2 * filled > len(header.names) or bool(_FIRST_CELL_OF_ROW.fullmatch(cells[0]))
