"""Costs a program at each of many combinations of its named sizes."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.chips.chip import Chip
from tilewright.core.kinds import INTEGER
from tilewright.core.yaml_tree import from_python
from tilewright.cost.space.axes import read_axis
from tilewright.cost.sweep.frames import to_table
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.tables import MemoryTable, open_table
from tilewright.datasets.text import user_path
from tilewright.models.cases import read_columns, stored_names, warn_of_near_misses
from tilewright.pypto.builder import TraceLimitError
from tilewright.pypto.cost.buffers import BUFFERS
from tilewright.pypto.cost.estimate import estimate_cost
from tilewright.pypto.cost.pricing import PIPES
from tilewright.pypto.scalar_ops import ArraysNeeded
from tilewright.pypto.tracing import ProgramTrace
from tilewright.runtime.progress import progress_bar

MAX_ROWS = 100_000
_RESULT_COLUMNS = {
    "status": pa.string(),
    "cycles": pa.float64(),
    **{f"{pipe}_cycles": pa.float64() for pipe in PIPES},
    "bottleneck": pa.string(),
    "kernels": pa.int64(),
    **{f"{buffer.lower()}_used": pa.int64() for buffer in BUFFERS},
    "fits": pa.bool_(),
    "unpriced": pa.string(),
    "problem": pa.string(),
    "validated": pa.bool_(),
}

TraceAt = Callable[[Mapping[str, int]], ProgramTrace]
"""A function that traces the program at the given sizes."""


def sweep_sizes(
    trace_at: TraceAt,
    size_names: Sequence[str],
    axes: Mapping[str, Any],
    cases: Any,
    chip: Chip,
    cores: int,
) -> pa.Table:
    """Return a row of costs for each row of `cases` crossed with each point of `axes`.

    Sizes at which the program breaks a rule give a row with that rule as its status.
    """
    inputs = _combinations(size_names, axes, cases)
    size_columns = inputs.select([name for name in size_names if name in inputs.column_names])
    rows = []
    with progress_bar("sizes", len(inputs), 0, True) as advance:
        for row in size_columns.to_pylist():
            # An empty cell leaves the size at the program's own value.
            sizes = {name: size for name, size in row.items() if size is not None}
            rows.append({"validated": chip.validated} | _cost_row(trace_at, sizes, chip, cores))
            advance(1)

    results = pa.Table.from_pylist(rows, pa.schema(_RESULT_COLUMNS))
    input_names = stored_names(inputs.column_names, _RESULT_COLUMNS)
    columns = {input_names[name]: inputs[name] for name in inputs.column_names}
    return pa.table(columns | {name: results[name] for name in _RESULT_COLUMNS})


def _cost_row(
    trace_at: TraceAt, sizes: Mapping[str, int], chip: Chip, cores: int
) -> dict[str, Any]:
    try:
        trace = trace_at(sizes)
    except ArraysNeeded:
        raise
    except TraceLimitError as error:
        return {"status": "limit", "problem": str(error)}
    except InputError as error:
        return {"status": "shape", "problem": str(error)}
    if errors := trace.diagnostics.errors:
        return {"status": errors[0].rule, "problem": errors[0].headline}
    estimate = estimate_cost(trace, chip, cores)
    return estimate.to_row() | {"status": "ok", "fits": estimate.fits}


def _read_cases(cases: Any, size_names: Sequence[str]) -> tuple[dict[str, pa.Array], int]:
    """Return the columns of a table of cases, up to MAX_ROWS long, and its full row count."""
    kinds = dict.fromkeys(size_names, INTEGER)
    is_path = isinstance(cases, str | os.PathLike)
    table = (
        open_table(user_path(cases), kinds) if is_path else MemoryTable(to_table(cases, []), kinds)
    )
    names = table.schema.names
    if not kinds.keys() & names:
        raise InputError(
            f"{table.label}: no column is named after one of the program's sizes, "
            f"which are {', '.join(kinds)}"
        )
    warn_of_near_misses(table.label, [name for name in names if name not in kinds], names, kinds)
    batch = next(table.batches(max(1, min(table.rows, MAX_ROWS))))
    return read_columns(batch, kinds, ()), table.rows


def _combinations(size_names: Sequence[str], axes: Mapping[str, Any], cases: Any) -> pa.Table:
    """Return the cases crossed with the axes. The last axis varies fastest."""
    case_columns: dict[str, pa.Array] = {}
    case_count = 1
    if cases is not None:
        case_columns, case_count = _read_cases(cases, size_names)

    for name in axes:
        if name in case_columns:
            raise InputError(f"{name!r} is given twice: as a column of the cases, and as an axis")
        if name not in size_names:
            raise InputError(unknown("size", name, size_names))
    parsed_axes = {
        name: read_axis(name, from_python(values, "sizes", name), INTEGER)
        for name, values in axes.items()
    }

    shape = [case_count, *(axis.size for axis in parsed_axes.values())]
    count = math.prod(shape)
    if count > MAX_ROWS:
        raise InputError(f"the sizes have {count:,} combinations, but the limit is {MAX_ROWS:,}")
    case_indices, *axis_indices = np.unravel_index(np.arange(count), shape)
    columns = {name: column.take(case_indices) for name, column in case_columns.items()}
    for (name, axis), indices in zip(parsed_axes.items(), axis_indices, strict=True):
        columns[name] = axis.column(name, indices)
    return pa.table(columns)
