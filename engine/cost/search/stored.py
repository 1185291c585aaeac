"""Presents a finished ranking as a sweep, so that the same code writes both."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from tilewright.cost.space.counting import RowCount
from tilewright.cost.space.spec import Spec
from tilewright.cost.sweep.job import Job, count_statuses
from tilewright.cost.sweep.sources import PART_ROWS, InputRows, RowLoader, block_of
from tilewright.datasets.columns import Block
from tilewright.datasets.manifest import Manifest, RowTotals


class _RankingSource:
    """A sweep's source of rows, which here are already computed."""

    part_span = PART_ROWS

    def __init__(self, spec: Spec, table: pa.Table, description: dict[str, Any]) -> None:
        self._table = table.combine_chunks()
        self.label = spec.label
        self.hardware = spec.hardware
        self.description = description
        self.candidates = len(table)
        self.names: list[str] = []
        self.derived: list[str] = []
        self.unread: list[str] = []
        self.never_blank: list[str] = []

    def count(self, thorough: bool) -> RowCount:
        return RowCount(rows=self.candidates, exact=True)

    def block(self, indices: range) -> Block:
        rows = self._table.slice(indices.start, len(indices))
        return Block({name: rows[name].combine_chunks() for name in rows.column_names}, len(rows))

    def loaders(self, blocks: Iterable[range]) -> Iterator[RowLoader]:
        return (partial(self.block, indices) for indices in blocks)

    def probe(self, rows: int) -> list[Block]:
        return [self.block(range(rows))]


class StoredRanking(Job):
    """A job whose rows are a ranking's. Its manifest records the search's `options`."""

    def __init__(
        self, spec: Spec, table: pa.Table, options: dict[str, Any], is_validated: bool
    ) -> None:
        """`is_validated` says whether every row is, even if the table leaves that column out."""
        super().__init__(_RankingSource(spec, table, spec.description | {"best": options}), None)
        self.names = table.column_names
        self._is_validated = is_validated

    def rows(self, input_rows: InputRows, totals: RowTotals | None = None) -> Block:
        block = block_of(input_rows)
        if totals is not None:
            totals.add(RowTotals(count_statuses(block), self._is_validated))
        return block

    def scalar_reason(self) -> str | None:
        return "the rows are a search's picks"

    @cached_property
    def schema(self) -> pa.Schema:
        return self.first_sample.table().schema

    @cached_property
    def manifest(self) -> Manifest:
        """A sweep's manifest, with the units of the baseline's columns added."""
        manifest = super().manifest
        declared = self.model.settable | self.model.results
        baseline_units = {
            stored: declared[name].unit
            for stored, name in self.model.baseline_names.items()
            if declared[name].unit and stored in self.names
        }
        return replace(manifest, units=manifest.units | baseline_units)
