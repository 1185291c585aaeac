"""Reads one configuration of a model, and gives its values in the form that a formula takes.

A *symbol* is a name, such as M, that stands for a size in a shape.
"""

import keyword
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.core.dtypes import DTYPES, DType, parse_dtype
from tilewright.core.kinds import SHAPE, Kind
from tilewright.core.literals import BadValue, parse_integer, plain
from tilewright.core.text_layout import cell
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.binding import ModelBinding, code_of
from tilewright.models.declaration import Input, Model, arguments_of
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.validation import Validator

Results = dict[str, Any]
"""The status and the outputs of one configuration, by name."""

_SYMBOL = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
# An `x` may separate sizes, as in 4x8. It is a symbol only where it follows a bracket or a comma.
_START_OF_SYMBOL = re.compile(r"[A-Za-wyz]|[\[(,]\s*x")
_BRACKETED_SHAPE = re.compile(r"[\[(](.*?),?\s*[\])]")
_SEPARATOR_WITHOUT_BRACKETS = re.compile(r",|\s+x\s+|(?<=[A-Z0-9])x(?=[A-Z0-9])")


@dataclass(frozen=True)
class Query:
    """One configuration to cost: a model, a chip, and the values that the user set."""

    model: Model
    chip: Chip
    given: dict[str, Any]
    """The inputs and hardware overrides, already parsed. A size in a shape may be a symbol."""

    @property
    def dtype(self) -> DType:
        """The dtype for which parameters are looked up. It is arbitrary if the model has none."""
        name = self.model.dtype_input
        return parse_dtype(self.value(name)) if name else DTYPES[0]

    @property
    def symbols(self) -> list[str]:
        """The symbols in the shapes, in alphabetical order."""
        shapes = [value for value in self.given.values() if isinstance(value, list)]
        names = {extent for shape in shapes for extent in shape if isinstance(extent, str)}
        return sorted(names, key=lambda name: (name.lower(), name))

    @cached_property
    def calibration_gaps(self) -> list[str]:
        """A description of each value that the measurements behind the chip do not cover."""
        if not (self.chip.validated or self.model.name in self.chip.calibrations):
            return []
        kinds = {name: self.model.settable[name].kind for name in self.given}
        columns = {
            name: kind.from_values([self.given[name]])
            for name, kind in kinds.items()
            if kind is not SHAPE
        }
        validator = Validator(ModelBinding(Hardware(self.model, self.chip, Path())))
        return [gap.reason for gap in validator.gaps(Block(columns, 1))]

    @property
    def validated(self) -> bool:
        """Whether the chip has been checked against measurements of similar configurations."""
        return self.chip.validated and not self.calibration_gaps

    def value(self, name: str) -> Any:
        """Return an input or a parameter: the user's value, or else its default or the chip's."""
        if name in self.given:
            return self.given[name]
        column = self.model.arguments[name]
        return column.default if isinstance(column, Input) else column.value(self.chip, self.dtype)

    def number(self, name: str) -> Any:
        """Return an input, a parameter or the result of a stage, as a formula takes it."""
        if name in self.model.stages:
            return self.run(self.model.stages[name])
        return code_of(self.model.arguments[name].kind, self.value(name))

    def run(self, function: Callable[..., Any]) -> Any:
        """Call one of the model's formulas on this configuration, as plain Python."""
        return function(*map(self.number, arguments_of(function)))

    def substitute(self, sizes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the user's values with each symbol replaced by its entry in `sizes`."""
        values = dict(self.given)
        for name, value in self.given.items():
            if isinstance(value, list):
                values[name] = [sizes.get(extent, extent) for extent in value]
        return values

    def rule_error(self, status: str, detail: str = "") -> InputError:
        """Return the error for a configuration to which a sweep would give this status."""
        is_about_one_value = status in self.given and status not in self.model.overruns
        subject = f"{status}={cell(self.given[status])}" if is_about_one_value else str(self)
        rule = self.model.statuses[status]
        return InputError(f"{subject} breaks the rule {status!r}: {rule}{detail}")

    def __str__(self) -> str:
        return settings_text(self.given)


def settings_text(values: Mapping[str, Any]) -> str:
    """Return the values as the NAME=VALUE words that the command line takes."""
    return " ".join(f"{name}={cell(value)}" for name, value in values.items())


def read_query(
    model: Model, chip: str | os.PathLike[str] | None, settings: Mapping[str, Any]
) -> Query:
    """Parse a user's settings, check that no required input is missing, and load the chip."""
    values = parse_settings(model, settings)
    missing = [name for name in model.required if name not in values]
    if missing:
        message = f"{model.name} needs {', '.join(f'{name}=VALUE' for name in missing)}"
        if missing[-1] in model.tiling_fields:
            message += "; the `best` command can find a tiling"
        raise InputError(message)
    return Query(model, chip_for(model, chip), values)


def parse_settings(model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Parse values for a model's inputs and parameters, and return them in the declared order.

    A value may be text or a Python object. None counts as left out.
    """
    values = {}
    for spelling, value in settings.items():
        name = canonical_name(spelling)
        if name not in model.settable:
            raise InputError(unknown("input", spelling, model.settable))
        if name in values:
            raise InputError(f"{name!r} is given twice")
        if value is None:
            continue
        try:
            values[name] = _parse_value(model.settable[name].kind, value)
        except BadValue as error:
            raise InputError(f"{name}: {error}") from None
    return {name: values[name] for name in model.settable if name in values}


def _parse_value(kind: Kind, value: Any) -> Any:
    """Parse a value through its text, so that Python objects obey the same rules as words."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, list | tuple) else str(value)
    return _parse_shape(text) if kind is SHAPE else kind.parse(text)


def _parse_shape(text: str) -> list[Any]:
    """Parse a shape that may hold symbols, such as `[M, 1]`, `(M, 1)`, `Mx1` or `M`."""
    try:
        return SHAPE.parse(text)
    except BadValue:
        if not _START_OF_SYMBOL.search(text):
            raise
    text = plain(text)
    bracketed = _BRACKETED_SHAPE.fullmatch(text)
    parts = re.split("[,;]", bracketed[1]) if bracketed else _SEPARATOR_WITHOUT_BRACKETS.split(text)
    return [_parse_extent(part.strip().strip("'\""), text) for part in parts]


def _parse_extent(text: str, shape_text: str) -> int | str:
    if re.fullmatch(r"-?\d+", text):
        return parse_integer(text)
    if not _SYMBOL.fullmatch(text) or keyword.iskeyword(text):
        raise BadValue(
            f"{quote(text)} in {quote(shape_text)} is neither a whole number nor a name such as M"
        )
    return text
