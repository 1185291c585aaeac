"""The verdict on a dump, for programs and for people."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tilewright.core.text_layout import plural, printable, table

JSON_VERSION = 1
Report = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Comparison:
    """True if it passed. Print it, or read `to_dict()`."""

    rule: str
    outputs: dict[str, Report]
    departure: Report | None = None
    """The first intermediate value in the dump that is outside its tolerance."""

    def total(self, count: str) -> int:
        return sum(report[count] for report in self.outputs.values())

    @property
    def verdict(self) -> str:
        """`pass`, `mismatch`, or `undecided` if not one element could be judged."""
        if self.total("bad") or self.departure:
            return "mismatch"
        return "undecided" if 0 < self.total("elements") == self.total("undecided") else "pass"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def causes(self) -> list[str]:
        return list(dict.fromkeys(c for report in self.outputs.values() for c in report["causes"]))

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> Report:
        counts = {name: self.total(name) for name in ("elements", "bad", "undecided")}
        head = {"version": JSON_VERSION, "verdict": self.verdict, "passed": self.passed}
        rest = {"causes": self.causes, "departure": self.departure, "outputs": self.outputs}
        return head | {"rule": self.rule} | counts | rest

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        parts = [f"{self.verdict.upper()} by the rule {self.rule}"]
        if self.departure:
            step = self.departure
            parts.append(printable(f"The first operation that departs is {step['operation']}."))
            parts.append("\n".join(_lines(step["name"], step)))
        parts += ["\n".join(_lines(name, report)) for name, report in self.outputs.items()]
        return "\n\n".join(parts)

    __repr__ = __str__


def _figure(value: Any, digits: int = 3) -> str:
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _lines(name: str, report: Report) -> Iterator[str]:
    bad, elements = report["bad"], report["elements"]
    state = f"{bad:,} of {plural(elements, 'element')} bad" if bad else "no element is bad"
    yield f"{name} ({report['dtype']} {report['shape']}): {state}"
    facts = [("pattern", report["pattern"])] * bool(bad)
    facts += [("likely cause", cause) for cause in report["causes"]]
    if report["proven"] is not None and bad:
        facts.append(("proven", f"{report['proven']:,} are outside the rigorous bound too"))
    if report["undecided"]:
        facts.append(
            ("undecided", f"{report['undecided']:,} are unbounded, so they were not judged")
        )
    for kind, label in (("nan", "NaN"), ("inf", "Inf")):
        if report[kind] or report[f"golden_{kind}"]:
            facts.append(
                (label, f"{report[kind]:,} in the dump, {report[f'golden_{kind}']:,} in the golden")
            )
    if cann := report["cann"]:
        limit = cann["limit"]
        limits = f" (its limits are {limit:.3g} and {10 * limit:.3g})" if limit else ""
        facts.append(("mean signed error", _figure(report["mean_signed_error"])))
        facts.append(
            (
                "CANN's measure",
                f"mean {_figure(cann['mean'])}, largest {_figure(cann['largest'])}{limits}",
            )
        )
    yield from filter(None, [table(facts, indent="  ")])
    if report["worst"]:
        keys = ("index", "dump", "golden", "low", "high")
        rows = [[_figure(place[key], 9) for key in keys] for place in report["worst"]]
        yield table([("worst", *keys[1:]), *rows], range(1, 5), "  ")
    if report["percentiles"]:
        rows = [
            [kind, *map(_figure, found.values())] for kind, found in report["percentiles"].items()
        ]
        yield table([("error", "median", "90%", "99%", "largest"), *rows], range(1, 5), "  ")
