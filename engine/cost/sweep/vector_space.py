"""The points of a space through vector loops: one for `where`, and one for the model."""

import ast
import functools
import itertools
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
from tilewright.cost.space.space import Alias, PointBatch, Space
from tilewright.cost.sweep.axis_columns import AxisColumn, Positions, extent_name
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import (
    Block,
    Column,
    Extents,
    Flat,
    Values,
    expanded,
    selected,
)
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Input, Output

_MIN_OPERATIONS, _MAX_OPERATIONS = 1 << 16, 1 << 20
_ROWS_AN_OPERATION = 32
"""A larger sweep may trace for longer: an operation takes as long as this many scalar rows."""


class VectorSpace:
    """Raises `Untraceable` if the space or its model has no vector loop."""

    def __init__(
        self,
        space: Space,
        binding: ModelBinding,
        outputs: Sequence[Output],
        stored: Collection[str],
        rows: int,
        wide: Collection[str] = (),
    ) -> None:
        """`stored` names the space's columns to return, and `wide` outputs to give as int64."""
        self._space = space
        self._binding = binding
        self._model = model = binding.model
        self._stored = stored
        used = self._names_used()
        self._read = [n for n in self._given_names() if n in (*used, *model.settable, "chip")]
        self._axes = {
            name: AxisColumn(
                space, name, name in self._read, None if name in used else self._input(name)
            )
            for name in self._given_names()
        }
        slots = itertools.starmap(binding.slot, itertools.product(self._chips(), self._dtypes()))
        self._formula = TracedFormula(binding, outputs, list(slots))
        self._computed = [name for name in stored if self._source(name) not in self._axes]

        labels = {name: self._axes[name].label_facts for name in self._read}
        inputs = {name: str(each) for name, each in space.inputs.items() if name not in self._axes}
        kinds = {name: kind.name for name, kind in space.kinds.items()}
        identity = f"{space.names} {kinds} {labels} {inputs}"
        operations = min(
            max(1 << (rows // _ROWS_AN_OPERATION).bit_length(), _MIN_OPERATIONS), _MAX_OPERATIONS
        )
        request = VectorLoopRequest(
            label=f"{model.name} vector loop",
            function=self._traced_outputs,
            identity=f"{identity} {self._computed} {self._formula.identity}",
            variables={n: v for name in self._read for n, v in self._axes[name].variables.items()},
            wide_outputs=frozenset(wide),
            operations=operations,
        )
        self.loop = vector_loop(request)
        self._filter = None
        if space.where:
            conditions = f"{identity} where {list(map(str, space.where))}"
            self._filter = vector_loop(
                request._replace(
                    label="vector loop for `where`",
                    function=self._traced_filter,
                    identity=conditions,
                )
            )

    @property
    def may_fall_back(self) -> bool:
        """Whether `evaluate` can return None."""
        return self.loop.has_guards or bool(self._filter and self._filter.has_guards)

    def evaluate(self, frame: PointBatch) -> tuple[Block, dict[str, Values]] | None:
        """The points that pass `where`, and their results. None if the scalar loop must do it."""
        rows = frame.rows
        positions: Positions = frame.compact_positions
        columns: dict[str, Values] = {}
        for name in self._read:
            columns |= self._axes[name].variable_values(positions, rows)
        if self._filter and rows:
            found = self._filter(columns, rows)
            if found is None:
                return None
            keep = expanded(found["passes"])
            rows = int(np.count_nonzero(keep))
            if rows < frame.rows:
                columns = {name: selected(each, keep, rows) for name, each in columns.items()}
                positions = functools.partial(_selected_positions, frame, keep, rows)
        results = self.loop(columns, rows)
        if results is None:
            return None
        given = {
            name: self._stored_column(name, positions, {**results, **columns}, rows)
            for name in self._stored
        }
        return Block(given, rows), results

    def _given_names(self) -> list[str]:
        constants = [
            name for name, each in self._space.inputs.items() if isinstance(each, ListedDimension)
        ]
        return [*self._space.owners, *constants]

    def _names_used(self) -> set[str]:
        """The columns that an input or a condition reads."""
        definitions = [*self._space.inputs.values(), *self._space.where]
        return {name for definition in definitions for name in self._space.uses(definition)}

    def _input(self, name: str) -> Input | None:
        column = self._model.settable.get(name)
        return column if isinstance(column, Input) else None

    def _source(self, name: str) -> str:
        """The column of which this one is a copy, or itself."""
        while isinstance(definition := self._space.inputs.get(name), Alias):
            name = definition.name
        return name

    def _chips(self) -> list[str | None]:
        if "chip" not in self._space.names:
            return [None]
        labels, codes = self._axes[self._source("chip")].label_facts
        return [labels[code] for code in codes]

    def _dtypes(self) -> Sequence[int | None]:
        name = self._model.dtype_input
        if name is None or name not in self._space.names:
            return [None]
        return self._axes[self._source(name)].label_facts.used_codes

    def _traced_row(self, path: TracePath, variables: Mapping[str, TracedValue]) -> TracedRow:
        cells = {name: self._axes[name].cell(variables) for name in self._read}
        return TracedRow(self._space, path, cells)

    def _traced_filter(
        self, path: TracePath, variables: Mapping[str, TracedValue]
    ) -> dict[str, TracedValue]:
        return {"passes": self._traced_row(path, variables).passes()}

    def _traced_outputs(
        self, path: TracePath, variables: Mapping[str, TracedValue]
    ) -> dict[str, TracedValue]:
        row = self._traced_row(path, variables)
        cells: dict[str, Any] = {
            name: row.cell(name) for name in (*self._read, *self._space.inputs)
        }
        chip, dtype = cells.get("chip"), cells.get(self._model.dtype_input or "")
        slot = self._binding.slot(chip and chip.labels[chip.pick()], dtype and dtype.pick())
        given = {
            name: cell.code if isinstance(cell, Label) else cell for name, cell in cells.items()
        }
        outputs = self._formula(path, given, slot)
        for name in self._computed:
            cell = cells[name]
            if isinstance(cell, TracedValue):
                outputs[name] = cell
                continue
            for i, source in enumerate(self._extent_sources(name)):
                if source is None:
                    outputs[extent_name(name, i)] = cell[i]
        return outputs

    def _extent_sources(self, name: str) -> Iterator[str | None]:
        """For each extent of a computed shape, the axis that it is. None if it is anything else."""
        definition = self._space.inputs[self._source(name)]
        assert isinstance(definition, Expression)
        assert isinstance(definition.tree, ast.List | ast.Tuple)
        for extent in definition.tree.elts:
            source = self._space.resolve(extent.id) if isinstance(extent, ast.Name) else None
            yield source if source in self._axes and self._axes[source].holds_integers else None

    def _stored_column(
        self, name: str, positions: Positions, found: Mapping[str, Values], rows: int
    ) -> Column:
        """`found` has the loop's variables and its outputs."""
        if name not in self._computed:
            return self._axes[self._source(name)].column(positions, found, rows)
        if self._space.kinds[name] is not SHAPE:
            return Flat(found[name])
        sources = enumerate(self._extent_sources(name))
        return Extents(tuple(found[source or extent_name(name, i)] for i, source in sources), rows)


def _selected_positions(frame: PointBatch, keep: Array, rows: int, dimension: int) -> Values:
    return selected(frame.compact_positions(dimension), keep, rows)
