"""Lazy queries that reduce any number of rows to a few thousand."""

import math
from typing import NamedTuple

import polars as pl

from tilewright.cost.report.view import View, collected

MAP_BINS, LINE_BINS, SCATTER_BINS, LINES, CLIFFS = 256, 2048, 96, 4, 10
COST, REGION, COUNT = " cost", " region", " rows"
"""No user's column starts with a space."""


def _binned(rows: pl.LazyFrame, name: str, bins: int) -> pl.Expr:
    """A column as it is, or with too many values as the lower edge of each one's bin."""
    column = pl.col(name)
    figures = (
        column.min().alias("low"),
        column.max().alias("high"),
        column.approx_n_unique().alias("count"),
    )
    low, high, count = collected(rows.select(figures)).row(0)
    if count <= bins:
        return column
    width = math.ceil((high - low + 1) / bins) if isinstance(low, int) else (high - low) / bins
    return (column - low) // width * width + low  # type: ignore[no-any-return]


def _cheapest(view: View, rows: pl.LazyFrame, keys: list[pl.Expr]) -> pl.DataFrame:
    """For each key, the least cost and its region."""
    region = (pl.col(view.region) if view.region else pl.lit("")).alias(REGION)
    least = collected(rows.group_by(*keys, region).agg(pl.col(view.cost).min().alias(COST)))
    names = least.columns[: len(keys)]
    least = least.drop_nulls(names).with_columns(
        pl.col(REGION).cast(pl.String), pl.col(COST).cast(pl.Float64)
    )
    return least.sort(COST, REGION).unique(names, keep="first", maintain_order=True).sort(names)


def cost_map(view: View) -> pl.DataFrame:
    return _cheapest(view, view.rows, [_binned(view.rows, name, MAP_BINS) for name in view.axes])


class Lines(NamedTuple):
    along: str
    at: str | None
    """The other axis, which has one value on each line."""
    points: pl.DataFrame


def lines(view: View, cells: pl.DataFrame, along: str) -> Lines:
    at = next((name for name in view.axes if name != along), None)
    rows, keys = view.rows, []
    if at:
        edges = cells[at].unique().sort()
        starts = edges.gather(
            sorted({len(edges) * (2 * i + 1) // (2 * LINES) for i in range(LINES)})
        )
        firsts = (
            pl.col(at).filter(pl.col(at) >= start).min().alias(str(start)) for start in starts
        )
        rows, keys = (
            rows.filter(pl.col(at).is_in(collected(rows.select(firsts)).row(0))),
            [pl.col(at)],
        )
    return Lines(along, at, _cheapest(view, rows, [*keys, _binned(rows, along, LINE_BINS)]))


def cliffs(found: Lines) -> pl.DataFrame:
    """The neighbours on a line whose costs differ most, beyond what the step in size explains."""
    line = pl.col(found.at) if found.at else pl.lit(0)
    points = found.points.select(pl.col(found.along).alias("to"), line.alias("line"), COST, REGION)
    before = {"from": "to", "old_cost": COST, "old_region": REGION}
    pairs = points.with_columns(
        pl.col(old).shift().over("line").alias(new) for new, old in before.items()
    )
    ratio, growth = pl.col(COST) / pl.col("old_cost"), (pl.col("to") / pl.col("from")).abs()
    surprise = pl.max_horizontal(1 / ratio, ratio / pl.when(growth >= 1).then(growth).otherwise(1))
    pairs = pairs.drop_nulls().with_columns(ratio=ratio, surprise=surprise)
    return (
        pairs.filter(pl.col("surprise") > 1.05)
        .sort("surprise", "to", descending=[True, False])
        .head(CLIFFS)
    )


def _geometric(name: str, per_doubling: float) -> pl.Expr:
    return 2 ** ((pl.col(name).cast(pl.Float64).log(2) * per_doubling).round() / per_doubling)


def scatter(rows: pl.LazyFrame, x: str, y: str) -> pl.DataFrame:
    """Counts of rows on a logarithmic grid."""
    rows = rows.filter(
        *((pl.col(name) > 0) & pl.col(name).cast(pl.Float64).is_finite() for name in (x, y))
    )
    spans = collected(rows.select((pl.col(n).max() / pl.col(n).min()).log(2) for n in (x, y))).row(
        0
    )
    keys = [
        _geometric(n, SCATTER_BINS / max(span or 0, 0.5))
        for n, span in zip((x, y), spans, strict=True)
    ]
    return collected(
        rows.group_by(keys[0].alias("x"), keys[1].alias("y")).agg(pl.len().alias(COUNT))
    ).sort("x", "y")


def front(view: View, footprint: str) -> pl.DataFrame:
    """The rows that no other beats on both buffer use and cost."""
    least = view.rows.group_by(footprint).agg(pl.col(view.cost).min().alias(COST)).sort(footprint)
    is_new = pl.col(COST) < pl.col(COST).cum_min().shift(fill_value=math.inf)
    points = collected(least).cast({COST: pl.Float64}).filter(is_new)
    return points.gather_every(-(-len(points) // LINE_BINS) or 1)
