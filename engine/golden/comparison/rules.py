"""Which elements pass."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilewright.cases.expected import Expected
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote


class Judged(NamedTuple):
    bad: Array
    undecided: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Rule:
    """With none of `exact`, `rtol` and `atol`, the golden's own tolerance judges."""

    exact: bool = False
    rtol: float | None = None
    atol: float | None = None
    finite: bool = False

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not (hasattr(value, "__float__") and 0 <= value < math.inf):
                raise InputError(f"{name} must be finite and at least 0, not {quote(value)}")
        if self.exact and self.is_fixed:
            raise InputError("exact goes with neither rtol nor atol")

    @property
    def is_fixed(self) -> bool:
        return self.rtol is not None or self.atol is not None

    @property
    def is_derived(self) -> bool:
        return not (self.exact or self.is_fixed)

    def text(self, derived: str) -> str:
        fixed = f"rtol {self.rtol or 0:g} and atol {self.atol or 0:g}"
        rule = "exact" if self.exact else fixed if self.is_fixed else derived
        return rule + ", finite only" * self.finite

    def _limits(self, expected: Expected) -> tuple[Array, Array]:
        golden = expected.values
        if self.is_fixed and expected.spec.format.is_float:
            radius = (self.atol or 0) + (self.rtol or 0) * np.abs(golden, dtype=float)
            radius = np.where(np.isfinite(golden), radius, 0)
            return golden - radius, golden + radius
        return expected.bounds[:2] if self.is_derived and expected.bounds else (golden, golden)

    def judge(self, expected: Expected, dump: Array) -> Judged:
        """NaN must meet NaN and Inf the same Inf, unless the interval reaches it. -0 equals 0."""
        golden, element = expected.values, expected.spec.format
        low, high = self._limits(expected)
        undecided = (low == -np.inf) & (high == np.inf)
        passes = (dump == golden) | ((low <= dump) & (dump <= high) & (low < high)) | undecided
        if element.is_float:
            may_be_nan = np.isnan(golden)
            if not element.has_inf:  # an overflow is then NaN
                may_be_nan |= np.isinf(low) | np.isinf(high)
            passes |= np.isnan(dump) & may_be_nan
            if self.finite:
                passes &= np.isfinite(dump)
        return Judged(~passes, undecided, low, high)
