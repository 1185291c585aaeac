"""The external functions that `tt.extern_elementwise` may name: libdevice's, and the user's own."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.core.text_layout import plural
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, nearest, quote
from tilewright.ir.bitwise import exact_only_operation
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.elementwise import function_operation
from tilewright.ir.functions import ElementwiseFunction
from tilewright.ir.operation import OpFunction, RunSettings
from tilewright.ir.ops import Op, Type, Value
from tilewright.numerics import intervals
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, FLOAT32, INT32
from tilewright.numerics.intervals import ArrayFunction
from tilewright.triton.checks import (
    refuse_unsupported,
    require,
    require_float,
    require_integer,
    require_types,
    types_of,
)
from tilewright.triton.directed import emit_directed
from tilewright.triton.emitter import Emitter
from tilewright.triton.flushing import emit_flush, emit_flushed
from tilewright.triton.libdevice_math import (
    FAST_DIVISION,
    FAST_FUNCTIONS,
    FAST_POWER,
    FLOAT32_FUNCTIONS,
    FLOAT_FUNCTIONS,
    FLUSHED_FUNCTIONS,
    INTEGER_POWER,
    LDEXP,
    next_after,
)

_EmitCall = Callable[[Emitter, Sequence[Value], Type], Value]
"""A function that emits a call, from its operands and the type of its result."""


class Extern(NamedTuple):
    """How to translate a call of one external function."""

    signature: str | None
    """The operands and the result, as in "fi->f", where `f` is a float and `i` an integer.

    Operands with the same letter must have the same type. A user's function has no signature.
    """
    emit: _EmitCall


def emit_extern(emit: Emitter, symbol: str, operands: Sequence[Value], result: Type) -> Value:
    """Check and emit a call of an external function."""
    if symbol not in EXTERNS:
        suggestion = nearest(symbol, EXTERNS, 0.9)
        fix = "define it with tw.golden.register_extern"
        if suggestion:
            fix = f"did you mean {suggestion}?"
        refuse_unsupported(f"the symbol {quote(symbol)}", fix)

    extern = EXTERNS[symbol]
    if extern.signature:
        _check_signature(symbol, extern.signature, types_of(operands), result)
    return extern.emit(emit, operands, result)


def _check_signature(symbol: str, signature: str, operands: list[Type], result: Type) -> None:
    letters, result_letter = signature.split("->")
    message = f"{symbol} takes {plural(len(letters), 'operand')}, not {len(operands)}"
    require(len(operands) == len(letters), "shape", message)

    for letter, value_type in zip(letters + result_letter, [*operands, result], strict=True):
        if letter == "f":
            require_float(value_type)
        else:
            require_integer(value_type)
    has_boolean = any(operand.element is BOOL for operand in operands)
    require(not has_boolean, "dtype", f"{symbol} takes no operand of type {BOOL}")
    require_types(operands, [operands[letters.index(letter)] for letter in letters])


def emit_exact(
    name: str, function: ArrayFunction, emit: Emitter, operands: Sequence[Value], result: Type
) -> Value:
    """Emit a NumPy function that does not round. An inexact operand makes it indeterminate."""

    def bind(op: Op, settings: RunSettings) -> OpFunction:
        return lambda *arrays: function(*arrays).astype(result.element.compute_dtype)

    return emit.op(name, *operands, result_type=result, operation=exact_only_operation(name, bind))


def permute_bytes(a: Array, b: Array, selector: Array, replicates_sign: bool = False) -> Array:
    """Pick four of the eight bytes of two 32-bit words, each by one nibble of the selector.

    With `replicates_sign`, as in PTX's `prmt`, a nibble's top bit fills the byte with its sign.
    """
    source = (b.astype(np.int64) << 32) | a.view(np.uint32)
    result: Any = np.int64(0)
    for i in range(4):
        nibble = selector >> (4 * i)
        byte = (source >> (8 * (nibble & 7))) & 0xFF
        if replicates_sign:
            byte = np.where(nibble & 8, 0xFF * (byte >> 7), byte)
        result = result | (byte << (8 * i))
    return np.asarray(result).astype(np.int32)


def emit_float_function(emit: Emitter, name: str, *operands: Value) -> Value:
    """Emit one of `FLOAT_FUNCTIONS`, which for float32 flushes as libdevice does."""
    if operands[0].type.element is not FLOAT32:
        return emit.function(FLOAT_FUNCTIONS[name], *operands)
    if name == "fmod":  # This always flushes its operands, but only sometimes its result.
        return emit.function(FLOAT32_FUNCTIONS[name], *(emit_flush(emit, x) for x in operands))
    if name in FLUSHED_FUNCTIONS:
        return emit_flushed(emit, partial(emit.function, FLOAT_FUNCTIONS[name]), operands)
    return emit.function(FLOAT32_FUNCTIONS[name], *operands)


def _float_function(name: str, emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    return emit_float_function(emit, name, *[emit.cast(x, result.element) for x in operands])


def _own_function(
    function: ElementwiseFunction, emit: Emitter, operands: Sequence[Value], result: Type
) -> Value:
    return emit.function(function, *operands)


def _flushing(extern: Extern) -> Extern:
    """Return a function that flushes its float32 operands and result."""

    def emit_call(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
        return emit_flushed(emit, lambda *flushed: extern.emit(emit, flushed, result), operands)

    return extern._replace(emit=emit_call)


def _ir_op(name: str, emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    """Emit an op from the IR's table. A count of the bits of an int64 is narrowed to an int32."""
    value = emit.op(name, *operands)
    return value if result.element.is_float else emit.resize(value, result.element)


