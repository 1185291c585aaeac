"""Formats what the `network` command prints: the operations of one step, or a list of steps."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from tilewright.chips.fields import MEMORY
from tilewright.core.text_layout import cell, plural, printable, table
from tilewright.cost.workloads.costing import step_totals
from tilewright.cost.workloads.plan import ServingPlan
from tilewright.models.doc_table import INDENT

MAX_PRINTED_STEPS = 100

_Row = Mapping[str, Any]


def plan_text(plan: ServingPlan) -> str:
    steps = plan.steps[0]
    totals = step_totals(plan.table)
    title = (
        f"{plan.label} ({steps.network.model_type}, {steps.precision.weights.name} weights) on "
        f"{plan.chip.name}"
    )
    if len(totals) == 1:
        step = totals.row(0, named=True)
        title += ": {phase}, batch {batch:,}, context {context:,}, tp {tp}".format(**step)
        parts = [_operations_table(plan.table), _step_summary(plan, step)]
    else:
        parts = [_steps_table(totals)]
    return "\n\n".join([printable(title), *parts, "\n".join(_notes(plan, totals))])


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.2f} GB"


def _operations_table(rows: pl.DataFrame) -> str:
    header = ("operation", "model", "sizes", "count", "time_us", "total_us", "share", "bottleneck")
    lines = [[*header, "validated", "tiling"]]
    for row in rows.iter_rows(named=True):
        times = ["-", "-", "-"]
        if row["time_us"] is not None:
            times = [f"{row['time_us']:,.2f}", f"{row['total_us']:,.1f}", f"{row['share']:.1%}"]
        lines.append(
            [
                row["operation"],
                cell(row["model"]),
                _sizes_text(row),
                f"{row['count']:,}",
                *times,
                cell(row["bottleneck"]),
                "yes" if row["validated"] else "no",
                row["tiling"] or "",
            ]
        )
    if rows["tiling"].is_null().all():
        lines = [line[:-1] for line in lines]
    return table(lines, right=range(3, 7), indent=INDENT)


def _sizes_text(row: _Row) -> str:
    if row["m"] is not None:
        products = f" x{row['products']}" if row["products"] > 1 else ""
        return "m={m} n={n} k={k}".format(**row) + products
    if row["q"] is not None:
        return "heads={heads}/{kv_heads} q={q} k={k}".format(**row)
    return f"{row['bytes']:,.0f} bytes"


def _step_summary(plan: ServingPlan, step: _Row) -> str:
    held = _gigabytes(step["weight_bytes"] + step["cache_bytes"])
    memory = (
        f"{_gigabytes(step['weight_bytes'])} of weights + {_gigabytes(step['cache_bytes'])} of "
        f"cache = {held}"
    )
    if step["fits"] is not None:
        verdict = "fits" if step["fits"] else "does not fit"
        memory += f", which {verdict} in {_gigabytes(plan.chip[MEMORY.name])}"
    facts = [
        ("step time", f"{step['step_us'] / 1e3:,.3f} ms, predicted"),
        ("throughput", f"{step['tokens_per_s']:,.0f} tokens/s"),
        ("memory", memory),
        ("validated", f"{step['validated_share']:.0%} of the time"),
    ]
    return table(facts, indent=INDENT)


def _steps_table(totals: pl.DataFrame) -> str:
    header = ("phase", "batch", "context", "tp", "step_ms", "tokens/s", "weights", "cache")
    lines = [[*header, "validated", "fits"]]
    for step in totals.head(MAX_PRINTED_STEPS).iter_rows(named=True):
        lines.append(
            [
                step["phase"],
                *(f"{step[name]:,}" for name in ("batch", "context", "tp")),
                f"{step['step_us'] / 1e3:,.3f}",
                f"{step['tokens_per_s']:,.0f}",
                _gigabytes(step["weight_bytes"]),
                _gigabytes(step["cache_bytes"]),
                f"{step['validated_share']:.0%}",
                {True: "yes", False: "no", None: "unknown"}[step["fits"]],
            ]
        )
    text = table(lines, right=range(1, 9), indent=INDENT)
    if len(totals) > MAX_PRINTED_STEPS:
        text += f"\n{INDENT}These are the first of {len(totals):,} steps. -o writes them all."
    return text


def _notes(plan: ServingPlan, totals: pl.DataFrame) -> list[str]:
    notes = [
        "Times are predictions for one device. Only validated ones have been checked against "
        "measurements."
    ]
    if totals.select((pl.col("tp") > 1).any()).item():
        notes.append("Collectives are left out of the time.")
    if MEMORY.name not in plan.chip.constants:
        notes.append(f"The chip file has no {MEMORY.name}, so whether a step fits is unknown.")
    elif too_large := len(totals.filter(~pl.col("fits"))):
        subject = "The plan does" if len(totals) == 1 else f"Of the steps, {too_large:,} would"
        least_tp = plan.least_fitting_tp()
        remedy = "No tp is large enough for everything to fit."
        if least_tp:
            remedy = f"Everything fits on {plural(least_tp, 'device')} (--tp {least_tp})."
        notes.append(
            f"{subject} not fit: the weights and the cache exceed the chip's "
            f"{_gigabytes(plan.chip[MEMORY.name])}. {remedy}"
        )
    return notes
