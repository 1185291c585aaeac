"""Lays out the report on a dataset: what covers all of it, and then a panel for each slice."""

from collections.abc import Iterator

import polars as pl

from tilewright.core.text_layout import plural
from tilewright.core.validation_gate import Gate
from tilewright.cost.report import figures, measured_sections, tables
from tilewright.cost.report.groups import COST, GROUP, LEGAL, MAX_GROUPS, Groups, split_by_group
from tilewright.cost.report.measured_sections import EFFICIENCY, MeasuredSections
from tilewright.cost.report.measurements import Measurements
from tilewright.cost.report.page import Heading, Section, Selector, Table, page_html
from tilewright.cost.report.slice_sections import SliceSections
from tilewright.cost.report.tables import TableColumn
from tilewright.cost.report.view import ROW, View, assignments

_BEST_TILINGS = 10
_RANK = " rank"
_TO_BEST = " to best"


class DatasetReport:
    """The report on one view of a dataset."""

    def __init__(self, view: View, measurements: Measurements | None) -> None:
        self._view = view
        self._no_times_text = "No measured times were given. Add them with --timings."
        if measurements and measurements.are_predictions:
            self._no_times_text = (
                "The dataset's column of times only repeats the predictions, so it is not shown "
                "as measured. Add measured times with --timings."
            )
            measurements = None
        timed = measurements.table if measurements else None
        self._slices = Groups.find(view, view.slice_columns, timed)
        self._measured = measurements and MeasuredSections(view, measurements, self._slices)

        # Without tilings, each row is a problem, and only a short list of them is of any use.
        self._problems: Groups | None = None
        if view.slices_are_problems:
            self._problems = self._slices
        elif view.tiling_columns or self._slices.table[LEGAL].sum() <= MAX_GROUPS:
            self._problems = Groups.find(view, view.problem_columns, timed)
        self._ranks_tilings = bool(view.tiling_columns) and view.slices_are_problems

    def html(self) -> str:
        stored = self._view.stored
        parts: list[Section | Selector] = []
        best = pl.DataFrame()
        if self._problems:
            best = self._problems.best_rows(_BEST_TILINGS if self._ranks_tilings else 1)
            if self._problems.total > 1 or not self._ranks_tilings:
                parts.append(self._problem_section(self._problems, best))
        if self._measured:
            parts += self._measured.overall()
        parts.append(Selector(self._slice_noun.title(), self._slices.labels, self._panels(best)))
        parts.append(self._rejection_section())
        if not self._measured:
            parts.append(Section(measured_sections.TITLE, [self._no_times_text]))
        title = f"{stored.survey.path.resolve().name}: {stored.model.name} on {stored.chip}"
        return page_html(title, self._introduction(), parts)

    @property
    def _slice_noun(self) -> str:
        return "problem" if self._view.slices_are_problems else "slice"

    def _introduction(self) -> list[str]:
        view = self._view
        survey = view.stored.survey
        slices = self._slices
        legal = survey.statuses["ok"]
        share = "all" if legal == survey.rows else f"{legal:,} of them"
        text = f"The dataset has {plural(survey.rows, 'row')}, {share} legal."
        if view.where:
            text += f" The page covers those with {assignments(view.where)}."
        if slices.total > 1:
            text += f" They make up {plural(slices.total, self._slice_noun)}."
        if slices.shared_values:
            text += f" Every {self._slice_noun} shown has {slices.shared_values}."
        paragraphs = [text, *self._limit_text(slices, self._slice_noun, "The menu")]

        if objective := view.stored.manifest.spec.get("objective"):
            paragraphs.append(
                f"The search kept each problem's best rows by the objective {objective}. This page "
                f"orders those rows by {view.stored.model.objective} instead."
            )
        paragraphs.append(Gate(view.stored.validated).closing())
        if self._measured:
            paragraphs[-1] += (
                " Only what is labelled as measured comes from a device. In the tables, "
                "predictions are blue and in italics, and measurements are orange."
            )
        return paragraphs

    def _limit_text(self, groups: Groups, noun: str, holder: str) -> list[str]:
        if len(groups) == groups.total:
            return []
        order = "those with measured times, and then the first" if self._measured else "the first"
        return [
            f"{holder} is limited to {len(groups):,} of the {plural(groups.total, noun)}: {order} "
            "in the dataset. To see others, give `tilewright report` NAME=VALUE words that select "
            "them."
        ]

    def _tiling_columns(self, rows: pl.DataFrame, costs: list[TableColumn]) -> list[TableColumn]:
        """Return the columns of a table of tilings, with the costs and times right after them."""
        view = self._view
        outputs = [name for name in (view.region, view.footprint) if name]
        return [
            *tables.plain_columns(rows.schema, view.tiling_columns),
            *costs,
            *tables.plain_columns(rows.schema, outputs),
        ]

    def _problem_section(self, problems: Groups, best: pl.DataFrame) -> Section:
        """Return the table that has a row for each problem, with its best tiling if it has any."""
        view = self._view
        picks = best.unique(GROUP, keep="first")
        rows = problems.table.join(picks, GROUP, "left", maintain_order="left")
        paragraphs = self._limit_text(problems, "problem", "The table")
        links = self._slices.links(rows)
        text = "Click a heading to sort by it" + (", or a row to see its plots." if links else ".")
        if problems is not self._slices and problems.shared_values:
            text = f"Every problem shown has {problems.shared_values}. {text}"
        if rows[COST].null_count():
            text += " A problem without a legal row has dashes."
        cost_format = tables.quantity
        if view.is_relative:
            rows = rows.with_columns(pl.col(COST) / pl.col(COST).filter(pl.col(COST) > 0).min())
            cost_format = tables.ratio
            text += " Times are relative to the lowest in this table."
        paragraphs.append(text)

        costs = [TableColumn(COST, Heading(view.cost_label, "predicted"), cost_format)]
        if measured := self._measured:
            rows = measured.with_times(rows, problems)
            costs.append(measured.measured_column)
            if view.tiling_columns:
                costs += [measured.fastest_column, measured.efficiency_column]
                paragraphs.append(_efficiency_text(rows[EFFICIENCY].drop_nulls()))
        columns = tables.plain_columns(rows.schema, problems.varying)
        columns += self._tiling_columns(rows, costs)
        title = "Predicted cost of each problem"
        if view.tiling_columns:
            title = "Best predicted tiling of each problem"
            columns.append(TableColumn(LEGAL, Heading("legal rows", "number"), tables.quantity))
        return Section(title, paragraphs, table=tables.table_of(rows, columns, links))

    def _panels(self, best: pl.DataFrame) -> Iterator[list[Section]]:
        plots = SliceSections(self._slices)
        if not self._ranks_tilings:
            yield from map(plots.sections, range(len(self._slices)))
            return

        best, columns = self._ranking(best)
        for index, rows in enumerate(split_by_group(best, len(self._slices))):
            sections = []
            if not rows.is_empty():
                text = (
                    f"The table lists the {plural(len(rows), 'tiling')} with the lowest predicted "
                    f"{self._view.cost}."
                )
                table = tables.table_of(rows, columns)
                sections.append(Section("Best predicted tilings", [text], table=table))
            if self._measured:
                sections += self._measured.of_problem(index, rows[ROW].head(1).to_list())
            yield [*sections, *plots.sections(index)]

    def _ranking(self, best: pl.DataFrame) -> tuple[pl.DataFrame, list[TableColumn]]:
        """Return the rows and the columns of the tables of each problem's best tilings."""
        view = self._view
        lowest = pl.col(COST).first().over(GROUP)
        best = best.with_columns(
            pl.int_range(1, pl.len() + 1).over(GROUP).alias(_RANK),
            pl.when(lowest > 0).then(pl.col(COST) / lowest).alias(_TO_BEST),
        )
        costs = [TableColumn(_TO_BEST, Heading("predicted / best", "predicted"), tables.ratio)]
        if not view.is_relative:
            heading = Heading(view.cost_label, "predicted")
            costs.insert(0, TableColumn(COST, heading, tables.quantity))
        if self._measured:
            best = self._measured.with_times(best, self._slices)
            costs += [self._measured.measured_column, self._measured.efficiency_column]
        rank = TableColumn(_RANK, Heading("rank", "number"))
        return best, [rank, *self._tiling_columns(best, costs)]

    def _rejection_section(self) -> Section:
        stored = self._view.stored
        title = "Reasons for rejection"
        counts = dict(stored.survey.statuses.most_common())
        counts.pop("ok", None)
        if not counts:
            return Section(title, ["No row breaks a rule."])
        headings = [Heading("status"), Heading("rows", "number"), Heading("rule")]
        rows = [
            (status, f"{count:,}", stored.model.statuses.get(status, ""))
            for status, count in counts.items()
        ]
        text = "The counts cover the whole dataset."
        return Section(title, [text], [figures.bar_chart(counts)], Table(headings, rows))


def _efficiency_text(efficiencies: pl.Series) -> str:
    text = "A tiling's efficiency is its problem's fastest measured time, divided by its own."
    if efficiencies.is_empty():
        return f"{text} No problem has times for both its best predicted tiling and another."
    mean = efficiencies.to_frame().select(pl.all().log().mean().exp()).item()
    return (
        f"{text} Its geometric mean is {mean:.1%}, over the {plural(len(efficiencies), 'problem')} "
        "with times for both the best predicted tiling and another."
    )
