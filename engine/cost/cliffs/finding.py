"""Picks out the cliffs of a scan, says why each is there, and finds the cheaper sizes near it."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from tilewright.core.kinds import INTEGER, REAL
from tilewright.core.text_layout import cell
from tilewright.core.validation_gate import is_time
from tilewright.cost.cliffs.scan import Scan
from tilewright.datasets.arrays import Array
from tilewright.models.declaration import VALIDATED

BRANCH = "branch"
LAST_COLUMNS = ("why", "cheaper_size", "recovers_at", "pad_to", VALIDATED)
_MAX_REASONS = 3
_MIN_JUMP = 0.005


def find_cliffs(scan: Scan, threshold: float) -> pl.DataFrame:
    """Return a row for each size whose step from the size before it is a cliff."""
    rows = scan.rows
    sizes = np.array(scan.sizes)
    is_legal = (rows["status"] == "ok").to_numpy()
    costs = np.where(is_legal, rows[scan.model.objective].cast(pl.Float64).to_numpy(), np.nan)
    unit_costs = costs / sizes if scan.counts_elements else costs

    # Each of these has an entry for each step. The cost per element falls steadily as a fixed cost
    # is spread, and so does the cost as a tile grows. A drop counts only if it is steeper.
    totals = unit_costs * sizes
    with np.errstate(divide="ignore", invalid="ignore"):
        change = unit_costs[1:] / unit_costs[:-1] - 1
        is_drop = totals[1:] / totals[:-1] < 1 / (1 + threshold)
    is_branch = _changes(rows[BRANCH]) if BRANCH in scan.model.results else False
    tests = [_changes(rows["status"]), is_branch & is_legal[1:], change > threshold, is_drop]
    kinds = np.select(tests, ["legality", BRANCH, "cost", "cost"], "")
    places = np.flatnonzero(kinds != "") + 1

    cliffs = pl.DataFrame(
        {
            "size": sizes[places],
            "kind": pl.Series(kinds[places - 1], dtype=pl.String),
            "status": rows["status"].gather(places).cast(pl.String),
            "cost_before": costs[places - 1],
            "cost": costs[places],
            "change": change[places - 1],
            "why": pl.Series(_reasons(scan, places), dtype=pl.String),
            **_cheaper_sizes(sizes, costs, unit_costs, places),
            VALIDATED: rows[VALIDATED].gather(places),
        }
    )
    return cliffs.fill_nan(None)


def _changes(column: pl.Series) -> Array:
    return column[1:].ne_missing(column[:-1]).to_numpy()


def _next_lower(values: Array, is_lower: Callable[[float, float], bool] = operator.lt) -> Array:
    """Return the index of the next lower value after each, or -1. NaN counts as infinite."""
    numbers = np.nan_to_num(values, nan=np.inf).tolist()
    found = np.full(len(numbers), -1)
    waiting: list[int] = []
    for index, value in enumerate(numbers):
        while waiting and value < np.inf and is_lower(value, numbers[waiting[-1]]):
            found[waiting.pop()] = index
        waiting.append(index)
    return found


def _cheaper_sizes(
    sizes: Array, costs: Array, unit_costs: Array, places: Array
) -> dict[str, pl.Series]:
    """Return the sizes to which each cliff could move. A cliff that only helps needs none."""
    above = _next_lower(unit_costs)[places]
    reversed_below = _next_lower(unit_costs[::-1])[::-1][places]
    below = np.where(reversed_below < 0, -1, len(sizes) - 1 - reversed_below)
    is_below_nearer = (below >= 0) & ((above < 0) | (places - below <= above - places))
    is_better = unit_costs[places] <= np.nan_to_num(unit_costs[places - 1], nan=np.inf)

    def size_at(indices: Array, is_wanted: Array | bool = True) -> pl.Series:
        return pl.Series(sizes[indices]).set(
            pl.Series((indices < 0) | np.logical_not(is_wanted)), None
        )

    return {
        "cheaper_size": size_at(np.where(is_below_nearer, below, above), ~is_better),
        "recovers_at": size_at(_next_lower(unit_costs, operator.le)[places - 1], ~is_better),
        "pad_to": size_at(_next_lower(costs)[places]),
    }


def _reasons(scan: Scan, places: Array) -> list[str]:
    """Say what changes at each of these places: the rule, the labels, the tiling, or the counts."""
    model = scan.model
    labels = [each.name for each in model.outputs if each.kind not in (INTEGER, REAL)]
    counts = [
        each.name
        for each in model.outputs
        if each.name not in (*labels, model.objective) and not is_time(each.unit)
    ]
    names = ["status", *labels, *scan.searched, *counts]
    earlier, before, after = (
        scan.rows.select(names)[np.maximum(places - back, 0)].iter_rows(named=True)
        for back in (2, 1, 0)
    )
    reasons = []
    for oldest, old, new in zip(earlier, before, after, strict=True):
        if new["status"] != old["status"]:
            reasons.append(_rule_text(scan, old["status"], new["status"]))
            continue
        changed = [name for name in (*labels, *scan.searched) if old[name] != new[name]]
        if BRANCH not in changed:
            changed += _jumping_counts(counts, oldest, old, new)
        texts = [
            f"{name} {_text(old[name])} -> {_text(new[name])}" for name in changed[:_MAX_REASONS]
        ]
        reasons.append("; ".join(texts) or "only times change")
    return reasons


def _text(value: Any) -> str:
    is_fraction = isinstance(value, float)
    return (
        np.format_float_positional(value, 4, fractional=False, trim="-")
        if is_fraction
        else cell(value)
    )


def _rule_text(scan: Scan, old: str, new: str) -> str:
    if new == "ok":
        return f"no longer breaks the rule {old!r}"
    return f"breaks the rule {new!r}: {scan.model.statuses[new].partition(';')[0]}"


def _jumping_counts(
    names: list[str], oldest: dict[str, Any], old: dict[str, Any], new: dict[str, Any]
) -> list[str]:
    """Return the counts whose step differs from their last one, starting with the largest jump.

    Among equal jumps, the smallest count is likely to be the cause, as a number of tiles is.
    """

    def jump(name: str) -> float:
        steady = 0 if oldest[name] is None else old[name] - oldest[name]
        return float(abs(new[name] - old[name] - steady) / max(abs(old[name]), abs(new[name])))

    jumping = [name for name in names if new[name] != old[name] and jump(name) > _MIN_JUMP]
    return sorted(jumping, key=lambda name: (-round(jump(name), 2), abs(new[name])))
