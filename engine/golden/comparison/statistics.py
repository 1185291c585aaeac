"""The figures that describe the errors of one tensor."""

from typing import Any

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.report import (
    BadElement,
    CannMeasure,
    ErrorStatistics,
    JsonNumber,
)
from tilewright.golden.comparison.rules import ElementVerdicts
from tilewright.numerics.formats import Format

_MAX_WORST_ELEMENTS = 5
_PERCENTILES = (50, 90, 99, 100)

_CANN_MEAN_LIMITS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-13}
"""CANN's limits on the mean relative error, from hicann/cann-bench."""
_CANN_EPSILON = 1e-7
"""What CANN adds to the magnitude of a golden value before it divides by it."""


def error_statistics(expected: ExpectedTensor, dump: Array) -> ErrorStatistics:
    """Measure the errors of the elements that are finite in both the golden and the dump."""
    is_finite = np.isfinite(expected.values) & np.isfinite(dump)
    golden = expected.values[is_finite].astype(float)
    if not golden.size:
        return ErrorStatistics(percentiles={}, mean_signed_error=None, cann=None)

    element = expected.spec.format
    signed = dump[is_finite] - golden
    absolute = np.abs(signed)
    magnitude = np.abs(golden)
    is_nonzero = magnitude > 0
    errors_by_kind = {
        "absolute": absolute,
        "relative": absolute[is_nonzero] / magnitude[is_nonzero],
        "ulp": absolute / _ulp(golden, element),
    }
    percentiles = {
        kind: _percentiles(errors) for kind, errors in errors_by_kind.items() if errors.size
    }

    cann_errors = absolute / (magnitude + _CANN_EPSILON)
    cann = CannMeasure(
        mean=_json_number(cann_errors.mean()),
        largest=_json_number(cann_errors.max()),
        limit=_CANN_MEAN_LIMITS.get(element.name),
    )
    return ErrorStatistics(
        percentiles=percentiles, mean_signed_error=_json_number(signed.mean()), cann=cann
    )


def error_ratios(expected: ExpectedTensor, dump: Array, verdicts: ElementVerdicts) -> Array:
    """Return each error as a multiple of the error that is allowed on its side of the golden.

    The allowed error counts as at least half a ULP, so that exact elements can be ranked too. Where
    the ratio is not finite, it is Inf for a bad element and 0 for any other.
    """
    golden = expected.values.astype(float)
    allowed = np.where(dump > golden, verdicts.high - golden, golden - verdicts.low)
    half_ulp = _ulp(golden, expected.spec.format) / 2
    ratios = np.abs(dump - golden) / np.fmax(allowed, half_ulp)
    return np.where(np.isfinite(ratios), ratios, np.where(verdicts.bad, np.inf, 0))


def worst_elements(
    expected: ExpectedTensor, dump: Array, verdicts: ElementVerdicts
) -> list[BadElement]:
    """Return the bad elements that have the highest error ratios, the worst first."""
    positions = np.flatnonzero(verdicts.bad)

    def select_bad(array: Array) -> Array:
        return array.reshape(-1)[positions]

    ratios = error_ratios(
        ExpectedTensor(expected.spec, select_bad(expected.values)),
        select_bad(dump),
        ElementVerdicts(*map(select_bad, verdicts)),
    )
    return [
        BadElement(
            index=[int(index) for index in np.unravel_index(position, dump.shape)],
            dump=_json_number(dump.flat[position]),
            golden=_json_number(expected.values.flat[position]),
            low=_json_number(verdicts.low.flat[position]),
            high=_json_number(verdicts.high.flat[position]),
        )
        for position in positions[_indices_of_largest(ratios, _MAX_WORST_ELEMENTS)]
    ]


def count_proven(expected: ExpectedTensor, dump: Array, bad: Array) -> int:
    """Count the bad elements that are also outside the rigorous bound."""
    radius = 0 if expected.bounds is None else expected.bounds.rigorous_radius()[bad]
    error = np.abs(dump[bad].astype(float) - expected.values[bad])
    # A bad element can show no error, because float64 drops the low bits of a large integer.
    within_bound = (error > 0) & (error <= radius)
    return int(np.count_nonzero(~within_bound))


def _indices_of_largest(values: Array, count: int) -> Array:
    """Return the indices of the largest values in descending order, the earliest first in a tie."""
    candidates = np.arange(len(values))
    if len(values) > count:  # Partitioning first saves sorting a large array.
        candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    order = np.argsort(-values[candidates], kind="stable")
    return candidates[order[:count]]


def _ulp(values: Array, element: Format) -> Array:
    """Return the spacing of the format's values at each of these values."""
    if not element.is_float:
        return np.ones(values.shape)
    _, exponents = np.frexp(np.maximum(np.abs(values), element.least_normal))
    return np.ldexp(1.0, exponents - 1 - element.fraction_bits)  # type: ignore[no-any-return]


def _percentiles(errors: Array) -> dict[str, JsonNumber]:
    values = np.percentile(errors, _PERCENTILES, method="higher")
    pairs = zip(_PERCENTILES, values, strict=True)
    return {str(percentile): _json_number(value) for percentile, value in pairs}


def _json_number(value: Any) -> JsonNumber:
    number: float = value.item() if hasattr(value, "item") else value
    return number if np.isfinite(float(number)) else str(number)
