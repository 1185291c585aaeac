"""Writes the report's HTML. The page embeds its plotting library, so it loads nothing."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

from plotly.offline import get_plotlyjs

GENERATOR_TAG = '<meta name="generator" content="tilewright report 1">'
"""`--overwrite` replaces only a page that has this tag."""
_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_PLOTLY_CONFIG = {"displaylogo": False, "modeBarButtons": [["toImage", "pan2d", "resetScale2d"]]}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1280px; margin: 2em auto; }
body { padding: 0 1em; }
h2 { margin: 1.5em 0 0; }
p { color: #555; margin: 0.3em 0; }
.plots { display: grid; grid-template-columns: repeat(var(--across), minmax(0, 1fr)); }
@media (max-width: 900px) { .plots { display: block; } }
table { border-collapse: collapse; margin: 0.5em 0; }
th, td { text-align: left; padding: 0.1em 1.5em 0.1em 0; border-bottom: 1px solid #eee; }
"""


class ReportSection(NamedTuple):
    """A heading and a paragraph, followed by plots side by side and a table."""

    title: str
    text: str
    figures: Sequence[Any] = ()
    rows: Sequence[Sequence[str]] = ()
    """A table, whose first row is its header."""


def _table_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in cells) + "</tr>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    if len(rows) < 2:
        return ""
    body = "".join(_table_row("td", row) for row in rows[1:])
    return f"<table>{_table_row('th', rows[0])}{body}</table>"


def _section(number: int, section: ReportSection) -> str:
    plots = [
        figure.to_html(
            div_id=f"plot-{number}-{i}",
            full_html=False,
            include_plotlyjs=False,
            config=_PLOTLY_CONFIG,
        )
        for i, figure in enumerate(section.figures)
    ]
    head = f"<h2>{escape(section.title)}</h2>\n<p>{escape(section.text)}</p>"
    grid = f'<div class="plots" style="--across: {len(plots)}">{"".join(plots)}</div>'
    return f"<section>{head}\n{grid}{_table(section.rows)}</section>"


def page_html(title: str, introduction: Iterable[str], sections: Iterable[ReportSection]) -> str:
    return "\n".join(
        [
            f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{GENERATOR_TAG}',
            '<meta name="viewport" content="width=device-width">',
            f'<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
            f"<script>{get_plotlyjs()}</script>\n</head>\n<body>\n<h1>{escape(title)}</h1>",
            *(f"<p>{escape(text)}</p>" for text in introduction),
            *(_section(number, section) for number, section in enumerate(sections)),
            "</body>\n</html>\n",
        ]
    )
