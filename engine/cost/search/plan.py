"""Sorting a spec's dimensions into problems, rows and the axes of the compiled loop."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.core.blocks import blocks_of
from tilewright.core.kinds import REAL
from tilewright.cost.codegen.search_loop import Nest, survey_program
from tilewright.cost.search.grid import Grid
from tilewright.cost.search.packing import SearchAxis, pack, table_names
from tilewright.cost.space.axes import MAX_PROBLEMS, Dimension, ListedDimension, SteppedDimension
from tilewright.cost.space.counting import MAX_COUNTED_POINTS
from tilewright.cost.space.space import MAX_POINTS, Definition, Space
from tilewright.cost.space.spec import Spec
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import is_countable
from tilewright.runtime.loops import compiled


class DefaultSpace(NamedTuple):
    """Of the default space, for each problem. The dicts are by axis."""

    is_refused: Array
    sizes: dict[str, Array]
    baseline: dict[str, Array]
    has_baseline_value: dict[str, Array]


class Plan:
    """With tilings, the dimensions that feed only those are searched and the others make problems.
    Without, the table of problems makes the problems and every axis is searched."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.model, self._space = spec, spec.hardware.model, spec.space
        self.binding = ModelBinding(spec.hardware)
        space, searched = spec.space, set(spec.searched)
        dimensions = [d for d in space.dimensions if not searched.intersection(d.names)]
        stated = [d for i, d in enumerate(dimensions) if self._makes_problems(d, i)]
        known = {name for dimension in stated for name in dimension.names}
        self._others = [d for d in dimensions if not known.intersection(d.names)]

        own = {name: d for name, d in space.inputs.items() if self._roots(d) <= known}
        self._inputs = {name: d for name, d in space.inputs.items() if name not in own}
        self._where = [w for w in space.where if not self._roots(w) <= known]
        self.late_where = [w for w in self._where if self._roots(w) & searched]
        """The conditions on fields of the default space."""
        self._where = [w for w in self._where if w not in self.late_where]
        early = [w for w in space.where if self._roots(w) <= known]
        self.problems = self._list(replace(space, dimensions=stated, inputs=own, where=early))

    def _roots(self, definition: Definition) -> set[str]:
        return self._space.roots(self._space.uses(definition))

    def _makes_problems(self, dimension: Dimension, position: int) -> bool:
        if position == 0 and self.spec.has_problems:
            return True
        fixed = self.spec.hardware.kinds.keys() - self.model.tiling_fields
        fed = self._space.roots(fixed.intersection(self._space.names))
        return bool(self.model.tilings and fed.intersection(dimension.names))

    def _list(self, space: Space) -> ListedDimension:
        blocks: list[Block] = []
        for window in blocks_of(range(min(space.size, MAX_COUNTED_POINTS))):
            blocks.append(space.frame(window).filtered().block())
            if (
                space.size > MAX_COUNTED_POINTS
                or sum(block.rows for block in blocks) > MAX_PROBLEMS
            ):
                raise InputError(
                    f"{self.spec.label}: more than the limit of {MAX_PROBLEMS:,} problems"
                )
        columns = {
            name: pa.chunked_array([block.arrow(name) for block in blocks]).combine_chunks()
            for name in space.names
        }
        return ListedDimension(columns, sum(block.rows for block in blocks), None)

    @cached_property
    def survey(self) -> DefaultSpace:
        assert self.model.tilings
        names = tuple(self.model.tilings.axes)
        nest = Nest(self.model, names, table_names(self.binding))
        out = np.zeros((self.problems.size, 1 + 3 * len(names)), np.int64)
        for rows in blocks_of(range(self.problems.size), 1 << 14):
            columns = {n: c[rows.start : rows.stop] for n, c in self.problems.columns.items()}
            arrays = [
                *pack(nest, self.binding, Block(columns, len(rows))),
                out[rows.start : rows.stop],
            ]
            compiled((nest, "survey"), lambda: survey_program(nest), arrays)(*arrays)
        by_axis = (dict(zip(names, out[:, 1 + i :: 3].T, strict=True)) for i in range(3))
        return DefaultSpace(out[:, 0] != 0, *by_axis)

    def _looped(self) -> list[SteppedDimension | ListedDimension]:
        """The spec's dimensions that the compiled loop can run through by itself."""
        read = {name for d in (*self._inputs.values(), *self._where) for name in self._roots(d)}
        read.update(name for condition in self.late_where for name in self._roots(condition))
        looped = []
        for dimension in reversed(self._others):
            assert isinstance(dimension, SteppedDimension | ListedDimension)
            name = dimension.names[0]
            column = self.model.settable.get(name)
            is_plain = column and (column.kind is REAL or is_countable(column.kind))
            if is_plain and name not in read and not dimension.has_blanks(name):
                looped.append(dimension)
            elif not self.model.tilings:  # ties go to the earlier candidate, so keep the order
                break
        return looped[::-1]

    @cached_property
    def grid(self) -> Grid:
        looped = {dimension.names[0]: dimension for dimension in self._looped()}
        own = list(self.model.tilings.axes) if self.model.tilings else []
        names = [*(name for name in looped if name not in own), *own]
        axes = tuple(
            SearchAxis(name, looped.get(name), name in self.spec.searched) for name in names
        )
        sizes = np.ones((self.problems.size, len(axes)), np.int64)
        for i, axis in enumerate(axes):
            if axis.is_default:
                sizes[:, i] = np.where(self.survey.is_refused, 1, self.survey.sizes[axis.name])
            elif axis.values:
                sizes[:, i] = axis.values.size
        outer = [dimension for dimension in self._others if dimension.names[0] not in looped]
        rows = Space([self.problems, *outer], self._inputs, self._where, self._space.kinds)
        each = rows.size // max(1, self.problems.size)
        total = int(sizes.prod(axis=1, dtype=float).sum()) * each
        if total > MAX_POINTS:
            raise InputError(
                f"{self.spec.label}: about {total:.2e} candidates; the limit is {MAX_POINTS:.0e}. "
                "Fix a field, give it an axis, or take fewer problems"
            )
        starts = np.arange(self.problems.size + 1) * each
        return Grid(self.binding, rows, starts, axes, sizes, np.ones(self.problems.size, bool))

    @cached_property
    def baselines(self) -> Block:
        """Each problem with its baseline, whatever the spec fixes."""
        fields = self.model.tiling_fields
        columns = {n: c for n, c in self.problems.columns.items() if n not in fields}
        rows = Space(
            [ListedDimension(columns, self.problems.size, None)], {}, [], self._space.kinds
        )
        grid = replace(self.grid, rows=rows)
        return grid.block(np.arange(self.problems.size), self.survey.baseline)

    def baseline_grid(self) -> Grid | None:
        """The baselines that are candidates but lie off the axes. Row numbers are as in `grid`.

        A baseline is a candidate of the default space if it agrees with every field that is fixed.
        """
        tilings = self.model.tilings
        if not (tilings and tilings.baseline and self.spec.searched) or self._others:
            return None
        is_off = ~np.logical_and.reduce(
            [self.survey.has_baseline_value[n] for n in self.spec.searched]
        )
        wanted = is_off & ~self.survey.is_refused & self._agrees_with_baseline()
        if not wanted.any():
            return None
        columns = self.problems.columns | {n: self.baselines.arrow(n) for n in self.spec.searched}
        rows = replace(
            self.grid.rows, dimensions=[ListedDimension(columns, self.problems.size, None)]
        )
        axes = tuple(SearchAxis(axis.name) for axis in self.grid.axes)
        ones = np.ones_like(self.grid.sizes)
        return replace(self.grid, rows=rows, axes=axes, sizes=ones, active=wanted)

    def _agrees_with_baseline(self) -> Array:
        searched = {name: self.survey.baseline[name] for name in self.spec.searched}
        fixed = self.grid.block(np.arange(self.problems.size), searched)
        columns = map(self.model.arguments.get, self.model.tiling_fields)
        same = [
            self.binding.values(column, fixed, None)
            == self.binding.values(column, self.baselines, None)
            for column in columns
            if column
        ]
        return np.logical_and.reduce(same)  # type: ignore[no-any-return]
