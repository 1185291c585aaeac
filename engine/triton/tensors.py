"""Translating the `tt` operations that make, rearrange and multiply tensors."""

import numpy as np

from tilewright.ir.ops import Type, Value
from tilewright.numerics.formats import (
    BFLOAT16,
    BOOL,
    E2M1,
    E4M3,
    E5M2,
    E8M0,
    FLOAT16,
    FLOAT32,
    FORMATS,
    INT32,
    Format,
)
from tilewright.numerics.products import PRECISIONS
from tilewright.triton.arithmetic import Translate
from tilewright.triton.emitter import Emitter, expect, require, require_kind, types_of
from tilewright.triton.operands import Parts

_SCALED = {"e4m3": E4M3, "e5m2": E5M2, "e2m1": E2M1, "bf16": BFLOAT16, "fp16": FLOAT16}
_SCALED |= {name: FORMATS[f"float6_{name}fn"] for name in ("e2m3", "e3m2")}


def _operand(parts: Parts) -> Value:
    expect(types_of(parts.operands), parts.written)
    (x,) = parts.operands
    return x


def _make_range(emit: Emitter, parts: Parts) -> Value:
    start, end = parts.integer("start"), parts.integer("end")
    expect(parts.results, [Type(INT32, (end - start,))], "the results")
    return emit.op("constant", kind=parts.results[0], values=np.arange(start, end))


def _broadcast(emit: Emitter, parts: Parts) -> Value:
    x, shape = _operand(parts), parts.results[0].shape
    require(
        len(x.type.shape) in (0, len(shape)), "shape", f"{x.type} and {list(shape)} differ in rank"
    )
    return emit.op("broadcast", x, shape=shape)


def _reshape(emit: Emitter, parts: Parts) -> Value:
    """`allow_reorder` permits the order that is kept here."""
    return emit.reshape(_operand(parts), parts.results[0].shape)


def _expand_dims(emit: Emitter, parts: Parts) -> Value:
    x, axis = _operand(parts), parts.integer("axis")
    return emit.reshape(x, (*x.type.shape[:axis], 1, *x.type.shape[axis:]))


def _unsplat(emit: Emitter, parts: Parts) -> Value:
    return emit.reshape(_operand(parts), ())


def _trans(emit: Emitter, parts: Parts) -> Value:
    return emit.op("transpose", _operand(parts), order=tuple(parts.integers("order")))


def _cat(emit: Emitter, parts: Parts) -> Value:
    expect(types_of(parts.operands), parts.written[:1] * 2)
    return emit.op("concat", *parts.operands, axis=0)


def _join(emit: Emitter, parts: Parts) -> Value:
    expect(types_of(parts.operands), parts.written[:1] * 2)
    return emit.joined(parts.operands)


def _split(emit: Emitter, parts: Parts) -> list[Value]:
    x = _operand(parts)
    require(x.type.shape[-1:] == (2,), "shape", f"the last axis of {x.type} must be 2")
    return emit.parted(x)


def _gather(emit: Emitter, parts: Parts) -> Value:
    expect(types_of(parts.operands), parts.written)
    (source, indices), axis = parts.written, parts.integer("axis")
    require_kind(indices, is_float=False)
    others = [(*kind.shape[:axis], *kind.shape[axis + 1 :]) for kind in (source, indices)]
    require(
        0 <= axis < len(source.shape) == len(indices.shape) and others[0] == others[1],
        "shape",
        f"{source} and {indices} differ off axis {axis}",
    )
    return emit.op("gather", *parts.operands, kind=source._replace(shape=indices.shape), axis=axis)


def _histogram(emit: Emitter, parts: Parts) -> Value:
    values, kind = parts.written[0], parts.results[0]
    require_kind(values, is_float=False)
    require(len(kind.shape) == 1, "shape", f"the bins are {kind}")
    expect(
        types_of(parts.operands), [values, Type(BOOL, values.shape)][: max(1, len(parts.operands))]
    )
    return emit.op("histogram", *parts.operands, kind=kind)


