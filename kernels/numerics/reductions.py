"""Sums, maxima and minima of float32 values along one axis."""

import numpy as np

from tilewright.kernels.jit import formula, reordering, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import EXPONENT32, MAGNITUDE32

_TOP, _BOTTOM = 2**31 - 1, -(2**31)


@reordering
def total(values: In) -> float:
    result = -0.0
    for i in range(len(values)):
        result += np.float64(values[i])
    return result


@formula
def sum_along(values: In, sums: Out, count: int, inner: int) -> None:
    """In float64. `values` is shaped (any, count, inner)."""
    for i in range(len(sums) // inner):
        if inner == 1:
            sums[i] = total(window(values, i * count, (i + 1) * count))
            continue
        out = window(sums, i * inner, (i + 1) * inner)
        out[:] = -0.0
        for row in range(i * count, (i + 1) * count):
            terms = window(values, row * inner, (row + 1) * inner)
            for j in range(inner):
                out[j] += terms[j]


@formula
def ordered(bits: int) -> int:
    """An int32 that sorts as the float does, with -0 below +0. It is its own inverse."""
    return np.int32(bits ^ (np.int32(bits >> 31) & MAGNITUDE32))  # type: ignore[return-value]


@formula
def key(bits: int, flip: int, nan: int) -> int:
    is_nan = np.int32(bits & MAGNITUDE32) > EXPONENT32
    return np.int32(nan) if is_nan else np.int32(ordered(bits) ^ np.int32(flip))  # type: ignore[return-value]


@formula
def extreme_along(
    bits: In, out: Out, count: int, inner: int, is_least: bool, keeps_nan: bool
) -> None:
    """Both arrays are float32 seen as int32. Either end of the keys decodes to a NaN."""
    flip, nan = -1 if is_least else 0, _TOP if keeps_nan else _BOTTOM
    out[:] = _BOTTOM
    for i in range(len(out) // inner):
        if inner == 1:
            row, best = window(bits, i * count, (i + 1) * count), np.int32(_BOTTOM)
            for j in range(count):
                best = max(best, np.int32(key(row[j], flip, nan)))
            out[i] = best
            continue
        bests = window(out, i * inner, (i + 1) * inner)
        for start in range(i * count, (i + 1) * count):
            row = window(bits, start * inner, (start + 1) * inner)
            for j in range(inner):
                bests[j] = max(bests[j], key(row[j], flip, nan))
    for i in range(len(out)):
        out[i] = ordered(np.int32(out[i] ^ flip))  # type: ignore[arg-type]
