"""Divides a spec's dimensions among the problems, the rows and the axes of a search.

`grid` defines those terms. The *default space* is the set of tilings that a model offers for a
problem, and the *baseline* is the tiling that the model's reference rule would choose.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.core.blocks import blocks_of
from tilewright.core.kinds import REAL
from tilewright.cost.codegen.search_loop import Nest, survey_program
from tilewright.cost.search.grid import CandidateGrid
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

_SURVEY_BLOCK_ROWS = 1 << 14


class DefaultSpace(NamedTuple):
    """A summary of each problem's default space. The dicts have an array for each axis."""

    is_refused: Array
    """Whether the problem itself breaks a rule, so that no tiling can be legal."""
    axis_sizes: dict[str, Array]
    baseline_words: dict[str, Array]
    is_baseline_on_axis: dict[str, Array]


class SearchPlan:
    """The problems of a spec, and the grids that hold their candidates.

    If the model has tilings, a dimension that feeds only tiling fields is searched, and every other
    dimension multiplies the problems. Otherwise the spec's table of problems alone gives the
    problems, and every axis is searched.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.model = spec.hardware.model
        self.binding = ModelBinding(spec.hardware)
        self._space = space = spec.space

        default_fields = set(spec.searched)
        given = [each for each in space.dimensions if default_fields.isdisjoint(each.names)]
        problem_dimensions = [
            each for position, each in enumerate(given) if self._defines_problems(each, position)
        ]
        problem_names = {name for each in problem_dimensions for name in each.names}
        self._searched_dimensions = [each for each in given if problem_names.isdisjoint(each.names)]

        problem_inputs = {}
        self._row_inputs = {}
        for name, definition in space.inputs.items():
            if self._roots(definition) <= problem_names:
                problem_inputs[name] = definition
            else:
                self._row_inputs[name] = definition

        problem_conditions = []
        self._row_conditions = []
        self.tiling_conditions = []
        """The conditions in `where` that read a field of the default space."""
        for condition in space.where:
            roots = self._roots(condition)
            if roots <= problem_names:
                problem_conditions.append(condition)
            elif roots & default_fields:
                self.tiling_conditions.append(condition)
            else:
                self._row_conditions.append(condition)

        self.problems = self._list_problems(
            Space(problem_dimensions, problem_inputs, problem_conditions, space.kinds)
        )

    def _roots(self, definition: Definition) -> set[str]:
        """Return the dimensions' columns that a definition reads, directly or through inputs."""
        return self._space.roots(self._space.uses(definition))

    def _defines_problems(self, dimension: Dimension, position: int) -> bool:
        if position == 0 and self.spec.has_problems:
            return True
        if not self.model.tilings:
            return False
        problem_fields = self.spec.hardware.kinds.keys() - self.model.tiling_fields
        problem_roots = self._space.roots(problem_fields.intersection(self._space.names))
        return not problem_roots.isdisjoint(dimension.names)

    def _list_problems(self, space: Space) -> ListedDimension:
        blocks: list[Block] = []
        count = 0
        for window in blocks_of(range(min(space.size, MAX_COUNTED_POINTS))):
            blocks.append(space.points(window).filtered().block())
            count += blocks[-1].rows
            if space.size > MAX_COUNTED_POINTS or count > MAX_PROBLEMS:
                raise InputError(
                    f"{self.spec.label}: the search has more than the limit of "
                    f"{MAX_PROBLEMS:,} problems"
                )
        columns = {
            name: pa.chunked_array([block.arrow(name) for block in blocks]).combine_chunks()
            for name in space.names
        }
        return ListedDimension(columns, count, None)

    @cached_property
    def _default_space(self) -> DefaultSpace:
        assert self.model.tilings
        names = tuple(self.model.tilings.axes)
        nest = Nest(self.model, names, table_names(self.binding))
        # `survey_program` describes these columns.
        out = np.zeros((self.problems.size, 1 + 3 * len(names)), np.int64)
        for rows in blocks_of(range(self.problems.size), _SURVEY_BLOCK_ROWS):
            window = slice(rows.start, rows.stop)
            columns = {name: column[window] for name, column in self.problems.columns.items()}
            arrays = [*pack(nest, self.binding, Block(columns, len(rows))), out[window]]
            survey = compiled((nest, "survey"), lambda: survey_program(nest), arrays)
            survey(*arrays)

        def by_axis(first_column: int) -> dict[str, Array]:
            return dict(zip(names, out[:, first_column::3].T, strict=True))

        return DefaultSpace(
            is_refused=out[:, 0] != 0,
            axis_sizes=by_axis(1),
            baseline_words=by_axis(2),
            is_baseline_on_axis=by_axis(3),
        )

    def _loop_dimensions(self) -> dict[str, SteppedDimension | ListedDimension]:
        """Return the spec's dimensions that can be axes of the compiled loop.

        The loop cannot evaluate expressions, so a dimension that one reads stays in the rows.
        """
        expressions = [*self._row_inputs.values(), *self._row_conditions, *self.tiling_conditions]
        read_names = {name for each in expressions for name in self._roots(each)}
        innermost_first = []
        for dimension in reversed(self._searched_dimensions):
            assert isinstance(dimension, SteppedDimension | ListedDimension)
            name = dimension.names[0]
            column = self.model.settable.get(name)
            fits_a_word = column and (column.kind is REAL or is_countable(column.kind))
            if fits_a_word and name not in read_names and not dimension.has_blanks(name):
                innermost_first.append(dimension)
            elif not self.model.tilings:
                break  # A tie goes to the earlier candidate, so the spec's order must be kept.
        return {dimension.names[0]: dimension for dimension in reversed(innermost_first)}

    @cached_property
    def grid(self) -> CandidateGrid:
        """The grid of all candidates, except for the baselines that are not on the axes."""
        looped = self._loop_dimensions()
        model_axes = list(self.model.tilings.axes) if self.model.tilings else []
        spec_axes = [name for name in looped if name not in model_axes]
        axes = tuple(
            SearchAxis(name, values=looped.get(name), is_default=name in self.spec.searched)
            for name in [*spec_axes, *model_axes]
        )
        axis_sizes = np.ones((self.problems.size, len(axes)), np.int64)
        for i, axis in enumerate(axes):
            if axis.is_default:
                default = self._default_space
                axis_sizes[:, i] = np.where(default.is_refused, 1, default.axis_sizes[axis.name])
            elif axis.values:
                axis_sizes[:, i] = axis.values.size

        unlooped = [each for each in self._searched_dimensions if each.names[0] not in looped]
        rows = Space(
            [self.problems, *unlooped], self._row_inputs, self._row_conditions, self._space.kinds
        )
        rows_per_problem = rows.size // max(1, self.problems.size)
        candidates = int(axis_sizes.prod(axis=1, dtype=float).sum()) * rows_per_problem
        if candidates > MAX_POINTS:
            raise InputError(
                f"{self.spec.label}: the search has about {candidates:.2e} candidates, but the "
                f"limit is {MAX_POINTS:.0e}; fix a field, give it an axis, or take fewer problems"
            )
        return CandidateGrid(
            binding=self.binding,
            rows=rows,
            row_starts=np.arange(self.problems.size + 1) * rows_per_problem,
            axes=axes,
            axis_sizes=axis_sizes,
            is_active=np.ones(self.problems.size, bool),
        )

    def grids(self) -> list[CandidateGrid]:
        """Return `grid`, followed by a grid of the baselines that it misses, if there are any."""
        baseline_grid = self._baseline_grid()
        return [self.grid] if baseline_grid is None else [self.grid, baseline_grid]

    @cached_property
    def baselines(self) -> Block:
        """Each problem with its baseline tiling, whatever tiling fields the spec fixes."""
        columns = {
            name: column
            for name, column in self.problems.columns.items()
            if name not in self.model.tiling_fields
        }
        rows = Space(
            [ListedDimension(columns, self.problems.size, None)], {}, [], self._space.kinds
        )
        grid = replace(self.grid, rows=rows)
        return grid.block(np.arange(self.problems.size), self._default_space.baseline_words)

    def _baseline_grid(self) -> CandidateGrid | None:
        """Return the baselines that are candidates but are not on the axes, numbered as in `grid`.

        A baseline is a candidate if it agrees with every tiling field that the spec fixes.
        """
        tilings = self.model.tilings
        default_fields = self.spec.searched
        if not (tilings and tilings.baseline and default_fields) or self._searched_dimensions:
            return None
        default = self._default_space
        is_on_axes = np.logical_and.reduce(
            [default.is_baseline_on_axis[name] for name in default_fields]
        )
        is_missed = ~is_on_axes & ~default.is_refused & self._agrees_with_baseline()
        if not is_missed.any():
            return None
        baseline_columns = {name: self.baselines.arrow(name) for name in default_fields}
        problems = ListedDimension(
            self.problems.columns | baseline_columns, self.problems.size, None
        )
        rows = replace(self.grid.rows, dimensions=[problems])
        return self.grid.without_axis_loops(rows, self.grid.row_starts).only(is_missed)

    def _agrees_with_baseline(self) -> Array:
        """Return, for each problem, whether the fixed tiling fields have the baseline's values."""
        words = {name: self._default_space.baseline_words[name] for name in self.spec.searched}
        constrained = self.grid.block(np.arange(self.problems.size), words)
        slots = self.binding.slots(constrained)
        agrees = np.ones(self.problems.size, bool)
        for name in self.model.tiling_fields:
            field = self.model.arguments[name]
            constrained_values = self.binding.any_values(field, constrained, slots)
            agrees &= constrained_values == self.binding.any_values(field, self.baselines, slots)
        return agrees
