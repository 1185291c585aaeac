"""PyPTO's computing operations, translated. Parameters have the names that keywords may use."""

import operator
from collections.abc import Callable
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.elementwise import COMPARISONS
from tilewright.ir.operation import promoted
from tilewright.ir.ops import Value
from tilewright.numerics.conventions import ROUNDINGS, Convention
from tilewright.numerics.formats import FLOAT32, INT32, Format
from tilewright.pypto.arguments import Call, Name, axis_of, described, dtype_of, is_number
from tilewright.pypto.builder import L0C, TENSOR, TILE, UNKNOWN, Ref

MODES = ("none", *ROUNDINGS)
_ON_SCALARS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "maximum": max,
    "minimum": min,
    "neg": operator.neg,
    "abs": abs,
}


def _is_scalar(value: Any) -> bool:
    return is_number(value) or value is UNKNOWN


def _operands(call: Call, op: str, lhs: Any, rhs: Any) -> tuple[str, list[Value]]:
    """A scalar takes its tile's type. With a tensor a float one is FP32, except in `sub`."""
    refs = [operand for operand in (lhs, rhs) if not _is_scalar(operand)]
    kind, builder = call.computes(*refs or [lhs]), call.builder

    def value(operand: Any) -> Value:
        if isinstance(operand, Ref):
            return builder.read(operand)
        is_wide = kind == TENSOR and isinstance(operand, float) and op not in ("sub", "compare")
        return builder.scalar(operand, FLOAT32 if is_wide else refs[0].element)

    first = value(lhs)
    return kind, [first, first if rhs is lhs else value(rhs)]


def _require_equal_types(lhs: Ref, rhs: Ref) -> None:
    if lhs.element is not rhs.element:
        raise RuleViolation(
            "dtype", f"needs one type, not {lhs} and {rhs}", "cast one with pl.cast"
        )


def binary(op: str, call: Call, lhs: Any, rhs: Any) -> Any:
    if _is_scalar(lhs) and _is_scalar(rhs) and call.is_generic:
        return UNKNOWN if UNKNOWN in (lhs, rhs) else _ON_SCALARS[op](lhs, rhs)
    kind, operands = _operands(call, op, lhs, rhs)
    if op == "div" and kind == TILE and isinstance(lhs, Ref) and isinstance(rhs, Ref):
        _require_equal_types(lhs, rhs)
    return call.builder.hold(kind, call.builder.emit(op, operands))


def _require_scalar(value: Any) -> None:
    if not _is_scalar(value):
        raise RuleViolation(
            "kind", f"needs a scalar, not {described(value)}", "drop the final s of the name"
        )


def with_scalar(op: str, call: Call, lhs: Any, rhs: Any) -> Any:
    call.computes(lhs)
    _require_scalar(rhs)
    return binary(op, call, lhs, rhs)


def unary(op: str, call: Call, tile: Any, tmp: Any = None) -> Any:
    if is_number(tile) and op in _ON_SCALARS and call.is_generic:
        return _ON_SCALARS[op](tile)
    kind = call.computes(tile)
    return call.builder.hold(kind, call.builder.emit(op, [call.builder.read(tile)]))


def compare(call: Call, lhs: Any, rhs: Any, cmp_type: Any = 0) -> Ref:
    if cmp_type not in range(len(COMPARISONS)):
        raise RuleViolation("unsupported", f"the cmp_type {described(cmp_type)}", "use 0 to 5")
    kind, operands = _operands(call, "compare", lhs, rhs)
    result = call.builder.hold(
        kind, call.builder.emit("compare", operands, test=list(COMPARISONS)[int(cmp_type)])
    )
    result.storage.is_mask = True
    return result


def select(call: Call, mask: Any, lhs: Any, rhs: Any, tmp: Any = None) -> Ref:
    kind, builder = call.computes(mask, lhs, rhs), call.builder
    if not mask.shape == lhs.shape == rhs.shape:
        raise RuleViolation("shape", f"needs one shape, not {mask}, {lhs} and {rhs}")
    scratch = [tmp.storage.value] if isinstance(tmp, Ref) else []
    return builder.hold(
        kind, builder.emit("select", list(map(builder.read, (mask, lhs, rhs))), scratch=scratch)
    )


def _require_vector(axis: int, tile: Ref, vector: Ref) -> None:
    """`axis` is the one that the vector lacks."""
    wanted = list(tile.shape)
    if len(wanted) > 1:
        wanted[axis] = 1
    if list(vector.shape) != wanted or len(wanted) < 2:
        message = f"{list(tile.shape)} needs the vector {wanted}, not {list(vector.shape)}"
        raise RuleViolation("shape", message, f"reduce, slice or reshape the vector to {wanted}")


def expanding(op: str, axis: int, call: Call, tile: Any, vector: Any, tmp: Any = None) -> Ref:
    kind, builder = call.computes(tile, vector), call.builder
    _require_vector(axis, tile, vector)
    return builder.hold(kind, builder.emit(op, [builder.read(tile), builder.read(vector)]))


def expand(axis: int, call: Call, tile: Any, vector: Any) -> Ref:
    kind, builder = call.computes(tile, vector), call.builder
    _require_vector(axis, tile, vector)
    value, element = builder.read(vector), promoted([tile.element, vector.element], {})
    if element is not vector.element:
        value = builder.emit(
            "cast", [value], element=element, convention=Convention("rint", "nonfinite")
        )
    return builder.hold(
        kind, builder.emit("broadcast", [value], shape=tile.shape, like=tile.storage.value)
    )


