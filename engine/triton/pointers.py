"""Translating pointers, memory accesses and the other `tt` operations with an effect.

Block pointers and descriptors become tensors of addresses and a mask, so every access is one of
`load`, `store` and `atomic`.
"""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from tilewright.ir.ops import Type, Value
from tilewright.kernels.numerics import memory
from tilewright.numerics.formats import BOOL, INT32, INT64
from tilewright.triton.arithmetic import Translate
from tilewright.triton.emitter import Emitter, expect, require, require_kind, types_of
from tilewright.triton.operands import Parts, is_block_pointer, names_in, signless

KINDS = {
    "add": memory.ADD,
    "fadd": memory.ADD,
    "and": memory.AND,
    "or": memory.OR,
    "xor": memory.XOR,
    "max": memory.MAX,
    "min": memory.MIN,
    "umax": memory.UMAX,
    "umin": memory.UMIN,
    "exch": memory.EXCHANGE,
    "inc": memory.INCREMENT,
    "dec": memory.DECREMENT,
}
_NAN_PADDING = 2


def _pointee(kind: Type) -> Type:
    require(kind.pointee, "dtype", f"{kind} is no pointer")
    assert kind.pointee
    return kind.pointee._replace(element=signless(kind.pointee.element))


def _held(pointers: Value) -> Type:
    """What a tensor of pointers points to."""
    require(
        not is_block_pointer(pointers.type), "dtype", "takes plain pointers, and no block pointer"
    )
    return _pointee(pointers.type)._replace(shape=pointers.type.shape)


def _bytes(emit: Emitter, count: Value, pointee: Type) -> Value:
    require_kind(count.type, is_float=False)
    return emit.with_number(
        "mul", emit.to("resize", count, INT64), pointee.element.stored_bits // 8
    )


def _addptr(emit: Emitter, parts: Parts) -> Value:
    expect(types_of(parts.operands), parts.written)
    pointers, offsets = parts.operands
    require(
        offsets.type.shape == _held(pointers).shape,
        "shape",
        f"{pointers.type} and {offsets.type} differ in shape",
    )
    return emit.op("add", pointers, _bytes(emit, offsets, _held(pointers)), kind=pointers.type)


def _fields(emit: Emitter, values: Sequence[Value], kind: Type) -> Value:
    require(
        len(values) == kind.size and not any(x.type.shape for x in values),
        "shape",
        f"the sizes do not suit {kind.pointee}",
    )
    whole = emit.joined(
        [emit.op("move", emit.to("resize", x, INT64), kind=Type(INT64)) for x in values]
    )
    return emit.op("move", whole, kind=kind)


def _make_block(emit: Emitter, parts: Parts) -> Value:
    kind, (base, *sizes) = parts.results[0], parts.operands
    require(
        is_block_pointer(kind) and base.type.pointee,
        "dtype",
        f"cannot make {kind} from {base.type}",
    )
    zero, rank = emit.constant(0, Type(INT64)), len(_pointee(kind).shape)
    padding = emit.constant(parts.integer("padding", 1), Type(INT64))
    offsets = [zero] * rank * (parts.statement.name != "tt.make_tensor_ptr")
    return _fields(emit, [base, padding, *sizes, *offsets], kind)


def _advance(emit: Emitter, parts: Parts) -> Value:
    block, *steps = parts.operands
    require(is_block_pointer(block.type), "dtype", f"{block.type} is no block pointer")
    zeros = [emit.constant(0, Type(INT64))] * (block.type.size - len(_pointee(block.type).shape))
    return emit.op("add", block, _fields(emit, [*zeros, *steps], block.type), kind=block.type)