def _dot(emit: Emitter, parts: Parts) -> Value:
    expect(types_of(parts.operands), [*parts.written, *parts.results])
    (a, b), (c,), precision = (
        parts.written,
        parts.results,
        parts.attrs.get("inputPrecision", "ieee"),
    )
    require(precision in PRECISIONS, "unsupported", f"the inputPrecision {precision}")
    require(
        a.element.is_float == b.element.is_float == c.element.is_float,
        "dtype",
        f"{a} times {b} cannot give {c}",
    )
    window = parts.integer("maxNumImpreciseAcc", 0)
    return emit.op("dot", *parts.operands, element=c.element, precision=precision, window=window)


def _decoded(emit: Emitter, x: Value, element: Format, axis: int) -> Value:
    """E2M1 is packed along `axis`, with the low nibble first."""
    if x.type.element is element:
        return x
    require(x.type.element.bits == max(element.bits, 8), "dtype", f"{x.type} cannot hold {element}")
    if element is not E2M1:
        return emit.to("bitcast", x, element)
    shape, rank = x.type.shape, len(x.type.shape)
    both = emit.joined([emit.with_number("and", x, 15), emit.with_number("ushr", x, 4)])
    both = emit.op("transpose", both, order=(*range(axis + 1), rank, *range(axis + 1, rank)))
    return emit.to(
        "bitcast", emit.reshape(both, (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])), element
    )


def _swapped(emit: Emitter, x: Value) -> Value:
    rank = len(x.type.shape)
    return emit.op("transpose", x, order=(*range(rank - 2), rank - 1, rank - 2))


def _scaled(emit: Emitter, x: Value, scale: Value | None, wide: Format) -> Value:
    """K is the last axis of both."""
    if scale is None:
        return emit.cast(x, wide)
    shape, blocks = x.type.shape, scale.type.shape
    require(
        shape[:-1] == blocks[:-1] and shape[-1] % blocks[-1] == 0,
        "shape",
        f"the scales {scale.type} do not fit {x.type}",
    )
    powers = scale if scale.type.element.is_float else emit.to("bitcast", scale, E8M0)
    factors = emit.reshape(emit.op("move", powers, kind=Type(FLOAT32, blocks)), (*blocks, 1))
    values = emit.reshape(emit.cast(x, FLOAT32), (*blocks, shape[-1] // blocks[-1]))
    return emit.cast(emit.reshape(emit.op("mul", values, factors), shape), wide)


def _dot_scaled(emit: Emitter, parts: Parts) -> Value:
    """Both operands are scaled to 16 bits and then multiplied, as on Hopper."""
    texts = [token.text for token in parts.head]
    names = [
        text
        for i, text in enumerate(texts)
        if text[0] == "%" and (not i or texts[i - 1] != "scale")
    ]
    for side in ("lhs", "rhs"):
        require(parts.attrs[side] in _SCALED, "unsupported", f"the format {parts.attrs[side]}")
    formats = [_SCALED[parts.attrs[side]] for side in ("lhs", "rhs")]
    wide, operands, at = FLOAT16 if FLOAT16 in formats else BFLOAT16, [], 0
    for side, name, element in zip(("lhs", "rhs"), names, formats, strict=False):
        at = texts.index(name, at)
        scale = parts.find(texts[at + 2]) if texts[at + 1] == "scale" else None
        x, at = parts.find(name), at + 1
        x = _swapped(emit, x) if side == "rhs" else x
        axis = len(x.type.shape) - 1 - (parts.attrs.get(f"{side}_k_pack") == "false")
        x = _scaled(emit, _decoded(emit, x, element, axis), scale, wide)
        operands.append(_swapped(emit, x) if side == "rhs" else x)
    is_interleaved = all(element.bits == 8 for element in formats)
    return emit.op(
        "dot", *operands, parts.find(names[2]), element=FLOAT32, is_interleaved=is_interleaved
    )


TRANSLATIONS: dict[str, Translate] = {
    **{
        f"tt.{f.__name__[1:]}": f
        for f in (_make_range, _broadcast, _reshape, _expand_dims, _unsplat, _trans)
    },
    **{
        f"tt.{f.__name__[1:]}": f
        for f in (_cat, _join, _split, _gather, _histogram, _dot, _dot_scaled)
    },
    "tt.splat": _broadcast,
}
