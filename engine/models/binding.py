"""The numbers that a formula gets for a block's rows: given, defaulted, or the chip's."""

import functools
from typing import Any

import numpy as np

from tilewright.chips.chip import Chip
from tilewright.chips.coverage import Coverage
from tilewright.core.dtypes import DTYPES, DType
from tilewright.core.kinds import BOOLEAN, REAL, Choice, Kind
from tilewright.datasets.arrays import Array, to_numpy
from tilewright.datasets.columns import Block, Flat, Repeated
from tilewright.datasets.errors import warn
from tilewright.models.declaration import Input, Parameter
from tilewright.models.hardware import Hardware


def storage(kind: Kind) -> type:
    if isinstance(kind, Choice):
        return np.int8
    return np.float64 if kind is REAL else np.bool_ if kind is BOOLEAN else np.int64


def code_of(kind: Kind, value: Any) -> Any:
    """A value as a formula takes it: a label by its position."""
    return kind.labels.index(kind.parse(value)) if isinstance(kind, Choice) else value


def default_code(column: Any) -> Any:
    return code_of(column.kind, column.default)


@functools.lru_cache(maxsize=1024)
def _table(parameter: Parameter, chip: Chip, dtypes: tuple[DType, ...]) -> Array:
    return np.array([parameter.value(chip, dtype) for dtype in dtypes], storage(parameter.kind))


class ModelBinding:
    """A *slot* is a pair of chip and dtype. Each parameter has a table of values by slot."""

    def __init__(self, hardware: Hardware) -> None:
        self.model = model = hardware.model
        self._chip_numbers = {label: i + 1 for i, label in enumerate(hardware.chips)}
        self._dtypes = DTYPES if model.dtype_input else DTYPES[:1]
        chips = [hardware.default, *hardware.chips.values()]
        self._validated = np.array([chip.validated for chip in chips])
        records = (chip.calibrations.get(model.name) for chip in chips)
        self._coverages = {number: record for number, record in enumerate(records) if record}
        self._warned: set[str] = set()
        self.tables = {
            parameter.name: np.concatenate(
                [_table(parameter, chip, self._dtypes) for chip in chips]
            )
            for parameter in model.parameters
        }

    def slots(self, block: Block) -> Array:
        dtype = self.model.dtype_input
        if dtype in block.columns:
            slots = self.values(self.model.arguments[dtype], block, None)
        else:
            slots = np.full(block.rows, self.slot(None, None), np.int8)
        if "chip" not in block.columns:
            return slots
        return self._chips(block) * np.int32(len(self._dtypes)) + slots

    def slot(self, chip: str | None, dtype_code: int | None) -> int:
        """Of one row. None stands for a column that is not given."""
        if dtype_code is None:
            name = self.model.dtype_input
            dtype_code = default_code(self.model.arguments[name]) if name else 0
        return (self._chip_numbers[chip] if chip else 0) * len(self._dtypes) + dtype_code

    @property
    def has_coverage(self) -> bool:
        """Whether `validated` may depend on a row's inputs."""
        return bool(self._coverages)

    def _chips(self, block: Block) -> Array:
        chips = block.arrow("chip")
        numbers = [*(self._chip_numbers[label] for label in chips.dictionary.to_pylist()), 0]
        return np.array(numbers, np.int32)[to_numpy(chips.indices, blank=-1)]  # a blank: the last

    def validated(self, block: Block) -> Flat:
        """Whether each row's chip has been checked against measurements of rows like it."""
        if "chip" not in block.columns and not self.has_coverage:
            return Flat(Repeated.constant(self._validated[0], block.rows))
        chips = self._chips(block) if "chip" in block.columns else np.zeros(1, np.int32)
        found = np.full(block.rows, self._validated[chips])
        for number, coverage in self._coverages.items():
            for name in (*coverage.ranges, *coverage.labels):
                if name in block.columns and name in self.model.arguments:
                    found &= ~self._uncovered(coverage, name, block, chips == number)
        return Flat(found)

    def _uncovered(self, coverage: Coverage, name: str, block: Block, on_chip: Array) -> Array:
        column = self.model.arguments[name]
        values = self.values(column, block, self.slots(block))
        if isinstance(column.kind, Choice):
            is_new = [
                label not in coverage.labels.get(name, [label]) for label in column.kind.labels
            ]
            outside = np.array(is_new)[values] & on_chip
        else:
            outside = coverage.is_far(name, values) & on_chip
        if outside.any() and name not in self._warned:
            self._warned.add(name)
            words = coverage.words(name, column.kind.from_code(values[outside.argmax()]))
            warn(f"{words}, so the calibration does not cover such rows.")
        return outside  # type: ignore[no-any-return]

    def values(self, column: Input | Parameter, block: Block, slots: Array | None) -> Array:
        """A column of the block. A blank has its default, or the chip's value."""
        array = block.arrow(column.name)
        array = array.indices if isinstance(column.kind, Choice) else array
        if not array.null_count:
            return to_numpy(array)
        if isinstance(column, Input):
            return to_numpy(array, blank=default_code(column))
        return np.where(to_numpy(array.is_null()), self.tables[column.name][slots], to_numpy(array))

    def any_values(self, column: Input | Parameter, block: Block, slots: Array) -> Array:
        """The same whether or not the block has the column. One value may stand for every row."""
        if column.name in block.columns:
            return self.values(column, block, slots)
        if isinstance(column, Parameter):
            return self.tables[column.name][slots]
        return np.array(
            [0 if column.default is None else default_code(column)], storage(column.kind)
        )
