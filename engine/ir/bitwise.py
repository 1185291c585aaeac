"""Integer and logical operations that depend on the bits of their operands.

As in MLIR, an integer has no signedness of its own. The operations whose names start with "u" read
their operands as unsigned.
"""

from collections.abc import Callable

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.elementwise import as_unsigned
from tilewright.ir.functions import truncated_quotient
from tilewright.ir.operation import (
    Operation,
    OpFunction,
    RunSettings,
    indeterminate_if_inexact,
    shrink_operands_to_formats,
)
from tilewright.ir.ops import Op
from tilewright.numerics.formats import BOOL
from tilewright.numerics.intervals import Interval, point


def exact_only_operation(
    name: str, evaluator: Callable[[Op, RunSettings], OpFunction]
) -> Operation:
    """Return an operation whose result is indeterminate wherever an operand is inexact."""
    return Operation(name, evaluator, enclosure=_exact_only_enclosure)


def _exact_only_enclosure(
    op: Op, settings: RunSettings, result: Array, *operands: Interval
) -> Interval:
    return indeterminate_if_inexact(result, *shrink_operands_to_formats(op, operands))


def _logical_enclosure(
    op: Op, settings: RunSettings, result: Array, *operands: Interval
) -> Interval:
    """Enclose `and` or `or`, which one known boolean can decide whatever the other one is."""
    fallback = indeterminate_if_inexact(result, *operands)
    if op.type.element is not BOOL:
        return fallback
    a, b = operands
    is_decided = (a.high == 0) | (b.high == 0) if op.name == "and" else (a.low == 1) | (b.low == 1)
    return point(result).unbounded_where(fallback.unbounded & ~is_decided)


def _fixed(function: OpFunction) -> Callable[[Op, RunSettings], OpFunction]:
    """Return an evaluator builder that gives the same function for every op."""
    return lambda op, settings: function


def _on_unsigned(function: OpFunction) -> OpFunction:
    """Wrap a function so that it sees unsigned operands, but returns the operands' own type."""
    return lambda *arrays: function(*map(as_unsigned, arrays)).view(arrays[0].dtype)


def _remainder(a: Array, b: Array) -> Array:
    """Return the remainder with the sign of `a`, or `a` itself where `b` is 0."""
    return np.where(b == 0, a, a - truncated_quotient(a, b) * b)


def _high_product(a: Array, b: Array) -> Array:
    """Return the high half of the double-width product of unsigned integers."""
    bits = 8 * a.itemsize
    if bits < 64:
        return ((a.astype(np.uint64) * b) >> bits).astype(a.dtype)

    # No integer type is wider, so this is a long multiplication with 32-bit digits.
    a_high, a_low = np.divmod(a, 2**32)
    b_high, b_low = np.divmod(b, 2**32)
    first_middle = a_high * b_low + ((a_low * b_low) >> 32)
    second_middle = a_low * b_high + first_middle % 2**32
    carries = (first_middle >> 32) + (second_middle >> 32)
    return a_high * b_high + carries  # type: ignore[no-any-return]


def _count_ones(x: Array) -> Array:
    return np.bitwise_count(x).astype(x.dtype)


def _count_leading_zeros(x: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):  # This sets every bit below the highest one that is set.
        x = x | (x >> shift)
    return _count_ones(~x)


def _find_first_set(x: Array) -> Array:
    """Return the position of the lowest bit that is set, counting from 1, or 0 if none is."""
    return np.where(x == 0, x, np.bitwise_count(x ^ (x - 1)).astype(x.dtype))


def _reverse_bits(x: Array) -> Array:
    reversed_bytes = np.ascontiguousarray(x.byteswap()).view(np.uint8)
    bits = np.unpackbits(reversed_bytes, bitorder="little")
    return np.packbits(bits, bitorder="big").view(x.dtype).reshape(x.shape)


# A shift by the width or more gives 0 or the sign in NumPy, as it does on the device.
_INTEGER_FUNCTIONS: dict[str, OpFunction] = {
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": _on_unsigned(np.left_shift),
    "shr": np.right_shift,
    "ushr": _on_unsigned(np.right_shift),
    "rem": _remainder,
    "urem": _on_unsigned(_remainder),
    "udiv": _on_unsigned(truncated_quotient),
    "umax": _on_unsigned(np.maximum),
    "umin": _on_unsigned(np.minimum),
    "umulhi": _on_unsigned(_high_product),
    "popcount": _on_unsigned(_count_ones),
    "clz": _on_unsigned(_count_leading_zeros),
    "ffs": _on_unsigned(_find_first_set),
    "brev": _on_unsigned(_reverse_bits),
}

BITWISE_OPERATIONS = [
    Operation("and", _fixed(np.bitwise_and), enclosure=_logical_enclosure),
    Operation("or", _fixed(np.bitwise_or), enclosure=_logical_enclosure),
    *(
        exact_only_operation(name, _fixed(function))
        for name, function in _INTEGER_FUNCTIONS.items()
    ),
]
