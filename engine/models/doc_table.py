"""Lays out text that describes a model's columns, wrapped to fit a terminal."""

import textwrap
from collections.abc import Collection, Iterable, Sequence

from tilewright.core.text_layout import printable, table

LINE_WIDTH = 100
INDENT = "  "
_MIN_DOC_WIDTH = 40
_COLUMN_GAP = 2


def doc_table(rows: Iterable[Sequence[str]], right: Collection[int] = ()) -> str:
    """Return an indented table whose last column is prose, which is wrapped within that column.

    The columns whose indices are in `right` are aligned to the right.
    """
    rows = list(rows)
    leading_columns = zip(*(row[:-1] for row in rows), strict=True)
    leading_width = sum(max(map(len, column)) + _COLUMN_GAP for column in leading_columns)
    doc_width = max(LINE_WIDTH - len(INDENT) - leading_width, _MIN_DOC_WIDTH)

    lines = []
    for *cells, doc in rows:
        first_line, *later_lines = _wrap(doc, doc_width) or [""]
        lines.append([*cells, first_line])
        lines += [[""] * len(cells) + [line] for line in later_lines]
    return table(lines, right, INDENT)


def paragraph(text: str) -> str:
    """Return the text wrapped and indented to line up with a table."""
    lines = _wrap(printable(text), LINE_WIDTH - len(INDENT))
    return "\n".join(INDENT + line for line in lines)


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
