"""A finished ranking in the form of a sweep, so that it is written in the same ways."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from tilewright.cost.space.counting import RowCount
from tilewright.cost.space.spec import Spec
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.sources import PART_ROWS, InputRows, RowLoader, block_of
from tilewright.datasets.columns import Block
from tilewright.datasets.manifest import Manifest


class _Rows:
    part_span = PART_ROWS

    def __init__(self, spec: Spec, table: pa.Table, description: dict[str, Any]) -> None:
        self.label, self.hardware, self.description = spec.label, spec.hardware, description
        self._table, self.candidates = table.combine_chunks(), len(table)
        self.names: list[str] = []
        self.derived: list[str] = []
        self.never_blank: list[str] = []

    def count(self, thorough: bool) -> RowCount:
        return RowCount(self.candidates, True)

    def block(self, indices: range) -> Block:
        rows = self._table.slice(indices.start, len(indices))
        return Block({name: rows[name].combine_chunks() for name in rows.column_names}, len(rows))

    def tasks(self, blocks: Iterable[range]) -> Iterator[RowLoader]:
        return (partial(self.block, indices) for indices in blocks)

    def probe(self, rows: int) -> list[Block]:
        return [self.block(range(rows))]


class StoredRanking(Job):
    def __init__(self, spec: Spec, table: pa.Table, question: dict[str, Any]) -> None:
        super().__init__(_Rows(spec, table, spec.description | {"best": question}), None)
        self.names = table.column_names

    def rows(self, piece: InputRows) -> Block:
        return block_of(piece)

    def scalar_reason(self) -> str | None:
        return "the rows are a search's picks"

    @cached_property
    def schema(self) -> pa.Schema:
        return self.first_sample.table().schema

    @cached_property
    def manifest(self) -> Manifest:
        plain, declared = super().manifest, self.model.settable | self.model.results
        units = {stored: declared[name].unit for stored, name in self.model.baseline_names.items()}
        kept = {name: unit for name, unit in units.items() if unit and name in self.names}
        return replace(plain, units=plain.units | kept)
