"""The sources of a sweep's input rows: a space, or a table of cases.

A source numbers its *candidates* from 0. A candidate is a row of a table, a point of a space or a
draw of a sample. It becomes a row of the result unless a `where` condition removes it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from tilewright.core.blocks import BLOCK_ROWS, blocks_of
from tilewright.core.kinds import INTEGER, Kind
from tilewright.cost.space.counting import RowCount, count_rows, measure_sample, shuffled_points
from tilewright.cost.space.sampling import Shuffle
from tilewright.cost.space.space import PointBatch
from tilewright.cost.space.spec import SampleRequest, Spec
from tilewright.datasets.columns import Block, Values
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.tables import Batch, Table
from tilewright.models.cases import check_columns, read_columns
from tilewright.models.hardware import Hardware

PART_ROWS = 1 << 20
"""The number of rows that a part of a large dataset aims for."""
MAX_PART_SPAN = 1 << 26
"""The most candidates in one part, however few of them pass `where`."""
_PARTS_OF_SMALL_SWEEP = 4
_MAX_PROBE_RANGES = 8
_MIN_PROBE_RANGE_ROWS = 8192
_PROBE_SHORTFALL = 16
"""A probe that finds this many times too few rows adds this many times as many random points."""


class TableRows(NamedTuple):
    """Some rows of a table, whose values have not been parsed or validated yet."""

    batch: Batch
    kinds: Mapping[str, Kind]
    required: Collection[str]

    def block(self, unchecked: Collection[str] = ()) -> Block:
        """Parse and validate the rows.

        The caller checks the bounds of the `unchecked` columns itself. If such a column is already
        int64, it is not scanned for -2**63, the one int64 that is not allowed.
        """
        schema = self.batch.data.schema
        skipped = {name for name in unchecked if schema.field(name).type == INTEGER.arrow_type}
        kinds = {name: kind for name, kind in self.kinds.items() if name not in skipped}
        return Block(read_columns(self.batch, kinds, self.required), len(self.batch.data))

    def __reduce__(self) -> tuple[Any, ...]:
        """Send a worker the parsed values, since the rows may name files that it cannot see."""
        block = self.block()
        return Block, (block.columns, block.rows)


InputRows = Block | TableRows | PointBatch
"""Rows to cost. The points of a `PointBatch` have not yet been filtered by `where`."""
RowLoader = Callable[[], InputRows]
"""A function that returns one block of input rows. Any thread may call it."""


class CostedBlock(NamedTuple):
    """The input columns of some rows, and their status and outputs as a loop returns them."""

    inputs: Block
    results: dict[str, Values]


def block_of(input_rows: InputRows) -> Block:
    """Return the validated input columns of the rows that pass `where`."""
    if isinstance(input_rows, PointBatch):
        return input_rows.filtered().block()
    if isinstance(input_rows, TableRows):
        return input_rows.block()
    return input_rows


class SweepSource(Protocol):
    """What a `Job` needs from the source of its rows."""

    label: str
    """The name of the source in messages."""
    hardware: Hardware
    names: list[str]
    """The input columns."""
    derived: list[str]
    """The input columns that are stored only if all outputs are, or if `columns` names them."""
    unread: list[str]
    """The input columns on which no input of the model depends."""
    never_blank: list[str]
    """The input columns that hold no null."""
    candidates: int

    @property
    def description(self) -> dict[str, Any]:
        """A JSON value that identifies the rows, so that a resumed sweep can detect a change."""

    @property
    def part_span(self) -> int:
        """The number of candidates in a part, which is a multiple of BLOCK_ROWS.

        It must not depend on anything that may differ on resuming, such as the number of threads.
        """

    def count(self, thorough: bool) -> RowCount:
        """Count or estimate the result's rows. A thorough count may take seconds."""

    def loaders(self, blocks: Iterable[range]) -> Iterator[RowLoader]:
        """Yield a loader for each range of candidates. The ranges must be in ascending order."""

    def probe(self, rows: int) -> Sequence[InputRows]:
        """Return one or more blocks that together have about this many typical rows."""


def all_blocks(source: SweepSource) -> Iterator[RowLoader]:
    """Return a loader for each BLOCK_ROWS candidates of the whole source."""
    return source.loaders(blocks_of(range(source.candidates)))


