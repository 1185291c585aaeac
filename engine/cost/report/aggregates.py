"""Reduces any number of rows to the points that plots need, in streaming queries.

Each query serves all of the slices at once, and its result is sorted by slice. The slices share
one budget of points, so the plots of a page with many slices are coarser.
"""

import math
from functools import cached_property

import polars as pl

from tilewright.cost.report.groups import COST, COUNT, GROUP, Groups
from tilewright.cost.report.view import collect

MAX_CLIFFS = 10
LINES_PER_PLOT = 4
_CELL_BUDGET = 600_000
_MAP_BINS = (16, 256)
_SCATTER_BINS = (12, 96)
_LINE_BINS_PER_MAP_BIN = 8
_MIN_CLIFF_STEEPNESS = 1.05

REGION = " region"
X = " x"
Y = " y"
LINE = " line"
"""The value that the other axis has on one line of a plot."""
_FOOTPRINT = " footprint"


def _bins(slices: int, limits: tuple[int, int]) -> int:
    fewest, most = limits
    return min(max(math.isqrt(_CELL_BUDGET // slices), fewest), most)


def _low(name: str) -> pl.Expr:
    return pl.col(f"{name} low")


def _high(name: str) -> pl.Expr:
    return pl.col(f"{name} high")


def _range(name: str) -> list[pl.Expr]:
    """Return the aggregations that `_low` and `_high` read."""
    return [pl.col(name).min().alias(f"{name} low"), pl.col(name).max().alias(f"{name} high")]


class Aggregates:
    """The points of every slice's plots. They cover the legal rows that have a positive cost.

    If the page may hold only ratios of times, each COST is relative to its slice's lowest.
    """

    def __init__(self, slices: Groups) -> None:
        view = slices.view
        self._view = view
        self.axes = dict(zip((X, Y), view.axes, strict=False))
        """The dataset's name for each of X and Y that is drawn."""
        self.map_bins = _bins(len(slices), _MAP_BINS)
        self.line_bins = self.map_bins * _LINE_BINS_PER_MAP_BIN
        self._scatter_bins = _bins(len(slices), _SCATTER_BINS)

        numbers = {COST: view.cost, **self.axes}
        if view.footprint:
            numbers[_FOOTPRINT] = view.footprint
        is_drawn = [view.is_legal, pl.col(view.cost) > 0]
        is_drawn += [pl.col(name).cast(pl.Float64).is_finite() for name in (view.cost, *view.axes)]
        self._rows = slices.numbered(view.rows.filter(is_drawn)).select(
            GROUP,
            (pl.col(view.region) if view.region else pl.lit("")).alias(REGION),
            *(pl.col(source).alias(name) for name, source in numbers.items()),
        )
        statistics = [pl.len().alias(COUNT)]
        statistics += [each for name in numbers for each in _range(name)]
        statistics += [pl.col(name).approx_n_unique().alias(f"{name} values") for name in self.axes]
        self._statistics = collect(self._rows.group_by(GROUP).agg(statistics)).sort(GROUP)

    def _with_statistics(self, rows: pl.LazyFrame, *columns: pl.Expr) -> pl.LazyFrame:
        """Add, to each row, some expressions of its slice's statistics."""
        return rows.join(self._statistics.select(GROUP, *columns).lazy(), GROUP)

    def _for_display(self, points: pl.DataFrame, name: str = COST) -> pl.DataFrame:
        """Make an unvalidated chip's times relative, so that not even the page's data hold them."""
        if not self._view.is_relative:
            return points
        joined = self._with_statistics(points.lazy(), _low(COST).alias("lowest"))
        return joined.with_columns(pl.col(name) / pl.col("lowest")).drop("lowest").collect()

    def _width(self, axis: str, bins: int) -> pl.Expr:
        """Return the width of a slice's bins along an axis, or null if it needs no binning."""
        span = _high(axis).cast(pl.Float64) - _low(axis).cast(pl.Float64)
        if self._statistics.schema[f"{axis} low"].is_integer():
            width = ((span + 1) / bins).ceil().cast(pl.Int64)
            is_binned = (pl.col(f"{axis} values") > bins) & (width > 1)
        else:
            width = span / bins
            is_binned = pl.col(f"{axis} values") > bins
        return pl.when(is_binned).then(width).alias(f"{axis} width")

    def _binned(self, rows: pl.LazyFrame, axis: str, bins: int) -> pl.LazyFrame:
        """Move each value of an axis to the lower edge of its bin, and keep it as "AXIS value"."""
        widths = self._statistics.select(self._width(axis, bins)).to_series()
        rows = rows.with_columns(pl.col(axis).alias(f"{axis} value"))
        if widths.is_null().all():
            return rows
        width = pl.col(f"{axis} width")
        edge = (pl.col(axis) - _low(axis)) // width * width + _low(axis)
        rows = self._with_statistics(rows, _low(axis), self._width(axis, bins))
        return rows.with_columns(pl.coalesce(edge, axis).alias(axis))

    def summaries(self) -> pl.DataFrame:
        """Return each slice's COUNT of rows, and the widths of its cells and its lines' steps."""
        return self._statistics.select(
            GROUP,
            COUNT,
            *(self._width(axis, self.map_bins) for axis in self.axes),
            *(self._width(axis, self.line_bins).alias(f"{axis} step") for axis in self.axes),
        )

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The COUNT and the lowest COST of each region in each cell, with the cheapest first."""
        rows = self._rows
        for axis in self.axes:
            rows = self._binned(rows, axis, self.map_bins)
        cells = rows.group_by(GROUP, *self.axes, REGION).agg(
            pl.col(COST).min(),
            pl.len().alias(COUNT),
            *(pl.col(f"{axis} value").min() for axis in self.axes),
        )
        displayed = self._for_display(collect(cells).cast({REGION: pl.String}))
        return displayed.sort(GROUP, *self.axes, COST, REGION)

    def regions(self) -> pl.DataFrame:
        """Return the COUNT and the lowest COST of each region, with the most common first."""
        totals = self.cells.group_by(GROUP, REGION).agg(
            pl.col(COUNT).cast(pl.Int64).sum(), pl.col(COST).min()
        )
        return totals.sort(GROUP, COUNT, REGION, descending=[False, True, False])

    def lines(self, axis: str) -> pl.DataFrame:
        """Return the lowest COST along an axis, as X, on a few lines spread over the other axis."""
        rows = self._rows.with_columns(pl.lit(None, pl.Int64).alias(LINE))
        for held in self.axes.keys() - {axis}:
            rows = self._rows.with_columns(pl.col(held).alias(LINE))
            rows = rows.join(self._line_values(held).lazy(), [GROUP, LINE], "semi")
        grouped = self._binned(rows, axis, self.line_bins).group_by(GROUP, LINE, axis, REGION)
        points = collect(grouped.agg(pl.col(COST).min())).cast({REGION: pl.String})
        points = self._for_display(points).rename({axis: X}).sort(GROUP, LINE, X, COST, REGION)
        return points.unique([GROUP, LINE, X], keep="first", maintain_order=True)

    def _line_values(self, held: str) -> pl.DataFrame:
        """Return the values at which lines hold an axis: the middles of equal bands of the map."""
        # A bin's edge may not occur in the data, so each line takes the first value that does.
        edges = self.cells.group_by(GROUP, held).agg(pl.col(f"{held} value").min().alias(LINE))
        place = pl.int_range(pl.len()).over(GROUP)
        middles = [
            pl.len().over(GROUP) * (2 * band + 1) // (2 * LINES_PER_PLOT)
            for band in range(LINES_PER_PLOT)
        ]
        is_middle = pl.any_horizontal(place == middle for middle in middles)
        return edges.sort(GROUP, held).filter(is_middle).select(GROUP, LINE)

    def footprints(self) -> pl.DataFrame:
        """Return the `density` of each slice's rows, with buffer use as X and cost as Y."""
        rows = self._rows.select(GROUP, pl.col(_FOOTPRINT).alias(X), pl.col(COST).alias(Y))
        return self._for_display(density(rows, self._scatter_bins), Y).sort(GROUP, X, Y)

    def pareto_fronts(self) -> pl.DataFrame:
        """Return the points that no other beats on both buffer use, as X, and COST.

        A front with more points than a line has bins is thinned, but keeps its cheapest.
        """
        lowest = self._rows.group_by(GROUP, pl.col(_FOOTPRINT).alias(X)).agg(pl.col(COST).min())
        points = self._for_display(collect(lowest)).sort(GROUP, X)
        earlier = pl.col(COST).cum_min().shift().over(GROUP)
        fronts = points.filter((pl.col(COST) < earlier).fill_null(True))
        size = pl.len().over(GROUP)
        stride = (size + self.line_bins - 1) // self.line_bins
        return fronts.filter((size - 1 - pl.int_range(pl.len()).over(GROUP)) % stride == 0)


def density(rows: pl.LazyFrame, bins: int) -> pl.DataFrame:
    """Return the COUNT and the mean X and Y of the rows in each cell of a logarithmic grid."""
    rows = rows.cast({X: pl.Float64, Y: pl.Float64}).filter(pl.col(X) > 0, pl.col(Y) > 0)
    ranges = collect(rows.group_by(GROUP).agg(*_range(X), *_range(Y)))
    numbers = []
    for name in (X, Y):
        doublings = (_high(name) / _low(name)).log(2).clip(lower_bound=0.5)
        numbers.append((pl.col(name).log(2) * bins / doublings).round().alias(f"{name} bin"))
    cells = rows.join(ranges.lazy(), GROUP).group_by(GROUP, *numbers)
    points = cells.agg(pl.col(X, Y).mean(), pl.len().alias(COUNT))
    return collect(points.select(GROUP, X, Y, COUNT)).sort(GROUP, X, Y)


def cliffs(lines: pl.DataFrame) -> pl.DataFrame:
    """Return each slice's steepest *cliffs*, where the cost falls or grows faster than the size."""
    steps = lines.with_columns(
        previous=pl.col(X).shift().over(GROUP, LINE),
        previous_region=pl.col(REGION).shift().over(GROUP, LINE),
        ratio=pl.col(COST) / pl.col(COST).shift().over(GROUP, LINE),
    ).drop_nulls("previous")

    size_ratio = (pl.col(X) / pl.col("previous")).abs()
    expected_ratio = pl.when(size_ratio >= 1).then(size_ratio).otherwise(1)
    steepness = pl.max_horizontal(1 / pl.col("ratio"), pl.col("ratio") / expected_ratio)
    return (
        steps.with_columns(steepness=steepness)
        .filter(pl.col("steepness") > _MIN_CLIFF_STEEPNESS)
        .sort(GROUP, "steepness", X, LINE, descending=[False, True, False, False])
        .filter(pl.int_range(pl.len()).over(GROUP) < MAX_CLIFFS)
    )
