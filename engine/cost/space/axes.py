"""The dimensions of a space. Each turns positions along it into one or more columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Kind, Text
from tilewright.core.literals import INT64_MAX, BadValue, parse_decimal
from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.arrays import Array, allocate, is_text, take, to_arrow
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.tables import Table, open_table
from tilewright.models.cases import read_columns

MAX_LISTED = 1_000_000
"""Of an axis whose values are held in memory: any but a range of integers with a step."""
MAX_PROBLEMS = 1_000_000


@dataclass(frozen=True)
class SteppedDimension:
    """Integers at a fixed step, of any number."""

    name: str
    first: int
    step: int
    size: int

    @property
    def names(self) -> list[str]:
        return [self.name]

    def column(self, name: str, positions: Array) -> pa.Array:
        values = allocate(len(positions), np.int64)
        offsets = positions if self.step == 1 else np.multiply(positions, self.step, out=values)
        return to_arrow(np.add(offsets, self.first, out=values))

    def has_blanks(self, name: str) -> bool:
        return False

    @property
    def description(self) -> Any:
        last = self.first + self.step * (self.size - 1)
        return {"from": self.first, "to": last, "step": self.step}


@dataclass(frozen=True)
class ListedDimension:
    """Listed values, or the rows of a table of problems."""

    columns: dict[str, pa.Array]
    size: int
    description: Any

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def column(self, name: str, positions: Array) -> pa.Array:
        return take(self.columns[name], to_arrow(positions))

    def has_blanks(self, name: str) -> bool:
        return bool(self.columns[name].null_count)


class Dimension(Protocol):
    @property
    def names(self) -> list[str]: ...

    @property
    def size(self) -> int: ...

    @property
    def description(self) -> Any: ...

    def column(self, name: str, positions: Array) -> pa.Array: ...

    def has_blanks(self, name: str) -> bool: ...


def read_axis(name: str, node: YamlNode, kind: Kind | None) -> Dimension:
    """`kind` is None for an axis that only expressions use: its values then decide."""
    if isinstance(node.value, dict):
        return _read_range(name, node, kind)
    items = node.items()
    if not items:
        raise node.error("an axis needs at least one value")
    is_flat = all(isinstance(item.value, str) and item.value.isdigit() for item in items)
    if kind is SHAPE and is_flat and isinstance(node.value, list) and len(items) > 1:
        raise node.error("ambiguous: write a list of shapes, such as [[4, 1], [8, 1]]")
    items = [_as_one_value(item) for item in items]
    for item in items[1:]:
        if len(item.text()) == 3 and item.text().isdigit() and item.text().startswith("0"):
            raise item.error(f"{quote(item.value)} is ambiguous: leave out thousands separators")
    kind = kind or _guess_kind([item.text() for item in items])
    values = [item.read(kind.parse) for item in items]
    described = [str(value) for value in values] if kind is REAL else values  # JSON has no NaN
    return ListedDimension({name: kind.from_values(values)}, len(values), described)


def _as_one_value(node: YamlNode) -> YamlNode:
    if not isinstance(node.value, list):
        return node
    text = f"[{', '.join(item.text() for item in node.value)}]"
    return YamlNode(text, node.file, node.line, node.field)


def _guess_kind(texts: list[str]) -> Kind:
    """The first kind that reads the first value. A slip in a later value is then an error."""
    for kinds in ((INTEGER, REAL), (REAL,), (SHAPE,), (BOOLEAN,)):
        if _reads(kinds[0], texts[0]) and (kinds[0] is not BOOLEAN or len(texts[0]) > 3):
            return next((k for k in kinds if all(_reads(k, text) for text in texts)), kinds[-1])
    return Text()


def _reads(kind: Kind, text: str) -> bool:
    try:
        kind.parse(text)
    except BadValue:
        return False
    return True


def _read_range(name: str, node: YamlNode, kind: Kind | None) -> Dimension:
    fields = node.fields(("from", "to", "step", "times"), required=("from", "to"))
    if "step" in fields and "times" in fields:
        raise node.error("give 'step' or 'times', not both")
    if kind not in (None, INTEGER, REAL):
        raise node.error(f"a range gives numbers, and {name!r} needs a list")
    kind = kind or _guess_kind([field.text() for field in fields.values()])
    numbers = {key: _number(field, kind is not REAL) for key, field in fields.items()}
    first, last, step = numbers["from"], numbers["to"], numbers.get("step", Decimal(1))
    if "times" in numbers:
        values = _geometric(node, first, last, numbers["times"])
    elif step == 0 or (last - first) / step < 0:
        raise node.error(f"no values from {first} to {last} in steps of {step}")
    elif kind is not REAL:
        if abs(last - first) >= INT64_MAX:
            raise node.error(f"the range spans more than the limit of {INT64_MAX - 1}")
        return SteppedDimension(name, int(first), int(step), int(last - first) // int(step) + 1)
    elif (last - first) / step >= MAX_LISTED:
        raise node.error(f"a range of floats has a limit of {MAX_LISTED:,} values")
    else:  # in decimal, so that steps of 0.1 land on the tenths and reach the end
        values = [first + step * i for i in range(int((last - first) // step) + 1)]
    column = kind.from_values(list(map(float if kind is REAL else int, values)))
    described = {key: f"{numbers[key].normalize():f}" for key in sorted(numbers)}
    return ListedDimension({name: column}, len(values), described)


def _number(node: YamlNode, whole: bool) -> Decimal:
    number = Decimal(node.read(INTEGER.parse)) if whole else node.read(parse_decimal)
    if not math.isfinite(number):
        raise node.error(f"must be finite, not {number}")
    return number


def _geometric(node: YamlNode, first: Decimal, last: Decimal, times: Decimal) -> list[Decimal]:
    if not (0 < first <= last and times > 1):
        raise node.error(f"needs 0 < from <= to and times > 1, not {first}, {last} and {times}")
    values = [first]
    while values[-1] * times <= last:
        if len(values) == MAX_LISTED:
            raise node.error(f"more than the limit of {MAX_LISTED:,} values")
        values.append(values[-1] * times)
    return values


def read_problems(
    path: Path, expected: list[str], kinds: Mapping[str, Kind], required: list[str]
) -> ListedDimension:
    """A table as one dimension. Columns in `kinds` are read as those, and the rest kept."""
    table = open_table(path, kinds, also_known=expected)
    if not 0 < table.rows <= MAX_PROBLEMS:
        raise InputError(f"{path}: {table.rows:,} rows; `problems` takes 1 to {MAX_PROBLEMS:,}")
    problems = list_problems(table, kinds, required)
    for name, column in problems.columns.items():
        if is_text(column.type):
            problems.columns[name] = column.cast(pa.string()).dictionary_encode()
    return problems


def list_problems(table: Table, kinds: Mapping[str, Kind], required: list[str]) -> ListedDimension:
    if table.rows > MAX_PROBLEMS:
        raise InputError(f"{table.label}: {table.rows:,} problems; the limit is {MAX_PROBLEMS:,}")
    columns = read_columns(next(table.batches(max(1, table.rows))), kinds, required)
    for name, column in columns.items():
        if column.type == pa.string_view():  # Arrow cannot pick rows from one
            columns[name] = column.cast(pa.large_string())
    return ListedDimension(columns, table.rows, {"sha256": table.digest()})
