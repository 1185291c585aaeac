"""A space of configurations, and batches of its points.

A *space* is a cross product of dimensions, with inputs that are derived from them and conditions
that filter it. A *point* is one element of the product. The points are numbered, and any range of
them can be generated without the rest.
"""

import ast
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tilewright.core.kinds import INTEGER, SHAPE, Kind
from tilewright.core.literals import BadValue
from tilewright.cost.space.axes import Dimension, ListedDimension
from tilewright.cost.space.expression import Expression, names_in
from tilewright.cost.space.interpreter import evaluate, evaluate_condition, row_error
from tilewright.datasets.arrays import Array, to_arrow, to_numpy
from tilewright.datasets.columns import Block, Column, Extents, Repeated, Values, as_arrow, expanded

MAX_POINTS = 10**13
"""The most points that a sweep or a search may visit."""


@dataclass(frozen=True)
class Alias:
    """The definition of an input that is another column under a second name."""

    name: str

    def __str__(self) -> str:
        return self.name


Definition = ListedDimension | Alias | Expression
"""How an entry of `inputs` gets its value. A constant is a `ListedDimension` of one value."""
Positions = Callable[[int], Values]
"""A function from a dimension's index to the positions of some points along that dimension."""


@dataclass(frozen=True)
class Space:
    """The configurations that a spec describes."""

    dimensions: Sequence[Dimension]
    """The factors of the cross product. The last one varies fastest."""
    inputs: Mapping[str, Definition]
    """The columns that are constant, or are derived from other columns."""
    where: Sequence[Expression]
    """The conditions that a point must pass to become a row."""
    kinds: Mapping[str, Kind]
    """The kind of each column that the model declares, or that is an alias of such a column."""

    @functools.cached_property
    def owners(self) -> dict[str, int]:
        """The index of the dimension that gives each column. The inputs are not included."""
        return {name: i for i, dimension in enumerate(self.dimensions) for name in dimension.names}

    @property
    def names(self) -> list[str]:
        return [*self.owners, *self.inputs]

    @property
    def sizes(self) -> list[int]:
        return [dimension.size for dimension in self.dimensions]

    @property
    def size(self) -> int:
        """The number of points before `where` is applied."""
        return math.prod(self.sizes)

    @property
    def used_names(self) -> set[str]:
        """The columns that an input or a condition reads."""
        definitions = [*self.inputs.values(), *self.where]
        return {name for definition in definitions for name in self.uses(definition)}

    def resolve(self, spelling: str) -> str | None:
        """Return the column that a name in the spec refers to, if there is one."""
        return resolve_name(spelling, self.names)

    def uses(self, definition: Definition) -> list[str]:
        """Return the columns that a definition or a condition reads directly."""
        if isinstance(definition, Expression):
            return list(filter(None, map(self.resolve, names_in(definition.tree))))
        if isinstance(definition, Alias):
            return [definition.name]
        return []

    def roots(self, names: Iterable[str]) -> set[str]:
        """Return the dimensions' columns that are among `names`, or from which those derive."""
        visited = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            if name in self.inputs and name not in visited:
                pending += self.uses(self.inputs[name])
            visited.add(name)
        return visited.difference(self.inputs)

    def stride(self, dimension: int) -> int:
        """Return how many consecutive points share a position along the dimension."""
        return math.prod(self.sizes[dimension + 1 :])

    def points(self, indices: range | Array) -> "PointBatch":
        """Return the points with these indices, before `where` is applied."""

        def positions(dimension: int) -> Values:
            if not len(indices):
                return np.empty(0, np.int64)
            stride = self.stride(dimension)
            size = self.sizes[dimension]
            if isinstance(indices, range):
                return Repeated.positions(indices, stride, size)
            return np.asarray(indices // stride % size)

        return PointBatch(self, len(indices), positions)


def resolve_name(spelling: str, names: Sequence[str]) -> str | None:
    """Find a name among `names`. Letter case matters only where it tells two names apart."""
    if spelling in names:
        return spelling
    matches = [name for name in names if name.lower() == spelling.lower()]
    return matches[0] if len(matches) == 1 else None


class PointBatch:
    """Some points of a space, as a `RowSource`. Each column is computed on first use."""

    def __init__(self, space: Space, rows: int, positions: Positions) -> None:
        self.rows = rows
        self.compact_positions = positions
        """Gives the positions along a dimension, as a `Repeated` if the points are consecutive."""
        self._space = space
        self._kept: Array | None = None
        self._positions: dict[int, Array] = {}
        self._columns: dict[str, Column] = {}
        self._extents_by_text: dict[str, Array] = {}

    def resolve(self, name: str) -> str | None:
        return self._space.resolve(name)

    def names(self) -> list[str]:
        return self._space.names

    def kind(self, name: str) -> Kind | None:
        return self._space.kinds.get(name)

    def arrow(self, name: str) -> pa.Array:
        return as_arrow(self._column(name))

    def select(self, keep: Array) -> "PointBatch":
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        subset = PointBatch(
            self._space, len(rows), lambda dimension: self.positions(dimension)[rows]
        )
        subset._kept = rows if self._kept is None else self._kept[rows]
        return subset

    def positions(self, dimension: int) -> Array:
        """Return each point's position along a dimension."""
        if dimension not in self._positions:
            self._positions[dimension] = expanded(self.compact_positions(dimension))
        return self._positions[dimension]

    @property
    def kept(self) -> Array:
        """The row that each point had in the original batch, before any selection."""
        return np.arange(self.rows) if self._kept is None else self._kept

    def filtered(self) -> "PointBatch":
        """Return the points that pass `where`. A condition sees only those that passed so far."""
        points = self
        for condition in self._space.where:
            points = points.select(evaluate_condition(condition, points))
        return points

    def block(self) -> Block:
        """Compute all the columns."""
        return Block({name: self._column(name) for name in self.names()}, self.rows)

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._compute_column(name)
        return self._columns[name]

    def _compute_column(self, name: str) -> Column:
        space = self._space
        owner = space.owners.get(name)
        if owner is not None:
            return space.dimensions[owner].column(name, self.positions(owner))

        definition = space.inputs[name]
        kind = space.kinds[name]
        if isinstance(definition, ListedDimension):
            return definition.column(name, np.zeros(self.rows, np.int8))
        if isinstance(definition, Alias):
            return self._column(definition.name)
        if kind is SHAPE and isinstance(definition.tree, ast.List | ast.Tuple):
            extents = [Expression(tree, definition.origin) for tree in definition.tree.elts]
            return Extents(tuple(map(self._extent, extents)), self.rows)
        return self._evaluate_as(definition, kind)

    def _extent(self, expression: Expression) -> Array | int:
        """Evaluate one extent of a shape in a form that lets the compiler simplify the formula.

        A literal 1 stays a constant, and extents with the same text share one array.
        """
        text = str(expression)
        if text == "1":
            return 1
        if text not in self._extents_by_text:
            self._extents_by_text[text] = to_numpy(self._evaluate_as(expression, INTEGER))
        return self._extents_by_text[text]

    def _evaluate_as(self, expression: Expression, kind: Kind) -> pa.Array:
        values = evaluate(expression, self)
        # Arrow has no integers wider than 64 bits. As text, `kind` can convert or refuse them.
        array = pa.array(values.astype(str)) if values.dtype == object else to_arrow(values)
        try:
            return kind.read(array)
        except BadValue as error:
            raise row_error(expression, expression.tree, self, error) from None
