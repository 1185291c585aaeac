"""Translating the elementwise operations: those of `arith` and `math`, and some of `tt`."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import quote
from tilewright.ir.functions import monotone
from tilewright.ir.ops import Type, Value
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, FLOAT32, FORMATS
from tilewright.triton.checks import (
    refuse_unsupported,
    require,
    require_float,
    require_integer,
    require_same_shape,
    require_types,
)
from tilewright.triton.emitter import Emitter
from tilewright.triton.inline_asm import emit_inline_asm
from tilewright.triton.libdevice import emit_extern, emit_float_function
from tilewright.triton.libdevice_math import FAST_DIVISION, FLOAT_FUNCTIONS
from tilewright.triton.literals import parse_constant
from tilewright.triton.syntax import unquote
from tilewright.triton.ttir_ops import Translation, TtirOp, at_least, between
from tilewright.triton.ttir_types import is_block_pointer

_INT8 = FORMATS["int8"]

# The three dicts below map a TTIR operation to the IR op that it becomes.
_UNARY_FLOAT_OPS = {
    "arith.negf": "neg",
    "math.absf": "abs",
    "math.exp": "exp",
    "math.exp2": "exp2",
    "math.tanh": "tanh",
    "tt.precise_sqrt": "precise_sqrt",
}
_LIBDEVICE_OPS = ("floor", "ceil", "log", "log2", "sin", "cos", "sqrt", "rsqrt", "erf")
"""The operations of `math` that Triton compiles to the libdevice function of the same name."""
_BINARY_FLOAT_OPS = {
    "arith.addf": "add",
    "arith.subf": "sub",
    "arith.mulf": "mul",
    "arith.divf": "div",
    "arith.minnumf": "minnum",
    "arith.maxnumf": "maxnum",
    "arith.minimumf": "minimum",
    "arith.maximumf": "maximum",
    "tt.precise_divf": "precise_div",
}
_BINARY_INTEGER_OPS = {
    "arith.addi": "add",
    "arith.subi": "sub",
    "arith.muli": "mul",
    "arith.divsi": "div",
    "arith.divui": "udiv",
    "arith.remsi": "rem",
    "arith.remui": "urem",
    "arith.andi": "and",
    "arith.ori": "or",
    "arith.xori": "xor",
    "arith.shli": "shl",
    "arith.shrsi": "shr",
    "arith.shrui": "ushr",
    "arith.minsi": "minimum",
    "arith.minui": "umin",
    "arith.maxsi": "maximum",
    "arith.maxui": "umax",
    "tt.mulhiui": "umulhi",
}
_ROUNDING_MODES = {
    "rtz": "trunc",
    "toward_zero": "trunc",
    "downward": "floor",
    "upward": "ceil",
    "to_nearest_away": "round",
}


class _FloatPredicate(NamedTuple):
    """A predicate of `arith.cmpf`, as attributes of the IR's `compare` op."""

    test: str
    if_nan: bool | None = None
    """The answer where an operand is NaN, or None if the plain test already gives that answer."""


_FLOAT_PREDICATES = {
    **{f"o{test}": _FloatPredicate(test) for test in ("eq", "lt", "le", "gt", "ge")},
    **{f"u{test}": _FloatPredicate(test, if_nan=True) for test in ("eq", "lt", "le", "gt", "ge")},
    "one": _FloatPredicate("ne", if_nan=False),
    "une": _FloatPredicate("ne"),
    "ord": _FloatPredicate("true", if_nan=False),
    "uno": _FloatPredicate("false", if_nan=True),
    "true": _FloatPredicate("true", if_nan=True),
    "false": _FloatPredicate("false", if_nan=False),
}
_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def _require_operands_like_result(ttir: TtirOp) -> None:
    require_types(ttir.operand_types, [ttir.result_type] * len(ttir.operands))


def _float_op(name: str, emit: Emitter, ttir: TtirOp) -> Value:
    require_float(ttir.result_type)
    _require_operands_like_result(ttir)
    return emit.op(name, *ttir.operands, result_type=ttir.result_type)


def _libdevice_op(name: str, emit: Emitter, ttir: TtirOp) -> Value:
    require_float(ttir.result_type)
    _require_operands_like_result(ttir)
    return emit_float_function(emit, name, *ttir.operands)


def _approximate_division(emit: Emitter, ttir: TtirOp) -> Value:
    require_float(ttir.result_type)
    _require_operands_like_result(ttir)
    return emit.function(FAST_DIVISION, *ttir.operands)


def _integer_op(name: str, emit: Emitter, ttir: TtirOp) -> Value:
    require_integer(ttir.result_type)
    _require_operands_like_result(ttir)
    if ttir.result_type.element is not BOOL or name in ("and", "or", "xor"):
        return emit.op(name, *ttir.operands, result_type=ttir.result_type)

    # NumPy's booleans do not wrap as i1 does, so the arithmetic is done in 8 bits.
    widened = [emit.resize(x, _INT8, is_unsigned=name.startswith("u")) for x in ttir.operands]
    return emit.resize(emit.op(name, *widened), BOOL)


