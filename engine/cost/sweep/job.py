"""A source and a model together: which loop runs, which columns come out, and each block's rows."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.cost.codegen.vector.graph import Untraceable
from tilewright.cost.space.space import PointBatch
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.cost.sweep.sources import (
    PART_ROWS,
    InputRows,
    SpaceSource,
    SweepSource,
    TableRows,
    block_of,
)
from tilewright.cost.sweep.vector_space import VectorSpace
from tilewright.cost.sweep.vector_table import VectorTable
from tilewright.datasets.columns import (
    Block,
    Column,
    Flat,
    Values,
    compact,
    concatenated,
    expanded,
    stored_values,
)
from tilewright.datasets.manifest import Manifest
from tilewright.datasets.parquet.writer import Encoder
from tilewright.models.cases import stored_names
from tilewright.models.declaration import VALIDATED

_BLOCK_BYTES = 64 << 20
"""A vector loop's columns are narrow, so its blocks may be longer: up to a part, or this much."""
_FIRST_SAMPLE_ROWS = 1024
_TUNING_SHARE = 256
"""Encodings are tried on one row in this many, which keeps the trials to a few percent."""


class Job:
    def __init__(self, source: SweepSource, columns: Sequence[str] | None) -> None:
        self.source = source
        self.model = model = source.hardware.model
        self._evaluator = ScalarEvaluator(
            source.hardware, columns or model.results, source.candidates
        )
        dropped = {name for name in source.derived if columns and name not in columns}
        results = [*model.results, VALIDATED]
        self._given = stored_names([n for n in source.names if n not in dropped], results)
        self._says_validated = not columns or VALIDATED in columns
        self.names = [*self._given.values(), "status", *(o.name for o in self._evaluator.outputs)]
        if self._says_validated:
            self.names.append(VALIDATED)

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets all that the sample decides. It compiles for its own processor."""
        decided = {name: getattr(self, name) for name in ("schema", "encoder", "manifest")}
        own = ("first_sample", "tuning_sample", "_vector_space")
        return {name: x for name, x in vars(self).items() if name not in own} | decided

    @cached_property
    def _vector_space(self) -> VectorSpace | str:
        """The space's vector loops, or the reason that it has none."""
        source, binding = self.source, self._evaluator.binding
        if not isinstance(source, SpaceSource):
            return "the source is a table"
        needed = [
            name
            for name in source.names
            if name in self._given or name == "chip" or binding.has_coverage
        ]
        try:
            return VectorSpace(
                source.space, binding, self._evaluator.outputs, needed, source.candidates
            )
        except Untraceable as error:
            return str(error)

    def scalar_reason(self) -> str | None:
        """Why the scalar loop runs, or None if a vector loop does."""
        if isinstance(self.source, SpaceSource):
            return self._vector_space if isinstance(self._vector_space, str) else None
        (first,) = self.source.probe(BLOCK_ROWS)
        assert isinstance(first, TableRows)
        try:
            VectorTable(self._evaluator.binding, self._evaluator.outputs, first)
        except Untraceable as error:
            return str(error)
        return None

    @property
    def block_rows(self) -> int:
        """How many indices to cost at once."""
        vector, rows = self._vector_space, BLOCK_ROWS
        if isinstance(vector, VectorSpace) and not vector.may_fall_back:
            while rows < PART_ROWS and 2 * rows * vector.loop.bytes_per_row <= _BLOCK_BYTES:
                rows *= 2
        return rows

    @property
    def may_meet_bad_input(self) -> bool:
        """False if tracing has shown that no expression can fail in any row."""
        return isinstance(self._vector_space, str) or self._vector_space.may_fall_back

    def rows(self, piece: InputRows) -> Block:
        """The given columns, then `status`, the outputs and `validated`."""
        block, results = self._costed(piece)
        columns: dict[str, Column] = {
            stored: block.columns[name] for name, stored in self._given.items()
        }
        columns |= self._evaluator.result_columns(results, block.rows)
        validated = self._evaluator.binding.validated(block)  # it warns of uncovered rows too
        if self._says_validated:
            columns[VALIDATED] = validated
        return Block(columns, block.rows)

    def _costed(self, piece: InputRows) -> tuple[Block, dict[str, Values]]:
        """By a vector loop if there is one and it accepts every row, or else by the scalar loop."""
        evaluator = self._evaluator
        if isinstance(piece, TableRows):
            with contextlib.suppress(Untraceable):
                table = VectorTable(evaluator.binding, evaluator.outputs, piece)
                if results := table.results():
                    return table.block, results
        elif isinstance(piece, PointBatch) and isinstance(self._vector_space, VectorSpace):
            found = self._vector_space.evaluate(piece)
            if found is not None:
                return found
        block = block_of(piece)
        return block, evaluator.results(block)

    def sample(self, rows: int) -> Block:
        return concatenated([self.rows(piece) for piece in self.source.probe(rows)])

    @cached_property
    def first_sample(self) -> Block:
        """Enough rows to know each column's type and its size in memory."""
        return self.sample(_FIRST_SAMPLE_ROWS)

    @cached_property
    def tuning_sample(self) -> Block:
        rows = self.source.count(thorough=False).rows
        return self.sample(min(max(rows // _TUNING_SHARE, 8192), BLOCK_ROWS))

    @cached_property
    def schema(self) -> pa.Schema:
        required = {"status", VALIDATED, *map(self._given.get, self.source.never_blank)}
        columns = self.first_sample.columns
        return pa.schema(
            [pa.field(name, c.type, name not in required) for name, c in columns.items()]
        )

    @cached_property
    def encoder(self) -> Encoder:
        sample = self.tuning_sample if pa.float64() in self.schema.types else self.first_sample
        return Encoder(self.schema, sample, statistics=list(self._given.values()))

    @cached_property
    def manifest(self) -> Manifest:
        source, model, names = self.source, self.model, self.names
        declared = model.settable | model.results
        return Manifest(
            model=model.name,
            model_version=model.version,
            spec=source.description | {"columns": names},
            chips=source.hardware.describe(),
            units={n: declared[n].unit for n in names if n in declared and declared[n].unit},
            candidates=source.candidates,
            part_span=source.part_span,
        )

    def parquet_bytes(self, rows: int, parts: int, sample: Block) -> int:
        """The likely size of `rows` rows like those of `sample`."""
        self.encoder.write(empty := pa.MockOutputStream(), [], self.manifest.metadata(0))
        chunks = [chunk for group in self.encoder.groups([sample]) for chunk in group.chunks]
        pages = sum(len(chunk.pages) for chunk in chunks)
        return int(pages * rows // max(1, sample.rows) + parts * empty.size())


def count_statuses(block: Block) -> Counter[str]:
    statuses = compact(block.columns["status"])
    assert isinstance(statuses, Flat)
    assert statuses.labels is not None
    if not stored_values(statuses.values).any():
        return +Counter(ok=block.rows)
    tally = np.bincount(expanded(statuses.values)).tolist()
    return +Counter(dict(zip(statuses.labels.to_pylist(), tally, strict=False)))
