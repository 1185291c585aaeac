"""Costs one configuration at every value of a range of one size."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tilewright.core.kinds import INTEGER, SHAPE
from tilewright.core.literals import BadValue, parse_integer, plain
from tilewright.cost.api import evaluate
from tilewright.cost.explain.query import Query, parse_settings
from tilewright.cost.search.api import best
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.declaration import Input, Model
from tilewright.models.hardware import chip_for

MAX_SIZES = 1 << 20
MAX_SEARCHED_SIZES = 1 << 16
_RANGE = re.compile(r"\s*([\w -]+?)\s*=(.+?)\.\.\.?(.+)")


@dataclass(frozen=True, kw_only=True)
class Scan:
    """The results of a model, with a row for each size."""

    query: Query
    """The values that stay the same."""
    name: str
    sizes: range
    rows: pl.DataFrame
    searched: list[str]
    """The tiling fields that were searched at each size."""

    @property
    def model(self) -> Model:
        return self.query.model

    @property
    def counts_elements(self) -> bool:
        """Whether the size is one of the problem. Work does not grow with a tile or a constant."""
        column = self.model.arguments.get(self.name)
        return column is None or (
            isinstance(column, Input) and self.name not in self.model.tiling_fields
        )


def read_range(along: str) -> tuple[str, range]:
    """Parse NAME=FIRST..LAST."""
    match = _RANGE.fullmatch(plain(str(along)).replace("\N{HORIZONTAL ELLIPSIS}", ".."))
    if not match:
        raise InputError(f"--along: {quote(along)} is not of the form NAME=FIRST..LAST")
    try:
        first, last = map(parse_integer, match.group(2, 3))
    except BadValue as error:
        raise InputError(f"--along: {error}") from None
    if not 1 <= first < last:
        raise InputError(f"--along: the sizes must rise from 1 or more, not from {first} to {last}")
    if last - first >= MAX_SIZES:
        raise InputError(f"--along has {last - first + 1:,} sizes; the limit is {MAX_SIZES:,}")
    return match[1], range(first, last + 1)


def scan(model: Model, along: str, chip: PathLike | None, settings: Mapping[str, Any]) -> Scan:
    """Cost each size. If the settings give no whole tiling, each size gets its best one."""
    name, sizes = read_range(along)
    query = Query(model, chip_for(model, chip), _read_values(model, settings))
    name = _resolve(query, name)
    columns = _columns(query, name, sizes)
    missing = [each for each in model.required if each not in columns]
    if needed := [each for each in missing if each not in model.tiling_fields]:
        raise InputError(f"{model.name} needs {', '.join(f'{each}=VALUE' for each in needed)}")
    if not missing:
        rows = evaluate(model.name, columns, chip=chip)
        return Scan(query=query, name=name, sizes=sizes, rows=rows, searched=[])

    if name in model.tiling_fields:
        raise InputError(f"--along {name} needs the rest of the tiling: {', '.join(missing)}")
    if len(sizes) > MAX_SEARCHED_SIZES:
        raise InputError(
            f"--along has {len(sizes):,} sizes, but without a tiling the limit is "
            f"{MAX_SEARCHED_SIZES:,}"
        )
    assert model.tilings
    fixed = {each: query.given[each] for each in model.tiling_fields if each in query.given}
    rows = best(model.name, columns.drop(fixed), fix=fixed, chip=chip)
    searched = [each for each in model.tilings.axes if each not in fixed]
    return Scan(query=query, name=name, sizes=sizes, rows=rows, searched=searched)


def _read_values(model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Parse the settings. One that names a symbol of a shape gives that symbol its value."""
    shape_names = [column.name for column in model.inputs if column.kind is SHAPE]
    shapes = {key: value for key, value in settings.items() if canonical_name(key) in shape_names}
    symbols = {
        extent.lower(): extent
        for shape in parse_settings(model, shapes).values()
        for extent in shape
        if isinstance(extent, str)
    }
    of_symbols = [key for key in settings if key.lower() in symbols and key not in model.settable]
    values = parse_settings(
        model, {key: settings[key] for key in settings if key not in of_symbols}
    )
    for key in of_symbols:
        try:
            size = parse_integer(str(settings[key]))
        except BadValue as error:
            raise InputError(f"{key}: {error}") from None
        for name in values.keys() & shape_names:
            values[name] = [
                size if str(each).lower() == key.lower() else each for each in values[name]
            ]
    return values


def _resolve(query: Query, spelling: str) -> str:
    """Return the symbol or the integer input that `--along` names."""
    integers = [name for name, column in query.model.settable.items() if column.kind is INTEGER]
    names = {canonical_name(name): name for name in (*integers, *query.symbols)}
    name = spelling if spelling in query.symbols else names.get(canonical_name(spelling))
    if name is None and canonical_name(spelling) in query.model.settable:
        raise InputError(f"--along: {canonical_name(spelling)} is not an integer")
    if name is None:
        has_shapes = any(column.kind is SHAPE for column in query.model.inputs)
        hint = " A size in a shape needs a name, as in dst=[64,N]." if has_shapes else ""
        raise InputError(f"--along: {unknown('size', spelling, names.values())}{hint}")
    if name in query.given:
        raise InputError(f"{name!r} is given twice: as {name}={query.given[name]} and in --along")
    if unset := [symbol for symbol in query.symbols if symbol != name]:
        raise InputError(
            f"the shapes name the size {unset[0]}; give it a value, as in {unset[0]}=64"
        )
    return name


def _columns(query: Query, name: str, sizes: range) -> pl.DataFrame:
    size = pl.Series(name, np.arange(sizes.start, sizes.stop, dtype=np.int64))

    def column(value: Any) -> pl.Expr:
        if not isinstance(value, list):
            return pl.lit(value)
        extents = [pl.col(name) if each == name else pl.lit(each, pl.Int64) for each in value]
        return pl.concat_list(extents) if extents else pl.lit([], pl.List(pl.Int64))

    frame = size.to_frame().with_columns(**{key: column(each) for key, each in query.given.items()})
    return frame.drop(query.symbols)
