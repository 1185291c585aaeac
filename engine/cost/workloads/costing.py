"""Costs the calls of many steps, with one batch for each model, and builds the table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from tilewright.chips.fields import MEMORY
from tilewright.cost.api import evaluate
from tilewright.cost.search.api import best
from tilewright.cost.workloads.backends import Backend, Call
from tilewright.cost.workloads.operations import Elementwise
from tilewright.cost.workloads.step import Steps
from tilewright.datasets.errors import InputError, capture_warnings
from tilewright.models.declaration import REJECTIONS, VALIDATED, Model
from tilewright.models.hardware import chip_for
from tilewright.models.registry import find_model

STEP_COLUMNS = ("phase", "batch", "context", "tp")
"""The columns that tell one step from another."""
SIZE_COLUMNS = ("m", "n", "k", "products", "heads", "kv_heads", "q", "head_dim", "v_dim")
COLUMNS = (
    *STEP_COLUMNS,
    *("operation", "model", "dtype", *SIZE_COLUMNS, "problem", "tiling"),
    *("count", "time_us", "total_us", "share", "bottleneck", VALIDATED),
    *("flops", "useful_flops", "bytes", "weights", "weight_bytes", "cache_bytes", "fits"),
)
USAGE_COLUMNS = ("operations", "count")
"""The columns that follow the inputs in a table of problems."""
TRAFFIC = "memory_traffic"
"""The `model` of an operation that is costed by the bytes that it moves."""

_ROW = "_row"
_SCHEMA = {
    **dict.fromkeys(("phase", "operation", "model", "dtype"), pl.String),
    **dict.fromkeys(("batch", "context", "tp", "count", "weights", *SIZE_COLUMNS), pl.Int64),
}


def cost_steps(all_steps: Sequence[Steps], backend: Backend) -> pl.DataFrame:
    """Return a row for each kind of operation of each step."""
    calls = [(steps, call) for steps in all_steps for call in backend.calls(steps.operations())]
    rows = pl.concat([_rows(steps, call) for steps, call in calls]).with_row_index(_ROW)
    costs = [
        _model_costs(find_model(name), problems, backend)
        for name, problems in problems_by_model(calls).items()
    ]
    rows = rows.join(pl.concat(costs), on=_ROW, how="left").sort(_ROW)
    rows = _with_step_totals(_with_memory_times(rows, backend), backend)

    first_row_of_step = pl.col(_ROW).min().over(STEP_COLUMNS)
    return rows.sort(first_row_of_step, _ROW).select(COLUMNS)


def problems_by_model(calls: Iterable[tuple[Steps, Call]]) -> dict[str, pl.DataFrame]:
    """Return each model's problems, each with USAGE_COLUMNS and the number of its row."""
    frames: dict[str, list[pl.DataFrame]] = {}
    first_row = 0
    for steps, call in calls:
        size = len(steps.batch)
        if call.problem:
            numbers = np.arange(first_row, first_row + size, dtype=np.uint32)
            usage = {"operations": call.operation.name, "count": call.operation.count}
            columns = {**call.problem.inputs, **usage, _ROW: numbers}
            frames.setdefault(call.problem.model, []).append(_frame(columns, size))
        first_row += size
    return {name: pl.concat(parts, how="diagonal") for name, parts in frames.items()}


