"""Scalars, and Python's operators on them.

A *constant* is a plain Python number, and folds as in Python. A *run-time scalar* is a loop index,
a parameter or an element that was read. It has a dtype, and its division truncates. A `Symbol`
stands for a run-time scalar whose value a check cannot know.
"""

import ast
import operator
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Value
from tilewright.numerics import codec
from tilewright.numerics.formats import FLOAT32, INT64, Format
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.values import UNKNOWN, Symbol, is_number

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitXor: "xor",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.Invert: "invert",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Not: "not_",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
"""The name in Python's `operator` module of each operator."""
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*OPERATORS.values(), "abs")},
    "maximum": max,
    "minimum": min,
}
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_DIVISIONS = ("floordiv", "truediv", "mod")
_IR_NAMES = {"truediv": "precise_div"} | {
    name: name for name in ("add", "sub", "mul", "neg", "abs", "maximum", "minimum")
}

# These limits keep an expression such as 9 ** 9 ** 9 from exhausting time and memory.
_MAX_EXPONENT = 1024
_MAX_INTEGER_BITS = 128


class RuntimeInt(int):
    """A run-time scalar of an integer dtype, by default INDEX."""

    element: Format = INT64
    value: Value | None = None
    """The IR value that holds it, if it was computed from tensors and so may have a tolerance."""


class RuntimeFloat(float):
    """A run-time scalar of a float dtype. The attributes are those of `RuntimeInt`."""

    element: Format = FLOAT32
    value: Value | None = None


def runtime_scalar(number: float, element: Format, value: Value | None = None) -> Any:
    """Return a number in a dtype. A float rounds to nearest, and an integer keeps its low bits."""
    scalar: RuntimeInt | RuntimeFloat
    if element.is_float:
        scalar = RuntimeFloat(codec.rounded(np.array([float(number)]), element)[0])
    else:
        lowest = int(element.lowest)
        scalar = RuntimeInt((int(number) - lowest) % (1 << element.bits) + lowest)
    scalar.element = element
    scalar.value = value
    return scalar


def convert_scalar(builder: OpBuilder, scalar: Any, element: Format | None) -> Any:
    """Return a scalar in another dtype, if one is given. A float truncates to an integer."""
    if element is None or not is_number(scalar) or getattr(scalar, "element", None) is element:
        return scalar
    value = getattr(scalar, "value", None)
    if value and isinstance(scalar, float):
        value = builder.convert(value, element)
        if not element.is_float:
            _mark_deciding(value)
        return runtime_scalar(scalar, element, value)
    result = runtime_scalar(scalar, element)
    result.value = value if result == scalar else None
    return result


def _mark_deciding(value: Value) -> None:
    """Note that the trace depends on a value, so that a run warns if it is not exact."""
    assert value.origin
    value.origin.attrs["decides_trace"] = True


def compute(builder: OpBuilder, name: str, *operands: Any) -> Any:
    """Apply the operator or function of this name to scalars of any kind."""
    kinds = set(map(type, operands))
    if UNKNOWN in operands:
        return UNKNOWN
    if Symbol in kinds:
        return _compute_symbol(name, *operands)
    if RuntimeFloat in kinds or (RuntimeInt in kinds and float in kinds):
        return _compute_float(builder, name, operands)
    if RuntimeInt in kinds:
        return _compute_integer(builder, name, operands)
    return _fold(name, *operands)


def _fold(name: str, *operands: Any) -> Any:
    if name in ("pow", "lshift") and abs(operands[1]) > _MAX_EXPONENT:
        raise OverflowError(f"an exponent is over the limit of {_MAX_EXPONENT:,}")
    result = _FUNCTIONS[name](*operands)
    if not is_number(result):
        raise ArithmeticError("the result is not a real number")
    if isinstance(result, int) and result.bit_length() > _MAX_INTEGER_BITS:
        raise OverflowError(f"the result is over the limit of 2^{_MAX_INTEGER_BITS}")
    return result


def _compute_integer(builder: OpBuilder, name: str, operands: tuple[Any, ...]) -> Any:
    result = _truncating(builder, name, *operands) if name in _DIVISIONS else _fold(name, *operands)
    if type(result) is bool:
        return result
    element = max((getattr(x, "element", INT64) for x in operands), key=lambda each: each.bits)
    if element is INT64 and abs(result) < 1 << 63:
        return RuntimeInt(result)
    return runtime_scalar(result, element)


def _truncating(builder: OpBuilder, name: str, a: int, b: int) -> int:
    """Divide as the code that PyPTO emits does."""
    quotient, remainder = divmod(a, b)
    if remainder and quotient < 0:
        quotient += 1
        remainder -= b
        if name != "truediv":
            message = f"{a} divided by {b} truncates on a device, but rounds down in Python"
            builder.report("warning", "domain", message, "keep both operands from being negative")
    return remainder if name == "mod" else quotient


def _compute_float(builder: OpBuilder, name: str, operands: tuple[Any, ...]) -> Any:
    floats = (getattr(x, "element", FLOAT32) for x in operands if isinstance(x, float))
    element = max(floats, key=lambda each: each.bits)
    with np.errstate(all="ignore"):
        result = _FUNCTIONS[name](*(np.float64(runtime_scalar(x, element)) for x in operands))

    value = None
    if any(getattr(x, "value", None) for x in operands):
        values = [builder.constant(x, element) for x in operands]
        if name in _COMPARISONS:
            _mark_deciding(builder.emit("compare", values, test=name))
        elif name in _IR_NAMES:
            value = builder.emit(_IR_NAMES[name], values)
        else:
            message = "this operator is not supported on a float that was read from a tensor"
            raise RuleViolation("unsupported", message)
    if isinstance(result, bool | np.bool_):
        return bool(result)
    return runtime_scalar(result, element, value)


def _compute_symbol(name: str, *operands: Any) -> Any:
    try:
        guess = _fold(name, *(getattr(x, "guess", x) for x in operands))
    except (ArithmeticError, TypeError, ValueError):
        guess = 1
    a, b = operands[0], operands[-1]
    if not any(isinstance(x, float) for x in operands):
        if name in ("add", "sub"):
            return _linear([(a, 1), (b, 1 if name == "add" else -1)], guess)
        if name == "mul" and (is_number(a) or is_number(b)):
            return _linear([(b, a) if is_number(a) else (a, b)], guess)
    return Symbol.new(guess, quantity=(name, *operands))


def _linear(multiples: list[tuple[Any, int]], guess: float) -> Any:
    """Return the sum of some scalars, each times a factor."""
    terms = Counter[Any]()
    constant = 0
    for scalar, factor in multiples:
        constant += factor * getattr(scalar, "constant", scalar)
        for quantity, coefficient in getattr(scalar, "terms", ()):
            terms[quantity] += factor * coefficient
    remaining = frozenset(term for term in terms.items() if term[1])
    return Symbol(remaining, constant, guess) if remaining else constant
