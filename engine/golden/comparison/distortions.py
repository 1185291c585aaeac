"""Tests whether a bad region is its golden values, only scaled, shifted or out of place.

These causes need no knowledge of the program, so they apply to every front end.
"""

from collections.abc import Iterator

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.rules import ComparisonRule
from tilewright.golden.comparison.samples import SamplePart, as_matrix, select
from tilewright.numerics.intervals import ulp

_MIN_ELEMENTS_PER_FIT = 6
"""A factor is fitted to at least this many distinct values, or else any errors would fit."""
_MAX_TRIED_PLACES = 4
_MAX_SEARCHED_LENGTH = 1 << 20
"""Shifts are searched for only if no axis is longer than this, which bounds time and memory."""
_FITS = {None: "", 1: "row", 0: "column"}
"""The axis of the sample along which a value is constant, and what each value then belongs to."""


def find_distortion(
    expected: ExpectedTensor, dump: Array, part: SamplePart, rule: ComparisonRule
) -> str | None:
    """Return the simplest change to the golden with which a part of the dump passes, in words."""
    values = as_matrix(dump)[np.ix_(part.rows, part.columns)]
    if len(np.unique(values)) < _MIN_ELEMENTS_PER_FIT:
        return None
    for cause, elsewhere in _other_places(expected, values, part):
        if rule.accepts(elsewhere, values):
            return cause

    sample = select(expected, part.rows, part.columns)
    verdicts = rule.judge(sample, values)
    spacing = ulp(sample.values.astype(float), expected.spec.format)
    # The golden and the dump were each rounded once, so each is given half a ULP more.
    low = verdicts.low - spacing / 2
    high = verdicts.high + spacing / 2
    slack = ulp(values.astype(float), expected.spec.format) / 2
    return _fit_factor(low, high, values, slack) or _fit_offset(low, high, values, slack)


def _other_places(
    expected: ExpectedTensor, values: Array, part: SamplePart
) -> Iterator[tuple[str, ExpectedTensor]]:
    """Yield the places of the golden that the values may have been computed for."""
    golden = as_matrix(expected.values)
    rows, columns = part.region
    if len(rows) == len(columns) > 1:
        offset = rows.start - columns.start
        mirrored = select(expected, part.columns + offset, part.rows - offset)
        yield "a transposed tile", mirrored.map(np.transpose)

    height, width = golden.shape
    if max(golden.shape) > _MAX_SEARCHED_LENGTH:
        return
    for shift in _likely_shifts(golden, part.rows, part.columns, values):
        example = f"row {rows.start} holds row {(rows.start + shift) % height}"
        shifted = select(expected, (part.rows + shift) % height, part.columns)
        yield f"the values of other rows: {example}", shifted
    for shift in _likely_shifts(golden.T, part.columns, part.rows, values.T):
        example = f"column {columns.start} holds column {(columns.start + shift) % width}"
        shifted = select(expected, part.rows, (part.columns + shift) % width)
        yield f"the values of other columns: {example}", shifted


def _likely_shifts(golden: Array, rows: Array, columns: Array, values: Array) -> list[int]:
    """Return the shifts of the rows under which the golden comes closest to the values.

    A shift wraps round at the last row.
    """
    distances = np.zeros(len(golden))
    # The sample's diagonal, wrapped round, has elements of every row and every column.
    for turn in range(max(len(rows), len(columns))):
        i = turn % len(rows)
        j = turn % len(columns)
        distances += np.abs(np.roll(golden[:, columns[j]], -rows[i]) - float(values[i, j]))
    return [shift for shift in np.argsort(distances)[:_MAX_TRIED_PLACES].tolist() if shift]


def _fit_factor(low: Array, high: Array, values: Array, slack: Array) -> str | None:
    """Return the factors by which values between `low` and `high` give the dump, in words."""
    quotients = [end / bound for end in (values - slack, values + slack) for bound in (low, high)]
    may_be_zero = (low <= 0) & (high >= 0)  # Any factor fits a zero that stays zero.
    is_free = may_be_zero & (np.abs(values) <= 2**8 * (high - low))
    least = np.where(is_free, -np.inf, np.where(may_be_zero, np.inf, np.min(quotients, axis=0)))
    most = np.where(is_free, np.inf, np.where(may_be_zero, -np.inf, np.max(quotients, axis=0)))
    for axis, owner in _FITS.items():
        factors = _common_values(least, most, axis, neutral=1)
        if factors is not None and owner:
            return f"a wrong factor for each {owner}, as from wrong scales"
        if factors is not None:
            return f"a constant factor of {factors}"
    return None


def _fit_offset(low: Array, high: Array, values: Array, slack: Array) -> str | None:
    """Return the offsets by which values between `low` and `high` give the dump, in words."""
    for axis, owner in _FITS.items():
        offsets = _common_values(values - slack - high, values + slack - low, axis, neutral=0)
        if offsets is not None and owner:
            return f"a wrong offset for each {owner}, as from a wrong bias"
        if offsets is not None:
            return f"a constant offset of {offsets}"
    return None


def _common_values(least: Array, most: Array, axis: int | None, neutral: float) -> str | None:
    """Return the shortest number that all the intervals along an axis share, for the first line.

    The result is None unless each line has such a number, and `neutral` does not fit them all.
    """
    known = np.count_nonzero(np.isfinite(least), axis=axis)
    lower = np.ravel(least.max(axis=axis))
    upper = np.ravel(most.min(axis=axis))
    if np.median(known) < _MIN_ELEMENTS_PER_FIT or not (lower <= upper).all():
        return None
    if ((lower <= neutral) & (neutral <= upper)).all():
        return None
    middle = (lower[0] + upper[0]) / 2
    roundings = (float(f"{middle:.{digits}g}") for digits in range(1, 8))
    return f"{next((each for each in roundings if lower[0] <= each <= upper[0]), middle):g}"
