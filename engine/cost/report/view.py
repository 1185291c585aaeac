"""Which rows and columns of a dataset a report draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tilewright.core.literals import BadValue, parse_boolean, parse_real, parse_shape
from tilewright.core.text_layout import cell
from tilewright.cost.sweep.stored import StoredDataset
from tilewright.datasets.errors import InputError, quote
from tilewright.models.declaration import VALIDATED

_LEAST_SLICE = 16
_REGIONS = ("branch", "bottleneck")


def legal_rows(stored: StoredDataset, frame: pl.LazyFrame) -> pl.LazyFrame:
    """Reading labels is slow, and the footers often show that there is no need."""
    is_clean = stored.survey.statuses["ok"] == stored.survey.rows
    return frame if is_clean else frame.filter(status="ok")


def collected(frame: pl.LazyFrame) -> pl.DataFrame:
    return frame.collect(engine="streaming")


@dataclass(frozen=True)
class View:
    stored: StoredDataset
    everything: pl.LazyFrame
    rows: pl.LazyFrame
    """The legal rows of the slice."""
    axes: list[str]
    """Up to two columns of numbers."""
    pinned: dict[str, Any]
    region: str | None
    measured: str | None
    validated: bool

    @property
    def cost(self) -> str:
        return self.stored.model.objective

    @property
    def slice_text(self) -> str:
        return ", ".join(f"{name}={cell(value)}" for name, value in self.pinned.items())


def _parsed(name: str, value: Any, stored: StoredDataset) -> Any:
    dtype, column = stored.schema[name], stored.model.settable.get(name)
    parse: Any = parse_real if dtype.is_numeric() else parse_boolean if dtype == pl.Boolean else str
    parse = column.kind.parse if column else parse_shape if dtype == pl.List else parse
    try:
        return parse(cell(value))
    except BadValue as error:
        raise InputError(f"{name}: {error}") from None


def _matching(frame: pl.LazyFrame, values: Mapping[str, Any]) -> pl.LazyFrame:
    tests = [
        pl.col(n).is_null() if v is None else pl.col(n) == pl.lit(v) for n, v in values.items()
    ]
    return frame.filter(*tests) if tests else frame


def _with_extents(stored: StoredDataset) -> tuple[pl.LazyFrame, list[str]]:
    """The columns of numbers. With too few, the last shape's last two extents stand in."""
    frame, model = stored.survey.scan(), stored.model
    numbers = [name for name in stored.given if stored.schema[name].is_numeric()]
    numbers = [name for name in numbers if name in model.settable or name in stored.axes]
    shapes = [name for name in stored.given if stored.schema[name] == pl.List(pl.Int64)]
    if len(numbers) < 2 and shapes:
        extents = {
            f"{shapes[-1]}[{i}]": pl.col(shapes[-1]).list.get(i, null_on_oob=True) for i in (-2, -1)
        }
        return frame.with_columns(**extents).with_columns(pl.col(*extents).fill_null(1)), [
            *numbers,
            *extents,
        ]
    return frame, numbers


def _default_axes(stored: StoredDataset, legal: pl.LazyFrame, numbers: list[str]) -> list[str]:
    """Tiling fields in their order, then the spec's axes, and then others by how much they vary."""
    if not numbers:
        return []
    counts = collected(legal.select(pl.col(name).approx_n_unique() for name in numbers)).row(0)
    varying = {name: count for name, count in zip(numbers, counts, strict=True) if count > 1}
    tiling = [name for name in stored.model.tiling_fields if name in varying]
    return [
        *tiling,
        *sorted(
            (n for n in varying if n not in tiling),
            key=lambda n: (n not in stored.axes, -varying[n]),
        ),
    ]


def _others(stored: StoredDataset, taken: list[str]) -> list[str]:
    """What else makes a problem. In a spec the axes do, since the inputs follow from them."""
    model, spec = stored.model, stored.manifest.spec
    derived = spec.get("inputs") or {}
    names = [n for n in stored.given if n in (*model.settable, "chip", *stored.axes)]
    return [
        n
        for n in names
        if n not in (*taken, *derived, *model.tiling_fields) and stored.schema[n] != pl.List
    ]


def _measured(stored: StoredDataset, typed: str | None) -> str | None:
    if typed:
        return stored.measured(typed)
    usual = "measured_us", "time_us", "time_us_input"
    return next((n for n in usual if n in stored.given and stored.schema[n].is_numeric()), None)


def choose_view(
    stored: StoredDataset,
    x: str | None,
    y: str | None,
    where: Mapping[str, Any],
    time_column: str | None,
) -> View:
    everything, numbers = _with_extents(stored)
    names = {stored.column(typed, "the slice"): value for typed, value in where.items()}
    pinned = {name: _parsed(name, value, stored) for name, value in names.items()}
    legal = legal_rows(stored, _matching(everything, pinned)).filter(
        pl.col(stored.model.objective) > 0
    )
    first = collected(legal.select(stored.model.objective, *_others(stored, [])).head(1))
    if pinned and first.is_empty():
        raise InputError(f"{stored.survey.path}: no legal row has {quote(dict(where))}")
    stated = [typed and stored.column(typed, f"--{flag}") for flag, typed in (("x", x), ("y", y))]
    for name in filter(None, stated):
        if not stored.schema[name].is_numeric() or stated[0] == stated[1]:
            raise InputError(f"--x and --y are two columns of numbers, unlike {quote(name)}")
    spare = (
        (n for n in _default_axes(stored, legal, numbers) if n not in stated)
        if not all(stated)
        else iter(())
    )
    axes = list(filter(None, [name or next(spare, None) for name in stated]))
    if not first.is_empty():
        more = {name: first[name][0] for name in _others(stored, [*axes, *pinned])}
        few = collected(_matching(legal, more).select(axes or "status").head(_LEAST_SLICE))
        is_tiling = set(axes) <= set(stored.model.tiling_fields)
        if len(few) == _LEAST_SLICE or (is_tiling and len(few) > 1):  # a sample has no full slice
            pinned |= more
            legal = _matching(legal, more)
    validated = stored.manifest.validated
    if validated and VALIDATED in stored.schema:
        validated = collected(everything.select(pl.col(VALIDATED).all())).item()
    region = next(
        (name for name in _REGIONS if name in stored.model.results and name in stored.schema), None
    )
    return View(
        stored, everything, legal, axes, pinned, region, _measured(stored, time_column), validated
    )
