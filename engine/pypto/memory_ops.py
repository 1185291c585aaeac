"""Translates the PyPTO operations that create, move and rearrange tiles and tensors into IR.

As in `compute_ops`, the parameters after `call` have PyPTO's order and names. The first operand is
named `tile` even where it is a tensor.
"""

import math
from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import widest_format
from tilewright.ir.ops import Shape, Type
from tilewright.ir.table import OPERATIONS
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.pypto import windows
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.arguments import (
    SPACES_BY_NUMBER,
    OpCall,
    StatedShape,
    as_axis,
    as_choice,
    as_dtype,
    as_integer,
    as_integers,
    as_shape,
    as_space,
    guess_integers,
)
from tilewright.pypto.values import (
    BIAS,
    GLOBAL,
    L0C,
    L1,
    TENSOR,
    TILE,
    UB,
    CannotCheck,
    EnumMember,
    Ref,
    Symbol,
    Unsure,
    describe,
    is_scalar,
    squeeze,
)

_MOVE_TARGETS = (*SPACES_BY_NUMBER.values(), BIAS)
_PADS = {0: "zero", math.inf: "max", -math.inf: "min"}
_ATOMIC_DTYPES = ("FP32", "FP16", "BF16", "INT32", "INT16", "INT8")


def require_kind(kind: str, value: Any, role: str) -> Ref:
    if not isinstance(value, Ref) or value.kind != kind:
        raise RuleViolation("kind", f"{role} must be a {kind}, not {describe(value)}")
    return value


def load(
    call: OpCall,
    tile: Any,
    offset: Any,
    shape: Any,
    valid_shape: Any = None,
    target_memory: Any = 1,
    clamp: Any = False,
) -> Ref:
    """Translate `load`, which copies a window of a tensor into a new tile."""
    builder = call.builder
    if isinstance(valid_shape, int | EnumMember):  # The classic form has the space in this place.
        valid_shape, target_memory = None, valid_shape
    tensor = require_kind(TENSOR, tile, "the source")
    extents = StatedShape.of(shape).extents
    space = as_space(call, target_memory, (UB, L1))
    if tensor.storage.is_shape_unknown:
        # The tile's shape is known even so, which lets the rest of the kernel be checked.
        return builder.new_ref(TILE, builder.new_value(Type(FLOAT32, extents)))

    builder.check_aligned(extents, tensor.element, "error")
    window = windows.take_window(builder, tensor, offset, shape, valid_shape, bool(clamp))
    result = builder.new_ref(TILE, builder.read(window, space))
    return replace(result, valid=window.valid, unsure=window.unsure & ~Unsure.OFFSET)


def _is_atomic(call: OpCall, atomic: Any, target: Ref) -> bool:
    """Return whether a write adds, after checking that it may."""
    if atomic is None or as_choice(atomic, ("None_", "Add"), "atomic type") != "Add":
        return False
    if target.kind != TENSOR or target.storage.space != GLOBAL:
        raise RuleViolation("kind", f"an atomic write needs a global tensor, not the {target}")
    if DTYPE_NAMES[target.element] not in _ATOMIC_DTYPES:
        fix = f"use one of {', '.join(_ATOMIC_DTYPES)}"
        raise RuleViolation("dtype", f"an atomic write cannot add to the {target}", fix)
    if not call.builder.kernel:
        raise RuleViolation("kind", "an atomic write must be in in-core code", "use `with pl.at`")
    return True


def store(
    call: OpCall,
    tile: Any,
    offset: Any,
    shape: Any = None,
    output_tensor: Any = None,
    atomic: Any = None,
) -> Ref:
    """Translate `store`, which writes a tile's valid box into a tensor and returns that tensor.

    The classic form passes the shape before the tensor. Today's passes it after, or omits it.
    """
    if isinstance(shape, Ref):
        shape, output_tensor = output_tensor, shape
    source = require_kind(TILE, tile, "the source")
    target = require_kind(TENSOR, output_tensor, "the target")
    box = source.valid
    if shape is not None:
        box = fit_box(source, guess_integers(shape, "a shape", 1, Unsure.BOX)[0])
        if box is None:
            message = f"the shape to store is {list(shape)}, but the tile's is {list(source.shape)}"
            raise RuleViolation("shape", message)
    windows.write_window(
        call.builder, target, source, offset, box, _is_atomic(call, atomic, target)
    )
    return target


