"""Translating block pointers and tensor descriptors.

An access to a block becomes an ordinary `load`, `store` or `atomic`, with a tensor of addresses and
a mask of the lanes that are within the tensor's bounds. `ttir_types` lists the fields of a block
pointer.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tilewright.core.text_layout import plural
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Shape, Type, Value
from tilewright.numerics.formats import BOOL, INT64, Format
from tilewright.triton.atomics import atomic_kind
from tilewright.triton.checks import require, require_axis, require_integer, require_types
from tilewright.triton.emitter import Emitter
from tilewright.triton.ttir_ops import Translation, TtirOp, at_least
from tilewright.triton.ttir_types import NAN_PADDING, ZERO_PADDING, is_block_pointer, signless


class _BlockAccess(NamedTuple):
    """The lanes of one access to a block."""

    pointers: Value
    mask: Value
    padding: Value
    """The block pointer's own padding, which a descriptor's loads use."""
    type: Type
    """The type of the values that are loaded or stored, in the shape of `pointers`."""


def pointee_of(pointer: Type) -> Type:
    """Return the type that a load through a pointer gives, which has no sign."""
    if pointer.pointee is None:
        raise RuleViolation("dtype", f"takes a pointer, not {pointer}")
    return pointer.pointee._replace(element=signless(pointer.pointee.element))


def emit_byte_offset(emit: Emitter, offset: Value, element: Format) -> Value:
    """Convert a signed offset in elements into one in bytes."""
    require_integer(offset.type)
    return emit.with_constant("mul", emit.resize(offset, INT64), element.stored_bits // 8)


def load_block(emit: Emitter, ttir: TtirOp) -> Value:
    """Translate a `tt.load` through a block pointer."""
    (pointer,) = _block_operands(ttir, 1)
    access = _emit_access(emit, pointer, pointee_of(pointer.type), ttir.integers("boundaryCheck"))
    pads_with_nan = ttir.integer("padding", ZERO_PADDING) == NAN_PADDING
    return _emit_load(emit, access, emit.constant(pads_with_nan, Type(BOOL)))


def store_block(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Translate a `tt.store` through a block pointer."""
    pointer, values = _block_operands(ttir, 2)
    require_types([values.type], [pointee_of(pointer.type)], "the values")
    access = _emit_access(emit, pointer, values.type, ttir.integers("boundaryCheck"))
    return emit.append("store", [access.pointers, values, access.mask])


def _block_operands(ttir: TtirOp, count: int) -> list[Value]:
    require(len(ttir.operands) == count, "syntax", "takes no mask with a block pointer")
    return ttir.operands


def _block_of(pointer: Type) -> Type:
    message = f"expected a block pointer or a descriptor, not {pointer}"
    require(is_block_pointer(pointer), "dtype", message)
    return pointee_of(pointer)


def _pack_fields(emit: Emitter, fields: Sequence[Value], pointer_type: Type) -> Value:
    """Join scalar fields into a block pointer."""
    if len(fields) != pointer_type.size or any(field.type.shape for field in fields):
        message = f"each list of operands needs one scalar for each axis of {pointer_type.pointee}"
        raise RuleViolation("shape", message)
    words = [emit.retype(emit.resize(field, INT64), Type(INT64)) for field in fields]
    return emit.retype(emit.stack(words), pointer_type)


def _make_block_pointer(emit: Emitter, ttir: TtirOp) -> Value:
    """Translate `tt.make_tensor_ptr`, or `tt.make_tensor_descriptor`, which states no offsets."""
    base, *sizes = ttir.operands
    rank = len(_block_of(ttir.result_type).shape)
    require(base.type.pointee, "dtype", f"the base must be a pointer, not {base.type}")
    for size in sizes:
        require_integer(size.type)

    padding = emit.constant(ttir.integer("padding", ZERO_PADDING), Type(INT64))
    fields = [base, padding, *sizes]
    if ttir.statement.name == "tt.make_tensor_descriptor":
        fields += [emit.constant(0, Type(INT64))] * rank
    return _pack_fields(emit, fields, ttir.result_type)


def _advance(emit: Emitter, ttir: TtirOp) -> Value:
    """Add to the offsets, which are the last fields of a block pointer."""
    pointer, *steps = ttir.operands
    rank = len(_block_of(pointer.type).shape)
    for step in steps:
        require_integer(step.type)
    zeros = [emit.constant(0, Type(INT64))] * (pointer.type.size - rank)
    increment = _pack_fields(emit, [*zeros, *steps], pointer.type)
    return emit.op("add", pointer, increment, result_type=pointer.type)


def _access_shape(block: Type, offsets: Sequence[Value]) -> Shape:
    """Return the shape of an access. A gather or a scatter has a vector of rows as first offset."""
    if len(offsets) != len(block.shape):
        message = f"has {plural(len(offsets), 'offset')}, but {block} needs {len(block.shape)}"
        raise RuleViolation("shape", message)
    for offset in offsets:
        require_integer(offset.type)

    rows, *others = offsets
    if len(rows.type.shape) > 1 or any(offset.type.shape for offset in others):
        raise RuleViolation("shape", "offsets must be scalars, except that the first may be 1-D")
    return rows.type.shape + block.shape[1:] if rows.type.shape else block.shape


