"""The validation gate, which decides how a predicted time may be shown to people.

A chip is validated once its file says that it has been checked against measurements. Until then,
tables and charts show its times as ratios to a named baseline, so that nobody mistakes them for
real timings. Only `explain` and `network`, whose answer is a time, print it, and they call it a
prediction. Counts, cycles, bytes and rankings are always shown as they are. Datasets and frames
keep the raw values, beside a `validated` flag.
"""

import re
from dataclasses import dataclass
from typing import Any

from tilewright.core.text_layout import cell, plural

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
"""The number of microseconds in each unit of time."""


def is_time(unit: str) -> bool:
    return unit in MICROSECONDS


def unit_of(name: str) -> str | None:
    """Return the unit of time that ends a column's name, such as `time_ms` or `Time (ms)`."""
    ascii_name = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]", "u", name.lower())
    match = re.search(r"[_ (\[]([mnu]?s)[)\]]?$", ascii_name)
    return match[1] if match else None


def caveat(validated: bool) -> str:
    """Return the phrase that says how far predicted costs can be trusted."""
    if validated:
        return "predicted by a validated model, not measured"
    return "predicted, not measured; the model is unvalidated against a device"


def mixed_caveat(validated: int, total: int, noun: str) -> str:
    """Return the `caveat` of several costs, of which only some may be validated."""
    if 0 < validated < total:
        return f"predicted, not measured, and validated for {validated:,} of {plural(total, noun)}"
    return caveat(validated > 0)


@dataclass(frozen=True)
class Gate:
    """A formatter of results that shows the times of an unvalidated chip as ratios."""

    validated: bool
    baseline: str = ""
    """A description of what a ratio of 1 stands for."""
    baseline_time: float | None = None
    """The predicted time of the baseline, in `baseline_unit`."""
    baseline_unit: str = "us"

    def hides(self, unit: str) -> bool:
        """Return whether values in this unit are shown as ratios."""
        return is_time(unit) and not self.validated

    def ratio(self, time: float | None, unit: str) -> float | None:
        """Return a time as a multiple of the baseline's, or None if either one is missing."""
        if time is None or not self.baseline_time:
            return None
        return time / self.baseline_time * (MICROSECONDS[unit] / MICROSECONDS[self.baseline_unit])

    def unit(self, unit: str) -> str:
        """Return the unit to print beside a value."""
        return "relative" if self.hides(unit) else unit

    def heading(self, name: str, unit: str) -> str:
        """Return the heading to print above a column."""
        return f"{name}(relative)" if self.hides(unit) else name

    def cell(self, value: Any, unit: str) -> str:
        """Format a value for a table, as a ratio such as `1.250x` if it must be one."""
        if not self.hides(unit):
            return cell(value)
        ratio = self.ratio(value, unit)
        if ratio is None:
            return cell(None)
        return f"{ratio:#.4g}x" if ratio < 1000 else f"{ratio:,.0f}x"

    def closing(self) -> str:
        """Return the note that ends a report: costs are predictions, and what any baseline is."""
        note = f"Costs are {caveat(self.validated)}."
        if self.baseline and not self.validated:
            note += f" Times are relative to {self.baseline}."
        return note
