"""Translates PyPTO's element-wise operations and reductions into IR. They see only valid elements.

`calls` binds a program's arguments to these functions by their signatures. The parameters after
`call` therefore have PyPTO's order and names, and any before it are fixed by the table in `calls`.
A parameter named `tmp` is a scratch tile, which affects only the precision of `rsqrt`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.elementwise import COMPARISONS
from tilewright.ir.operation import broadcast_shape, widest_format
from tilewright.ir.ops import Shape, Value
from tilewright.numerics.conventions import ROUNDINGS, Convention
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.pypto import scalars
from tilewright.pypto.arguments import OpCall, as_axis, as_choice, as_dtype
from tilewright.pypto.values import (
    TENSOR,
    TILE,
    Ref,
    describe,
    is_scalar,
)
from tilewright.pypto.windows import at_least_one, boxed_ref, read_valid

CAST_MODES = ("none", *ROUNDINGS)
"""The rounding modes of `cast`, in the order in which PyPTO numbers them."""
_COARSE_RSQRT_ERROR = 1e-2
"""The relative error that PyPTO's own test of `rsqrt` allows a device (tests/st/runtime/ops)."""
_SCALAR_FUNCTIONS = {"div": "truediv"} | {
    name: name for name in ("add", "sub", "mul", "maximum", "minimum", "neg", "abs")
}


def _result_box(refs: Sequence[Ref]) -> tuple[Shape, Shape]:
    """Return the shape of an element-wise result, and its valid box.

    Each axis has the valid extent of the first operand that is not broadcast along it.
    """
    shape = broadcast_shape([ref.shape for ref in refs], {})
    if all(ref.valid == ref.shape for ref in refs):
        return shape, shape
    box = list(shape)
    for ref in reversed(refs):
        for axis in range(-len(ref.shape), 0):
            if ref.shape[axis] == shape[axis]:
                box[axis] = ref.valid[axis]
    return shape, tuple(box)


def _read_within(call: OpCall, ref: Ref, box: Shape) -> Value:
    """Return the part of an operand that a result with this valid box needs."""
    extents = at_least_one(box[len(box) - len(ref.shape) :])
    return call.builder.read(ref, box=tuple(map(min, extents, ref.shape)))


def _emit(call: OpCall, op: str, refs: Sequence[Ref], **attrs: Any) -> Ref:
    """Emit one element-wise op, and return its result as a new tile or tensor."""
    shape, box = _result_box(refs)
    value = call.builder.emit(op, [_read_within(call, ref, box) for ref in refs], **attrs)
    return boxed_ref(call.builder, refs[0], value, shape, box)


def _scratch_values(tmp: Any) -> list[Value]:
    """Return an op's `scratch` attribute, which keeps its scratch tile live until the op runs."""
    return [tmp.storage.value] if isinstance(tmp, Ref) else []


def require_same_dtype(lhs: Ref, rhs: Ref) -> None:
    if lhs.element is not rhs.element:
        message = f"the operands must have the same dtype, but got {lhs} and {rhs}"
        raise RuleViolation("dtype", message, "convert one of them with pl.cast")


def _require_scalar(value: Any) -> None:
    if not is_scalar(value):
        raise RuleViolation(
            "kind",
            f"the second operand must be a scalar, not {describe(value)}",
            "pass a number, or use the operation whose name has no final s",
        )


def _emit_binary(op: str, call: OpCall, lhs: Any, rhs: Any, **attrs: Any) -> Ref:
    """Emit an element-wise op of two operands, one of which may be a scalar.

    The scalar takes the dtype of the other operand. The exception is a float beside a tensor,
    which is FP32 in every operation but a subtraction or a comparison.
    """
    refs = [operand for operand in (lhs, rhs) if not is_scalar(operand)]
    if not refs:
        call.check_refs(lhs)  # This raises, since a scalar is neither a tile nor a tensor.
    kind = call.check_operands(*refs)
    shape, box = _result_box(refs)

    def read(operand: Any) -> Value:
        if isinstance(operand, Ref):
            return _read_within(call, operand, box)
        is_fp32 = kind == TENSOR and isinstance(operand, float) and op not in ("sub", "compare")
        return call.builder.constant(operand, FLOAT32 if is_fp32 else refs[0].element)

    left = read(lhs)
    right = left if rhs is lhs else read(rhs)
    if op == "div" and kind == TILE and len(refs) == 2:
        require_same_dtype(lhs, rhs)
    value = call.builder.emit(op, [left, right], **attrs)
    return boxed_ref(call.builder, refs[0], value, shape, box)


def binary(op: str, call: OpCall, lhs: Any, rhs: Any) -> Any:
    """Translate `add` and its like. A generic call on two scalars gives a scalar."""
    if is_scalar(lhs) and is_scalar(rhs) and call.is_generic and op in _SCALAR_FUNCTIONS:
        return scalars.compute(call.builder, _SCALAR_FUNCTIONS[op], lhs, rhs)
    return _emit_binary(op, call, lhs, rhs)