def _emit_access(
    emit: Emitter,
    pointer: Value,
    accessed: Type,
    checked_axes: Sequence[int],
    offsets: Sequence[Value] | None = None,
) -> _BlockAccess:
    """Emit the addresses and the mask of a block, at `offsets` or else at the pointer's own."""
    block = _block_of(pointer.type)
    rank = len(block.shape)
    address, padding, *fields = emit.unstack(emit.retype(pointer, Type(INT64, pointer.type.shape)))
    extents = fields[:rank]
    strides = fields[rank : 2 * rank]
    if offsets is None:
        offsets = fields[2 * rank :]

    shape = _access_shape(block, offsets)
    for axis in checked_axes:
        require_axis(block, axis)
    is_block = accessed.element is block.element and accessed.size == math.prod(shape)
    require(is_block, "shape", f"{accessed} does not match the block, which is {block}")

    masks = [emit.constant(True, Type(BOOL, shape))]
    for axis, offset in enumerate(offsets):
        index = _emit_index(emit, offset, shape, axis)
        stride_bytes = emit_byte_offset(emit, strides[axis], block.element)
        address = emit.op("add", address, emit.op("mul", index, stride_bytes))
        if axis in checked_axes:  # An unsigned comparison also catches a negative index.
            masks.append(
                emit.op("compare", index, extents[axis], element=BOOL, test="lt", unsigned=True)
            )

    return _BlockAccess(
        pointers=emit.retype(address, Type(INT64, shape, Type(block.element))),
        mask=reduce(partial(emit.op, "and"), masks),
        padding=padding,
        type=accessed._replace(shape=shape),
    )


def _emit_index(emit: Emitter, offset: Value, shape: Shape, axis: int) -> Value:
    """Emit the tensor's indices along one axis of a block, with length 1 on the other axes."""
    along_axis = tuple(extent if i == axis else 1 for i, extent in enumerate(shape))
    offset = emit.resize(offset, INT64)
    if offset.type.shape:
        return emit.reshape(offset, along_axis)
    steps = emit.op("constant", result_type=Type(INT64, along_axis), values=np.arange(shape[axis]))
    return emit.op("add", offset, steps)


def _emit_load(emit: Emitter, access: _BlockAccess, pads_with_nan: Value) -> Value:
    other = emit.constant(0, access.type)
    if access.type.element.is_float:
        other = emit.op("select", pads_with_nan, emit.constant(np.nan, access.type), other)
    return emit.append("load", [access.pointers, access.mask, other], [access.type])[0]


def _emit_descriptor_access(emit: Emitter, ttir: TtirOp, accessed: Type) -> _BlockAccess:
    """Emit the lanes of `%descriptor[offsets]`. A descriptor checks the bounds of every axis."""
    offsets = ttir.values_in([token for token in ttir.head if token.text == "["])
    access = _emit_access(emit, ttir.operands[0], accessed, range(len(offsets)), offsets)
    if not offsets[-1].type.shape:
        emit.append("check_descriptor", [ttir.operands[0], offsets[-1]])
    return access


def _descriptor_load(emit: Emitter, ttir: TtirOp) -> Value:
    access = _emit_descriptor_access(emit, ttir, ttir.result_type)
    pads_with_nan = emit.compare("eq", access.padding, NAN_PADDING)
    return emit.reshape(_emit_load(emit, access, pads_with_nan), ttir.result_type.shape)


def _descriptor_write_operands(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Return the pointers, the values and the mask of a write through a descriptor."""
    values = ttir.operands[-1]
    access = _emit_descriptor_access(emit, ttir, values.type)
    return [access.pointers, emit.reshape(values, access.type.shape), access.mask]


def _descriptor_store(emit: Emitter, ttir: TtirOp) -> list[Value]:
    return emit.append("store", _descriptor_write_operands(emit, ttir))


def _descriptor_reduce(emit: Emitter, ttir: TtirOp) -> list[Value]:
    """Emit an atomic. The descriptor's element type says whether `min` and `max` are unsigned."""
    pointers, values, mask = _descriptor_write_operands(emit, ttir)
    block = ttir.operands[0].type.pointee
    assert block is not None
    name = ttir.keyword("the kind of reduction")
    if name in ("min", "max") and block.element.lowest == 0:
        name = f"u{name}"
    kind = atomic_kind(name, block.element)
    emit.append("atomic", [pointers, values, mask], [values.type], kind=kind)
    return []


TRANSLATIONS = {
    "tt.make_tensor_ptr": Translation(_make_block_pointer, operands=at_least(1), result_types=1),
    "tt.make_tensor_descriptor": Translation(
        _make_block_pointer, operands=at_least(1), result_types=1
    ),
    "tt.advance": Translation(_advance, operands=at_least(1)),
    "tt.descriptor_load": Translation(_descriptor_load, operands=at_least(2), result_types=1),
    "tt.descriptor_gather": Translation(_descriptor_load, operands=at_least(2), result_types=1),
    "tt.descriptor_store": Translation(_descriptor_store, operands=at_least(3)),
    "tt.descriptor_scatter": Translation(_descriptor_store, operands=at_least(3)),
    "tt.descriptor_reduce": Translation(_descriptor_reduce, operands=at_least(3)),
}
