"""Translating PTX instructions into the IR. Those that branch or touch memory are not supported.

An opcode such as `mul.hi.u32` is a name followed by suffixes, each of which is a type or a
*modifier*. The sources are read as the last of its types.
"""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple, NoReturn

from tilewright.core.text_layout import plural
from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FUNCTIONS, ElementwiseFunction
from tilewright.ir.ops import Value
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BFLOAT16, BOOL, FLOAT32, FORMATS, INT32, INT64, TFLOAT32
from tilewright.triton.checks import refuse_unsupported
from tilewright.triton.directed import emit_directed
from tilewright.triton.flushing import emit_flushed
from tilewright.triton.libdevice import emit_exact, permute_bytes
from tilewright.triton.libdevice_math import FAST_DIVISION, FLOAT_FUNCTIONS, approximate
from tilewright.triton.ptx_registers import PtxRegisters, integer_format

_INTEGERS = {f"{kind}{bits}": FORMATS[f"int{bits}"] for kind in "bsu" for bits in (8, 16, 32, 64)}
_FLOATS = {"bf16": BFLOAT16, **{f"f{bits}": FORMATS[f"float{bits}"] for bits in (16, 32, 64)}}
_TYPES = {**_INTEGERS, **_FLOATS, "pred": BOOL}
_SIGNED = [name for name in _INTEGERS if name.startswith("s")]
_UNSIGNED = [name for name in _INTEGERS if not name.startswith("s")]
_WORDS = ("b32", "s32", "u32")
_LOGICAL = [*_INTEGERS, "pred"]

_COMMON_MODIFIERS = {"approx", "full", "rn", "lo"}
"""The modifiers that arithmetic may have. The tolerance covers what they change."""
_ROUNDING_MODES = {"rn": "rint", "rz": "trunc", "rm": "floor", "rp": "ceil"}
_DIRECTED_OPS = {
    **{name: name for name in ("add", "sub", "mul", "fma", "recip")},
    "div": "precise_div",
    "sqrt": "precise_sqrt",
}
"""For each op whose instruction takes a rounding mode, the op that rounds it correctly."""
_NAN_PROPAGATING_OPS = {"minnum": "minimum", "maxnum": "maximum"}
_COMPARISONS = {
    **{test: test for test in ("eq", "ne", "lt", "le", "gt", "ge")},
    "lo": "lt",
    "ls": "le",
    "hi": "gt",
    "hs": "ge",
}
_GUARD = re.compile(r"@(?P<negation>!?)(?P<predicate>\S+)\s+(?=\S)")
_OPERAND = re.compile(r"\{[^}]*\}|[^,]+")


class _Opcode(NamedTuple):
    """The first word of an instruction, with its suffixes sorted into types and modifiers."""

    text: str
    name: str
    types: list[str]
    modifiers: list[str]

    def is_unsigned(self, position: int = 0) -> bool:
        return self.types[position].startswith("u")

    def refuse(self) -> NoReturn:
        refuse_unsupported(f"the PTX instruction {quote(self.text)}")


class _InstructionForm(NamedTuple):
    """How to translate one instruction for some of its types."""

    name: str
    types: Collection[str]
    sources: int
    translate: Callable[..., Value]
    """Takes the registers, the opcode and the sources' values, and returns the result."""


def emit_instruction(registers: PtxRegisters, text: str) -> None:
    """Emit one instruction, such as `@p add.s32 $0, $1, 4`, and write its destination register."""
    is_enabled = None
    if guard := _GUARD.match(text):
        is_enabled = registers.read(guard["predicate"], BOOL)
        if guard["negation"]:
            is_enabled = registers.emit.compare("eq", is_enabled, False)
        text = text[guard.end() :]

    opcode_text, *operand_words = text.split()
    name, *suffixes = opcode_text.split(".")
    types = [suffix for suffix in suffixes if suffix in _TYPES]
    modifiers = [suffix for suffix in suffixes if suffix not in _TYPES]
    opcode = _Opcode(opcode_text, name, types, modifiers)
    form = _FORM_BY_NAME_AND_TYPE.get((name, types[-1])) if types else None
    if form is None:
        opcode.refuse()

    operands = _OPERAND.findall("".join(operand_words))
    if len(operands) != 1 + form.sources:
        counts = f"{plural(len(operands), 'operand')}, but needs {1 + form.sources}"
        raise RuleViolation("syntax", f"the PTX instruction {quote(opcode_text)} has {counts}")

    destination, *sources = operands
    elements = [_TYPES[types[-1]]] * len(sources)
    if name == "selp":
        elements[-1] = BOOL
    values = list(map(registers.read, sources, elements))
    registers.write(destination, _translate(form, registers, opcode, values), is_enabled)


