"""Markdown in which text from users' files stays text."""

import re
from collections.abc import Iterable, Sequence

from tilewright.core.text_layout import printable


def text(value: object) -> str:
    """An underscore inside a word is no markup, so it is left as it is."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(str(value)))


def code(value: object) -> str:
    """Of our own text."""
    return f"`{value}`"


def fenced(lines: Iterable[str]) -> str:
    body = "\n".join(printable(part) for line in lines for part in line.split("\n"))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    return f"{fence}text\n{body}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        texts = (f"{cell:,}" if type(cell) is int else str(cell) for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, start=1))
