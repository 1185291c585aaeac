"""Inline assembly: a subset of PTX with no branch and no memory, translated into the IR."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import partial

from tilewright.datasets.errors import quote
from tilewright.ir.bitwise import on_exact_values
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FUNCTIONS
from tilewright.ir.ops import Shape, Type, Value
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import (
    BFLOAT16,
    BOOL,
    FLOAT32,
    FORMATS,
    INT32,
    INT64,
    TFLOAT32,
    Format,
)
from tilewright.triton.emitter import Emitter, require
from tilewright.triton.libdevice import EXTERNS, applied, byte_permutation
from tilewright.triton.mathematics import approximate

_TYPES = {
    **{f"{kind}{bits}": FORMATS[f"int{bits}"] for kind in "bsu" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": FORMATS[f"float{bits}"] for bits in (16, 32, 64)},
    "bf16": BFLOAT16,
    "pred": BOOL,
}
_REGISTER_BITS = {"c": 8, "h": 16, "r": 32, "f": 32, "l": 64, "d": 64}
_ROUNDINGS = {"rn": "rint", "rz": "trunc", "rm": "floor", "rp": "ceil"}
_SAME = {name: name for name in ("add", "sub", "neg", "abs")}
_ON_FLOATS = _SAME | {
    "mul": "mul",
    "fma": "fma",
    "mad": "fma",
    "div": "div",
    "rcp": "recip",
    "min": "minnum",
    "max": "maxnum",
}
_ON_FLOATS |= {"sqrt": "sqrt", "rsqrt": "rsqrt", "ex2": "exp2"}
_APPROXIMATE = {
    "tanh": ("tanh", 0, 2**13),
    "lg2": ("log2", 2.0**-22, 4),
    "sin": ("sin", 2.0**-20, 4),
    "cos": ("cos", 2.0**-20, 4),
}
_ON_INTEGERS = (
    _SAME
    | {name: name for name in ("and", "or", "xor", "not", "shl", "clz", "brev")}
    | {"popc": "popcount"}
)
_BY_SIGN = {
    "shr": ("shr", "ushr"),
    "min": ("minimum", "umin"),
    "max": ("maximum", "umax"),
    "div": ("div", "udiv"),
    "rem": ("rem", "urem"),
}
_MODIFIERS = {"approx", "full", "ftz", "rn", "lo"}
"""Those that any instruction may have. The tolerance covers what they change."""
_TESTS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


class _Assembler:
    """Each register is a tensor with one element for each use of the assembly."""

    def __init__(self, emit: Emitter, shape: Shape) -> None:
        self._emit, self._shape = emit, shape
        self.registers: dict[str, Value] = {}

    def seen_as(self, x: Value, element: Format, is_unsigned: bool = True) -> Value:
        emit = self._emit
        if x.type.element.bits != element.bits:
            whole = emit.to("bitcast", x, _integer(x.type.element.bits))
            x = emit.to("resize", whole, _integer(element.bits), unsigned=is_unsigned)
        return emit.to("bitcast", x, element)

    def read(self, text: str, element: Format) -> Value:
        if text in self.registers:
            return self.seen_as(self.registers[text], element)
        if text.startswith("{"):
            names = text[1:-1].split(",")
            return self.seen_as(
                self.packed([self.read(n, _integer(element.bits // len(names))) for n in names]),
                element,
            )
        if match := re.fullmatch(r"0([fd])([0-9A-F]+)", text, re.IGNORECASE):
            number = struct.unpack(f">{match[1].lower()}", bytes.fromhex(match[2]))[0]
            return self.seen_as(
                self._emit.constant(number, Type(_TYPES[f"f{4 * len(match[2])}"], self._shape)),
                element,
            )
        require(
            text[:1].isdigit() or text[:1] == "-",
            "unsupported",
            f"the register {quote(text)} has no value",
        )
        return self._emit.constant(
            float(text) if element.is_float else int(text.rstrip("U"), 0),
            Type(element, self._shape),
        )

    def packed(self, parts: Sequence[Value]) -> Value:
        """The first is the lowest."""
        bits = parts[0].type.element.bits
        if len(parts) == 1:
            return parts[0]
        wide = [self.seen_as(part, _integer(bits * len(parts))) for part in parts]
        whole = wide[0]
        for i, part in enumerate(wide[1:], start=1):
            whole = self._emit.op("or", whole, self._emit.with_number("shl", part, i * bits))
        return whole

    def unpacked(self, x: Value, element: Format, count: int) -> list[Value]:
        if count == 1:
            return [self.seen_as(x, element)]
        whole = self.seen_as(x, _integer(element.bits * count))
        return [
            self.seen_as(self._emit.with_number("ushr", whole, i * element.bits), element)
            for i in range(count)
        ]

    def run(self, line: str) -> None:
        opcode, _, rest = re.sub(r"\s+", " ", line).partition(" ")
        target, *sources = re.findall(r"\{[^}]*\}|[^,]+", rest.replace(" ", "")) or [""]
        name, *suffixes = opcode.split(".")
        types, modifiers = (
            [s for s in suffixes if s in _TYPES],
            [s for s in suffixes if s not in _TYPES],
        )
        result = self._result(name, types, modifiers, sources) if types and sources else None
        if result is None:
            raise RuleViolation("unsupported", f"the PTX instruction {quote(opcode)}")
        names = target.strip("{}").split(",")
        part = (
            result.type.element
            if len(names) == 1
            else _integer(result.type.element.bits // len(names))
        )
        self.registers |= zip(names, self.unpacked(result, part, len(names)), strict=True)

    def _result(
        self, name: str, types: list[str], modifiers: list[str], sources: list[str]
    ) -> Value | None:
        element, is_unsigned = _TYPES[types[-1]], types[-1][0] in "bu"
        special: Callable[..., Value | None] | None = getattr(self, f"_ptx_{name}", None)
        values = [
            self.read(text, BOOL if (name, i) == ("selp", 2) else element)
            for i, text in enumerate(sources)
        ]
        if name == "cvt" and modifiers == ["rna", "tf32"] and element is FLOAT32:
            narrow = self._emit.cast(values[0], TFLOAT32, Convention("round", "nonfinite"))
            return self._emit.cast(narrow, FLOAT32)
        if special and not (element.is_float and name in _ON_FLOATS):
            return special(types, modifiers, *values)
        if not _MODIFIERS.issuperset(modifiers):
            return None
        if element.is_float and name in _APPROXIMATE:
            own, absolute, ulps = _APPROXIMATE[name]
            return applied(self._emit, approximate(FUNCTIONS[own], absolute, ulps), values)
        found = (
            _ON_FLOATS.get(name)
            if element.is_float
            else _BY_SIGN[name][is_unsigned]
            if name in _BY_SIGN
            else _ON_INTEGERS.get(name)
        )
        arity = (
            3
            if found == "fma"
            else 1
            if name in ("neg", "abs", "not", "clz", "brev", "popc", "rcp", "sqrt", "rsqrt", "ex2")
            else 2
        )
        return self._emit.op(found, *values) if found and len(values) == arity else None

    def _ptx_mov(self, types: list[str], modifiers: list[str], x: Value) -> Value | None:
        return None if modifiers else x

    def _ptx_mul(self, types: list[str], modifiers: list[str], a: Value, b: Value) -> Value | None:
        bits, emit = a.type.element.bits, self._emit
        if modifiers == ["lo"]:
            return emit.op("mul", a, b)
        if modifiers not in (["hi"], ["wide"]) or bits == 64:
            return None
        wide = emit.op(
            "mul", *(self.seen_as(x, _integer(2 * bits), types[0][0] == "u") for x in (a, b))
        )
        return wide if modifiers == ["wide"] else self.unpacked(wide, a.type.element, 2)[1]

    def _ptx_mad(
        self, types: list[str], modifiers: list[str], a: Value, b: Value, c: Value
    ) -> Value | None:
        product = self._ptx_mul(types, modifiers, a, b) if modifiers != ["wide"] else None
        return product and self._emit.op("add", product, c)

    def _ptx_shf(
        self, types: list[str], modifiers: list[str], low: Value, high: Value, by: Value
    ) -> Value:
        emit, is_left = self._emit, "l" in modifiers
        amount = (
            emit.with_number("and", by, 31)
            if "wrap" in modifiers
            else emit.with_number("umin", by, 32)
        )
        shifted = emit.op(
            "shl" if is_left else "ushr", self.packed([low, high]), self.seen_as(amount, INT64)
        )
        return self.unpacked(shifted, INT32, 2)[is_left]

    def _ptx_bfe(
        self, types: list[str], modifiers: list[str], x: Value, start: Value, length: Value
    ) -> Value:
        emit, shift = self._emit, "ushr" if types[0][0] == "u" else "shr"
        width, length = (
            emit.constant(x.type.element.bits, x.type),
            emit.with_number("and", length, 255),
        )
        spare = emit.with_number("maximum", emit.op("sub", width, length), 0)
        return emit.op(
            shift,
            emit.op("shl", emit.op(shift, x, emit.with_number("and", start, 255)), spare),
            spare,
        )

    def _ptx_prmt(
        self, types: list[str], modifiers: list[str], a: Value, b: Value, selector: Value
    ) -> Value | None:
        operation = on_exact_values(
            "prmt", lambda op, _: partial(byte_permutation, extends_sign=True)
        )
        return (
            None
            if modifiers
            else self._emit.op("prmt", a, b, selector, kind=a.type, operation=operation)
        )

    def _ptx_lop3(self, types: list[str], modifiers: list[str], *operands: Value) -> Value:
        emit, (*inputs, table) = self._emit, operands
        result = emit.constant(0, table.type)
        for row in range(8):
            term = emit.op("neg", emit.with_number("and", emit.with_number("ushr", table, row), 1))
            for x, bit in zip(inputs, (4, 2, 1), strict=True):
                term = emit.op("and", term, x if row & bit else emit.op("not", x))
            result = emit.op("or", result, term)
        return result

    def _ptx_setp(self, types: list[str], modifiers: list[str], a: Value, b: Value) -> Value | None:
        test, is_float = _TESTS.get(modifiers[0], modifiers[0]), a.type.element.is_float
        if test not in ("eq", "ne", "lt", "le", "gt", "ge") or not _MODIFIERS.issuperset(
            modifiers[1:]
        ):
            return None
        return self._emit.compare(
            test, a, b, unsigned=types[0][0] == "u", if_nan=False if is_float else None
        )

    def _ptx_selp(
        self, types: list[str], modifiers: list[str], a: Value, b: Value, test: Value
    ) -> Value:
        return self._emit.op("select", test, a, b)

    def _ptx_cvt(self, types: list[str], modifiers: list[str], x: Value) -> Value | None:
        emit, target, kept = self._emit, _TYPES[types[0]], [m for m in modifiers if m != "ftz"]
        rounding = _ROUNDINGS.get(kept[0].removesuffix("i")) if kept else "rint"
        if rounding is None or len(kept) > 1 or len(types) != 2:
            return None
        if target.is_float and target is x.type.element and kept:
            return EXTERNS[f"__nv_{rounding}f"](emit, [x], x.type)
        if target.is_float:
            return emit.cast(
                x, target, Convention(rounding, "nonfinite"), unsigned=types[1][0] == "u"
            )
        if x.type.element.is_float:
            return emit.to("to_integer", x, target, rounding=rounding, unsigned=types[0][0] == "u")
        return self.seen_as(x, target, types[1][0] == "u")


def _integer(bits: int) -> Format:
    return BOOL if bits == 1 else FORMATS[f"int{bits}"]


def instructions() -> list[str]:
    special = [name.removeprefix("_ptx_") for name in vars(_Assembler) if name.startswith("_ptx_")]
    return sorted({*special, *_ON_FLOATS, *_APPROXIMATE, *_ON_INTEGERS, *_BY_SIGN})


def _lines(text: str) -> list[str]:
    """Braces that open or close a scope go, and those around a vector stay."""
    text = re.sub(r"//[^\n]*|/\*.*?\*/", "", text, flags=re.DOTALL).replace("$$", "$")
    lines = [re.sub(r"^[\s{}]+", "", line).strip() for line in text.split(";")]
    return [line for line in lines if line and not line.startswith(".reg")]


def assembled(
    emit: Emitter,
    text: str,
    constraints: str,
    pack: int,
    operands: Sequence[Value],
    results: Sequence[Type],
) -> list[Value]:
    """Each use takes `pack` neighbours. Those under 32 bits share registers."""
    size, letters = results[0].size, [letter.strip("=&+ ") for letter in constraints.split(",")]
    require(pack > 0 and size % pack == 0, "shape", f"{size} elements do not make packs of {pack}")
    for letter in letters:
        require(letter in _REGISTER_BITS, "unsupported", f"the constraint {quote(letter)}")
    assembler = _Assembler(emit, (size // pack,))

    def sharing(element: Format) -> int:
        return min(max(32 // element.bits, 1), pack)

    number = sum(pack // sharing(kind.element) for kind in results)
    for x in operands:
        parts, each = emit.parted(emit.reshape(x, (size // pack, pack))), sharing(x.type.element)
        for start in range(0, pack, each):
            assembler.registers[f"${number}"] = assembler.packed(parts[start : start + each])
            number += 1
    require(number == len(letters), "shape", f"{len(letters)} constraints for {number} registers")
    for line in _lines(text):
        assembler.run(line)
    found, number = [], 0
    for element, shape, _ in results:
        each, parts = sharing(element), []
        for _ in range(pack // each):
            require(
                f"${number}" in assembler.registers, "unsupported", f"${number} is never written"
            )
            parts += assembler.unpacked(assembler.registers[f"${number}"], element, each)
            number += 1
        found.append(emit.reshape(emit.joined(parts), shape))
    return found
