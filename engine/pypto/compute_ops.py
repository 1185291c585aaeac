"""Translates PyPTO's element-wise operations, reductions and matrix products into IR.

`calls` binds a program's arguments to these functions by their signatures. The parameters after
`call` therefore have PyPTO's order and names, and any before it are fixed by the table in `calls`.
A parameter named `tmp` is a scratch tile, which affects only the precision of `rsqrt`.
"""

import operator
from collections.abc import Callable
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.elementwise import COMPARISONS
from tilewright.ir.operation import widest_format
from tilewright.ir.ops import Value
from tilewright.numerics.conventions import ROUNDINGS, Convention
from tilewright.numerics.formats import FLOAT32, INT32, Format
from tilewright.pypto.arguments import OpCall, as_axis, as_dtype
from tilewright.pypto.values import (
    L0C,
    TENSOR,
    TILE,
    UNKNOWN,
    EnumMember,
    Ref,
    describe,
    is_number,
    is_scalar,
)

CAST_MODES = ("none", *ROUNDINGS)
"""The rounding modes of `cast`, in the order in which PyPTO numbers them."""
_COARSE_RSQRT_ERROR = 1e-2
"""The relative error that PyPTO's own test of `rsqrt` allows a device (tests/st/runtime/ops)."""
_SCALAR_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "maximum": max,
    "minimum": min,
    "neg": operator.neg,
    "abs": abs,
}


def _emit(call: OpCall, kind: str, op: str, operands: list[Value], **attrs: Any) -> Ref:
    """Emit one op, and return its result as a new tile or tensor."""
    return call.builder.new_ref(kind, call.builder.emit(op, operands, **attrs))


def _scratch_values(tmp: Any) -> list[Value]:
    """Return an op's `scratch` attribute, which keeps its scratch tile live until the op runs."""
    return [tmp.storage.value] if isinstance(tmp, Ref) else []


def _require_same_dtype(lhs: Ref, rhs: Ref) -> None:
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

    def read(operand: Any) -> Value:
        if isinstance(operand, Ref):
            return call.builder.read(operand)
        is_fp32 = kind == TENSOR and isinstance(operand, float) and op not in ("sub", "compare")
        return call.builder.constant(operand, FLOAT32 if is_fp32 else refs[0].element)

    left = read(lhs)
    right = left if rhs is lhs else read(rhs)
    if op == "div" and kind == TILE and len(refs) == 2:
        _require_same_dtype(lhs, rhs)
    return _emit(call, kind, op, [left, right], **attrs)


def binary(op: str, call: OpCall, lhs: Any, rhs: Any) -> Any:
    """Translate `add` and its like. A generic call on two scalars gives a scalar."""
    if is_scalar(lhs) and is_scalar(rhs) and call.is_generic:
        return UNKNOWN if UNKNOWN in (lhs, rhs) else _SCALAR_FUNCTIONS[op](lhs, rhs)
    return _emit_binary(op, call, lhs, rhs)


def binary_with_scalar(op: str, call: OpCall, lhs: Any, rhs: Any) -> Ref:
    """Translate `adds` and its like, whose second operand must be a scalar."""
    call.check_operands(lhs)
    _require_scalar(rhs)
    return _emit_binary(op, call, lhs, rhs)


def unary(op: str, call: OpCall, tile: Any, tmp: Any = None) -> Any:
    """Translate `exp` and its like. A generic `neg` or `abs` of a scalar gives a scalar."""
    if is_number(tile) and op in _SCALAR_FUNCTIONS and call.is_generic:
        return _SCALAR_FUNCTIONS[op](tile)
    kind = call.check_operands(tile)
    return _emit(call, kind, op, [call.builder.read(tile)])


