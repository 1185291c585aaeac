"""Python's operators and functions on scalars, which are evaluated while a program is traced."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto.source import excerpt
from tilewright.pypto.values import UNKNOWN, Ref, describe, is_number

PYTHON_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "float": float,
    "int": int,
    "abs": abs,
    "min": min,
    "max": max,
    "math.sqrt": math.sqrt,
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.log": math.log,
    "math.log2": math.log2,
    "math.exp": math.exp,
}
PYTHON_CONSTANTS = {"math.inf": math.inf, "math.pi": math.pi, "math.e": math.e}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitXor: operator.xor,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

# These limits keep an expression such as 9 ** 9 ** 9 from exhausting time and memory.
_MAX_EXPONENT = 1024
_MAX_INTEGER_BITS = 128


def apply_operator(node: ast.AST, op: ast.AST, *operands: Any) -> Any:
    """Return the result of a Python operator. `node` is the expression, for a diagnostic."""
    if type(op) not in _OPERATORS:
        raise RuleViolation("unsupported", f"the operator in {excerpt(node)} is not supported")
    if any(operand is UNKNOWN for operand in operands):
        return UNKNOWN

    # Equality also applies to dtypes, strings and tuples.
    if not all(map(is_number, operands)) and not isinstance(op, ast.Eq | ast.NotEq):
        raise RuleViolation(
            "unsupported",
            f"Python's operators work only on scalars, but got {describe(*operands)}",
            "use pl.add, pl.mul and the like",
        )
    if any(isinstance(operand, Ref) for operand in operands):
        message = f"{excerpt(node)} compares tiles or tensors, which Python's operators cannot do"
        raise RuleViolation("unsupported", message, "use pl.cmp")

    if isinstance(op, ast.Pow | ast.LShift) and abs(operands[1]) > _MAX_EXPONENT:
        raise OverflowError(f"an exponent is over the limit of {_MAX_EXPONENT:,}")
    result = _OPERATORS[type(op)](*operands)
    if not is_number(result):
        raise ArithmeticError("the result is not a real number")
    if isinstance(result, int) and result.bit_length() > _MAX_INTEGER_BITS:
        raise OverflowError(f"the result is over the limit of 2^{_MAX_INTEGER_BITS}")
    return result


def tuple_item(values: Any, index: Any) -> Any:
    """Return `values[index]`, where `values` must be a tuple."""
    if values is UNKNOWN or index is UNKNOWN:
        return UNKNOWN
    if isinstance(values, tuple) and isinstance(index, int) and -len(values) <= index < len(values):
        return values[index]
    raise RuleViolation("unsupported", f"{describe(values)} has no item {describe(index)}")
