"""Formats what the `cliffs` command prints."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from tilewright.core.text_layout import cell, plural, printable, table
from tilewright.core.validation_gate import mixed_caveat
from tilewright.cost.cliffs.scan import Scan
from tilewright.cost.explain.explanation import heading
from tilewright.models.declaration import VALIDATED
from tilewright.models.doc_table import INDENT

MAX_PRINTED_LINES = 60
_MIN_REPEATS = 4
"""Cliffs that recur at a fixed interval share a line, if there are at least this many."""
_SIZE_COLUMNS = ("cheaper_size", "recovers_at", "pad_to")

_Row = dict[str, Any]


def cliffs_text(scan: Scan, cliffs: pl.DataFrame, threshold: float) -> str:
    name = scan.name
    title = f"{heading(scan.query)}, along {name}={scan.sizes[0]}..{scan.sizes[-1]}"
    if scan.searched:
        title += ", with the best tiling of each size"
    cost = f"{scan.model.objective}/{name}" if scan.counts_elements else scan.model.objective
    is_validated = scan.rows.filter(status="ok")[VALIDATED]
    closing = f"Costs are {mixed_caveat(int(is_validated.sum()), len(is_validated), 'size')}."
    if cliffs.is_empty():
        summary = (
            f"There are no cliffs: no rule or branch changes, and {cost} never rises by more than "
            f"{threshold:.1%}."
        )
        return f"{title}\n\n{summary}\n{closing}"

    groups = sorted(_recurring(cliffs), key=_importance)
    lines = [[name, "kind", cost, *_SIZE_COLUMNS, "recurs", "why"]]
    lines += map(_line, sorted(groups[:MAX_PRINTED_LINES], key=lambda group: group[0]["size"]))
    notes = [f"There {'is' if len(cliffs) == 1 else 'are'} {plural(len(cliffs), 'cliff')}."]
    if len(groups) > MAX_PRINTED_LINES:
        notes[0] += " The smallest are left out here, and -o writes them all."
    notes += [
        f"Each line compares {name} with {name} - 1.",
        f"cheaper_size is the nearest size with a lower {cost}.",
        f"At recovers_at, {cost} is back to what it was. At pad_to, the whole cost is lower.",
    ]
    body = table(lines, right=(0, 2, 3, 4, 5), indent=INDENT)
    return "\n\n".join([title, body, "\n".join([*map(printable, notes), closing])])


def _recurring(cliffs: pl.DataFrame) -> Iterator[Sequence[_Row]]:
    """Yield the cliffs in groups that have one cause and are evenly spaced."""
    cause = pl.col("why").str.replace_all(r"\b\d[\d.]*\b", "")
    for _, same_cause in cliffs.group_by("kind", cause, pl.col("change") > 0):
        rows = same_cause.to_dicts()
        start = 0
        while start < len(rows):
            stop = min(start + 2, len(rows))
            while stop < len(rows) and _interval(rows, stop) == _interval(rows, start + 1):
                stop += 1
            stop = stop if stop - start >= _MIN_REPEATS else start + 1
            yield rows[start:stop]
            start = stop


def _importance(group: Sequence[_Row]) -> tuple[bool, float, int]:
    """Return a key that puts edges of legality first, and then the largest changes."""
    first = group[0]
    return first["kind"] != "legality", -abs(first["change"] or 0), first["size"]


def _interval(rows: Sequence[_Row], index: int) -> int:
    return int(rows[index]["size"] - rows[index - 1]["size"])


def _line(group: Sequence[_Row]) -> list[str]:
    first = group[0]
    return [
        str(first["size"]),
        first["kind"],
        "-" if first["change"] is None else f"{first['change']:+.1%}",
        *(cell(first[name]) for name in _SIZE_COLUMNS),
        f"every {_interval(group, 1)} to {group[-1]['size']}" if len(group) > 1 else "",
        first["why"],
    ]
