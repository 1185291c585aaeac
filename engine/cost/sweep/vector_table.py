"""A large block of a table through a vector loop.

A table's ranges are not known in advance. They are guessed from a sample of the block, and the loop
checks each row against them.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.cost.codegen.vector import values
from tilewright.cost.codegen.vector.building import Request
from tilewright.cost.codegen.vector.formula import TracedFormula
from tilewright.cost.codegen.vector.graph import (
    EITHER,
    INT64_MAX,
    UNKNOWN,
    Bounds,
    Untraceable,
    Variable,
)
from tilewright.cost.codegen.vector.loop import VectorLoop, vector_loop
from tilewright.cost.codegen.vector.path import Path
from tilewright.cost.codegen.vector.values import Value
from tilewright.datasets.arrays import Array, is_constant
from tilewright.datasets.columns import Block
from tilewright.models.binding import Binding
from tilewright.models.declaration import Output
from tilewright.values.kinds import INTEGER, SHAPE

LEAST_ROWS = 1 << 16
"""Fewer rows do not repay tracing, since the scalar loop serves tables of every range."""
_SLOT = " slot"
"""No column of a model has this name."""
_SAMPLE_ROWS = 1024
_HEADROOM = 4
"""The loop accepts integers this many times as large as any in the sample."""
_OPERATIONS = 1 << 12
"""Neighbouring rows of a table disagree, so only a formula with few paths gains."""


def table_loop(
    binding: Binding, outputs: Sequence[Output], block: Block
) -> tuple[VectorLoop, dict[str, Array]]:
    """The loop and its variables. Raises `Untraceable` if there is none for this block."""
    model = binding.model
    if any(column.kind is SHAPE for column in model.inputs):
        raise Untraceable("a table's shapes may differ in rank")
    if block.rows < LEAST_ROWS:
        raise Untraceable(f"the table has fewer than {LEAST_ROWS:,} rows")
    slots = binding.slots(block)
    used_slots = (
        [int(slots[0])] if is_constant(slots) else np.flatnonzero(np.bincount(slots)).tolist()
    )
    given = [
        model.arguments[name]
        for name in model.needs([model.formula])
        if name in model.arguments and name in block.columns
    ]
    columns = {column.name: binding.values(column, block, slots) for column in given}
    guesses = {
        name: _guessed_bounds(column)
        for name, column in columns.items()
        if column.dtype == np.int64
    }
    variables = {name: _any_value(column) for name, column in columns.items()}
    variables[_SLOT] = Variable(slots.dtype.name, Bounds(used_slots[0], used_slots[-1]))
    formula = TracedFormula(binding, outputs, used_slots)

    def row(path: Path, cells: Mapping[str, Value]) -> Mapping[str, Value]:
        for name, bounds in guesses.items():
            values.require((cells[name] >= bounds.low) & (cells[name] <= bounds.high))
        return formula(path, cells, values.pick(cells[_SLOT], used_slots))

    request = Request(
        label=f"{model.name} vector loop",
        function=row,
        identity=f"a table with {guesses} {formula.identity}",
        variables=variables,
        wide_outputs=frozenset(output.name for output in outputs if output.kind is INTEGER),
        operations=_OPERATIONS,
    )
    return vector_loop(request), columns | {_SLOT: slots}


def _guessed_bounds(column: Array) -> Bounds:
    sample = column[:: len(column) // _SAMPLE_ROWS]
    low, high = Variable.covering(np.append(sample, 1)).bounds
    return Bounds(low, min(high * _HEADROOM, INT64_MAX))


def _any_value(column: Array) -> Variable:
    if column.dtype.kind != "i":
        return Variable(column.dtype.name, EITHER if column.dtype == bool else UNKNOWN)
    limits = np.iinfo(column.dtype)
    return Variable(column.dtype.name, Bounds(int(limits.min), int(limits.max)))
