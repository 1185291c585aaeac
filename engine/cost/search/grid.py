"""Numbers every candidate of every problem, so that any range of them can be searched on its own.

A problem has one or more *rows*, which NumPy builds from a space. For each row, the compiled loop
runs through the product of the *axes*, and each combination is a *candidate*. Usually a problem has
one row, and the axes are its tiling fields.

A *chunk* is a range of candidate numbers, and is what one task searches. It is cut into *segments*,
each of which lies within one row.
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
from tilewright.kernels.arithmetic import LARGEST
from tilewright.models.binding import ModelBinding, storage
from tilewright.models.declaration import Input, LaterInput, Model

ROW_COLUMN = " row"
"""The name, among `Nest.entry_columns`, of the column that holds a candidate's row."""


class PackedRows(NamedTuple):
    """Some rows of a grid, packed into the arrays that a compiled loop takes."""

    arrays: list[Array]
    rows: Array
    """The grid's number for each row."""
    problems: Array

    def renumber(self, nest: Nest, keys: Array) -> None:
        """Replace, in these entries, the loop's row numbers with the grid's."""
        column = nest.entry_columns.index(ROW_COLUMN)
        keys[:, column] = self.rows[keys[:, column]]


@dataclass(frozen=True, kw_only=True)
class CandidateGrid:
    """The candidates of a search, numbered by problem, then by row, and then along the axes."""

    binding: ModelBinding
    rows: Space
    row_starts: Array
    """The first row of each problem, followed by the total number of rows."""
    axes: tuple[SearchAxis, ...]
    axis_sizes: Array
    """For each problem, the number of values on each axis."""
    is_active: Array
    """For each problem, whether it is searched."""

    @property
    def model(self) -> Model:
        return self.binding.model

    @property
    def problem_count(self) -> int:
        return len(self.is_active)

    @cached_property
    def candidates_per_row(self) -> Array:
        """For each problem, the number of candidates in one of its rows."""
        return np.where(self.is_active, self.axis_sizes.prod(axis=1), 0)

    @cached_property
    def candidate_starts(self) -> Array:
        """The first candidate of each problem, followed by the total number of candidates."""
        return np.concatenate([[0], np.cumsum(self.candidates_per_row * np.diff(self.row_starts))])

    @property
    def candidates(self) -> int:
        return int(self.candidate_starts[-1])

    def only(self, is_wanted: Array) -> "CandidateGrid":
        """Return the grid with the candidates of only the problems in this mask."""
        return replace(self, is_active=self.is_active & is_wanted)

    def without_axis_loops(self, rows: Space, row_starts: Array) -> "CandidateGrid":
        """Return a grid in which each of these rows is one candidate, and holds its own tiling."""
        return replace(
            self,
            rows=rows,
            row_starts=row_starts,
            axes=tuple(SearchAxis(axis.name) for axis in self.axes),
            axis_sizes=np.ones_like(self.axis_sizes),
        )

    def nest(self, **options: Any) -> Nest:
        """Return the description of a compiled loop over this grid's axes."""
        names = tuple(axis.name for axis in self.axes)
        return Nest(self.model, names, table_names(self.binding), **options)

    def initial_limits(self) -> Array:
        """Return, for each problem, a limit that rules out no candidate."""
        return np.full(self.problem_count, LARGEST)

    def _problems_of(self, rows: Array) -> Array:
        return np.searchsorted(self.row_starts, rows, "right") - 1

    def _row_of(self, candidate: int) -> int:
        problem = np.searchsorted(self.candidate_starts, candidate, "right") - 1
        offset = candidate - self.candidate_starts[problem]
        return int(self.row_starts[problem] + offset // self.candidates_per_row[problem])

    def _first_candidates(self, rows: Array, problems: Array) -> Array:
        offsets = (rows - self.row_starts[problems]) * self.candidates_per_row[problems]
        return self.candidate_starts[problems] + offsets  # type: ignore[no-any-return]

    def chunks(self, max_candidates: int, max_rows: int) -> Iterator[range]:
        """Yield chunks that cover all candidates, from the last chunk to the first.

        Large tiles come last and are usually the better ones, so this order prunes more.
        """
        stop = self.candidates
        while stop:
            chunk = self.chunk_before(stop, max_candidates, max_rows)
            yield chunk
            stop = chunk.start

    def chunk_before(self, stop: int, max_candidates: int, max_rows: int) -> range:
        """Return the longest chunk that ends at `stop` and is within both limits."""
        first_row = np.array([max(0, self._row_of(stop - 1) - max_rows + 1)])
        earliest = int(self._first_candidates(first_row, self._problems_of(first_row))[0])
        return range(max(stop - max_candidates, earliest), stop)

    def pack_rows(self, nest: Nest, rows: range | Array) -> PackedRows:
        """Pack those of these rows that pass the spec's `where`."""
        points = self.rows.points(rows).filtered()
        kept_rows = points.kept + rows.start if isinstance(rows, range) else rows[points.kept]
        problems = self._problems_of(kept_rows)
        # The rows of a single problem share their axis sizes, which are then stored only once.
        is_one_problem = len(problems) > 0 and problems[0] == problems[-1]
        axis_sizes = self.axis_sizes[problems[:1] if is_one_problem else problems]
        arrays = pack(nest, self.binding, points.block(), self.axes, list(axis_sizes.T))
        return PackedRows(arrays=arrays, rows=kept_rows, problems=problems)

    def segments(self, nest: Nest, chunk: range, max_size: int) -> tuple[PackedRows, Array]:
        """Return a chunk's rows, and its matrix of segments of at most `max_size` candidates.

        `codegen/search_loop.py` names the matrix's columns. Each segment is given its own slot.
        """
        packed = self.pack_rows(nest, range(self._row_of(chunk.start), self._row_of(chunk[-1]) + 1))

        # Find the part of each row that lies in the chunk.
        first_candidates = self._first_candidates(packed.rows, packed.problems)
        row_start = np.maximum(chunk.start - first_candidates, 0)
        row_size = self.candidates_per_row[packed.problems]
        row_stop = np.minimum(chunk.stop - first_candidates, row_size)
        segments_per_row = np.maximum(0, -((row_start - row_stop) // max_size))
        first_segments = np.cumsum(segments_per_row) - segments_per_row

        row = np.repeat(np.arange(len(segments_per_row)), segments_per_row)
        slot = np.arange(len(row))
        start = row_start[row] + (slot - first_segments[row]) * max_size
        stop = np.minimum(start + max_size, row_stop[row])
        return packed, np.stack([row, start, stop, slot, packed.problems[row]], axis=1)

    def block(self, rows: Array, words: dict[str, Array]) -> Block:
        """Return the inputs of the candidates that have these rows and these values on the axes.

        Every tiling field is present, with its default wherever it has no value. The exception is a
        `LaterInput` that no row gives, so that a tuner's parameters stay the same.
        """
        model = self.model
        columns = self.rows.points(rows).block().columns
        for name, axis_words in words.items():
            kind = model.arguments[name].kind
            if kind is REAL:
                values = to_arrow(axis_words.view(np.float64))
            else:
                values = to_arrow(axis_words.astype(storage(kind)))
            if isinstance(kind, Choice):
                values = labelled(values, kind.dictionary)
            columns[name] = values

        # Each tiling field is removed and added again, which puts them last and in order.
        for name in model.tiling_fields:
            field = model.arguments[name]
            assert isinstance(field, Input)
            given = columns.pop(name, None)
            if given is None and isinstance(field, LaterInput):
                continue
            if given is None or given.null_count:  # type: ignore[union-attr]
                default = columns[field.like] if field.like else _default_column(field, len(rows))
                given = default if given is None else _fill_nulls(given, default)
            columns[name] = given
        return Block(columns, len(rows))


def _default_column(field: Input, rows: int) -> pa.Array:
    default = field.kind.from_values([field.kind.parse(str(field.default))])
    return take(default, to_arrow(np.zeros(rows, np.int8)))


def _fill_nulls(given: pa.Array, default: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(given.type):
        return labelled(pc.coalesce(given.indices, default.indices), given.dictionary)
    return pc.coalesce(given, default)
