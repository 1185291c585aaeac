"""`Comparison`, the result of comparing a dump with a golden."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from tilewright.cases.expected import MAX_UNDECIDED_SHARE
from tilewright.core.text_layout import printable
from tilewright.golden.comparison.report import DepartureReport, TensorReport, format_report

JSON_VERSION = 1
_VERDICT_MEANINGS = {
    "pass": "the dump matches the golden",
    "mismatch": "the dump does not match the golden",
    "undecided": "most of an output could not be judged, because its tolerance exceeds its values",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """The verdict on a dump, with a report on each output.

    A comparison is true if the dump passed. Print it, or read its fields or `to_dict()`.
    """

    rule: str
    """The short name of the rule that judged the dump, such as "drift" or "exact"."""
    requirement: str
    """What that rule asks of an element, in words."""
    outputs: dict[str, TensorReport]
    departure: DepartureReport | None = None
    """The report on the first intermediate value in the dump that is outside its tolerance."""
    estimated: tuple[str, ...] = ()
    """The outputs whose tolerance is an estimate from an ensemble of runs, and not a bound."""

    def total(
        self, count: Literal["elements", "bad", "undecided", "undefined", "nan", "inf"]
    ) -> int:
        """Return one of the reports' counts, summed over the outputs."""
        return sum(report[count] for report in self.outputs.values())

    @property
    def verdict(self) -> str:
        """The outcome: "pass", "mismatch", or "undecided" if most of some output is undecided."""
        if self.total("bad") or self.departure:
            return "mismatch"
        for report in self.outputs.values():
            if report["undecided"] > MAX_UNDECIDED_SHARE * (
                report["elements"] - report["undefined"]
            ):
                return "undecided"
        if 0 < self.total("elements") == self.total("undefined"):
            return "undecided"
        return "pass"

    @property
    def passed(self) -> bool:
        """Whether the verdict is "pass"."""
        return self.verdict == "pass"

    @property
    def causes(self) -> list[str]:
        """The likely causes of a mismatch in any output, in words and without repeats."""
        causes = (cause for report in self.outputs.values() for cause in report["causes"])
        return list(dict.fromkeys(causes))

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict, the total counts and every report as plain data."""
        return {
            "version": JSON_VERSION,
            "verdict": self.verdict,
            "passed": self.passed,
            "rule": self.rule,
            "elements": self.total("elements"),
            "bad": self.total("bad"),
            "undecided": self.total("undecided"),
            "estimated": list(self.estimated),
            "causes": self.causes,
            "departure": self.departure,
            "outputs": self.outputs,
        }

    def to_json(self) -> str:
        """Return `to_dict()` as JSON text."""
        return json.dumps(self.to_dict(), indent=2)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        headline = f"{self.verdict.upper()}: {_VERDICT_MEANINGS[self.verdict]}."
        paragraphs = [f"{headline}\n{self.requirement} (rule: {self.rule})."]
        if self.estimated:
            names = ", ".join(self.estimated)
            paragraphs.append(f"The tolerance of {names} is an estimate, and not a bound.")
        if self.departure:
            operation = printable(str(self.departure["operation"]))
            paragraphs.append(
                "An intermediate value is outside its tolerance. "
                f"The first operation that departs is {operation}."
            )
            paragraphs.append(format_report(self.departure["name"], self.departure))
        paragraphs += [format_report(name, report) for name, report in self.outputs.items()]
        return "\n\n".join(paragraphs)

    __repr__ = __str__
