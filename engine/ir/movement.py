"""Constants, and the operations that rearrange elements in a way that is fixed in the program.

A *window* is a rectangular part of a value, which has an offset and an extent on each axis.
"""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import (
    Attrs,
    Operation,
    OpFunction,
    RunSettings,
    broadcast_shape,
    expand,
    expand_together,
    operand_shapes,
    widest_format,
    with_aligned_ranks,
)
from tilewright.ir.ops import Op, Shape
from tilewright.numerics.intervals import Interval, hull, point


def _stated_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    return tuple(attrs["shape"])


def _constant_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the attribute `values`, which holds either every element or one value for them all."""
    values = np.asarray(op.attrs["values"], op.type.element.compute_dtype)
    shape = op.type.shape if values.size > 1 else (1,) * len(op.type.shape)
    values = values.reshape(1, *shape)
    values.flags.writeable = False
    return lambda: values


def _is_rounded_constant(op: Op) -> bool:
    """Return whether rounding changed `number`, the constant as it was written in the source."""
    number = op.attrs.get("number")
    if number is None or not op.type.element.is_float:
        return False
    return bool(0 < abs(float(op.attrs["values"]) - number) < math.inf)


def _constant_enclosure(op: Op, settings: RunSettings, result: Array) -> Interval:
    """Enclose the rounded constant and the one in the source, since a compiler may use either."""
    as_written = np.full(result.shape, op.attrs["number"], np.float64)
    return hull(point(result), point(as_written))


def _undefined_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give zeros, which stand for whatever a device's memory happens to hold."""
    zeros = np.zeros((1,) * (len(op.type.shape) + 1), op.type.element.compute_dtype)
    zeros.flags.writeable = False
    return lambda: zeros


def _element_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the element at the attribute `index` as a scalar."""
    index = op.attrs["index"]

    def evaluate(x: Array) -> Array:
        position = [i if extent > 1 else 0 for i, extent in zip(index, x.shape[1:], strict=True)]
        return x[:, *position].copy()

    return evaluate


def _identity_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the operand. This also broadcasts, since an axis of length 1 stands for any length."""
    return with_aligned_ranks(op, lambda x: x)


def _broadcast_to_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    shape = _stated_shape(shapes, attrs)
    if broadcast_shape([shapes[0], shape], attrs) != shape:
        message = f"the shape {list(shapes[0])} does not broadcast to {list(shape)}"
        raise RuleViolation("shape", message)
    return shape


def _reshape_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    old = shapes[0]
    new = _stated_shape(shapes, attrs)
    if math.prod(old) != math.prod(new):
        raise RuleViolation(
            "shape",
            f"the shape {list(old)} has {math.prod(old):,} elements, "
            f"but the new shape {list(new)} has {math.prod(new):,}",
            fix="choose a shape with the same number of elements",
        )
    return new


def _reshape_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    old = op.operands[0].type.shape
    new = op.type.shape
    if [extent for extent in old if extent != 1] != [extent for extent in new if extent != 1]:
        return lambda x: expand(x, old).reshape(len(x), *new)

    # Only axes of extent 1 come or go, so an axis on which the value does not vary can stay short.
    kept_axes = (axis for axis, extent in enumerate(old, start=1) if extent != 1)
    source_axes = [0, *(None if extent == 1 else next(kept_axes) for extent in new)]
    return lambda x: x.reshape([1 if axis is None else x.shape[axis] for axis in source_axes])


def _transpose_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    shape = shapes[0]
    order = attrs["order"]
    if sorted(order) != list(range(len(shape))):
        message = f"the order {list(order)} is not a permutation of the axes of {list(shape)}"
        raise RuleViolation("shape", message)
    return tuple(shape[axis] for axis in order)


def _transpose_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Permute the axes as the attribute `order` says."""
    order = (0, *(axis + 1 for axis in op.attrs["order"]))
    return lambda x: x.transpose(order)


def _concat_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    a, b = shapes
    axis = attrs["axis"]
    if len(a) != len(b) or a[:axis] + a[axis + 1 :] != b[:axis] + b[axis + 1 :]:
        raise RuleViolation(
            "shape",
            f"the shapes {list(a)} and {list(b)} must match on every axis but axis {axis}, "
            "along which they are joined",
        )
    return (*a[:axis], a[axis] + b[axis], *a[axis + 1 :])


def _concat_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Join two operands along the attribute `axis`."""
    shapes = operand_shapes(op)
    axis = op.attrs["axis"] + 1
    return lambda *arrays: np.concatenate(expand_together(arrays, shapes), axis)


