"""Operands for which an operation is undefined. The machine then does what an H200 was seen to."""

from collections.abc import Callable

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.elementwise import unsigned
from tilewright.ir.ops import Op

Test = Callable[..., Array]


def _out_of_range(op: Op) -> Test:
    element = op.type.element
    low, high = (
        (0, 2.0**element.bits) if op.attrs["unsigned"] else (element.lowest, element.largest + 1.0)
    )
    return lambda x: ~((np.trunc(x) >= low) & (x < np.float64(high)))


def undefined_for(op: Op) -> tuple[str, Test] | None:
    """The words, and a test of the operands."""
    if (
        not op.results
        or (op.type.element.is_float and op.name != "gather")
        or op.spelling.endswith("inline_asm")
    ):
        return None
    if op.name in ("div", "udiv", "rem", "urem"):
        return "an integer is divided by zero", lambda a, b: b == 0
    if op.name in ("shl", "shr", "ushr"):
        return "a shift is by the width or more", lambda a, b: unsigned(b) >= op.type.element.bits
    if op.name == "to_integer" and op.spelling.startswith("arith"):
        return f"a value is out of the range of {op.type.element}", _out_of_range(op)
    if op.name == "gather":
        size = op.operands[0].type.shape[op.attrs["axis"]]
        return "an index is out of range", lambda _, i: (i < 0) | (i.astype(np.int64) >= size)
    if op.name == "histogram":
        bins = op.type.size
        return (
            "a value is outside the bins",
            lambda x, mask=True: ((x < 0) | (x.astype(np.int64) >= bins)) & mask,
        )
    return None
