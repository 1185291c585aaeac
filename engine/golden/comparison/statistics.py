"""The figures that describe the errors of one tensor."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.report import (
    BadElement,
    CannMeasure,
    ErrorStatistics,
    JsonNumber,
)
from tilewright.golden.comparison.rules import ComparisonRule, ElementVerdicts, in_blocks
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import ulp

_MAX_WORST_ELEMENTS = 5
_PERCENTILES = (50, 90, 99)
_MAX_FLOAT64_ERRORS = 1 << 20
"""More errors of a 32-bit or narrower tensor than this are ranked as float32, to save memory."""

_CANN_MEAN_LIMITS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-13}
"""CANN's limits on the mean relative error, from hicann/cann-bench."""
_CANN_EPSILON = 1e-7
"""What CANN adds to the magnitude of a golden value before it divides by it."""


class _BlockErrors(NamedTuple):
    """The errors of the elements of a block that are finite in both the golden and the dump."""

    golden: Array
    signed: Array

    def of_kind(self, kind: str, element: Format) -> Array:
        absolute: Array = np.abs(self.signed)
        if kind == "relative":
            absolute = (absolute / np.abs(self.golden))[self.golden != 0]
        return absolute / ulp(self.golden, element) if kind == "ulp" else absolute


def _block_errors(expected: ExpectedTensor, dump: Array) -> Iterator[_BlockErrors]:
    for block in in_blocks(expected, dump):
        is_finite = np.isfinite(block.expected.values) & np.isfinite(block.dump)
        golden = block.expected.values[is_finite].astype(float)
        if golden.size:
            yield _BlockErrors(golden, signed=block.dump[is_finite] - golden)


def error_statistics(expected: ExpectedTensor, dump: Array) -> ErrorStatistics:
    """Measure the errors of the elements that are finite in both the golden and the dump."""
    count = 0
    signed_total = cann_total = cann_largest = 0.0
    for errors in _block_errors(expected, dump):
        cann_errors = np.abs(errors.signed) / (np.abs(errors.golden) + _CANN_EPSILON)
        count += errors.golden.size
        signed_total += errors.signed.sum()
        cann_total += cann_errors.sum()
        cann_largest = max(cann_largest, cann_errors.max())
    if not count:
        return ErrorStatistics(percentiles={}, mean_signed_error=None, cann=None)

    percentiles = {
        kind: _percentiles(expected, dump, kind) for kind in ("absolute", "relative", "ulp")
    }
    cann = CannMeasure(
        mean=_json_number(cann_total / count),
        largest=_json_number(cann_largest),
        limit=_CANN_MEAN_LIMITS.get(expected.spec.format.name),
    )
    return ErrorStatistics(
        percentiles={kind: values for kind, values in percentiles.items() if values},
        mean_signed_error=_json_number(signed_total / count),
        cann=cann,
    )


def _percentiles(expected: ExpectedTensor, dump: Array, kind: str) -> dict[str, JsonNumber]:
    """Return the percentiles of one kind of error, or none if no element has such an error."""
    is_narrow = dump.size > _MAX_FLOAT64_ERRORS and dump.itemsize <= 4
    errors = np.empty(dump.size, np.float32 if is_narrow else np.float64)
    count = 0
    largest = 0.0
    for block in _block_errors(expected, dump):
        block_errors = block.of_kind(kind, expected.spec.format)
        errors[count : count + block_errors.size] = block_errors
        count += block_errors.size
        largest = max(largest, block_errors.max(initial=0))
    if not count:
        return {}
    errors = errors[:count]
    errors.sort()
    ranked = {str(each): errors[math.ceil((count - 1) * each / 100)] for each in _PERCENTILES}
    return {name: _json_number(value) for name, value in (ranked | {"100": largest}).items()}


def error_ratios(expected: ExpectedTensor, dump: Array, verdicts: ElementVerdicts) -> Array:
    """Return each error as a multiple of the error that is allowed on its side of the golden.

    The allowed error counts as at least half a ULP, so that exact elements can be ranked too. Where
    the ratio is not finite, it is Inf for a bad element and 0 for any other.
    """
    golden = expected.values.astype(float)
    allowed = np.where(dump > golden, verdicts.high - golden, golden - verdicts.low)
    half_ulp = ulp(golden, expected.spec.format) / 2
    ratios = np.abs(dump - golden) / np.fmax(allowed, half_ulp)
    return np.where(np.isfinite(ratios), ratios, np.where(verdicts.bad, np.inf, 0))


def worst_elements(expected: ExpectedTensor, dump: Array, rule: ComparisonRule) -> list[BadElement]:
    """Return the bad elements that have the highest error ratios, the worst first."""
    candidates = []
    for block in in_blocks(expected, dump):
        verdicts = rule.judge(block.expected, block.dump)
        bad = np.flatnonzero(verdicts.bad)
        if not bad.size:
            continue
        ratios = error_ratios(block.expected, block.dump, verdicts)
        for position in bad[_indices_of_largest(ratios[bad], _MAX_WORST_ELEMENTS)]:
            index = np.unravel_index(block.positions.start + position, dump.shape)
            element = BadElement(
                index=list(map(int, index)),
                dump=_json_number(block.dump[position]),
                golden=_json_number(block.expected.values[position]),
                low=_json_number(verdicts.low[position]),
                high=_json_number(verdicts.high[position]),
            )
            candidates.append((ratios[position], element))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [element for _, element in candidates[:_MAX_WORST_ELEMENTS]]


def count_proven(expected: ExpectedTensor, dump: Array, bad: Array) -> int:
    """Count the bad elements that are also outside the rigorous bound."""
    radii = None if expected.bounds is None else expected.bounds.rigorous_radius().ravel()
    count = 0
    for block in in_blocks(expected, dump):
        error = np.abs(block.dump.astype(float) - block.expected.values)
        radius = 0 if radii is None else radii[block.positions]
        # A bad element can show no error, because float64 drops the low bits of a large integer.
        within_bound = (error > 0) & (error <= radius)
        count += int(np.count_nonzero(bad.ravel()[block.positions] & ~within_bound))
    return count


def _indices_of_largest(values: Array, count: int) -> Array:
    """Return the indices of the largest values in descending order, the earliest first in a tie."""
    candidates = np.arange(len(values))
    if len(values) > count:  # Partitioning first saves sorting a large array.
        candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    order = np.argsort(-values[candidates], kind="stable")
    return candidates[order[:count]]


def _json_number(value: Any) -> JsonNumber:
    number: float = value.item() if hasattr(value, "item") else value
    return number if np.isfinite(float(number)) else str(number)
