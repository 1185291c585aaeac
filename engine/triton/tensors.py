"""Translating the `tt` operations that make, rearrange and multiply tensors."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tilewright.datasets.errors import quote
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
from tilewright.numerics.products import INPUT_PRECISIONS
from tilewright.triton.checks import (
    refuse_unsupported,
    require,
    require_axis,
    require_integer,
    require_types,
    types_of,
)
from tilewright.triton.emitter import Emitter
from tilewright.triton.syntax import Tokens, split_tokens, text_at
from tilewright.triton.ttir_ops import Translation, TtirOp, at_least, between

_SCALED_FORMATS = {
    "e4m3": E4M3,
    "e5m2": E5M2,
    "e2m3": FORMATS["float6_e2m3fn"],
    "e3m2": FORMATS["float6_e3m2fn"],
    "e2m1": E2M1,
    "bf16": BFLOAT16,
    "fp16": FLOAT16,
}
"""The formats that `tt.dot_scaled` may name for its operands."""


class _ScaledMatrix(NamedTuple):
    """One operand of `tt.dot_scaled`."""

    codes: Value
    """The elements, which may be given as their raw bytes."""
    element: Format
    scales: Value | None
    is_packed_along_k: bool


def _only_operand(ttir: TtirOp) -> Value:
    require_types(ttir.operand_types, ttir.types)
    return ttir.operands[0]


def _make_range(emit: Emitter, ttir: TtirOp) -> Value:
    start = ttir.integer("start")
    end = ttir.integer("end")
    fits = INT32.lowest <= start < end <= INT32.largest + 1
    require(fits, "shape", f"the range from {start} to {end} is empty or does not fit int32")
    require_types(ttir.result_types, [Type(INT32, (end - start,))], "the results")
    return emit.op("constant", result_type=ttir.result_type, values=np.arange(start, end))


def _broadcast(emit: Emitter, ttir: TtirOp) -> Value:
    """Broadcast a scalar, or a tensor that has the result's rank."""
    x = _only_operand(ttir)
    shape = ttir.result_type.shape
    message = f"{x.type} and {list(shape)} differ in rank"
    require(len(x.type.shape) in (0, len(shape)), "shape", message)
    return emit.op("broadcast", x, shape=shape)


def _reshape(emit: Emitter, ttir: TtirOp) -> Value:
    """Keep the order of the elements, which is one of the orders that `allow_reorder` permits."""
    return emit.reshape(_only_operand(ttir), ttir.result_type.shape)


def _expand_dims(emit: Emitter, ttir: TtirOp) -> Value:
    x = _only_operand(ttir)
    axis = ttir.integer("axis")
    require_axis(ttir.result_type, axis)
    return emit.reshape(x, (*x.type.shape[:axis], 1, *x.type.shape[axis:]))


def _unsplat(emit: Emitter, ttir: TtirOp) -> Value:
    return emit.reshape(_only_operand(ttir), ())


def _transpose(emit: Emitter, ttir: TtirOp) -> Value:
    return emit.op("transpose", _only_operand(ttir), order=tuple(ttir.integers("order")))


def _cat(emit: Emitter, ttir: TtirOp) -> Value:
    require_types(ttir.operand_types, [ttir.types[0]] * 2)
    require_axis(ttir.types[0], 0)
    return emit.op("concat", *ttir.operands, axis=0)


def _join(emit: Emitter, ttir: TtirOp) -> Value:
    require_types(ttir.operand_types, [ttir.types[0]] * 2)
    return emit.stack(ttir.operands)


def _split(emit: Emitter, ttir: TtirOp) -> list[Value]:
    x = _only_operand(ttir)
    require(x.type.shape[-1:] == (2,), "shape", f"the last axis of {x.type} must have length 2")
    return emit.unstack(x)


def _gather(emit: Emitter, ttir: TtirOp) -> Value:
    require_types(ttir.operand_types, ttir.types)
    source, indices = ttir.types
    axis = ttir.integer("axis")
    require_integer(indices)
    require_axis(source, axis)
    require_axis(indices, axis)

    shape = (*source.shape[:axis], indices.shape[axis], *source.shape[axis + 1 :])
    message = f"{source} and {indices} may differ in length only on axis {axis}"
    require(indices.shape == shape, "shape", message)
    return emit.op("gather", *ttir.operands, result_type=source._replace(shape=shape), axis=axis)


def _histogram(emit: Emitter, ttir: TtirOp) -> Value:
    values = ttir.types[0]
    bins = ttir.result_type
    require_integer(values)
    require_integer(bins)
    require(len(bins.shape) == 1, "shape", f"the result must have one axis, but is {bins}")
    values_and_mask = [values, Type(BOOL, values.shape)]
    require_types(ttir.operand_types, values_and_mask[: len(ttir.operands)])
    return emit.op("histogram", *ttir.operands, result_type=bins)


def _dot(emit: Emitter, ttir: TtirOp) -> Value:
    require_types(ttir.operand_types, [*ttir.types, ttir.result_type])
    a, b, accumulator = ttir.operand_types
    are_alike = a.element.is_float == b.element.is_float == accumulator.element.is_float
    require(are_alike, "dtype", f"{a} times {b} cannot give {accumulator}")
    precision = ttir.attributes.get("inputPrecision", "ieee")
    if precision not in INPUT_PRECISIONS:
        refuse_unsupported(f"the inputPrecision {quote(precision)}")

    return emit.op(
        "dot",
        *ttir.operands,
        element=accumulator.element,
        precision=precision,
        max_num_imprecise_acc=ttir.integer("maxNumImpreciseAcc", 0),
    )


