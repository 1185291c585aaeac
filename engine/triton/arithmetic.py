"""Translating the operations that only compute: `arith`, `math`, and those of `tt`."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tilewright.datasets.errors import nearest, quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Type, Value
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, FLOAT32, FORMATS, Format
from tilewright.triton import ptx
from tilewright.triton.emitter import Emitter, expect, require, require_kind, types_of
from tilewright.triton.libdevice import EXTERNS
from tilewright.triton.operands import Parts, is_block_pointer
from tilewright.triton.syntax import Token, unquoted

Translate = Callable[[Emitter, Parts], Value | Sequence[Value]]
_ON_FLOATS = {
    **{
        f"arith.{name}f": name
        for name in ("add", "sub", "mul", "div", "neg", "minnum", "maxnum", "minimum", "maximum")
    },
    **{
        f"math.{name}": name
        for name in (
            "floor",
            "ceil",
            "fma",
            "exp",
            "exp2",
            "log",
            "log2",
            "sin",
            "cos",
            "sqrt",
            "rsqrt",
            "erf",
            "tanh",
        )
    },
    "math.absf": "abs",
    "tt.precise_divf": "precise_div",
    "tt.precise_sqrt": "precise_sqrt",
}
_ON_INTEGERS = {
    **{f"arith.{name}i": name for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    **{f"arith.{name}ui": f"u{name}" for name in ("div", "rem", "shr", "min", "max")},
    **{f"arith.{name}si": name for name in ("div", "rem", "shr")},
    "arith.minsi": "minimum",
    "arith.maxsi": "maximum",
    "math.absi": "abs",
    "tt.mulhiui": "umulhi",
}
_BINARY = ("add", "sub", "mul", "div", "precise_div", "minnum", "maxnum", "minimum", "maximum")
_ROUNDINGS = {
    "rtz": "trunc",
    "toward_zero": "trunc",
    "downward": "floor",
    "upward": "ceil",
    "to_nearest_away": "round",
}


def _function(name: str, is_float: bool, emit: Emitter, parts: Parts) -> Value:
    kind = parts.results[0]
    arity = 3 if name == "fma" else 2 if name in _BINARY or not (is_float or name == "abs") else 1
    require_kind(kind, is_float)
    expect(types_of(parts.operands), [kind] * arity)
    if kind.element is not BOOL or name in ("and", "or", "xor"):
        return emit.op(name, *parts.operands, kind=kind)
    wide = [emit.to("resize", x, FORMATS["int8"], unsigned=name[0] == "u") for x in parts.operands]
    return emit.to("resize", emit.op(name, *wide), BOOL)


def _remainder(emit: Emitter, parts: Parts) -> Value:
    """The device's is fma(-trunc(a / b), b, a), which leaves fmod where the quotient is large."""
    kind = parts.results[0]
    require_kind(kind, is_float=True)
    expect(types_of(parts.operands), [kind] * 2)
    a, b = (x if kind.element.bits >= 32 else emit.cast(x, FLOAT32) for x in parts.operands)
    whole = EXTERNS["__nv_truncf"](emit, [emit.op("precise_div", a, b)], a.type)
    return emit.cast(emit.op("fma", emit.op("neg", whole), b, a), kind.element)


def _number(text: str, element: Format) -> float:
    if text in ("true", "false"):
        return text == "true"
    if not element.is_float:
        return (int(text, 0) - element.lowest) % 2**element.bits + element.lowest  # type: ignore[no-any-return]
    if text.lower().startswith("0x"):
        return float(codec.decoded(np.array([int(text, 16)], element.code_dtype), element)[0])
    return float(codec.rounded(np.array([float(text)]), element)[0])


def _literals(tokens: Sequence[Token]) -> list[str]:
    return [
        text
        for t in tokens
        if t.text != ","
        for text in (_literals(t.inner) if t.inner is not None else [t.text])
    ]


def _constant(emit: Emitter, parts: Parts) -> Value:
    kind = parts.results[0] if parts.results else Type(BOOL)
    texts = [
        text for text in _literals([t for t in parts.head if t.text != "{"]) if text != "dense"
    ]
    if texts[0].startswith('"0x'):
        found = np.frombuffer(bytes.fromhex(texts[0][3:-1]), kind.element.code_dtype)
        values = codec.decoded(found, kind.element)
    else:
        values = np.array(
            [_number(text, kind.element) for text in texts], kind.element.compute_dtype
        )
    require(values.size in (1, kind.size), "shape", f"{values.size} values for {kind}")
    return emit.op("constant", kind=kind, values=values)


def _poison(emit: Emitter, parts: Parts) -> Value:
    return emit.constant(0, parts.results[0])


def _compare(is_float: bool, emit: Emitter, parts: Parts) -> Value:
    test, kind = parts.words[0], parts.written[0]
    require(kind.element.is_float == is_float, "dtype", f"cannot compare {kind}")
    expect(types_of(parts.operands), [kind] * 2)
    a, b = parts.operands
    if is_float:
        name = {"ord": "true", "uno": "false"}.get(
            test, test if test in ("true", "false") else test[1:]
        )
        if_nan = None if test in ("oeq", "olt", "ole", "ogt", "oge", "une") else test[0] in "ut"
        attrs = {"if_nan": if_nan}
    else:
        name, attrs = test[-2:], {"unsigned": test[0] == "u"}
        a, b = (b, a) if kind.element is BOOL and test[0] == "s" else (a, b)
    require(
        name in ("eq", "ne", "lt", "le", "gt", "ge", "true", "false"),
        "unsupported",
        f"the predicate {test}",
    )
    return emit.compare(name, a, b, **attrs)