def fit_box(source: Ref, extents: Shape) -> Any:
    """Return the part of a window that `source` fills, or None if the two do not match.

    The window may have either the source's shape or its valid shape, apart from axes of length 1.
    """
    if squeeze(extents) == squeeze(source.valid):
        return extents
    if squeeze(extents) == squeeze(source.shape):
        if not all(source.valid):
            return (0,)
        kept = (box for box, extent in zip(source.valid, source.shape, strict=True) if extent != 1)
        return tuple(1 if extent == 1 else next(kept) for extent in extents)
    if source.unsure & ~Unsure.OFFSET:
        raise CannotCheck
    return None


def assemble(call: OpCall, tile: Any, source: Any, offset: Any, atomic: Any = None) -> Any:
    """Translate `assemble`, which writes `source` into its first operand and returns that."""
    if call.is_generic and isinstance(source, Ref) and source.kind == TILE:
        call.check_refs(tile)  # A generic call may store a tile into a tensor.
    else:
        call.check_refs(tile, source)
    is_atomic = _is_atomic(call, atomic, tile)
    windows.write_window(call.builder, tile, source, offset, source.valid, is_atomic)
    return tile


def move(call: OpCall, tile: Any, target_memory: Any, transpose: Any = False) -> Ref:
    """Translate `move`, which copies a tile to another on-chip memory space."""
    builder = call.builder
    call.check_refs(tile)
    space = as_space(call, target_memory, _MOVE_TARGETS)
    source = _swap_axes(call, tile, -1, -2, is_free=True) if transpose else tile
    value = builder.emit("move", [builder.read(source)], space)
    return replace(builder.new_ref(TILE, value, tile.storage.is_product), valid=source.valid)


def _fill(call: OpCall, kind: str, shape: Any, dtype: Any, number: Any, space: str) -> Ref:
    """Return a new tile or tensor in which every element is `number`."""
    if not is_scalar(number):
        raise RuleViolation("kind", f"the fill value must be a scalar, not {describe(number)}")
    builder = call.builder
    stated = StatedShape.of(shape)
    element = as_dtype(dtype)
    is_error = kind == TILE or call.is_classic
    builder.check_aligned(stated.extents, element, "error" if is_error else "warning")
    value = builder.constant(number, element, stated.extents, space)
    return stated.apply_to(builder.new_ref(kind, value))


def _create(call: OpCall, kind: str, shape: Any, dtype: Any, number: Any, space: str) -> Ref:
    """Return what `_fill` does, at no cost in cycles."""
    result = _fill(call, kind, shape, dtype, number, space)
    if origin := result.storage.value.origin:
        origin.attrs["is_free"] = True
    return result


def create(
    call: OpCall, shape: Any, dtype: Any, target_memory: Any = 1, init_value: Any = None
) -> Ref:
    """Translate `create` and its variants. The result holds `init_value`, or else zeros."""
    if call.required_kind == TILE:
        space = as_space(call, target_memory, (*_MOVE_TARGETS, L0C))
        return _create(call, TILE, shape, dtype, init_value or 0, space)
    result = _create(call, TENSOR, shape, dtype, 0 if init_value is None else init_value, GLOBAL)
    result.storage.starts_undefined = init_value is None
    return result


def create_l1(call: OpCall, shape: Any, dtype: Any, transpose: Any = False) -> Ref:
    """Translate `create_l1`, which makes a tensor in L1. `transpose` changes only its layout."""
    return _create(call, TENSOR, shape, dtype, 0, L1)


def full(call: OpCall, shape: Any, dtype: Any, value: Any) -> Ref:
    """Translate `full`. A plain `pl.full` is a tile in the classic form and a tensor in today's."""
    default_kind = TILE if call.is_classic else TENSOR
    return _fill(call, call.required_kind or default_kind, shape, dtype, value, UB)


