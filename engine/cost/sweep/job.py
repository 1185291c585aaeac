"""A sweep without its destination: it chooses the loop and the columns, and costs each block."""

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
    CostedBlock,
    InputRows,
    RowLoader,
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
    compact,
    concatenated,
    expanded,
    stored_values,
)
from tilewright.datasets.manifest import Manifest, RowTotals
from tilewright.datasets.parquet.writer import Encoder
from tilewright.models.cases import stored_names
from tilewright.models.declaration import VALIDATED
from tilewright.models.registry import plugin_digest
from tilewright.models.validation import Validator

_MAX_VECTOR_BLOCK_BYTES = 64 << 20
"""A vector loop's columns are narrow, so its blocks may grow to a whole part or to this size."""
_FIRST_SAMPLE_ROWS = 1024
_MIN_TUNING_ROWS = 8192
_ROWS_PER_TUNING_ROW = 256
"""Encodings are tried on one row in this many, which keeps the trials to a few percent."""


class Job:
    """A model, a source of input rows and a choice of columns.

    Several threads may use a job at once, and it can be pickled for the workers of a cluster.
    """

    def __init__(self, source: SweepSource, columns: Sequence[str] | None) -> None:
        """`columns` names the outputs and derived inputs to keep. None keeps them all."""
        model = source.hardware.model
        self.source = source
        self.model = model
        self._evaluator = ScalarEvaluator(
            source.hardware, columns or model.results, source.candidates
        )
        self.validator = Validator(self._evaluator.binding, source.unread)
        dropped = {name for name in source.derived if columns and name not in columns}
        kept = [name for name in source.names if name not in dropped]
        self._stored_names = stored_names(kept, [*model.results, VALIDATED])
        """The result's name for each input column. It differs if an output has the same name."""
        self._stores_validated = not columns or VALIDATED in columns

        output_names = [output.name for output in self._evaluator.outputs]
        self.names = [*self._stored_names.values(), "status", *output_names]
        """The columns of the result, in order."""
        if self._stores_validated:
            self.names.append(VALIDATED)

    def __getstate__(self) -> dict[str, Any]:
        """Send a worker what the samples decide, and let it compile for its own processor."""
        decided = {name: getattr(self, name) for name in ("schema", "encoder", "manifest")}
        local = ("first_sample", "tuning_sample", "_vector_space")
        return {name: value for name, value in vars(self).items() if name not in local} | decided

    @cached_property
    def _vector_space(self) -> VectorSpace | str:
        """The space's vector loops, or the reason that it has none."""
        source = self.source
        if not isinstance(source, SpaceSource):
            return "the source is a table"
        binding = self._evaluator.binding
        needed = source.names if self.validator.reads_inputs else list(self._stored_names)
        try:
            return VectorSpace(
                source.space, binding, self._evaluator.outputs, needed, source.candidates
            )
        except Untraceable as error:
            return str(error)

    def scalar_reason(self) -> str | None:
        """Return why the scalar loop runs, or None if a vector loop does."""
        if isinstance(self.source, SpaceSource):
            return self._vector_space if isinstance(self._vector_space, str) else None
        (first_rows,) = self.source.probe(BLOCK_ROWS)
        assert isinstance(first_rows, TableRows)
        try:
            VectorTable(self._evaluator.binding, self._evaluator.outputs, first_rows)
        except Untraceable as error:
            return str(error)
        return None

    @property
    def block_rows(self) -> int:
        """The number of candidates to cost at once."""
        vector = self._vector_space
        if isinstance(vector, str) or vector.may_fall_back:
            return BLOCK_ROWS
        rows = BLOCK_ROWS
        while rows < PART_ROWS and 2 * rows * vector.loop.bytes_per_row <= _MAX_VECTOR_BLOCK_BYTES:
            rows *= 2
        return rows

    @property
    def may_have_bad_rows(self) -> bool:
        """Whether a row could raise `InputError`. It is false if tracing has ruled that out."""
        return isinstance(self._vector_space, str) or self._vector_space.may_fall_back

    def rows(self, input_rows: InputRows, totals: RowTotals | None = None) -> Block:
        """Cost some rows, and return their input columns, `status`, the outputs and `validated`.

        The rows are also added to `totals`, if that is given.
        """
        inputs, results = self._cost(input_rows)
        columns: dict[str, Column] = {
            stored_name: inputs.columns[name] for name, stored_name in self._stored_names.items()
        }
        columns |= self._evaluator.result_columns(results, inputs.rows)
        # This call also warns of rows that no measurement covers, so it is always made.
        validated = self.validator.validated(inputs)
        if self._stores_validated:
            columns[VALIDATED] = validated
        block = Block(columns, inputs.rows)
        if totals is not None:
            is_validated = bool(stored_values(validated.values).all())
            totals.add(RowTotals(count_statuses(block), is_validated))
        return block

    def counted_rows(self, load: RowLoader) -> tuple[Block, RowTotals]:
        """Load and cost some rows, and return them with their totals."""
        totals = RowTotals()
        return self.rows(load(), totals), totals

    def _cost(self, input_rows: InputRows) -> CostedBlock:
        """Use a vector loop if there is one and it accepts every row, and else the scalar loop."""
        evaluator = self._evaluator
        if isinstance(input_rows, TableRows):
            with contextlib.suppress(Untraceable):
                table = VectorTable(evaluator.binding, evaluator.outputs, input_rows)
                if results := table.results():
                    return CostedBlock(inputs=table.block, results=results)
        elif isinstance(input_rows, PointBatch) and isinstance(self._vector_space, VectorSpace):
            costed = self._vector_space.evaluate(input_rows)
            if costed is not None:
                return costed
        inputs = block_of(input_rows)
        return CostedBlock(inputs=inputs, results=evaluator.results(inputs))

    def sample(self, rows: int) -> Block:
        """Cost about this many typical rows."""
        return concatenated([self.rows(input_rows) for input_rows in self.source.probe(rows)])

    @cached_property
    def first_sample(self) -> Block:
        """Enough rows to show each column's type and its size in memory."""
        return self.sample(_FIRST_SAMPLE_ROWS)

    @cached_property
    def tuning_sample(self) -> Block:
        """Enough rows to choose an encoding for each column of floats."""
        share = self.source.count(thorough=False).rows // _ROWS_PER_TUNING_ROW
        return self.sample(min(max(share, _MIN_TUNING_ROWS), BLOCK_ROWS))

    @cached_property
    def schema(self) -> pa.Schema:
        never_null = {"status", VALIDATED, *map(self._stored_names.get, self.source.never_blank)}
        fields = [
            pa.field(name, column.type, nullable=name not in never_null)
            for name, column in self.first_sample.columns.items()
        ]
        return pa.schema(fields)

    @cached_property
    def encoder(self) -> Encoder:
        """The Parquet encoder that every part shares, so that no part depends on who writes it."""
        sample = self.tuning_sample if pa.float64() in self.schema.types else self.first_sample
        return Encoder(self.schema, sample, statistics=list(self._stored_names.values()))

    @cached_property
    def manifest(self) -> Manifest:
        declared = self.model.settable | self.model.results
        columns = [declared[name] for name in self.names if name in declared]
        # An edit of a plugin changes its results, whether or not its author raises the version.
        code = {"plugin_code": digest} if (digest := plugin_digest(self.model)) else {}
        return Manifest(
            model=self.model.name,
            model_version=self.model.version,
            spec=self.source.description | {"columns": self.names} | code,
            chips=self.source.hardware.describe(),
            units={column.name: column.unit for column in columns if column.unit},
            candidates=self.source.candidates,
            part_span=self.source.part_span,
        )


def count_statuses(block: Block) -> Counter[str]:
    """Count the rows of a result by status. A status that no row has is left out."""
    statuses = compact(block.columns["status"])
    assert isinstance(statuses, Flat)
    assert statuses.labels is not None
    if stored_values(statuses.values).any():
        counts_by_code = np.bincount(expanded(statuses.values)).tolist()
        counts = dict(zip(statuses.labels.to_pylist(), counts_by_code, strict=False))
    else:
        counts = {"ok": block.rows}
    return Counter({status: count for status, count in counts.items() if count})
