"""Sorting along the last axis, in descending order. Equal values keep their order; NaN is last."""

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import Operation, OpFunction, RunSettings, expand
from tilewright.ir.ops import Op
from tilewright.numerics.formats import INT32
from tilewright.numerics.intervals import Interval, point


def _order(x: Array) -> Array:
    return np.argsort(-x if x.dtype.kind == "f" else ~x, kind="stable")


def _sort_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    def evaluate(x: Array) -> Array:
        x = expand(x, op.type.shape)
        return np.take_along_axis(x, _order(x), -1)

    return evaluate


def _argsort_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the position that each element of the sorted line had before."""
    return lambda x: _order(expand(x, op.type.shape)).astype(np.int32)


def _argsort_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    """Make a position indeterminate if its element may tie with another.

    With the attribute `is_stable`, a device too keeps the order of exact elements that are equal.
    """
    if op.attrs.get("is_stable"):
        return point(result).unbounded_where(x.inexact.any(-1, keepdims=True))
    low, high = (np.take_along_axis(expand(end, op.type.shape), result, -1) for end in x)
    lowest_before = np.minimum.accumulate(low, -1)[..., :-1]
    highest_after = np.fmax.accumulate(high[..., ::-1], -1)[..., -2::-1]
    may_tie = np.isnan(low)
    may_tie[..., 1:] |= lowest_before <= high[..., 1:]
    may_tie[..., :-1] |= highest_after >= low[..., :-1]
    return point(result).unbounded_where(may_tie)


SORTING_OPERATIONS = [
    # The k-th largest value rises with every element, so it is enough to sort both ends.
    Operation("sort", _sort_evaluator),
    Operation(
        "argsort",
        _argsort_evaluator,
        dtype=lambda elements, attrs: INT32,
        enclosure=_argsort_enclosure,
        rounds=lambda op: True,
    ),
]