def partial_binary(op: str, call: OpCall, lhs: Any, rhs: Any) -> Ref:
    """Translate `part_add` and its like, which copy `lhs` where `rhs` is not valid."""
    builder = call.builder
    call.check_operands(lhs, rhs)
    require_same_dtype(lhs, rhs)
    if lhs.shape != rhs.shape:
        raise RuleViolation("shape", f"the operands must have one shape, but got {lhs} and {rhs}")
    value = read_valid(builder, lhs)
    common = tuple(map(min, lhs.valid, rhs.valid))
    if all(common):
        both = builder.emit(op, [builder.crop(value, common), builder.read(rhs, box=common)])
        value = builder.overlay(value, both, is_free=True)
    return boxed_ref(builder, lhs, value, lhs.shape, lhs.valid)


def binary_with_scalar(op: str, call: OpCall, lhs: Any, rhs: Any) -> Ref:
    """Translate `adds` and its like, whose second operand must be a scalar."""
    call.check_operands(lhs)
    _require_scalar(rhs)
    return _emit_binary(op, call, lhs, rhs)


def unary(op: str, call: OpCall, tile: Any, tmp: Any = None) -> Any:
    """Translate `exp` and its like. A generic `neg` or `abs` of a scalar gives a scalar."""
    if is_scalar(tile) and op in _SCALAR_FUNCTIONS and call.is_generic:
        return scalars.compute(call.builder, op, tile)
    call.check_operands(tile)
    return _emit(call, op, [tile])


def rsqrt(call: OpCall, tile: Any, tmp: Any = None, high_precision: Any = False) -> Ref:
    """Translate `rsqrt`, which is coarse unless a scratch tile or `high_precision` refines it."""
    call.check_operands(tile)
    is_refined = bool(high_precision) or tmp is not None
    relative_error = 0 if is_refined else _COARSE_RSQRT_ERROR
    return _emit(call, "rsqrt", [tile], relative_error=relative_error)


def compare(call: OpCall, lhs: Any, rhs: Any, cmp_type: Any = 0) -> Ref:
    """Translate `cmp` and `cmps`, which give 1 where the comparison holds and 0 elsewhere."""
    if cmp_type not in range(len(COMPARISONS)):
        raise RuleViolation(
            "unsupported",
            f"the cmp_type {describe(cmp_type)} is not supported",
            "use 0 to 5, which stand for ==, !=, <, <=, > and >=",
        )
    mask = _emit_binary("compare", call, lhs, rhs, test=list(COMPARISONS)[int(cmp_type)])
    mask.storage.is_mask = True
    return mask


def select(call: OpCall, mask: Any, lhs: Any, rhs: Any, tmp: Any = None) -> Ref:
    """Translate `sel`, which takes `lhs` where the mask is set and `rhs` elsewhere."""
    call.check_operands(mask, lhs, rhs)
    if not mask.shape == lhs.shape == rhs.shape:
        message = f"the operands must have the same shape, but got {mask}, {lhs} and {rhs}"
        raise RuleViolation("shape", message)
    return _emit(call, "select", [mask, lhs, rhs], scratch=_scratch_values(tmp))


def _require_vector(axis: int, tile: Ref, vector: Ref) -> None:
    """Check that `vector` has the shape of `tile`, but with an extent of 1 along `axis`."""
    if len(tile.shape) < 2:
        message = f"the first operand needs at least two axes, but got {tile}"
        raise RuleViolation("shape", message, "reshape it to two axes")
    expected = list(tile.shape)
    expected[axis] = 1
    if [1] * (len(expected) - len(vector.shape)) + list(vector.shape) != expected:
        raise RuleViolation(
            "shape",
            f"an operand of shape {list(tile.shape)} needs a vector of shape {expected}, "
            f"not {list(vector.shape)}",
            f"reduce, slice or reshape the vector to {expected}",
        )


def binary_with_vector(
    op: str, axis: int, call: OpCall, tile: Any, vector: Any, tmp: Any = None
) -> Ref:
    """Translate `row_expand_add` and its like, which broadcast a vector along `axis`."""
    call.check_operands(tile, vector)
    _require_vector(axis, tile, vector)
    return _emit(call, op, [tile, vector])


def exp_of_difference(axis: int, call: OpCall, tile: Any, vector: Any, tmp: Any = None) -> Ref:
    """Translate `row_expand_expdif` and `col_expand_expdif`."""
    return _emit(call, "exp", [binary_with_vector("sub", axis, call, tile, vector)])


def expand_vector(axis: int, call: OpCall, tile: Any, vector: Any) -> Ref:
    """Translate `row_expand` and `col_expand`, which broadcast a vector to the shape of `tile`."""
    builder = call.builder
    call.check_operands(tile, vector)
    _require_vector(axis, tile, vector)
    element = widest_format([tile.element, vector.element], {})
    value = builder.convert(_read_within(call, vector, tile.valid), element)
    # `like` lets the source printer name the same tile when it writes the op out again.
    like = tile.storage.value
    value = builder.emit("broadcast", [value], shape=at_least_one(tile.valid), like=like)
    return boxed_ref(builder, tile, value, tile.shape, tile.valid)


