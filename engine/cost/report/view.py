"""Chooses which rows and columns of a dataset a report draws.

A report draws the cost over up to two *axes*. A *slice* is the set of rows in which the problem's
other inputs have given values.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tilewright.core.literals import BadValue, parse_boolean, parse_real, parse_shape
from tilewright.core.text_layout import cell
from tilewright.cost.sweep.stored import StoredDataset
from tilewright.datasets.errors import InputError, quote

_MIN_SLICE_ROWS = 16
_REGION_COLUMNS = ("branch", "bottleneck")
_USUAL_MEASURED_COLUMNS = ("measured_us", "time_us", "time_us_input")


@dataclass(frozen=True, kw_only=True)
class View:
    """The part of a dataset that a report draws."""

    stored: StoredDataset
    all_rows: pl.LazyFrame
    rows: pl.LazyFrame
    """The legal rows of the slice."""
    axes: list[str]
    slice_values: dict[str, Any]
    region: str | None
    """The output, such as the bottleneck, whose labels divide the cost map into regions."""
    measured: str | None
    """The column of measured times."""
    validated: bool

    @property
    def cost(self) -> str:
        return self.stored.model.objective

    @property
    def slice_text(self) -> str:
        return ", ".join(f"{name}={cell(value)}" for name, value in self.slice_values.items())


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query in bounded memory."""
    return frame.collect(engine="streaming")


def legal_rows(stored: StoredDataset, frame: pl.LazyFrame) -> pl.LazyFrame:
    # Reading the statuses is slow, and the files' footers often show that all are "ok".
    is_all_legal = stored.survey.statuses["ok"] == stored.survey.rows
    return frame if is_all_legal else frame.filter(status="ok")


def choose_view(
    stored: StoredDataset,
    x: str | None,
    y: str | None,
    where: Mapping[str, Any],
    time_column: str | None,
) -> View:
    """Return the view that these arguments of `report` ask for, and choose what they leave open."""
    objective = stored.model.objective
    all_rows, numeric_columns = _scan_with_numeric_columns(stored)
    given = {stored.column(typed, "the slice"): value for typed, value in where.items()}
    slice_values = {name: _parse_value(stored, name, value) for name, value in given.items()}
    rows = legal_rows(stored, _matching(all_rows, slice_values)).filter(pl.col(objective) > 0)
    first_row = collect(rows.select(objective, *_problem_columns(stored)).head(1))
    if slice_values and first_row.is_empty():
        raise InputError(f"{stored.survey.path}: no legal row has {quote(dict(where))}")

    axes = _choose_axes(stored, rows, numeric_columns, x, y)
    if not first_row.is_empty():
        held = [name for name in _problem_columns(stored) if name not in (*axes, *slice_values)]
        first_problem = {name: first_row[name][0] for name in held}
        narrowed = _matching(rows, first_problem)
        if _has_enough_rows(stored, narrowed, axes):
            slice_values |= first_problem
            rows = narrowed

    stored_outputs = [name for name in stored.model.results if name in stored.schema]
    return View(
        stored=stored,
        all_rows=all_rows,
        rows=rows,
        axes=axes,
        slice_values=slice_values,
        region=next((name for name in _REGION_COLUMNS if name in stored_outputs), None),
        measured=_measured_column(stored, time_column),
        validated=stored.validated,
    )


def _parse_value(stored: StoredDataset, name: str, value: Any) -> Any:
    """Read a value of the slice as the kind of value that its column holds."""
    text = cell(value)
    dtype = stored.schema[name]
    try:
        if column := stored.model.settable.get(name):
            return column.kind.parse(text)
        if dtype == pl.List:
            return parse_shape(text)
        if dtype == pl.Boolean:
            return parse_boolean(text)
        return parse_real(text) if dtype.is_numeric() else text
    except BadValue as error:
        raise InputError(f"{name}: {error}") from None


