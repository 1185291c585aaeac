"""Costing a handful of rows with the formula as plain Python, which needs no compiling.

Compiling a scalar loop takes seconds, and a row in Python a fraction of a millisecond. Only a
bundled formula is run this way, since it is tested to give the same results in both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.core.kinds import SHAPE
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block
from tilewright.models.binding import ModelBinding, storage
from tilewright.models.declaration import Model, Output

MAX_JOB_ROWS = 100
"""Of a job."""
_rows_left = 4 * MAX_JOB_ROWS
"""Of this process. One that keeps asking is better served by a compiled loop."""


def is_worthwhile(model: Model, total_rows: float, rows: int) -> bool:
    """Whether to cost these rows of a job in Python. If so, they are counted."""
    global _rows_left
    if not model.is_bundled or total_rows > MAX_JOB_ROWS or rows > _rows_left:
        return False
    _rows_left -= rows
    return True


def results(binding: ModelBinding, outputs: Sequence[Output], block: Block) -> dict[str, Array]:
    """The status and the outputs, with 0 for an output that the status rules out."""
    model, slots = binding.model, binding.slots(block)
    columns: dict[str, list[Any]] = {}
    for name in model.arguments.keys() & model.formula_needs:
        column = model.arguments[name]
        if column.kind is SHAPE:
            columns[name] = block.arrow(name).to_pylist()
        else:
            values = binding.any_values(column, block, slots)
            columns[name] = values.tolist() * (block.rows if len(values) == 1 else 1)
    arrays: dict[str, Array] = {
        each.name: np.zeros(block.rows, storage(each.kind)) for each in (model.status, *outputs)
    }
    for row in range(block.rows):
        arguments = {name: values[row] for name, values in columns.items()}
        found = dict(
            zip(model.results, model.result_values(model.run(arguments.__getitem__)), strict=True)
        )
        status = model.status.kind.from_code(found["status"])
        arrays["status"][row] = found["status"]
        for output in outputs:
            if status in ("ok", *output.despite):
                arrays[output.name][row] = found[output.name]
    return arrays
