"""Pairs the rows of a dataset with measured times, from a table of timings or from its own column.

Every prediction comes from the dataset. A timing matches a row if all of their inputs are equal,
once defaults are filled in.
"""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tilewright.chips.chip import bundled_chips
from tilewright.core.literals import BadValue
from tilewright.core.text_layout import cell, plural
from tilewright.core.validation_gate import MICROSECONDS, is_time, unit_of
from tilewright.cost.calibrate.timings import Timings, read_timings
from tilewright.cost.report.groups import COST, join_on
from tilewright.cost.report.view import ROW, View, assignments, collect
from tilewright.cost.sweep.opening import open_rows
from tilewright.cost.sweep.stored import StoredDataset
from tilewright.datasets.errors import InputError, capture_warnings, quote, warn
from tilewright.datasets.text import PathLike
from tilewright.models.declaration import Input, Model

_USUAL_COLUMNS = ("measured_us", "time_us", "time_us_input")

MEASURED = " measured"
TIMING = " timing"


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The measured times of a dataset's problems."""

    table: pl.DataFrame
    """The problem's columns, the tiling's columns, MEASURED, and the ROW and predicted COST of the
    row that matches. ROW is null if the dataset lacks the tiling, and COST also if it is illegal.
    TIMING numbers the measurements, since one of them can match several rows."""
    tiling_columns: list[str]
    unit: str
    """The unit of MEASURED, or "" if it is unknown."""
    is_comparable: bool
    """Whether MEASURED has the unit of COST."""
    notes: list[str]
    """Sentences that say where the times come from, and which were left out."""

    @property
    def label(self) -> str:
        return f"measured {self.unit}" if self.unit else "measured (as given)"

    @property
    def are_predictions(self) -> bool:
        """Whether the times only repeat the predictions, as in a table that a sweep wrote."""
        pairs = self.table.drop_nulls(COST)
        return not pairs.is_empty() and bool((pairs[MEASURED] == pairs[COST]).all())


def _predicted(view: View) -> pl.Expr:
    cost = pl.col(view.cost).cast(pl.Float64)
    return pl.when(view.is_legal & (cost > 0)).then(cost).alias(COST)


def from_column(view: View, time_column: str | None) -> Measurements | None:
    """Return the times in a column of the dataset itself, or None if it has none."""
    stored = view.stored
    name = stored.measured(time_column) if time_column else _usual_column(stored)
    if name is None:
        return None
    unit = unit_of(name.removesuffix("_input")) or ""
    is_comparable = bool(unit) and is_time(view.unit)
    factor = MICROSECONDS[unit] / MICROSECONDS[view.unit] if is_comparable else 1.0

    inputs = [*view.problem_columns, *view.tiling_columns]
    times = (pl.col(name).cast(pl.Float64) * factor).alias(MEASURED)
    rows = stored.with_times(view.all_rows, name).select(*inputs, ROW, _predicted(view), times)
    timed = collect(rows.filter(pl.col(MEASURED) > 0, pl.col(MEASURED).is_finite()))
    configuration = [pl.col(each) for each in inputs] or [pl.lit(0)]
    table = timed.with_columns(
        pl.col(MEASURED).median().over(configuration),
        pl.col(ROW).min().over(configuration).alias(TIMING),
    )

    notes = [f"The measured times come from the dataset's column {quote(name)}."]
    if untimed := stored.survey.rows - len(table):
        notes.append(f"It has no time in {plural(untimed, 'row')}.")
    if table[TIMING].n_unique() < len(table):
        notes.append("A configuration that is timed several times counts by its median.")
    return Measurements(
        table=table,
        tiling_columns=view.tiling_columns,
        unit=view.unit if is_comparable else unit,
        is_comparable=is_comparable,
        notes=notes,
    )


def _usual_column(stored: StoredDataset) -> str | None:
    for name in _USUAL_COLUMNS:
        if name in stored.given:
            with contextlib.suppress(InputError):  # The column may hold notes instead of times.
                stored.with_times(stored.survey.scan(), name)
                return name
    return None


def from_timings(view: View, source: Any, chip: PathLike | None, time_column: str) -> Measurements:
    """Read a table of timings as `score` does, and return those of the dataset's problems."""
    model = view.stored.model
    timings, reader_notices = _read(view.stored, source, chip, time_column)
    given = pl.DataFrame(timings.block.table())
    tiling_columns = [
        name for name in model.tiling_fields if name in view.tiling_columns or name in given
    ]
    chip_name = view.stored.chip if chip is None else timings.hardware.default.name
    table = _match(view, timings, given, tiling_columns, chip_name)
    if table[ROW].is_null().all():
        raise InputError(
            f"{timings.label}: no timing matches a row of {view.stored.survey.path}; the first is "
            f"for {assignments(given.row(0, named=True))}. To cost the timed configurations, run "
            f"`tilewright sweep {model.name}` with the timings as its --cases"
        )

    notices = _match_notices(view, timings, table, chip_name)
    if not unit_of(time_column):
        notices.append(f"{quote(time_column)} names no unit, so it is taken to be in {view.unit}.")
    measurements = Measurements(
        table=table,
        tiling_columns=tiling_columns,
        unit=view.unit if timings.has_objective_unit else unit_of(time_column) or "",
        is_comparable=timings.has_objective_unit,
        notes=[f"The measured times come from {timings.label}.", *reader_notices, *notices],
    )
    if measurements.are_predictions:
        raise InputError(
            f"{timings.label}: {time_column} holds the dataset's own predictions, not "
            "measurements; name the measured column with --time-column"
        )
    for notice in notices:
        warn(notice)
    return measurements


