"""One block of rows through a model's scalar loop."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.core.kinds import SHAPE, Choice
from tilewright.cost.codegen.scalar_loop import (
    LoopArgument,
    LoopSignature,
    PassingMode,
    scalar_program,
)
from tilewright.cost.codegen.source import new_fault, refuse_fault
from tilewright.cost.sweep import uncompiled
from tilewright.datasets.arrays import (
    Array,
    allocate,
    is_constant,
    list_offsets,
    to_numpy,
)
from tilewright.datasets.columns import (
    Block,
    Column,
    Extents,
    Flat,
    Repeated,
    Values,
    as_arrow,
    expanded,
    stored_values,
)
from tilewright.models.binding import ModelBinding, default_code, storage
from tilewright.models.declaration import Input, Output, Parameter
from tilewright.models.hardware import Hardware
from tilewright.runtime.loops import compiled, read_only
from tilewright.runtime.machine_code import Effort

FEW_ROWS = 1024
"""Even unoptimised code costs this many rows in a millisecond or two."""


class ScalarEvaluator:
    """Safe to share between threads."""

    def __init__(
        self, hardware: Hardware, outputs: Collection[str], total_rows: float = math.inf
    ) -> None:
        """`total_rows` is how many rows it will cost in all, which decides how hard to optimise."""
        self._hardware = hardware
        self._total_rows = total_rows
        self.model = model = hardware.model
        self.outputs = [output for output in model.outputs if output.name in outputs]
        self.binding = ModelBinding(hardware)
        names = model.formula_needs
        self._arguments = [model.arguments[name] for name in names if name in model.arguments]
        # A long formula gains little from folding defaults in, and would compile for each header.
        self._is_general = bool(model.derived)

    def __reduce__(self) -> tuple[Any, ...]:
        return ScalarEvaluator, (
            self._hardware,
            [output.name for output in self.outputs],
            self._total_rows,
        )

    def evaluate(self, block: Block) -> dict[str, pa.Array]:
        """`status`, then the outputs."""
        columns = self.result_columns(self.results(block), block.rows)
        return {name: column.to_arrow() for name, column in columns.items()}

    def results(self, block: Block) -> dict[str, Values]:
        """The status and the outputs as the formula gives them."""
        if uncompiled.is_worthwhile(self.model, self._total_rows, block.rows):
            return dict(uncompiled.results(self.binding, self.outputs, block))
        columns = [self.model.status, *self.outputs]
        values = [allocate(block.rows, storage(c.kind), i) for i, c in enumerate(columns)]
        self.fill(block, values)
        return {column.name: array for column, array in zip(columns, values, strict=True)}

    def result_columns(self, results: Mapping[str, Values], rows: int) -> dict[str, Flat]:
        """Results from either loop, with their labels, and null where the status rules them out."""
        statuses = results["status"]
        valid: dict[tuple[str, ...], Array | None] = dict.fromkeys(o.despite for o in self.outputs)
        if stored_values(statuses).any():
            valid = {despite: self._valid(expanded(statuses), despite) for despite in valid}
        columns = {"status": _column(self.model.status, statuses, None)}
        for output in self.outputs:
            values = results.get(output.name)
            if values is None:  # No row can have a status under which this output is given.
                values = Repeated.constant(0, rows, storage(output.kind))
            columns[output.name] = _column(output, values, valid[output.despite])
        return columns

    def _valid(self, statuses: Array, despite: Collection[str]) -> Array:
        if not despite:
            return statuses == 0  # type: ignore[no-any-return]
        return np.array([True, *(status in despite for status in self.model.statuses)])[statuses]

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
                binder.add(name, PassingMode.BY_RUN, per_run[name][starts])
            elif isinstance(column, Parameter) and self._is_general and column.overridable:
                binder.add(name, PassingMode.BY_RUN, binding.tables[name][run_slots])
            elif isinstance(column, Parameter):
                binder.add(name, PassingMode.BY_SLOT, binding.tables[name])
            elif column.kind is SHAPE:
                binder.add_shapes(name, block.columns[name])
            elif name in block.columns:
                binder.add(name, PassingMode.BY_ROW, binding.values(column, block, slots))
            elif self._is_general and not self._is_per_run(column):
                filled: Array = np.full(block.rows, default_code(column), storage(column.kind))
                binder.add(name, PassingMode.BY_ROW, filled)
            else:
                binder.add(name, PassingMode.CONSTANT, default_code(column))

        run_slots = run_slots.astype(np.int32, copy=False) if self._is_general else run_slots
        fault = new_fault()
        arrays = [fault, *map(read_only, (bounds, run_slots, *binder.arrays)), *results]
        kept = tuple(output.name for output in self.outputs)
        model, layout = self.model, LoopSignature(tuple(binder.arguments), len(binder.arrays), kept)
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


def _column(output: Output, values: Values, valid: Array | None) -> Flat:
    if isinstance(output.kind, Choice):
        return Flat(values, valid, output.kind.dictionary, output.kind.arrow_type.index_type)
    return Flat(values, valid)


class _Binder:
    """Collects a loop's arrays, and says which of them each argument is made of."""

    def __init__(self) -> None:
        self.arguments: list[LoopArgument] = []
        self.arrays: list[Array] = []
        self._names: dict[int, str] = {}

    def add(self, name: str, passed: PassingMode, *parts: Array | float) -> None:
        self.arguments.append(LoopArgument(name, passed, tuple(map(self._name, parts))))

    def add_shapes(self, name: str, shapes: Column) -> None:
        if isinstance(shapes, Extents):
            extents = (
                axis if isinstance(axis, int) else expanded(axis, np.int64) for axis in shapes.axes
            )
            self.add(name, PassingMode.EXTENTS, *extents)
        else:
            lists = as_arrow(shapes)
            self.add(name, PassingMode.RAGGED, to_numpy(lists.values), list_offsets(lists))

    def _name(self, part: Array | float) -> str:
        if not isinstance(part, np.ndarray):
            return repr(part)
        if id(part) not in self._names:
            self._names[id(part)] = f"a{len(self.arrays)}"
            self.arrays.append(part)
        return self._names[id(part)]
