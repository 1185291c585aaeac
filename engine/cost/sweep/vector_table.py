"""Costs a large block of a table with a vector loop.

Unlike a space, a table has no known bounds for its columns. They are guessed from a sample of the
block, and the loop checks each row against them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.core.kinds import INTEGER, SHAPE
from tilewright.core.literals import INT64_MAX
from tilewright.cost.codegen.vector.building import VectorLoopRequest
from tilewright.cost.codegen.vector.formula import TracedFormula
from tilewright.cost.codegen.vector.graph import (
    BOOLEAN_RANGE,
    UNKNOWN,
    Untraceable,
    ValueRange,
    Variable,
)
from tilewright.cost.codegen.vector.loop import vector_loop
from tilewright.cost.codegen.vector.path import TracePath
from tilewright.cost.codegen.vector.values import TracedValue, pick, require
from tilewright.cost.sweep.sources import TableRows
from tilewright.datasets.arrays import Array, is_constant
from tilewright.datasets.columns import Values
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Output

MIN_ROWS = 1 << 16
"""Fewer rows do not repay tracing, since one scalar loop serves tables with any bounds."""
_SLOT = " slot"
"""The variable for each row's slot. With its space, it cannot be the name of a model's column."""
_SAMPLE_ROWS = 1024
_HEADROOM = 4
"""The loop accepts integers this many times as large as any in the sample."""
_OPERATION_BUDGET = 1 << 12
"""A table's neighbouring rows take different branches, so only a formula with few paths gains."""


class VectorTable:
    """One block of a table, together with a vector loop that is compiled for its bounds."""

    def __init__(self, binding: ModelBinding, outputs: Sequence[Output], rows: TableRows) -> None:
        """Parse the rows and get their loop, or raise `Untraceable` if there can be none."""
        model = binding.model
        data = rows.batch.data
        if any(column.kind is SHAPE for column in model.inputs):
            raise Untraceable("the shapes of a table may differ in rank")
        if len(data) < MIN_ROWS:
            raise Untraceable(f"the table has fewer than {MIN_ROWS:,} rows")

        needed = set(model.formula_needs).intersection(data.column_names)
        given = [column for name, column in model.settable.items() if name in needed]
        # The loop checks these columns against their bounds, which saves reading them twice.
        guarded = [
            column.name
            for column in given
            if column.kind is INTEGER and not data[column.name].null_count
        ]
        self.block = rows.block(unchecked=guarded)
        """The input columns. They are known to be valid only once `results` has succeeded."""

        slots = binding.slots(self.block)
        self._used_slots = _distinct_slots(slots)
        self._formula = TracedFormula(binding, outputs, self._used_slots)
        self._columns = {each.name: binding.values(each, self.block, slots) for each in given}
        self._guessed_bounds = {name: _guess_bounds(self._columns[name]) for name in guarded}

        variables = {name: _unbounded_variable(column) for name, column in self._columns.items()}
        slot_bounds = ValueRange(self._used_slots[0], self._used_slots[-1])
        variables[_SLOT] = Variable(slots.dtype.name, slot_bounds)
        self._columns[_SLOT] = slots
        request = VectorLoopRequest(
            label=f"{model.name} vector loop",
            function=self._trace_outputs,
            identity=f"a table with {self._guessed_bounds} {self._formula.identity}",
            variables=variables,
            wide_outputs=frozenset(output.name for output in outputs if output.kind is INTEGER),
            operations=_OPERATION_BUDGET,
        )
        self._loop = vector_loop(request)

    def results(self) -> dict[str, Values] | None:
        """Return the status and the outputs, or None if the scalar loop has to compute them."""
        return self._loop(self._columns, self.block.rows)

    def _trace_outputs(
        self, path: TracePath, cells: Mapping[str, TracedValue]
    ) -> Mapping[str, TracedValue]:
        for name, bounds in self._guessed_bounds.items():
            require((cells[name] >= bounds.low) & (cells[name] <= bounds.high))
        return self._formula(path, cells, pick(cells[_SLOT], self._used_slots))


def _distinct_slots(slots: Array) -> list[int]:
    """Return the slots that occur, in ascending order. This is quicker than `np.unique`."""
    if is_constant(slots):
        return [int(slots[0])]
    return [int(slot) for slot in np.flatnonzero(np.bincount(slots))]


def _guess_bounds(column: Array) -> ValueRange:
    sample = column[:: len(column) // _SAMPLE_ROWS]
    low, high = Variable.covering(np.append(sample, 1)).bounds  # A size of 1 is always accepted.
    return ValueRange(max(low, -INT64_MAX), min(high * _HEADROOM, INT64_MAX))


def _unbounded_variable(column: Array) -> Variable:
    """Return a variable that can hold any value of the column's dtype."""
    if column.dtype == bool:
        bounds = BOOLEAN_RANGE
    elif column.dtype.kind == "i":
        limits = np.iinfo(column.dtype)
        bounds = ValueRange(int(limits.min), int(limits.max))
    else:
        bounds = UNKNOWN
    return Variable(column.dtype.name, bounds)