def _translate(
    form: _InstructionForm, registers: PtxRegisters, opcode: _Opcode, sources: list[Value]
) -> Value:
    """Emit an instruction, with the modifiers `ftz` and `sat`, which mean the same in all."""
    emit = registers.emit
    other_modifiers = [each for each in opcode.modifiers if each not in ("ftz", "sat")]
    compute = partial(form.translate, registers, opcode._replace(modifiers=other_modifiers))
    if "ftz" in opcode.modifiers:
        result = emit_flushed(emit, compute, sources)
    else:
        result = compute(*sources)
    if "sat" in opcode.modifiers and result.type.element.is_float:
        return emit.function(FLOAT_FUNCTIONS["saturate"], result)
    # A conversion from a float always saturates, so there the modifier changes nothing.
    if "sat" in opcode.modifiers and not sources[0].type.element.is_float:
        opcode.refuse()
    return result


def instruction_names() -> list[str]:
    return sorted({form.name for form in _FORMS})


def _arithmetic(op: str, registers: PtxRegisters, opcode: _Opcode, *sources: Value) -> Value:
    emit = registers.emit
    match opcode.modifiers:
        case ["NaN"] if op in _NAN_PROPAGATING_OPS:
            return emit.op(_NAN_PROPAGATING_OPS[op], *sources)
        case ["approx"] if op == "div" and opcode.types == ["f32"]:
            return emit.function(FAST_DIVISION, *sources)
        case ["rz" | "rm" | "rp" as mode] if op in _DIRECTED_OPS and opcode.types == ["f32"]:
            return emit_directed(emit, _DIRECTED_OPS[op], _ROUNDING_MODES[mode], *sources)
    if not _COMMON_MODIFIERS.issuperset(opcode.modifiers):
        opcode.refuse()
    return emit.op(op, *sources)


def _approximation(
    function: ElementwiseFunction, registers: PtxRegisters, opcode: _Opcode, x: Value
) -> Value:
    if not _COMMON_MODIFIERS.issuperset(opcode.modifiers):
        opcode.refuse()
    return registers.emit.function(function, x)


def _move(registers: PtxRegisters, opcode: _Opcode, x: Value) -> Value:
    if opcode.modifiers:
        opcode.refuse()
    return x


def _multiply(registers: PtxRegisters, opcode: _Opcode, a: Value, b: Value) -> Value:
    """Multiply integers, and keep the low half, the high half or all of the product."""
    element = a.type.element
    if opcode.modifiers == ["lo"]:
        return registers.emit.op("mul", a, b)
    if opcode.modifiers not in (["hi"], ["wide"]) or element.bits == 64:
        opcode.refuse()

    wide = integer_format(2 * element.bits)
    factors = [registers.reinterpret(x, wide, opcode.is_unsigned()) for x in (a, b)]
    product = registers.emit.op("mul", *factors)
    if opcode.modifiers == ["wide"]:
        return product
    _, high = registers.unpack(product, element, 2)
    return high


def _multiply_add(registers: PtxRegisters, opcode: _Opcode, a: Value, b: Value, c: Value) -> Value:
    if opcode.modifiers == ["wide"]:
        opcode.refuse()
    return registers.emit.op("add", _multiply(registers, opcode, a, b), c)