def _float_remainder(emit: Emitter, ttir: TtirOp) -> Value:
    """Emit fma(-trunc(a / b), b, a), as a GPU does. It departs from fmod for large quotients."""
    element = ttir.result_type.element
    require_float(ttir.result_type)
    _require_operands_like_result(ttir)

    a, b = ttir.operands
    if element.bits < 32:
        a = emit.cast(a, FLOAT32)
        b = emit.cast(b, FLOAT32)
    quotient = emit.function(FLOAT_FUNCTIONS["trunc"], emit.op("precise_div", a, b))
    remainder = emit.op("fma", emit.op("neg", quotient), b, a)
    is_b_infinite = emit.compare("eq", emit.op("abs", b), math.inf)
    return emit.cast(emit.op("select", is_b_infinite, a, remainder), element)


def _clamped(x: Array, low: Array, high: Array) -> Array:
    """Clamp a NaN to the lower bound. With symmetric bounds, Hopper keeps its sign instead."""
    is_symmetric_nan = np.isnan(x) & (low == -high)
    return np.where(is_symmetric_nan, np.copysign(high, x), np.fmin(np.fmax(x, low), high))


_CLAMP = monotone("clamp", _clamped, ulps=None, arity=3)


def _clamp(emit: Emitter, ttir: TtirOp) -> Value:
    require_float(ttir.result_type)
    _require_operands_like_result(ttir)
    x, low, high = ttir.operands
    if ttir.attributes.get("propagateNan") == "all":
        return emit.op("minimum", emit.op("maximum", x, low), high)
    return emit.function(_CLAMP, x, low, high)


def _constant(emit: Emitter, ttir: TtirOp) -> Value:
    result_type = ttir.result_type if ttir.result_types else Type(BOOL)  # `true` has no type.
    values = parse_constant(ttir.head, result_type.element)
    message = f"{values.size:,} values cannot fill {result_type}"
    require(values.size in (1, result_type.size), "shape", message)
    return emit.op("constant", result_type=result_type, values=values)


def _poison(emit: Emitter, ttir: TtirOp) -> Value:
    """Emit zero, since a poison value may be anything."""
    return emit.constant(0, ttir.result_type)


def _compare_floats(emit: Emitter, ttir: TtirOp) -> Value:
    require_float(ttir.types[0])
    require_types(ttir.operand_types, [ttir.types[0]] * 2)
    name = ttir.keyword("the predicate")
    if name not in _FLOAT_PREDICATES:
        refuse_unsupported(f"the predicate {quote(name)}")
    predicate = _FLOAT_PREDICATES[name]
    a, b = ttir.operands
    return emit.compare(predicate.test, a, b, if_nan=predicate.if_nan)


def _compare_integers(emit: Emitter, ttir: TtirOp) -> Value:
    operand_type = ttir.types[0]
    if not operand_type.pointee:
        require_integer(operand_type)
    require_types(ttir.operand_types, [operand_type] * 2)
    predicate = ttir.keyword("the predicate")
    if predicate not in _INTEGER_PREDICATES:
        refuse_unsupported(f"the predicate {quote(predicate)}")

    a, b = ttir.operands
    if operand_type.element is BOOL and predicate.startswith("s"):
        a, b = b, a  # As a signed i1, true is -1 and so is less than false.
    return emit.compare(predicate[-2:], a, b, unsigned=predicate.startswith("u"))


def _select(emit: Emitter, ttir: TtirOp) -> Value:
    result_type = ttir.result_type
    is_elementwise = bool(ttir.operands[0].type.shape)
    condition_type = Type(BOOL, result_type.shape if is_elementwise else ())
    require_types(ttir.operand_types, [condition_type, result_type, result_type])
    return emit.op("select", *ttir.operands, result_type=result_type)


def _conversion_operand(ttir: TtirOp) -> Value:
    """Return the operand of a conversion, which must have the stated type and keep its shape."""
    require_types(ttir.operand_types, ttir.types)
    require_same_shape([ttir.types[0], ttir.result_type], "the operand and the result")
    return ttir.operands[0]


def _float_to_float(emit: Emitter, ttir: TtirOp) -> Value:
    """Emit a cast, which saturates if its result has 8 bits, as a GPU's does."""
    x = _conversion_operand(ttir)
    require_float(x.type)
    require_float(ttir.result_type)
    element = ttir.result_type.element
    modes = [_ROUNDING_MODES[word] for word in ttir.keywords if word in _ROUNDING_MODES]
    rounding = modes[0] if modes else "rint"
    overflow = "saturate" if element.bits == 8 else "nonfinite"
    return emit.cast(x, element, Convention(rounding, overflow))


def _integer_to_integer(emit: Emitter, ttir: TtirOp, is_unsigned: bool = False) -> Value:
    x = _conversion_operand(ttir)
    require_integer(x.type)
    require_integer(ttir.result_type)
    return emit.resize(x, ttir.result_type.element, is_unsigned)