def counted(problems: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct problems of one model, each with the sum of its counts."""
    return problems.group_by(pl.exclude(*USAGE_COLUMNS, _ROW), maintain_order=True).agg(
        pl.col("operations").unique(maintain_order=True).str.join(" "), pl.sum("count")
    )


def _frame(columns: Mapping[str, Any], rows: int) -> pl.DataFrame:
    """Return a frame in which a single value stands for a whole column."""
    series = [
        pl.Series(name, value if np.ndim(value) else [value], _SCHEMA.get(name))
        for name, value in columns.items()
    ]
    return pl.DataFrame(
        [each.new_from_index(0, rows) if len(each) == 1 else each for each in series]
    )


def _rows(steps: Steps, call: Call) -> pl.DataFrame:
    """Return what is known of a call in each step before it is costed."""
    operation = call.operation
    model = call.problem.model if call.problem else None
    columns = {
        "phase": steps.phase,
        "batch": steps.batch,
        "context": steps.context,
        "tp": steps.tp,
        "operation": operation.name,
        "model": TRAFFIC if isinstance(operation, Elementwise) else model,
        "dtype": operation.dtype.name,
        **{name: operation.sizes.get(name) for name in SIZE_COLUMNS},
        "count": operation.count,
        "weights": operation.weights,
        "weight_bytes": operation.weight_bytes,
        **operation.work()._asdict(),
    }
    return _frame(columns, len(steps.batch))


def _model_costs(model: Model, problems: pl.DataFrame, backend: Backend) -> pl.DataFrame:
    """Return the cost of each row of `problems`, under its best tiling if the model has tilings."""
    distinct = problems.drop(*USAGE_COLUMNS, _ROW).unique(maintain_order=True)
    chip_for(model, backend.chip.path)  # Any warning about the chip file is shown.
    with capture_warnings():  # The others only repeat what the column `validated` says.
        if model.tilings:
            results = best(model.name, distinct, chip=backend.chip.path, progress=False)
        else:
            results = evaluate(model.name, distinct, chip=backend.chip.path)
    results = results.with_columns(problem=_words(distinct.columns))
    _check_statuses(model, results)

    tiling_fields = [
        name for name in model.tiling_fields if model.tilings and name in model.tilings.axes
    ]
    costs = results.select(
        "problem",
        VALIDATED,
        tiling=_words(tiling_fields) if tiling_fields else pl.lit(None, pl.String),
        time_us=pl.col(model.objective),
        bottleneck=pl.col("bottleneck").cast(pl.String),
    )
    joined = problems.join(distinct.hstack(costs), on=distinct.columns, nulls_equal=True)
    return joined.select(_ROW, *costs.columns)


def _words(names: Sequence[str]) -> pl.Expr:
    """Return the columns as the NAME=VALUE words that `explain` and `best` take."""
    words = [pl.lit(f"{name}=") + pl.col(name).cast(pl.String) for name in names]
    return pl.concat_str(words, separator=" ", ignore_nulls=True)


def _check_statuses(model: Model, results: pl.DataFrame) -> None:
    for row in results.filter(pl.col("status") != "ok").head(1).iter_rows(named=True):
        reason = row.get(REJECTIONS) or model.statuses[row["status"]]
        raise InputError(f"{model.name} cannot cost {row['problem']}: {row['status']}: {reason}")


def _with_memory_times(rows: pl.DataFrame, backend: Backend) -> pl.DataFrame:
    """Cost the elementwise rows, and let no call beat the reading of its weights and its cache."""
    peak_gb_per_s = backend.peak_gb_per_s
    memory = backend.memory_cost()
    moving_us = pl.col("bytes") / min(memory.gb_per_s, peak_gb_per_s) / 1e3
    least_us = pl.col("resident_bytes") / peak_gb_per_s / 1e3
    is_traffic = pl.col("model") == TRAFFIC
    is_too_fast = pl.col("time_us") < least_us
    return rows.with_columns(
        (pl.col(VALIDATED) & ~is_too_fast).fill_null(False),
        time_us=pl.when(is_traffic)
        .then(memory.launch_us + moving_us)
        .when(is_too_fast)
        .then(least_us)
        .otherwise("time_us"),
        bottleneck=pl.when(is_traffic & (moving_us < memory.launch_us))
        .then(pl.lit("overhead"))
        .when(is_traffic | is_too_fast)
        .then(pl.lit("dram"))
        .otherwise("bottleneck"),
    )


def _with_step_totals(rows: pl.DataFrame, backend: Backend) -> pl.DataFrame:
    total_us = pl.col("count") * pl.col("time_us")
    held_bytes = pl.col("count") * (pl.col("weight_bytes") + pl.col("cache_bytes"))
    memory_bytes = pl.lit(backend.chip.constants.get(MEMORY.name), pl.Float64)
    return rows.with_columns(
        total_us=total_us,
        share=total_us / total_us.sum().over(STEP_COLUMNS),
        fits=held_bytes.sum().over(STEP_COLUMNS) <= memory_bytes,
    )


def step_totals(table: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each step of a network's table, with its time and its memory."""
    tokens = pl.col("batch") * pl.when(phase="prefill").then("context").otherwise(1)
    totals = table.group_by(STEP_COLUMNS, maintain_order=True).agg(
        step_us=pl.sum("total_us"),
        weight_bytes=(pl.col("count") * pl.col("weight_bytes")).sum(),
        cache_bytes=(pl.col("count") * pl.col("cache_bytes")).sum(),
        fits=pl.first("fits"),
        validated_share=pl.col("share").filter(VALIDATED).sum(),
    )
    return totals.with_columns(tokens_per_s=tokens / pl.col("step_us") * 1e6)
