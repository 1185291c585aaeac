"""Reduces any number of rows to the few thousand points that a plot needs, in streaming queries."""

import math
from typing import NamedTuple

import polars as pl

from tilewright.cost.report.view import View, collect

MAX_CLIFFS = 10
_MAP_BINS = 256
_LINE_BINS = 2048
_SCATTER_BINS = 96
_LINES_PER_PLOT = 4
_MIN_CLIFF_STEEPNESS = 1.05

# These names start with a space, so that they cannot clash with a user's column.
COST = " cost"
REGION = " region"
COUNT = " rows"


class CostLines(NamedTuple):
    """The cost along one axis, at a few values of the other."""

    axis: str
    held_axis: str | None
    """The other axis, which has one value on each line."""
    points: pl.DataFrame


def _binned(rows: pl.LazyFrame, name: str, bins: int) -> pl.Expr:
    """Return a column as it is, or the lower edge of each value's bin if it has too many values."""
    column = pl.col(name)
    statistics = rows.select(low=column.min(), high=column.max(), count=column.approx_n_unique())
    low, high, count = collect(statistics).row(0)
    if count <= bins:
        return column
    width = math.ceil((high - low + 1) / bins) if isinstance(low, int) else (high - low) / bins
    return (column - low) // width * width + low  # type: ignore[no-any-return]


def _cheapest(view: View, rows: pl.LazyFrame, keys: list[pl.Expr]) -> pl.DataFrame:
    """Return, for each combination of the keys, the lowest cost and the region that has it."""
    region = pl.col(view.region) if view.region else pl.lit("")
    groups = rows.group_by(*keys, region.alias(REGION))
    lowest = collect(groups.agg(pl.col(view.cost).min().alias(COST)))
    names = lowest.columns[: len(keys)]
    lowest = lowest.drop_nulls(names).cast({REGION: pl.String, COST: pl.Float64})
    return lowest.sort(COST, REGION).unique(names, keep="first", maintain_order=True).sort(names)


def cost_map(view: View) -> pl.DataFrame:
    """Return the lowest cost in each cell of a grid over the view's axes."""
    return _cheapest(view, view.rows, [_binned(view.rows, name, _MAP_BINS) for name in view.axes])


def cost_lines(view: View, cells: pl.DataFrame, axis: str) -> CostLines:
    """Return the cost along `axis`, on lines that are spread evenly over the map's `cells`."""
    held_axis = next((name for name in view.axes if name != axis), None)
    rows = view.rows
    keys = []
    if held_axis:
        held = pl.col(held_axis)
        edges = cells[held_axis].unique().sort()
        bands = range(_LINES_PER_PLOT)
        middles = {len(edges) * (2 * band + 1) // (2 * _LINES_PER_PLOT) for band in bands}
        # A bin's edge may not occur in the data, so each line takes the first value that does.
        first_values = [
            held.filter(held >= edge).min().alias(str(edge))
            for edge in edges.gather(sorted(middles))
        ]
        rows = rows.filter(held.is_in(collect(rows.select(first_values)).row(0)))
        keys.append(held)
    keys.append(_binned(rows, axis, _LINE_BINS))
    return CostLines(axis=axis, held_axis=held_axis, points=_cheapest(view, rows, keys))


def cliffs(lines: CostLines) -> pl.DataFrame:
    """Return the steepest *cliffs*, where the cost falls or grows faster than the size."""
    line = pl.col(lines.held_axis) if lines.held_axis else pl.lit(0)
    points = lines.points.select(pl.col(lines.axis).alias("to"), line.alias("line"), COST, REGION)
    steps = points.with_columns(
        pl.col("to").shift().over("line").alias("from"),
        pl.col(COST).shift().over("line").alias("old_cost"),
        pl.col(REGION).shift().over("line").alias("old_region"),
    ).drop_nulls()

    cost_ratio = pl.col(COST) / pl.col("old_cost")
    size_ratio = (pl.col("to") / pl.col("from")).abs()
    expected_ratio = pl.when(size_ratio >= 1).then(size_ratio).otherwise(1)
    steepness = pl.max_horizontal(1 / cost_ratio, cost_ratio / expected_ratio)
    return (
        steps.with_columns(ratio=cost_ratio, steepness=steepness)
        .filter(pl.col("steepness") > _MIN_CLIFF_STEEPNESS)
        .sort("steepness", "to", descending=[True, False])
        .head(MAX_CLIFFS)
    )


def _log_binned(name: str, doublings: float | None) -> pl.Expr:
    """Round a column whose values span this many doublings to the nearest logarithmic bin."""
    bins_per_doubling = _SCATTER_BINS / max(doublings or 0, 0.5)
    bin_number = (pl.col(name).cast(pl.Float64).log(2) * bins_per_doubling).round()
    return 2 ** (bin_number / bins_per_doubling)


def scatter(rows: pl.LazyFrame, x: str, y: str) -> pl.DataFrame:
    """Count the rows in each cell of a logarithmic grid over two columns."""
    columns = [pl.col(x), pl.col(y)]
    rows = rows.filter((column > 0) & column.cast(pl.Float64).is_finite() for column in columns)
    spans = rows.select((column.max() / column.min()).log(2) for column in columns)
    x_doublings, y_doublings = collect(spans).row(0)
    cells = rows.group_by(x=_log_binned(x, x_doublings), y=_log_binned(y, y_doublings))
    return collect(cells.agg(pl.len().alias(COUNT))).sort("x", "y")


def pareto_front(view: View, footprint: str) -> pl.DataFrame:
    """Return the points that no other beats on both buffer use and cost, thinned if many."""
    lowest = view.rows.group_by(footprint).agg(pl.col(view.cost).min().alias(COST)).sort(footprint)
    is_new_minimum = pl.col(COST) < pl.col(COST).cum_min().shift(fill_value=math.inf)
    points = collect(lowest).cast({COST: pl.Float64}).filter(is_new_minimum)
    return points.gather_every(max(1, math.ceil(len(points) / _LINE_BINS)))
