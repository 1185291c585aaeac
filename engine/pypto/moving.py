"""PyPTO's operations that make, move and rearrange tiles and tensors, translated."""

from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Shape, Type
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.formats import FLOAT32
from tilewright.pypto.arguments import (
    SPACES,
    Call,
    axis_of,
    described,
    dtype_of,
    is_number,
    shape_of,
    space_of,
    wholes,
)
from tilewright.pypto.builder import GLOBAL, L0C, L1, TENSOR, TILE, UB, UNKNOWN, OpBuilder, Ref

_ON_CHIP = tuple(SPACES.values())


def _require(kind: str, value: Any, role: str) -> Ref:
    if not isinstance(value, Ref) or value.kind != kind:
        raise RuleViolation("kind", f"{role} must be a {kind}, not {described(value)}")
    return value


def load(call: Call, tile: Any, offset: Any, shape: Any, target_memory: Any = 1) -> Ref:
    tensor, builder, extents = _require(TENSOR, tile, "the source"), call.builder, shape_of(shape)
    space = space_of(call, target_memory, (UB, L1))
    if tensor.storage.is_open:
        return builder.hold(TILE, builder.new_value(Type(FLOAT32, extents)))
    builder.check_aligned(extents, tensor.element, "error")
    return builder.hold(
        TILE, builder.read(tensor.window(wholes(offset, "the offsets"), extents), space)
    )


def store(call: Call, tile: Any, offset: Any, shape: Any = None, output_tensor: Any = None) -> Ref:
    """Today the shapes are left out, or come last."""
    if isinstance(shape, Ref):
        shape, output_tensor = output_tensor, shape
    source, target = (
        _require(TILE, tile, "the source"),
        _require(TENSOR, output_tensor, "the target"),
    )
    if shape is not None and squeezed(shape_of(shape)) != squeezed(source.shape):
        raise RuleViolation(
            "shape", f"the shapes are {list(shape)}, and the tile is {list(source.shape)}"
        )
    return write(
        call.builder, target, source, wholes(offset, "the offsets"), shape and shape_of(shape)
    )


def squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def write(
    builder: OpBuilder, target: Ref, source: Ref, offset: Shape, extents: Shape | None = None
) -> Ref:
    """A source of lower rank goes into the last axes."""
    if target.storage.is_open:
        return target
    extents = extents or source.shape
    extents = (1,) * (len(target.shape) - len(extents)) + extents
    while len(extents) > len(target.shape) and extents[0] == 1:
        extents = extents[1:]
    window, value = target.window(offset, extents), builder.read(source)
    before, after = source.element, target.element
    if before is not after:
        if not (
            source.storage.is_product
            and before.is_float == after.is_float
            and after.bits < before.bits
        ):
            raise RuleViolation(
                "dtype", f"cannot write {source} into {target}", "cast it with pl.cast first"
            )
        value = builder.emit("cast", [value], L0C, element=after, convention=codec.NEAREST)
    builder.write(window, value)
    return target


def assemble(call: Call, tile: Any, source: Any, offset: Any) -> Ref:
    is_store = isinstance(source, Ref) and source.kind == TILE and call.is_generic
    call.refs(*[tile] if is_store else [tile, source])
    return write(call.builder, tile, source, wholes(offset, "the offset"))


def move(call: Call, tile: Any, target_memory: Any, transpose: Any = False) -> Ref:
    call.refs(tile)
    builder, space = call.builder, space_of(call, target_memory, _ON_CHIP)
    value = builder.read(_swapped(call, tile, -1, -2, is_free=True) if transpose else tile)
    return builder.hold(TILE, builder.emit("move", [value], space), tile.storage.is_product)


def _filled(call: Call, kind: str, shape: Any, dtype: Any, number: Any, space: str) -> Ref:
    builder, extents, element = call.builder, shape_of(shape), dtype_of(dtype)
    builder.check_aligned(extents, element, "error")
    return builder.hold(kind, builder.scalar(number, element, extents, space))