def reshape(call: OpCall, tile: Any, shape: Any) -> Ref:
    """Translate `reshape`. A contiguous tensor keeps its memory, and anything else is copied."""
    builder = call.builder
    kind = call.check_refs(tile)
    stated = StatedShape.of(shape)
    if tile.storage.is_shape_unknown:
        raise CannotCheck
    is_guessed = Unsure.SHAPE in stated.unsure | tile.unsure
    if is_guessed and math.prod(tile.shape) != math.prod(stated.extents):
        value = builder.opaque(Type(tile.element, stated.extents), tile.storage.space)
        return stated.apply_to(builder.new_ref(kind, value))

    # A view needs no op, so apply the op's rule on the number of elements here.
    OPERATIONS["reshape"].shape([tile.shape], {"shape": stated.extents})
    is_error = kind == TILE or call.is_classic
    builder.check_aligned(stated.extents, tile.element, "error" if is_error else "warning")
    result = windows.reshape(builder, tile, stated.extents)
    unsure = result.unsure & Unsure.OFFSET | tile.unsure & Unsure.BOX
    return stated.apply_to(replace(result, unsure=unsure))


def view(
    call: OpCall,
    tile: Any,
    shape: Any,
    offset: Any = None,
    valid_shape: Any = None,
    drop_dims: Any = None,
    pad_value: Any = None,
    clamp: Any = False,
) -> Ref:
    """Translate `slice` and `view`, which take a window, or reshape if there is no offset."""
    if offset is None:
        return reshape(call, tile, shape)
    builder = call.builder
    call.check_refs(tile)
    window = windows.take_window(builder, tile, offset, shape, valid_shape, bool(clamp))
    if drop_dims:
        dropped = [as_axis(axis, window) for axis in as_integers(drop_dims, "drop_dims")]
        if any(window.shape[axis] != 1 for axis in dropped) or len(dropped) >= len(window.shape):
            message = f"cannot drop the axes {list(drop_dims)} of {list(window.shape)}"
            raise RuleViolation("shape", message, "drop only axes of length 1, and keep one axis")
        window = window.with_axes([i for i in range(len(window.shape)) if i not in dropped])
    if window.shape[-1:] != tile.shape[-1:]:
        builder.check_aligned(window.shape, tile.element, "warning")
    if pad_value is None:
        return windows.detach_tile(builder, window)
    padded = fill_padding(call, window, pad_value=pad_value)
    return replace(padded, valid=window.valid, unsure=window.unsure & ~Unsure.OFFSET)


def extract(
    call: OpCall, tile: Any, row: Any, col: Any, shape: Any, target_memory: Any = None
) -> Ref:
    """Translate `extract`, which copies a window of a tile to a memory space."""
    window = view(call, tile, shape, (row, col))
    return window if target_memory is None else move(call, window, target_memory)


def set_valid_shape(call: OpCall, tile: Any, valid_rows: Any, valid_cols: Any) -> Ref:
    """Translate `set_validshape`, which gives the same data another valid box."""
    call.check_refs(tile)
    extents = (valid_rows, valid_cols)
    if len(tile.shape) != 2:
        raise RuleViolation("shape", f"the operand must have two axes, but got {tile}")
    pairs = zip(extents, tile.shape, strict=True)
    box = tuple(n if isinstance(x, Symbol) else as_integer(x, "a valid extent") for x, n in pairs)
    if not all(0 <= extent <= size for extent, size in zip(box, tile.shape, strict=True)):
        raise RuleViolation("bounds", f"the valid shape {list(box)} does not fit the {tile}")
    doubt = Unsure.BOX if Symbol in map(type, extents) else Unsure.NOTHING
    result: Ref = replace(tile, valid=box, unsure=tile.unsure & ~Unsure.BOX | doubt)
    return result


def _pad_number(pad: Any, element: Format) -> float:
    name = _PADS.get(pad, str(pad)) if isinstance(pad, int | float) else pad
    match as_choice(name, tuple(_PADS.values()), "pad"):
        case "max":
            return math.inf if element.is_float else element.largest
        case "min":
            return -math.inf if element.is_float else element.lowest
    return 0


