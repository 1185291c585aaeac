"""Where the rows of a sweep come from: a space, or a table of cases."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.core.kinds import INTEGER, Kind
from tilewright.cost.space.counting import RowCount, count_rows, draws_needed, shuffled_frame
from tilewright.cost.space.sampling import Shuffle
from tilewright.cost.space.space import PointBatch
from tilewright.cost.space.spec import Spec
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.tables import Batch, Table
from tilewright.models.cases import check_columns, read_columns
from tilewright.models.hardware import Hardware

PART_ROWS = 1 << 20
MAX_PART_SPAN = 1 << 26


class TableRows(NamedTuple):
    """Some rows of a table, whose values have not been read yet."""

    batch: Batch
    kinds: Mapping[str, Kind]
    required: Collection[str]

    def block(self, unchecked: Collection[str] = ()) -> Block:
        """Those of the `unchecked` columns that are int64 already are not searched for -2^63."""
        schema = self.batch.data.schema
        skipped = {name for name in unchecked if schema.field(name).type == INTEGER.arrow_type}
        kinds = {name: kind for name, kind in self.kinds.items() if name not in skipped}
        return Block(read_columns(self.batch, kinds, self.required), len(self.batch.data))

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker the values already read, since they may name files that it cannot see."""
        block = self.block()
        return Block, (block.columns, block.rows)


InputRows = Block | TableRows | PointBatch
"""Rows to cost. A `PointBatch` has points of a space that `where` has not yet filtered."""
RowLoader = Callable[[], InputRows]


def block_of(piece: InputRows) -> Block:
    if isinstance(piece, PointBatch):
        return piece.filtered().block()
    return piece.block() if isinstance(piece, TableRows) else piece


class SweepSource(Protocol):
    label: str
    hardware: Hardware
    names: list[str]
    derived: list[str]
    """The columns that are stored only when all outputs are, or when asked for by name."""
    never_blank: list[str]
    candidates: int

    @property
    def description(self) -> dict[str, Any]: ...

    @property
    def part_span(self) -> int:
        """A multiple of BLOCK_ROWS. It depends on nothing that may differ on resuming."""

    def count(self, thorough: bool) -> RowCount: ...

    def tasks(self, blocks: Iterable[range]) -> Iterator[RowLoader]:
        """For each block of indices, in rising order, a function that any thread may call."""

    def probe(self, rows: int) -> Sequence[InputRows]:
        """At least one piece, with about `rows` typical rows in all."""


class SpaceSource:
    def __init__(self, spec: Spec) -> None:
        self.label, self.hardware, self.description = spec.label, spec.hardware, spec.description
        self.space = space = spec.space
        self.names, self.derived = space.names, list(space.inputs)
        self.never_blank = [n for d in space.dimensions for n in d.names if not d.has_blanks(n)]
        self.never_blank += [name for name in space.inputs if name in spec.hardware.model.required]
        self._shuffle = None
        self.candidates = space.size
        if spec.sample is None:
            self._count = count_rows(space, thorough=False)
            return
        rows, seed, origin = spec.sample
        self._shuffle = Shuffle(space.sizes, seed)
        self.candidates, found = draws_needed(space, self._shuffle, rows, origin)
        self._count = RowCount(found, True)
        if found < rows and self._shuffle.length < space.size:
            raise origin.error(f"{rows:,} rows; the limit for this space is {found:,}")
        if found < rows:
            warn(f"{spec.label}: the sample asks for {rows:,} rows, and gets all {found:,}.")

    @property
    def part_span(self) -> int:
        """About a million rows, or a quarter of a small sweep so that several cores share it."""
        rows = max(1, self._count.rows)
        span = min(PART_ROWS, rows // 4) * self.candidates // rows if rows > BLOCK_ROWS else None
        return min(MAX_PART_SPAN, -(-(span or self.candidates) // BLOCK_ROWS) * BLOCK_ROWS)

    def count(self, thorough: bool) -> RowCount:
        return count_rows(self.space, True) if thorough and not self._count.exact else self._count

    def frame(self, indices: range) -> PointBatch:
        if self._shuffle:
            return shuffled_frame(self.space, self._shuffle, indices)
        return self.space.frame(indices)

    def tasks(self, blocks: Iterable[range]) -> Iterator[RowLoader]:
        return (partial(self.frame, indices) for indices in blocks)

    def probe(self, rows: int) -> Sequence[InputRows]:
        """Stretches from across the space, since how well rows compress depends on their order."""
        count = max(1, min(8, rows // 8192))
        width = min(rows // count * self.candidates // max(1, self._count.rows), BLOCK_ROWS)
        if width * count >= self.candidates:
            return [self.frame(range(self.candidates))]
        starts = [(self.candidates - width) * (2 * i + 1) // (2 * count) for i in range(count)]
        frames = [self.frame(range(start, start + width)) for start in starts]
        if (
            sum(frame.filtered().rows for frame in frames) < rows // 16
        ):  # `where` passes little there
            shuffle = Shuffle(self.space.sizes, 0)
            frames.append(
                shuffled_frame(
                    self.space, shuffle, range(min(16 * rows, BLOCK_ROWS, shuffle.length))
                )
            )
        return frames


class TableSource:
    part_span = 2 * BLOCK_ROWS  # a part's cases wait in memory until a thread is free

    def __init__(self, table: Table, hardware: Hardware) -> None:
        check_columns(table, hardware.model, hardware.kinds, hardware.model.required)
        self.label, self.hardware, self._table = table.label, hardware, table
        self.names: list[str] = table.schema.names
        self.derived: list[str] = []
        self.never_blank = hardware.model.required
        self.candidates = table.rows
        if "chip" in self.names:  # every chip must be known before the first part describes them
            for batch in table.batches(BLOCK_ROWS):
                read_columns(batch.only("chip"), hardware.kinds, ())

    def __getstate__(self) -> dict[str, Any]:
        """The table stays with the client, which sends each worker its rows."""
        return vars(self) | {"_table": None}

    @cached_property
    def description(self) -> dict[str, Any]:
        return {"cases": {"sha256": self._table.digest(), "rows": self._table.rows}}

    def count(self, thorough: bool) -> RowCount:
        return RowCount(self.candidates, True)

    def _rows(self, batch: Batch) -> TableRows:
        return TableRows(batch, self.hardware.kinds, self.never_blank)

    def tasks(self, blocks: Iterable[range], size: int = BLOCK_ROWS) -> Iterator[RowLoader]:
        batches = self._table.batches(size)
        for indices in blocks:
            batch = next((batch for batch in batches if batch.start == indices.start), None)
            if batch is None or len(batch.data) != len(indices):
                raise InputError(f"{self.label}: the file changed while it was being read")
            yield partial(self._rows, batch)

    def probe(self, rows: int) -> Sequence[InputRows]:
        return [self._rows(next(self._table.batches(min(rows, BLOCK_ROWS))))]
