"""Builds the sections that draw the predicted cost of one slice."""

from typing import Any

import polars as pl

from tilewright.core.text_layout import plural, status_text
from tilewright.cost.report import aggregates, figures, tables
from tilewright.cost.report.aggregates import LINE, REGION, Aggregates, X, Y
from tilewright.cost.report.figures import tick_text
from tilewright.cost.report.groups import COST, COUNT, GROUP, LEGAL, Groups, split_by_group
from tilewright.cost.report.page import Heading, Section, Table
from tilewright.cost.report.tables import TableColumn

_SHARE = " share"


class SliceSections:
    """The plots of every slice. All of the queries run once, when this is created."""

    def __init__(self, slices: Groups) -> None:
        self._view = slices.view
        self._legal_counts = slices.table[LEGAL].to_list()
        self._rejections = slices.rejections()
        self._points = points = Aggregates(slices)
        self._summaries = {row[GROUP]: row for row in points.summaries().iter_rows(named=True)}

        def split(frame: pl.DataFrame) -> list[pl.DataFrame]:
            return split_by_group(frame, len(slices))

        self._cells = split(points.cells)
        self._colours = figures.region_colours(points.cells[REGION].unique().sort())
        share = (pl.col(COUNT) / pl.col(COUNT).sum().over(GROUP)).alias(_SHARE)
        self._regions = split(points.regions().with_columns(share))
        lines = {axis: points.lines(axis) for axis in points.axes}
        self._lines = {axis: split(frame) for axis, frame in lines.items()}
        self._cliffs = {axis: split(aggregates.cliffs(frame)) for axis, frame in lines.items()}
        if self._view.footprint:
            self._footprints = split(points.footprints())
            self._fronts = split(points.pareto_fronts())

    def _row_counts(self, index: int) -> str:
        """Say how many of a slice's rows are legal, and what is wrong with the others."""
        legal = self._legal_counts[index]
        text = f"There are {legal:,} legal rows." if legal != 1 else "There is 1 legal row."
        if rejections := self._rejections.get(index):
            text += f" The rejected rows, by status, are: {status_text(rejections)}."
        return text

    def sections(self, index: int) -> list[Section]:
        summary = self._summaries.get(index)
        if summary is None:
            text = "No legal row has a positive cost and a value on each axis, so nothing is drawn."
            return [Section("Predicted cost", [self._row_counts(index), text])]
        sections = [self._map_section(index, summary)]
        if self._view.axes:
            sections.append(self._cliff_section(index, summary))
        if self._view.footprint:
            sections.append(self._pareto_section(index))
        return sections

    def _map_section(self, index: int, summary: dict[str, Any]) -> Section:
        view = self._view
        paragraphs = [self._row_counts(index)]
        if undrawn := self._legal_counts[index] - summary[COUNT]:
            paragraphs.append(
                f"The plots and the table leave out {plural(undrawn, 'legal row')} without a "
                "positive cost or without a value on an axis."
            )
        if view.is_relative:
            paragraphs.append("Times are relative to the cheapest of these rows.")
        if not view.axes:
            paragraphs.append("No column of numbers varies, so there is no axis to draw.")
        table = self._region_table(index)
        if len(view.axes) < 2:
            return Section("Predicted cost", [" ".join(paragraphs)], table=table)

        cost_map = figures.CostMap(self._cells[index], *view.axes)
        plots = [cost_map.cost_plot(view.cost_label)]
        widths = self._bin_widths(summary, "width")
        paragraphs.append("Each cell shows the lowest cost among its rows.")
        if view.merged_columns:
            paragraphs.append(f"Those may differ in {', '.join(view.merged_columns)}.")
        if widths:
            paragraphs.append(
                f"To keep within about {self._points.map_bins} cells a side, a cell spans "
                f"{widths}, upward from its label."
            )
        if view.region:
            plots.append(cost_map.region_plot(self._colours, is_binned=bool(widths)))
            paragraphs.append(_region_map_text(view.region, is_binned=bool(widths)))
        title = f"Predicted cost over {' and '.join(view.axes)}"
        return Section(title, [" ".join(paragraphs)], plots, table)

    def _bin_widths(self, summary: dict[str, Any], kind: str) -> str:
        """Describe the bins of the axes that have any, as in "4 in rows and 8 in cols"."""
        widths = {name: summary[f"{axis} {kind}"] for axis, name in self._points.axes.items()}
        return " and ".join(f"{width:,g} in {name}" for name, width in widths.items() if width)

    def _region_table(self, index: int) -> Table | None:
        view = self._view
        if not view.region:
            return None
        cost_format = tables.ratio if view.is_relative else tables.quantity
        columns = [
            TableColumn(REGION, Heading(view.region)),
            TableColumn(COUNT, Heading("rows", "number"), tables.quantity),
            TableColumn(_SHARE, Heading("share", "number"), tables.percentage),
            TableColumn(COST, Heading(f"lowest {view.cost_label}", "predicted"), cost_format),
        ]
        return tables.table_of(self._regions[index], columns)

    def _cliff_section(self, index: int, summary: dict[str, Any]) -> Section:
        view = self._view
        names = self._points.axes
        plots = []
        ranked_rows = []
        for axis, name in names.items():
            held = names.get(Y if axis == X else X)
            cliffs = self._cliffs[axis][index]
            lines = self._lines[axis][index]
            if lines[X].n_unique() > 1:
                plots.append(figures.line_plot(lines, cliffs, name, held, view.cost_label))
            for cliff in cliffs.to_dicts():
                ranked_rows.append((-cliff["steepness"], _cliff_row(name, held, cliff)))

        text = (
            "A cliff is a step at which the predicted cost falls, or grows faster than the size. "
            f"Each plot follows up to {aggregates.LINES_PER_PLOT} lines, and the table lists up "
            f"to {aggregates.MAX_CLIFFS} of the steepest cliffs on them."
        )
        if steps := self._bin_widths(summary, "step"):
            text += f" A point is the lowest cost over a span of {steps}."
        if view.merged_columns:
            text += (
                f" The rows on a line also differ in {', '.join(view.merged_columns)}, which may "
                "be the true cause of a step."
            )
        if not plots:
            text = "There are too few rows to draw a line."
        headings = [Heading("step"), Heading("at"), Heading("predicted change", "predicted")]
        if view.region:
            headings.append(Heading(view.region))
        rows = [row[: len(headings)] for _, row in sorted(ranked_rows)[: aggregates.MAX_CLIFFS]]
        return Section("Cliffs", [text], plots, Table(headings, rows))

    def _pareto_section(self, index: int) -> Section:
        view = self._view
        assert view.footprint
        unit = view.stored.model.results[view.footprint].unit
        title = f"{view.footprint} ({unit})" if unit else view.footprint
        front = self._fronts[index]
        plot = figures.pareto_plot(self._footprints[index], front, title, view.cost_label)
        text = (
            "A row is on the Pareto front if no other is cheaper without using more buffer. Rows "
            "that lie close together share a point, which is darker."
        )
        if not view.slices_are_problems:
            text += " These rows belong to different problems, so they are not alternatives."
        if len(front) > self._points.line_bins // 2:
            text += f" A front is thinned to at most {self._points.line_bins:,} points."
        return Section("Predicted cost against buffer use", [text], [plot])


def _region_map_text(region: str, is_binned: bool) -> str:
    if is_binned:
        text = f"The second map names the {region}, and is chequered where cells hold several."
    else:
        text = f"The second map names the {region} of each cell's cheapest row."
    return f"{text} A diamond points out a {region} that colours few cells or none."


def _cliff_row(axis: str, held: str | None, cliff: dict[str, Any]) -> tuple[str, ...]:
    step = f"{axis} {tick_text(cliff['previous'])} to {tick_text(cliff[X])}"
    line = f"{held}={tick_text(cliff[LINE])}" if held else "-"
    region = cliff[REGION]
    if cliff["previous_region"] != region:
        region = f"{cliff['previous_region']} to {region}"
    return step, line, tables.ratio(cliff["ratio"]), region
