"""Arithmetic on columns, with Python's meaning: `//` floors, and an integer never wraps."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.core.literals import INT64_MAX, BadValue
from tilewright.datasets.arrays import Array

MAX_BITS = 1000
"""Of an intermediate result. It stays within the range of a float."""

COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_OPERATIONS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Pow: np.power,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
}


def constant(value: float, rows: int) -> Array:
    """A column of one value, which takes no memory and lets NumPy use its scalar fast paths."""
    wide = isinstance(value, int) and abs(value) > INT64_MAX
    if wide and int(value).bit_length() > MAX_BITS:
        raise BadValue(f"is past the limit of 2**{MAX_BITS}")
    return np.broadcast_to(np.array(value, object if wide else None), (rows,))


def apply(operator: type, left: Array, right: Array) -> Array:
    """Integers are int64 where the result surely fits, and Python's own elsewhere."""
    if operator in (ast.Div, ast.FloorDiv, ast.Mod):
        refuse(right == 0, "divides by zero")
    if left.dtype == float or right.dtype == float or operator is ast.Div:
        with np.errstate(all="ignore"):
            result: Array = _OPERATIONS[operator](left.astype(float), right.astype(float))
        refuse(~np.isfinite(result), "is not a finite number")
        return result
    if operator is ast.Pow:
        refuse(right < 0, "has a negative exponent")
    if operator not in (ast.FloorDiv, ast.Mod) and _bound(operator, left, right) > INT64_MAX:
        left, right = left.astype(object), right.astype(object)
        if operator is ast.Pow:
            bits = np.frompyfunc(int.bit_length, 1, 1)(left)
            refuse((bits - 1) * right > MAX_BITS, f"is past the limit of 2**{MAX_BITS}")
    result = _OPERATIONS[operator](left, right)
    if result.dtype == object:
        refuse(abs(result) > 2**MAX_BITS, f"is past the limit of 2**{MAX_BITS}")
    return narrowed(result)


def narrowed(values: Array) -> Array:
    fits = values.dtype == object and _magnitude(values) <= INT64_MAX
    return values.astype(np.int64) if fits else values


def alike(*columns: Array) -> list[Array]:
    """The columns in one type: float if any is, else the widest integer."""
    kinds = [column.dtype for column in columns]
    kind = float if np.dtype(float) in kinds else np.result_type(*kinds)
    return [column.astype(kind, copy=False) for column in columns]


def refuse(bad: Array, message: str) -> None:
    if bad.any():
        raise BadValue(message, int(bad.argmax()))


def _magnitude(values: Array) -> int:
    values = values[:1] if values.strides == (0,) else values
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def _bound(operator: type, left: Array, right: Array) -> int:
    a, b = _magnitude(left), _magnitude(right)
    if operator is ast.Pow:
        return int(a ** min(b, 64))
    return a * b if operator is ast.Mult else a + b
