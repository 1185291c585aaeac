"""Defines what `explain` returns for one configuration, and lays it out as text or JSON."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from tilewright.core.text_layout import cell, printable
from tilewright.core.validation_gate import Gate, caveat, is_time
from tilewright.cost.explain.query import Query, Results
from tilewright.kernels.arithmetic import ABSENT
from tilewright.models.declaration import VALIDATED, Column, Model, Output
from tilewright.models.doc_table import INDENT, doc_table

JSON_VERSION = 1
SELF_REFERENCE = "this configuration"
"""What times are said to be relative to when there is no other configuration to compare with."""
_SIGNIFICANT_DIGITS = 6
_MAX_WITHOUT_EXPONENT = 1e15


class ExplanationSection(NamedTuple):
    """One part of an explanation, both as data for programs and as text for people."""

    key: str
    """The key under which `to_dict` gives `data`."""
    data: Any
    title: str
    text: str
    """The indented lines below the title. A section without text is not printed."""
    outputs: Collection[str] = ()
    """The outputs that the text shows, which the list of other outputs therefore leaves out."""


def heading(query: Query) -> str:
    """Return the line that names the model, the user's values and the chip."""
    return printable(f"{query.model.name} {query} on {query.chip.name}")


def json_header(query: Query) -> dict[str, Any]:
    """Return the keys with which every JSON answer starts."""
    return {
        "version": JSON_VERSION,
        "model": query.model.name,
        "model_version": query.model.version,
        "chip": query.chip.name,
        "values": "predicted",
        "validated": query.validated,
        "inputs": query.given,
    }


def main_time(model: Model) -> Output | None:
    """Return the objective if it is a time, and otherwise the first output that is one, if any."""
    outputs = (model.results[model.objective], *model.outputs)
    return next((output for output in outputs if is_time(output.unit)), None)


def value_text(value: Any) -> str:
    """Format a value for people: with thousands separators, and a float to six digits."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return cell(value)
    if isinstance(value, int):
        return f"{value:,}"
    if 10 ** (_SIGNIFICANT_DIGITS - 1) <= abs(value) < _MAX_WITHOUT_EXPONENT:
        return f"{value:,.0f}"
    return f"{value:,.{_SIGNIFICANT_DIGITS}g}"


def column_table(columns: Iterable[Column], values: Results) -> str:
    """Return a table of each column's name, value, unit and meaning.

    A share is given as a percentage if it is an output, and otherwise as the user would type it.
    """
    rows = []
    for column in columns:
        value = values[column.name]
        if isinstance(column, Output) and column.unit == "share" and isinstance(value, float):
            rows.append((column.name, f"{value:.1%}", "", column.doc))
        else:
            rows.append((column.name, value_text(value), column.unit, column.doc))
    return doc_table(rows, right=[1])


class Explanation:
    """The predicted cost of one configuration, and how the model arrived at it.

    Print it to read it, or use `row`, `to_dict` or `to_json` to get the numbers.

    Attributes:
        row: The same columns as the configuration's row in a sweep.
    """

    def __init__(
        self, query: Query, results: Results, sections: Sequence[ExplanationSection], gate: Gate
    ) -> None:
        self._query = query
        self._model = query.model
        self._sections = sections
        self._gate = gate
        self.row: dict[str, Any] = query.given | results | {VALIDATED: query.validated}

    def to_dict(self) -> dict[str, Any]:
        """Return the inputs, hardware and outputs, and the data of each of the model's sections."""
        data = json_header(self._query)
        data["status"] = self.row["status"]
        data["hardware"] = self._hardware()
        data["outputs"] = {output.name: self.row[output.name] for output in self._model.outputs}
        ratios = {
            output.name: self._gate.ratio(self.row[output.name], output.unit)
            for output in self._model.outputs
            if is_time(output.unit)
        }
        if ratios:
            data["relative"] = {"to": self._gate.baseline, **ratios}
        for section in self._sections:
            data[section.key] = section.data
        return data

    def to_json(self) -> str:
        """Return `to_dict()` as indented JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def _hardware(self) -> dict[str, Any]:
        """Return each parameter that the user could override, unless it has no value."""
        names = [parameter.name for parameter in self._model.parameters if parameter.overridable]
        values = {name: self._query.value(name) for name in names}
        return {name: value for name, value in values.items() if value != ABSENT}

    def _prediction_text(self) -> str:
        """Return the objective and, for an unvalidated model, how it compares with the baseline.

        The comparison is given because an unvalidated model is better at ratios than at times.
        """
        lines = [column_table([self._model.results[self._model.objective]], self.row)]
        time = main_time(self._model)
        has_reference = not self._gate.baseline.endswith(SELF_REFERENCE)
        if time and has_reference and not self._gate.validated:
            ratio = self._gate.cell(self.row[time.name], time.unit)
            lines.append(f"{INDENT}The model is not validated, so trust ratios more than times.")
            lines.append(f"{INDENT}The predicted {time.name} is {ratio} relative to:")
            lines.append(f"{INDENT}{INDENT}{printable(self._gate.baseline)}")
        return "\n".join(lines)

    def __str__(self) -> str:
        model = self._model
        printed = {model.objective}
        for section in self._sections:
            printed.update(section.outputs)
        other_outputs = [output for output in model.outputs if output.name not in printed]
        hardware = self._hardware()
        parameters = [model.arguments[name] for name in hardware]

        titled_texts = [
            ("Prediction", self._prediction_text()),
            *((section.title, section.text) for section in self._sections),
            ("Other outputs", column_table(other_outputs, self.row)),
            ("Hardware", column_table(parameters, hardware)),
        ]
        blocks = [f"{title}\n{text}" for title, text in titled_texts if text]
        closing = f"Costs are {caveat(self._gate.validated)}."
        return "\n\n".join([heading(self._query), *blocks, closing])

    __repr__ = __str__
