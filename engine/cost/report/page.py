"""The shell of a report: sections of text, plots and tables, in one HTML file that loads nothing.

The sections travel as JSON, which `page.js` draws. It sets all text as text and never as markup.
Only Plotly reads tags in a label, so pass any user's text in a figure through `plot_text`.
"""

import base64
import gzip
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from typing import Any, Literal, TypeAlias

from plotly.offline import get_plotlyjs

from tilewright.core.text_layout import printable

GENERATOR_TAG = '<meta name="generator" content="tilewright report 1">'
"""`--overwrite` replaces only a page that has this tag."""
_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_PACK_CHARACTERS = 1 << 19
"""Panels are compressed in packs of about this size, and the browser unpacks only one at a time."""

Figure: TypeAlias = dict[str, Any]
"""Plotly's `data` and `layout`, in values that JSON can hold. The page adds its own theme."""


@dataclass(frozen=True)
class Heading:
    """The heading of a table's column."""

    text: str
    style: Literal["text", "number", "predicted", "measured"] = "text"
    """How the column looks. Predicted and measured numbers each have a colour of their own."""


@dataclass(frozen=True)
class Table:
    """Rows of text that the reader can sort. A long table also gets pages and a filter."""

    headings: Sequence[Heading]
    rows: Sequence[Sequence[str]]
    links: Sequence[int | None] = ()
    """For each row, the index of the selector's panel that a click on it opens."""


@dataclass(frozen=True)
class Section:
    """A heading and some paragraphs, followed by plots side by side and a table."""

    title: str
    paragraphs: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    table: Table | None = None


@dataclass(frozen=True)
class Selector:
    """A menu that shows one of many *panels*, each a list of sections. A page may have one."""

    title: str
    labels: Sequence[str]
    panels: Iterable[Sequence[Section]]
    """A panel for each label. They are compressed as they come, so this may be a generator."""


def plot_text(text: str) -> str:
    """Return text that Plotly shows as it is, reading no tag or `%{field}` in it."""
    return escape(text, quote=False).replace("%", "&#37;")


def _json(value: object) -> str:
    return json.dumps(value, default=vars, separators=(",", ":"), allow_nan=False)


def _pack(panels: Sequence[str]) -> dict[str, Any]:
    compressed = gzip.compress(f"[{','.join(panels)}]".encode(), compresslevel=6, mtime=0)
    return {"count": len(panels), "gzip": base64.b64encode(compressed).decode()}


def _packs(panels: Iterable[Sequence[Section]]) -> Iterator[dict[str, Any]]:
    waiting: list[str] = []
    characters = 0
    for panel in panels:
        waiting.append(_json(panel))
        characters += len(waiting[-1])
        if characters >= _PACK_CHARACTERS:
            yield _pack(waiting)
            waiting = []
            characters = 0
    if waiting:
        yield _pack(waiting)


def _content(part: Section | Selector) -> object:
    if isinstance(part, Section):
        return part
    return {"title": part.title, "labels": part.labels, "packs": list(_packs(part.panels))}


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def page_html(title: str, introduction: Iterable[str], parts: Iterable[Section | Selector]) -> str:
    """Return a whole page, with the paragraphs of `introduction` under its title."""
    heading = escape(printable(title))
    # With every "<" escaped, no text can close the element that holds the content.
    content = _json([_content(part) for part in parts]).replace("<", "\\u003c")
    return "\n".join(
        [
            f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{GENERATOR_TAG}',
            '<meta name="viewport" content="width=device-width">',
            f'<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">',
            f"<title>{heading}</title>\n<style>\n{_asset('page.css')}</style>",
            f"</head>\n<body>\n<header>\n<h1>{heading}</h1>",
            *(f"<p>{escape(printable(text))}</p>" for text in introduction),
            "<noscript>The tables and plots of this page need JavaScript.</noscript>",
            "</header>\n<main></main>",
            f'<script type="application/json" id="content">{content}</script>',
            f"<script>{get_plotlyjs()}</script>",
            f'<script type="module">\n{_asset("page.js")}</script>',
            "</body>\n</html>\n",
        ]
    )
