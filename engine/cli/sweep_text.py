"""What `sweep` prints."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from tilewright.core.blocks import blocks_of
from tilewright.core.text_layout import plural, status_text, table
from tilewright.core.validation_gate import Gate, caveat, is_time
from tilewright.cost.api import make_job
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.sources import TableSource
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets.errors import warn
from tilewright.models.declaration import VALIDATED
from tilewright.runtime.threads import ordered_map, thread_count

PREVIEW_ROWS = 1000
_PREVIEW_CANDIDATES = 1 << 26


def summary_text(summary: Summary) -> str:
    old_rows = summary.rows - summary.new_rows
    rate = summary.new_rows / max(summary.seconds, 1e-9)
    pace = f"{rate / 1e6:,.1f} M" if rate >= 1e5 else f"{rate:,.0f}"
    lines = [
        ("rows", f"{summary.rows:,}" + (f" ({old_rows:,} were already there)" if old_rows else "")),
        ("status", status_text(summary.statuses)),
        ("loop", _loop_text(summary)),
        ("rate", f"{pace} rows/s over {summary.seconds:.2f} s"),
        ("files", f"{summary.path} ({_size(summary)})"),
        ("costs", caveat(summary.validated)),
    ]
    return f"Swept {summary.model}\n{table(lines, indent='  ')}"


def plan_text(summary: Summary) -> str:
    rows = f"{summary.rows:,}" if summary.exact else f"about {summary.rows:,}, going by a sample"
    lines = [("rows", rows), ("size", f"about {_size(summary)}"), ("loop", _loop_text(summary))]
    return f"Dry run of {summary.model}: nothing was written\n{table(lines, indent='  ')}"


def _loop_text(summary: Summary) -> str:
    return f"scalar, because {summary.loop_reason}" if summary.loop == "scalar" else summary.loop


def _size(summary: Summary) -> str:
    return f"{size_text(summary.size_bytes)} in {plural(summary.parts, 'file')}"


def preview(
    spec: str, cases: str | None, chip: str | None, columns: str | None, threads: int | None
) -> str:
    """The first rows as a table. What is left out is said on standard error."""
    job = make_job(spec, cases, chip, columns, thread_count(threads), progress=True)
    rows, statuses, is_whole = _first_rows(job, thread_count(threads))
    validated = pc.all(rows[VALIDATED]).as_py() if VALIDATED in job.names else None
    idle = [] if columns else [o.name for o in job.model.outputs if _is_all_zero(rows, o.name)]
    rows = rows.drop_columns([*idle, *[VALIDATED] * (VALIDATED in job.names and not columns)])
    if not is_whole:
        warn(f"Only the first {len(rows):,} rows are shown. Pass -o to store them all.")
    if idle:
        warn(f"Not shown, being 0 in every row: {', '.join(idle)}.")
    gate = _gate(job, rows, job.source.hardware.validated and validated is not False)
    warn(f"Status: {status_text(statuses)}. {gate.closing()}")
    units = [job.model.results.get(name, job.model.status).unit for name in rows.column_names]
    numbers = [i for i, field in enumerate(rows.schema) if field.type in (pa.int64(), pa.float64())]
    cells = [[gate.cell(v, unit) for v in _values(c)] for c, unit in zip(rows, units, strict=True)]
    header = list(map(gate.heading, rows.column_names, units))
    return table([header, *zip(*cells, strict=True)], right=numbers)


def _gate(job: Job, rows: pa.Table, validated: bool) -> Gate:
    """Against the objective, or else the first time shown, in the first row that has one."""
    model = job.model
    for output in (model.results[model.objective], *model.outputs):
        if is_time(output.unit) and output.name in rows.column_names:
            for number, time in enumerate(rows[output.name].to_pylist(), start=1):
                if time:
                    return Gate(validated, f"{output.name} of row {number}", time, output.unit)
    return Gate(validated)


def _first_rows(job: Job, threads: int) -> tuple[pa.Table, Counter[str], bool]:
    """A table is read to its end, so that a bad row is never missed. A space may be endless."""
    is_table, total = isinstance(job.source, TableSource), job.source.candidates
    visited = total if is_table else min(total, _PREVIEW_CANDIDATES)
    tasks = job.source.tasks(blocks_of(range(visited)))
    tables: list[pa.Table] = []
    statuses: Counter[str] = Counter()
    for rows in ordered_map(lambda task: job.rows(task()), tasks, threads if is_table else 1):
        if statuses.total() <= PREVIEW_ROWS:
            tables.append(rows.table().slice(0, PREVIEW_ROWS))
        statuses += count_statuses(rows)
        if statuses.total() > PREVIEW_ROWS and not is_table:
            break
    shown = pa.concat_tables(tables).slice(0, PREVIEW_ROWS)
    is_whole = visited == total and len(shown) == statuses.total()
    return shown, statuses if is_table else Counter(shown["status"].to_pylist()), is_whole


def _is_all_zero(rows: pa.Table, name: str) -> bool:
    return name in rows.column_names and set(rows[name].to_pylist()) - {None} == {0}


def _values(column: pa.ChunkedArray) -> list[object]:
    """Python has no type for a time in nanoseconds, so Arrow spells times out."""
    return list(
        (column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist()
    )
