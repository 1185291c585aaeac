"""Warnings about operands for which an operation is undefined.

The op still runs, and gives what an H200 was seen to give wherever that is known. Where no device
can be relied on for that value, the op is also one of the sanitizer's suspects.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.elementwise import as_unsigned
from tilewright.ir.operation import OpFunction, values_of
from tilewright.ir.ops import Op
from tilewright.triton.effects import Launch


class _UndefinedCase(NamedTuple):
    """The condition under which an op is undefined."""

    message: str
    find_lanes: Callable[..., Array]
    """Takes the operands' arrays, and returns a mask of the lanes that meet the condition."""
    is_suspect: bool = False


def with_undefined_warning(op: Op, run: OpFunction, current: Callable[[], Launch]) -> OpFunction:
    """Return `run`, wrapped to log a warning if the op can have operands that are undefined."""
    case = _undefined_case(op)
    if case is None:
        return run

    def run_checked(*operands: Any) -> Any:
        is_undefined = case.find_lanes(*map(values_of, operands))
        result = run(*operands)
        if not is_undefined.any():
            return result
        launch = current()
        # An axis of length 1 in the mask stands for all the lanes along it.
        lanes_per_entry = launch.log.frame.count * op.operands[-1].type.size / is_undefined.size
        count = round(np.count_nonzero(is_undefined) * lanes_per_entry)
        launch.log.add(op, "undefined", case.message, count)
        if not case.is_suspect:
            return result
        return launch.with_undefined_lanes(op, result, is_undefined, case.message)

    return run_checked


def _undefined_case(op: Op) -> _UndefinedCase | None:
    element = op.type.element
    if op.name == "gather":
        length = op.operands[0].type.shape[op.attrs["axis"]]
        message = "an index is out of range"
        return _UndefinedCase(message, lambda _, i: _is_outside(i, length), is_suspect=True)
    if element.is_float or op.spelling == "tt.elementwise_inline_asm":
        return None

    if op.name in ("div", "udiv", "rem", "urem"):
        message = "an integer is divided by zero"
        return _UndefinedCase(message, lambda _, divisor: divisor == 0, is_suspect=True)
    if op.name in ("shl", "shr", "ushr"):
        message = "a shift is by the integer's width or more"
        return _UndefinedCase(message, lambda _, amount: as_unsigned(amount) >= element.bits)
    if op.name == "histogram":
        return _UndefinedCase("a value is outside the bins", partial(_misses_bins, op.type.size))
    if op.name == "to_integer" and op.spelling.startswith("arith"):
        message = f"a value is out of the range of {element}"
        if op.attrs["unsigned"]:
            return _UndefinedCase(message, partial(_overflows, 0, 2.0**element.bits))
        return _UndefinedCase(message, partial(_overflows, element.lowest, element.largest + 1.0))
    return None


def _is_outside(indices: Array, length: int) -> Array:
    return (indices < 0) | (indices.astype(np.int64) >= length)


def _misses_bins(bins: int, values: Array, mask: Array | bool = True) -> Array:
    return _is_outside(values, bins) & mask


def _overflows(lowest: float, limit: float, x: Array) -> Array:
    """Mark the floats that are NaN, or that truncate to below `lowest` or to `limit` or more."""
    return ~((np.trunc(x) >= lowest) & (x < np.float64(limit)))
