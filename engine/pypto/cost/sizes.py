"""A program's cost for each combination of its named sizes."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import product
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
from tilewright.pypto.cost.estimate import BUFFERS, estimate
from tilewright.pypto.cost.pricing import PIPES
from tilewright.pypto.tracing import ProgramTrace
from tilewright.runtime.progress import progress_bar

MAX_ROWS = 100_000
RESULTS = {
    "status": pa.string(),
    **dict.fromkeys(["cycles", *(f"{pipe}_cycles" for pipe in PIPES)], pa.float64()),
    "bottleneck": pa.string(),
    **dict.fromkeys(["kernels", *(f"{name.lower()}_used" for name in BUFFERS)], pa.int64()),
    "fits": pa.bool_(),
    **dict.fromkeys(["unpriced", "problem"], pa.string()),
    "validated": pa.bool_(),
}


Tracer = Callable[[Mapping[str, int]], ProgramTrace]
"""A function that traces the program at the given sizes."""


def _given(size_names: Sequence[str], axes: Mapping[str, Any], cases: Any) -> pa.Table:
    """The cases crossed with the axes, the last axis fastest."""
    kinds = dict.fromkeys(size_names, INTEGER)
    columns: dict[str, pa.Array] = {}
    count = 1
    if cases is not None:
        is_path = isinstance(cases, str | os.PathLike)
        table = (
            open_table(user_path(cases), kinds)
            if is_path
            else MemoryTable(to_table(cases, []), kinds)
        )
        names, count = table.schema.names, table.rows
        if not kinds.keys() & names:
            raise InputError(f"{table.label}: no column is among the sizes {', '.join(kinds)}")
        warn_of_near_misses(table.label, [n for n in names if n not in kinds], names, kinds)
        columns = read_columns(next(table.batches(max(1, min(count, MAX_ROWS)))), kinds, ())
    for name in axes:
        if name not in kinds or name in columns:
            raise InputError(
                f"{name!r} is given twice" if name in columns else unknown("size", name, kinds)
            )
    read = {
        name: read_axis(name, from_python(values, "sizes", name), INTEGER)
        for name, values in axes.items()
    }
    shape = [count, *(axis.size for axis in read.values())]
    if math.prod(shape) > MAX_ROWS:
        raise InputError(f"{math.prod(shape):,} combinations of sizes; the limit is {MAX_ROWS:,}")
    first, *others = np.array(list(product(*map(range, shape))), int).reshape(-1, len(shape)).T
    crossed = {
        name: axis.column(name, places)
        for (name, axis), places in zip(read.items(), others, strict=True)
    }
    return pa.table({name: column.take(first) for name, column in columns.items()} | crossed)


def _row(trace_at: Tracer, sizes: Mapping[str, int], chip: Chip, cores: int) -> dict[str, Any]:
    try:
        found = trace_at(sizes)
    except InputError as error:
        return {"status": "limit" if "limit" in str(error) else "shape", "problem": str(error)}
    if errors := found.findings.errors:
        return {"status": errors[0].rule, "problem": errors[0].headline}
    cost = estimate(found, "", chip, cores)
    fits = all(used <= chip[f"{name.lower()}_bytes"] for name, used in cost.buffers.items())
    return cost.row() | {"status": "ok", "fits": fits}


def swept(
    trace_at: Tracer,
    size_names: Sequence[str],
    axes: Mapping[str, Any],
    cases: Any,
    chip: Chip,
    cores: int,
) -> pa.Table:
    """Sizes that break a rule give a row with that rule as its status."""
    given, rows = _given(size_names, axes, cases), []
    sizes = given.select([name for name in size_names if name in given.column_names])
    with progress_bar("sizes", len(given), 0, True) as advance:
        for row in sizes.to_pylist():
            stated = {name: size for name, size in row.items() if size is not None}
            rows.append({"validated": chip.validated} | _row(trace_at, stated, chip, cores))
            advance(1)
    stored, results = (
        stored_names(given.column_names, RESULTS),
        pa.Table.from_pylist(rows, pa.schema(RESULTS)),
    )
    return pa.table(
        {stored[n]: given[n] for n in given.column_names} | {n: results[n] for n in RESULTS}
    )
