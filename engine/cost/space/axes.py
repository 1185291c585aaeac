"""The dimensions of a space, and how each is read from a spec.

A *dimension* is one factor of the cross product: either an axis of the spec or its table of
problems. A *position* is an index along one dimension, from 0 to its size. An axis gives one column
for its positions, and a table of problems gives several.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Kind, Text
from tilewright.core.literals import INT64_MAX, BadValue, parse_decimal
from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.arrays import Array, allocate, take, to_arrow
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.tables import Table
from tilewright.models.cases import read_columns

MAX_LISTED_VALUES = 1_000_000
"""The limit for a range that is held in memory, which is any except integers at a fixed step."""
MAX_PROBLEMS = 1_000_000

_MIN_BOOLEAN_CHARACTERS = len("true")
"""Shorter spellings of a boolean, such as `no` and `on`, are more likely to be labels."""


class Dimension(Protocol):
    """One factor of a space's cross product."""

    @property
    def names(self) -> list[str]:
        """The names of the columns that the dimension gives."""

    @property
    def size(self) -> int:
        """The number of positions."""

    @property
    def description(self) -> Any:
        """A JSON value that identifies the dimension's values in a dataset's manifest."""

    def column(self, name: str, positions: Array) -> pa.Array:
        """Return the values of one column at these positions."""

    def has_blanks(self, name: str) -> bool:
        """Return whether the column holds any null."""


@dataclass(frozen=True)
class SteppedDimension:
    """A `Dimension` of integers at a fixed step. It stores no values, so its size has no limit."""

    name: str
    first: int
    step: int
    size: int

    @property
    def names(self) -> list[str]:
        return [self.name]

    @property
    def last(self) -> int:
        return self.first + self.step * (self.size - 1)

    @property
    def description(self) -> Any:
        return {"from": self.first, "to": self.last, "step": self.step}

    def column(self, name: str, positions: Array) -> pa.Array:
        values = allocate(len(positions), np.int64)
        offsets = positions if self.step == 1 else np.multiply(positions, self.step, out=values)
        return to_arrow(np.add(offsets, self.first, out=values))

    def has_blanks(self, name: str) -> bool:
        return False


@dataclass(frozen=True)
class ListedDimension:
    """A `Dimension` that is held in memory: a list of values, or a table of problems."""

    columns: dict[str, pa.Array]
    size: int
    description: Any

    @staticmethod
    def of_values(name: str, kind: Kind, values: list[Any]) -> "ListedDimension":
        """Return the dimension with one column of these parsed values."""
        # Floats are described as text, because JSON has no NaN or infinity.
        description = [str(value) for value in values] if kind is REAL else values
        return ListedDimension({name: kind.from_values(values)}, len(values), description)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def column(self, name: str, positions: Array) -> pa.Array:
        return take(self.columns[name], to_arrow(positions))

    def has_blanks(self, name: str) -> bool:
        return bool(self.columns[name].null_count)


def read_axis(name: str, node: YamlNode, kind: Kind | None) -> Dimension:
    """Read an axis that is written as a range, a list or a single value.

    `kind` is None for an axis that only expressions use. Its kind is then inferred from its values.
    """
    if isinstance(node.value, dict):
        return _read_range(name, node, kind)
    items = node.items()
    if not items:
        raise node.error("an axis needs at least one value")
    are_integers = all(isinstance(item.value, str) and item.value.isdigit() for item in items)
    if kind is SHAPE and are_integers and len(items) > 1:
        raise node.error(
            "a flat list is ambiguous here; write a list of shapes, such as [[4, 1], [8, 1]]"
        )

    items = [_as_scalar_node(item) for item in items]
    for item in items[1:]:
        if _looks_like_digit_group(item.text()):
            raise item.error(f"{quote(item.value)} is ambiguous: leave out thousands separators")
    if kind is None:
        kind = _infer_kind([item.text() for item in items])
        if kind in (INTEGER, REAL) and any(map(_is_quoted_label, items)):
            kind = Text()
    return ListedDimension.of_values(name, kind, [item.read(kind.parse) for item in items])


def _is_quoted_label(node: YamlNode) -> bool:
    """Return whether a value is in quotes and would change as a number, as `"3.10"` would."""
    text = node.text()
    kind = INTEGER if text.lstrip("-").isdigit() else REAL
    return node.is_quoted and _can_parse(kind, text) and str(kind.parse(text)) != text


def _as_scalar_node(node: YamlNode) -> YamlNode:
    """Turn a nested list, which can only be a shape, into one node that holds its text."""
    if not isinstance(node.value, list):
        return node
    extents = ", ".join(item.text() for item in node.value)
    return YamlNode(f"[{extents}]", node.file, node.line, node.field)