def _integer_to_float(emit: Emitter, ttir: TtirOp, is_unsigned: bool = False) -> Value:
    x = _conversion_operand(ttir)
    require_integer(x.type)
    require_float(ttir.result_type)
    if x.type.element is BOOL:
        x = emit.resize(x, _INT8, is_unsigned)
    return emit.cast(x, ttir.result_type.element, unsigned=is_unsigned)


def _float_to_integer(emit: Emitter, ttir: TtirOp, is_unsigned: bool = False) -> Value:
    x = _conversion_operand(ttir)
    require_float(x.type)
    require_integer(ttir.result_type)
    # The compiler skips a widening before the conversion, which changes what a NaN becomes.
    narrower = x.origin.operands[0] if x.origin and x.origin.name == "cast" else x
    if narrower.type.element.is_float and narrower.type.element.bits < x.type.element.bits:
        x = narrower
    return emit.convert("to_integer", x, ttir.result_type.element, unsigned=is_unsigned)


def _bitcast(emit: Emitter, ttir: TtirOp) -> Value:
    """Reinterpret the bits of a number or of a pointer, which is an int64 address."""
    x = _conversion_operand(ttir)
    result_type = ttir.result_type
    require(not is_block_pointer(result_type), "dtype", "cannot make a block pointer")
    has_same_width = result_type.element.bits == x.type.element.bits
    require(has_same_width, "dtype", f"{x.type} and {result_type} differ in width")
    if result_type.element is x.type.element:
        return emit.retype(x, result_type)
    return emit.bitcast(x, result_type.element)


def _require_elementwise(ttir: TtirOp) -> None:
    require_types(ttir.operand_types, ttir.types)
    require_same_shape([*ttir.types, *ttir.result_types], "the operands and results")


def _extern(emit: Emitter, ttir: TtirOp) -> Value:
    _require_elementwise(ttir)
    return emit_extern(emit, unquote(ttir.attribute("symbol")), ttir.operands, ttir.result_type)


def _inline_asm(emit: Emitter, ttir: TtirOp) -> list[Value]:
    _require_elementwise(ttir)
    return emit_inline_asm(
        emit,
        assembly=ttir.string("the assembly text"),
        constraints=unquote(ttir.attribute("constraints")),
        pack=ttir.integer("packed_element"),
        operands=ttir.operands,
        result_types=ttir.result_types,
    )


def _elementwise(translate: Callable[[Emitter, TtirOp], Value], operands: int) -> Translation:
    return Translation(translate, operands=operands, result_types=1)


_conversion = partial(Translation, operands=1, types=1, result_types=1)
TRANSLATIONS = {
    **{key: _elementwise(partial(_float_op, op), 1) for key, op in _UNARY_FLOAT_OPS.items()},
    **{key: _elementwise(partial(_float_op, op), 2) for key, op in _BINARY_FLOAT_OPS.items()},
    **{key: _elementwise(partial(_integer_op, op), 2) for key, op in _BINARY_INTEGER_OPS.items()},
    **{f"math.{name}": _elementwise(partial(_libdevice_op, name), 1) for name in _LIBDEVICE_OPS},
    "math.absi": _elementwise(partial(_integer_op, "abs"), 1),
    "math.fma": _elementwise(partial(_float_op, "fma"), 3),
    "tt.approx_divf": _elementwise(_approximate_division, 2),
    "arith.remf": _elementwise(_float_remainder, 2),
    "arith.select": _elementwise(_select, 3),
    "tt.clampf": _elementwise(_clamp, 3),
    "arith.constant": Translation(_constant, operands=0, result_types=between(0, 1)),
    "ub.poison": Translation(_poison, operands=0, result_types=1),
    "arith.cmpf": Translation(_compare_floats, operands=2, types=at_least(1)),
    "arith.cmpi": Translation(_compare_integers, operands=2, types=at_least(1)),
    "arith.extf": _conversion(_float_to_float),
    "arith.truncf": _conversion(_float_to_float),
    "tt.fp_to_fp": _conversion(_float_to_float),
    "arith.extsi": _conversion(_integer_to_integer),
    "arith.extui": _conversion(partial(_integer_to_integer, is_unsigned=True)),
    "arith.trunci": _conversion(_integer_to_integer),
    "arith.index_cast": _conversion(_integer_to_integer),
    "arith.sitofp": _conversion(_integer_to_float),
    "arith.uitofp": _conversion(partial(_integer_to_float, is_unsigned=True)),
    "arith.fptosi": _conversion(_float_to_integer),
    "arith.fptoui": _conversion(partial(_float_to_integer, is_unsigned=True)),
    "arith.bitcast": _conversion(_bitcast),
    "tt.bitcast": _conversion(_bitcast),
    "tt.int_to_ptr": _conversion(_bitcast),
    "tt.ptr_to_int": _conversion(_bitcast),
    "tt.extern_elementwise": Translation(_extern, result_types=1),
    "tt.elementwise_inline_asm": Translation(_inline_asm, result_types=at_least(1)),
}
