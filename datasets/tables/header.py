"""Finding the header and the delimiter of a CSV file, which may start with titles or comments."""

import csv
import re
from collections.abc import Collection
from typing import NamedTuple, TextIO

from tilewright.datasets.errors import InputError
from tilewright.datasets.tables.table import read_line
from tilewright.datasets.text import canonical_name

_LAST_HEADER_LINE = 101
"""Up to a hundred lines may stand above the header."""
DELIMITERS = ",;\t|"
_DELIMITER_HINT = r'"?sep=(.)"?\s*'
"""A line such as `sep=;`, which tells Excel the delimiter."""


class CsvHeader(NamedTuple):
    """The line of a CSV file that names its columns."""

    line: int
    """The number of the line, counted from 1."""
    delimiter: str
    names: list[str]


class _HeaderScore(NamedTuple):
    """How much a line looks like the header. Scores compare field by field."""

    known_names: int
    filled_cells: int
    """This is counted only for a line that has no known name."""
    is_uncommented: bool = False


def find_header(file: TextIO, label: str, expected: Collection[str]) -> CsvHeader:
    """Return the line and the delimiter that give the most expected names.

    If no line has an expected name, the one with the most filled cells is the header. The earliest
    line wins a tie.
    """
    known = {canonical_name(name) for name in expected}
    delimiters = DELIMITERS
    best_header = None
    best_score = _HeaderScore(known_names=0, filled_cells=0)

    for number in range(1, _LAST_HEADER_LINE + 1):
        line = read_line(file, label)
        if hint := re.fullmatch(_DELIMITER_HINT, line):
            if hint[1] in DELIMITERS:
                delimiters = hint[1]
            continue
        for delimiter in delimiters:
            names = split_line(line, delimiter)
            if names and canonical_name(names[0].lstrip("#")) in known:
                names[0] = names[0].lstrip("# ")  # numpy.savetxt writes its header as a comment.
            score = _score_names(names, known)._replace(is_uncommented=not line.startswith("#"))
            if any(names) and score > best_score:
                best_header = CsvHeader(line=number, delimiter=delimiter, names=names)
                best_score = score

    if best_header is None:
        raise InputError(f"{label}: found no header in the first {_LAST_HEADER_LINE} lines")
    return best_header


def _score_names(names: list[str], known: set[str]) -> _HeaderScore:
    matches = known.intersection(map(canonical_name, names))
    if matches:
        return _HeaderScore(known_names=len(matches), filled_cells=0)
    return _HeaderScore(known_names=0, filled_cells=len(names) - names.count(""))


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the trimmed cells of a line, or none if it is not valid CSV."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
