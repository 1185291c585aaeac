"""What `explain` returns for one configuration."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tilewright.core.text_layout import cell, printable, table
from tilewright.core.validation_gate import Gate, is_time
from tilewright.cost.explain.query import Query
from tilewright.kernels.arithmetic import ABSENT
from tilewright.models.declaration import VALIDATED

JSON_VERSION = 1


class ExplanationSection(NamedTuple):
    """A model's own part of an explanation: data for programs, and the same for people."""

    key: str
    data: Any
    title: str
    text: str
    itemises: Collection[str] = ()
    """The outputs that the text shows, and that the closing list therefore leaves out."""


def heading(query: Query) -> str:
    return printable(f"{query.model.name} {query} on {query.chip.name}")


def preamble(query: Query) -> dict[str, Any]:
    """The keys that every JSON answer starts with."""
    return {
        "version": JSON_VERSION,
        "model": query.model.name,
        "model_version": query.model.version,
        "chip": query.chip.name,
        "values": "predicted",
        "validated": query.validated,
        "inputs": query.given,
    }


class Explanation:
    """One configuration, explained. Print it, or read `row` and `to_dict()`."""

    def __init__(
        self,
        query: Query,
        results: dict[str, Any],
        sections: Sequence[ExplanationSection],
        gate: Gate,
    ) -> None:
        self._query, self._sections, self._gate = query, sections, gate
        self.row: dict[str, Any] = query.given | results | {VALIDATED: query.validated}
        """The same columns as a sweep's row."""

    def _hardware(self) -> dict[str, Any]:
        names = [p.name for p in self._query.model.parameters if p.overridable]
        return {name: value for name in names if (value := self._query.value(name)) != ABSENT}

    def to_dict(self) -> dict[str, Any]:
        outputs = {output.name: self.row[output.name] for output in self._query.model.outputs}
        own = {section.key: section.data for section in self._sections}
        numbers = {"status": self.row["status"], "hardware": self._hardware(), "outputs": outputs}
        return preamble(self._query) | numbers | self._relative() | own

    def _relative(self) -> dict[str, Any]:
        gate, timed = self._gate, [o for o in self._query.model.outputs if is_time(o.unit)]
        ratios = {o.name: gate.ratio(self.row[o.name], o.unit) for o in timed}
        return {"relative": {"to": gate.baseline, **ratios}} if timed else {}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        model = self._query.model
        hardware = [(n, cell(v), model.arguments[n].unit) for n, v in self._hardware().items()]
        itemised = {name for section in self._sections for name in section.itemises}
        outputs = [
            (o.name, self._gate.cell(self.row[o.name], o.unit), self._gate.unit(o.unit), o.doc)
            for o in model.outputs
            if o.name not in itemised
        ]
        parts = [
            ("Hardware", table(hardware, indent="  ")),
            *((section.title, section.text) for section in self._sections),
            ("Result", table(outputs, indent="  ")),
        ]
        body = [f"{title}\n{text}" for title, text in parts if text]
        return "\n\n".join([heading(self._query), *body, self._gate.closing()])

    __repr__ = __str__
