"""Operations that read integers as bits, and conversions that do. An integer has no sign here."""

from collections.abc import Callable, Iterator

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.elementwise import unsigned
from tilewright.ir.functions import FUNCTIONS, truncated_quotient
from tilewright.ir.operation import Operation, Run, Settings, indeterminate
from tilewright.ir.ops import Op
from tilewright.kernels.numerics.tensor_core import fused_multiply_add
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BOOL, FLOAT64, FORMATS, Format
from tilewright.numerics.intervals import Interval, point
from tilewright.numerics.products import TRUNCATING
from tilewright.runtime.native import Native

_fused = Native(fused_multiply_add)


def width(x: Array) -> int:
    return 8 * x.itemsize


def _as_unsigned(function: Run) -> Run:
    return lambda *arrays: function(*map(unsigned, arrays)).view(arrays[0].dtype)


def _remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, a, a - truncated_quotient(a, b) * b)


def _high_product(a: Array, b: Array) -> Array:
    if width(a) < 64:
        return (a.astype(np.uint64) * b >> width(a)).astype(a.dtype)
    (a1, a0), (b1, b0) = np.divmod(a, 2**32), np.divmod(b, 2**32)
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + middle % 2**32 >> 32)  # type: ignore[no-any-return]


def _leading_zeros(x: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | x >> shift
    return np.bitwise_count(~x).astype(x.dtype)


def _reversed_bits(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x.byteswap()).view(np.uint8), bitorder="little")
    return np.packbits(bits).view(x.dtype).reshape(x.shape)


INTEGER_FUNCTIONS: dict[str, Run] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": _as_unsigned(np.left_shift),
    "shr": np.right_shift,
    "ushr": _as_unsigned(np.right_shift),
    "rem": _remainder,
    "urem": _as_unsigned(_remainder),
    "udiv": _as_unsigned(truncated_quotient),
    "umax": _as_unsigned(np.maximum),
    "umin": _as_unsigned(np.minimum),
    "umulhi": _as_unsigned(_high_product),
    "popcount": _as_unsigned(lambda x: np.bitwise_count(x).astype(x.dtype)),
    "clz": _as_unsigned(_leading_zeros),
    "ffs": _as_unsigned(
        lambda x: np.where(x == 0, x, np.bitwise_count(x ^ (x - 1)).astype(x.dtype))
    ),
    "brev": _as_unsigned(_reversed_bits),
}
"""NumPy's shifts by the width or more give 0 or the sign, as the device's do."""


def _doubting(op: Op, settings: Settings, result: Array, *operands: Interval) -> Interval:
    return indeterminate(
        result,
        *(intervals.snapped(x, v.type.element) for x, v in zip(operands, op.operands, strict=True)),
    )


def on_exact_values(name: str, value: Callable[[Op, Settings], Run]) -> Operation:
    """An operation of which nothing is known for an operand that is not exact."""
    return Operation(name, value, bound=_doubting)


def _logic_bound(op: Op, settings: Settings, result: Array, *operands: Interval) -> Interval:
    """One known side can settle `and` and `or`."""
    doubt = indeterminate(result, *operands)
    if op.type.element is not BOOL:
        return doubt
    settles = [x.high == 0 if op.name == "and" else x.low == 1 for x in operands]
    return point(result).lost(doubt.unbounded & ~(settles[0] | settles[1]))


def _resize(op: Op, settings: Settings) -> Run:
    """Keeps the low bits, or extends. With a sign, a true i1 is -1."""
    dtype, is_unsigned = op.type.element.compute_dtype, op.attrs.get("unsigned")
    if op.type.element is BOOL:
        return lambda x: (x & 1).astype(bool)
    if op.operands[0].type.element is BOOL and not is_unsigned:
        return lambda x: -x.astype(dtype)
    return lambda x: (unsigned(x) if is_unsigned else x).astype(dtype)


def _resize_bound(op: Op, settings: Settings, result: Array, x: Interval) -> Interval:
    element, doubt = op.type.element, indeterminate(result, x)
    least = 0 if op.attrs.get("unsigned") else element.lowest
    holds = doubt.unbounded & (least <= x.low) & (x.high <= element.largest)
    return Interval(np.where(holds, x.low, doubt.low), np.where(holds, x.high, doubt.high))


def _bitcast(op: Op, settings: Settings) -> Run:
    source, target = op.operands[0].type.element, op.type.element
    return lambda x: codec.decoded(codec.codes_of(x, source), target)


def reached_range(op: Op) -> Format:
    """What `to_integer` saturates to. 8-bit results saturate at 16 bits and then wrap."""
    return FORMATS[f"{'u' * op.attrs['unsigned']}int{max(op.type.element.bits, 16)}"]


def _to_integer(op: Op, settings: Settings) -> Run:
    element, through = op.type.element, reached_range(op)
    convention = TRUNCATING._replace(rounding=op.attrs.get("rounding", "trunc"))

    def run(x: Array) -> Array:
        whole = codec.rounded(x, through, convention).astype(element.compute_dtype)
        return np.where(np.isnan(x), element.lowest, whole) if element.bits == 64 else whole

    return run


def _to_integer_bound(op: Op, settings: Settings, result: Array, x: Interval) -> Interval:
    convention = TRUNCATING._replace(rounding=op.attrs.get("rounding", "trunc"))
    held = intervals.cast(
        intervals.snapped(x, op.operands[0].type.element), reached_range(op), convention
    )
    return _resize_bound(op, settings, result, held)


def _fma(op: Op, settings: Settings) -> Run:
    """float64 holds a 16-bit product and sum nearly exactly, so those are rounded from it."""
    element = op.type.element

    def run(*operands: Array) -> Array:
        dtype = element.compute_dtype if element.bits >= 32 else FLOAT64.compute_dtype
        a, b, c = (np.asarray(x, dtype, order="C") for x in np.broadcast_arrays(*operands))
        _fused(a.ravel(), b.ravel(), c.ravel(), (out := np.empty(a.shape, dtype)).reshape(-1))
        return out if element.bits >= 32 else codec.rounded(out, element)

    return run


def _fma_bound(
    op: Op, settings: Settings, result: Array, a: Interval, b: Interval, c: Interval
) -> Interval:
    product = FUNCTIONS["mul"].range(a, b)
    if op.type.element is FLOAT64:  # the ends of that product were rounded
        product = intervals.widened(product, FLOAT64)
    return FUNCTIONS["add"].enclosure(op.type.element, [product, c], settings.looser)


def operations() -> Iterator[Operation]:
    for name, function in INTEGER_FUNCTIONS.items():
        bound = _logic_bound if name in ("and", "or") else _doubting
        yield Operation(name, lambda op, settings, run=function: run, bound=bound)  # type: ignore[misc]
    yield Operation("resize", _resize, bound=_resize_bound)
    yield on_exact_values("bitcast", _bitcast)
    yield Operation("to_integer", _to_integer, bound=_to_integer_bound)
    yield Operation("fma", _fma, bound=_fma_bound, rounds=lambda op: True)
