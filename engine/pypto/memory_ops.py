"""Translates the PyPTO operations that create, move and rearrange tiles and tensors into IR.

As in `compute_ops`, the parameters after `call` have PyPTO's order and names. The first operand is
named `tile` even where it is a tensor.
"""

from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import widest_format
from tilewright.ir.ops import Shape, Type
from tilewright.ir.table import OPERATIONS
from tilewright.numerics.formats import FLOAT32
from tilewright.pypto.arguments import (
    SPACES_BY_NUMBER,
    OpCall,
    as_axis,
    as_dtype,
    as_integers,
    as_shape,
    as_space,
)
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.values import (
    GLOBAL,
    L0C,
    L1,
    TENSOR,
    TILE,
    UB,
    CannotCheck,
    Ref,
    describe,
    is_scalar,
    squeeze,
)

_MOVE_TARGETS = tuple(SPACES_BY_NUMBER.values())


def _require_kind(kind: str, value: Any, role: str) -> Ref:
    if not isinstance(value, Ref) or value.kind != kind:
        raise RuleViolation("kind", f"{role} must be a {kind}, not {describe(value)}")
    return value


def read_window(builder: OpBuilder, ref: Ref, offset: Shape, extents: Shape, shape: Shape) -> Ref:
    """Return a window of `ref`, viewed in `shape`.

    A tensor's window shares the tensor's memory, but a tile's window is a copy.
    """
    if ref.storage.is_shape_unknown:
        raise CannotCheck
    window = replace(ref.window(offset, extents), shape=shape)
    if shape[-1:] != ref.shape[-1:]:
        builder.check_aligned(shape, ref.element, "warning")
    if ref.kind == TENSOR:
        return window
    return builder.new_ref(TILE, builder.read(window), ref.storage.is_product)


def write_window(
    builder: OpBuilder, target: Ref, source: Ref, offset: Shape, extents: Shape
) -> None:
    """Write `source` into a window of `target`. Extents of a lower rank cover the last axes."""
    if target.storage.is_shape_unknown:
        return
    rank = len(target.shape)
    extents = (1,) * (rank - len(extents)) + extents
    while len(extents) > rank and extents[0] == 1:
        extents = extents[1:]
    window = target.window(offset, extents)
    value = builder.read(source)

    narrows_product = (
        source.storage.is_product
        and source.element.is_float == target.element.is_float
        and target.element.bits < source.element.bits
    )
    if source.element is not target.element and not narrows_product:
        message = f"cannot write the {source} into the {target}, since their dtypes differ"
        raise RuleViolation("dtype", message, "convert it with pl.cast first")
    builder.write(window, builder.convert(value, target.element, L0C))


def load(call: OpCall, tile: Any, offset: Any, shape: Any, target_memory: Any = 1) -> Ref:
    """Translate `load`, which copies a window of a tensor into a new tile."""
    builder = call.builder
    tensor = _require_kind(TENSOR, tile, "the source")
    extents = as_shape(shape)
    space = as_space(call, target_memory, (UB, L1))
    if tensor.storage.is_shape_unknown:
        # The tile's shape is known even so, which lets the rest of the kernel be checked.
        return builder.new_ref(TILE, builder.new_value(Type(FLOAT32, extents)))

    builder.check_aligned(extents, tensor.element, "error")
    window = tensor.window(as_integers(offset, "the offsets"), extents)
    return builder.new_ref(TILE, builder.read(window, space))


def store(
    call: OpCall, tile: Any, offset: Any, shape: Any = None, output_tensor: Any = None
) -> Ref:
    """Translate `store`, which writes a tile into a tensor and returns that tensor.

    The classic form passes the shape before the tensor. Today's passes it after, or omits it.
    """
    if isinstance(shape, Ref):
        shape, output_tensor = output_tensor, shape
    source = _require_kind(TILE, tile, "the source")
    target = _require_kind(TENSOR, output_tensor, "the target")
    extents = source.shape if shape is None else as_shape(shape)
    if squeeze(extents) != squeeze(source.shape):
        message = f"the shape to store is {list(extents)}, but the tile's is {list(source.shape)}"
        raise RuleViolation("shape", message)
    write_window(call.builder, target, source, as_integers(offset, "the offsets"), extents)
    return target


