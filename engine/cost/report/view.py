"""Chooses which rows and columns of a dataset a report draws.

A report draws the cost over up to two *axes*. A *slice* is a set of rows that agree on the other
inputs of their problem. The axes are usually tiling fields, and then each slice is one problem.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tilewright.core.literals import BadValue, parse_boolean, parse_real, parse_shape
from tilewright.core.text_layout import cell
from tilewright.core.validation_gate import Gate
from tilewright.cost.sweep.stored import StoredDataset
from tilewright.datasets.errors import InputError, quote
from tilewright.models.unmodelled import unmodelled_columns

_MIN_SLICE_ROWS = 16
_REGION_COLUMNS = ("branch", "bottleneck")

# The names of added columns start with a space, so that they cannot clash with a user's.
ROW = " row"
"""The column of a row's position in the dataset."""


@dataclass(frozen=True, kw_only=True)
class View:
    """The part of a dataset that a report draws."""

    stored: StoredDataset
    all_rows: pl.LazyFrame
    where: dict[str, Any]
    rows: pl.LazyFrame
    """The rows that have the values in `where`, legal or not."""
    problem_columns: list[str]
    tiling_columns: list[str]
    axes: list[str]
    slice_columns: list[str]
    """The columns that identify a slice."""
    merged_columns: list[str]
    """The problem's columns that vary within a slice, though they are not axes."""
    region: str | None
    """The output, such as the bottleneck, whose labels divide the cost map into regions."""
    footprint: str | None

    @property
    def cost(self) -> str:
        return self.stored.model.objective

    @property
    def unit(self) -> str:
        return self.stored.model.objective_unit

    @property
    def is_relative(self) -> bool:
        """Whether the page may hold predicted times only as ratios."""
        return Gate(self.stored.validated).hides(self.unit)

    @property
    def cost_label(self) -> str:
        return f"predicted {self.cost}" + (" (relative)" if self.is_relative else "")

    @property
    def slices_are_problems(self) -> bool:
        return self.slice_columns == self.problem_columns

    @property
    def is_legal(self) -> pl.Expr:
        return _is_legal(self.stored)


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query in bounded memory."""
    return frame.collect(engine="streaming")


def assignments(values: Mapping[str, Any]) -> str:
    """Return values as in `m=16, dtype=bf16`."""
    return ", ".join(f"{name}={cell(value)}" for name, value in values.items())


def _is_legal(stored: StoredDataset) -> pl.Expr:
    # Reading the statuses is slow, and the files' footers often show that all are "ok".
    if stored.survey.statuses["ok"] == stored.survey.rows:
        return pl.col(stored.model.objective).is_not_null()
    return pl.col("status") == "ok"


def choose_view(
    stored: StoredDataset, x: str | None, y: str | None, where: Mapping[str, Any]
) -> View:
    """Return the view that these arguments of `report` ask for, and choose what they leave open."""
    model = stored.model
    all_rows, numeric_columns = _scan_with_numeric_columns(stored)
    given = {stored.column(typed, "the slice"): value for typed, value in where.items()}
    values = {name: _parse_value(stored, name, value) for name, value in given.items()}
    rows = _matching(all_rows, values)
    if values and collect(rows.filter(_is_legal(stored)).select("status").head(1)).is_empty():
        raise InputError(f"{stored.survey.path}: no legal row has {quote(dict(where))}")

    problem_columns = _problem_columns(stored)
    tiling_columns = [name for name in model.tiling_fields if name in stored.given]
    distinct = _distinct_counts(rows, [*numeric_columns, *problem_columns])
    is_searched = bool(tiling_columns) and _has_rival_tilings(rows, problem_columns)
    candidates = [name for name in numeric_columns if distinct[name] > 1]
    axes = _choose_axes(stored, _rank_axes(stored, candidates, distinct, is_searched), x, y)

    held = [name for name in problem_columns if name not in axes]
    if is_searched and held == problem_columns:
        slice_columns = held
    else:
        # A shape changes along with the extents that are drawn, so it cannot be held.
        held = [name for name in held if not any(axis.startswith(f"{name}[") for axis in axes)]
        cells = math.prod(distinct.get(axis, _MIN_SLICE_ROWS) for axis in axes)
        slice_columns = _dense_slice_columns(stored, rows, held, cells)
    merged = [name for name in held if name not in slice_columns and distinct[name] > 1]

    outputs = [name for name in model.results if name in stored.schema]
    footprint = model.tilings.footprint if model.tilings else None
    return View(
        stored=stored,
        all_rows=all_rows,
        where=values,
        rows=rows,
        problem_columns=problem_columns,
        tiling_columns=tiling_columns,
        axes=axes,
        slice_columns=slice_columns,
        merged_columns=merged,
        region=next((name for name in _REGION_COLUMNS if name in outputs), None),
        footprint=footprint if footprint in outputs else None,
    )


def _parse_value(stored: StoredDataset, name: str, value: Any) -> Any:
    """Read a value of `where` as the kind of value that its column holds."""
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
    tests = [pl.col(name) == pl.lit(value) for name, value in values.items()]
    return frame.filter(*tests) if tests else frame


def _scan_with_numeric_columns(stored: StoredDataset) -> tuple[pl.LazyFrame, list[str]]:
    """Return all rows, numbered, and the names of the numeric inputs that could be axes.

    If there are fewer than two, the last two extents of the last shape are added as columns.
    """
    frame = stored.survey.scan().with_row_index(ROW)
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


def _problem_columns(stored: StoredDataset) -> list[str]:
    """Return the columns that identify a problem, without those that a spec derives from them."""
    model = stored.model
    derived = stored.manifest.spec.get("inputs") or {}
    tiling = set(model.tiling_fields)
    unread = [name for name in stored.given if name not in model.settable]
    # A column such as `causal` makes another problem, even if the model does not read it.
    ignored = [
        each.name for each in unmodelled_columns(model, unread) if each.counterpart not in tiling
    ]
    inputs = {*model.settable, *ignored, "chip"} - tiling

    names = {*inputs, *stored.axes}
    if "best" in stored.manifest.spec:  # Here, a label that passed through names a problem.
        labels = (pl.String, pl.Categorical, pl.Enum)
        names.update(name for name in stored.given if stored.schema[name] in labels)
    names -= {*derived, *tiling, *(_sources(tiling, derived) - _sources(inputs, derived))}
    names |= {name for name in inputs if _sources([name], derived) & tiling}
    return [name for name in stored.given if name in names]


def _sources(names: Iterable[str], derived: Mapping[str, Any]) -> set[str]:
    """Return these names and all that their expressions read, directly or through others."""
    found = set(names)
    for _ in derived:
        expressions = [str(derived[name]) for name in found if name in derived]
        found.update(re.findall(r"\w+", " ".join(expressions)))
    return found


def _distinct_counts(rows: pl.LazyFrame, names: Sequence[str]) -> dict[str, int]:
    """Estimate the number of distinct values in each column."""
    counts = [pl.col(name).hash().approx_n_unique() for name in dict.fromkeys(names)]
    return collect(rows.select(counts)).row(0, named=True) if counts else {}


def _has_rival_tilings(rows: pl.LazyFrame, problem_columns: Sequence[str]) -> bool:
    """Return whether problems tend to have several rows, unlike in a list of their best tilings."""
    return _rows_per_group(rows, problem_columns) > 1.5


def _rows_per_group(rows: pl.LazyFrame, names: Sequence[str]) -> float:
    """Estimate how many rows, on average, share their values in these columns."""
    groups = pl.struct(names).hash().approx_n_unique() if names else pl.lit(1)
    return float(collect(rows.select(pl.len() / groups)).item())


def _dense_slice_columns(
    stored: StoredDataset, rows: pl.LazyFrame, held: list[str], cells: int
) -> list[str]:
    """Return as many of the columns as leave each slice enough rows for a map of `cells` cells.

    A random sample or a list of unrelated cases is sliced only by its labels, or else not at all.
    """
    labels = [
        name
        for name in held
        if not stored.schema[name].is_numeric() and stored.schema[name] != pl.List
    ]
    is_sample = bool(stored.manifest.spec.get("sample"))
    enough = min(max(cells, 2), _MIN_SLICE_ROWS)
    for names in [labels] if is_sample else [held, labels]:
        if names and _rows_per_group(rows, names) >= enough * 0.9:
            return names
    return []


def _rank_axes(
    stored: StoredDataset, varying: list[str], distinct: Mapping[str, int], is_searched: bool
) -> list[str]:
    """Return the columns that would make good axes, the best first.

    Where problems have several tilings, those are the tiling fields. Otherwise the spec's axes come
    first, and then the columns with the most distinct values.
    """
    tiling = [name for name in stored.model.tiling_fields if name in varying]
    if is_searched and tiling:
        return tiling
    others = [name for name in varying if name not in tiling]
    others.sort(key=lambda name: (name not in stored.axes, -distinct[name]))
    return [*others, *tiling]


def _choose_axes(
    stored: StoredDataset, ranked: list[str], x: str | None, y: str | None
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

    free_flags = [flag for flag in ("--x", "--y") if flag not in chosen]
    spare = [name for name in ranked if name not in chosen.values()]
    chosen.update(zip(free_flags, spare, strict=False))
    return [chosen[flag] for flag in sorted(chosen)]