def _funnel_shift(
    registers: PtxRegisters, opcode: _Opcode, low: Value, high: Value, amount: Value
) -> Value:
    """Shift two words as one. A left shift keeps the high word, and a right shift the low one."""
    emit = registers.emit
    if "wrap" in opcode.modifiers:
        amount = emit.with_constant("and", amount, 31)
    else:
        amount = emit.with_constant("umin", amount, 32)

    is_left = "l" in opcode.modifiers
    both = registers.pack([low, high])
    shifted = emit.op("shl" if is_left else "ushr", both, registers.reinterpret(amount, INT64))
    low, high = registers.unpack(shifted, INT32, 2)
    return high if is_left else low


def _extract_bit_field(
    registers: PtxRegisters, opcode: _Opcode, x: Value, start: Value, length: Value
) -> Value:
    """Move the field to the lowest bits, and then clear or sign-fill the bits above it."""
    emit = registers.emit
    shift_right = "ushr" if opcode.is_unsigned() else "shr"
    start = emit.with_constant("and", start, 0xFF)
    length = emit.with_constant("and", length, 0xFF)
    width = emit.constant(x.type.element.bits, x.type)
    bits_above = emit.with_constant("maximum", emit.op("sub", width, length), 0)
    field = emit.op(shift_right, x, start)
    return emit.op(shift_right, emit.op("shl", field, bits_above), bits_above)


def _permute(registers: PtxRegisters, opcode: _Opcode, *sources: Value) -> Value:
    if opcode.modifiers:
        opcode.refuse()
    permute = partial(permute_bytes, replicates_sign=True)
    return emit_exact("prmt", permute, registers.emit, sources, sources[0].type)


def _lookup_logic(
    registers: PtxRegisters, opcode: _Opcode, a: Value, b: Value, c: Value, table: Value
) -> Value:
    """Apply a truth table to each bit of three operands, as the OR of one term for each row."""
    emit = registers.emit
    result = emit.constant(0, table.type)
    for row in range(8):
        entry = emit.with_constant("and", emit.with_constant("ushr", table, row), 1)
        term = emit.op("neg", entry)  # This is all ones if the row's entry is 1.
        for x, bit in ((a, 4), (b, 2), (c, 1)):
            term = emit.op("and", term, x if row & bit else emit.op("not", x))
        result = emit.op("or", result, term)
    return result


def _set_predicate(registers: PtxRegisters, opcode: _Opcode, a: Value, b: Value) -> Value:
    test, *others = opcode.modifiers or [""]
    if test not in _COMPARISONS or not _COMMON_MODIFIERS.issuperset(others):
        opcode.refuse()
    if_nan = False if a.type.element.is_float else None
    is_unsigned = opcode.is_unsigned()
    return registers.emit.compare(_COMPARISONS[test], a, b, unsigned=is_unsigned, if_nan=if_nan)


def _select(registers: PtxRegisters, opcode: _Opcode, a: Value, b: Value, test: Value) -> Value:
    return registers.emit.op("select", test, a, b)


def _convert(registers: PtxRegisters, opcode: _Opcode, x: Value) -> Value:
    """Translate `cvt`, whose first type is the destination's and whose second is the source's."""
    emit = registers.emit
    source = x.type.element
    if opcode.modifiers == ["rna", "tf32"] and source is FLOAT32:
        return emit.cast(emit.cast(x, TFLOAT32, Convention("round", "nonfinite")), FLOAT32)

    # A mode that ends in `i`, such as `rzi`, rounds to an integer.
    modes = [modifier.removesuffix("i") for modifier in opcode.modifiers]
    rounding = _ROUNDING_MODES.get(modes[0]) if modes else "rint"
    if rounding is None or len(modes) > 1 or len(opcode.types) != 2:
        opcode.refuse()

    target = _TYPES[opcode.types[0]]
    if target.is_float and target is source and modes:
        return emit.function(FLOAT_FUNCTIONS[rounding], x)
    if target.is_float:
        convention = Convention(rounding, "nonfinite")
        return emit.cast(x, target, convention, unsigned=opcode.is_unsigned(1))
    if source.is_float:
        attrs = {"rounding": rounding, "unsigned": opcode.is_unsigned(0), "never_wraps": True}
        integer = emit.convert("to_integer", x, target, **attrs)
    else:
        integer = registers.reinterpret(x, target, opcode.is_unsigned(1))
    # A register that is wider than the destination's type gets that type's extension.
    return emit.resize(integer, INT64) if opcode.types[0] in _SIGNED else integer


