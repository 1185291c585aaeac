"""Windows on tiles and tensors: their bounds and valid boxes, and reading and writing through them.

Only the valid box of a window has to lie inside its source. Where a check has had to guess an
extent or an offset, a window that is out of bounds is not an error, and its contents are opaque.
"""

import math
from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.movement import check_window
from tilewright.ir.ops import Shape, Type, Value
from tilewright.numerics.formats import FLOAT32
from tilewright.pypto.arguments import StatedShape, guess_integers
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.races import ADDS
from tilewright.pypto.values import (
    GLOBAL,
    L0C,
    TENSOR,
    TILE,
    AtomicSum,
    CannotCheck,
    Ref,
    Symbol,
    Unsure,
    squeeze,
)


def boxed_ref(
    builder: OpBuilder,
    like: Ref,
    value: Value,
    shape: Shape,
    valid: Shape,
    is_product: bool = False,
) -> Ref:
    """Return a new tile or tensor of `shape`, which holds `value` in the box `valid`."""
    result = builder.new_ref(like.kind, builder.pad(value, shape), is_product)
    return result if valid == shape else replace(result, valid=valid)


def at_least_one(box: Shape) -> Shape:
    """Return the extents on which to compute, for a box that may be empty."""
    return box if all(box) else tuple(max(extent, 1) for extent in box)


def read_valid(builder: OpBuilder, ref: Ref) -> Value:
    return builder.read(ref, box=at_least_one(ref.valid))


def _offsets(values: Any) -> tuple[Shape, Unsure]:
    """Return a window's offsets. An unknown one is taken as 0, the least likely to fail."""
    if isinstance(values, list | tuple):
        values = [Symbol.new(0) if isinstance(x, Symbol) else x for x in values]
    return guess_integers(values, "the offsets", 0, Unsure.OFFSET)


def take_window(
    builder: OpBuilder, ref: Ref, offset: Any, shape: Any, valid: Any = None, clamp: bool = False
) -> Ref:
    """Return a view of `ref`, for reading. The other arguments are as the program gives them."""
    if ref.storage.is_shape_unknown:
        raise CannotCheck
    start, unsure = _offsets(offset)
    stated = StatedShape.of(shape)
    box = stated.extents
    if valid is not None:
        asked, doubt = guess_integers(valid, "the valid shape", 1, Unsure.BOX)
        if len(asked) != len(box) or min(asked) < 0:
            message = f"the valid shape {list(asked)} does not suit the shape {list(box)}"
            raise RuleViolation("shape", message, "give an extent from 0 for each axis")
        asked = tuple(
            n if isinstance(x, Symbol) else k for x, k, n in zip(valid, asked, box, strict=True)
        )
        box = tuple(map(min, box, asked))
        unsure |= doubt
    if len(start) == len(box) == len(ref.shape):
        box = _cut_box(builder, ref, start, box, clamp, bool(unsure))

    is_cut_by_guess = ref.valid != ref.shape or clamp
    if Unsure.BOX in ref.unsure or (is_cut_by_guess and (unsure or ref.unsure)):
        unsure |= Unsure.BOX
    doubts = unsure & ~Unsure.OFFSET | stated.unsure | ref.unsure & ~Unsure.OFFSET
    if not _is_in_bounds(ref, start, box, doubts):
        window = _opaque_window(builder, ref, stated.extents)
    else:
        window = ref.window(start, stated.extents)
    return stated.apply_to(replace(window, valid=box, unsure=window.unsure | unsure))


def _cut_box(
    builder: OpBuilder, ref: Ref, start: Shape, box: Shape, clamp: bool, is_unsure: bool
) -> Shape:
    """Cut a window's box where its source is not valid, and at the edges at which that is meant."""
    cut = []
    for axis, (extent, size, valid) in enumerate(zip(box, ref.shape, ref.valid, strict=True)):
        remaining = max(valid - start[axis], 0)
        if valid < size or clamp:
            extent = min(extent, remaining)
        elif axis in ref.dynamic_axes and 0 < remaining < extent and not (ref.unsure or is_unsure):
            message = (
                f"the window covers {start[axis]} to {start[axis] + extent - 1} on axis {axis}, "
                f"whose dynamic extent is {size}, so the rest of it is undefined"
            )
            builder.report("warning", "bounds", message, "pass a valid_shape")
            extent = remaining
        cut.append(extent)
    return tuple(cut)


def _is_in_bounds(ref: Ref, start: Shape, box: Shape, doubts: Unsure) -> bool:
    """Return whether a box lies inside `ref`, or raise if it does not and nothing was guessed."""
    if not all(box) and len(start) == len(box) == len(ref.shape):
        return True
    try:
        check_window(ref.shape, start, box)
        check_window(tuple(map(min, ref.shape, ref.room)), start, box)
    except RuleViolation as violation:
        if doubts and violation.rule == "bounds":
            return False
        raise
    return True


def _opaque_window(builder: OpBuilder, ref: Ref, shape: Shape) -> Ref:
    """Return a stand-in for a window. What it is on becomes opaque, since it may be written."""
    storage = ref.storage
    storage.value = builder.opaque(storage.value.type, storage.space)
    value = builder.opaque(Type(ref.element, shape), storage.space)
    return builder.new_ref(ref.kind, value, storage.is_product)


def detach_tile(builder: OpBuilder, window: Ref) -> Ref:
    """Return a window as the program gets it: a view of a tensor or an accumulator, else a copy."""
    if window.kind == TENSOR or window.storage.space == L0C:
        return window
    result = builder.new_ref(TILE, builder.read(window), window.storage.is_product)
    return replace(result, valid=window.valid, unsure=window.unsure & ~Unsure.OFFSET)