def check_window(whole: Shape, offset: Sequence[int], shape: Sequence[int]) -> None:
    """Raise `RuleViolation` unless a window of `shape` at `offset` lies inside `whole`."""
    if not len(whole) == len(offset) == len(shape):
        raise RuleViolation(
            "shape",
            f"the window {list(shape)} at {list(offset)} does not have the rank of {list(whole)}",
            fix="give an offset and an extent for each axis",
        )
    for axis, (size, start, extent) in enumerate(zip(whole, offset, shape, strict=True)):
        if start < 0 or start + extent > size:
            raise RuleViolation(
                "bounds",
                f"the window {list(shape)} at {list(offset)} reaches outside {list(whole)}: it "
                f"covers {start} to {start + extent - 1} on axis {axis}, whose extent is {size}",
                fix="shorten the loop or the window, or pad the tensor or tile that it is part of",
            )


def window_index(offset: Sequence[int], shape: Shape) -> tuple[slice, ...]:
    """Return the index that selects a window of a run-time value."""
    slices = (slice(start, start + extent) for start, extent in zip(offset, shape, strict=True))
    return (slice(None), *slices)


def _window_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    check_window(shapes[0], attrs["offset"], attrs["shape"])
    return _stated_shape(shapes, attrs)


def _window_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Read the window at `offset`. It is copied, because its source may be written in place."""
    whole = op.operands[0].type.shape
    if whole == op.type.shape:
        return lambda x: x
    index = window_index(op.attrs["offset"], op.type.shape)
    return lambda x: expand(x, whole)[index].copy()


def _insert_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    target, part = shapes
    check_window(target, attrs["offset"], part)
    return target


def _insert_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Give the first operand with its window at `offset` replaced by the second.

    The attribute `in_place` promises that nothing else refers to the first operand's array.
    """
    part_shape = op.operands[1].type.shape
    if part_shape == op.type.shape:
        return lambda target, part: part
    index = window_index(op.attrs["offset"], part_shape)

    def evaluate(target: Array, part: Array) -> Array:
        result = target if op.attrs["in_place"] else _own_copy(target, op.type.shape)
        result[index] = part
        return result

    return evaluate


def _own_copy(x: Array, shape: Shape) -> Array:
    """Return a copy at the full shape. Zeros come from the system without being written."""
    if x.size == 1 and not any(x.tobytes()):
        return np.zeros((1, *shape), x.dtype)
    return expand(x, shape).copy()


def _insert_enclosure(
    op: Op, settings: RunSettings, result: Array, target: Interval, part: Interval
) -> Interval:
    insert = _insert_evaluator(op, settings)
    # The ends of a point are one array, and an insert in place would write it twice.
    high = target.high.copy() if target.is_point else target.high
    return Interval(insert(target.low, part.low), insert(high, part.high))


MOVEMENT_OPERATIONS = [
    Operation(
        "constant",
        _constant_evaluator,
        shape=_stated_shape,
        enclosure=_constant_enclosure,
        rounds=_is_rounded_constant,
        cost="fill",
    ),
    Operation(
        "undefined",
        _undefined_evaluator,
        shape=_stated_shape,
        enclosure=lambda op, settings, result: point(result).unbounded_where(np.True_),
        rounds=lambda op: True,
        cost="free",
    ),
    Operation("element", _element_evaluator, shape=lambda shapes, attrs: ()),
    Operation("move", _identity_evaluator, cost="free"),
    Operation("broadcast", _identity_evaluator, shape=_broadcast_to_shape, cost="broadcast"),
    Operation("reshape", _reshape_evaluator, shape=_reshape_shape, cost="free"),
    Operation("transpose", _transpose_evaluator, shape=_transpose_shape),
    Operation("concat", _concat_evaluator, shape=_concat_shape, dtype=widest_format),
    Operation("window", _window_evaluator, shape=_window_shape, cost="copy"),
    Operation(
        "insert", _insert_evaluator, shape=_insert_shape, enclosure=_insert_enclosure, cost="copy"
    ),
]