class SpaceSource:
    """The `SweepSource` for a spec's space, or for a random sample of it."""

    def __init__(self, spec: Spec) -> None:
        space = spec.space
        self.space = space
        self.label = spec.label
        self.hardware = spec.hardware
        self.description = spec.description
        self.names = space.names
        self.derived = list(space.inputs)
        self.unread = list(spec.unread)
        self.never_blank = [name for name in space.inputs if name in spec.hardware.model.required]
        for dimension in space.dimensions:
            self.never_blank += [name for name in dimension.names if not dimension.has_blanks(name)]

        self._shuffle: Shuffle | None = None
        if spec.sample is None:
            self.candidates = space.size
            self._count = count_rows(space, thorough=False)
        else:
            self._plan_sample(spec.sample)

    def _plan_sample(self, request: SampleRequest) -> None:
        self._shuffle = Shuffle(self.space.sizes, request.seed)
        sample = measure_sample(self.space, self._shuffle, request.rows, request.origin)
        self.candidates = sample.draws
        self._count = RowCount(rows=sample.rows, exact=True)
        if sample.rows == request.rows:
            return
        if self._shuffle.length < self.space.size:
            raise request.origin.error(
                f"the sample asks for {request.rows:,} rows; "
                f"the limit for this space is {sample.rows:,}"
            )
        warn(
            f"{self.label}: the sample asks for {request.rows:,} rows, "
            f"and gets all {sample.rows:,}."
        )

    @property
    def part_span(self) -> int:
        """Enough for PART_ROWS rows, or for a share of a small sweep, to occupy several cores."""
        rows = self._count.rows
        span = self.candidates
        if rows > BLOCK_ROWS:
            part_rows = min(PART_ROWS, rows // _PARTS_OF_SMALL_SWEEP)
            span = part_rows * self.candidates // rows
        blocks = -(-span // BLOCK_ROWS)
        return min(MAX_PART_SPAN, blocks * BLOCK_ROWS)

    def count(self, thorough: bool) -> RowCount:
        if thorough and not self._count.exact:
            return count_rows(self.space, thorough=True)
        return self._count

    def points(self, indices: range) -> PointBatch:
        """Return the candidates with these indices."""
        if self._shuffle:
            return shuffled_points(self.space, self._shuffle, indices)
        return self.space.points(indices)

    def loaders(self, blocks: Iterable[range]) -> Iterator[RowLoader]:
        return (partial(self.points, indices) for indices in blocks)

    def probe(self, rows: int) -> Sequence[InputRows]:
        """Take ranges from across the space, since how well rows compress depends on the order."""
        count = max(1, min(_MAX_PROBE_RANGES, rows // _MIN_PROBE_RANGE_ROWS))
        length = min(rows // count * self.candidates // max(1, self._count.rows), BLOCK_ROWS)
        if length * count >= self.candidates:
            return [self.points(range(self.candidates))]

        # Each range starts in the middle of one of `count` equal shares of the possible starts.
        last_start = self.candidates - length
        starts = [last_start * (2 * i + 1) // (2 * count) for i in range(count)]
        batches = [self.points(range(start, start + length)) for start in starts]
        if sum(batch.filtered().rows for batch in batches) < rows // _PROBE_SHORTFALL:
            shuffle = Shuffle(self.space.sizes, seed=0)
            draws = min(_PROBE_SHORTFALL * rows, BLOCK_ROWS, shuffle.length)
            batches.append(shuffled_points(self.space, shuffle, range(draws)))
        return batches


class TableSource:
    """The `SweepSource` for a table of cases."""

    part_span = 2 * BLOCK_ROWS
    """Parts are small, because their cases wait in memory until a thread is free."""

    def __init__(self, table: Table, hardware: Hardware) -> None:
        check_columns(table, hardware.model, hardware.kinds, hardware.model.required)
        self._table = table
        self.label = table.label
        self.hardware = hardware
        self.names: list[str] = table.schema.names
        self.derived: list[str] = []
        self.unread = hardware.unread(self.names)
        self.never_blank = hardware.model.required
        self.candidates = table.rows
        if "chip" in self.names:
            # Reading the column loads its chips, all of which the first part has to describe.
            for batch in table.batches(BLOCK_ROWS):
                read_columns(batch.only("chip"), hardware.kinds, ())

    def __getstate__(self) -> dict[str, Any]:
        """Leave the table with the client, which sends each worker its rows."""
        return vars(self) | {"_table": None}

    @cached_property
    def description(self) -> dict[str, Any]:
        return {"cases": {"sha256": self._table.digest(), "rows": self._table.rows}}

    def count(self, thorough: bool) -> RowCount:
        return RowCount(rows=self.candidates, exact=True)

    def loaders(self, blocks: Iterable[range], size: int = BLOCK_ROWS) -> Iterator[RowLoader]:
        """Read the table in batches of `size` rows, and skip those that are not among `blocks`."""
        batches = self._table.batches(size)
        for indices in blocks:
            batch = next((batch for batch in batches if batch.start == indices.start), None)
            if batch is None or len(batch.data) != len(indices):
                raise InputError(f"{self.label}: the file changed while it was being read")
            yield partial(self._table_rows, batch)

    def probe(self, rows: int) -> Sequence[InputRows]:
        first_batch = next(self._table.batches(min(rows, BLOCK_ROWS)))
        return [self._table_rows(first_batch)]

    def _table_rows(self, batch: Batch) -> TableRows:
        return TableRows(batch=batch, kinds=self.hardware.kinds, required=self.never_blank)
