"""Runs an op with one of the errors that a device may make, for an ensemble of runs.

An interval forgets that the errors of two values have a common cause, so it can grow exponentially
in a recurrence that really damps them. A run with actual errors does not forget.
"""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, OpFunction, RunSettings
from tilewright.ir.ops import Op
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import FLOAT32, TFLOAT32, Format
from tilewright.numerics.intervals import Interval, point

_CORRECTLY_ROUNDED = ("add", "sub", "mul", "fma", "cast")
"""No device errs in these ops if the format holds the true result, which centres the interval."""


def with_sampled_error(op: Op, run_with_tolerance: OpFunction, settings: RunSettings) -> OpFunction:
    """Wrap a function that derives an op's interval, so that it gives one end of it instead.

    A result whose interval is infinite, or that comes from an operand with an interval, keeps it.
    """
    element = op.type.element
    errs_upward = settings.errs_upward
    assert errs_upward
    if not element.is_float:
        return run_with_tolerance

    def pick_end(values: Array, interval: Interval, target: Format) -> Array:
        end = np.where(errs_upward(values), interval.high, interval.low)
        is_exact = ((interval.low + interval.high) / 2 == values) & (op.name in _CORRECTLY_ROUNDED)
        return codec.rounded(np.where(np.isfinite(end) & ~is_exact, end, values), target)

    def round_either_way(x: Array, nearest: Array, target: Format) -> Array:
        # A device's operand differs a little from this one, and so may round the other way.
        return pick_end(nearest, intervals.widen_by_ulps(point(x.astype(float)), target), target)

    def run_sampled(*operands: Any) -> Any:
        if any(type(x) is BoundedValue for x in operands):
            return run_with_tolerance(*operands)
        if op.attrs.get("precision") == "tf32" and op.operands[0].type.element is FLOAT32:
            factors = (
                round_either_way(x, codec.rounded(x, TFLOAT32), TFLOAT32) for x in operands[:2]
            )
            operands = (*factors, *operands[2:])

        result = run_with_tolerance(*operands)
        if type(result) is BoundedValue:
            is_open = result.interval.inexact & np.isinf(result.interval.max_magnitude)
            return result if is_open.any() else pick_end(*result, element)
        if op.name == "cast" and op.operands[0].type.element.fraction_bits > element.fraction_bits:
            is_in_range = np.abs(result) < element.largest
            return np.where(is_in_range, round_either_way(operands[0], result, element), result)
        return result

    return run_sampled
