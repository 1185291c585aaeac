"""Costs a handful of rows by running the formula as plain Python, which needs no compiling.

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
"""A job with more rows than this always uses a compiled loop."""
_rows_left = 4 * MAX_JOB_ROWS
"""The budget of this process. One that runs many small jobs is better served by a compiled loop."""


def claim_rows(model: Model, total_rows: float, rows: int) -> bool:
    """Return whether to cost `rows` of a job in Python, and if so, take them from the budget."""
    global _rows_left
    if not model.is_bundled or total_rows > MAX_JOB_ROWS or rows > _rows_left:
        return False
    _rows_left -= rows
    return True


def results(binding: ModelBinding, outputs: Sequence[Output], block: Block) -> dict[str, Array]:
    """Return the status and the outputs, with 0 for an output that the status rules out."""
    model = binding.model
    columns = _argument_columns(binding, block)
    arrays: dict[str, Array] = {
        result.name: np.zeros(block.rows, storage(result.kind))
        for result in (model.status, *outputs)
    }
    for row in range(block.rows):
        arguments = {name: values[row] for name, values in columns.items()}
        returned = model.result_values(model.run(arguments.__getitem__))
        row_results = dict(zip(model.results, returned, strict=True))
        arrays["status"][row] = row_results["status"]
        status = model.status.kind.from_code(row_results["status"])
        for output in outputs:
            if status in ("ok", *output.despite):
                arrays[output.name][row] = row_results[output.name]
    return arrays


def _argument_columns(binding: ModelBinding, block: Block) -> dict[str, list[Any]]:
    """Return each of the formula's arguments as a list with a Python value for every row."""
    model = binding.model
    slots = binding.slots(block)
    columns: dict[str, list[Any]] = {}
    for name in model.arguments.keys() & model.formula_needs:
        argument = model.arguments[name]
        if argument.kind is SHAPE:
            columns[name] = block.arrow(name).to_pylist()
        else:
            values = binding.any_values(argument, block, slots).tolist()
            columns[name] = values * block.rows if len(values) == 1 else values
    return columns