def _directed_op(
    name: str, rounding: str, emit: Emitter, operands: Sequence[Value], result: Type
) -> Value:
    return emit_directed(emit, name, rounding, *operands)


def _to_integer(
    rounding: str, is_unsigned: bool, emit: Emitter, operands: Sequence[Value], result: Type
) -> Value:
    (x,) = operands
    return emit.convert("to_integer", x, result.element, rounding=rounding, unsigned=is_unsigned)


def _to_float(
    rounding: str, is_unsigned: bool, emit: Emitter, operands: Sequence[Value], result: Type
) -> Value:
    (x,) = operands
    return emit.cast(x, result.element, Convention(rounding, "nonfinite"), unsigned=is_unsigned)


def _reinterpret(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    (x,) = operands
    has_same_width = x.type.element.bits == result.element.bits
    require(has_same_width, "dtype", f"{x.type} and {result} differ in width")
    return emit.bitcast(x, result.element)


def _is_nan(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    (x,) = operands
    return emit.resize(emit.compare("false", x, x, if_nan=True), result.element, is_unsigned=True)


def _compare_with_inf(test: str, emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    holds = emit.compare(test, emit.op("abs", *operands), math.inf)
    return emit.resize(holds, result.element, is_unsigned=True)


def _signed_high_product(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    """Emit the unsigned high product, less each operand wherever the other one is negative."""
    a, b = operands
    high = emit.op("umulhi", a, b)
    for x, other in ((a, b), (b, a)):
        sign_mask = emit.with_constant("shr", x, result.element.bits - 1)
        high = emit.op("sub", high, emit.op("and", sign_mask, other))
    return high


def _byte_perm(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    require_types(types_of(operands), [Type(INT32, result.shape)] * 3)
    return emit_exact("byte_perm", permute_bytes, emit, operands, result)


def _ilogb(x: Array) -> Array:
    """Return the binary exponent: the largest int32 for an infinity, the lowest for 0 or NaN."""
    return np.select([np.isinf(x), np.abs(x) > 0], [2**31 - 1, np.frexp(x)[1] - 1], -(2**31))


_ROUNDING_SUFFIXES = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_ROUNDED_ARITHMETIC = {
    "add": ("ff->f", "add"),
    "sub": ("ff->f", "sub"),
    "mul": ("ff->f", "mul"),
    "div": ("ff->f", "precise_div"),
    "sqrt": ("f->f", "precise_sqrt"),
    "rcp": ("f->f", "recip"),
}
"""The signature and the IR op of each function that takes a rounding suffix, as `fadd_rz` does."""


def _ir_extern(signature: str, name: str) -> Extern:
    return Extern(signature, partial(_ir_op, name))


def _exact_extern(signature: str, name: str, function: ArrayFunction) -> Extern:
    return Extern(signature, partial(emit_exact, name, function))


def _function_extern(signature: str, function: ElementwiseFunction) -> Extern:
    return Extern(signature, partial(_own_function, function))


_NAMED_EXTERNS = {
    "ldexpf ldexp scalbnf scalbn": _function_extern("fi->f", LDEXP),
    "fast_powf": _function_extern("ff->f", FAST_POWER),
    "powif powi": _function_extern("fi->f", INTEGER_POWER),
    "fmaf fma fmaf_rn fma_rn": _flushing(_ir_extern("fff->f", "fma")),
    "frsqrt_rn": _flushing(_ir_extern("f->f", "rsqrt")),
    "fast_fdividef": _flushing(_function_extern("ff->f", FAST_DIVISION)),
    "nextafterf nextafter": _exact_extern("ff->f", "nextafter", next_after),
    "llrintf llrint": Extern("f->i", partial(_to_integer, "rint", False)),
    "llroundf llround": Extern("f->i", partial(_to_integer, "round", False)),
    "float_as_int float_as_uint double_as_longlong": Extern("f->i", _reinterpret),
    "int_as_float uint_as_float longlong_as_double": Extern("i->f", _reinterpret),
    "isnanf isnand": Extern("f->i", _is_nan),
    "isinff isinfd": Extern("f->i", partial(_compare_with_inf, "eq")),
    "finitef isfinited": Extern("f->i", partial(_compare_with_inf, "lt")),
    "signbitf signbitd": _exact_extern("f->i", "signbit", np.signbit),
    "ilogbf ilogb": _exact_extern("f->i", "ilogb", _ilogb),
    "abs llabs": _ir_extern("i->i", "abs"),
    "popc popcll": _ir_extern("i->i", "popcount"),
    "clz clzll": _ir_extern("i->i", "clz"),
    "ffs ffsll": _ir_extern("i->i", "ffs"),
    "brev brevll": _ir_extern("i->i", "brev"),
    "min llmin": _ir_extern("ii->i", "minimum"),
    "max llmax": _ir_extern("ii->i", "maximum"),
    "umin ullmin": _ir_extern("ii->i", "umin"),
    "umax ullmax": _ir_extern("ii->i", "umax"),
    "umulhi umul64hi": _ir_extern("ii->i", "umulhi"),
    "mulhi mul64hi": Extern("ii->i", _signed_high_product),
    "byte_perm": Extern("iii->i", _byte_perm),
    "hadd": _exact_extern("ii->i", "hadd", lambda a, b: (a.astype(np.int64) + b) >> 1),
    "rhadd": _exact_extern("ii->i", "rhadd", lambda a, b: (a.astype(np.int64) + b + 1) >> 1),
    "mul24": _exact_extern("ii->i", "mul24", lambda a, b: (a << 8 >> 8) * (b << 8 >> 8)),
    "sad": _exact_extern("iii->i", "sad", lambda a, b, c: np.abs(a.astype(np.int64) - b) + c),
}
"""The functions whose names follow no pattern. A key lists the names that share a translation."""


def _libdevice_externs() -> Iterator[tuple[str, Extern]]:
    """Yield each libdevice function, by its name without the prefix `__nv_`."""
    for names, extern in _NAMED_EXTERNS.items():
        for name in names.split():
            yield name, extern

    for name, function in FLOAT_FUNCTIONS.items():
        extern = Extern("f" * function.arity + "->f", partial(_float_function, name))
        yield name, extern
        yield f"{name}f", extern
    for name, function in FAST_FUNCTIONS.items():
        yield f"fast_{name}f", _flushing(_function_extern("f->f", function))

    directed_modes = {suffix: _ROUNDING_SUFFIXES[suffix] for suffix in ("rz", "rd", "ru")}
    for name, (signature, op) in _ROUNDED_ARITHMETIC.items():
        yield f"d{name}_rn", _ir_extern(signature, op)
        yield f"f{name}_rn", _flushing(_ir_extern(signature, op))
        for suffix, mode in directed_modes.items():
            yield f"f{name}_{suffix}", _flushing(Extern(signature, partial(_directed_op, op, mode)))
    for suffix, mode in directed_modes.items():
        yield f"fmaf_{suffix}", _flushing(Extern("fff->f", partial(_directed_op, "fma", mode)))

    for suffix, rounding in _ROUNDING_SUFFIXES.items():
        narrowing = Extern("f->f", partial(_to_float, rounding, False))
        yield f"double2float_{suffix}", _flushing(narrowing)
        for integer in ("int", "uint", "ll", "ull"):
            is_unsigned = integer.startswith("u")
            to_integer = _flushing(Extern("f->i", partial(_to_integer, rounding, is_unsigned)))
            to_float = Extern("i->f", partial(_to_float, rounding, is_unsigned))
            for real in ("float", "double"):
                yield f"{real}2{integer}_{suffix}", to_integer
                yield f"{integer}2{real}_{suffix}", to_float


EXTERNS = {f"__nv_{name}": extern for name, extern in _libdevice_externs()}


def register_extern(
    symbol: str, function: Callable[..., Any], ulps: float = 4, is_monotone: bool = False
) -> None:
    """Define an external function for the TTIR that this process loads from now on.

    Args:
        symbol: The function's name in the `symbol` attribute of `tt.extern_elementwise`.
        function: Computes the result from NumPy arrays. If the result is a float, the operands
            come as float64 and the result is rounded to its type.
        ulps: How far a device's result may be from that one, in float32 ULPs.
        is_monotone: Whether the function only rises or only falls in each argument. If it does
            not, its result is undecided wherever an operand is not exact.

    Raises:
        InputError: If `function` is not callable, or `ulps` is negative or not finite.
    """
    if not callable(function):
        raise InputError(f"the function for {quote(symbol)} is {quote(function)}, not a callable")
    if not 0 <= ulps < math.inf:
        raise InputError(f"ulps for {quote(symbol)} is {ulps}, but must be finite and at least 0")

    def emit_call(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
        is_float = result.element.is_float
        if not _accepts(function, len(operands)) or (is_float and not operands):
            message = f"{quote(symbol)} cannot be called with {plural(len(operands), 'operand')}"
            raise RuleViolation("shape", message)
        if not is_float:
            return emit_exact(symbol, function, emit, operands, result)

        enclose = partial(
            intervals.monotone_range if is_monotone else intervals.opaque_range, function
        )
        operation = function_operation(
            ElementwiseFunction(symbol, function, enclose, len(operands), ulps)
        )
        return emit.op(symbol, *operands, result_type=result, operation=operation)

    EXTERNS[symbol] = Extern(None, emit_call)


def _accepts(function: Callable[..., Any], count: int) -> bool:
    """Return whether a function takes this many positional arguments, as far as can be told."""
    if isinstance(function, np.ufunc):
        return function.nin == count
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True
