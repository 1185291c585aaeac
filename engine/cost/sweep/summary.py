"""What a sweep reports when it ends."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Summary:
    """After a dry run, `size_bytes` is an estimate and `statuses` is empty."""

    model: str
    path: Path | str | None
    """Text for a URI."""
    rows: int
    """In the whole result, counting those that a resumed sweep found already written."""
    parts: int
    size_bytes: int
    validated: bool
    """Whether every chip used has been checked against measurements."""
    statuses: dict[str, int] = field(default_factory=dict)
    new_rows: int = 0
    seconds: float = 0.0
    """The time taken over `new_rows`, without start-up and compiling."""
    exact: bool = True
    """False if a dry run had to estimate `rows`."""
    loop: str = "scalar"
    """Which loop costs the rows: "vector", or the slower "scalar". The rows are the same."""
    loop_reason: str = ""
    """Why the scalar loop runs, if it does."""


def size_text(size: int) -> str:
    for power, unit in reversed(list(enumerate(("kB", "MB", "GB", "TB", "PB"), start=1))):
        if size >= 1000**power:
            whole, tenths = divmod(size * 10 // 1000**power, 10)
            return f"{whole:,}.{tenths} {unit}"
    return f"{size} bytes"
