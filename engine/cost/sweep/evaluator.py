"""Costs blocks of rows with a model's scalar loop.

`codegen/scalar_loop.py` generates the loop, and defines the terms *run* and *slot*.
"""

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
from tilewright.datasets.arrays import Array, allocate, is_constant, list_offsets, to_numpy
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

_MAX_UNOPTIMISED_ROWS = 1024
"""Even an unoptimised loop costs this many rows in a millisecond or two."""


class ScalarEvaluator:
    """Computes the status and some outputs of a model. Several threads may use it at once."""

    def __init__(
        self, hardware: Hardware, outputs: Collection[str], total_rows: float = math.inf
    ) -> None:
        """`total_rows` is the size of the whole job, which decides how much to optimise."""
        model = hardware.model
        self.model = model
        self.outputs = [output for output in model.outputs if output.name in outputs]
        self.binding = ModelBinding(hardware)
        self._hardware = hardware
        self._total_rows = total_rows
        self._arguments = [
            model.arguments[name] for name in model.formula_needs if name in model.arguments
        ]
        # A formula with several stages is slow to compile and gains little from constant folding.
        # It therefore gets one loop that serves any choice of optional columns.
        self._uses_generic_loop = bool(model.derived)

    def __reduce__(self) -> tuple[Any, ...]:
        output_names = [output.name for output in self.outputs]
        return ScalarEvaluator, (self._hardware, output_names, self._total_rows)

    def evaluate(self, block: Block) -> dict[str, pa.Array]:
        """Return `status` and then the outputs, as Arrow arrays with their labels and nulls."""
        columns = self.result_columns(self.results(block), block.rows)
        return {name: column.to_arrow() for name, column in columns.items()}

    def results(self, block: Block) -> dict[str, Values]:
        """Return the status and the outputs as plain numbers, with no labels or nulls."""
        if uncompiled.claim_rows(self.model, self._total_rows, block.rows):
            return dict(uncompiled.results(self.binding, self.outputs, block))
        columns = [self.model.status, *self.outputs]
        arrays = {
            column.name: allocate(block.rows, storage(column.kind), position)
            for position, column in enumerate(columns)
        }
        self.fill(block, list(arrays.values()))
        return dict(arrays)

    def result_columns(self, results: Mapping[str, Values], rows: int) -> dict[str, Flat]:
        """Add labels to either loop's results, and nulls where the status rules an output out."""
        statuses = results["status"]
        # Outputs that are given despite the same statuses share one mask.
        masks: dict[tuple[str, ...], Array] = {}
        if stored_values(statuses).any():
            for despite in {output.despite for output in self.outputs}:
                masks[despite] = self._validity_mask(expanded(statuses), despite)

        columns = {"status": _result_column(self.model.status, statuses, valid=None)}
        for output in self.outputs:
            values = results.get(output.name)
            if values is None:  # No row can have a status under which this output is given.
                values = Repeated.constant(0, rows, storage(output.kind))
            columns[output.name] = _result_column(output, values, masks.get(output.despite))
        return columns

    def _validity_mask(self, statuses: Array, despite: Collection[str]) -> Array:
        """Return whether each row's status is `ok`, whose code is 0, or is one of `despite`."""
        if not despite:
            return statuses == 0  # type: ignore[no-any-return]
        is_valid_by_code = np.array([True, *(status in despite for status in self.model.statuses)])
        return is_valid_by_code[statuses]

    def fill(self, block: Block, results: list[Array]) -> None:
        """Write the status and then each output into `results`, which has an array for each."""
        slots = self.binding.slots(block)
        run_settings = {
            column.name: self.binding.values(column, block, slots)
            for column in self._arguments
            if column.name in block.columns and self._is_read_per_run(column)
        }
        run_bounds = _find_run_bounds(block.rows, [slots, *run_settings.values()])
        run_starts = run_bounds[:-1]
        run_slots = slots.take(run_starts)

        inputs = _LoopInputs()
        for column in self._arguments:
            if column.name in run_settings:
                inputs.add(column.name, PassingMode.BY_RUN, run_settings[column.name][run_starts])
            elif isinstance(column, Parameter):
                self._pass_chip_parameter(inputs, column, run_slots)
            else:
                self._pass_input(inputs, column, block, slots)

        if self._uses_generic_loop:  # Another dtype would need another compiled loop.
            run_slots = run_slots.astype(np.int32, copy=False)
        self._run_loop(inputs, run_bounds, run_slots, results)

    def _is_read_per_run(self, column: Input | Parameter) -> bool:
        if isinstance(column, Parameter):
            return column.overridable
        return column.name in self.model.prepare_arguments

    def _pass_chip_parameter(
        self, inputs: "_LoopInputs", parameter: Parameter, run_slots: Array
    ) -> None:
        """Pass a parameter that no column of the block overrides."""
        by_slot = self.binding.tables[parameter.name]
        if self._uses_generic_loop and parameter.overridable:
            inputs.add(parameter.name, PassingMode.BY_RUN, by_slot[run_slots])
        else:
            inputs.add(parameter.name, PassingMode.BY_SLOT, by_slot)

    def _pass_input(self, inputs: "_LoopInputs", column: Input, block: Block, slots: Array) -> None:
        """Pass an input from its column in the block, or else pass its default."""
        name = column.name
        if column.kind is SHAPE:
            inputs.add_shapes(name, block.columns[name])
        elif name in block.columns:
            inputs.add(name, PassingMode.BY_ROW, self.binding.values(column, block, slots))
        elif self._uses_generic_loop and not self._is_read_per_run(column):
            defaults: Array = np.full(block.rows, default_code(column), storage(column.kind))
            inputs.add(name, PassingMode.BY_ROW, defaults)
        else:
            inputs.add(name, PassingMode.CONSTANT, default_code(column))

    def _run_loop(
        self, inputs: "_LoopInputs", run_bounds: Array, run_slots: Array, results: list[Array]
    ) -> None:
        model = self.model
        signature = LoopSignature(
            arguments=tuple(inputs.arguments),
            arrays=len(inputs.arrays),
            outputs=tuple(output.name for output in self.outputs),
        )
        effort = Effort.LEAST if self._total_rows <= _MAX_UNOPTIMISED_ROWS else Effort.FULL
        fault = new_fault()
        arrays = [fault, *map(read_only, (run_bounds, run_slots, *inputs.arrays)), *results]
        key = (model, signature, effort)
        loop = compiled(key, lambda: scalar_program(model, signature, effort), arrays)
        loop(*arrays)
        refuse_fault(model, fault)


