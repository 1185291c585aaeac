"""Selects the rows of a dataset for an export, and gives them ids and a train/test split."""

from collections.abc import Iterable, Iterator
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
from tilewright.cost.space.spec import DEFAULT_SPACE, OBJECTIVE
from tilewright.cost.sweep.stored import StoredDataset, reading_rows
from tilewright.datasets.arrays import Array, to_numpy
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import open_file
from tilewright.kernels.steps import nth
from tilewright.models.cases import stored_names
from tilewright.models.declaration import RANK, arguments_of
from tilewright.models.identity import mixed, problem_ids, row_ids

ROW_ID = "row_id"
PROBLEM_ID = "problem_id"
SPLIT = "split"
_MAX_ROWS_IN_MEMORY = 5_000_000


def sorted_values(values: Iterable[Any]) -> list[Any]:
    """Return the values of a tiling field in ascending order, with a blank last."""
    return sorted(values, key=lambda value: (value is None, value))


class ExportProblem(NamedTuple):
    """One problem of an export."""

    metadata: dict[str, Any]
    """The problem's id, its split and its inputs."""
    rows: list[dict[str, Any]]
    """Each tiling with its `row_id`, `status` and `value`, which is None if it is illegal."""

    @property
    def id(self) -> int:
        return int(self.metadata[PROBLEM_ID])