def rsqrt(call: OpCall, tile: Any, tmp: Any = None, high_precision: Any = False) -> Ref:
    """Translate `rsqrt`, which is coarse unless a scratch tile or `high_precision` refines it."""
    kind = call.check_operands(tile)
    is_refined = bool(high_precision) or tmp is not None
    relative_error = 0 if is_refined else _COARSE_RSQRT_ERROR
    return _emit(call, kind, "rsqrt", [call.builder.read(tile)], relative_error=relative_error)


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
    kind = call.check_operands(mask, lhs, rhs)
    if not mask.shape == lhs.shape == rhs.shape:
        message = f"the operands must have the same shape, but got {mask}, {lhs} and {rhs}"
        raise RuleViolation("shape", message)
    operands = [call.builder.read(operand) for operand in (mask, lhs, rhs)]
    return _emit(call, kind, "select", operands, scratch=_scratch_values(tmp))


def _require_vector(axis: int, tile: Ref, vector: Ref) -> None:
    """Check that `vector` has the shape of `tile`, but with an extent of 1 along `axis`."""
    if len(tile.shape) < 2:
        message = f"the first operand needs at least two axes, but got {tile}"
        raise RuleViolation("shape", message, "reshape it to two axes")
    expected = list(tile.shape)
    expected[axis] = 1
    if list(vector.shape) != expected:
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
    kind = call.check_operands(tile, vector)
    _require_vector(axis, tile, vector)
    return _emit(call, kind, op, [call.builder.read(tile), call.builder.read(vector)])


def expand_vector(axis: int, call: OpCall, tile: Any, vector: Any) -> Ref:
    """Translate `row_expand` and `col_expand`, which broadcast a vector to the shape of `tile`."""
    kind = call.check_operands(tile, vector)
    _require_vector(axis, tile, vector)
    element = widest_format([tile.element, vector.element], {})
    value = call.builder.convert(call.builder.read(vector), element)
    # `like` lets the source printer name the same tile when it writes the op out again.
    return _emit(call, kind, "broadcast", [value], shape=tile.shape, like=tile.storage.value)


def expand_scalar(call: OpCall, tile: Any, scalar: Any) -> Ref:
    """Translate `expands`, which broadcasts a scalar to the shape and dtype of `tile`."""
    kind = call.check_operands(tile)
    _require_scalar(scalar)
    value = call.builder.constant(scalar, tile.element, tile.shape)
    if value.origin:
        value.origin.attrs["like"] = tile.storage.value
    return call.builder.new_ref(kind, value)


def _emit_reduction(
    op: str, call: OpCall, tile: Ref, axis: int, keepdim: bool, tmp: Any = None
) -> Ref:
    return _emit(
        call,
        tile.kind,
        "reduce",
        [call.builder.read(tile)],
        combine=op,
        axis=axis,
        keepdims=keepdim,
        accumulator=FLOAT32,
        scratch=_scratch_values(tmp),
    )


def reduce(op: str, call: OpCall, tile: Any, axis: Any, keepdim: Any = False) -> Any:
    """Translate `sum`, `max` and `min` along an axis."""
    if is_scalar(tile) and op != "add":
        # In `pl.max(a, b)` and `pl.min(a, b)` of scalars, the second argument is an operand.
        return binary(op, call, tile, axis)
    call.check_operands(tile)
    return _emit_reduction(op, call, tile, as_axis(axis, tile), bool(keepdim))


def reduce_rows(op: str, call: OpCall, tile: Any, tmp: Any = None) -> Ref:
    """Translate `row_sum` and its like, which reduce each row to one element."""
    if call.check_operands(tile) == TILE:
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


def _rounding_of(mode: Any) -> str:
    """Return the rounding for a cast's mode, which is a name, a number or an enum member."""
    name = mode.name.lower() if isinstance(mode, EnumMember) else mode
    if name in range(len(CAST_MODES)):
        name = CAST_MODES[int(name)]
    if name not in CAST_MODES:
        message = f"the rounding mode {describe(mode)} is not supported"
        raise RuleViolation("unsupported", message, f"use one of {', '.join(CAST_MODES)}")
    return "rint" if name == "none" else name


