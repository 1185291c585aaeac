"""Flushing to zero (FTZ), which replaces a subnormal float32 with a zero of the same sign.

A PTX instruction with the modifier `.ftz` flushes its operands and its result. Triton links
libdevice with flushing on, so most instructions inside a float32 function of libdevice have it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.functions import ElementwiseFunction, monotone
from tilewright.ir.ops import Value
from tilewright.numerics import intervals
from tilewright.numerics.formats import FLOAT32
from tilewright.numerics.intervals import Interval
from tilewright.triton.emitter import Emitter


def _is_subnormal(x: Array) -> Array:
    return (np.abs(x) < FLOAT32.least_normal) & (x != 0)  # type: ignore[no-any-return]


def flushed(x: Array) -> Array:
    return np.where(np.abs(x) < FLOAT32.least_normal, x * 0, x)


_FLUSH = monotone("flush", flushed, ulps=None)


def emit_flush(emit: Emitter, x: Value) -> Value:
    """Flush a float32 value. A value of any other type is returned as it is."""
    return emit.function(_FLUSH, x) if x.type.element is FLOAT32 else x


def emit_flushed(emit: Emitter, compute: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """Emit `compute` with its float32 operands and its float32 result flushed."""
    return emit_flush(emit, compute(*(emit_flush(emit, x) for x in operands)))


def may_flush(
    function: ElementwiseFunction, is_subnormal_defined: bool = True
) -> ElementwiseFunction:
    """Return the function with a tolerance for flushing at any of the steps that compute it.

    Without `is_subnormal_defined`, the result for a subnormal operand is indeterminate.
    """

    def extra_error(exact: Interval, *operands: Interval) -> Interval:
        interval = function.extra_error(exact, *operands) if function.extra_error else exact
        has_subnormal = reduce(np.logical_or, [_is_subnormal(end) for x in operands for end in x])
        if has_subnormal.any():
            at_zero = function.exact_range(*(x.map_ends(flushed) for x in operands))
            interval = intervals.where(has_subnormal, intervals.hull(interval, at_zero), interval)
            if not is_subnormal_defined:
                interval = interval.unbounded_where(has_subnormal)
        # A result just above the subnormals may be the sum of terms that were flushed.
        is_tiny = np.minimum(np.abs(interval.low), np.abs(interval.high)) < 2 * FLOAT32.least_normal
        if not is_tiny.any():
            return interval
        with_zero = intervals.hull(interval, intervals.point(np.zeros(())))
        return intervals.where(is_tiny, with_zero, interval)

    return replace(function, extra_error=extra_error)
