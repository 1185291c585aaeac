"""Formats columns of values as the tables of a page."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import polars as pl

from tilewright.core.text_layout import cell
from tilewright.cost.report.page import Heading, Table

_SIGNIFICANT_DIGITS = 5


def quantity(value: float) -> str:
    """Format a cost or a time. A whole number is exact, and any other has five digits or more."""
    if isinstance(value, int) or value == 0:
        return f"{int(value):,}"
    if not math.isfinite(value):
        return str(value)
    decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{max(decimals, 0)}f}"


def ratio(value: float) -> str:
    return f"{value:,.3f}x" if 0.1 <= value < 100 else f"{quantity(value)}x"


def percentage(value: float) -> str:
    return "<0.1%" if 0 < value < 0.001 else f"{value:.1%}"


class TableColumn(NamedTuple):
    """How one column of a frame appears in a table."""

    name: str
    heading: Heading
    format: Callable[[Any], str] = cell


def plain_columns(schema: pl.Schema, names: Iterable[str]) -> list[TableColumn]:
    """Return columns that show the dataset's values as they are, under their own names."""
    return [
        TableColumn(name, Heading(name, "number" if schema[name].is_numeric() else "text"))
        for name in names
    ]


def table_of(
    frame: pl.DataFrame, columns: Sequence[TableColumn], links: Sequence[int | None] = ()
) -> Table:
    """Return a table of the frame's rows, with a dash for each null."""
    texts = [
        [
            cell(None) if value is None else column.format(value)
            for value in frame[column.name].to_list()
        ]
        for column in columns
    ]
    return Table([column.heading for column in columns], list(zip(*texts, strict=True)), links)
