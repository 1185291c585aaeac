"""Arithmetic on columns with Python's semantics: `//` rounds down, and an integer never wraps.

A column of integers is int64 whenever its values fit. Otherwise it is an object array of Python's
integers, which is slow but exact.
"""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.core.literals import INT64_MAX, BadValue
from tilewright.datasets.arrays import Array

MAX_INTEGER_BITS = 1000
"""The limit for any intermediate result. It keeps every integer within the range of a float."""
_TOO_LARGE = f"is past the limit of 2**{MAX_INTEGER_BITS}"

COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_UFUNCS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Pow: np.power,
    ast.Div: np.true_divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
}


def constant_column(value: float, rows: int) -> Array:
    """Return a column of one value. It takes no memory, and NumPy treats it as a scalar."""
    is_wide = isinstance(value, int) and abs(value) > INT64_MAX
    if is_wide and int(value).bit_length() > MAX_INTEGER_BITS:
        raise BadValue(_TOO_LARGE)
    return np.broadcast_to(np.array(value, object if is_wide else None), (rows,))


def apply_operator(operator: type, left: Array, right: Array) -> Array:
    """Apply a binary operator, given as its `ast` class, to two columns.

    Raises:
        BadValue: A row has no result, or its result is too large. The error holds the row's index.
    """
    if operator in (ast.Div, ast.FloorDiv, ast.Mod):
        _refuse_rows(right == 0, "divides by zero")
    if left.dtype == float or right.dtype == float or operator is ast.Div:
        return _apply_to_floats(operator, left.astype(float), right.astype(float))
    return _apply_to_integers(operator, left, right)


def _apply_to_floats(operator: type, left: Array, right: Array) -> Array:
    with np.errstate(all="ignore"):
        result: Array = _UFUNCS[operator](left, right)
    _refuse_rows(~np.isfinite(result), "is not a finite number")
    return result


def _apply_to_integers(operator: type, left: Array, right: Array) -> Array:
    if operator is ast.Pow:
        _refuse_rows(right < 0, "has a negative exponent")
    if _may_overflow_int64(operator, left, right):
        left = left.astype(object)
        right = right.astype(object)
        if operator is ast.Pow:  # A huge power must be refused before it is computed.
            base_bits = np.frompyfunc(int.bit_length, 1, 1)(left)
            _refuse_rows((base_bits - 1) * right > MAX_INTEGER_BITS, _TOO_LARGE)
    result = _UFUNCS[operator](left, right)
    if result.dtype == object:
        _refuse_rows(abs(result) > 2**MAX_INTEGER_BITS, _TOO_LARGE)
    return narrow_to_int64(result)


def narrow_to_int64(values: Array) -> Array:
    """Convert a column of Python's integers to int64 if they all fit. Return any other as it is."""
    if values.dtype == object and _max_magnitude(values) <= INT64_MAX:
        return values.astype(np.int64)
    return values


def promote(*columns: Array) -> list[Array]:
    """Convert the columns to one type: float if any is a float, and else the widest of theirs."""
    dtypes = [column.dtype for column in columns]
    common = float if np.dtype(float) in dtypes else np.result_type(*dtypes)
    return [column.astype(common, copy=False) for column in columns]


def _refuse_rows(is_bad: Array, message: str) -> None:
    """Raise `BadValue` for the first row in which `is_bad` is true, if there is one."""
    if is_bad.any():
        raise BadValue(message, int(is_bad.argmax()))


def _max_magnitude(values: Array) -> int:
    if values.strides == (0,):  # The column is a broadcast constant.
        values = values[:1]
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def _may_overflow_int64(operator: type, left: Array, right: Array) -> bool:
    if operator in (ast.FloorDiv, ast.Mod):
        return False
    max_left = _max_magnitude(left)
    max_right = _max_magnitude(right)
    if operator is ast.Pow:
        bound: int = max_left ** min(max_right, 64)  # Any base above 1 overflows by this exponent.
    elif operator is ast.Mult:
        bound = max_left * max_right
    else:
        bound = max_left + max_right
    return bound > INT64_MAX
