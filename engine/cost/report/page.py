"""The report's HTML. It loads nothing: its plotting library is inside it."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

from plotly.offline import get_plotlyjs

MARK = '<meta name="generator" content="tilewright report 1">'
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)
_CONFIG = {"displaylogo": False, "modeBarButtons": [["toImage", "pan2d", "resetScale2d"]]}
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
    title: str
    text: str
    figures: Sequence[Any] = ()
    rows: Sequence[Sequence[str]] = ()
    """A table, whose first row is its header."""


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = [
        "".join(f"<{tag}>{escape(text)}</{tag}>" for text in row)
        for i, row in enumerate(rows)
        for tag in ["td" if i else "th"]
    ]
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>" if rows[1:] else ""


def _section(number: int, section: ReportSection) -> str:
    options = {"full_html": False, "include_plotlyjs": False, "config": _CONFIG}
    plots = [
        f.to_html(div_id=f"plot-{number}-{i}", **options) for i, f in enumerate(section.figures)
    ]
    head = f"<h2>{escape(section.title)}</h2>\n<p>{escape(section.text)}</p>"
    grid = f'<div class="plots" style="--across: {len(plots)}">{"".join(plots)}</div>'
    return f"<section>{head}\n{grid}{_table(section.rows)}</section>"


def page(title: str, lead: Iterable[str], sections: Iterable[ReportSection]) -> str:
    return "\n".join(
        [
            f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{MARK}',
            '<meta name="viewport" content="width=device-width">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
            f"<script>{get_plotlyjs()}</script>\n</head>\n<body>\n<h1>{escape(title)}</h1>",
            *(f"<p>{escape(text)}</p>" for text in lead),
            *(_section(number, section) for number, section in enumerate(sections)),
            "</body>\n</html>\n",
        ]
    )
