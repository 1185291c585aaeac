"""The columns of a space's dimensions, as a vector loop reads them and as a dataset stores them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.cost.codegen.vector.expressions import Cell, Label
from tilewright.cost.codegen.vector.graph import Untraceable, ValueRange, Variable
from tilewright.cost.codegen.vector.values import TracedValue
from tilewright.cost.space.axes import ListedDimension, SteppedDimension
from tilewright.cost.space.space import Space
from tilewright.datasets.arrays import SHAPE_TYPE, Array, list_offsets, take, to_arrow, to_numpy
from tilewright.datasets.columns import Column, Extents, Flat, Repeated, Values, expanded
from tilewright.models.binding import default_code
from tilewright.models.declaration import Input

Positions = Callable[[int], Values]
"""Gives some points' positions along a dimension."""


class LabelFacts(NamedTuple):
    labels: list[str]
    used_codes: list[int]


def extent_name(shape: str, axis: int) -> str:
    return f"{shape}[{axis}]"


class AxisColumn:
    """One column of a dimension, or a constant input."""

    def __init__(self, space: Space, name: str, is_read: bool, default: Input | None) -> None:
        """`is_read` says that a loop reads it. `default` is the input that fills its blanks."""
        self._name = name
        self._dimension = space.owners.get(name)
        source = (
            space.inputs[name] if self._dimension is None else space.dimensions[self._dimension]
        )
        if not isinstance(source, ListedDimension | SteppedDimension):
            raise Untraceable("the tilings are listed by a search")
        self._source = source
        self._tables: dict[str, Array] = {}
        """For a listed column: each variable's value at every position."""
        self.variables: dict[str, Variable] = {}
        self.label_facts = LabelFacts([], [])
        if isinstance(source, SteppedDimension):
            ends = np.array([source.first, source.first + source.step * (source.size - 1)])
            self.variables[name] = Variable.covering(ends)
        elif is_read:
            self._list(source.columns[name], default)

    def _list(self, column: pa.Array, default: Input | None) -> None:
        name, kind = self._name, column.type
        if column.null_count and (default is None or default.default is None):
            raise Untraceable(f"the column {name} has blanks")
        blank = default_code(default) if column.null_count else 0
        if kind == SHAPE_TYPE:
            self._tables = {
                extent_name(name, i): each for i, each in enumerate(_extents(name, column))
            }
        elif pa.types.is_dictionary(kind):
            self._tables[name] = codes = to_numpy(column.indices, blank)
            self.label_facts = LabelFacts(column.dictionary.to_pylist(), np.unique(codes).tolist())
        elif kind in (pa.int64(), pa.float64(), pa.bool_()) or pa.types.is_signed_integer(kind):
            self._tables[name] = to_numpy(column, blank)
        else:
            raise Untraceable(f"the column {name} holds {kind}")
        self.variables = {key: Variable.covering(table) for key, table in self._tables.items()}
        if used := self.label_facts.used_codes:  # A wider range would reach codes with no label.
            self.variables[name] = self.variables[name]._replace(
                bounds=ValueRange(used[0], used[-1])
            )
        self._tables = {
            key: table.astype(self.variables[key].dtype) for key, table in self._tables.items()
        }

    @property
    def holds_integers(self) -> bool:
        variable = self.variables.get(self._name)
        return variable is not None and np.dtype(variable.dtype).kind in "iu"

    def cell(self, variables: Mapping[str, TracedValue]) -> Cell:
        """Its value in a traced row."""
        if self._name not in self.variables:
            return tuple(variables[name] for name in self.variables)
        value = variables[self._name]
        return Label(value, *self.label_facts) if self.label_facts.labels else value

    def variable_values(self, positions: Positions, rows: int) -> dict[str, Values]:
        """Each of `variables`, at the points with these positions along the dimensions."""
        own = self._positions(positions, rows)
        chosen = own.values if isinstance(own, Repeated) else own
        if isinstance(self._source, SteppedDimension):
            stepped = chosen * self._source.step + self._source.first
            found = {self._name: stepped.astype(self.variables[self._name].dtype)}
        else:
            found = {name: table.take(chosen) for name, table in self._tables.items()}
        return {
            name: own.holding(values) if isinstance(own, Repeated) else values
            for name, values in found.items()
        }

    def column(self, positions: Positions, variables: Mapping[str, Values], rows: int) -> Column:
        """The column to store. `variables` has what `variable_values` gave for the same points."""
        if isinstance(self._source, SteppedDimension):
            return Flat(variables[self._name])
        listed = self._source.columns[self._name]
        if self.variables and not listed.null_count:
            if listed.type == SHAPE_TYPE:
                return Extents(tuple(variables[name] for name in self.variables), rows)
            if pa.types.is_dictionary(listed.type):
                return Flat(
                    variables[self._name],
                    labels=listed.dictionary,
                    label_type=listed.type.index_type,
                )
            if (flat := Flat(variables[self._name])).type == listed.type:
                return flat
        return take(listed, to_arrow(expanded(self._positions(positions, rows))))

    def _positions(self, positions: Positions, rows: int) -> Values:
        return Repeated.constant(0, rows) if self._dimension is None else positions(self._dimension)


def _extents(name: str, shapes: pa.Array) -> list[Array]:
    ranks = np.diff(list_offsets(shapes))
    if ranks.min() != ranks.max() or not ranks[0]:
        raise Untraceable(f"the shapes in {name} differ in rank")
    return list(to_numpy(shapes.flatten()).reshape(len(shapes), -1).T)
