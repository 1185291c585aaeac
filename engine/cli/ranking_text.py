"""What `best` prints."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from tilewright.core.text_layout import cell, plural, printable, status_text, table
from tilewright.core.validation_gate import Gate, caveat, is_time
from tilewright.cost.search.api import Answer, Question, answer, checked_output
from tilewright.cost.search.results import rows_of
from tilewright.cost.sweep.summary import Summary, size_text
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import warn
from tilewright.models.declaration import GAIN, RANK, REJECTIONS, VALIDATED

PRINTED_ROWS = 1000
_WIDTH = 120
"""A wider table is printed as two."""
Row = dict[str, Any]


def search(
    spec: str,
    cases: str | None,
    question: Question,
    fix: dict[str, str],
    chip: str | None,
    columns: str | None,
    out: str | None,
    overwrite: bool,
) -> str:
    path = None if out is None else checked_output(out, cases, overwrite)
    found = answer(spec, cases, question, fix, chip, columns)
    _give_cautions(found)
    return _summary_text(found, found.write(path, overwrite)) if path else _ranking_text(found)


def _summary_text(answer: Answer, summary: Summary) -> str:
    lines = [
        ("problems", f"{answer.plan.problems.size:,}, with {answer.candidates:,} candidates"),
        ("rows", f"{summary.rows:,}"),
        ("status", status_text(summary.statuses)),
        ("files", f"{summary.path} ({size_text(summary.size_bytes)})"),
        ("costs", caveat(summary.validated)),
    ]
    return f"Searched {summary.model}\n{table(lines, indent='  ')}"


def _give_cautions(answer: Answer) -> None:
    """Each caution once, with the number of problems that it concerns."""
    plan = answer.plan
    if not (plan.model.tilings and plan.model.tilings.baseline):
        return
    columns = {name: plan.baselines.arrow(name)[:10_000] for name in plan.baselines.columns}
    block = Block(columns, min(plan.problems.size, 10_000))
    rows = rows_of(answer.evaluator, block)
    counts = Counter(text for row in rows for text in plan.model.tilings.cautions(row))
    for text, count in counts.items():
        warn(f"For {count:,} of {plural(block.rows, 'problem')}: {text}")


def _ranking_text(answer: Answer) -> str:
    """A table for each problem."""
    model, names, kept = answer.plan.model, answer.table.column_names, answer.kept
    rows = answer.table.slice(0, PRINTED_ROWS).to_pylist()
    if len(rows) < len(answer.table):
        warn(f"Only the first {len(rows):,} rows are shown. Pass -o to store them all.")
    stated, searched = (
        names[: names.index(RANK)],
        names[names.index(RANK) + 1 : names.index("status")],
    )
    outputs = [n for n in kept or () if n in model.results or n in model.added_names]
    if not kept:
        usual = model.tilings.shown if model.tilings and model.tilings.shown else [model.objective]
        outputs = [name for name in (*usual, GAIN) if name in names]
        searched = [name for name in searched if not _is_idle(answer, rows, name)]
    validated = all(row[VALIDATED] for row in rows)
    numbers = iter(answer.problems.tolist())
    parts = [
        "\n".join(_problem_lines(answer, list(group), number, stated, [*searched, *outputs]))
        for number, group in groupby(rows, lambda _: next(numbers))
    ]
    named = model.tilings.baseline_name if GAIN in names and model.tilings else "its first row"
    is_timed = any(is_time(model.results[n].unit) for n in outputs if n in model.results)
    closing = Gate(validated, f"{named}, for each problem" * is_timed).closing()
    return "\n\n".join([*parts, closing])


def _is_idle(answer: Answer, rows: list[Row], name: str) -> bool:
    """Whether a tiling field is everywhere as it would be if left out."""
    field: Any = answer.plan.model.arguments.get(name)
    if name not in answer.plan.model.tiling_fields or field.default is None:
        return False
    return all(row[name] in (None, row.get(field.like, field.default)) for row in rows)


def _problem_lines(
    answer: Answer, rows: list[Row], number: int, stated: list[str], shown: list[str]
) -> Iterator[str]:
    model, first = answer.plan.model, rows[0]
    facts = " ".join(f"{name}={cell(first[name])}" for name in stated if first[name] is not None)
    yield printable(f"Problem {number + 1}: {facts}".rstrip(": "))
    if first[RANK] is None:
        yield printable(f"  No legal tiling, because of {first['status']}: {first[REJECTIONS]}")
        return
    baseline = {name: first[stored] for stored, name in model.baseline_names.items()}
    reference = baseline.get(model.objective)
    if baseline and reference is None:
        yield "  The baseline is illegal here, so times are relative to the first row."
    unit = model.results[model.objective].unit
    time = first[model.objective] if reference is None else reference
    gate = Gate(all(row[VALIDATED] for row in rows), "", time if is_time(unit) else None, unit)
    units = {
        name: model.results.get(name.removeprefix("baseline_"), model.status).unit for name in shown
    }

    def text(name: str, value: Any) -> str:
        if value is not None and (name == GAIN or units[name] == "share"):
            return f"{value - 1:+.1%}" if name == GAIN else f"{value:.1%}"
        if isinstance(value, float) and not gate.hides(units[name]):
            return np.format_float_positional(value, 6, fractional=False, trim="-")
        return gate.cell(value, units[name])

    def tabulated(names: list[str], with_baseline: bool) -> str:
        lines = [[RANK, *(gate.heading(name, units[name]) for name in names)]]
        lines += [[str(row[RANK]), *(text(name, row[name]) for name in names)] for row in rows]
        if with_baseline:
            lines.append(
                ["baseline", *(text(n, baseline[n]) if n in baseline else "" for n in names)]
            )
        return table(lines, right=range(len(names) + 1), indent="  ")

    whole = tabulated(shown, reference is not None)
    details = [name for name in shown if name in model.results and name != model.objective]
    if whole.index("\n") <= _WIDTH or not details:
        yield whole
    else:
        yield tabulated([name for name in shown if name not in details], reference is not None)
        yield tabulated(details, False)