def _match_notices(view: View, timings: Timings, table: pl.DataFrame, chip_name: str) -> list[str]:
    """Say where timings and rows do not pair off one to one."""
    notices = []
    if "chip" in view.stored.given:
        notices.append(f"The timings are matched only with the rows for {chip_name}.")
    elif chip_name != view.stored.chip:
        notices.append(f"The timings are for {chip_name}, the predictions for {view.stored.chip}.")
    kept = table[TIMING].n_unique()
    if kept < len(timings):
        notices.append(
            f"{timings.label}: left out {len(timings) - kept:,} of "
            f"{plural(len(timings), 'timing')}, for problems that the dataset does not have."
        )
    if kept < len(table):
        notices.append(
            "Rows that differ only in columns that the model does not read share their timings."
        )
    return notices


def _read(
    stored: StoredDataset, source: Any, chip: PathLike | None, time_column: str
) -> tuple[Timings, list[str]]:
    """Return the timings of the dataset's chip, and the notices that the reader gave."""
    # A dataset records its chip's name and constants, but not where the chip's file is.
    if chip is None and stored.chip in bundled_chips():
        chip = stored.chip
    if chip is None:
        table = open_rows(source, stored.model, [*stored.model.settable, "chip", time_column])
        if "chip" in table.schema.names:
            raise InputError(
                f"{table.label} has a chip column, and the dataset's chip {quote(stored.chip)} is "
                "not bundled; say whose timings to keep with --chip"
            )
    try:
        with capture_warnings() as notices:
            timings = read_timings(stored.model.name, source, chip, time_column)
    finally:  # If no timing is left, the notices say why.
        for notice in notices:
            warn(notice)
    return timings, notices


def _match(
    view: View, timings: Timings, given: pl.DataFrame, tiling_columns: list[str], chip_name: str
) -> pl.DataFrame:
    """Return the `table` of `Measurements`. `given` holds the inputs of the timings."""
    stored = view.stored
    model = stored.model
    rows, constants = _rows_on_chip(view, chip_name)
    restored = _dropped_inputs(stored)
    present = {*stored.given, *restored}
    names = [name for name in model.settable if name in present or name in given]
    problem_keys = [_key(name) for name in names if name not in model.tiling_fields]
    tiling_keys = [_key(name) for name in names if name in model.tiling_fields]

    timed = given.lazy().select(
        *(_filled(model, name, given.columns, constants) for name in names),
        pl.Series(MEASURED, timings.times),
    )
    timed = timed.with_row_index(TIMING)
    rows = rows.with_columns(**restored).select(
        *view.problem_columns,
        *(_filled(model, name, present, constants) for name in names),
        ROW,
        _predicted(view),
    )
    rows = join_on(rows, timed, problem_keys, "semi")
    # The constant keeps one row if no column identifies a problem.
    constant = pl.lit(0).alias(" constant")
    problems = collect(rows.select(*view.problem_columns, *problem_keys, constant).unique())
    matches = collect(join_on(rows, timed, [*problem_keys, *tiling_keys], "semi"))

    table = join_on(timed, problems.lazy(), problem_keys)
    keys = [*view.problem_columns, *problem_keys, *tiling_keys]
    tilings = [pl.col(_key(name)).alias(name) for name in tiling_columns]
    table = join_on(table, matches.lazy(), keys, "left")
    columns = [*view.problem_columns, *tilings, ROW, COST, MEASURED, TIMING]
    return table.select(columns).sort(TIMING, ROW, nulls_last=True).collect()


def _rows_on_chip(view: View, chip_name: str) -> tuple[pl.LazyFrame, Mapping[str, Any]]:
    """Return the rows that timings of this chip may match, and the constants of those rows."""
    chips = view.stored.manifest.chips
    if "chip" not in view.stored.given:
        return view.all_rows, chips["default"].get("constants", {})
    records = [key for key, chip in chips.items() if chip["name"] == chip_name]
    record = pl.format("chip={}", pl.col("chip").cast(pl.String)).fill_null("default")
    constants = chips[records[0]].get("constants", {}) if records else {}
    return view.all_rows.filter(record.is_in(records)), constants


def _dropped_inputs(stored: StoredDataset) -> dict[str, pl.Expr]:
    """Return the value of each input that the spec sets, but whose column the sweep left out."""
    values = {}
    for name, value in (stored.manifest.spec.get("inputs") or {}).items():
        column = stored.model.settable.get(name)
        if column is None or name in stored.given:
            continue
        try:
            values[name] = pl.lit(column.kind.parse(cell(value)))
        except BadValue:
            raise InputError(
                f"{stored.survey.path}: the sweep left out {name}, which is needed to match "
                "timings; sweep again with it among the columns"
            ) from None
    return values


def _key(name: str) -> str:
    return f" key {name}"


def _filled(
    model: Model, name: str, present: Collection[str], constants: Mapping[str, Any]
) -> pl.Expr:
    """Return the value that the formula sees for an input or a parameter, as a key to join on."""
    column = model.settable[name]
    dtype = pl.Series(column.kind.from_values([])).dtype
    if dtype == pl.Categorical:
        dtype = pl.String()
    value = (pl.col(name) if name in present else pl.lit(None)).cast(dtype)

    default = column.default if isinstance(column, Input) else constants.get(name)
    if isinstance(column, Input) and column.like:
        like = _filled(model, column.like, present, constants)
        value = pl.when(value != default).then(value).otherwise(like)
    elif isinstance(default, int | float | str):
        parsed = column.kind.parse(default) if isinstance(default, str) else default
        value = value.fill_null(pl.lit(parsed, dtype))
    return value.alias(_key(name))