def expand_padding(call: OpCall, tile: Any, shape: Any, pad_value: Any = 0) -> Ref:
    """Translate `fillpad_expand`: a wholly valid copy of `shape`, with a pad outside the box."""
    builder = call.builder
    kind = call.check_refs(tile)
    extents = as_shape(shape)
    if len(extents) != len(tile.shape) or any(map(int.__lt__, extents, tile.shape)):
        raise RuleViolation("shape", f"the shape {list(extents)} must hold the {tile}")
    number = _pad_number(pad_value, tile.element)
    if tile.valid == extents:
        return builder.new_ref(kind, builder.read(tile))
    value = builder.constant(number, tile.element, extents)
    if all(tile.valid):
        value = builder.overlay(value, windows.read_valid(builder, tile))
    return builder.new_ref(kind, value)


def fill_padding(call: OpCall, tile: Any, pad_value: Any = 0) -> Ref:
    """Translate `fillpad`, and `fillpad_inplace`, which also changes its operand."""
    call.check_refs(tile)
    result = expand_padding(call, tile, tile.shape, pad_value)
    if call.name == "fillpad_inplace":
        call.builder.write(tile, result.storage.value)
    return replace(result, unsure=tile.unsure & Unsure.SHAPE)


def _swap_axes(call: OpCall, tile: Ref, axis1: Any, axis2: Any, is_free: bool = False) -> Ref:
    """Return `tile` with two axes swapped. A free swap costs no cycles and no memory."""
    builder = call.builder
    first = as_axis(axis1, tile)
    second = as_axis(axis2, tile)
    order = list(range(len(tile.shape)))
    order[first], order[second] = order[second], order[first]
    if tile.kind == TENSOR and not builder.kernel:
        return tile.with_axes(order)
    result = builder.new_ref(tile.kind, builder.transpose(builder.read(tile), order, is_free))
    return replace(result, valid=tuple(tile.valid[axis] for axis in order))


def transpose(call: OpCall, tile: Any, axis1: Any, axis2: Any, tmp: Any = None) -> Ref:
    """Translate `transpose`. Outside in-core code, a tensor's result is a view."""
    call.check_refs(tile)
    result = _swap_axes(call, tile, axis1, axis2)
    call.builder.check_aligned(result.shape, result.element, "warning")
    return result


def transpose_view(call: OpCall, tile: Any) -> Ref:
    """Translate `transpose_view`, which swaps the last two axes without moving any data."""
    call.check_refs(tile)
    return _swap_axes(call, tile, -1, -2, is_free=True)


def concat(call: OpCall, lhs: Any, rhs: Any) -> Ref:
    """Translate `concat`, which joins its operands along the last axis."""
    builder = call.builder
    kind = call.check_refs(lhs, rhs)
    element = widest_format([lhs.element, rhs.element], {})
    values = [builder.read(lhs), builder.read(rhs)]
    operands = [builder.convert(value, element) for value in values]
    result = builder.new_ref(kind, builder.emit("concat", operands, axis=len(lhs.shape) - 1))
    return replace(result, valid=(*lhs.valid[:-1], lhs.shape[-1] + rhs.valid[-1]))


def reinterpret(call: OpCall, tile: Any, dtype: Any, shape: Any = None) -> Ref:
    """Translate `reinterpret_view`, which reads the same bytes as another dtype."""
    builder = call.builder
    kind = call.check_refs(tile)
    element = as_dtype(dtype)
    width = tile.shape[-1] * tile.element.bits // element.bits
    extents = (*tile.shape[:-1], width) if shape is None else as_shape(shape)
    if math.prod(extents) * element.bits != math.prod(tile.shape) * tile.element.bits:
        message = f"the bytes of the {tile} do not fill {DTYPE_NAMES[element]} {list(extents)}"
        raise RuleViolation("shape", message)
    value = builder.emit("reinterpret", [builder.read(tile)], element=element, shape=extents)
    result = builder.new_ref(kind, value)
    result.storage.is_detached = True
    if extents[:-1] != tile.shape[:-1]:
        return result
    return replace(result, valid=(*tile.valid[:-1], tile.valid[-1] * width // tile.shape[-1]))
