"""Operations in which the values of one operand choose the elements to read or to count."""

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import (
    Operation,
    OpFunction,
    RunSettings,
    expand_together,
    operand_shapes,
)
from tilewright.ir.ops import Op
from tilewright.numerics.intervals import Interval, point


def _gather_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Pick elements of the first operand along `axis`, at the indices in the second.

    An index that is out of range is undefined on a device. Here it wraps around.
    """
    shapes = operand_shapes(op)
    axis = op.attrs["axis"]

    def evaluate(*arrays: Array) -> Array:
        source, indices = expand_together(arrays, shapes)
        wrapped = indices.astype(np.int64) % shapes[0][axis]
        return np.take_along_axis(source, wrapped, axis + 1)

    return evaluate


def _gather_enclosure(
    op: Op, settings: RunSettings, result: Array, source: Interval, indices: Interval
) -> Interval:
    """Gather the source's intervals. An inexact index makes its element indeterminate."""
    gather = _gather_evaluator(op, settings)
    is_inexact = indices.inexact
    finite_indices = np.where(is_inexact, 0, indices.low)
    return source.map_ends(lambda end: gather(end, finite_indices)).unbounded_where(is_inexact)


def _histogram_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Count how often each integer occurs in the first operand. A second operand is a mask.

    A value that has no bin is undefined on a device. Here it is not counted.
    """
    shapes = operand_shapes(op)
    (bins,) = op.type.shape

    def evaluate(*arrays: Array) -> Array:
        values, *masks = (x.reshape(len(x), -1) for x in expand_together(arrays, shapes))
        is_counted = (values >= 0) & (values.astype(np.int64) < bins)
        if masks:
            is_counted = is_counted & masks[0]

        # Each program instance gets bins of its own, so that one call counts for all of them.
        first_bins = bins * np.arange(len(values))[:, None]
        counts = np.bincount((values + first_bins)[is_counted], minlength=len(values) * bins)
        return counts.reshape(-1, bins).astype(op.type.element.compute_dtype)

    return evaluate


def _histogram_enclosure(
    op: Op, settings: RunSettings, result: Array, values: Interval, mask: Interval | None = None
) -> Interval:
    """Make all the bins of a program instance indeterminate if any of its operands is inexact."""
    is_indeterminate = _any_inexact_per_instance(values)
    if mask is not None:
        is_indeterminate = is_indeterminate | _any_inexact_per_instance(mask)
    return point(result).unbounded_where(is_indeterminate)


def _any_inexact_per_instance(x: Interval) -> Array:
    return np.asarray(x.inexact.reshape(len(x.low), -1).any(axis=1, keepdims=True))


INDEXING_OPERATIONS = [
    Operation("gather", _gather_evaluator, enclosure=_gather_enclosure),
    Operation("histogram", _histogram_evaluator, enclosure=_histogram_enclosure),
]
