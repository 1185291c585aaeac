"""Decides which rows are `validated`, and tells the user why the others are not.

A row is validated if its chip has been checked against measurements, and the row has no *gap*. A
gap is a value that those measurements say nothing about:

- an input outside the range, or a label outside the set, that a calibration was scored on
- a hardware parameter that a column sets to another value than the chip's
- a value in a column that bears on the problem, but that the model does not read
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.chips.coverage import Coverage
from tilewright.core.kinds import BOOLEAN, SHAPE, Choice
from tilewright.core.text_layout import cell
from tilewright.datasets.arrays import Array, labelled, to_arrow
from tilewright.datasets.columns import Block, Flat, Repeated
from tilewright.datasets.errors import quote, warn
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Input, LaterInput, Parameter
from tilewright.models.unmodelled import UnmodelledColumn, tiling_synonyms, unmodelled_columns


class Gap(NamedTuple):
    """The rows of a block that one column keeps from being validated."""

    column: str
    rows: Array
    """A mask with at least one row set."""
    reason: str
    """A clause that describes the first of those rows."""
    is_ignored: bool = False
    """Whether the costs leave the column out. Otherwise they account for it, but untested."""


class Validator:
    """The judge of `validated` for the rows of one run. It warns once of each column's gaps."""

    def __init__(self, binding: ModelBinding, unread: Iterable[str] = ()) -> None:
        """`unread` names the user's columns on which no input of the model depends."""
        self._binding = binding
        self._model = binding.model
        self.unmodelled = unmodelled_columns(binding.model, unread)
        self._is_chip_validated = np.array([chip.validated for chip in binding.chips])
        self._warned_columns: set[str] = set()

    @property
    def reads_inputs(self) -> bool:
        """Whether a row's inputs can have a gap, so that `validated` has to be given them."""
        chips = self._binding.chips
        is_scored = any(chip.validated or self._model.name in chip.calibrations for chip in chips)
        return is_scored or bool(self.unmodelled)

    def validated(self, block: Block) -> Flat:
        """Return whether each row is validated, and warn of the first gap in each column."""
        if not self.reads_inputs:
            return Flat(Repeated.constant(False, block.rows))
        is_validated = self._is_chip_validated[self._binding.row_chips(block)]
        for gap in self.gaps(block):
            is_validated &= ~gap.rows
            if gap.column not in self._warned_columns:
                self._warned_columns.add(gap.column)
                warn(_notice(gap))
        return Flat(is_validated)

    def gaps(self, block: Block) -> Iterator[Gap]:
        """Yield the gaps of a block, column by column."""
        row_chips = self._binding.row_chips(block)
        slots = self._binding.slots(block)
        for number, chip in enumerate(self._binding.chips):
            coverage = chip.calibrations.get(self._model.name)
            if not (coverage or chip.validated):
                continue
            on_chip = row_chips == number
            for column in self._model.settable.values():
                if coverage and coverage.covers(column.name) and column.kind is not SHAPE:
                    yield from self._unmeasured(column, coverage, block, slots, on_chip)
                elif isinstance(column, Parameter) and column.name in block.columns:
                    yield from self._overridden(column, block, slots, on_chip)
                elif isinstance(column, LaterInput) and column.name in block.columns:
                    yield from self._not_default(column, block, slots, on_chip)
        for unmodelled in self.unmodelled:
            yield from self._ignored(unmodelled, block, slots)

    def _values(self, column: Input | Parameter, block: Block, slots: Array) -> Array:
        return np.broadcast_to(self._binding.any_values(column, block, slots), block.rows)

    def _unmeasured(
        self,
        column: Input | Parameter,
        coverage: Coverage,
        block: Block,
        slots: Array,
        on_chip: Array,
    ) -> Iterator[Gap]:
        values = self._values(column, block, slots)
        if column.name in coverage.ranges:
            rows = coverage.is_outside(column.name, values) & on_chip
        else:
            labels = labels_of(column)
            is_unmeasured = np.array([each not in coverage.labels[column.name] for each in labels])
            rows = is_unmeasured[values.astype(np.intp)] & on_chip
        if rows.any():
            value = column.kind.from_code(values[rows.argmax()].item())
            yield Gap(column.name, rows, coverage.words(column.name, cell(value)))

    def _overridden(
        self, column: Parameter, block: Block, slots: Array, on_chip: Array
    ) -> Iterator[Gap]:
        values = self._values(column, block, slots)
        chip_values = self._binding.tables[column.name][slots]
        rows = (values != chip_values) & on_chip
        if rows.any():
            value, chip_value = (cell(each[rows.argmax()].item()) for each in (values, chip_values))
            reason = f"{column.name}={value} was not measured (only the chip's {chip_value})"
            yield Gap(column.name, rows, reason)

    def _not_default(
        self, column: LaterInput, block: Block, slots: Array, on_chip: Array
    ) -> Iterator[Gap]:
        values = self._values(column, block, slots)
        rows = (values != column.default) & on_chip
        if rows.any():
            value = cell(column.kind.from_code(values[rows.argmax()].item()))
            reason = f"{column.name}={value} was not measured (only {cell(column.default)})"
            yield Gap(column.name, rows, reason)

    def _ignored(self, unmodelled: UnmodelledColumn, block: Block, slots: Array) -> Iterator[Gap]:
        name = unmodelled.name
        counterpart = self._model.arguments.get(unmodelled.counterpart or "")
        given = block.arrow(name)
        modelled = self._as_arrow(counterpart, block, slots) if counterpart else None
        rows = unmodelled.find_ignored(given, modelled)
        if not rows.any():
            return
        value = quote(given[int(rows.argmax())].as_py())
        reason = f"the column {quote(name)} holds {value}, but {self._model.name} does not read it"
        if counterpart:
            reason += f" and goes by {counterpart.name!r}"
        yield Gap(name, rows, reason, is_ignored=True)

    def _as_arrow(self, column: Input | Parameter, block: Block, slots: Array) -> pa.Array:
        if column.kind is SHAPE:
            return block.arrow(column.name)
        values = to_arrow(np.ascontiguousarray(self._values(column, block, slots)))
        if isinstance(column.kind, Choice):
            return labelled(values, pa.array(column.kind.labels))
        return values


def problem_validator(binding: ModelBinding, unread: Sequence[str]) -> Validator:
    """Return the judge of rows whose tilings were chosen. A user's tiling only passes through."""
    tiling_names = tiling_synonyms(binding.model, unread)
    return Validator(binding, [name for name in unread if name not in tiling_names])


def labels_of(column: Input | Parameter) -> list[str]:
    """Return the text of each code of a label or a flag, as a calibration records it."""
    if isinstance(column.kind, Choice):
        return list(column.kind.labels)
    return [cell(False), cell(True)] if column.kind is BOOLEAN else []


def _notice(gap: Gap) -> str:
    if gap.is_ignored:
        return f"Costs may be wrong, and are not validated: {gap.reason}."
    return f"{gap.reason}, so the calibration does not cover such rows."
