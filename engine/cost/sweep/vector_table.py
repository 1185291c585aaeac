"""A large block of a table through a vector loop.

A table's ranges are not known in advance. They are guessed from a sample of the block, and the loop
checks each row against them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.core.kinds import INTEGER, SHAPE
from tilewright.core.literals import INT64_MAX
from tilewright.cost.codegen.vector import values
from tilewright.cost.codegen.vector.building import VectorLoopRequest
from tilewright.cost.codegen.vector.formula import TracedFormula
from tilewright.cost.codegen.vector.graph import (
    EITHER,
    UNKNOWN,
    Untraceable,
    ValueRange,
    Variable,
)
from tilewright.cost.codegen.vector.loop import vector_loop
from tilewright.cost.codegen.vector.path import TracePath
from tilewright.cost.codegen.vector.values import TracedValue
from tilewright.cost.sweep.sources import TableRows
from tilewright.datasets.arrays import Array, is_constant
from tilewright.datasets.columns import Values
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Output

MIN_ROWS = 1 << 16
"""Fewer rows do not repay tracing, since the scalar loop serves tables of every range."""
_SLOT = " slot"
"""No column of a model has this name."""
_SAMPLE_ROWS = 1024
_HEADROOM = 4
"""The loop accepts integers this many times as large as any in the sample."""
_OPERATIONS = 1 << 12
"""Neighbouring rows of a table disagree, so only a formula with few paths gains."""


class VectorTable:
    """Raises `Untraceable` if these rows have no vector loop."""

    def __init__(self, binding: ModelBinding, outputs: Sequence[Output], rows: TableRows) -> None:
        model = binding.model
        if any(column.kind is SHAPE for column in model.inputs):
            raise Untraceable("the shapes of a table may differ in rank")
        if len(rows.batch.data) < MIN_ROWS:
            raise Untraceable(f"the table has fewer than {MIN_ROWS:,} rows")
        needed = set(model.formula_needs).intersection(rows.batch.data.column_names)
        given = [column for name, column in model.settable.items() if name in needed]
        # The loop checks these columns against their bounds, which saves reading them twice.
        guarded = [
            c.name for c in given if c.kind is INTEGER and not rows.batch.data[c.name].null_count
        ]
        self.block = block = rows.block(unchecked=guarded)
        slots = binding.slots(block)
        self._slots = (
            [int(slots[0])] if is_constant(slots) else np.flatnonzero(np.bincount(slots)).tolist()
        )
        self._columns = {column.name: binding.values(column, block, slots) for column in given}
        self._guesses = {name: _guessed_bounds(self._columns[name]) for name in guarded}
        variables = {name: _any_value(column) for name, column in self._columns.items()}
        variables[_SLOT] = Variable(slots.dtype.name, ValueRange(self._slots[0], self._slots[-1]))
        self._columns[_SLOT] = slots
        self._formula = TracedFormula(binding, outputs, self._slots)
        request = VectorLoopRequest(
            label=f"{model.name} vector loop",
            function=self._traced_outputs,
            identity=f"a table with {self._guesses} {self._formula.identity}",
            variables=variables,
            wide_outputs=frozenset(output.name for output in outputs if output.kind is INTEGER),
            operations=_OPERATIONS,
        )
        self._loop = vector_loop(request)

    def results(self) -> dict[str, Values] | None:
        """None if the scalar loop must do it. `block` may then hold a value that is not allowed."""
        return self._loop(self._columns, self.block.rows)

    def _traced_outputs(
        self, path: TracePath, cells: Mapping[str, TracedValue]
    ) -> Mapping[str, TracedValue]:
        for name, bounds in self._guesses.items():
            values.require((cells[name] >= bounds.low) & (cells[name] <= bounds.high))
        return self._formula(path, cells, values.pick(cells[_SLOT], self._slots))


def _guessed_bounds(column: Array) -> ValueRange:
    sample = column[:: len(column) // _SAMPLE_ROWS]
    low, high = Variable.covering(np.append(sample, 1)).bounds
    return ValueRange(max(low, -INT64_MAX), min(high * _HEADROOM, INT64_MAX))


def _any_value(column: Array) -> Variable:
    if column.dtype.kind != "i":
        return Variable(column.dtype.name, EITHER if column.dtype == bool else UNKNOWN)
    limits = np.iinfo(column.dtype)
    return Variable(column.dtype.name, ValueRange(int(limits.min), int(limits.max)))
