"""Implements `tw.cliffs`."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from tilewright.cost.cliffs.finding import find_cliffs
from tilewright.cost.cliffs.scan import Scan, scan
from tilewright.datasets.errors import InputError, distinct_warnings, quote
from tilewright.datasets.text import PathLike
from tilewright.models.registry import find_model

DEFAULT_THRESHOLD = 0.05


def cliffs(
    model: str,
    /,
    *,
    along: str,
    threshold: float = DEFAULT_THRESHOLD,
    chip: PathLike | None = None,
    **inputs: Any,
) -> pl.DataFrame:
    """Find where one more element changes the branch, the legality or the cost per element.

    Args:
        model: The name of a model.
        along: The size to vary and its range, as in "k=1..4096". It is an integer input, or a name
            in a shape.
        threshold: The least change of cost that counts as a cliff, as a fraction.
        chip: A bundled chip's name or a chip file's path. Each model has a default.
        inputs: The other inputs, as for `explain`. Without a tiling, each size gets its best one.

    Returns:
        A polars frame with a row for each `size` that differs from the size before it. `change` is
        the relative change of the cost per element, and `why` names what changed. `cheaper_size` is
        the nearest size with a lower cost per element, `recovers_at` is the next size at which that
        is back to what it was, and `pad_to` is the next size whose whole cost is lower.
    """
    return scan_and_cliffs(model, along, threshold, chip, inputs)[1]


def scan_and_cliffs(
    model: str, along: str, threshold: float, chip: PathLike | None, inputs: Mapping[str, Any]
) -> tuple[Scan, pl.DataFrame]:
    if not (isinstance(threshold, int | float) and 0 < threshold <= 1):
        raise InputError(
            f"threshold must be a fraction above 0 and up to 1, not {quote(threshold)}"
        )
    with distinct_warnings():
        scanned = scan(find_model(model), along, chip, inputs)
    if not (scanned.rows["status"] == "ok").any():
        status = scanned.rows["status"][0]
        raise InputError(
            f"no size of {along} is legal; the first breaks the rule {status!r}: "
            f"{scanned.model.statuses[status]}"
        )
    return scanned, find_cliffs(scanned, threshold)