def assemble(call: OpCall, tile: Any, source: Any, offset: Any) -> Any:
    """Translate `assemble`, which writes `source` into its first operand and returns that."""
    if call.is_generic and isinstance(source, Ref) and source.kind == TILE:
        call.check_refs(tile)  # A generic call may store a tile into a tensor.
    else:
        call.check_refs(tile, source)
    write_window(call.builder, tile, source, as_integers(offset, "the offset"), source.shape)
    return tile


def move(call: OpCall, tile: Any, target_memory: Any, transpose: Any = False) -> Ref:
    """Translate `move`, which copies a tile to another on-chip memory space."""
    builder = call.builder
    call.check_refs(tile)
    space = as_space(call, target_memory, _MOVE_TARGETS)
    source = _swap_axes(call, tile, -1, -2, is_free=True) if transpose else tile
    value = builder.emit("move", [builder.read(source)], space)
    return builder.new_ref(TILE, value, tile.storage.is_product)


def _fill(call: OpCall, kind: str, shape: Any, dtype: Any, number: Any, space: str) -> Ref:
    """Return a new tile or tensor in which every element is `number`."""
    extents = as_shape(shape)
    element = as_dtype(dtype)
    call.builder.check_aligned(extents, element, "error")
    return call.builder.new_ref(kind, call.builder.constant(number, element, extents, space))


def create(call: OpCall, shape: Any, dtype: Any, target_memory: Any = 1) -> Ref:
    """Translate `create` and its variants. The result holds zeros, but costs no cycles."""
    if call.required_kind == TILE:
        space = as_space(call, target_memory, (*_MOVE_TARGETS, L0C))
        result = _fill(call, TILE, shape, dtype, 0, space)
    else:
        result = _fill(call, TENSOR, shape, dtype, 0, GLOBAL)
    call.builder.ops[-1].attrs["is_free"] = True
    return result


def full(call: OpCall, shape: Any, dtype: Any, value: Any) -> Ref:
    """Translate `full`. A plain `pl.full` is a tile in the classic form and a tensor in today's."""
    if not is_scalar(value):
        raise RuleViolation("kind", f"the fill value must be a scalar, not {describe(value)}")
    default_kind = TILE if call.is_classic else TENSOR
    return _fill(call, call.required_kind or default_kind, shape, dtype, value, UB)


def reshape(call: OpCall, tile: Any, shape: Any) -> Ref:
    """Translate `reshape`. A whole tensor keeps its memory, and anything else is copied."""
    builder = call.builder
    kind = call.check_refs(tile)
    extents = as_shape(shape)
    if tile.storage.is_shape_unknown:
        raise CannotCheck
    # A whole tensor needs no op, so apply the op's rule on the number of elements here.
    OPERATIONS["reshape"].shape([tile.shape], {"shape": extents})
    builder.check_aligned(extents, tile.element, "error")

    if kind == TENSOR and tile.is_whole:
        return Ref.whole(kind, tile.storage, extents)
    value = builder.reshape(builder.read(tile), extents)
    return builder.new_ref(kind, value, tile.storage.is_product)


def view(call: OpCall, tile: Any, shape: Any, offset: Any = None) -> Ref:
    """Translate `slice` and `view`, which take a window, or reshape if there is no offset."""
    if offset is None:
        return reshape(call, tile, shape)
    call.check_refs(tile)
    start = as_integers(offset, "the offset")
    extents = as_shape(shape)
    return read_window(call.builder, tile, start, extents, shape=extents)


def _swap_axes(call: OpCall, tile: Ref, axis1: Any, axis2: Any, is_free: bool = False) -> Ref:
    """Return `tile` with two axes swapped. A free swap costs no cycles and no memory."""
    builder = call.builder
    value = builder.read(tile)
    first = as_axis(axis1, tile)
    second = as_axis(axis2, tile)
    order = list(range(len(tile.shape)))
    order[first], order[second] = order[second], order[first]
    space = builder.spaces.get(value, UB)
    swapped = builder.emit("transpose", [value], space, order=tuple(order), is_free=is_free)
    return builder.new_ref(tile.kind, swapped)


def transpose(call: OpCall, tile: Any, axis1: Any, axis2: Any, tmp: Any = None) -> Ref:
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
    return builder.new_ref(kind, builder.emit("concat", operands, axis=len(lhs.shape) - 1))
