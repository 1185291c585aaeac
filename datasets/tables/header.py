"""Finding the header and the delimiter of a CSV file, under whatever stands above it."""

import csv
import re
from collections.abc import Collection
from typing import NamedTuple, TextIO

from tilewright.datasets.errors import InputError
from tilewright.datasets.tables.table import read_line
from tilewright.datasets.text import canonical_name

MAX_TITLE_LINES = 100
DELIMITERS = ",;\t|"


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(file: TextIO, label: str, expected: Collection[str]) -> Header:
    """The line that holds the most expected names; failing that, the first with the most cells."""
    known = {canonical_name(name) for name in expected}
    delimiters = DELIMITERS
    best: tuple[tuple[int, int], Header] | None = None
    for number in range(1, MAX_TITLE_LINES + 2):
        line = read_line(file, label)
        if hint := re.fullmatch(r'"?sep=(.)"?\s*', line):  # written for Excel
            delimiters = hint[1] if hint[1] in DELIMITERS else delimiters
            continue
        for delimiter in delimiters:
            names = _cells(line, delimiter)
            if names and canonical_name(names[0].lstrip("#")) in known:
                names[0] = names[0].lstrip("# ")  # numpy.savetxt comments its header out
            matches = len(known.intersection(map(canonical_name, names)))
            score = (matches, 0 if matches else sum(map(bool, names)))
            if any(names) and (best is None or score > best[0]):
                best = score, Header(number, delimiter, names)
    if best is None:
        raise InputError(f"{label}: no header in the first {MAX_TITLE_LINES + 1} lines")
    return best[1]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
