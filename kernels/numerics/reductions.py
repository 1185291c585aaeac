"""Sums, maxima and minima along one axis of an array.

The input is flat, and stands for the shape (outer, count, inner). The middle axis is reduced.
"""

import numpy as np

from tilewright.kernels.jit import formula, reordering, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import EXPONENT32, MAGNITUDE32

_MAX_KEY = 2**31 - 1
_MIN_KEY = -(2**31)


@reordering
def sum_of(values: In) -> float:
    total = -0.0  # Starting from +0 would turn a sum of negative zeros into +0.
    for i in range(len(values)):
        total += np.float64(values[i])
    return total


@formula
def sum_along(values: In, sums: Out, count: int, inner: int) -> None:
    """Add up the middle axis in float64."""
    for i in range(len(sums) // inner):
        if inner == 1:
            sums[i] = sum_of(window(values, i * count, (i + 1) * count))
            continue
        totals = window(sums, i * inner, (i + 1) * inner)
        totals[:] = -0.0
        for row in range(i * count, (i + 1) * count):
            terms = window(values, row * inner, (row + 1) * inner)
            for j in range(inner):
                totals[j] += terms[j]


@formula
def total_order(bits: int) -> int:
    """Map the bits of a float32 to an int32 that sorts as the float does, with -0 below +0.

    The mapping is its own inverse.
    """
    return np.int32(bits ^ (np.int32(bits >> 31) & MAGNITUDE32))  # type: ignore[return-value]


@formula
def sort_key(bits: int, flip: int, nan_key: int) -> int:
    """Return the key of a float32. If `flip` has all its bits set, the order is reversed."""
    if np.int32(bits & MAGNITUDE32) > EXPONENT32:
        return np.int32(nan_key)  # type: ignore[return-value]
    return np.int32(total_order(bits) ^ np.int32(flip))  # type: ignore[return-value]


@formula
def extreme_along(
    bits: In, out: Out, count: int, inner: int, is_minimum: bool, propagates_nan: bool
) -> None:
    """Take the maximum or the minimum of the middle axis. Both arrays are float32 viewed as int32.

    Either is found as a maximum of integer keys, which vectorises. A NaN gets the highest key if
    it propagates, and the lowest if it is ignored. Both of those keys map back to a NaN.
    """
    flip = -1 if is_minimum else 0
    nan_key = _MAX_KEY if propagates_nan else _MIN_KEY
    out[:] = _MIN_KEY
    for i in range(len(out) // inner):
        if inner == 1:
            line = window(bits, i * count, (i + 1) * count)
            best = np.int32(_MIN_KEY)
            for j in range(count):
                best = max(best, np.int32(sort_key(line[j], flip, nan_key)))
            out[i] = best
            continue
        best_keys = window(out, i * inner, (i + 1) * inner)
        for row in range(i * count, (i + 1) * count):
            line = window(bits, row * inner, (row + 1) * inner)
            for j in range(inner):
                best_keys[j] = max(best_keys[j], sort_key(line[j], flip, nan_key))

    for i in range(len(out)):
        out[i] = total_order(np.int32(out[i] ^ flip))  # type: ignore[arg-type]