def create(call: Call, shape: Any, dtype: Any, target_memory: Any = 1) -> Ref:
    is_tile = call.only == TILE
    space = space_of(call, target_memory, (*_ON_CHIP, L0C)) if is_tile else GLOBAL
    result = _filled(call, TILE if is_tile else TENSOR, shape, dtype, 0, space)
    call.builder.ops[-1].attrs["is_free"] = True
    return result


def full(call: Call, shape: Any, dtype: Any, value: Any) -> Ref:
    """`pl.full` was a tile, and today is a tensor."""
    if not (is_number(value) or value is UNKNOWN):
        raise RuleViolation("kind", f"needs a scalar, not {described(value)}")
    return _filled(
        call, call.only or (TILE if call.is_classic else TENSOR), shape, dtype, value, UB
    )


def reshape(call: Call, tile: Any, shape: Any) -> Ref:
    """A whole tensor keeps its memory."""
    kind, builder, extents = call.refs(tile), call.builder, shape_of(shape)
    if tile.storage.is_open:
        raise RuleViolation("", "")
    OPERATIONS["reshape"].shape([tile.shape], {"shape": extents})
    builder.check_aligned(extents, tile.element, "error")
    if kind == TENSOR and tile.is_whole:
        return Ref(kind, tile.storage, extents, (0,) * len(extents), extents, extents)
    return builder.hold(
        kind, builder.reshaped(builder.read(tile), extents), tile.storage.is_product
    )


def sliced(builder: OpBuilder, ref: Ref, offset: Shape, extents: Shape, shape: Shape) -> Ref:
    """A tensor's window shares its memory, and a tile's is a copy."""
    if ref.storage.is_open:
        raise RuleViolation("", "")
    window = replace(ref.window(offset, extents), shape=shape)
    if shape[-1:] != ref.shape[-1:]:
        builder.check_aligned(shape, ref.element, "warning")
    return (
        window
        if ref.kind == TENSOR
        else builder.hold(TILE, builder.read(window), ref.storage.is_product)
    )


def view(call: Call, tile: Any, shape: Any, offset: Any = None) -> Ref:
    if offset is None:
        return reshape(call, tile, shape)
    call.refs(tile)
    return sliced(
        call.builder, tile, wholes(offset, "the offset"), shape_of(shape), shape_of(shape)
    )


def _swapped(call: Call, tile: Ref, axis1: Any, axis2: Any, is_free: bool = False) -> Ref:
    builder, order = call.builder, list(range(len(tile.shape)))
    value, first, second = builder.read(tile), axis_of(axis1, tile), axis_of(axis2, tile)
    order[first], order[second] = second, first
    value = builder.emit(
        "transpose", [value], builder.spaces.get(value, UB), order=tuple(order), is_free=is_free
    )
    return builder.hold(tile.kind, value)


def transpose(call: Call, tile: Any, axis1: Any, axis2: Any, tmp: Any = None) -> Ref:
    call.refs(tile)
    result = _swapped(call, tile, axis1, axis2)
    call.builder.check_aligned(result.shape, result.element, "warning")
    return result


def transpose_view(call: Call, tile: Any) -> Ref:
    call.refs(tile)
    return _swapped(call, tile, -1, -2, is_free=True)


def concat(call: Call, lhs: Any, rhs: Any) -> Ref:
    kind, builder = call.refs(lhs, rhs), call.builder
    values, element = (
        [builder.read(lhs), builder.read(rhs)],
        OPERATIONS["concat"].dtype([lhs.element, rhs.element], {}),
    )
    values = [
        x
        if x.type.element is element
        else builder.emit("cast", [x], element=element, convention=codec.NEAREST)
        for x in values
    ]
    return builder.hold(kind, builder.emit("concat", values, axis=len(lhs.shape) - 1))
