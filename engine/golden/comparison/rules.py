"""The rules that decide which elements of a dump pass."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote

_BLOCK_ELEMENTS = 1 << 16


class TensorBlock(NamedTuple):
    """Consecutive elements of a tensor, few enough for their temporary arrays to stay in cache."""

    positions: slice
    expected: ExpectedTensor
    dump: Array


def in_blocks(expected: ExpectedTensor, dump: Array) -> Iterator[TensorBlock]:
    """Yield the elements of a golden and of its dump in flat blocks."""
    flat_expected = expected.map(np.ravel)
    flat_dump = dump.ravel()
    for start in range(0, dump.size, _BLOCK_ELEMENTS):
        positions = slice(start, start + _BLOCK_ELEMENTS)
        yield TensorBlock(positions, flat_expected.map(itemgetter(positions)), flat_dump[positions])


class ElementVerdicts(NamedTuple):
    """The outcome of a rule for each element of a tensor."""

    bad: Array
    low: Array
    """The lowest value that passes."""
    high: Array
    """The highest value that passes."""


@dataclass(frozen=True)
class ComparisonRule:
    """How a dump is judged. The fields are the arguments of `compare` that have the same names.

    Without `exact`, `rtol` or `atol`, the rule uses the tolerance that the golden derived.
    """

    exact: bool = False
    rtol: float | None = None
    atol: float | None = None
    finite: bool = False

    def __post_init__(self) -> None:
        _check_tolerance("rtol", self.rtol)
        _check_tolerance("atol", self.atol)
        if self.exact and self.is_fixed:
            raise InputError("exact requires equality, so it cannot be combined with rtol or atol")

    @property
    def is_fixed(self) -> bool:
        """Whether the tolerance comes from `rtol` and `atol`."""
        return self.rtol is not None or self.atol is not None

    @property
    def is_derived(self) -> bool:
        """Whether the tolerance is the one that the golden derived."""
        return not (self.exact or self.is_fixed)

    def name(self, sum_rule: str) -> str:
        """Return the rule's short name. `sum_rule` is the golden's tolerance rule for sums."""
        if self.exact:
            name = "exact"
        elif self.is_fixed:
            name = f"rtol {self.rtol or 0:g} and atol {self.atol or 0:g}"
        else:
            name = sum_rule
        return f"{name}, finite only" if self.finite else name

    @property
    def requirement(self) -> str:
        """What the rule asks of an element, as the start of a sentence."""
        if self.exact:
            return "Each element must equal its golden value"
        if self.is_fixed:
            return "Each element must be within atol + rtol * |golden| of its golden value"
        return "Each element must be within the tolerance that the golden derived for it"

    def judge(self, expected: ExpectedTensor, dump: Array) -> ElementVerdicts:
        """Judge each element of a dump.

        A NaN must meet a NaN, and an Inf must meet the same Inf, unless the element's bounds reach
        it. -0 equals 0.
        """
        golden = expected.values
        element = expected.spec.format
        low, high = self._limits(expected)
        is_unbounded = (low == -np.inf) & (high == np.inf)
        within_limits = (low <= dump) & (dump <= high) & (low < high)
        passes = (dump == golden) | within_limits | is_unbounded

        if element.is_float:
            may_be_nan = np.isnan(golden)
            if not element.has_inf:  # A format that has no Inf overflows to NaN.
                may_be_nan |= np.isinf(low) | np.isinf(high)
            passes |= np.isnan(dump) & may_be_nan
            if self.finite:
                passes &= np.isfinite(dump)
        return ElementVerdicts(bad=~passes, low=low, high=high)

    def accepts(self, expected: ExpectedTensor, dump: Array) -> bool:
        """Return whether no element of the dump is bad."""
        blocks = in_blocks(expected, dump)
        return not any(self.judge(block.expected, block.dump).bad.any() for block in blocks)

    def _limits(self, expected: ExpectedTensor) -> tuple[Array, Array]:
        """Return the lowest and highest values that pass. `rtol` and `atol` only affect floats."""
        golden = expected.values
        if self.is_fixed and expected.spec.format.is_float:
            radius = (self.atol or 0) + (self.rtol or 0) * np.abs(golden, dtype=float)
            radius = np.where(np.isfinite(golden), radius, 0)
            return golden - radius, golden + radius
        if self.is_derived and expected.bounds is not None:
            return expected.bounds.low, expected.bounds.high
        return golden, golden


def _check_tolerance(name: str, value: float | None) -> None:
    if value is None:
        return
    if not (hasattr(value, "__float__") and 0 <= value < math.inf):
        raise InputError(f"{name} must be finite and at least 0, not {quote(value)}")
