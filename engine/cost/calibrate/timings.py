"""Reads a user's table of measured times as rows of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.chips.chip import Chip
from tilewright.core.kinds import BOOLEAN, MEASUREMENT, Text
from tilewright.core.text_layout import plural
from tilewright.core.validation_gate import MICROSECONDS, is_time, unit_of
from tilewright.cost.sweep.opening import open_rows
from tilewright.datasets.arrays import Array, take, to_arrow, to_numpy
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.tables import Batch, Table
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.binding import ModelBinding
from tilewright.models.cases import check_columns, read_columns
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.identity import problem_ids, row_ids, tiling_ids
from tilewright.models.registry import find_model
from tilewright.models.tool_files.table import ToolTable
from tilewright.models.validation import Validator

MAX_ROWS = 2_000_000


@dataclass(frozen=True, kw_only=True)
class Timings:
    """Some configurations of one model on one chip, each with its measured time."""

    hardware: Hardware
    label: str
    sha256: str
    block: Block
    """The columns that the model reads."""
    times: Array
    """The measurements, converted to the unit of the model's objective if that is a time."""
    has_objective_unit: bool
    """False if the measurements are times but the model predicts something else, such as cycles."""

    @property
    def model(self) -> Model:
        return self.hardware.model

    def __len__(self) -> int:
        return self.block.rows

    def select(self, rows: Array) -> "Timings":
        """Return some of the rows, given either their numbers or a mask."""
        places = to_arrow(np.arange(len(self))[rows])
        columns = {name: take(self.block.arrow(name), places) for name in self.block.columns}
        return replace(self, block=Block(columns, len(places)), times=self.times[rows])

    @cached_property
    def problems(self) -> Array:
        """The number of each row's problem, from 0."""
        return _dense_numbers(problem_ids(self.model, self.block))

    @cached_property
    def tilings(self) -> Array:
        """The number of each row's tiling, from 0."""
        return _dense_numbers(tiling_ids(self.model, self.block))

    @cached_property
    def families(self) -> Array:
        """The number of each row's *family*, which holds the problems that differ only in flags.

        Those are so alike that cross-validation must hold them out together.
        """
        columns = {
            name: column
            for name, column in self.block.columns.items()
            if self.hardware.kinds[name] is not BOOLEAN
        }
        return _dense_numbers(problem_ids(self.model, Block(columns, len(self))))

    @property
    def family_count(self) -> int:
        return int(self.families.max()) + 1


def _dense_numbers(ids: Array) -> Array:
    return np.unique(ids, return_inverse=True)[1]


