"""Reductions, scans and maps whose scalar region runs on all their elements at once."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.ir.operation import moved, values_of
from tilewright.ir.ops import Op
from tilewright.triton.frames import ValueFrame, combined, spelt

Body = Callable[[ValueFrame, Sequence[Any]], list[Any]]
"""Runs the op's region."""


def _on_elements(body: Body, frame: ValueFrame, arrays: Sequence[Any]) -> list[Any]:
    shape = values_of(arrays[0]).shape
    inner = frame.spread(math.prod(shape[1:]))
    results = body(inner, [moved(x, np.ravel) for x in arrays])
    return [moved(x, lambda a: np.broadcast_to(a, inner.count).reshape(shape)) for x in results]


def _along_last(op: Op, frame: ValueFrame, operands: Sequence[Any]) -> list[Any]:
    arrays = [
        spelt(x, value.type, frame.count) for x, value in zip(operands, op.operands, strict=True)
    ]
    return [moved(x, lambda a: np.moveaxis(a, op.attrs["axis"] + 1, -1)) for x in arrays]


def _cut(arrays: Sequence[Any], part: slice | int) -> list[Any]:
    return [moved(x, lambda array: array[..., part]) for x in arrays]


def _joined(*groups: Sequence[Any]) -> list[Any]:
    return [
        combined(parts, lambda arrays: np.concatenate(arrays, -1))
        for parts in zip(*groups, strict=True)
    ]


def fold(body: Body, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
    """As a tree over neighbours, which keeps left and right in their order."""
    arrays = _along_last(op, frame, operands)
    while (size := values_of(arrays[0]).shape[-1]) > 1:
        pairs = _on_elements(
            body, frame, _cut(arrays, slice(0, size - 1, 2)) + _cut(arrays, slice(1, size, 2))
        )
        arrays = _joined(pairs, _cut(arrays, slice(-1, None))) if size % 2 else pairs
    return _cut(arrays, 0)


def scan(body: Body, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
    """By doubling the reach of each element, so the region need not commute."""
    order = slice(None, None, -1 if op.attrs["reverse"] else 1)
    arrays, reach = _cut(_along_last(op, frame, operands), order), 1
    while reach < values_of(arrays[0]).shape[-1]:
        later = _on_elements(
            body, frame, _cut(arrays, slice(-reach)) + _cut(arrays, slice(reach, None))
        )
        arrays, reach = _joined(_cut(arrays, slice(reach)), later), 2 * reach
    return [
        moved(x, lambda a: np.moveaxis(a, -1, op.attrs["axis"] + 1)) for x in _cut(arrays, order)
    ]


def map_(body: Body, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
    """With a pack of 2 the region takes a0, a1, b0, b1, and groups its results likewise."""
    pack, shape = op.attrs["pack"], (frame.count, *op.type.shape)
    packs = [
        moved(spelt(x, op.type, frame.count), lambda a: a.reshape(frame.count, -1, pack))
        for x in operands
    ]
    results = _on_elements(body, frame, [_cut([x], i)[0] for x in packs for i in range(pack)])
    groups = (results[start : start + pack] for start in range(0, len(results), pack))
    return [combined(group, lambda arrays: np.stack(arrays, -1).reshape(shape)) for group in groups]
