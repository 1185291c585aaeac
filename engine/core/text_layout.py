"""Aligned plain text. It never wraps or cuts a value, so it is safe to pipe."""

from collections.abc import Collection, Iterable, Mapping, Sequence


def printable(text: str) -> str:
    """Text from a user's file must not move the cursor or recolour the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def table(rows: Iterable[Sequence[str]], right: Collection[int] = (), indent: str = "") -> str:
    """Columns two spaces apart. Those numbered in `right` align to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(widths[i]) if i in right else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        )
        for row in cells
    )
    return "\n".join((indent + line).rstrip() for line in lines)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def status_text(statuses: Mapping[str, int]) -> str:
    ordered = sorted(statuses.items(), key=lambda item: (item[0] != "ok", -item[1]))
    return ", ".join(f"{status} {count:,}" for status, count in ordered) or "no rows"


def cell(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(cell, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value is None else str(value)