@dataclass(frozen=True, kw_only=True)
class ExportRows:
    """The rows of a dataset that an export holds, in the dataset's order."""

    stored: StoredDataset
    measured_column: str | None
    top: int | None
    keeps_illegal: bool
    test_share: float | None
    seed: int

    @property
    def value_column(self) -> str:
        return self.measured_column or self.stored.model.objective

    @property
    def unit(self) -> str:
        if self.measured_column:
            return unit_of(self.measured_column.removesuffix("_input")) or ""
        return self.stored.model.objective_unit

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What the exported values are, and where they come from."""
        manifest = self.stored.manifest
        return {
            "values": "measured" if self.measured_column else "predicted",
            "value_column": self.value_column,
            "unit": self.unit,
            "model": manifest.model,
            "model_version": manifest.model_version,
            "default_chip": self.stored.chip,
        }

    @cached_property
    def tiling_fields(self) -> list[str]:
        return [name for name in self.stored.model.tiling_fields if name in self.stored.given]

    @cached_property
    def choices(self) -> dict[str, list[Any]]:
        """The values that each tiling field was chosen from, whichever rows are exported.

        Those are the values in the whole dataset and, if it was searched, the default ones.
        """
        choices = {}
        for name in self.tiling_fields:
            with reading_rows(self.stored.survey.path):
                stored = self.stored.survey.scan().select(name).unique().collect()[name]
            choices[name] = sorted_values({*stored.to_list(), *self._default_values(name)})
        return choices

    def _default_values(self, field: str) -> list[Any]:
        """Return the values that a search tried for a field, if all problems have the same."""
        model = self.stored.model
        spec = self.stored.manifest.spec
        given = [*spec.get("fix", ()), *spec.get("inputs", ())]
        for axis in spec.get("axes", ()):
            given += axis["columns"] if axis["values"] != DEFAULT_SPACE else []
        is_searched = ("best" in spec or "tilings" in spec) and field not in given
        axis_values = model.tilings.axes.get(field) if model.tilings else None
        if not (is_searched and axis_values) or arguments_of(axis_values):
            return []
        steps = axis_values()
        kind = model.arguments[field].kind
        return [kind.from_code(nth(steps, index)) for index in range(steps.size)]

    def failed_runs(self) -> int:
        """Count the rows that have no measured time, if measured times are being exported."""
        if not self.measured_column:
            return 0
        with reading_rows(self.stored.survey.path):
            column = self.stored.survey.scan().select(self.measured_column).collect().to_arrow()
        return int(self._values(column).null_count)

    def tables(self) -> Iterator[pa.Table]:
        """Return the rows as tables. They are streamed, unless `top` requires comparing them."""
        return iter([self._whole_table()]) if self.top else self._batches()

    def problems(self, max_problems: int) -> Iterator[ExportProblem]:
        """Yield the rows of each problem. A tiling that occurs twice takes its later row."""
        table = self._whole_table()
        if not len(table):
            return
        groups = sorted(group_rows(table[PROBLEM_ID].to_numpy()), key=lambda rows: rows[0])
        if len(groups) > max_problems:
            raise InputError(
                f"the dataset has {len(groups):,} problems, but the limit for this format is "
                f"{max_problems:,}"
            )
        names = [PROBLEM_ID] if self.test_share is None else [PROBLEM_ID, SPLIT]
        for name in (*self.stored.model.settable, "chip"):
            if name in self.stored.given and name not in self.tiling_fields:
                names.append(name)
        problem_columns = table.select(names)

        values = pc.if_else(self._is_legal(table), self._values(table), None)
        row_columns = table.select([*self.tiling_fields, ROW_ID, "status"])
        row_columns = row_columns.append_column("value", values).combine_chunks()
        for rows in groups:
            (metadata,) = problem_columns.slice(rows[0], 1).to_pylist()
            rows_by_id = {row[ROW_ID]: row for row in row_columns.take(rows).to_pylist()}
            yield ExportProblem(metadata=metadata, rows=list(rows_by_id.values()))

    def _with_ids(self, table: pa.Table) -> pa.Table:
        """Put the ids and the split first, and rename any column that clashes with an added one."""
        model = self.stored.model
        inputs = {name: table[name].combine_chunks() for name in self.stored.given}
        block = Block(inputs, len(table))
        added = {ROW_ID: row_ids(model, block), PROBLEM_ID: problem_ids(model, block)}
        if self.test_share is not None:
            seed_hash = mixed(np.array([self.seed], np.uint64))
            draws = mixed(added[PROBLEM_ID].view(np.uint64) ^ seed_hash) / 2.0**64
            added[SPLIT] = np.where(draws < self.test_share, "test", "train")
        new_names = stored_names(table.column_names, [ROW_ID, PROBLEM_ID, SPLIT, *self.metadata])
        return pa.table(added | {new: table[old] for old, new in new_names.items()})

    def _values(self, table: pa.Table) -> pa.ChunkedArray:
        column = table[self.value_column]
        if self.measured_column:
            return pa.chunked_array([self.stored.measured_times(self.measured_column, column)])
        return column.cast(pa.float64(), safe=False)

    def _is_legal(self, table: pa.Table) -> Array:
        """Return which rows have a value. A measured row is legal whatever the model's status."""
        is_legal = pc.is_finite(self._values(table)).fill_null(False)
        if not self.measured_column:
            is_legal = pc.and_(is_legal, pc.equal(table["status"].cast(pa.string()), "ok"))
        return to_numpy(is_legal.combine_chunks())

    def _batches(self) -> Iterator[pa.Table]:
        for part in self.stored.survey.parts:
            rows_read = 0
            with reading_rows(part.path), open_file(part.path) as data:
                for batch in pq.ParquetFile(data).iter_batches(BLOCK_ROWS):
                    batch.validate(full=True)
                    rows_read += len(batch)
                    table = self._with_ids(pa.table(batch))
                    yield table if self.keeps_illegal else table.filter(self._is_legal(table))
            if rows_read != part.rows:
                raise InputError(
                    f"{part.path} is damaged: it claims {part.rows:,} rows, but holds {rows_read:,}"
                )

    def _top_of_each_problem(self, table: pa.Table) -> pa.Table:
        problems = table[PROBLEM_ID].to_numpy()
        has_own_objective = OBJECTIVE in self.stored.manifest.spec and RANK in table.column_names
        costs = (
            table[RANK] if has_own_objective and not self.measured_column else self._values(table)
        )
        order = np.lexsort((costs.to_numpy(), ~self._is_legal(table), problems))
        sorted_problems = problems[order]
        ranks = np.arange(len(order)) - np.searchsorted(sorted_problems, sorted_problems)
        return table.take(np.sort(order[ranks < self.top]))

    def _whole_table(self) -> pa.Table:
        tables = []
        for table in self._batches():
            tables.append(table)
            if self.top:
                tables = [self._top_of_each_problem(pa.concat_tables(tables))]
            if sum(map(len, tables)) > _MAX_ROWS_IN_MEMORY:
                raise InputError(
                    f"{self.stored.survey.path} has more than the limit of "
                    f"{_MAX_ROWS_IN_MEMORY:,} rows for this kind of export; keep fewer with --top"
                )
        return pa.concat_tables(tables)