def _dot_scaled(emit: Emitter, ttir: TtirOp) -> Value:
    """Scale both operands to a 16-bit format and then multiply them, as Triton does on Hopper."""
    groups = split_tokens(ttir.head, ",")
    require(len(groups) == 3, "syntax", "expected two matrices and an accumulator")
    lhs = _read_scaled_matrix(ttir, "lhs", groups[0])
    rhs = _read_scaled_matrix(ttir, "rhs", groups[1])
    accumulators = ttir.values_in(groups[2])
    require_types(types_of(accumulators), [Type(FLOAT32, ttir.result_type.shape)], "the addends")

    wide = FLOAT16 if FLOAT16 in (lhs.element, rhs.element) else BFLOAT16
    a = _dequantize(emit, lhs, wide)
    rhs_transposed = rhs._replace(codes=_swap_last_axes(emit, rhs.codes))
    b = _swap_last_axes(emit, _dequantize(emit, rhs_transposed, wide))
    is_interleaved = lhs.element.bits == rhs.element.bits == 8
    return emit.op("dot", a, b, *accumulators, element=FLOAT32, is_interleaved=is_interleaved)


def _read_scaled_matrix(ttir: TtirOp, side: str, tokens: Tokens) -> _ScaledMatrix:
    """Read `%matrix` or `%matrix scale %scales`, with the attributes of that side."""
    values = ttir.values_in(tokens)
    has_scales = text_at(tokens, 1) == "scale"
    message = f"expected `%matrix` or `%matrix scale %scales` as the {side}"
    require(len(values) == (2 if has_scales else 1), "syntax", message)
    codes = values[0]
    require(len(codes.type.shape) >= 2, "shape", f"takes matrices, not {codes.type}")

    name = ttir.attribute(side)
    if name not in _SCALED_FORMATS:
        refuse_unsupported(f"the {side} format {quote(name)}")
    return _ScaledMatrix(
        codes=codes,
        element=_SCALED_FORMATS[name],
        scales=values[1] if has_scales else None,
        is_packed_along_k=ttir.attributes.get(f"{side}_k_pack") != "false",
    )


def _dequantize(emit: Emitter, matrix: _ScaledMatrix, wide: Format) -> Value:
    """Return the scaled values of a matrix whose last axis is K, in the format `wide`."""
    k_axis = len(matrix.codes.type.shape) - 1
    packed_axis = k_axis if matrix.is_packed_along_k else k_axis - 1
    values = _decode(emit, matrix.codes, matrix.element, packed_axis)
    if matrix.scales is not None:
        values = _apply_scale(emit, values, matrix.scales)
    return emit.cast(values, wide)


def _swap_last_axes(emit: Emitter, x: Value) -> Value:
    rank = len(x.type.shape)
    return emit.op("transpose", x, order=(*range(rank - 2), rank - 1, rank - 2))


def _decode(emit: Emitter, x: Value, element: Format, packed_axis: int) -> Value:
    """Read the bits of `x` as `element`. E2M1 has two to a byte, with the low nibble first."""
    if x.type.element is element:
        return x
    has_width = x.type.element.bits == max(element.bits, 8)
    require(has_width, "dtype", f"{x.type} cannot hold {element}")
    if element is not E2M1:
        return emit.bitcast(x, element)

    require_integer(x.type)
    nibbles = emit.stack([emit.with_constant("and", x, 0xF), emit.with_constant("ushr", x, 4)])
    rank = len(x.type.shape)
    order = (*range(packed_axis + 1), rank, *range(packed_axis + 1, rank))
    shape = list(x.type.shape)
    shape[packed_axis] *= 2
    codes = emit.reshape(emit.op("transpose", nibbles, order=order), tuple(shape))
    return emit.bitcast(codes, element)


def _apply_scale(emit: Emitter, x: Value, scale: Value) -> Value:
    """Multiply each block along the last axis by its scale, in float32."""
    shape = x.type.shape
    blocks = scale.type.shape
    fits = len(shape) == len(blocks) and shape[:-1] == blocks[:-1] and shape[-1] % blocks[-1] == 0
    require(fits, "shape", f"the scales {scale.type} do not divide {x.type} into blocks")

    element = scale.type.element
    is_valid = element.bits <= 32 if element.is_float else element.bits == 8
    message = f"scales must be E8M0 bytes or floats of up to 32 bits, not {element}"
    require(is_valid, "dtype", message)
    if not element.is_float:
        scale = emit.bitcast(scale, E8M0)

    factors = emit.reshape(emit.retype(scale, Type(FLOAT32, blocks)), (*blocks, 1))
    values = emit.reshape(emit.cast(x, FLOAT32), (*blocks, shape[-1] // blocks[-1]))
    return emit.reshape(emit.op("mul", values, factors), shape)


_unary = partial(Translation, operands=1, types=1, result_types=1)
TRANSLATIONS = {
    "tt.make_range": Translation(_make_range, operands=0, result_types=1),
    "tt.splat": _unary(_broadcast),
    "tt.broadcast": _unary(_broadcast),
    "tt.reshape": _unary(_reshape),
    "tt.expand_dims": _unary(_expand_dims),
    "tt.trans": _unary(_transpose),
    "tt.unsplat": Translation(_unsplat, operands=1, types=1),
    "tt.cat": Translation(_cat, operands=2, types=at_least(1), result_types=1),
    "tt.join": Translation(_join, operands=2, types=at_least(1), result_types=1),
    "tt.split": Translation(_split, operands=1, types=1, result_types=between(1, 2)),
    "tt.gather": Translation(_gather, operands=2, types=2, result_types=1),
    "tt.histogram": Translation(
        _histogram, operands=between(1, 2), types=at_least(1), result_types=1
    ),
    "tt.dot": Translation(_dot, operands=3, types=2, result_types=1),
    "tt.dot_scaled": Translation(_dot_scaled, operands=between(3, 5), result_types=1),
}
