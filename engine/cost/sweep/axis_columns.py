"""Converts a space's columns to the variables of a vector loop, and back to columns to store.

A *variable* is one numeric input of a vector loop, with known bounds and the narrowest dtype that
holds them. A column of numbers or labels is one variable, and a column of shapes has one for each
extent.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.cost.codegen.vector.expressions import Cell, Label
from tilewright.cost.codegen.vector.graph import Untraceable, ValueRange, Variable
from tilewright.cost.codegen.vector.values import TracedValue
from tilewright.cost.space.axes import ListedDimension, SteppedDimension
from tilewright.cost.space.space import Positions, Space
from tilewright.datasets.arrays import SHAPE_TYPE, Array, list_offsets, take, to_arrow, to_numpy
from tilewright.datasets.columns import Column, Extents, Flat, Repeated, Values, expanded
from tilewright.models.binding import default_code
from tilewright.models.declaration import Input


class ColumnLabels(NamedTuple):
    """A column's labels, and the codes that occur in it. Both are empty if it has no labels."""

    labels: list[str]
    used_codes: list[int]


def extent_name(shape: str, axis: int) -> str:
    """Return the name of the variable or output that holds one extent of a shape."""
    return f"{shape}[{axis}]"


class AxisColumn:
    """One column of a dimension, or a constant input."""

    def __init__(self, space: Space, name: str, is_read: bool, default: Input | None) -> None:
        """Find the column's variables, or raise `Untraceable` if a vector loop cannot read it.

        Args:
            space: The space that has the column.
            name: The column's name.
            is_read: Whether a loop reads the column. If not, it is only stored.
            default: The input whose default value fills the column's blanks, if there is one.
        """
        self._name = name
        self._dimension = space.owners.get(name)
        source = (
            space.inputs[name] if self._dimension is None else space.dimensions[self._dimension]
        )
        if not isinstance(source, ListedDimension | SteppedDimension):
            raise Untraceable("the tilings are listed by a search")
        self._source = source
        self._lookup_tables: dict[str, Array] = {}
        """For a listed column, each variable's value at every position."""
        self.variables: dict[str, Variable] = {}
        self.labels = ColumnLabels(labels=[], used_codes=[])
        if isinstance(source, SteppedDimension):
            self.variables[name] = Variable.covering(np.array([source.first, source.last]))
        elif is_read:
            self._build_lookup_tables(source.columns[name], default)

    def _build_lookup_tables(self, column: pa.Array, default: Input | None) -> None:
        name = self._name
        if column.null_count and (default is None or default.default is None):
            raise Untraceable(f"the column {name} has blanks")
        blank = default_code(default) if column.null_count else 0

        if column.type == SHAPE_TYPE:
            tables = _extent_tables(name, column)
        elif pa.types.is_dictionary(column.type):
            tables = {name: to_numpy(column.indices, blank)}
            self.labels = ColumnLabels(
                labels=column.dictionary.to_pylist(), used_codes=np.unique(tables[name]).tolist()
            )
        elif column.type in (pa.float64(), pa.bool_()) or pa.types.is_signed_integer(column.type):
            tables = {name: to_numpy(column, blank)}
        else:
            raise Untraceable(f"the column {name} holds {column.type}")

        for variable_name, table in tables.items():
            variable = Variable.covering(table)
            if codes := self.labels.used_codes:  # Wider bounds would reach codes with no label.
                variable = variable._replace(bounds=ValueRange(codes[0], codes[-1]))
            self.variables[variable_name] = variable
            self._lookup_tables[variable_name] = table.astype(variable.dtype)

    @property
    def holds_integers(self) -> bool:
        variable = self.variables.get(self._name)
        return variable is not None and np.dtype(variable.dtype).kind in "iu"

    def cell(self, variables: Mapping[str, TracedValue]) -> Cell:
        """Return the column's value in a traced row, given the row's variables."""
        is_shape = self._name not in self.variables
        if is_shape:
            return tuple(variables[name] for name in self.variables)
        value = variables[self._name]
        if self.labels.labels:
            return Label(value, self.labels.labels, self.labels.used_codes)
        return value

    def variable_values(self, positions: Positions, rows: int) -> dict[str, Values]:
        """Return the values of each variable at the points that have these positions."""
        own_positions = self._own_positions(positions, rows)
        if isinstance(own_positions, Repeated):
            cycle = self._look_up(own_positions.values)
            return {name: own_positions.with_values(values) for name, values in cycle.items()}
        return dict(self._look_up(own_positions))

    def _look_up(self, positions: Array) -> dict[str, Array]:
        if isinstance(self._source, SteppedDimension):
            values = positions * self._source.step + self._source.first
            return {self._name: values.astype(self.variables[self._name].dtype)}
        return {name: table.take(positions) for name, table in self._lookup_tables.items()}

    def column(self, positions: Positions, variables: Mapping[str, Values], rows: int) -> Column:
        """Return the column to store. `variables` holds `variable_values` for the same points."""
        if isinstance(self._source, SteppedDimension):
            return Flat(variables[self._name])
        listed = self._source.columns[self._name]
        # The variables are reused only if they have lost nothing: neither blanks nor the type.
        if self.variables and not listed.null_count:
            if listed.type == SHAPE_TYPE:
                return Extents(tuple(variables[name] for name in self.variables), rows)
            values = variables[self._name]
            if pa.types.is_dictionary(listed.type):
                return Flat(values, labels=listed.dictionary, label_type=listed.type.index_type)
            flat = Flat(values)
            if flat.type == listed.type:
                return flat
        return take(listed, to_arrow(expanded(self._own_positions(positions, rows))))

    def _own_positions(self, positions: Positions, rows: int) -> Values:
        return Repeated.constant(0, rows) if self._dimension is None else positions(self._dimension)


def _extent_tables(name: str, shapes: pa.Array) -> dict[str, Array]:
    """Split shapes of one rank into an array for each extent."""
    ranks = np.diff(list_offsets(shapes))
    if ranks.min() != ranks.max() or not ranks[0]:
        raise Untraceable(f"the shapes in {name} differ in rank")
    by_axis = to_numpy(shapes.flatten()).reshape(len(shapes), -1).T
    return {extent_name(name, axis): extents for axis, extents in enumerate(by_axis)}
