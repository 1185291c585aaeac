"""Builds the sections of a report: their text, their plots and their tables."""

from typing import Any

import polars as pl

from tilewright.core.text_layout import plural
from tilewright.core.validation_gate import MICROSECONDS, Gate, is_time, unit_of
from tilewright.cost.report import aggregates, figures
from tilewright.cost.report.aggregates import COST, REGION, CostLines
from tilewright.cost.report.page import ReportSection, page_html
from tilewright.cost.report.view import View, collect, legal_rows


class DatasetReport:
    """The report on one view of a dataset."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._unit = view.stored.model.objective_unit
        lowest_cost = collect(view.rows.select(pl.col(view.cost).min())).item()
        self._has_rows = bool(lowest_cost)
        baseline = "the cheapest row of the slice" if is_time(self._unit) else ""
        self._gate = Gate(view.validated, baseline, lowest_cost, self._unit)
        self._cost_label = f"predicted {self._gate.heading(view.cost, self._unit)}"

    def html(self) -> str:
        view = self._view
        survey = view.stored.survey
        introduction = [
            f"{plural(survey.rows, 'row')}, of which {survey.statuses['ok']:,} are legal.",
            self._gate.closing(),
        ]
        if view.slice_values:
            introduction.append(f"The slice drawn is {view.slice_text}.")

        if self._has_rows:
            sections = [*self._cost_sections(), *self._pareto_sections()]
            sections += [self._rejection_section(), self._measured_section()]
        else:
            sections = [self._rejection_section()]
        title = f"{survey.path.resolve().name}: {view.stored.model.name} on {view.stored.chip}"
        return page_html(title, introduction, sections)

    def _for_display(self, frame: pl.DataFrame, column: str = COST) -> pl.DataFrame:
        """Make an unvalidated chip's times relative, so that not even the page's data hold them."""
        factor = self._gate.ratio(1.0, self._unit) if self._gate.hides(self._unit) else 1.0
        return frame.with_columns(pl.col(column) * factor)

    def _cost_sections(self) -> list[ReportSection]:
        view = self._view
        if not view.axes:
            text = "No column of numbers varies, so there is no axis to draw."
            return [ReportSection("Cost", text)]
        cells = self._for_display(aggregates.cost_map(view))
        if len(view.axes) == 2 and len(cells):
            return [self._map_section(cells), self._cliff_section(cells)]
        return [self._cliff_section(cells)]

    def _map_section(self, cells: pl.DataFrame) -> ReportSection:
        view = self._view
        cost_map = figures.CostMap(cells, *view.axes)
        text = "Each cell shows the lowest cost among its rows."
        plots = [cost_map.cost_plot(self._cost_label)]
        if view.region:
            text += (
                f" White lines separate the regions of {view.region}, which the other map names."
            )
            plots.append(cost_map.region_plot())
        return ReportSection(f"Cost over {' and '.join(view.axes)}", text, plots)

    def _cliff_section(self, cells: pl.DataFrame) -> ReportSection:
        view = self._view
        plots = []
        ranked_rows = []
        for axis in view.axes if len(cells) else ():
            lines = aggregates.cost_lines(view, cells, axis)
            lines = lines._replace(points=self._for_display(lines.points))
            cliffs = aggregates.cliffs(lines)
            plots.append(figures.line_plot(lines, cliffs, self._cost_label))
            for cliff in cliffs.to_dicts():
                ranked_rows.append((cliff["steepness"], _cliff_row(lines, cliff)))
        steepest = [row for _, row in sorted(ranked_rows, reverse=True)[: aggregates.MAX_CLIFFS]]
        return ReportSection(
            title="Cliffs",
            text="A cliff is a step at which the cost falls, or grows faster than the size.",
            figures=plots,
            rows=[("step", "at", "cost", view.region or ""), *steepest],
        )

    def _pareto_sections(self) -> list[ReportSection]:
        view = self._view
        tilings = view.stored.model.tilings
        footprint = tilings.footprint if tilings else None
        if not footprint or footprint not in view.stored.schema:
            return []
        cells = self._for_display(aggregates.scatter(view.rows, footprint, view.cost), "y")
        front = self._for_display(aggregates.pareto_front(view, footprint))
        plot = figures.pareto_plot(cells, front, footprint, self._cost_label)
        text = "A row is on the Pareto front if no other is cheaper without using more buffer."
        return [ReportSection("Cost against buffer use", text, [plot])]

    def _rejection_section(self) -> ReportSection:
        stored = self._view.stored
        title = "Reasons for rejection"
        counts = dict(stored.survey.statuses.most_common())
        counts.pop("ok", None)
        if not counts:
            return ReportSection(title, "No row breaks a rule.")
        rows = [("status", "rows", "rule")]
        for status, count in counts.items():
            rows.append((status, f"{count:,}", stored.model.statuses.get(status, "")))
        text = "The counts cover the whole dataset."
        return ReportSection(title, text, [figures.bar_chart(counts)], rows)

    def _measured_section(self) -> ReportSection:
        view = self._view
        title = "Predicted against measured"
        if not view.measured:
            text = "This dataset has no measured times. Name them with --time-column."
            return ReportSection(title, text)
        rows = view.stored.with_times(legal_rows(view.stored, view.all_rows), view.measured)
        cells = aggregates.scatter(rows, view.measured, view.cost)
        unit = unit_of(view.measured.removesuffix("_input"))
        has_one_unit = False
        if unit and is_time(self._unit) and not self._gate.hides(self._unit):
            cells = cells.with_columns(pl.col("x") * MICROSECONDS[unit] / MICROSECONDS[self._unit])
            unit = self._unit
            has_one_unit = True
        measured_label = f"measured {view.measured} ({unit or 'as given'})"
        cells = self._for_display(cells, "y")
        plot = figures.parity_plot(cells, measured_label, self._cost_label, has_one_unit)
        text = "The plot covers the whole dataset, and darker points hold more rows."
        return ReportSection(title, text, [plot])


def _cliff_row(lines: CostLines, cliff: dict[str, Any]) -> tuple[str, ...]:
    step = f"{lines.axis} {cliff['from']:g} to {cliff['to']:g}"
    line = f"{lines.held_axis}={cliff['line']:g}" if lines.held_axis else ""
    region = str(cliff[REGION])
    if cliff["old_region"] != cliff[REGION]:
        region = f"{cliff['old_region']} to {region}"
    return step, line, f"{cliff['ratio']:.2f}x", region