def _select(emit: Emitter, parts: Parts) -> Value:
    kind, test = parts.results[0], parts.operands[0].type
    expect(types_of(parts.operands), [Type(BOOL, test.shape and kind.shape), kind, kind])
    return emit.op("select", *parts.operands, kind=kind)


def _converted(
    parts: Parts, from_float: bool | None, to_float: bool | None
) -> tuple[Value, Format]:
    """The operand, and the result's element."""
    source, result = parts.written[0], parts.results[0]
    expect(
        [*types_of(parts.operands), Type(BOOL, result.shape)],
        [source, Type(BOOL, source.shape)],
        "the types",
    )
    for kind, is_float in ((source, from_float), (result, to_float)):
        if is_float is not None:
            require_kind(kind, is_float)
    return parts.operands[0], result.element


def _float_cast(emit: Emitter, parts: Parts) -> Value:
    x, element = _converted(parts, True, True)
    rounding = next((_ROUNDINGS[word] for word in parts.words if word in _ROUNDINGS), "rint")
    return emit.cast(
        x, element, Convention(rounding, "saturate" if element.bits == 8 else "nonfinite")
    )


def _resize(is_unsigned: bool, emit: Emitter, parts: Parts) -> Value:
    return emit.to("resize", *_converted(parts, False, False), unsigned=is_unsigned)


def _to_float(is_unsigned: bool, emit: Emitter, parts: Parts) -> Value:
    x, element = _converted(parts, False, True)
    x = emit.to("resize", x, FORMATS["int8"], unsigned=is_unsigned) if x.type.element is BOOL else x
    return emit.cast(x, element, unsigned=is_unsigned)


def _to_integer(is_unsigned: bool, emit: Emitter, parts: Parts) -> Value:
    return emit.to("to_integer", *_converted(parts, True, False), unsigned=is_unsigned)


def _bitcast(emit: Emitter, parts: Parts) -> Value:
    (x, element), kind = _converted(parts, None, None), parts.results[0]
    require(
        element.bits == x.type.element.bits and not is_block_pointer(kind),
        "dtype",
        f"{x.type} and {kind} differ in width",
    )
    return (
        emit.op("move", x, kind=kind)
        if element is x.type.element
        else emit.to("bitcast", x, element)
    )


def _clamp(emit: Emitter, parts: Parts) -> Value:
    require_kind(parts.results[0], is_float=True)
    expect(types_of(parts.operands), parts.results * 3)
    (x, low, high), ending = (
        parts.operands,
        "imum" if parts.attrs.get("propagateNan") == "all" else "num",
    )
    return emit.op(f"min{ending}", emit.op(f"max{ending}", x, low), high)


def _same_shapes(parts: Parts) -> None:
    expect(types_of(parts.operands), parts.written)
    require(
        len({kind.shape for kind in (*parts.written, *parts.results)}) == 1,
        "shape",
        "the shapes differ",
    )


def _extern(emit: Emitter, parts: Parts) -> Value:
    symbol = unquoted(parts.attrs["symbol"])
    if symbol not in EXTERNS:
        meant = nearest(symbol, EXTERNS, 0.9)
        fix = (
            f"did you mean {meant}?"
            if meant
            else "give it a meaning with tw.golden.register_extern"
        )
        raise RuleViolation("unsupported", f"the symbol {quote(symbol)}", fix)
    _same_shapes(parts)
    return EXTERNS[symbol](emit, parts.operands, parts.results[0])


def _inline_asm(emit: Emitter, parts: Parts) -> list[Value]:
    if parts.operands:
        _same_shapes(parts)
    constraints, pack = unquoted(parts.attrs["constraints"]), parts.integer("packed_element")
    return ptx.assembled(emit, parts.text(), constraints, pack, parts.operands, parts.results)


TRANSLATIONS: dict[str, Translate] = {
    **{key: partial(_function, name, True) for key, name in _ON_FLOATS.items()},
    **{key: partial(_function, name, False) for key, name in _ON_INTEGERS.items()},
    "arith.remf": _remainder,
    "arith.constant": _constant,
    "ub.poison": _poison,
    "arith.select": _select,
    "arith.cmpf": partial(_compare, True),
    "arith.cmpi": partial(_compare, False),
    "tt.clampf": _clamp,
    **dict.fromkeys(("arith.extf", "arith.truncf", "tt.fp_to_fp"), _float_cast),
    **dict.fromkeys(("arith.extsi", "arith.trunci", "arith.index_cast"), partial(_resize, False)),
    "arith.extui": partial(_resize, True),
    **{f"arith.{sign}itofp": partial(_to_float, sign == "u") for sign in "su"},
    **{f"arith.fpto{sign}i": partial(_to_integer, sign == "u") for sign in "su"},
    **dict.fromkeys(("arith.bitcast", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int"), _bitcast),
    "tt.extern_elementwise": _extern,
    "tt.elementwise_inline_asm": _inline_asm,
}
