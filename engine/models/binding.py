"""Finds the values that a formula takes for a block of rows.

Each value comes from a column of the block, from an input's default, or from the row's chip. A
formula takes a label as its *code*, which is its position among the labels of its `Choice`. A
*slot* numbers a pair of chip and dtype, and each parameter has a table with one value per slot.
"""

import functools
from typing import Any

import numpy as np

from tilewright.chips.chip import Chip
from tilewright.core.dtypes import DTYPES, DType
from tilewright.core.kinds import BOOLEAN, REAL, Choice, Kind
from tilewright.datasets.arrays import Array, to_numpy
from tilewright.datasets.columns import Block
from tilewright.models.declaration import Input, Parameter
from tilewright.models.hardware import Hardware

_DEFAULT_CHIP = 0
"""The number of the default chip. The chips that a `chip` column names are numbered from 1."""


def storage(kind: Kind) -> type:
    """Return the NumPy type in which a loop holds values of this kind."""
    if isinstance(kind, Choice):
        return np.int8
    if kind is REAL:
        return np.float64
    if kind is BOOLEAN:
        return np.bool_
    return np.int64


def code_of(kind: Kind, value: Any) -> Any:
    """Return a value as a formula takes it: the code of a label, or any other value unchanged."""
    return kind.labels.index(kind.parse(value)) if isinstance(kind, Choice) else value


def default_code(column: Any) -> Any:
    """Return an input's default as a formula takes it."""
    return code_of(column.kind, column.default)


@functools.lru_cache(maxsize=1024)
def _values_by_dtype(parameter: Parameter, chip: Chip, dtypes: tuple[DType, ...]) -> Array:
    return np.array([parameter.value(chip, dtype) for dtype in dtypes], storage(parameter.kind))


class ModelBinding:
    """A model with its parameters looked up for every chip that a run uses."""

    def __init__(self, hardware: Hardware) -> None:
        model = hardware.model
        chips = [hardware.default, *hardware.chips.values()]
        self.model = model
        self._chip_numbers = {label: number for number, label in enumerate(hardware.chips, start=1)}
        self._dtypes = DTYPES if model.dtype_input else DTYPES[:1]
        self.chips = chips
        """The chips, by their numbers."""

        self.tables: dict[str, Array] = {}
        """The values of each parameter, indexed by slot."""
        for parameter in model.parameters:
            per_chip = [_values_by_dtype(parameter, chip, self._dtypes) for chip in chips]
            self.tables[parameter.name] = np.concatenate(per_chip)

    def slots(self, block: Block) -> Array:
        """Return the slot of each row."""
        dtype_input = self.model.dtype_input
        if dtype_input in block.columns:
            dtype_codes = self.values(self.model.arguments[dtype_input], block, None)
        else:
            dtype_codes = np.full(block.rows, self._default_dtype_code(), np.int8)
        if "chip" not in block.columns:
            return dtype_codes
        return self.row_chips(block) * np.int32(len(self._dtypes)) + dtype_codes

    def slot(self, chip: str | None, dtype_code: int | None) -> int:
        """Return the slot of one row. None stands for the default chip or the default dtype."""
        if dtype_code is None:
            dtype_code = self._default_dtype_code()
        chip_number = self._chip_numbers[chip] if chip else _DEFAULT_CHIP
        return chip_number * len(self._dtypes) + dtype_code

    def _default_dtype_code(self) -> int:
        name = self.model.dtype_input
        return default_code(self.model.arguments[name]) if name else 0

    def row_chips(self, block: Block) -> Array:
        """Return the number of each row's chip."""
        if "chip" not in block.columns:
            return np.full(block.rows, _DEFAULT_CHIP, np.int32)
        column = block.arrow("chip")
        numbers = [self._chip_numbers[label] for label in column.dictionary.to_pylist()]
        numbers.append(_DEFAULT_CHIP)  # A blank has the index -1, and so selects this entry.
        return np.array(numbers, np.int32)[to_numpy(column.indices, blank=-1)]

    def values(self, column: Input | Parameter, block: Block, slots: Array | None) -> Array:
        """Return a column of the block, with the default or the chip's value in each blank."""
        array = block.arrow(column.name)
        if isinstance(column.kind, Choice):
            array = array.indices
        if not array.null_count:
            return to_numpy(array)
        if isinstance(column, Input):
            return to_numpy(array, blank=default_code(column))
        return np.where(to_numpy(array.is_null()), self.tables[column.name][slots], to_numpy(array))

    def any_values(self, column: Input | Parameter, block: Block, slots: Array) -> Array:
        """Return a column's values whether or not the block has that column.

        For an input that the block lacks, the result is one value that stands for every row.
        """
        if column.name in block.columns:
            return self.values(column, block, slots)
        if isinstance(column, Parameter):
            return self.tables[column.name][slots]
        default = 0 if column.default is None else default_code(column)
        return np.array([default], storage(column.kind))
