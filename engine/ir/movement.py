"""Operations that make or rearrange elements, and change none."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.elementwise import ranked
from tilewright.ir.operation import (
    Attrs,
    Operation,
    Run,
    Settings,
    broadcast_shape,
    full,
    promoted,
    same_shape,
    together,
)
from tilewright.ir.ops import Op, Shape
from tilewright.numerics.intervals import Interval, hull, point


def _stated(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    return tuple(attrs["shape"])


def _constant(op: Op, settings: Settings) -> Run:
    """`values` is one for all, or every one."""
    values = np.asarray(op.attrs["values"], op.type.element.compute_dtype)
    values = values.reshape(1, *(op.type.shape if values.size > 1 else [1] * len(op.type.shape)))
    values.flags.writeable = False
    return lambda: values


def _is_rounded(op: Op) -> bool:
    number = op.attrs.get("number")
    return (
        number is not None
        and op.type.element.is_float
        and 0 < abs(float(op.attrs["values"]) - number) < math.inf
    )


def _constant_bound(op: Op, settings: Settings, result: Array) -> Interval:
    """A compiler may keep a scalar as it was written."""
    return hull(point(result), point(np.full(result.shape, op.attrs["number"], float)))


def _same(op: Op, settings: Settings) -> Run:
    return ranked(op, lambda x: x)


def _broadcast_to(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    shape = _stated(shapes, attrs)
    if broadcast_shape([shapes[0], shape], attrs) != shape:
        raise RuleViolation("shape", f"{list(shapes[0])} does not broadcast to {list(shape)}")
    return shape


def _reshaped(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    shape, sizes = _stated(shapes, attrs), (math.prod(shapes[0]), math.prod(attrs["shape"]))
    if sizes[0] != sizes[1]:
        message = f"{list(shapes[0])} has {sizes[0]:,} elements, and {list(shape)} has {sizes[1]:,}"
        raise RuleViolation("shape", message, "keep the number of elements")
    return shape


def _reshape(op: Op, settings: Settings) -> Run:
    before, after = op.operands[0].type.shape, op.type.shape
    kept = [axis for axis, extent in enumerate(before, start=1) if extent != 1]
    if [before[axis - 1] for axis in kept] != [extent for extent in after if extent != 1]:
        return lambda x: full(x, before).reshape(len(x), *after)
    order = iter(kept)  # only axes of 1 come or go, so short axes can stay short
    sources = [0, *(next(order) if extent != 1 else None for extent in after)]
    return lambda x: x.reshape([1 if axis is None else x.shape[axis] for axis in sources])


def _transposed(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    if sorted(attrs["order"]) != list(range(len(shapes[0]))):
        raise RuleViolation(
            "shape", f"{list(attrs['order'])} is no order of the axes of {list(shapes[0])}"
        )
    return tuple(shapes[0][axis] for axis in attrs["order"])


def _transpose(op: Op, settings: Settings) -> Run:
    order = (0, *(axis + 1 for axis in op.attrs["order"]))
    return lambda x: x.transpose(order)


def _joined(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    (a, b), axis = shapes, attrs["axis"]
    if len(a) != len(b) or a[:axis] + a[axis + 1 :] != b[:axis] + b[axis + 1 :]:
        raise RuleViolation("shape", f"{list(a)} and {list(b)} differ off the axis that is joined")
    return (*a[:axis], a[axis] + b[axis], *a[axis + 1 :])


def _concat(op: Op, settings: Settings) -> Run:
    shapes, axis = [operand.type.shape for operand in op.operands], op.attrs["axis"] + 1
    return lambda *arrays: np.concatenate(together(arrays, shapes), axis)


def check_window(whole: Shape, offset: Sequence[int], shape: Sequence[int]) -> None:
    if not len(whole) == len(offset) == len(shape):
        message = f"a window of {list(shape)} at {list(offset)} has another rank than {list(whole)}"
        raise RuleViolation("shape", message, "give an offset and an extent for each axis")
    for axis, (size, start, extent) in enumerate(zip(whole, offset, shape, strict=True)):
        if start < 0 or start + extent > size:
            where = f"{start} to {start + extent - 1} of {size} on axis {axis}"
            message = f"the window {list(shape)} at {list(offset)} leaves {list(whole)}: {where}"
            raise RuleViolation(
                "bounds", message, "shorten the loop or the window, or pad the whole"
            )


def _window_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    check_window(shapes[0], attrs["offset"], attrs["shape"])
    return _stated(shapes, attrs)


def _places(offset: Sequence[int], shape: Shape) -> tuple[slice, ...]:
    return (slice(None), *(slice(at, at + size) for at, size in zip(offset, shape, strict=True)))


def _window(op: Op, settings: Settings) -> Run:
    """A part is copied, since its source may later be written in place."""
    whole, places = op.operands[0].type.shape, _places(op.attrs["offset"], op.type.shape)
    return (lambda x: x) if whole == op.type.shape else lambda x: full(x, whole)[places].copy()


def _inserted(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    check_window(shapes[0], attrs["offset"], shapes[1])
    return shapes[0]


def _insert(op: Op, settings: Settings) -> Run:
    """`in_place` promises that nothing else holds the target."""
    places = _places(op.attrs["offset"], op.operands[1].type.shape)
    if op.operands[1].type.shape == op.type.shape:
        return lambda target, part: part

    def run(target: Array, part: Array) -> Array:
        result = target if op.attrs["in_place"] else full(target, op.type.shape).copy()
        result[places] = part
        return result

    return run


def _insert_bound(
    op: Op, settings: Settings, result: Array, target: Interval, part: Interval
) -> Interval:
    run, high = _insert(op, settings), target.high.copy() if target.is_point else target.high
    return Interval(run(target.low, part.low), run(high, part.high))


def operations() -> Iterator[Operation]:
    yield Operation(
        "constant", _constant, _stated, bound=_constant_bound, rounds=_is_rounded, cost="fill"
    )
    yield Operation("move", _same, same_shape, cost="free")
    yield Operation("broadcast", _same, _broadcast_to, cost="broadcast")
    yield Operation("reshape", _reshape, _reshaped, cost="free")
    yield Operation("transpose", _transpose, _transposed)
    yield Operation("concat", _concat, _joined, promoted)
    yield Operation("window", _window, _window_shape, cost="copy")
    yield Operation("insert", _insert, _inserted, bound=_insert_bound, cost="copy")