def expands(call: Call, tile: Any, scalar: Any) -> Ref:
    kind = call.computes(tile)
    _require_scalar(scalar)
    value = call.builder.scalar(scalar, tile.element, tile.shape)
    if value.origin:
        value.origin.attrs["like"] = tile.storage.value
    return call.builder.hold(kind, value)


def _reduced(op: str, call: Call, tile: Ref, axis: int, keeps: bool, scratch: Any = None) -> Ref:
    builder, held = call.builder, [scratch.storage.value] if isinstance(scratch, Ref) else []
    attrs: dict[str, Any] = {
        "combine": op,
        "axis": axis,
        "keeps": keeps,
        "accumulator": FLOAT32,
        "scratch": held,
    }
    return builder.hold(tile.kind, builder.emit("reduce", [builder.read(tile)], **attrs))


def reduce(op: str, call: Call, tile: Any, axis: Any, keepdim: Any = False) -> Any:
    if _is_scalar(tile) and op != "add":
        return binary(op, call, tile, axis)
    call.computes(tile)
    return _reduced(op, call, tile, axis_of(axis, tile), bool(keepdim))


def reduce_rows(op: str, call: Call, tile: Any, tmp: Any = None) -> Ref:
    if call.computes(tile) == TILE:
        fix = f"pass pl.create_tile({list(tile.shape)}, dtype=...) of the tile's type"
        if tmp is None:
            raise RuleViolation("shape", f"needs a scratch tile, no smaller than {tile}", fix)
        call.refs(tile, tmp)
        if tmp.element is not tile.element:
            call.builder.report("error", "dtype", f"the scratch for {tile} is {tmp}", fix)
        elif tmp.storage.value.type.size < tile.storage.value.type.size:
            call.builder.report("error", "shape", f"the scratch for {tile} is only {tmp}", fix)
    return _reduced(op, call, tile, axis_of(-1, tile), True, tmp)


def reduce_columns(op: str, call: Call, tile: Any, tmp: Any = None) -> Ref:
    call.computes(tile)
    return _reduced(op, call, tile, axis_of(-2, tile), True, tmp)


def cast(call: Call, tile: Any, target_type: Any, mode: Any = "round", tmp: Any = None) -> Any:
    if is_number(tile) and isinstance(target_type, Format):
        return float(tile) if target_type.is_float else int(tile)
    kind, target, builder = call.computes(tile), dtype_of(target_type), call.builder
    name = mode.text.rpartition(".")[2].lower() if isinstance(mode, Name) else mode
    if name not in MODES and name not in range(len(MODES)):
        raise RuleViolation(
            "unsupported", f"the mode {described(mode)}", f"use one of {', '.join(MODES)}"
        )
    if target is tile.element:
        builder.report("error", "dtype", f"{tile} has that type already", "leave the cast out")
    rounding = name if isinstance(name, str) else MODES[int(name)]
    convention = Convention("rint" if rounding == "none" else rounding, "nonfinite")
    builder.check_aligned(tile.shape, target, "warning")
    return builder.hold(
        kind, builder.emit("cast", [builder.read(tile)], element=target, convention=convention)
    )


def matmul(
    call: Call,
    lhs: Any,
    rhs: Any,
    out_dtype: Any = None,
    a_trans: Any = False,
    b_trans: Any = False,
) -> Ref:
    return _product(call, lhs, rhs, None, out_dtype and dtype_of(out_dtype), (a_trans, b_trans))


def matmul_acc(
    call: Call, acc: Any, lhs: Any, rhs: Any, a_trans: Any = False, b_trans: Any = False
) -> Ref:
    call.computes(acc, lhs, rhs)
    return _product(call, lhs, rhs, acc, None, (a_trans, b_trans))


def _product(
    call: Call, lhs: Ref, rhs: Ref, acc: Ref | None, out: Format | None, flips: tuple[Any, Any]
) -> Ref:
    kind, builder = call.computes(lhs, rhs), call.builder
    if len(lhs.shape) != 2 or len(rhs.shape) != 2:
        raise RuleViolation(
            "shape", f"needs two matrices, not {lhs} and {rhs}", "reshape them to two axes"
        )
    own = promoted([lhs.element, rhs.element], {})
    wide = FLOAT32 if own.is_float else INT32
    if kind == TILE:
        _require_equal_types(lhs, rhs)
    element = out or (wide if kind == TILE or (acc and acc.element is wide) else own)
    if (acc and acc.element is not element) or (kind == TILE and element is not wide):
        made = wide if kind == TILE else element
        raise RuleViolation("dtype", f"the product of {lhs} and {rhs} is {made}, not {acc or out}")
    values = [builder.read(lhs), builder.read(rhs)]
    values = [
        builder.emit("transpose", [value], order=(1, 0), is_free=True) if flip else value
        for value, flip in zip(values, flips, strict=True)
    ]
    summed = element if element.is_float == own.is_float else wide
    operands = [*values, *([builder.read(acc)] if acc else [])]
    value = builder.emit("dot", operands, L0C, element=summed, accumulator=FLOAT32)
    if summed is not element:
        value = builder.emit(
            "cast", [value], element=element, convention=Convention("rint", "nonfinite")
        )
    return builder.hold(kind, value, is_product=True)