def _find_run_bounds(rows: int, settings: list[Array]) -> Array:
    """Return each run's first row, and then `rows`. A run ends wherever any setting changes."""
    varying = [values for values in settings if not is_constant(values)]
    if not varying:
        return np.array([0, rows] if rows else [0])
    is_bound = np.zeros(rows + 1, bool)
    for values in varying:
        is_bound[1:rows] |= values[1:] != values[:-1]
    is_bound[0] = True
    is_bound[rows] = True
    return np.flatnonzero(is_bound)


def _result_column(output: Output, values: Values, valid: Array | None) -> Flat:
    kind = output.kind
    if isinstance(kind, Choice):
        return Flat(values, valid, labels=kind.dictionary, label_type=kind.arrow_type.index_type)
    return Flat(values, valid)


class _LoopInputs:
    """The input arrays of a scalar loop, and a record of which ones make up each argument."""

    def __init__(self) -> None:
        self.arguments: list[LoopArgument] = []
        self.arrays: list[Array] = []
        self._identifier_by_array_id: dict[int, str] = {}

    def add(self, name: str, mode: PassingMode, *parts: Array | float) -> None:
        self.arguments.append(LoopArgument(name, mode, tuple(map(self._source_text, parts))))

    def add_shapes(self, name: str, shapes: Column) -> None:
        if isinstance(shapes, Extents):
            extents = (
                axis if isinstance(axis, int) else expanded(axis, np.int64) for axis in shapes.axes
            )
            self.add(name, PassingMode.EXTENTS, *extents)
        else:
            lists = as_arrow(shapes)
            self.add(name, PassingMode.RAGGED, to_numpy(lists.values), list_offsets(lists))

    def _source_text(self, part: Array | float) -> str:
        """Return a number's literal or an array's identifier. A shared array is passed once."""
        if not isinstance(part, np.ndarray):
            return repr(part)
        if id(part) not in self._identifier_by_array_id:
            self._identifier_by_array_id[id(part)] = f"a{len(self.arrays)}"
            self.arrays.append(part)
        return self._identifier_by_array_id[id(part)]
