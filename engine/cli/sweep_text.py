"""Formats what the `sweep` command prints: a summary, a dry run, or a preview of the first rows."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from tilewright.core.blocks import blocks_of
from tilewright.core.text_layout import plural, status_text, table
from tilewright.core.validation_gate import Gate, caveat, is_time
from tilewright.cost.api import make_job
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.sources import TableSource
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets.errors import warn
from tilewright.datasets.manifest import RowTotals
from tilewright.models.declaration import VALIDATED, Model
from tilewright.models.doc_table import INDENT
from tilewright.runtime.threads import ordered_map, thread_count

MAX_PRINTED_ROWS = 1000
_MAX_PREVIEW_CANDIDATES = 1 << 26
"""How many points of a space a preview tries. A filter may reject nearly all of a vast space."""
_MIN_RATE_IN_MILLIONS = 1e5
_MIN_SECONDS = 1e-9


def summary_text(summary: Summary) -> str:
    """Return the summary of a sweep that has been written."""
    row_count = f"{summary.rows:,}"
    resumed_rows = summary.rows - summary.new_rows
    if resumed_rows:
        row_count += f" ({resumed_rows:,} were already there)"
    rate = summary.new_rows / max(summary.seconds, _MIN_SECONDS)
    rate_text = f"{rate / 1e6:,.1f} M" if rate >= _MIN_RATE_IN_MILLIONS else f"{rate:,.0f}"
    facts = [
        ("rows", row_count),
        ("status", status_text(summary.statuses)),
        ("loop", _loop_text(summary)),
        ("rate", f"{rate_text} rows/s over {summary.seconds:.2f} s"),
        ("files", f"{summary.path} ({_files_text(summary)})"),
        ("costs", caveat(summary.validated)),
    ]
    return f"Swept {summary.model}\n{table(facts, indent=INDENT)}"


def dry_run_text(summary: Summary) -> str:
    """Return what a dry run found that the sweep would write."""
    row_count = f"{summary.rows:,}"
    if not summary.exact:
        row_count = f"about {row_count}, estimated from a sample"
    facts = [
        ("rows", row_count),
        ("size", f"about {_files_text(summary)}"),
        ("loop", _loop_text(summary)),
    ]
    return f"Dry run of {summary.model}: nothing was written\n{table(facts, indent=INDENT)}"


def _loop_text(summary: Summary) -> str:
    return f"scalar, because {summary.loop_reason}" if summary.loop == "scalar" else summary.loop


def _files_text(summary: Summary) -> str:
    return f"{size_text(summary.size_bytes)} in {plural(summary.parts, 'file')}"


def warn_of_unprinted_rows(printed_rows: int) -> None:
    warn(f"Only the first {printed_rows:,} rows are shown. Pass -o to store them all.")


class _Preview(NamedTuple):
    """The first rows of a sweep."""

    rows: pa.Table
    statuses: Counter[str]
    """The count of each status: in the whole of a table, or in these rows of a space."""
    is_complete: bool
    """Whether these are all the rows of the sweep."""
    is_validated: bool


def preview_text(
    spec: str, cases: str | None, chip: str | None, columns: str | None, threads: int | None
) -> str:
    """Return the first rows of a sweep as a table, and warn of whatever the table leaves out."""
    threads = thread_count(threads)
    job = make_job(spec, cases, chip, columns, threads, progress=True)
    rows, statuses, is_complete, is_validated = _cost_first_rows(job, threads)
    if not is_complete:
        warn_of_unprinted_rows(len(rows))

    if not columns:
        rows = _drop_uninformative_columns(job.model, rows)

    gate = _choose_gate(job.model, rows, is_validated)
    warn(f"Status: {status_text(statuses)}. {gate.closing()}")
    return _rows_table(job.model, rows, gate)


def _cost_first_rows(job: Job, threads: int) -> _Preview:
    """Cost a table to its end, so that no bad row is missed, but a space only as far as needed."""
    is_table = isinstance(job.source, TableSource)
    candidates = job.source.candidates
    tried = candidates if is_table else min(candidates, _MAX_PREVIEW_CANDIDATES)
    loaders = job.source.loaders(blocks_of(range(tried)))

    tables: list[pa.Table] = []
    totals = RowTotals(validated=job.source.hardware.validated)
    for block, block_totals in ordered_map(job.counted_rows, loaders, threads if is_table else 1):
        if totals.statuses.total() <= MAX_PRINTED_ROWS:
            tables.append(block.table().slice(0, MAX_PRINTED_ROWS))
        totals.add(block_totals)
        if totals.statuses.total() > MAX_PRINTED_ROWS and not is_table:
            break
    statuses = totals.statuses

    rows = pa.concat_tables(tables).slice(0, MAX_PRINTED_ROWS)
    is_complete = tried == candidates and len(rows) == statuses.total()
    if not is_table:
        statuses = Counter(rows["status"].to_pylist())
    return _Preview(
        rows=rows, statuses=statuses, is_complete=is_complete, is_validated=totals.validated
    )


def _drop_uninformative_columns(model: Model, rows: pa.Table) -> pa.Table:
    """Drop the outputs that are always 0, and `validated`, which the closing sentence covers."""
    all_zero = [output.name for output in model.outputs if _is_all_zero(rows, output.name)]
    if all_zero:
        warn(f"These outputs are 0 in every row, so they are not shown: {', '.join(all_zero)}.")
    if VALIDATED in rows.column_names:
        rows = rows.drop_columns([VALIDATED])
    return rows.drop_columns(all_zero)


def _is_all_zero(rows: pa.Table, name: str) -> bool:
    return name in rows.column_names and set(rows[name].to_pylist()) - {None} == {0}


def _choose_gate(model: Model, rows: pa.Table, is_validated: bool) -> Gate:
    """Return a gate whose baseline is the first time in the rows, preferring the objective."""
    for output in (model.results[model.objective], *model.outputs):
        if is_time(output.unit) and output.name in rows.column_names:
            for number, time in enumerate(rows[output.name].to_pylist(), start=1):
                if time:
                    return Gate(is_validated, f"{output.name} of row {number}", time, output.unit)
    return Gate(is_validated)


def _rows_table(model: Model, rows: pa.Table, gate: Gate) -> str:
    text_columns = []
    numeric_positions = []
    for position, name in enumerate(rows.column_names):
        column = rows.column(position)
        unit = model.results[name].unit if name in model.results else ""
        cells = [gate.cell(value, unit) for value in _python_values(column)]
        text_columns.append([gate.heading(name, unit), *cells])
        if column.type in (pa.int64(), pa.float64()):
            numeric_positions.append(position)
    return table(zip(*text_columns, strict=True), right=numeric_positions)


def _python_values(column: pa.ChunkedArray) -> list[object]:
    """Return a column's values, with times as text, because Python's types lack nanoseconds."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    return list(column.to_pylist())
