"""Correctly rounded float arithmetic on arrays, by way of the compiled arithmetic kernel."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.ops import Shape
from tilewright.kernels.numerics import arithmetic as kernels
from tilewright.kernels.numerics import codes
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.runtime.native import Native

_apply_broadcast = Native(kernels.apply_broadcast)
_round_in_place = Native(codes.round_in_place)

_UFUNCS = {
    kernels.ADD: np.add,
    kernels.SUB: np.subtract,
    kernels.MUL: np.multiply,
    kernels.DIV: np.divide,
}
"""With nothing to round or to broadcast, these are as fast as the kernel and cheaper to call."""
_KERNEL_AXES = 3


def apply_arithmetic(opcode: int, result: Format, a: Array, b: Array) -> Array:
    """Apply an opcode to two arrays that broadcast. Both are in the result's compute dtype."""
    if result.bits > 16 and opcode in _UFUNCS and (a.shape == b.shape or b.size == 1):
        return _UFUNCS[opcode](a, b)
    shape, plan = _plan_broadcast(a.shape, b.shape)
    if plan is None:
        expanded = (np.broadcast_to(a, shape), np.broadcast_to(b, shape))
        return apply_arithmetic(opcode, result, *expanded)
    out = np.empty(shape, a.dtype)
    _apply_broadcast(a.ravel(), b.ravel(), out.ravel(), plan, _rounding_constants(result), opcode)
    return out


def round_to_nearest(values: Array, result: Format) -> Array:
    """Round values from the result's compute dtype to its format. This may overwrite them."""
    if result.bits < 32:
        values = np.ascontiguousarray(values)
        _round_in_place(values.reshape(-1), _rounding_constants(result))
    return values


@cache
def _rounding_constants(result: Format) -> Array:
    """Return the kernel's `EncodingConstants`. Zeros tell it that there is nothing to round."""
    if result.bits < 32:
        return codec.encoding_constants(result)
    return np.zeros(len(codes.EncodingConstants._fields), np.uint32)


@lru_cache(maxsize=4096)
def _plan_broadcast(a: Shape, b: Shape) -> tuple[Shape, Array | None]:
    """Return the result's shape, and the kernel's `BroadcastPlan` as an array.

    Neighbouring axes that broadcast in the same way are merged. The plan is None if more axes
    remain than the kernel has loops.
    """
    shape = np.broadcast_shapes(a, b)
    a = (1,) * (len(shape) - len(a)) + a
    b = (1,) * (len(shape) - len(b)) + b

    extents: list[int] = []
    a_varies: list[bool] = []
    b_varies: list[bool] = []
    for extent, a_extent, b_extent in zip(shape, a, b, strict=True):
        if extent == 1:
            continue
        if extents and a_varies[-1] == (a_extent != 1) and b_varies[-1] == (b_extent != 1):
            extents[-1] *= extent
        else:
            extents.append(extent)
            a_varies.append(a_extent != 1)
            b_varies.append(b_extent != 1)

    unused = _KERNEL_AXES - len(extents)
    if unused < 0:
        return shape, None
    extents = [1] * unused + extents
    a_strides = _strides(extents, [True] * unused + a_varies)
    b_strides = _strides(extents, [True] * unused + b_varies)
    return shape, np.array(kernels.BroadcastPlan(*extents, *a_strides, *b_strides))


def _strides(extents: Sequence[int], varies: Sequence[bool]) -> list[int]:
    """Return a contiguous operand's strides in elements, with 0 where it does not vary."""
    strides = [0] * len(extents)
    stride = 1
    for axis in reversed(range(len(extents))):
        if varies[axis]:
            strides[axis] = stride
            stride *= extents[axis]
    return strides
