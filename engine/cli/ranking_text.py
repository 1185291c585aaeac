"""Formats what the `best` command prints: a table of tilings for each problem, or a summary."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.cli.sweep_text import MAX_PRINTED_ROWS, warn_of_unprinted_rows
from tilewright.core.text_layout import plural, printable, status_text, table
from tilewright.core.validation_gate import Gate, caveat, is_time
from tilewright.cost.explain.query import settings_text
from tilewright.cost.search.api import SearchResult
from tilewright.cost.search.own_objective import outputs_in
from tilewright.cost.search.results import rows_of
from tilewright.cost.space.spec import OBJECTIVE
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import warn
from tilewright.models.declaration import GAIN, RANK, REJECTIONS, VALIDATED, Input, Model
from tilewright.models.doc_table import INDENT

Row = dict[str, Any]

_MAX_TABLE_WIDTH = 120
"""A table that is wider than this is printed as two."""
_MAX_CAUTIONED_PROBLEMS = 10_000
"""How many problems are checked for cautions, which run as plain Python."""
_SIGNIFICANT_DIGITS = 6


def result_text(result: SearchResult) -> str:
    """Return the tilings that a search found, or only a summary if it has stored them."""
    if result.written is None:
        return _ranking_text(result)
    return _summary_text(result, result.written)


def _summary_text(result: SearchResult, summary: Summary) -> str:
    """Return the summary of a search whose rows have been written."""
    facts = [
        ("problems", f"{result.plan.problems.size:,}, with {result.candidates:,} candidates"),
        *([("objective", str(objective))] if (objective := result.plan.spec.objective) else []),
        ("rows", f"{summary.rows:,}"),
        ("status", status_text(summary.statuses)),
        ("files", f"{summary.path} ({size_text(summary.size_bytes)})"),
        ("costs", caveat(summary.validated)),
    ]
    return f"Searched {summary.model}\n{table(facts, indent=INDENT)}"


def warn_of_cautions(result: SearchResult) -> None:
    """Give each of the model's cautions once, with the number of problems that it applies to."""
    plan = result.plan
    tilings = plan.model.tilings
    if not (tilings and tilings.baseline):
        return
    checked = min(plan.problems.size, _MAX_CAUTIONED_PROBLEMS)
    columns = {name: plan.baselines.arrow(name)[:checked] for name in plan.baselines.columns}
    rows = rows_of(result.evaluator, Block(columns, checked))
    counts = Counter(caution for row in rows for caution in tilings.cautions(row))
    for caution, count in counts.items():
        warn(f"For {count:,} of {plural(checked, 'problem')}: {caution}")


def _ranking_text(result: SearchResult) -> str:
    """Return a table of the best tilings of each problem."""
    model = result.plan.model
    rows = result.table.slice(0, MAX_PRINTED_ROWS).to_pylist()
    if len(rows) < len(result.table):
        warn_of_unprinted_rows(len(rows))

    # The columns come in this order: the problem, the rank, the tiling, the status, the outputs.
    names = result.table.column_names
    problem_names = names[: names.index(RANK)]
    tiling_names = names[names.index(RANK) + 1 : names.index("status")]
    if not result.requested_outputs:
        tiling_names = [name for name in tiling_names if not _is_always_default(model, rows, name)]
    output_names = _outputs_to_print(result)
    notes = [_caveat_text(model, rows, output_names)]
    if objective := result.plan.spec.objective:
        # An expression of times would show the times of an unvalidated chip.
        units = [model.results[name].unit for name in outputs_in(objective, model)]
        if all(row[VALIDATED] for row in rows) or not any(map(is_time, units)):
            output_names.append(OBJECTIVE)
        notes.append(printable(f"The tilings are ranked by the spec's objective: {objective}"))

    rows_by_problem: dict[int, list[Row]] = {}
    for index, row in zip(result.problems[: len(rows)].tolist(), rows, strict=True):
        rows_by_problem.setdefault(index, []).append(row)

    blocks = []
    for index, problem_rows in rows_by_problem.items():
        title = _problem_title(index, problem_rows[0], problem_names)
        body = _problem_body(model, problem_rows, [*tiling_names, *output_names])
        blocks.append(f"{title}\n{body}")

    if GAIN in output_names:
        notes.append("The gain is the predicted speed-up over the baseline.")
    notes.append(f"Run `tilewright models {model.name}` for the meaning of each column.")
    return "\n\n".join([*blocks, "\n".join(notes)])


