"""Formatting values and tables as plain text. Nothing is wrapped or cut, so it is safe to pipe."""

from collections.abc import Collection, Iterable, Mapping, Sequence

_COLUMN_GAP = "  "


def printable(text: str) -> str:
    """Escape control characters, so that a user's file cannot move the cursor or change colours."""
    return text if text.isprintable() else repr(text)[1:-1]


def table(rows: Iterable[Sequence[str]], right: Collection[int] = (), indent: str = "") -> str:
    """Lay out rows in aligned columns. `right` has the indices of the right-aligned columns."""
    printable_rows = [[printable(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*printable_rows, strict=True)]
    lines = []
    for row in printable_rows:
        padded = [
            text.rjust(widths[index]) if index in right else text.ljust(widths[index])
            for index, text in enumerate(row)
        ]
        lines.append((indent + _COLUMN_GAP.join(padded)).rstrip())
    return "\n".join(lines)


def cell(value: object) -> str:
    """Format one value for a table, as in `[4,1,8]` or `true`. A null is a dash."""
    if value is None:
        return "-"
    if isinstance(value, list):
        return f"[{','.join(map(cell, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def plural(count: int, noun: str, ending: str = "s") -> str:
    """Return a count with its noun, as in `1 row` or `2,000 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}{ending}"


def status_text(statuses: Mapping[str, int]) -> str:
    """List the number of rows with each status: `ok` first, and then the most frequent first."""
    if not statuses:
        return "no rows"
    ordered = sorted(statuses, key=lambda status: (status != "ok", -statuses[status]))
    return ", ".join(f"{status} {statuses[status]:,}" for status in ordered)