def _as_op(name: str, types: Collection[str], sources: int, op: str) -> _InstructionForm:
    """Describe an instruction that becomes one op of the IR's table."""
    return _InstructionForm(name, types, sources, partial(_arithmetic, op))


def _as_approximation(
    name: str, function: str, absolute_error: float, ulps: float
) -> _InstructionForm:
    approximation = approximate(FUNCTIONS[function], absolute_error, ulps)
    return _InstructionForm(name, _FLOATS, 1, partial(_approximation, approximation))


_FORMS = [
    _as_op("add", [*_FLOATS, *_INTEGERS], 2, "add"),
    _as_op("sub", [*_FLOATS, *_INTEGERS], 2, "sub"),
    _as_op("neg", [*_FLOATS, *_INTEGERS], 1, "neg"),
    _as_op("abs", [*_FLOATS, *_INTEGERS], 1, "abs"),
    _as_op("mul", _FLOATS, 2, "mul"),
    _as_op("fma", _FLOATS, 3, "fma"),
    _as_op("mad", _FLOATS, 3, "fma"),
    _as_op("div", _FLOATS, 2, "div"),
    _as_op("min", _FLOATS, 2, "minnum"),
    _as_op("max", _FLOATS, 2, "maxnum"),
    _as_op("rcp", _FLOATS, 1, "recip"),
    _as_op("sqrt", _FLOATS, 1, "sqrt"),
    _as_op("rsqrt", _FLOATS, 1, "rsqrt"),
    _as_op("ex2", _FLOATS, 1, "exp2"),
    _as_approximation("tanh", "tanh", absolute_error=0, ulps=2**13),
    _as_approximation("lg2", "log2", absolute_error=2.0**-22, ulps=4),
    _as_approximation("sin", "sin", absolute_error=2.0**-20, ulps=4),
    _as_approximation("cos", "cos", absolute_error=2.0**-20, ulps=4),
    _as_op("and", _LOGICAL, 2, "and"),
    _as_op("or", _LOGICAL, 2, "or"),
    _as_op("xor", _LOGICAL, 2, "xor"),
    _as_op("not", _LOGICAL, 1, "not"),
    _as_op("shl", _INTEGERS, 2, "shl"),
    _as_op("clz", _INTEGERS, 1, "clz"),
    _as_op("brev", _INTEGERS, 1, "brev"),
    _as_op("popc", _INTEGERS, 1, "popcount"),
    _as_op("shr", _SIGNED, 2, "shr"),
    _as_op("shr", _UNSIGNED, 2, "ushr"),
    _as_op("min", _SIGNED, 2, "minimum"),
    _as_op("min", _UNSIGNED, 2, "umin"),
    _as_op("max", _SIGNED, 2, "maximum"),
    _as_op("max", _UNSIGNED, 2, "umax"),
    _as_op("div", _SIGNED, 2, "div"),
    _as_op("div", _UNSIGNED, 2, "udiv"),
    _as_op("rem", _SIGNED, 2, "rem"),
    _as_op("rem", _UNSIGNED, 2, "urem"),
    _InstructionForm("mul", _INTEGERS, 2, _multiply),
    _InstructionForm("mad", _INTEGERS, 3, _multiply_add),
    _InstructionForm("bfe", _INTEGERS, 3, _extract_bit_field),
    _InstructionForm("lop3", _INTEGERS, 4, _lookup_logic),
    _InstructionForm("shf", _WORDS, 3, _funnel_shift),
    _InstructionForm("prmt", _WORDS, 3, _permute),
    _InstructionForm("mov", _TYPES, 1, _move),
    _InstructionForm("setp", _TYPES, 2, _set_predicate),
    _InstructionForm("selp", _TYPES, 3, _select),
    _InstructionForm("cvt", _TYPES, 1, _convert),
]
_FORM_BY_NAME_AND_TYPE = {(form.name, name): form for form in _FORMS for name in form.types}
