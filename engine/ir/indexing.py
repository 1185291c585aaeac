"""Operations in which the values of one operand choose the elements to read, write or count."""

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import ProgramFailure
from tilewright.ir.operation import (
    Operation,
    OpFunction,
    RunSettings,
    expand_together,
    operand_shapes,
)
from tilewright.ir.ops import Op, Value
from tilewright.numerics.intervals import Interval, point


class IndexFailure(ProgramFailure):
    """An element of the value `indices` is out of range."""

    def __init__(self, message: str, indices: Value) -> None:
        super().__init__(message)
        self.indices = indices


def _gather_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Pick elements of the first operand along `axis`, at the indices in the second.

    An index that is out of range is undefined on a device. Here it wraps around, or it fails if the
    attribute `failure_place` says where the op is.
    """
    shapes = operand_shapes(op)
    axis = op.attrs["axis"]

    def evaluate(*arrays: Array) -> Array:
        source, indices = expand_together(arrays, shapes)
        return np.take_along_axis(source, _in_range(op, indices), axis + 1)

    return evaluate


def _in_range(op: Op, indices: Array) -> Array:
    length = op.operands[0].type.shape[op.attrs["axis"]]
    indices = indices.astype(np.int64)
    if "failure_place" not in op.attrs:
        indices %= length
        return indices
    if indices.min() < 0 or indices.max() >= length:
        outside = indices[(indices < 0) | (indices >= length)][0]
        raise IndexFailure(
            f"{op.attrs['failure_place']}: {op.spelling}: the index {outside:,} is not from 0 to "
            f"{length - 1:,}",
            op.operands[1],
        )
    return indices


def _scatter_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the first operand with the third put at the second's indices along `axis`.

    Of several elements for one place, the last in row-major order wins.
    """
    shapes = operand_shapes(op)

    def evaluate(*arrays: Array) -> Array:
        target, indices, values = expand_together(arrays, shapes)
        result = target.copy()
        contiguous = np.ascontiguousarray(_in_range(op, indices))
        np.put_along_axis(result, contiguous, np.ascontiguousarray(values), op.attrs["axis"] + 1)
        return result

    return evaluate


def _scatter_enclosure(
    op: Op, settings: RunSettings, result: Array, target: Interval, indices: Interval, x: Interval
) -> Interval:
    """Scatter the intervals. An inexact index makes its whole line indeterminate."""
    scatter = _scatter_evaluator(op, settings)
    is_inexact = indices.inexact
    finite_indices = np.where(is_inexact, 0, indices.low)
    interval = Interval(
        scatter(target.low, finite_indices, x.low), scatter(target.high, finite_indices, x.high)
    )
    return interval.unbounded_where(is_inexact.any(op.attrs["axis"] + 1, keepdims=True))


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
    Operation(
        "gather",
        _gather_evaluator,
        shape=lambda shapes, attrs: shapes[1],
        enclosure=_gather_enclosure,
    ),
    Operation(
        "scatter",
        _scatter_evaluator,
        shape=lambda shapes, attrs: shapes[0],
        enclosure=_scatter_enclosure,
    ),
    Operation("histogram", _histogram_evaluator, enclosure=_histogram_enclosure),
]
