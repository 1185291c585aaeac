"""Builds the sections that set predicted costs beside measured times."""

from collections.abc import Sequence

import polars as pl

from tilewright.core.text_layout import plural
from tilewright.cost.report import figures, tables
from tilewright.cost.report.aggregates import X, Y, density
from tilewright.cost.report.figures import Trace
from tilewright.cost.report.groups import COST, GROUP, Groups, split_by_group
from tilewright.cost.report.measurements import MEASURED, TIMING, Measurements
from tilewright.cost.report.page import Figure, Heading, Section
from tilewright.cost.report.tables import TableColumn
from tilewright.cost.report.view import ROW, View, assignments, collect

TITLE = "Predicted against measured"
_WORST_MISSES = 100
_RINGED_MISSES = 10
_FASTEST_TILINGS = 5
_DENSITY_BINS = 96
_POINT_BUDGET = 100_000
_POINTS_PER_PLOT = (32, 2000)

FASTEST = " fastest"
EFFICIENCY = " efficiency"
_RATIO = " ratio"


class MeasuredSections:
    """The comparison of a whole dataset with its measurements, and of each problem with its own."""

    def __init__(self, view: View, measurements: Measurements, slices: Groups) -> None:
        self._view = view
        self._measurements = measurements
        self._slices = slices

        ratio = pl.col(COST) / pl.col(MEASURED)
        timings = measurements.table.sort(TIMING, COST, ROW, nulls_last=True)
        once = timings.unique(TIMING, keep="first", maintain_order=True)
        # Where the units differ, only a ratio's distance from the usual one means anything.
        scale = 1.0 if measurements.is_comparable else once.select(ratio.median()).item()
        y = _RATIO if view.is_relative else COST
        self._timings, self._distinct = (
            frame.with_columns((ratio / (scale or 1.0)).alias(_RATIO)).with_columns(
                pl.col(MEASURED).alias(X), pl.col(y).alias(Y)
            )
            for frame in (timings, once)
        )
        self._pairs = self._distinct.drop_nulls(COST)
        if view.where:
            timed = self._timings.drop_nulls(COST).lazy()
            chosen = collect(view.rows.select(ROW).join(timed, ROW)).sort(TIMING, COST, ROW)
            self._pairs = chosen.unique(TIMING, keep="first", maintain_order=True)

        fewest, most = _POINTS_PER_PLOT
        self._points_per_plot = most
        self._by_problem: list[pl.DataFrame] = []
        if view.tiling_columns and view.slices_are_problems:
            numbered = slices.numbered(self._timings.lazy()).sort(GROUP, MEASURED, TIMING, ROW)
            rows = numbered.unique([GROUP, TIMING], keep="first", maintain_order=True).collect()
            self._by_problem = split_by_group(rows, len(slices))
            if len(rows) > _POINT_BUDGET:
                share = _POINT_BUDGET // rows[GROUP].n_unique()
                self._points_per_plot = min(max(share, fewest), most)

    # These members add measured times to the tables of best tilings.

    @property
    def measured_column(self) -> TableColumn:
        return TableColumn(MEASURED, Heading(self._measurements.label, "measured"), tables.quantity)

    @property
    def fastest_column(self) -> TableColumn:
        heading = Heading(f"fastest {self._measurements.label}", "measured")
        return TableColumn(FASTEST, heading, tables.quantity)

    @property
    def efficiency_column(self) -> TableColumn:
        return TableColumn(
            EFFICIENCY, Heading("measured efficiency", "measured"), tables.percentage
        )

    def with_times(self, rows: pl.DataFrame, problems: Groups) -> pl.DataFrame:
        """Add each row's MEASURED time, its problem's FASTEST, and their ratio as EFFICIENCY.

        A problem with only one timing has no FASTEST, since any pick would then look perfect.
        """
        table = self._measurements.table
        timed = problems.numbered(table.lazy())
        lowest = pl.when(pl.col(TIMING).n_unique() > 1).then(pl.col(MEASURED).min())
        fastest = timed.group_by(GROUP).agg(lowest.alias(FASTEST)).collect()
        # Two timings match one row if one of them spells out a value that the other leaves blank.
        times = table.group_by(ROW).agg(pl.col(MEASURED).median())
        rows = rows.join(times, ROW, "left", maintain_order="left")
        rows = rows.join(fastest, GROUP, "left", maintain_order="left")
        return rows.with_columns((pl.col(FASTEST) / pl.col(MEASURED)).alias(EFFICIENCY))

    # These members compare the predictions with the measurements.

    @property
    def _ratio_label(self) -> str:
        return "predicted / measured" + ("" if self._measurements.is_comparable else " (scaled)")

    def _comparison_columns(self) -> list[TableColumn]:
        columns = [
            TableColumn(COST, Heading(self._view.cost_label, "predicted"), tables.quantity),
            self.measured_column,
            TableColumn(_RATIO, Heading(self._ratio_label, "number"), tables.ratio),
        ]
        return columns[1:] if self._view.is_relative else columns

    def _labels(self, points: pl.DataFrame, names: Sequence[str]) -> list[str]:
        """Return the text that each point shows: its inputs and its ratio."""
        columns = [points[name].to_list() for name in (_RATIO, *names)]
        return [
            f"{assignments(dict(zip(names, values, strict=True)))}: "
            f"{self._ratio_label} {tables.ratio(ratio)}"
            for ratio, *values in zip(*columns, strict=True)
        ]

    def _plot(self, pairs: pl.DataFrame, traces: list[Trace]) -> Figure:
        """Plot some traces of the pairs, with the line on which an exact prediction would lie."""
        view = self._view
        ends = pairs.select(low=pl.col(X).min(), high=pl.col(X).max()).row(0)
        if self._measurements.is_comparable:
            traces.append(figures.guide_line(ends, (1, 1) if view.is_relative else ends, "equal"))
        y_title = self._ratio_label if view.is_relative else view.cost_label
        return figures.log_plot(traces, self._measurements.label, y_title)

    def _error_text(self, pairs: pl.DataFrame) -> str:
        error = pairs.select((pl.col(_RATIO) - 1).abs().median()).item()
        timings = plural(len(pairs), "timing")
        text = f"Over {timings} with a prediction, the median error is {error:.1%}"
        if self._measurements.is_comparable:
            return f"{text}."
        return (
            f"{text} after scaling. The measured times are not known to be in {self._view.unit}, "
            "so each ratio is divided by the dataset's median ratio."
        )

    def _unpaired_text(self) -> list[str]:
        absent = self._distinct[ROW].null_count()
        uncosted = self._distinct[COST].null_count() - absent
        reasons = {
            "whose tiling has no row": absent,
            "whose row is illegal or has no cost": uncosted,
        }
        return [
            f"In the whole dataset, there is no prediction for {plural(count, 'timing')} {reason}. "
            "Such a timing is not plotted, but it can be its problem's fastest."
            for reason, count in reasons.items()
            if count
        ]

    def overall(self) -> list[Section]:
        """Return the sections that cover the measurements of all problems."""
        pairs = self._pairs
        notes = [" ".join(self._measurements.notes), *self._unpaired_text()]
        if pairs.is_empty():
            return [Section(TITLE, [*notes, "No row has both a prediction and a measured time."])]

        inputs = [*self._view.problem_columns, *self._measurements.tiling_columns]
        names = [name for name in inputs if pairs[name].n_unique() > 1] or inputs
        size = pl.col(_RATIO).log().abs()
        misses = pairs.sort(size, TIMING, descending=[True, False]).head(_WORST_MISSES)
        worst = misses.head(_RINGED_MISSES)
        cells = density(pairs.lazy().select(X, Y, pl.lit(0).alias(GROUP)), _DENSITY_BINS)
        traces = [
            figures.density_trace(cells, "timings"),
            figures.ringed_trace(worst, self._labels(worst, names), "worst misses"),
        ]
        text = (
            f"{self._error_text(pairs)} Timings that lie close together share a point, which is "
            "darker."
        )
        columns = [*tables.plain_columns(misses.schema, names), *self._comparison_columns()]
        links = self._slices.links(misses)
        miss_text = (
            f"These are the {len(misses):,} of {plural(len(pairs), 'timing')} that the prediction "
            "misses by the largest factor. A ratio below 1 means that the prediction was too fast."
        )
        return [
            Section(TITLE, [*notes, text], [self._plot(pairs, traces)]),
            Section("Worst misses", [miss_text], table=tables.table_of(misses, columns, links)),
        ]

    def of_problem(self, index: int, best_rows: Sequence[int]) -> list[Section]:
        """Return the section on a problem whose best predicted ROW (if any) is in `best_rows`."""
        title = "Fastest measured tilings"
        timings = self._by_problem[index]
        if timings.is_empty():
            return [Section(title, ["This problem has no measured times."])]
        names = self._measurements.tiling_columns
        columns = [*tables.plain_columns(timings.schema, names), *self._comparison_columns()]
        fastest = timings.head(_FASTEST_TILINGS)
        text = f"The table lists the fastest {len(fastest)} of {plural(len(timings), 'timing')}."

        pairs = timings.drop_nulls(COST)
        plots = []
        if not pairs.is_empty():
            text += f" {self._error_text(pairs)}"
            points = pairs.head(self._points_per_plot)
            if len(points) < len(pairs):
                text += f" To keep the page small, only the fastest {len(points):,} are plotted."
            pick = pairs.filter(pl.col(ROW).is_in(best_rows))
            traces = [
                figures.labelled_trace(points, self._labels(points, names), "tilings"),
                figures.ringed_trace(pick, self._labels(pick, names), "best predicted"),
            ]
            plots.append(self._plot(points, traces))
        return [Section(title, [text], plots, tables.table_of(fastest, columns))]
