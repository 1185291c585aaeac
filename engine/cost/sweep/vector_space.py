"""Costs the points of a space with two vector loops: one for `where`, and one for the model."""

import ast
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.core.kinds import SHAPE
from tilewright.cost.codegen.vector.building import VectorLoopRequest
from tilewright.cost.codegen.vector.expressions import Label, TracedRow
from tilewright.cost.codegen.vector.formula import TracedFormula
from tilewright.cost.codegen.vector.loop import vector_loop
from tilewright.cost.codegen.vector.path import TracePath
from tilewright.cost.codegen.vector.values import TracedValue
from tilewright.cost.space.axes import ListedDimension
from tilewright.cost.space.expression import Expression
from tilewright.cost.space.space import Alias, PointBatch, Positions, Space
from tilewright.cost.sweep.axis_columns import AxisColumn, extent_name
from tilewright.cost.sweep.sources import CostedBlock
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block, Column, Extents, Flat, Values, expanded, selected
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Input, Output

_MIN_OPERATIONS = 1 << 16
_MAX_OPERATIONS = 1 << 20
_ROWS_PER_OPERATION = 32
"""Tracing one operation takes about as long as the scalar loop takes for this many rows."""


class VectorSpace:
    """The compiled vector loops of one space and one model.

    A *given* column is a column of a dimension or a constant input. A *computed* column is an input
    that an expression defines, which the model's loop returns together with the outputs.
    """

    def __init__(
        self,
        space: Space,
        binding: ModelBinding,
        outputs: Sequence[Output],
        stored: Collection[str],
        rows: int,
        wide: Collection[str] = (),
    ) -> None:
        """Trace and compile the loops, or raise `Untraceable` if there can be none.

        Args:
            space: The space whose points are to be costed.
            binding: The model with its chips.
            outputs: The outputs to compute.
            stored: The space's columns that `evaluate` returns.
            rows: The size of the whole sweep, which decides how long tracing may take.
            wide: The outputs to return as int64 and not in the narrowest dtype.
        """
        self._space = space
        self._binding = binding
        self._model = binding.model
        self._stored = stored
        self._given: dict[str, AxisColumn] = {}
        self._read: dict[str, AxisColumn] = {}
        """The given columns that a loop reads."""
        self._add_given_columns()
        self._computed = [name for name in stored if self._alias_target(name) not in self._given]
        self._formula = TracedFormula(binding, outputs, self._slots())

        identity = self._space_identity()
        variables = {}
        for column in self._read.values():
            variables.update(column.variables)
        request = VectorLoopRequest(
            label=f"{self._model.name} vector loop",
            function=self._trace_outputs,
            identity=f"{identity} {self._computed} {self._formula.identity}",
            variables=variables,
            wide_outputs=frozenset(wide),
            operations=_operation_budget(rows),
        )
        self.loop = vector_loop(request)
        self._filter = None
        if space.where:
            filter_request = request._replace(
                label="vector loop for `where`",
                function=self._trace_filter,
                identity=f"{identity} where {list(map(str, space.where))}",
            )
            self._filter = vector_loop(filter_request)

    @property
    def may_fall_back(self) -> bool:
        """Whether `evaluate` can return None."""
        return self.loop.has_guards or bool(self._filter and self._filter.has_guards)

    def evaluate(self, points: PointBatch) -> CostedBlock | None:
        """Cost the points that pass `where`, or return None if the scalar loop has to do it."""
        rows = points.rows
        positions: Positions = points.compact_positions
        variables: dict[str, Values] = {}
        for column in self._read.values():
            variables |= column.variable_values(positions, rows)

        if self._filter and rows:
            filter_outputs = self._filter(variables, rows)
            if filter_outputs is None:
                return None
            keep = expanded(filter_outputs["passes"])
            rows = int(np.count_nonzero(keep))
            if rows < points.rows:
                variables = {name: selected(each, keep, rows) for name, each in variables.items()}
                positions = functools.partial(_selected_positions, points, keep, rows)

        results = self.loop(variables, rows)
        if results is None:
            return None
        values = results | variables
        inputs = {name: self._stored_column(name, positions, values, rows) for name in self._stored}
        return CostedBlock(inputs=Block(inputs, rows), results=results)

    def _add_given_columns(self) -> None:
        space = self._space
        used = space.used_names
        constants = [name for name in space.inputs if _is_constant_input(space, name)]
        for name in [*space.owners, *constants]:
            declared = self._model.settable.get(name)
            is_read = name in used or declared is not None or name == "chip"
            # An expression must refuse a blank, so a default cannot fill a column that one reads.
            default = declared if isinstance(declared, Input) and name not in used else None
            self._given[name] = AxisColumn(space, name, is_read, default)
            if is_read:
                self._read[name] = self._given[name]

    def _space_identity(self) -> str:
        """Return a text with all that the loops depend on in the space, except its `where`."""
        space = self._space
        kinds = {name: kind.name for name, kind in space.kinds.items()}
        labels = {name: column.labels for name, column in self._read.items()}
        inputs = {name: str(each) for name, each in space.inputs.items() if name not in self._given}
        return f"{space.names} {kinds} {labels} {inputs}"

    def _alias_target(self, name: str) -> str:
        """Follow aliases to the column that holds the values. Any other name is returned as is."""
        while isinstance(definition := self._space.inputs.get(name), Alias):
            name = definition.name
        return name

    def _slots(self) -> list[int]:
        """Return the slot of every pair of a chip and a dtype that occur in the space."""
        dtype_codes = self._used_dtype_codes()
        return [
            self._binding.slot(chip, code) for chip in self._used_chips() for code in dtype_codes
        ]

    def _used_chips(self) -> list[str | None]:
        if "chip" not in self._space.names:
            return [None]
        chips = self._given[self._alias_target("chip")].labels
        return [chips.labels[code] for code in chips.used_codes]

    def _used_dtype_codes(self) -> Sequence[int | None]:
        name = self._model.dtype_input
        if name is None or name not in self._space.names:
            return [None]
        return self._given[self._alias_target(name)].labels.used_codes

    def _traced_row(self, path: TracePath, variables: Mapping[str, TracedValue]) -> TracedRow:
        cells = {name: column.cell(variables) for name, column in self._read.items()}
        return TracedRow(self._space, path, cells)

    def _trace_filter(
        self, path: TracePath, variables: Mapping[str, TracedValue]
    ) -> dict[str, TracedValue]:
        return {"passes": self._traced_row(path, variables).passes()}

    def _trace_outputs(
        self, path: TracePath, variables: Mapping[str, TracedValue]
    ) -> dict[str, TracedValue]:
        """Trace the model on one row, and return its results and the computed columns."""
        row = self._traced_row(path, variables)
        cells: dict[str, Any] = {
            name: row.cell(name) for name in (*self._read, *self._space.inputs)
        }
        arguments = {
            name: cell.code if isinstance(cell, Label) else cell for name, cell in cells.items()
        }
        outputs = self._formula(path, arguments, self._pick_slot(cells))
        for name in self._computed:
            cell = cells[name]
            if isinstance(cell, TracedValue):
                outputs[name] = cell
                continue
            for axis, given_name in enumerate(self._given_extents(name)):
                if given_name is None:
                    outputs[extent_name(name, axis)] = cell[axis]
        return outputs

    def _pick_slot(self, cells: Mapping[str, Any]) -> int:
        """Fork the trace on the row's chip and dtype, and return the slot of the current path."""
        chip = None
        if "chip" in cells:
            chip = cells["chip"].labels[cells["chip"].pick()]
        dtype_input = self._model.dtype_input
        dtype_code = None
        if dtype_input is not None and dtype_input in cells:
            dtype_code = cells[dtype_input].pick()
        return self._binding.slot(chip, dtype_code)

    def _given_extents(self, name: str) -> Iterator[str | None]:
        """For each extent of a computed shape, yield the given column that it copies, or None."""
        definition = self._space.inputs[self._alias_target(name)]
        assert isinstance(definition, Expression)
        assert isinstance(definition.tree, ast.List | ast.Tuple)
        for extent in definition.tree.elts:
            column = self._space.resolve(extent.id) if isinstance(extent, ast.Name) else None
            yield column if column in self._given and self._given[column].holds_integers else None

    def _stored_column(
        self, name: str, positions: Positions, values: Mapping[str, Values], rows: int
    ) -> Column:
        """Assemble one of the space's columns from `values`, the loop's variables and outputs."""
        if name not in self._computed:
            return self._given[self._alias_target(name)].column(positions, values, rows)
        if self._space.kinds[name] is not SHAPE:
            return Flat(values[name])
        extents = [
            values[given_name or extent_name(name, axis)]
            for axis, given_name in enumerate(self._given_extents(name))
        ]
        return Extents(tuple(extents), rows)


def _is_constant_input(space: Space, name: str) -> bool:
    return isinstance(space.inputs[name], ListedDimension)


def _operation_budget(rows: int) -> int:
    """Return how many operations tracing may take.

    The budget grows with the sweep. It is a power of two, so that similar sweeps share a loop.
    """
    affordable = 1 << (rows // _ROWS_PER_OPERATION).bit_length()
    return min(max(affordable, _MIN_OPERATIONS), _MAX_OPERATIONS)


def _selected_positions(points: PointBatch, keep: Array, rows: int, dimension: int) -> Values:
    return selected(points.compact_positions(dimension), keep, rows)