def cast(call: OpCall, tile: Any, target_type: Any, mode: Any = "round", tmp: Any = None) -> Any:
    """Translate `cast`. Its default mode sends ties away from zero, unlike NumPy."""
    if is_number(tile) and isinstance(target_type, Format):
        return float(tile) if target_type.is_float else int(tile)
    kind = call.check_operands(tile)
    target = as_dtype(target_type)
    convention = Convention(_rounding_of(mode), "nonfinite")

    builder = call.builder
    if target is tile.element:
        builder.report("error", "dtype", f"the {tile} already has that dtype", "remove the cast")
    builder.check_aligned(tile.shape, target, "warning")
    return _emit(call, kind, "cast", [builder.read(tile)], element=target, convention=convention)


def matmul(
    call: OpCall,
    lhs: Any,
    rhs: Any,
    out_dtype: Any = None,
    a_trans: Any = False,
    b_trans: Any = False,
) -> Ref:
    requested = as_dtype(out_dtype) if out_dtype else None
    return _emit_product(call, lhs, rhs, a_trans, b_trans, requested=requested)


def matmul_acc(
    call: OpCall, acc: Any, lhs: Any, rhs: Any, a_trans: Any = False, b_trans: Any = False
) -> Ref:
    call.check_operands(acc, lhs, rhs)
    return _emit_product(call, lhs, rhs, a_trans, b_trans, acc=acc)


def _accumulator_dtype(lhs: Ref, rhs: Ref) -> Format:
    return FLOAT32 if lhs.element.is_float or rhs.element.is_float else INT32


def _product_dtype(lhs: Ref, rhs: Ref, acc: Ref | None, requested: Format | None) -> Format:
    """Return the dtype of a matrix product, and check `acc` and `out_dtype` against it.

    A product of tiles always has the accumulator's dtype. A product of tensors has the dtype that
    is requested, or else that of its operands, unless it is added to a 32-bit `acc`.
    """
    accumulator = _accumulator_dtype(lhs, rhs)
    if lhs.kind == TILE:
        _require_same_dtype(lhs, rhs)
        element = accumulator
    elif acc and acc.element is accumulator:
        element = accumulator
    else:
        element = requested or widest_format([lhs.element, rhs.element], {})

    product = f"the product of {lhs} and {rhs} is {element}"
    if acc and acc.element is not element:
        raise RuleViolation("dtype", f"{product}, so it cannot be added to the {acc}")
    if requested and requested is not element:
        raise RuleViolation("dtype", f"{product}, so out_dtype cannot be {requested}")
    return element


def _emit_product(
    call: OpCall,
    lhs: Ref,
    rhs: Ref,
    a_trans: Any,
    b_trans: Any,
    *,
    acc: Ref | None = None,
    requested: Format | None = None,
) -> Ref:
    """Emit `lhs @ rhs`, or `acc + lhs @ rhs`."""
    kind = call.check_operands(lhs, rhs)
    if len(lhs.shape) != 2 or len(rhs.shape) != 2:
        message = f"both operands must have two axes, but got {lhs} and {rhs}"
        raise RuleViolation("shape", message, "reshape them to two axes")
    element = _product_dtype(lhs, rhs, acc, requested)

    builder = call.builder
    left = builder.read(lhs)
    right = builder.read(rhs)
    if a_trans:
        left = builder.emit("transpose", [left], order=(1, 0), is_free=True)
    if b_trans:
        right = builder.emit("transpose", [right], order=(1, 0), is_free=True)
    operands = [left, right, builder.read(acc)] if acc else [left, right]

    # A product that goes from floats to integers, or the reverse, is summed first and then cast.
    accumulator = _accumulator_dtype(lhs, rhs)
    sum_dtype = element if element.is_float == accumulator.is_float else accumulator
    value = builder.emit("dot", operands, L0C, element=sum_dtype, accumulator=FLOAT32)
    return builder.new_ref(kind, builder.convert(value, element), is_product=True)