class _BlockAddresses:
    """The addresses of a block, and which of them are within its checked axes."""

    def __init__(
        self,
        emit: Emitter,
        block: Value,
        offsets: Sequence[Value] | None,
        checked: Sequence[int],
        kind: Type,
    ) -> None:
        require(
            is_block_pointer(block.type), "dtype", f"{block.type} is no block pointer or descriptor"
        )
        pointee = _pointee(block.type)
        shape, rank = pointee.shape, len(pointee.shape)
        base, self.padding, *fields = emit.parted(
            emit.op("move", block, kind=Type(INT64, block.type.shape))
        )
        offsets = fields[2 * rank :] if offsets is None else offsets
        require(
            len(offsets) == rank and all(0 <= axis < rank for axis in checked),
            "shape",
            f"{len(offsets)} offsets into {pointee}",
        )
        if offsets[0].type.shape:  # a gather of rows
            shape = (*offsets[0].type.shape, *shape[1:])
        require(
            kind.element is pointee.element and kind.size == Type(INT64, shape).size,
            "shape",
            f"{kind} is no block of {pointee}",
        )
        within, self.kind = [emit.constant(True, Type(BOOL, shape))], kind._replace(shape=shape)
        for axis, offset in enumerate(offsets):
            lying = tuple(extent if i == axis else 1 for i, extent in enumerate(shape))
            index = emit.to("resize", offset, INT64)
            steps = emit.op("constant", kind=Type(INT64, lying), values=np.arange(shape[axis]))
            index = emit.reshape(index, lying) if index.type.shape else emit.op("add", index, steps)
            base = emit.op(
                "add", base, emit.op("mul", index, _bytes(emit, fields[rank + axis], pointee))
            )
            if axis in checked:
                within.append(
                    emit.op("compare", index, fields[axis], element=BOOL, test="lt", unsigned=True)
                )
        self.pointers = emit.op("move", base, kind=Type(INT64, shape, Type(pointee.element)))
        self.mask = reduce(partial(emit.op, "and"), within)

    def load(self, emit: Emitter, is_nan: Value) -> Value:
        other = emit.constant(0, self.kind)
        if self.kind.element.is_float:
            other = emit.op("select", is_nan, emit.constant(np.nan, self.kind), other)
        return emit.effect("load", [self.pointers, self.mask, other], [self.kind])[0]


def _load(emit: Emitter, parts: Parts) -> Value:
    pointers, *rest = parts.operands
    expect([pointers.type], parts.written[:1])
    if is_block_pointer(pointers.type):
        block = _BlockAddresses(
            emit, pointers, None, parts.integers("boundaryCheck"), _pointee(pointers.type)
        )
        return block.load(
            emit, emit.constant(parts.integer("padding", 1) == _NAN_PADDING, Type(BOOL))
        )
    kind = _held(pointers)
    expect(
        types_of(rest), [Type(BOOL, kind.shape), kind][: len(rest)], "the mask and the other values"
    )
    return emit.effect(
        "load", parts.operands, [kind], is_volatile=parts.attrs.get("isVolatile") == "true"
    )[0]


def _store(emit: Emitter, parts: Parts) -> list[Value]:
    pointers, values, *mask = parts.operands
    expect([pointers.type], parts.written[:1])
    if is_block_pointer(pointers.type):
        expect([values.type], [_pointee(pointers.type)], "the values")
        block = _BlockAddresses(emit, pointers, None, parts.integers("boundaryCheck"), values.type)
        return emit.effect("store", [block.pointers, values, block.mask])
    kind = _held(pointers)
    expect(
        types_of([values, *mask]),
        [kind, Type(BOOL, kind.shape)][: 1 + len(mask)],
        "the values and the mask",
    )
    return emit.effect("store", parts.operands)


def _kind(name: str, element: Type, is_unsigned: bool = False) -> int:
    name = f"u{name}" if is_unsigned and name in ("min", "max") else name
    require(name in KINDS, "unsupported", f"the kind {name}")
    takes_floats = name in ("fadd", "add", "max", "min", "exch")
    require(
        takes_floats or not element.element.is_float,
        "dtype",
        f"{name} takes integers, not {element}",
    )
    return KINDS[name]