def group_rows(numbers: Array) -> list[Array]:
    """Return, for each distinct number in rising order, the rows that have it."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def read_timings(model_name: str, source: Any, chip: PathLike | None, time_column: str) -> Timings:
    """Read a table of timings, without the rows that have no time or are for another chip."""
    model = find_model(model_name)
    hardware = Hardware(model, chip_for(model, chip), Path())
    if canonical_name(time_column) in hardware.kinds:
        raise InputError(
            f"--time-column: {quote(time_column)} is an input of {model.name}, not a measured time"
        )
    kinds = hardware.kinds | {"chip": Text(), time_column: MEASUREMENT}
    table = open_rows(source, model, kinds)
    _check_table(table, model, time_column, list(kinds))
    batch = next(table.batches(max(1, table.rows)))
    times = _read_times(batch, time_column)
    del kinds[time_column]
    columns = read_columns(batch, kinds, model.required)

    measured_unit = unit_of(time_column)
    predicts_time = is_time(model.objective_unit)
    if measured_unit and predicts_time:
        times = times * (MICROSECONDS[measured_unit] / MICROSECONDS[model.objective_unit])
    inputs = {name: column for name, column in columns.items() if name in model.settable}
    timings = Timings(
        hardware=hardware,
        label=table.label,
        sha256=table.digest(),
        block=Block(inputs, table.rows),
        times=times,
        has_objective_unit=predicts_time or not measured_unit,
    )

    is_on_chip = _is_on_chip(columns.get("chip"), hardware.default, timings)
    if failed := int(np.count_nonzero(np.isnan(times) & is_on_chip)):
        warn(
            f"{table.label}: left out {plural(failed, 'row')} with no {time_column} (failed runs)."
        )
    unread = [name for name in hardware.unread(list(columns)) if name != time_column]
    for name in unread:
        if canonical_name(name) in ("device", "gpu") and len(columns[name].unique()) > 1:
            warn(f"{table.label}: {quote(name)} names several devices, whose times are pooled.")
    is_modelled = _is_modelled(timings, {name: columns[name] for name in unread})
    is_timed = is_on_chip & ~np.isnan(times)
    if not is_timed.any():
        raise InputError(f"{table.label}: no row has a {time_column} for {hardware.default.name}")
    timings = timings.select(is_timed & is_modelled)
    if not len(timings):
        raise InputError(f"{table.label}: every timed row has a value that {model.name} ignores")
    model.announce_defaults(inputs)
    return _merge_repeats(timings)


def _check_table(table: Table, model: Model, time_column: str, known_names: list[str]) -> None:
    if isinstance(table, ToolTable):
        table.require_timings()
    check_columns(table, model, known_names, model.required)
    if time_column not in table.schema.names:
        with_time_unit = [name for name in table.schema.names if unit_of(name)]
        hint = f", such as {quote(with_time_unit[0])}" if with_time_unit else ""
        raise InputError(
            f"{table.label}: no column {time_column!r}; name one with --time-column{hint}"
        )
    if table.rows > MAX_ROWS:
        raise InputError(f"{table.label} has {table.rows:,} rows, but the limit is {MAX_ROWS:,}")


def _read_times(batch: Batch, column: str) -> Array:
    """Return a column of times, with NaN for each run that failed."""
    (array,) = read_columns(batch.only(column), {column: MEASUREMENT}, ()).values()
    times = np.where(to_numpy(array.is_null()), np.nan, to_numpy(array))
    is_out_of_range = (times < 1e-30) | (times > 1e30)
    if is_out_of_range.any():
        row = int(np.argmax(is_out_of_range))
        raise InputError(
            f"{batch.locate(row, column)}: a time must be from 1e-30 to 1e30, not {times[row]:g}; "
            "leave a failed run blank"
        )
    return times


def _is_modelled(timings: Timings, unread: Mapping[str, pa.Array]) -> Array:
    """Return which rows time the problem that the model costs, and warn of the others."""
    validator = Validator(ModelBinding(timings.hardware), unread)
    is_modelled = np.ones(len(timings), bool)
    for gap in validator.gaps(Block({**timings.block.columns, **unread}, len(timings))):
        if not gap.is_ignored:
            continue
        if gap.rows.all():
            warn(f"{timings.label}: {gap.reason}, so the fit holds only for such kernels.")
        else:
            left_out = plural(int(np.count_nonzero(gap.rows)), "row")
            warn(f"{timings.label}: left out {left_out}, because {gap.reason}.")
            is_modelled &= ~gap.rows
    return is_modelled


def _is_on_chip(chip_column: pa.Array | None, chip: Chip, timings: Timings) -> Array:
    """Return which rows name this chip, the chip that it is based on, or no chip at all."""
    if chip_column is None:
        return np.ones(len(timings), bool)
    own_names = {canonical_name(name) for name in (chip.name, chip.path.stem, chip.based_on)}
    labels = chip_column.dictionary.to_pylist()
    others = [
        each for each in labels if canonical_name(each.removesuffix(".yaml")) not in own_names
    ]
    is_own_label = np.array([*(each not in others for each in labels), True])  # The last is blank.
    is_on_chip = is_own_label[to_numpy(chip_column.indices, blank=-1)]
    if left_out := int(np.count_nonzero(~is_on_chip)):
        warn(
            f"{timings.label}: left out {plural(left_out, 'row')} for another chip than "
            f"{chip.name} ({', '.join(map(quote, others[:5]))}); choose the chip with --chip."
        )
    return is_on_chip


def _merge_repeats(timings: Timings) -> Timings:
    """Replace the rows of each configuration that was timed several times with their median."""
    configurations = _dense_numbers(row_ids(timings.model, timings.block))
    if configurations.max() + 1 == len(timings):
        return timings
    warn(f"{timings.label}: a configuration that is timed several times counts by its median.")
    groups = group_rows(configurations)
    first_rows = np.array([rows[0] for rows in groups])
    times = timings.times[first_rows]
    for i, rows in enumerate(groups):
        if len(rows) > 1:
            times[i] = np.median(timings.times[rows])
    return replace(timings.select(first_rows), times=times)