def write_window(
    builder: OpBuilder, target: Ref, source: Ref, offset: Any, box: Shape, is_atomic: bool = False
) -> None:
    """Write the valid box of `source` into `target`, where it has the extents `box`.

    Extents of a lower rank than the target's cover its last axes.
    """
    if target.storage.is_shape_unknown:
        return
    narrows_product = (
        source.storage.is_product
        and source.element.is_float == target.element.is_float
        and target.element.bits < source.element.bits
    )
    if source.element is not target.element and not narrows_product:
        message = f"cannot write the {source} into the {target}, since their dtypes differ"
        raise RuleViolation("dtype", message, "convert it with pl.cast first")
    if not all(box):
        return

    rank = len(target.shape)
    box = (1,) * (rank - len(box)) + box
    while len(box) > rank and box[0] == 1:
        box = box[1:]
    start, unsure = _offsets(offset)
    if not _is_in_bounds(target, start, box, (source.unsure | target.unsure) & ~Unsure.OFFSET):
        _opaque_window(builder, target, box)
        return
    window = target.window(start, box)
    if unsure or source.unsure:
        window = replace(window, unsure=Unsure.OFFSET)
    value = builder.convert(read_valid(builder, source), target.element, L0C)
    if is_atomic:
        _add_atomically(builder, window, builder.reshape(value, box))
    else:
        builder.write(window, value)


def _add_atomically(builder: OpBuilder, window: Ref, term: Value) -> None:
    storage = window.storage
    region = window.region
    storage.is_added_to |= not storage.written
    accesses = builder.accesses
    builder.accesses = None  # The addition's own read races with nothing.
    first_op = len(builder.ops)
    total = builder.read(window)
    builder.accesses = accesses

    earlier = None
    if term.type.element.is_float:

        def magnitudes(x: Value) -> Value:
            return builder.emit("abs", [builder.convert(x, FLOAT32)])

        count, so_far = storage.written.get(region) or AtomicSum(1, magnitudes(total))
        earlier = AtomicSum(count + 1, builder.emit("add", [so_far, magnitudes(term)]))
        total = builder.emit("accumulate", [total, term, earlier.magnitudes], position=count + 1)
    else:
        total = builder.emit("add", [total, term])
    for op in builder.ops[first_op:]:
        op.attrs["is_free"] = True  # The store itself adds, as it writes.
    builder.write(window, total, ADDS)
    builder.ops[-1].attrs["unpriced"] = "the addition of an atomic write"
    storage.written[region] = earlier


def reshape(builder: OpBuilder, ref: Ref, shape: Shape) -> Ref:
    """Return `ref` in another shape of the same size. A tensor's result is a view if it can be."""
    valid = shape if ref.unsure & Unsure.BOX else _reshaped_box(ref, shape)
    if ref.kind == TENSOR and squeeze(ref.shape) == squeeze(shape) and not ref.is_whole:
        long_axes = (axis for axis, extent in enumerate(ref.shape) if extent != 1)
        return ref.with_axes([None if extent == 1 else next(long_axes) for extent in shape])

    start = _flat_start(ref) if ref.kind == TENSOR else None
    if start is None:
        value = builder.reshape(builder.read(ref), shape)
        result = builder.new_ref(ref.kind, value, ref.storage.is_product)
        result.storage.is_detached = ref.kind == TENSOR and ref.storage.space == GLOBAL
        return replace(result, valid=valid)

    result = replace(
        Ref.whole(TENSOR, ref.storage, shape), valid=valid, unsure=ref.unsure & Unsure.OFFSET
    )
    row = math.prod(shape[1:])
    size = ref.storage.value.type.size
    if start % row or size % row:
        return replace(result, start=start)
    return replace(
        result, frame=(size // row, *shape[1:]), offset=(start // row, *result.offset[1:])
    )


def _flat_start(ref: Ref) -> int | None:
    """Return where a window starts in its storage, or None if it is not one contiguous run."""
    region = ref.region
    first_long = next((i for i, extent in enumerate(region.extents) if extent != 1), len(ref.frame))
    is_run = region.extents[first_long + 1 :] == ref.frame[first_long + 1 :]
    overhangs = any(extent > room for extent, room in zip(ref.shape, ref.room, strict=True))
    if not is_run or overhangs or ref.order != sorted(ref.order):
        return None
    position = 0
    for offset, extent in zip(ref.offset, ref.frame, strict=True):
        position = position * extent + offset
    return ref.start + position


def _reshaped_box(ref: Ref, shape: Shape) -> Shape:
    """Return the valid box after a reshape, which must be able to describe the same elements."""
    if ref.valid == ref.shape:
        return shape
    if not all(ref.valid):
        return (0, *shape[1:])
    if squeeze(ref.shape) == squeeze(shape):
        kept = (box for box, extent in zip(ref.valid, ref.shape, strict=True) if extent != 1)
        return tuple(1 if extent == 1 else next(kept) for extent in shape)

    count = math.prod(ref.valid)
    box = _prefix_box(shape, count)
    if box is None or _prefix_box(ref.shape, count) != ref.valid:
        message = f"the valid box {list(ref.valid)} of the {ref} is no box of {list(shape)}"
        raise RuleViolation("shape", message, "make it wholly valid with pl.fillpad first")
    return box


def _prefix_box(shape: Shape, count: int) -> Shape | None:
    """Return the box that holds the first `count` elements in row-major order, if one does."""
    for axis in range(len(shape)):
        row = math.prod(shape[axis + 1 :])
        if count >= row:
            return None if count % row else (*[1] * axis, count // row, *shape[axis + 1 :])
    return None
