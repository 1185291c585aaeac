"""One block of rows through a model's compiled loop."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.cost.codegen.scalar_loop import Argument, Layout, Passed, scalar_program
from tilewright.cost.codegen.source import new_fault, refuse_fault
from tilewright.datasets.arrays import (
    Array,
    allocate,
    bitmap,
    is_constant,
    labelled,
    list_offsets,
    to_arrow,
    to_numpy,
)
from tilewright.models.binding import Binding, default_code, storage
from tilewright.models.declaration import Input, Output, Parameter
from tilewright.models.hardware import Hardware
from tilewright.runtime.loops import compiled, read_only
from tilewright.runtime.machine_code import Effort
from tilewright.values.block import Block, Extents
from tilewright.values.kinds import SHAPE, Choice

FEW_ROWS = 1024
"""Even unoptimised code costs this many rows in a millisecond or two."""


class Evaluator:
    """Safe to share between threads."""

    def __init__(
        self, hardware: Hardware, outputs: Collection[str], total_rows: float = math.inf
    ) -> None:
        """`total_rows` is how many rows it will cost in all, which decides how hard to optimise."""
        self._hardware = hardware
        self._total_rows = total_rows
        self.model = model = hardware.model
        self.outputs = [output for output in model.outputs if output.name in outputs]
        self.binding = Binding(hardware)
        names = model.needs([model.formula])
        self._arguments = [model.arguments[name] for name in names if name in model.arguments]
        # A long formula gains little from folding defaults in, and would compile for each header.
        self._is_general = bool(model.derived)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (
            self._hardware,
            [output.name for output in self.outputs],
            self._total_rows,
        )

    def evaluate(self, block: Block) -> dict[str, pa.Array]:
        """`status`, then the outputs."""
        columns = [self.model.status, *self.outputs]
        values = [allocate(block.rows, storage(c.kind), i) for i, c in enumerate(columns)]
        self.fill(block, values)
        groups = {output.despite for output in self.outputs} if values[0].any() else ()
        validity = {despite: self._validity(values[0], despite) for despite in groups}
        return {
            column.name: _result(column, data, validity.get(column.despite) if i else None)
            for i, (column, data) in enumerate(zip(columns, values, strict=True))
        }

    def _validity(self, statuses: Array, despite: Collection[str]) -> pa.Buffer:
        if not despite:
            return bitmap(statuses == 0)
        return bitmap(np.array([True, *(s in despite for s in self.model.statuses)])[statuses])

    def fill(self, block: Block, results: list[Array]) -> None:
        """Write the status and the outputs into `results`, which have a place for every row."""
        binding = self.binding
        slots = binding.slots(block)
        per_run = {
            column.name: binding.values(column, block, slots)
            for column in self._arguments
            if column.name in block.columns and self._is_per_run(column)
        }
        bounds = _run_bounds(block.rows, [slots, *per_run.values()])
        starts = bounds[:-1]
        run_slots = slots.take(starts)

        binder = _Binder()
        for column in self._arguments:
            name = column.name
            if name in per_run:
                binder.add(name, Passed.BY_RUN, per_run[name][starts])
            elif isinstance(column, Parameter) and self._is_general and column.overridable:
                binder.add(name, Passed.BY_RUN, binding.tables[name][run_slots])
            elif isinstance(column, Parameter):
                binder.add(name, Passed.BY_SLOT, binding.tables[name])
            elif column.kind is SHAPE:
                binder.add_shapes(name, block.columns[name])
            elif name in block.columns:
                binder.add(name, Passed.BY_ROW, binding.values(column, block, slots))
            elif self._is_general and not self._is_per_run(column):
                filled: Array = np.full(block.rows, default_code(column), storage(column.kind))
                binder.add(name, Passed.BY_ROW, filled)
            else:
                binder.add(name, Passed.CONSTANT, default_code(column))

        run_slots = run_slots.astype(np.int32, copy=False) if self._is_general else run_slots
        fault = new_fault()
        arrays = [fault, *map(read_only, (bounds, run_slots, *binder.arrays)), *results]
        kept = tuple(output.name for output in self.outputs)
        model, layout = self.model, Layout(tuple(binder.arguments), len(binder.arrays), kept)
        effort = Effort.LEAST if self._total_rows <= FEW_ROWS else Effort.FULL
        loop = compiled(
            (model, layout, effort), lambda: scalar_program(model, layout, effort), arrays
        )
        loop(*arrays)
        refuse_fault(model, fault)

    def _is_per_run(self, column: Input | Parameter) -> bool:
        if isinstance(column, Parameter):
            return column.overridable
        return column.name in self.model.prepare_arguments


def _run_bounds(rows: int, settings: list[Array]) -> Array:
    """Where each run starts, and then the number of rows."""
    varying = [values for values in settings if not is_constant(values)]
    if not varying:
        return np.array([0, rows] if rows else [0])
    starts = np.zeros(rows + 1, bool)
    for values in varying:
        starts[1:rows] |= values[1:] != values[:-1]
    starts[0] = starts[rows] = True
    return np.flatnonzero(starts)


def _result(column: Output, values: Array, validity: pa.Buffer | None) -> pa.Array:
    array = to_arrow(values, validity)
    return labelled(array, column.kind.dictionary) if isinstance(column.kind, Choice) else array


class _Binder:
    """Collects a loop's arrays, and says which of them each argument is made of."""

    def __init__(self) -> None:
        self.arguments: list[Argument] = []
        self.arrays: list[Array] = []
        self._names: dict[int, str] = {}

    def add(self, name: str, passed: Passed, *parts: Array | float) -> None:
        self.arguments.append(Argument(name, passed, tuple(map(self._name, parts))))

    def add_shapes(self, name: str, shapes: pa.Array | Extents) -> None:
        if isinstance(shapes, Extents):
            self.add(name, Passed.EXTENTS, *shapes.axes)
        else:
            self.add(name, Passed.RAGGED, to_numpy(shapes.values), list_offsets(shapes))

    def _name(self, part: Array | float) -> str:
        if not isinstance(part, np.ndarray):
            return repr(part)
        if id(part) not in self._names:
            self._names[id(part)] = f"a{len(self.arrays)}"
            self.arrays.append(part)
        return self._names[id(part)]
