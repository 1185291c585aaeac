"""A cross product of dimensions, any stretch of which can be made without the rest."""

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
from tilewright.cost.space.interpreter import condition, evaluate, failure
from tilewright.datasets.arrays import Array, to_arrow, to_numpy
from tilewright.datasets.columns import Block, Column, Extents, Repeated, Values, as_arrow, expanded

MAX_POINTS = 10**13
"""The most that a sweep or a search may visit."""


@dataclass(frozen=True)
class Alias:
    """An input that is another column under a second name."""

    name: str

    def __str__(self) -> str:
        return self.name


Definition = ListedDimension | Alias | Expression
"""An input. A constant is a list of one value."""


@dataclass(frozen=True)
class Space:
    dimensions: Sequence[Dimension]
    """The last varies fastest."""
    inputs: Mapping[str, Definition]
    where: Sequence[Expression]
    kinds: Mapping[str, Kind]

    @functools.cached_property
    def owners(self) -> dict[str, int]:
        """The dimension that gives each column."""
        return {name: i for i, dimension in enumerate(self.dimensions) for name in dimension.names}

    @property
    def names(self) -> list[str]:
        return [*self.owners, *self.inputs]

    @property
    def sizes(self) -> list[int]:
        return [dimension.size for dimension in self.dimensions]

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    def resolve(self, typed: str) -> str | None:
        return resolve_name(typed, self.names)

    def uses(self, definition: Definition) -> list[str]:
        """The columns that a definition names."""
        if isinstance(definition, Expression):
            return list(filter(None, map(self.resolve, names_in(definition.tree))))
        return [definition.name] if isinstance(definition, Alias) else []

    def roots(self, names: Iterable[str]) -> set[str]:
        """The columns of dimensions that these columns are, or are computed from."""
        roots, seen, pending = set(), set(), list(names)
        while pending:
            if (name := pending.pop()) not in self.inputs:
                roots.add(name)
            elif name not in seen:
                pending += self.uses(self.inputs[name])
            seen.add(name)
        return roots

    def stride(self, dimension: int) -> int:
        """How many consecutive points share a position along the dimension."""
        return math.prod(self.sizes[dimension + 1 :])

    def frame(self, indices: range | Array) -> "PointBatch":
        def positions(dimension: int) -> Values:
            stride, size = self.stride(dimension), self.sizes[dimension]
            if not len(indices):
                return np.empty(0, np.int64)
            if isinstance(indices, range):
                return Repeated.positions(indices, stride, size)
            return np.asarray(indices // stride % size)

        return PointBatch(self, len(indices), positions)


def resolve_name(typed: str, names: Sequence[str]) -> str | None:
    """Letter case matters only where it tells two names apart."""
    if typed in names:
        return typed
    matches = [name for name in names if name.lower() == typed.lower()]
    return matches[0] if len(matches) == 1 else None


class PointBatch:
    """Some points of a space. Each column is worked out when it is first asked for."""

    def __init__(self, space: Space, rows: int, positions: Callable[[int], Values]) -> None:
        self.rows = rows
        self._kept: Array | None = None
        self._space = space
        self.compact_positions = positions
        """Gives the positions along a dimension, unexpanded if the points are consecutive."""
        self._positions: dict[int, Array] = {}
        self._columns: dict[str, Column] = {}
        self._extents: dict[str, Array] = {}

    def resolve(self, name: str) -> str | None:
        return self._space.resolve(name)

    def names(self) -> list[str]:
        return self._space.names

    def kind(self, name: str) -> Kind | None:
        return self._space.kinds.get(name)

    def positions(self, dimension: int) -> Array:
        if dimension not in self._positions:
            self._positions[dimension] = expanded(self.compact_positions(dimension))
        return self._positions[dimension]

    def select(self, keep: Array) -> "PointBatch":
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        frame = PointBatch(
            self._space, len(rows), lambda dimension: self.positions(dimension)[rows]
        )
        frame._kept = rows if self._kept is None else self._kept[rows]
        return frame

    @property
    def kept(self) -> Array:
        """Where these points stood before any was left out."""
        return np.arange(self.rows) if self._kept is None else self._kept

    def filtered(self) -> "PointBatch":
        """The points that pass `where`. Each condition sees only those that passed the last."""
        frame = self
        for expression in self._space.where:
            frame = frame.select(condition(expression, frame))
        return frame

    def block(self) -> Block:
        return Block({name: self._column(name) for name in self.names()}, self.rows)

    def arrow(self, name: str) -> pa.Array:
        return as_arrow(self._column(name))

    def _column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = self._make_column(name)
        return self._columns[name]

    def _make_column(self, name: str) -> Column:
        space = self._space
        if (owner := space.owners.get(name)) is not None:
            return space.dimensions[owner].column(name, self.positions(owner))
        definition, kind = space.inputs[name], space.kinds[name]
        if isinstance(definition, ListedDimension):
            return definition.column(name, np.zeros(self.rows, np.int8))
        if isinstance(definition, Alias):
            return self._column(definition.name)
        if kind is SHAPE and isinstance(definition.tree, ast.List | ast.Tuple):
            axes = [Expression(tree, definition.origin) for tree in definition.tree.elts]
            return Extents(tuple(map(self._extent, axes)), self.rows)
        return self._computed(definition, kind)

    def _extent(self, expression: Expression) -> Array | int:
        text = str(expression)
        if text == "1":
            return 1
        if text not in self._extents:
            self._extents[text] = to_numpy(self._computed(expression, INTEGER))
        return self._extents[text]

    def _computed(self, expression: Expression, kind: Kind) -> pa.Array:
        values = evaluate(expression, self)
        array = pa.array(values.astype(str)) if values.dtype == object else to_arrow(values)
        try:
            return kind.read(array)
        except BadValue as error:
            raise failure(expression, expression.tree, self, error) from None
