"""The unvalidated gate: how a predicted time may be shown to people.

Until a chip's file says that it has been checked against measurements, its times are shown only as
ratios to a named baseline. Counts, cycles, bytes and rankings are always shown. Everything printed
for people goes through here; datasets and frames keep the raw values beside a `validated` flag.
"""

import re
from dataclasses import dataclass
from typing import Any

from tilewright.core.text_layout import cell

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


def is_time(unit: str) -> bool:
    return unit in MICROSECONDS


def unit_of(name: str) -> str | None:
    """The unit of time that a column's name ends in, as `time_ms` and `Time (ms)` do."""
    found = re.search(r"[_ (\[]([mnuµμ]?s)[)\]]?$", name.lower())
    return re.sub("[µμ]", "u", found[1]) if found else None


def caveat(validated: bool) -> str:
    if validated:
        return "predicted by a validated model, not measured"
    return "predicted, not measured; the model is unvalidated against a device"


@dataclass(frozen=True)
class Gate:
    validated: bool
    baseline: str = ""
    """What a ratio of 1 stands for."""
    baseline_time: float | None = None
    baseline_unit: str = "us"

    def hides(self, unit: str) -> bool:
        return is_time(unit) and not self.validated

    def ratio(self, value: float | None, unit: str) -> float | None:
        if value is None or not self.baseline_time:
            return None
        return value / self.baseline_time * (MICROSECONDS[unit] / MICROSECONDS[self.baseline_unit])

    def unit(self, unit: str) -> str:
        return "relative" if self.hides(unit) else unit

    def heading(self, name: str, unit: str) -> str:
        return f"{name}(relative)" if self.hides(unit) else name

    def cell(self, value: Any, unit: str) -> str:
        if not self.hides(unit):
            return cell(value)
        ratio = self.ratio(value, unit)
        return "-" if ratio is None else f"{ratio:#.4g}x" if ratio < 1000 else f"{ratio:,.0f}x"

    def closing(self) -> str:
        """The sentence that goes with whatever was shown."""
        relative = f" Times are relative to {self.baseline}." * bool(self.baseline)
        return f"Costs are {caveat(self.validated)}.{'' if self.validated else relative}"