def _matching(frame: pl.LazyFrame, values: Mapping[str, Any]) -> pl.LazyFrame:
    tests = [
        pl.col(name).is_null() if value is None else pl.col(name) == pl.lit(value)
        for name, value in values.items()
    ]
    return frame.filter(*tests) if tests else frame


def _scan_with_numeric_columns(stored: StoredDataset) -> tuple[pl.LazyFrame, list[str]]:
    """Return all rows, and the names of the numeric inputs that could be axes.

    If there are fewer than two, the last two extents of the last shape are added as columns.
    """
    frame = stored.survey.scan()
    inputs = {*stored.model.settable, *stored.axes}
    names = [name for name in stored.given if name in inputs and stored.schema[name].is_numeric()]
    shapes = [name for name in stored.given if stored.schema[name] == pl.List(pl.Int64)]
    if len(names) >= 2 or not shapes:
        return frame, names
    shape = shapes[-1]
    extents = {
        f"{shape}[{i}]": pl.col(shape).list.get(i, null_on_oob=True).fill_null(1) for i in (-2, -1)
    }
    return frame.with_columns(**extents), [*names, *extents]


def _choose_axes(
    stored: StoredDataset, rows: pl.LazyFrame, numeric: list[str], x: str | None, y: str | None
) -> list[str]:
    chosen: dict[str, str] = {}
    for flag, typed in {"--x": x, "--y": y}.items():
        if not typed:
            continue
        name = stored.column(typed, flag)
        if not stored.schema[name].is_numeric():
            raise InputError(f"{flag} is {quote(name)}, but an axis must be a column of numbers")
        if name in chosen.values():
            raise InputError(f"--x and --y are both {quote(name)}; choose two different columns")
        chosen[flag] = name

    if len(chosen) < 2:
        free_flags = [flag for flag in ("--x", "--y") if flag not in chosen]
        spare = [name for name in _rank_axes(stored, rows, numeric) if name not in chosen.values()]
        chosen.update(zip(free_flags, spare, strict=False))
    return [chosen[flag] for flag in sorted(chosen)]


def _rank_axes(stored: StoredDataset, rows: pl.LazyFrame, numeric: list[str]) -> list[str]:
    """Return the columns that vary: tiling fields, then the spec's axes, then all others.

    Within the last two groups, a column with more distinct values comes earlier.
    """
    if not numeric:
        return []
    query = rows.select(pl.col(name).approx_n_unique() for name in numeric)
    distinct = collect(query).row(0, named=True)
    varying = [name for name in numeric if distinct[name] > 1]
    tiling = [name for name in stored.model.tiling_fields if name in varying]
    others = [name for name in varying if name not in tiling]
    others.sort(key=lambda name: (name not in stored.axes, -distinct[name]))
    return [*tiling, *others]


def _problem_columns(stored: StoredDataset) -> list[str]:
    """Return the columns that identify a problem, without those that a spec derives from others."""
    inputs = {*stored.model.settable, "chip", *stored.axes}
    inputs -= {*(stored.manifest.spec.get("inputs") or {}), *stored.model.tiling_fields}
    return [name for name in stored.given if name in inputs and stored.schema[name] != pl.List]


def _has_enough_rows(stored: StoredDataset, rows: pl.LazyFrame, axes: list[str]) -> bool:
    """Return whether a slice is worth drawing. A slice of a random sample is usually too sparse."""
    count = len(collect(rows.select(axes or "status").head(_MIN_SLICE_ROWS)))
    are_tiling_axes = set(axes) <= set(stored.model.tiling_fields)
    return count == _MIN_SLICE_ROWS or (are_tiling_axes and count > 1)


def _measured_column(stored: StoredDataset, typed: str | None) -> str | None:
    if typed:
        return stored.measured(typed)
    for name in _USUAL_MEASURED_COLUMNS:
        if name in stored.given:
            with contextlib.suppress(InputError):  # The column may hold notes instead of times.
                stored.with_times(stored.survey.scan(), name)
                return name
    return None
