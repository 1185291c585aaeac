"""The summary that a sweep returns."""

from dataclasses import dataclass, field
from pathlib import Path

_BYTES_BY_UNIT = {"PB": 10**15, "TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3}


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a sweep wrote, or after a dry run, what it would write."""

    model: str
    path: Path | str | None
    """The output's path, or its URI as text. A dry run may have none."""
    rows: int
    """The rows of the whole result, including those that a resumed sweep found already written."""
    parts: int
    """The number of files."""
    size_bytes: int
    """The size of all the files. After a dry run, it is an estimate."""
    validated: bool
    """Whether measurements back the costs of every row. A dry run judges by a sample of rows."""
    statuses: dict[str, int] = field(default_factory=dict)
    """The number of rows with each status, most frequent first. It is empty after a dry run."""
    new_rows: int = 0
    """The rows that this run wrote."""
    seconds: float = 0.0
    """The time taken over `new_rows`, without start-up and compiling."""
    exact: bool = True
    """Whether `rows` was counted. A dry run of a very large space estimates it."""
    loop: str = "scalar"
    """Which loop costs the rows: "vector", or the slower "scalar". The rows are the same."""
    loop_reason: str = ""
    """Why the scalar loop runs, if it does."""


def size_text(size_bytes: int) -> str:
    """Format a size such as `1.5 MB`. The arithmetic is in integers, so no size is too large."""
    for unit, unit_bytes in _BYTES_BY_UNIT.items():
        if size_bytes >= unit_bytes:
            whole, tenths = divmod(size_bytes * 10 // unit_bytes, 10)
            return f"{whole:,}.{tenths} {unit}"
    return f"{size_bytes} bytes"