def _atomic_rmw(emit: Emitter, parts: Parts) -> list[Value]:
    pointers, values, *mask = parts.operands
    kind = _held(pointers)
    expect(
        types_of([values, *mask]),
        [kind, Type(BOOL, kind.shape)][: 1 + len(mask)],
        "the values and the mask",
    )
    mask = mask or [emit.constant(True, Type(BOOL, kind.shape))]
    return emit.effect(
        "atomic",
        [pointers, values, *mask],
        [kind],
        kind=_kind(parts.words[0], kind),
        flushes=kind.element.bits == 32,
    )


def _atomic_cas(emit: Emitter, parts: Parts) -> list[Value]:
    pointers, expected, values = parts.operands
    kind = _held(pointers)
    expect(types_of([expected, values]), [kind] * 2, "the values")
    operands = [pointers, values, emit.constant(True, Type(BOOL, kind.shape)), expected]
    return emit.effect("atomic", operands, [kind], kind=memory.SWAP_IF_EQUAL)


def _described(emit: Emitter, parts: Parts, kind: Type) -> _BlockAddresses:
    offsets = list(map(parts.find, names_in([token for token in parts.head if token.text == "["])))
    return _BlockAddresses(emit, parts.operands[0], offsets, range(len(offsets)), kind)


def _descriptor_load(emit: Emitter, parts: Parts) -> Value:
    kind = parts.results[0]
    block = _described(emit, parts, kind)
    return emit.reshape(
        block.load(emit, emit.compare("eq", block.padding, _NAN_PADDING)), kind.shape
    )


def _descriptor_store(emit: Emitter, parts: Parts) -> list[Value]:
    descriptor, values = parts.operands[0], parts.operands[-1]
    block = _described(emit, parts, values.type)
    operands = [block.pointers, emit.reshape(values, block.kind.shape), block.mask]
    if parts.statement.name != "tt.descriptor_reduce":
        return emit.effect("store", operands)
    assert descriptor.type.pointee
    emit.effect(
        "atomic",
        operands,
        [block.kind],
        kind=_kind(parts.words[0], block.kind, descriptor.type.pointee.element.lowest == 0),
    )
    return []


def _grid(name: str, emit: Emitter, parts: Parts) -> list[Value]:
    require(parts.words[0] in ("x", "y", "z"), "unsupported", f"the axis {parts.words[0]}")
    return emit.effect(name, [], [Type(INT32)], axis="xyz".index(parts.words[0]))


def _assert(emit: Emitter, parts: Parts) -> list[Value]:
    expect(types_of(parts.operands), [Type(BOOL, parts.written[0].shape)])
    return emit.effect("assert", parts.operands, message=parts.text())


def _print(emit: Emitter, parts: Parts) -> list[Value]:
    signs = [*parts.integers("isSigned"), *[1] * len(parts.operands)]
    return emit.effect(
        "print",
        parts.operands,
        prefix=parts.text(),
        is_hex=parts.attrs.get("hex") == "true",
        signs=signs,
    )


TRANSLATIONS: dict[str, Translate] = {
    **{
        f"tt.{f.__name__[1:]}": f
        for f in (_addptr, _advance, _load, _store, _atomic_rmw, _atomic_cas, _assert, _print)
    },
    **dict.fromkeys(("tt.make_tensor_ptr", "tt.make_tensor_descriptor"), _make_block),
    **dict.fromkeys(("tt.descriptor_load", "tt.descriptor_gather"), _descriptor_load),
    **dict.fromkeys(
        ("tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce"), _descriptor_store
    ),
    **{f"tt.get_{name}": partial(_grid, name) for name in ("program_id", "num_programs")},
    **dict.fromkeys(("gpu.barrier", "ttg.barrier", "llvm.intr.assume"), lambda emit, parts: []),
}