def _outputs_to_print(result: SearchResult) -> list[str]:
    """Return the outputs that the user asked for, or else the model's usual ones and the gain."""
    model = result.plan.model
    if result.requested_outputs:
        return [
            name
            for name in result.requested_outputs
            if name in model.results or name in model.added_names
        ]
    usual = model.tilings.shown if model.tilings and model.tilings.shown else [model.objective]
    gain = [GAIN] if GAIN in model.added_names else []
    return [name for name in (*usual, *gain) if name in result.table.column_names]


def _is_always_default(model: Model, rows: Sequence[Row], name: str) -> bool:
    """Return whether a tiling field has, in every row, the value that it would have if left out."""
    column = model.arguments.get(name)
    if name not in model.tiling_fields or not isinstance(column, Input) or column.default is None:
        return False
    for row in rows:
        default = row.get(column.like, column.default) if column.like else column.default
        if row[name] not in (None, default):
            return False
    return True


def _problem_title(index: int, row: Row, problem_names: Sequence[str]) -> str:
    values = {name: row[name] for name in problem_names if row[name] is not None}
    title = f"Problem {index + 1}"
    return printable(f"{title}: {settings_text(values)}") if values else title


def _problem_body(model: Model, rows: Sequence[Row], names: Sequence[str]) -> str:
    """Return the tables of one problem's tilings, or the reason that it has none."""
    first = rows[0]
    if first[RANK] is None:
        reason = f"No tiling is legal, because of the rule {first['status']!r}: {first[REJECTIONS]}"
        return INDENT + printable(reason)

    lines = []
    ranking = _ProblemRanking(model, rows)
    if model.baseline_names and not ranking.has_legal_baseline:
        lines.append(
            f"{INDENT}The baseline is illegal here, so times are relative to the first row."
        )

    whole_table = ranking.table(names, with_baseline=True)
    header_width = whole_table.index("\n")
    details = [name for name in names if name in model.results and name != model.objective]
    if header_width > _MAX_TABLE_WIDTH and details:
        essentials = [name for name in names if name not in details]
        lines.append(ranking.table(essentials, with_baseline=True))
        lines.append("")
        lines.append(ranking.table(details, with_baseline=False))
    else:
        lines.append(whole_table)
    return "\n".join(lines)


class _ProblemRanking:
    """The ranked tilings of one problem, with the baseline that their times are relative to."""

    def __init__(self, model: Model, rows: Sequence[Row]) -> None:
        self._model = model
        self._rows = rows
        self._baseline = {name: rows[0][column] for column, name in model.baseline_names.items()}
        self.has_legal_baseline = self._baseline.get(model.objective) is not None

        reference = self._baseline if self.has_legal_baseline else rows[0]
        unit = model.objective_unit
        reference_time = reference[model.objective] if is_time(unit) else None
        self._gate = Gate(all(row[VALIDATED] for row in rows), "", reference_time, unit)

    def table(self, names: Sequence[str], with_baseline: bool) -> str:
        """Return these columns as a table, with a last row for the baseline if that is legal."""
        lines = [[RANK, *(self._gate.heading(name, self._unit(name)) for name in names)]]
        lines += [[str(row[RANK]), *self._cells(row, names)] for row in self._rows]
        if with_baseline and self.has_legal_baseline:
            lines.append(["baseline", *self._cells(self._baseline, names)])
        return table(lines, right=range(len(names) + 1), indent=INDENT)

    def _cells(self, row: Row, names: Sequence[str]) -> list[str]:
        return [self._cell(name, row[name]) if name in row else "" for name in names]

    def _cell(self, name: str, value: Any) -> str:
        unit = self._unit(name)
        if value is not None and name == GAIN:
            return f"{value - 1:+.1%}"
        if value is not None and unit == "share":
            return f"{value:.1%}"
        if isinstance(value, float) and not self._gate.hides(unit):
            return np.format_float_positional(
                value, _SIGNIFICANT_DIGITS, fractional=False, trim="-"
            )
        return self._gate.cell(value, unit)

    def _unit(self, name: str) -> str:
        output = self._model.results.get(name.removeprefix("baseline_"))
        return output.unit if output else ""


def _caveat_text(model: Model, rows: Sequence[Row], output_names: Sequence[str]) -> str:
    """Return the sentences that say that costs are predictions, and what times are relative to."""
    is_validated = all(row[VALIDATED] for row in rows)
    units = [model.results[name].unit for name in output_names if name in model.results]
    if not any(map(is_time, units)):
        return Gate(is_validated).closing()
    if model.tilings and model.tilings.baseline:
        return Gate(is_validated, f"{model.tilings.baseline_name} of each problem").closing()
    return Gate(is_validated, "the first row of each problem").closing()
