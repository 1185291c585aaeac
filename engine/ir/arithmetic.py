"""Calling the arithmetic kernel on arrays that broadcast."""

import math
from functools import cache, lru_cache

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import arithmetic, codes
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.runtime.native import Native

Shape = tuple[int, ...]
_arithmetic, _to_nearest = Native(arithmetic.arithmetic), Native(codes.to_nearest)
_UFUNCS = {
    arithmetic.ADD: np.add,
    arithmetic.SUB: np.subtract,
    arithmetic.MUL: np.multiply,
    arithmetic.DIV: np.divide,
}
"""With nothing to round or to broadcast, these are as fast as the kernel and cheaper to call."""


@cache
def _coder(result: Format) -> Array:
    return (
        codec.coder(result) if result.bits < 32 else np.zeros(len(codes.Coder._fields), np.uint32)
    )


@lru_cache(maxsize=4096)
def _plan(a: Shape, b: Shape) -> tuple[Shape, Array | None]:
    """Neighbouring axes that broadcast alike are merged. There is no plan if over three remain."""
    shape = np.broadcast_shapes(a, b)
    padded = [(1,) * (len(shape) - len(s)) + s for s in (a, b)]
    extents: list[int] = []
    varies: list[tuple[bool, bool]] = []
    for extent, of_a, of_b in zip(shape, *padded, strict=True):
        if extent != 1 and varies[-1:] == [(of_a != 1, of_b != 1)]:
            extents[-1] *= extent
        elif extent != 1:
            extents.append(extent)
            varies.append((of_a != 1, of_b != 1))
    if len(extents) > 3:
        return shape, None
    extents, varies = [1, 1, 1, *extents][-3:], [*[(True, True)] * 3, *varies][-3:]
    strides = [
        varies[axis][side] * math.prod(extents[i] for i in range(axis + 1, 3) if varies[i][side])
        for side in (0, 1)
        for axis in range(3)
    ]
    return shape, np.array([*extents, *strides])


def combine(op: int, result: Format, a: Array, b: Array) -> Array:
    """Both operands are in the result's carrier type."""
    if result.bits > 16 and op in _UFUNCS and (a.shape == b.shape or b.size == 1):
        return _UFUNCS[op](a, b)
    shape, plan = _plan(a.shape, b.shape)
    if plan is None:
        return combine(op, result, np.broadcast_to(a, shape), np.broadcast_to(b, shape))
    out = np.empty(shape, a.dtype)
    _arithmetic(a.ravel(), b.ravel(), out.ravel(), plan, _coder(result), op)
    return out


def to_nearest(values: Array, result: Format) -> Array:
    """Round a new float32 array to float16 or bfloat16, in place."""
    if result.bits < 32:
        values = np.ascontiguousarray(values)
        _to_nearest(values.reshape(-1), _coder(result))
    return values
