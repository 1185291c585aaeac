"""What a report says about a view."""

from collections.abc import Iterator

import polars as pl

from tilewright.core.text_layout import plural
from tilewright.core.validation_gate import MICROSECONDS, Gate, is_time, unit_of
from tilewright.cost.report import aggregates, figures
from tilewright.cost.report.aggregates import COST, REGION, Lines
from tilewright.cost.report.page import ReportSection, page
from tilewright.cost.report.view import View, collected, legal_rows


class Report:
    def __init__(self, view: View) -> None:
        self._view, self._unit = view, view.stored.model.objective_unit
        least = collected(view.rows.select(pl.col(view.cost).min())).item()
        baseline = "the cheapest row of the slice" * is_time(self._unit)
        self._gate, self._has_rows = Gate(view.validated, baseline, least, self._unit), bool(least)
        self._label = f"predicted {self._gate.heading(view.cost, self._unit)}"

    def _gated(self, frame: pl.DataFrame, name: str = COST) -> pl.DataFrame:
        """No hidden time reaches the page, even as data."""
        factor = self._gate.ratio(1.0, self._unit) if self._gate.hides(self._unit) else 1.0
        return frame.with_columns(pl.col(name) * factor)

    def html(self) -> str:
        view, stored = self._view, self._view.stored
        legal = stored.survey.statuses["ok"]
        lead = [f"{plural(stored.survey.rows, 'row')}, of which {legal:,} are legal."]
        lead += [self._gate.closing()]
        lead += [f"The slice drawn is {view.slice_text}."] * bool(view.pinned)
        sections = [*self._costs(), self._pareto()] if self._has_rows else []
        sections += [self._rejections(), self._measured() if self._has_rows else None]
        title = f"{stored.survey.path.resolve().name}: {stored.model.name} on {stored.chip}"
        return page(title, lead, filter(None, sections))

    def _costs(self) -> Iterator[ReportSection]:
        view = self._view
        if not view.axes:
            yield ReportSection("Cost", "No column of numbers varies, so there is no axis to draw.")
            return
        cells = self._gated(aggregates.cost_map(view))
        if len(view.axes) == 2 and len(cells):
            grid = figures.Map(cells, *view.axes)
            text = "Each cell has the least cost of its rows."
            text += (
                f" White lines part the regions of {view.region}, which the other map names."
                * bool(view.region)
            )
            plots = [grid.costs(self._label), *([grid.regions()] if view.region else [])]
            yield ReportSection(f"Cost over {' and '.join(view.axes)}", text, plots)
        plots, rows = [], []
        for along in view.axes if len(cells) else ():
            found = aggregates.lines(view, cells, along)
            found = found._replace(points=self._gated(found.points))
            cliffs = aggregates.cliffs(found)
            plots.append(figures.line_plot(found, cliffs, self._label))
            rows += [(cliff["surprise"], _cliff_row(found, cliff)) for cliff in cliffs.to_dicts()]
        steepest = [row for _, row in sorted(rows, reverse=True)[: aggregates.CLIFFS]]
        text = "Steps on these lines at which the cost falls, or grows faster than the size."
        yield ReportSection(
            "Cliffs", text, plots, [("step", "at", "cost", view.region or ""), *steepest]
        )

    def _pareto(self) -> ReportSection | None:
        view, tilings = self._view, self._view.stored.model.tilings
        footprint = tilings and tilings.footprint
        if not footprint or footprint not in view.stored.schema:
            return None
        cells = self._gated(aggregates.scatter(view.rows, footprint, view.cost), "y")
        front = self._gated(aggregates.front(view, footprint))
        text = "On the front, nothing is cheaper without more of the buffer."
        return ReportSection(
            "Cost against buffer use", text, [figures.pareto(cells, front, footprint, self._label)]
        )

    def _rejections(self) -> ReportSection:
        stored = self._view.stored
        counts = {name: n for name, n in stored.survey.statuses.most_common() if name != "ok"}
        if not counts:
            return ReportSection("Reasons for rejection", "No row breaks a rule.")
        rows = [(name, f"{n:,}", stored.model.statuses.get(name, "")) for name, n in counts.items()]
        plots = [figures.bars(counts)]
        return ReportSection(
            "Reasons for rejection",
            "Over the whole dataset.",
            plots,
            [("status", "rows", "rule"), *rows],
        )

    def _measured(self) -> ReportSection:
        view, title = self._view, "Predicted against measured"
        if not view.measured:
            return ReportSection(
                title, "This dataset has no measured times. Name them with --time-column."
            )
        cells = aggregates.scatter(
            legal_rows(view.stored, view.everything), view.measured, view.cost
        )
        unit = unit_of(view.measured.removesuffix("_input"))
        has_one_unit = bool(unit) and is_time(self._unit) and not self._gate.hides(self._unit)
        if has_one_unit:
            cells = cells.with_columns(
                pl.col("x") * MICROSECONDS[str(unit)] / MICROSECONDS[self._unit]
            )
        across = f"measured {view.measured} ({self._unit if has_one_unit else unit or 'as given'})"
        plot = figures.against(self._gated(cells, "y"), across, self._label, has_one_unit)
        return ReportSection(title, "Over the whole dataset; darker points hold more rows.", [plot])


def _cliff_row(found: Lines, cliff: dict[str, object]) -> tuple[str, ...]:
    regions = dict.fromkeys(map(str, (cliff["old_region"], cliff[REGION])))
    step = f"{found.along} {cliff['from']:g} to {cliff['to']:g}"
    at = f"{found.at}={cliff['line']:g}" if found.at else ""
    return step, at, f"{cliff['ratio']:.2f}x", " to ".join(regions)
