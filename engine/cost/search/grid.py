"""Every candidate of every problem, numbered so that any stretch can be searched on its own.

A problem has some *rows*, which a space gives and NumPy makes. For each row, the compiled loop runs
through the product of the *axes*. Usually a problem has one row, and the axes are everything else.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilewright.core.kinds import REAL, Choice
from tilewright.cost.codegen.search_loop import Nest
from tilewright.cost.search.packing import SearchAxis, pack, table_names
from tilewright.cost.space.space import Space
from tilewright.datasets.arrays import Array, labelled, take, to_arrow
from tilewright.datasets.columns import Block
from tilewright.models.binding import ModelBinding, storage
from tilewright.models.declaration import Input, Model


class Piece(NamedTuple):
    """Some rows, ready for a loop."""

    arrays: list[Array]
    rows: Array
    """The grid's number for each."""
    problems: Array


@dataclass(frozen=True)
class Grid:
    binding: ModelBinding
    rows: Space
    row_starts: Array
    """Where each problem's rows start, and then where the last one's end."""
    axes: tuple[SearchAxis, ...]
    sizes: Array
    """For each problem, the number of values on each axis."""
    active: Array
    """False for a problem that is left out."""

    @property
    def model(self) -> Model:
        return self.binding.model

    @cached_property
    def widths(self) -> Array:
        """The candidates of one row, for each problem."""
        return self.sizes.prod(axis=1) * self.active  # type: ignore[no-any-return]

    @cached_property
    def starts(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.widths * np.diff(self.row_starts))])

    @property
    def candidates(self) -> int:
        return int(self.starts[-1])

    def only(self, problems: Array) -> "Grid":
        return replace(self, active=self.active & problems)

    def nest(self, **options: Any) -> Nest:
        names = tuple(axis.name for axis in self.axes)
        return Nest(self.model, names, table_names(self.binding), **options)

    def problems_of(self, rows: Array) -> Array:
        return np.searchsorted(self.row_starts, rows, "right") - 1

    def row_of(self, candidate: int) -> int:
        problem = np.searchsorted(self.starts, candidate, "right") - 1
        ahead = (candidate - self.starts[problem]) // self.widths[problem]
        return int(self.row_starts[problem] + ahead)

    def first_candidates(self, rows: Array, problems: Array) -> Array:
        ahead = (rows - self.row_starts[problems]) * self.widths[problems]
        return self.starts[problems] + ahead  # type: ignore[no-any-return]

    def stretches(self, candidates: int, rows: int) -> Iterator[range]:
        """All candidates in stretches within both limits, from the last to the first.

        Large tiles come last and are mostly the better, so this order lets a search skip more.
        """
        stop = self.candidates
        while stop:
            yield (stretch := self.stretch_before(stop, candidates, rows))
            stop = stretch.start

    def stretch_before(self, stop: int, candidates: int, rows: int) -> range:
        row = np.array([max(0, self.row_of(stop - 1) - rows + 1)])
        earliest = int(self.first_candidates(row, self.problems_of(row))[0])
        return range(max(stop - candidates, earliest), stop)

    def piece(self, nest: Nest, rows: range | Array) -> Piece:
        """Those of these rows that pass `where`."""
        frame = self.rows.frame(rows).filtered()
        numbers = frame.kept + rows.start if isinstance(rows, range) else rows[frame.kept]
        problems = self.problems_of(numbers)
        these = problems[:1] if len(problems) and problems[0] == problems[-1] else problems
        sizes = list(self.sizes[these].T)
        return Piece(pack(nest, self.binding, frame.block(), self.axes, sizes), numbers, problems)

    def segments(self, nest: Nest, stretch: range, span: int) -> tuple[Piece, Array]:
        """A stretch in segments of at most `span` candidates. Each is its own slot."""
        piece = self.piece(nest, range(self.row_of(stretch.start), self.row_of(stretch[-1]) + 1))
        firsts = self.first_candidates(piece.rows, piece.problems)
        low = np.maximum(stretch.start - firsts, 0)
        high = np.minimum(stretch.stop - firsts, self.widths[piece.problems])
        counts = np.maximum(0, -((low - high) // span))
        row = np.repeat(np.arange(len(counts)), counts)
        slot = np.arange(len(row))
        start = low[row] + (slot - (np.cumsum(counts) - counts)[row]) * span
        stop = np.minimum(start + span, high[row])
        return piece, np.stack([row, start, stop, slot, piece.problems[row]], axis=1)

    def block(self, rows: Array, words: dict[str, Array]) -> Block:
        """The candidates with these rows and these values of the axes, with a whole tiling each."""
        model = self.model
        columns = self.rows.frame(rows).block().columns
        for name, values in words.items():
            kind = model.arguments[name].kind
            typed = to_arrow(
                values.view(np.float64) if kind is REAL else values.astype(storage(kind))
            )
            columns[name] = labelled(typed, kind.dictionary) if isinstance(kind, Choice) else typed
        for name in model.tiling_fields:
            field = model.arguments[name]
            assert isinstance(field, Input)
            given = columns.pop(name, None)
            if given is None or given.null_count:  # type: ignore[union-attr]
                default = columns[field.like] if field.like else _repeated(field, len(rows))
                given = default if given is None else _or_else(given, default)
            columns[name] = given
        return Block(columns, len(rows))


def _repeated(field: Input, rows: int) -> pa.Array:
    one = field.kind.from_values([field.kind.parse(str(field.default))])
    return take(one, to_arrow(np.zeros(rows, np.int8)))


def _or_else(given: pa.Array, default: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(given.type):
        return labelled(pc.coalesce(given.indices, default.indices), given.dictionary)
    return pc.coalesce(given, default)
