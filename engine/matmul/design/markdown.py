"""Writes Markdown in which text from users' files cannot turn into markup."""

import re
from collections.abc import Iterable, Sequence

from tilewright.core.text_layout import printable

# An underscore inside a word is not markup, so only one at the edge of a word is escaped.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def text(value: object) -> str:
    """Escape a value, so that it is shown as it stands."""
    return _MARKUP.sub(r"\\\g<0>", printable(str(value)))


def code(value: object) -> str:
    """Return inline code. The value is not escaped, so it must not come from a user."""
    return f"`{value}`"


def fenced(lines: Iterable[str]) -> str:
    """Return a code block whose fence is longer than any run of backticks in the lines."""
    body = "\n".join(printable(part) for line in lines for part in line.split("\n"))
    longest_run = max(map(len, re.findall("`+", body)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}text\n{body}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table of cells that are already escaped. Integers get thousands separators."""

    def line(cells: Iterable[object]) -> str:
        texts = (f"{cell:,}" if type(cell) is int else str(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, start=1))