def expand_scalar(call: OpCall, tile: Any, scalar: Any) -> Ref:
    """Translate `expands`, which broadcasts a scalar to the shape and dtype of `tile`."""
    kind = call.check_operands(tile)
    _require_scalar(scalar)
    value = call.builder.constant(scalar, tile.element, tile.shape)
    if value.origin:
        value.origin.attrs["like"] = tile.storage.value
    return replace(call.builder.new_ref(kind, value), valid=tile.valid)


def _emit_reduction(
    op: str, call: OpCall, tile: Ref, axis: int, keepdim: bool, tmp: Any = None
) -> Ref:
    """Reduce the valid elements. `op` combines two elements, or is "argmax" or "argmin"."""
    builder = call.builder
    if tile.valid[axis] == 0:
        message = f"the {tile} has no valid element along axis {axis}, so it cannot be reduced"
        raise RuleViolation("bounds", message)
    value = read_valid(builder, tile)
    if op.startswith("arg"):
        value = _emit_position(call, value, axis, is_minimum=op == "argmin")
    else:
        value = builder.emit(
            "product" if op == "mul" else "reduce",
            [value],
            combine=op,
            axis=axis,
            keepdims=keepdim,
            accumulator=FLOAT32,
            scratch=_scratch_values(tmp),
        )
    kept = (1,) if keepdim else ()
    shape, box = ((*x[:axis], *kept, *x[axis + 1 :]) for x in (tile.shape, tile.valid))
    return boxed_ref(builder, tile, value, shape, box)


def _emit_position(call: OpCall, value: Value, axis: int, is_minimum: bool) -> Value:
    """Emit the first position of the extreme element along an axis."""
    builder = call.builder
    if not value.type.element.is_float:
        raise RuleViolation("dtype", f"the operand must be FP16 or FP32, not {value.type}")
    order = list(range(len(value.type.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    value = builder.transpose(builder.emit("neg", [value]) if is_minimum else value, order)
    positions = builder.emit("argsort", [value])
    return builder.transpose(builder.crop(positions, (*value.type.shape[:-1], 1)), order)


def reduce(op: str, call: OpCall, tile: Any, axis: Any, keepdim: Any = False) -> Any:
    """Translate `sum`, `max` and `min` along an axis."""
    if is_scalar(tile) and op != "add":
        # In `pl.max(a, b)` and `pl.min(a, b)` of scalars, the second argument is an operand.
        return binary(op, call, tile, axis)
    call.check_operands(tile)
    return _emit_reduction(op, call, tile, as_axis(axis, tile), bool(keepdim))


def reduce_rows(op: str, call: OpCall, tile: Any, tmp: Any = None) -> Ref:
    """Translate `row_sum` and its like, which reduce each row to one element."""
    if call.check_operands(tile) == TILE and not op.startswith("arg"):
        _check_scratch(call, tile, tmp)
    return _emit_reduction(op, call, tile, as_axis(-1, tile), keepdim=True, tmp=tmp)


def _check_scratch(call: OpCall, tile: Ref, tmp: Any) -> None:
    """Check that a row reduction has a scratch tile of its operand's dtype and size."""
    fix = f"pass pl.create_tile({list(tile.shape)}, dtype=...) with the operand's dtype"
    if tmp is None:
        message = f"the second argument must be a scratch tile at least as large as the {tile}"
        raise RuleViolation("shape", message, fix)
    call.check_refs(tile, tmp)
    if tmp.element is not tile.element:
        message = f"the scratch {tmp} must have the same dtype as the {tile}"
        call.builder.report("error", "dtype", message, fix)
    elif tmp.storage.value.type.size < tile.storage.value.type.size:
        message = f"the scratch {tmp} must be at least as large as the {tile}"
        call.builder.report("error", "shape", message, fix)


def reduce_columns(op: str, call: OpCall, tile: Any, tmp: Any = None) -> Ref:
    """Translate `col_sum` and its like, which reduce each column to one element."""
    call.check_operands(tile)
    return _emit_reduction(op, call, tile, as_axis(-2, tile), keepdim=True, tmp=tmp)


def cast(call: OpCall, tile: Any, target_type: Any, mode: Any = "round", tmp: Any = None) -> Any:
    """Translate `cast`. Its default mode sends a tile's ties away from zero, unlike NumPy."""
    builder = call.builder
    rounding = as_choice(mode, CAST_MODES, "rounding mode")
    if is_scalar(tile) and isinstance(target_type, Format):
        if rounding != "round":
            raise RuleViolation("unsupported", "the cast of a scalar takes no rounding mode")
        return scalars.convert_scalar(builder, tile, target_type)
    call.check_operands(tile)
    target = as_dtype(target_type)
    convention = Convention("rint" if rounding == "none" else rounding, "nonfinite")

    if target is tile.element:
        builder.report("error", "dtype", f"the {tile} already has that dtype", "remove the cast")
    builder.check_aligned(tile.shape, target, "warning")
    return _emit(call, "cast", [tile], element=target, convention=convention)
