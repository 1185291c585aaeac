"""Running reductions, scans and maps that have a region of their own.

The region is written for scalars. It runs on many elements at once, each as an invocation of its
own. In this module a list of `tensors` holds one run-time value for each operand or result.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.ir.operation import rearrange, values_of
from tilewright.ir.ops import Op
from tilewright.triton.frames import RegionRunner, ValueFrame, assemble, materialize


def run_fold(region: RegionRunner, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
    """Reduce as a tree over neighbours, which keeps left and right in their order."""
    tensors = _with_axis_last(op, frame, operands)
    length = op.operands[0].type.shape[op.attrs["axis"]]
    while length > 1:
        lefts = _index(tensors, slice(0, length - 1, 2))
        rights = _index(tensors, slice(1, length, 2))
        combined = _run_elementwise(region, frame, lefts + rights)
        if length % 2:
            combined = _concatenate(combined, _index(tensors, slice(-1, None)))
        tensors = combined
        length -= length // 2
    return _index(tensors, 0)


def run_scan(region: RegionRunner, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
    """Scan by doubling the distance between combined elements. The region need not commute."""
    axis = op.attrs["axis"]
    direction = slice(None, None, -1 if op.attrs["reverse"] else 1)
    tensors = _index(_with_axis_last(op, frame, operands), direction)
    distance = 1
    while distance < op.type.shape[axis]:
        lefts = _index(tensors, slice(-distance))
        rights = _index(tensors, slice(distance, None))
        combined = _run_elementwise(region, frame, lefts + rights)
        tensors = _concatenate(_index(tensors, slice(distance)), combined)
        distance *= 2
    return [
        rearrange(x, lambda a: np.moveaxis(a, -1, axis + 1)) for x in _index(tensors, direction)
    ]


def run_map(region: RegionRunner, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
    """Apply the region to packs. With a pack of 2 it takes a0, a1, b0, b1, and returns likewise."""
    pack = op.attrs["pack"]
    arguments = []
    for x in operands:
        tensor = materialize(x, op.type, frame.count)
        packs = rearrange(tensor, lambda array: array.reshape(frame.count, -1, pack))
        for i in range(pack):
            arguments += _index([packs], i)

    results = _run_elementwise(region, frame, arguments)
    shape = (frame.count, *op.type.shape)
    return [
        assemble(results[start : start + pack], lambda arrays: np.stack(arrays, -1).reshape(shape))
        for start in range(0, len(results), pack)
    ]


def _run_elementwise(region: RegionRunner, frame: ValueFrame, tensors: Sequence[Any]) -> list[Any]:
    """Run the region once for each element of tensors that share one full shape."""
    shape = values_of(tensors[0]).shape
    elements = frame.repeat(math.prod(shape[1:]))
    results = region(elements, [rearrange(x, np.ravel) for x in tensors])
    return [
        rearrange(x, lambda a: np.broadcast_to(a, elements.count).reshape(shape)) for x in results
    ]


def _with_axis_last(op: Op, frame: ValueFrame, operands: Sequence[Any]) -> list[Any]:
    """Return the operands at their full shape, with the op's axis moved to the end."""
    tensors = [materialize(x, op.operands[0].type, frame.count) for x in operands]
    return [
        rearrange(x, lambda array: np.moveaxis(array, op.attrs["axis"] + 1, -1)) for x in tensors
    ]


def _index(tensors: Sequence[Any], index: slice | int) -> list[Any]:
    """Index the last axis of each tensor."""
    return [rearrange(x, lambda array: array[..., index]) for x in tensors]


def _concatenate(firsts: Sequence[Any], seconds: Sequence[Any]) -> list[Any]:
    """Join each pair of tensors along the last axis."""
    return [
        assemble(pair, lambda arrays: np.concatenate(arrays, -1))
        for pair in zip(firsts, seconds, strict=True)
    ]
