"""A dataset's rows as a tuner wants them: chosen, and with ids and a split."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.core.validation_gate import unit_of
from tilewright.cost.calibrate.timings import group_rows
from tilewright.cost.sweep.stored import StoredDataset, reading_rows
from tilewright.datasets.arrays import Array, to_numpy
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import open_file
from tilewright.models.cases import stored_names
from tilewright.models.identity import mixed, problem_ids, row_ids

ROW_ID, PROBLEM_ID, SPLIT = "row_id", "problem_id", "split"
MAX_HELD_ROWS = 5_000_000


class ExportProblem(NamedTuple):
    """Its rows are in the dataset's order, and have the tiling, `value`, `status` and `row_id`."""

    about: dict[str, Any]
    rows: list[dict[str, Any]]

    @property
    def id(self) -> int:
        return int(self.about[PROBLEM_ID])


@dataclass(frozen=True)
class ExportRows:
    stored: StoredDataset
    measured: str | None
    top: int | None
    illegal: bool
    test_share: float | None
    seed: int

    @property
    def value(self) -> str:
        return self.measured or self.stored.model.objective

    @property
    def unit(self) -> str:
        if self.measured:
            return unit_of(self.measured.removesuffix("_input")) or ""
        return self.stored.model.objective_unit

    @cached_property
    def about(self) -> dict[str, Any]:
        manifest = self.stored.manifest
        return {
            "values": "measured" if self.measured else "predicted",
            "value_column": self.value,
            "unit": self.unit,
            "model": manifest.model,
            "model_version": manifest.model_version,
            "default_chip": self.stored.chip,
        }

    @cached_property
    def tiling(self) -> list[str]:
        return [name for name in self.stored.model.tiling_fields if name in self.stored.given]

    def _labelled(self, table: pa.Table) -> pa.Table:
        model, names = self.stored.model, self.stored.given
        block = Block({name: table[name].combine_chunks() for name in names}, len(table))
        ids = {ROW_ID: row_ids(model, block), PROBLEM_ID: problem_ids(model, block)}
        if self.test_share is not None:
            draws = mixed(ids[PROBLEM_ID].view(np.uint64) ^ mixed(np.array([self.seed], np.uint64)))
            ids[SPLIT] = np.where(draws / 2.0**64 < self.test_share, "test", "train")
        kept = stored_names(table.column_names, [ROW_ID, PROBLEM_ID, SPLIT, *self.about])
        return pa.table(ids | {new: table[old] for old, new in kept.items()})

    def _is_legal(self, table: pa.Table) -> Array:
        """With measurements, a row counts if it has one, whatever the model thinks of it."""
        is_known = pc.is_finite(table[self.value].cast(pa.float64(), safe=False)).fill_null(False)
        is_ok = pc.equal(table["status"].cast(pa.string()), "ok")
        return to_numpy((is_known if self.measured else pc.and_(is_known, is_ok)).combine_chunks())

    def _batches(self) -> Iterator[pa.Table]:
        for part in self.stored.survey.parts:
            missing = part.rows
            with reading_rows(part.path), open_file(part.path) as data:
                for batch in pq.ParquetFile(data).iter_batches(BLOCK_ROWS):
                    batch.validate(full=True)
                    table, missing = self._labelled(pa.table(batch)), missing - len(batch)
                    yield table if self.illegal else table.filter(self._is_legal(table))
            if missing:
                raise InputError(f"{part.path}: damaged; it lacks the {part.rows:,} rows it claims")

    def _best(self, table: pa.Table) -> pa.Table:
        values = table[self.value].cast(pa.float64(), safe=False).to_numpy()
        order = np.lexsort((values, ~self._is_legal(table), table[PROBLEM_ID].to_numpy()))
        problems = table[PROBLEM_ID].to_numpy()[order]
        ranks = np.arange(len(order)) - np.searchsorted(problems, problems)
        return table.take(np.sort(order[ranks < self.top]))

    def _gathered(self) -> pa.Table:
        held: list[pa.Table] = []
        for table in self._batches():
            held = [self._best(pa.concat_tables([*held, table]))] if self.top else [*held, table]
            if sum(map(len, held)) > MAX_HELD_ROWS:
                raise InputError(
                    f"{self.stored.survey.path}: over the limit of {MAX_HELD_ROWS:,} rows for "
                    "this kind of export; choose fewer with --top"
                )
        return pa.concat_tables(held)

    def tables(self) -> Iterator[pa.Table]:
        return iter([self._gathered()]) if self.top else self._batches()

    def problems(self, most: int) -> Iterator[ExportProblem]:
        table, model = self._gathered(), self.stored.model
        groups = sorted(
            group_rows(table[PROBLEM_ID].to_numpy()), key=lambda rows: rows[:1].tolist()
        )
        if len(groups) > most:
            raise InputError(f"{len(groups):,} problems; the limit for this format is {most:,}")
        names = [n for n in (*model.settable, "chip") if n in self.stored.given]
        names = [PROBLEM_ID, *[SPLIT] * (self.test_share is not None), *names]
        about = table.select([name for name in names if name not in self.tiling])
        own = table.select([*self.tiling, ROW_ID, "status"])
        values = pc.if_else(self._is_legal(table), table[self.value], None)
        own = own.append_column("value", values).combine_chunks()
        for rows in filter(len, groups):
            unique = {row[ROW_ID]: row for row in own.take(rows).to_pylist()}
            yield ExportProblem(about.slice(rows[0], 1).to_pylist()[0], list(unique.values()))
