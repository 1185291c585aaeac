"""One configuration, as the values that a formula takes."""

import keyword
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.core.dtypes import DTYPES, DType, parse_dtype
from tilewright.core.kinds import SHAPE
from tilewright.core.literals import BadValue, parse_integer, plain
from tilewright.core.text_layout import cell
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.binding import code_of
from tilewright.models.declaration import Input, Model, arguments_of
from tilewright.models.hardware import chip_for

_SYMBOL = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


@dataclass(frozen=True)
class Query:
    model: Model
    chip: Chip
    given: dict[str, Any]
    """In their canonical forms. An extent of a shape may be a symbol's name."""

    @property
    def dtype(self) -> DType:
        name = self.model.dtype_input
        return parse_dtype(self.value(name)) if name else DTYPES[0]

    @property
    def symbols(self) -> list[str]:
        """In alphabetical order."""
        shapes = (value for value in self.given.values() if isinstance(value, list))
        names = {extent for shape in shapes for extent in shape if isinstance(extent, str)}
        return sorted(names, key=lambda name: (name.lower(), name))

    @property
    def uncovered(self) -> list[str]:
        """In words: what lies outside the chip's calibration."""
        if not (coverage := self.chip.calibrations.get(self.model.name)):
            return []
        return [
            coverage.words(name, value)
            for name, value in self.given.items()
            if (name in coverage.ranges and coverage.is_far(name, value))
            or value not in coverage.labels.get(name, [value])
        ]

    @property
    def validated(self) -> bool:
        return self.chip.validated and not self.uncovered

    def value(self, name: str) -> Any:
        column = self.model.arguments[name]
        if name in self.given:
            return self.given[name]
        return column.default if isinstance(column, Input) else column.value(self.chip, self.dtype)

    def number(self, name: str) -> Any:
        """An argument or a stage, as a formula takes it."""
        if name in self.model.stages:
            return self.run(self.model.stages[name])
        return code_of(self.model.arguments[name].kind, self.value(name))

    def run(self, function: Callable[..., Any]) -> Any:
        """Call one of the model's formulas as plain Python."""
        return function(*map(self.number, arguments_of(function)))

    def with_sizes(self, sizes: Mapping[str, Any]) -> dict[str, Any]:
        """What was given, with something in place of each symbol."""
        return {
            name: [sizes.get(e, e) for e in value] if isinstance(value, list) else value
            for name, value in self.given.items()
        }

    def refusal(self, status: str, detail: str = "") -> InputError:
        """The error for a configuration that a sweep would give this status."""
        is_field = status in self.given and status not in self.model.overruns
        subject = f"{status}={cell(self.given[status])}" if is_field else str(self)
        return InputError(
            f"{subject} breaks the rule {status!r}: {self.model.statuses[status]}{detail}"
        )

    def __str__(self) -> str:
        return " ".join(f"{name}={cell(value)}" for name, value in self.given.items())


def read_query(
    model: Model, chip: str | os.PathLike[str] | None, typed: Mapping[str, Any]
) -> Query:
    given = {}
    for key, value in typed.items():
        name = canonical_name(key)
        if name not in model.settable:
            raise InputError(unknown("input", key, model.settable))
        if name in given:
            raise InputError(f"{name!r} is given twice")
        if value is not None:
            kind, text = model.settable[name].kind, _as_text(value)
            try:
                given[name] = _shape(text) if kind is SHAPE else kind.parse(text)
            except BadValue as error:
                raise InputError(f"{name}: {error}") from None
    if missing := [name for name in model.required if name not in given]:
        hint = "; `best` finds a tiling" * (missing[-1] in model.tiling_fields)
        raise InputError(f"{model.name} needs {', '.join(f'{n}=...' for n in missing)}{hint}")
    ordered = {name: given[name] for name in model.settable if name in given}
    return Query(model, chip_for(model, chip), ordered)


def _as_text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    return f"[{', '.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)


def _shape(text: str) -> list[Any]:
    """`[M, 1]`, `(M, 1)` or `M`. Without brackets, `x` parts the extents: `Mx1`."""
    try:
        return SHAPE.parse(text)
    except BadValue:
        if not re.search(r"[A-Za-wyz]|[\[(,]\s*x", text):
            raise
    text = plain(text)
    if bracketed := re.fullmatch(r"[\[(](.*?),?\s*[\])]", text):
        parts = re.split(r"[,;]", bracketed[1])
    else:
        parts = re.split(r",|\s+x\s+|(?<=[A-Z0-9])x(?=[A-Z0-9])", text)
    return [_extent(part.strip().strip("'\""), text) for part in parts]


def _extent(part: str, text: str) -> int | str:
    if re.fullmatch(r"-?\d+", part):
        return parse_integer(part)
    if not _SYMBOL.fullmatch(part) or keyword.iskeyword(part):
        raise BadValue(
            f"{quote(part)} in {quote(text)} is neither a whole number nor a name such as M"
        )
    return part