def _looks_like_digit_group(text: str) -> bool:
    """Return whether the text is like the `024` that YAML splits from `[1,024]`."""
    return len(text) == 3 and text.isdigit() and text.startswith("0")


def _infer_kind(texts: list[str]) -> Kind:
    """Infer a kind from the first value, so that a typo in a later value is reported as one."""
    first = texts[0]
    if all(_can_parse(INTEGER, text) for text in texts):
        return INTEGER
    if _can_parse(INTEGER, first) or _can_parse(REAL, first):
        return REAL
    if _can_parse(SHAPE, first):
        return SHAPE
    if _can_parse(BOOLEAN, first) and len(first) >= _MIN_BOOLEAN_CHARACTERS:
        return BOOLEAN
    return Text()


def _can_parse(kind: Kind, text: str) -> bool:
    try:
        kind.parse(text)
    except BadValue:
        return False
    return True


def _read_range(name: str, node: YamlNode, kind: Kind | None) -> Dimension:
    """Read `{from, to, step}` or `{from, to, times}`. Both ends are inclusive."""
    fields = node.fields(("from", "to", "step", "times"), required=("from", "to"))
    if "step" in fields and "times" in fields:
        raise node.error("a range takes 'step' or 'times', not both")
    if kind not in (None, INTEGER, REAL):
        raise node.error(f"{name!r} is not a number, so it needs a list of values and not a range")
    kind = kind or _infer_kind([field.text() for field in fields.values()])
    is_integer = kind is not REAL

    # The arithmetic is decimal, so that steps of 0.1 land on the tenths and reach the end.
    numbers = {key: _read_number(field, is_integer) for key, field in fields.items()}
    first = numbers["from"]
    last = numbers["to"]
    step = numbers.get("step", Decimal(1))
    if "times" in numbers:
        values = _geometric_series(node, first, last, numbers["times"])
    elif step == 0 or (last - first) / step < 0:
        raise node.error(f"there are no values from {first} to {last} in steps of {step}")
    elif is_integer:
        return _integer_range(name, node, int(first), int(last), int(step))
    else:
        values = _arithmetic_series(node, first, last, step)

    convert = int if is_integer else float
    column = kind.from_values([convert(value) for value in values])
    description = {key: f"{numbers[key].normalize():f}" for key in sorted(numbers)}
    return ListedDimension({name: column}, len(values), description)


def _read_number(node: YamlNode, is_integer: bool) -> Decimal:
    number = Decimal(node.read(INTEGER.parse)) if is_integer else node.read(parse_decimal)
    if not math.isfinite(number):
        raise node.error(f"the value must be finite, not {number}")
    return number


def _integer_range(name: str, node: YamlNode, first: int, last: int, step: int) -> SteppedDimension:
    span = abs(last - first)
    if span >= INT64_MAX:
        raise node.error(f"the range spans {span}, which is more than the limit of {INT64_MAX - 1}")
    return SteppedDimension(name=name, first=first, step=step, size=(last - first) // step + 1)


def _arithmetic_series(
    node: YamlNode, first: Decimal, last: Decimal, step: Decimal
) -> list[Decimal]:
    if (last - first) / step >= MAX_LISTED_VALUES:
        raise _too_many_values(node)
    count = int((last - first) // step) + 1
    return [first + step * i for i in range(count)]


def _geometric_series(
    node: YamlNode, first: Decimal, last: Decimal, times: Decimal
) -> list[Decimal]:
    if not (0 < first <= last and times > 1):
        raise node.error(
            "the range needs 0 < from <= to and times > 1, "
            f"but from is {first}, to is {last} and times is {times}"
        )
    values = [first]
    while values[-1] * times <= last:
        if len(values) == MAX_LISTED_VALUES:
            raise _too_many_values(node)
        values.append(values[-1] * times)
    return values


def _too_many_values(node: YamlNode) -> InputError:
    return node.error(
        f"the range has more than the limit of {MAX_LISTED_VALUES:,} values; take larger steps"
    )


def list_problems(table: Table, kinds: Mapping[str, Kind], required: list[str]) -> ListedDimension:
    """Load a table as one dimension. Columns in `kinds` are parsed, and the others are kept."""
    if table.rows > MAX_PROBLEMS:
        raise InputError(
            f"{table.label}: the table has {table.rows:,} problems; the limit is {MAX_PROBLEMS:,}"
        )
    all_rows = next(table.batches(max(1, table.rows)))
    columns = read_columns(all_rows, kinds, required)
    for name, column in columns.items():
        # Arrow's `take` does not support the view types in which polars keeps text and bytes.
        if column.type == pa.string_view():
            columns[name] = column.cast(pa.large_string())
        elif "_view" in str(column.type) and not pa.types.is_dictionary(column.type):
            columns[name] = pa.array(column.to_pylist())
    return ListedDimension(columns, table.rows, {"sha256": table.digest()})
