"""Operations in which data picks the elements."""

from collections.abc import Iterator

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import Operation, Run, Settings, together
from tilewright.ir.ops import Op
from tilewright.numerics.intervals import Interval, point


def _gather(op: Op, settings: Settings) -> Run:
    """An index that is out of range is undefined, and wraps here."""
    shapes, axis = [operand.type.shape for operand in op.operands], op.attrs["axis"]

    def run(*arrays: Array) -> Array:
        source, indices = together(arrays, shapes)
        return np.take_along_axis(source, indices.astype(np.int64) % shapes[0][axis], axis + 1)

    return run


def _gather_bound(
    op: Op, settings: Settings, result: Array, source: Interval, indices: Interval
) -> Interval:
    run, is_open = _gather(op, settings), indices.low < indices.high
    return source.moved(lambda end: run(end, np.where(is_open, 0, indices.low))).lost(is_open)


def _histogram(op: Op, settings: Settings) -> Run:
    """A value that is out of range is undefined, and is dropped here."""
    shapes, (bins,) = [operand.type.shape for operand in op.operands], op.type.shape

    def run(*arrays: Array) -> Array:
        values, *mask = (x.reshape(len(x), -1) for x in together(arrays, shapes))
        counted = (values >= 0) & (values.astype(np.int64) < bins) & (mask[0] if mask else True)
        places = (values + bins * np.arange(len(values))[:, None])[counted]
        counts = np.bincount(places, minlength=len(values) * bins)
        return counts.reshape(-1, bins).astype(op.type.element.compute_dtype)

    return run


def _histogram_bound(op: Op, settings: Settings, result: Array, *operands: Interval) -> Interval:
    doubts = [(x.low < x.high).reshape(len(x.low), -1).any(axis=1, keepdims=True) for x in operands]
    return point(result).lost(doubts[0] | doubts[-1])


def operations() -> Iterator[Operation]:
    yield Operation("gather", _gather, bound=_gather_bound)
    yield Operation("histogram", _histogram, bound=_histogram_bound)
