"""A source and a model together: which columns come out, and the rows for each block."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.cost.sweep.evaluator import Evaluator
from tilewright.cost.sweep.sources import Source
from tilewright.datasets.arrays import to_arrow, to_numpy
from tilewright.datasets.encoding import Encoder, column_bytes, tune
from tilewright.datasets.manifest import Manifest
from tilewright.models.cases import stored_names
from tilewright.models.declaration import VALIDATED
from tilewright.values.block import BLOCK_ROWS, Block

_TUNING_SHARE = 256
"""Encodings are tried on one row in this many, which keeps the trials to a few percent."""


class Job:
    def __init__(self, source: Source, columns: Sequence[str] | None) -> None:
        self.source = source
        self.model = model = source.hardware.model
        self._evaluator = Evaluator(source.hardware, columns or model.results, source.candidates)
        dropped = {name for name in source.derived if columns and name not in columns}
        results = [*model.results, VALIDATED]
        self._given = stored_names([n for n in source.names if n not in dropped], results)
        self._says_validated = not columns or VALIDATED in columns
        self.names = [*self._given.values(), "status", *(o.name for o in self._evaluator.outputs)]
        self.names += [VALIDATED] * self._says_validated

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets all that the sample decides, and not the sample."""
        decided = {name: getattr(self, name) for name in ("schema", "encoder", "manifest")}
        return {name: x for name, x in vars(self).items() if name != "tuning_sample"} | decided

    def table(self, block: Block) -> pa.Table:
        """The given columns, then `status`, the outputs and `validated`."""
        given = {stored: block.arrow(name) for name, stored in self._given.items()}
        columns = given | self._evaluator.evaluate(block)
        validated = self._evaluator.binding.validated(block)  # it warns of uncovered rows too
        if self._says_validated:
            columns[VALIDATED] = to_arrow(validated)
        required = {
            "status",
            VALIDATED,
            *(self._given.get(name) for name in self.source.never_blank),
        }
        fields = [pa.field(name, c.type, name not in required) for name, c in columns.items()]
        return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields))

    def sample(self, rows: int) -> pa.Table:
        return pa.concat_tables(map(self.table, self.source.probe(rows)))

    @cached_property
    def tuning_sample(self) -> pa.Table:
        rows = self.source.count(thorough=False).rows
        return self.sample(min(max(rows // _TUNING_SHARE, 8192), BLOCK_ROWS))

    @cached_property
    def schema(self) -> pa.Schema:
        return self.tuning_sample.schema

    @cached_property
    def encoder(self) -> Encoder:
        return tune(self.tuning_sample, searched=self._given.values())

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

    def parquet_bytes(self, rows: int, parts: int, sample: pa.Table) -> int:
        """The likely size of `rows` rows like those of `sample`."""
        empty = sample.slice(0, 0).replace_schema_metadata(self.manifest.metadata(0))
        each_part: int = self.encoder.encode(empty).serialized_size
        return sum(column_bytes(self.encoder.encode(sample))) * rows // max(1, len(sample)) + (
            parts * each_part
        )


def count_statuses(table: pa.Table) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk in table["status"].chunks:
        codes = to_numpy(chunk.indices)
        tally = np.bincount(codes).tolist() if codes.any() else [len(codes)]
        counts += Counter(dict(zip(chunk.dictionary.to_pylist(), tally, strict=False)))
    return counts
