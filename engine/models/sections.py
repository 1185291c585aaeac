"""Declares a model's own section of a chip file: its fitted constants and learned correction."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.fields import DRAM_RATE, FREQUENCY, ChipField, cost, count, rate, section
from tilewright.chips.trees import CORRECTION, flattened, trees_field
from tilewright.core.dtypes import DType
from tilewright.core.kinds import INTEGER, REAL
from tilewright.models.declaration import TREES, Parameter

_COMMON_FIELDS = {field.name: field for field in (FREQUENCY, DRAM_RATE)}


def constant(name: str, unit: str, doc: str, fit: tuple[float, float] | None = None) -> Parameter:
    """Declare a constant that belongs in a model's own section of the chip file."""
    return Parameter(name, REAL, unit, doc, fit=fit)


def element_bytes(supported_dtypes: Collection[str]) -> Parameter:
    """Declare the size of an element, which is 0 for any dtype but these."""
    return Parameter(
        "element_bytes",
        INTEGER,
        doc="size of one element, or 0 for an unsupported dtype",
        lookup=lambda chip, dtype: dtype.bits // 8 if dtype.is_among(supported_dtypes) else 0,
        overridable=False,
    )


def _data_sheet_field(parameter: Parameter) -> ChipField:
    read = count if parameter.kind is INTEGER else rate
    return _COMMON_FIELDS.get(parameter.name) or ChipField(parameter.name, parameter.unit, read)


class ChipSection:
    """What a model with a learned correction reads of a chip file.

    Args:
        name: The key of the section, which is the model's name.
        data_sheet: The parameters that the model reads from the top level of the file.
        constants: The parameters that the section holds.
        features: The columns that the correction's trees may test, in the formula's order.
        may_be_zero: The names of the constants that need not be positive.
    """

    def __init__(
        self,
        name: str,
        data_sheet: Sequence[Parameter],
        constants: Sequence[Parameter],
        features: Sequence[str],
        may_be_zero: Collection[str] = (),
    ) -> None:
        self._name = name
        self._data_sheet = data_sheet
        self._constants = [replace(each, section=name) for each in constants]
        self._may_be_zero = may_be_zero
        self.features = features

    def chip_fields(self) -> list[ChipField]:
        """Return the data-sheet fields, followed by the field that holds this section."""
        parts = [
            ChipField(each.name, each.unit, cost if each.name in self._may_be_zero else rate)
            for each in self._constants
        ]
        parts.append(trees_field(self.features))
        return [*map(_data_sheet_field, self._data_sheet), section(self._name, parts)]

    def parameters(self) -> list[Parameter]:
        """Return the trees, the data sheet's parameters and the section's constants."""
        trees = Parameter(
            TREES,
            REAL,
            doc="the decision trees of the learned correction, as a flat list",
            lookup=self._trees,
            overridable=False,
            section=self._name,
        )
        return [trees, *self._data_sheet, *self._constants]

    def recorded_constants(self, chip: Chip) -> dict[str, Any]:
        """Return the constants that a dataset records, with the trees reduced to their number."""
        constants = {parameter.name: chip[parameter.name] for parameter in self._data_sheet}
        constants |= chip[self._name]
        constants[CORRECTION] = f"{len(constants[CORRECTION])} trees"
        return constants

    def _trees(self, chip: Chip, dtype: DType) -> list[float]:
        return flattened(chip[self._name][CORRECTION], self.features)
