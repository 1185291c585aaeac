"""One block of rows through a model's compiled loop."""

import functools
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.chips.chip import Chip
from tilewright.compiler.cache import compiled_loop
from tilewright.compiler.source import Argument, Layout, Passed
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
from tilewright.models.declaration import PREPARED, Input, Output, Parameter
from tilewright.models.hardware import Hardware
from tilewright.values.block import Block, Extents
from tilewright.values.dtypes import DTYPES, DType
from tilewright.values.kinds import BOOLEAN, REAL, SHAPE, Choice, Kind

RUN_ROWS = 2048
"""The longest run. One bad row sends its whole run through the checked loop, so it is short."""


def _storage(kind: Kind) -> type:
    if isinstance(kind, Choice):
        return np.int8
    return np.float64 if kind is REAL else np.bool_ if kind is BOOLEAN else np.int64


@functools.lru_cache(maxsize=256)
def _table(parameter: Parameter, chip: Chip, dtypes: tuple[DType, ...]) -> Array:
    return np.array([parameter.value(chip, dtype) for dtype in dtypes], _storage(parameter.kind))


class Evaluator:
    """Safe to share between threads.

    A *slot* is a pair of chip and dtype. Each parameter is a table with one entry for each slot.
    """

    def __init__(self, hardware: Hardware, outputs: Collection[str]) -> None:
        self.model = model = hardware.model
        self.outputs = [output for output in model.outputs if output.name in outputs]
        self._chip_numbers = {label: i + 1 for i, label in enumerate(hardware.chips)}
        self._dtypes = DTYPES if model.dtype_input else DTYPES[:1]
        chips = [hardware.default, *hardware.chips.values()]
        self._tables = {
            parameter.name: np.concatenate(
                [_table(parameter, chip, self._dtypes) for chip in chips]
            )
            for parameter in model.parameters
        }
        names = dict.fromkeys([*model.prepare_arguments, *model.formula_arguments])
        self._arguments = [model.arguments[name] for name in names if name != PREPARED]

    def evaluate(self, block: Block) -> dict[str, pa.Array]:
        """`status`, then the outputs."""
        columns = [self.model.status, *self.outputs]
        values = [allocate(block.rows, _storage(c.kind), i) for i, c in enumerate(columns)]
        self.fill(block, values)
        validity = bitmap(values[0] == 0) if values[0].any() else None
        return {
            column.name: _result(column, data, validity if i else None)
            for i, (column, data) in enumerate(zip(columns, values, strict=True))
        }

    def fill(self, block: Block, results: list[Array]) -> None:
        """Write the status and the outputs into `results`, which have a place for every row."""
        slots = self._slots(block)
        per_run = {
            column.name: self._values(column, block, slots)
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
            elif isinstance(column, Parameter):
                binder.add(name, Passed.BY_SLOT, self._tables[name])
            elif name not in block.columns:
                binder.add(name, Passed.CONSTANT, _default(column))
            elif column.kind is SHAPE:
                binder.add_shapes(name, block.columns[name])
            else:
                binder.add(name, Passed.BY_ROW, self._values(column, block, slots))

        arrays = [bounds, run_slots, *binder.arrays, *results]
        kept = tuple(output.name for output in self.outputs)
        layout = Layout(tuple(binder.arguments), len(binder.arrays), kept)
        compiled_loop(self.model, layout, arrays)(*arrays)

    def _is_per_run(self, column: Input | Parameter) -> bool:
        if isinstance(column, Parameter):
            return column.overridable
        return column.name in self.model.prepare_arguments

    def _slots(self, block: Block) -> Array:
        dtype = self.model.dtype_input
        if dtype in block.columns:
            slots = self._values(self.model.arguments[dtype], block, None)
        else:
            code = _default(self.model.arguments[dtype]) if dtype else 0
            slots = np.full(block.rows, code, np.int8)
        if "chip" not in block.columns:
            return slots
        chips = block.arrow("chip")
        numbers = [*(self._chip_numbers[label] for label in chips.dictionary.to_pylist()), 0]
        first_slots = np.array(numbers, np.int32) * len(self._dtypes)
        return first_slots[to_numpy(chips.indices, blank=-1)] + slots  # a blank takes the last: 0

    def _values(self, column: Input | Parameter, block: Block, slots: Array | None) -> Array:
        """A column as the formula takes it. A blank has its default, or the chip's value."""
        array = block.arrow(column.name)
        array = array.indices if isinstance(column.kind, Choice) else array
        if not array.null_count:
            return to_numpy(array)
        if isinstance(column, Input):
            return to_numpy(array, blank=_default(column))
        return np.where(
            to_numpy(array.is_null()), self._tables[column.name][slots], to_numpy(array)
        )


def _default(column: Any) -> Any:
    if isinstance(column.kind, Choice):
        return column.kind.labels.index(column.kind.parse(column.default))
    return column.default


def _run_bounds(rows: int, settings: list[Array]) -> Array:
    """Where each run starts, and then the number of rows."""
    varying = [values for values in settings if not is_constant(values)]
    if not varying:
        return np.append(np.arange(0, rows, RUN_ROWS), rows)
    starts = np.zeros(rows + 1, bool)
    for values in varying:
        starts[1:rows] |= values[1:] != values[:-1]
    starts[::RUN_ROWS] = starts[rows] = True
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
