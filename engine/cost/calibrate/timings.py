"""A user's table of measured times, as rows of a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.chips.chip import Chip
from tilewright.core.kinds import BOOLEAN, REAL, Text
from tilewright.core.text_layout import plural
from tilewright.core.validation_gate import MICROSECONDS, is_time, unit_of
from tilewright.cost.sweep.opening import open_rows
from tilewright.datasets.arrays import Array, take, to_arrow, to_numpy
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.tables import Batch, Table
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.cases import check_columns, read_columns
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.identity import problem_ids, row_ids, tiling_ids
from tilewright.models.registry import find_model

MAX_ROWS = 2_000_000


@dataclass(frozen=True)
class Timings:
    hardware: Hardware
    label: str
    sha256: str
    block: Block
    """Only the columns that the model reads."""
    times: Array
    """In the unit of the model's objective, if that is a time."""
    is_comparable: bool
    """Whether they are in the objective's unit."""

    @property
    def model(self) -> Model:
        return self.hardware.model

    def __len__(self) -> int:
        return self.block.rows

    def only(self, rows: Array) -> "Timings":
        """By their numbers, or by a mask."""
        places = to_arrow(np.arange(len(self))[rows])
        columns = {name: take(self.block.arrow(name), places) for name in self.block.columns}
        return replace(self, block=Block(columns, len(places)), times=self.times[rows])

    @cached_property
    def problems(self) -> Array:
        """Each row's, numbered from 0."""
        return _numbered(problem_ids(self.model, self.block))

    @cached_property
    def tilings(self) -> Array:
        return _numbered(tiling_ids(self.model, self.block))

    @cached_property
    def families(self) -> Array:
        """Problems that differ only in flags are so alike that they count as one."""
        kinds, block = self.hardware.kinds, self.block
        columns = {name: c for name, c in block.columns.items() if kinds[name] is not BOOLEAN}
        return _numbered(problem_ids(self.model, Block(columns, block.rows)))


def _numbered(ids: Array) -> Array:
    return np.unique(ids, return_inverse=True)[1]


def groups_of(numbers: Array) -> list[Array]:
    """The rows that have each number."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def read_timings(model_name: str, source: Any, chip: PathLike | None, column: str) -> Timings:
    model = find_model(model_name)
    hardware = Hardware(model, chip_for(model, chip), Path())
    if canonical_name(column) in hardware.kinds:
        raise InputError(f"--time-column: {quote(column)} is an input of {model.name}")
    kinds = hardware.kinds | {"chip": Text(), column: REAL}
    table = open_rows(source, model, kinds)
    _check(table, model, column, list(kinds))
    batch = next(table.batches(max(1, table.rows)))
    columns = read_columns(batch, kinds, model.required)
    times, own, unit = _times(batch, columns[column], column), unit_of(column), model.objective_unit
    scale = MICROSECONDS[own] / MICROSECONDS[unit] if own and is_time(unit) else 1
    block = Block({name: c for name, c in columns.items() if name in model.settable}, table.rows)
    is_comparable = is_time(unit) or not own
    timings = Timings(hardware, table.label, table.digest(), block, times * scale, is_comparable)
    is_ours = _on_chip(columns.get("chip"), hardware.default, timings)
    if blanks := np.count_nonzero(np.isnan(times) & is_ours):
        warn(f"{table.label}: left out {plural(int(blanks), 'row')} with no {column}.")
    timings = timings.only(is_ours & ~np.isnan(times))
    if not len(timings):
        raise InputError(f"{table.label}: no row has a {column} for {hardware.default.name}")
    model.announce_defaults(block.columns)
    return _without_repeats(timings)


def _check(table: Table, model: Model, column: str, known: list[str]) -> None:
    check_columns(table, model, known, model.required)
    if column not in table.schema.names:
        timed = [name for name in table.schema.names if unit_of(name)]
        hint = f", such as {quote(timed[0])}" if timed else ""
        raise InputError(f"{table.label}: no column {column!r}; name one with --time-column{hint}")
    if table.rows > MAX_ROWS:
        raise InputError(f"{table.label}: {table.rows:,} rows; the limit is {MAX_ROWS:,}")


def _times(batch: Batch, array: pa.Array, column: str) -> Array:
    """NaN for a blank."""
    times = np.where(to_numpy(array.is_null()), np.nan, to_numpy(array))
    for row in np.flatnonzero((times < 1e-30) | (times > 1e30))[:1]:
        problem = f"a time is from 1e-30 to 1e30, not {times[row]:g}; leave a failed run blank"
        raise InputError(f"{batch.locate(int(row), column)}: {problem}")
    return times


def _on_chip(labels: pa.Array | None, chip: Chip, timings: Timings) -> Array:
    if labels is None:
        return np.ones(len(timings), bool)
    names = {canonical_name(name) for name in (chip.name, chip.path.stem, chip.based_on)}
    texts = labels.dictionary.to_pylist()
    others = [text for text in texts if canonical_name(text.removesuffix(".yaml")) not in names]
    is_ours = np.array([*(text not in others for text in texts), True])
    is_ours = is_ours[to_numpy(labels.indices, blank=-1)]
    if left := int(np.count_nonzero(~is_ours)):
        which = f"another chip than {chip.name} ({', '.join(map(quote, others[:5]))})"
        warn(f"{timings.label}: left out {plural(left, 'row')} for {which}; --chip chooses.")
    return is_ours


def _without_repeats(timings: Timings) -> Timings:
    rows = _numbered(row_ids(timings.model, timings.block))
    if rows.max() + 1 == len(rows):
        return timings
    groups = groups_of(rows)
    warn(f"{timings.label}: a configuration that is timed several times counts by its median.")
    times = [np.median(timings.times[g]) if len(g) > 1 else timings.times[g[0]] for g in groups]
    return replace(timings.only(np.array([group[0] for group in groups])), times=np.array(times))
