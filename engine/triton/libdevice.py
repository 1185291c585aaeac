"""The libdevice functions that `tt.extern_elementwise` may name."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.ir.bitwise import on_exact_values
from tilewright.ir.elementwise import of_function
from tilewright.ir.functions import ElementwiseFunction, monotone
from tilewright.ir.operation import Operation
from tilewright.ir.ops import Type, Value
from tilewright.numerics import intervals
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import FLOAT32, FLOAT64
from tilewright.numerics.intervals import Real
from tilewright.triton.emitter import Emitter, require, require_kind
from tilewright.triton.mathematics import FAST, FLOATS, approximate

Extern = Callable[[Emitter, Sequence[Value], Type], Value]
"""Takes the operands and the result's type."""


def applied(emit: Emitter, function: ElementwiseFunction, operands: Sequence[Value]) -> Value:
    require(
        len(operands) == function.arity,
        "shape",
        f"takes {function.arity} operands, not {len(operands)}",
    )
    return emit.op(function.name, *operands, kind=operands[0].type, operation=of_function(function))


def _of_floats(function: ElementwiseFunction) -> Extern:
    def extern(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
        require_kind(operands[0].type, is_float=True)
        return applied(emit, function, [emit.cast(x, result.element) for x in operands])

    return extern


def _custom(operation: Operation) -> Extern:
    return lambda emit, operands, result: emit.op(
        operation.name, *operands, kind=result, operation=operation
    )


def _exact(name: str, function: Real) -> Extern:
    return _custom(
        on_exact_values(
            name, lambda op, _: lambda *x: function(*x).astype(op.type.element.compute_dtype)
        )
    )


def _of_table(name: str) -> Extern:
    return lambda emit, operands, result: emit.to(
        "resize", emit.op(name, *operands), result.element
    )


def _to_whole(rounding: str, is_unsigned: bool = False) -> Extern:
    return lambda emit, x, result: emit.to(
        "to_integer", x[0], result.element, rounding=rounding, unsigned=is_unsigned
    )


def _to_float(rounding: str, is_unsigned: bool) -> Extern:
    return lambda emit, x, result: emit.cast(
        x[0], result.element, Convention(rounding, "nonfinite"), unsigned=is_unsigned
    )


def _directed(name: str, rounding: str) -> Extern:
    """float32 arithmetic in a rounding mode, through float64."""

    def extern(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
        wide = [emit.cast(x, FLOAT64) for x in operands]
        return emit.cast(emit.op(name, *wide), FLOAT32, Convention(rounding, "nonfinite"))

    return _of_table(name) if rounding == "rint" else extern


def _is_class(test: Callable[[Emitter, Value], Value]) -> Extern:
    return lambda emit, x, result: emit.to(
        "resize", test(emit, x[0]), result.element, unsigned=True
    )


def _ldexp(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    scaled = monotone(
        "ldexp",
        lambda x, n: np.ldexp(x, np.clip(np.nan_to_num(n), -4096, 4096).astype(int)),
        0,
        arity=2,
    )
    return applied(emit, scaled, operands)


def _signed_high(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
    high = emit.op("umulhi", *operands)
    for x, other in (operands, operands[::-1]):
        high = emit.op(
            "sub", high, emit.op("and", emit.with_number("shr", x, result.element.bits - 1), other)
        )
    return high


def byte_permutation(a: Array, b: Array, selector: Array, extends_sign: bool = False) -> Array:
    both, result = b.astype(np.int64) << 32 | a.view(np.uint32), np.int64(0)
    for i in range(4):
        byte = both >> 8 * (selector >> 4 * i & 7) & 255
        result = (
            result
            | np.where(extends_sign & (selector >> 4 * i & 8 != 0), 255 * (byte >> 7), byte)
            << 8 * i
        )
    return np.asarray(result).astype(np.int32)


_MODES = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
_ARITHMETIC = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "div": "precise_div",
    "sqrt": "precise_sqrt",
}
_WHOLE = {"int": False, "uint": True, "ll": False, "ull": True}
EXTERNS: dict[str, Extern] = {
    **{f"{name}{f}": _of_floats(function) for name, function in FLOATS.items() for f in ("f", "")},
    **{
        f"fast_{name}f": _of_floats(approximate(FLOATS[name], error))
        for name, error in FAST.items()
    },
    **{f"{name}{f}": _ldexp for name in ("ldexp", "scalbn") for f in ("f", "")},
    **dict.fromkeys(("powif", "powi"), _of_floats(FLOATS["pow"])),
    **dict.fromkeys(("fmaf", "fma", "fmaf_rn", "fma_rn"), _of_table("fma")),
    **dict.fromkeys(("frcp_rn", "drcp_rn"), _of_table("recip")),
    "fast_fdividef": _of_table("div"),
    "frsqrt_rn": _of_table("rsqrt"),
    **{
        f"f{name}_{key}": _directed(own, mode)
        for name, own in _ARITHMETIC.items()
        for key, mode in _MODES.items()
    },
    **{f"d{name}_rn": _of_table(own) for name, own in _ARITHMETIC.items()},
    **{
        f"{real}2{whole}_{key}": _to_whole(mode, u)
        for real in ("float", "double")
        for whole, u in _WHOLE.items()
        for key, mode in _MODES.items()
    },
    **{
        f"{whole}2{real}_{key}": _to_float(mode, u)
        for real in ("float", "double")
        for whole, u in _WHOLE.items()
        for key, mode in _MODES.items()
    },
    **{f"double2float_{key}": _to_float(mode, False) for key, mode in _MODES.items()},
    **{f"ll{name}{f}": _to_whole(name) for name in ("rint", "round") for f in ("f", "")},
    **dict.fromkeys(
        (
            "float_as_int",
            "float_as_uint",
            "int_as_float",
            "uint_as_float",
            "double_as_longlong",
            "longlong_as_double",
        ),
        lambda emit, x, result: emit.to("bitcast", x[0], result.element),
    ),
    **dict.fromkeys(
        ("isnanf", "isnand"), _is_class(lambda emit, x: emit.compare("false", x, x, if_nan=True))
    ),
    **dict.fromkeys(
        ("isinff", "isinfd"),
        _is_class(lambda emit, x: emit.compare("eq", emit.op("abs", x), math.inf)),
    ),
    **dict.fromkeys(
        ("finitef", "isfinited"),
        _is_class(lambda emit, x: emit.compare("lt", emit.op("abs", x), math.inf)),
    ),
    **dict.fromkeys(("signbitf", "signbitd"), _exact("signbit", np.signbit)),
    **dict.fromkeys(("nextafterf", "nextafter"), _exact("nextafter", np.nextafter)),
    **dict.fromkeys(
        ("ilogbf", "ilogb"),
        _exact(
            "ilogb",
            lambda x: np.select(
                [np.isinf(x), np.abs(x) > 0], [2**31 - 1, np.frexp(x)[1] - 1], -(2**31)
            ),
        ),
    ),
    **{
        f"{name}{ll}": _of_table(own)
        for name, own in (("popc", "popcount"), ("clz", "clz"), ("ffs", "ffs"), ("brev", "brev"))
        for ll in ("", "ll")
    },
    **{
        f"{u}{ll}{name}": _of_table(f"u{name}" if u else f"{name}imum")
        for name in ("min", "max")
        for u in ("", "u")
        for ll in ("", "ll")
    },
    **dict.fromkeys(("abs", "llabs"), _of_table("abs")),
    **dict.fromkeys(("umulhi", "umul64hi"), _of_table("umulhi")),
    **dict.fromkeys(("mulhi", "mul64hi"), _signed_high),
    "byte_perm": _exact("byte_perm", byte_permutation),
    "hadd": _exact("hadd", lambda a, b: (a.astype(np.int64) + b) >> 1),
    "rhadd": _exact("rhadd", lambda a, b: (a.astype(np.int64) + b + 1) >> 1),
    "mul24": _exact("mul24", lambda a, b: (a << 8 >> 8) * (b << 8 >> 8)),
    "sad": _exact("sad", lambda a, b, c: np.abs(a.astype(np.int64) - b) + c),
}
EXTERNS = {f"__nv_{name}": extern for name, extern in EXTERNS.items()}


def register_extern(
    symbol: str, function: Callable[..., Any], ulps: float = 4, is_monotone: bool = False
) -> None:
    """Give an external function a meaning, for the TTIR that this process loads from now on.

    Args:
        symbol: Its name in the text.
        function: Takes NumPy arrays, with floats as float64. Its result is rounded to the type.
        ulps: How far the device may be from that, in float32's last places.
        is_monotone: It only rises or only falls in each argument. Otherwise its result is
            undecided wherever an operand is not exact.
    """
    if not callable(function) or not 0 <= ulps < math.inf:
        raise InputError(f"{quote(symbol)} needs a function, and finite ulps from 0")

    def extern(emit: Emitter, operands: Sequence[Value], result: Type) -> Value:
        if not result.element.is_float:
            return _exact(symbol, function)(emit, operands, result)
        enclose = partial(intervals.corners if is_monotone else intervals.pointwise, function)
        operation = of_function(ElementwiseFunction(symbol, function, enclose, len(operands), ulps))
        return _custom(operation)(emit, operands, result)

    EXTERNS[symbol] = extern
