"""Correctly rounded arithmetic on two operands that broadcast against each other.

float16 and bfloat16 results are computed in float32 and then rounded again. That double rounding
is harmless for these operations: float32 has at least 2p + 2 bits, where p is the precision of
either format, so the result equals the exact result rounded once.
"""

from typing import NamedTuple

from tilewright.kernels.jit import formula, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.codes import round_in_place

# The opcodes. MAXIMUM and MINIMUM propagate a NaN, whereas MAXNUM and MINNUM ignore it.
ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, MAXNUM, MINNUM = range(8)

_CHUNK_ELEMENTS = 2048
"""So many results stay in the first-level cache between being computed and being rounded."""


class BroadcastPlan(NamedTuple):
    """The three nested loops that cover a result. It travels as an array of int64.

    Strides count elements, and are 0 along an axis on which the operand is broadcast.
    """

    outer_extent: int
    middle_extent: int
    inner_extent: int
    a_outer_stride: int
    a_middle_stride: int
    a_inner_stride: int
    b_outer_stride: int
    b_middle_stride: int
    b_inner_stride: int


@formula
def read_broadcast_plan(fields: In) -> BroadcastPlan:
    return BroadcastPlan(
        outer_extent=fields[0],
        middle_extent=fields[1],
        inner_extent=fields[2],
        a_outer_stride=fields[3],
        a_middle_stride=fields[4],
        a_inner_stride=fields[5],
        b_outer_stride=fields[6],
        b_middle_stride=fields[7],
        b_inner_stride=fields[8],
    )


@formula
def ieee_maximum(a: float, b: float) -> float:
    """Return the larger operand, counting +0 as above -0, or NaN if either operand is NaN."""
    if (a == 0) & (b == 0):
        return a + b
    return a if (a > b) | (a != a) else b


@formula
def apply_opcode(opcode: int, a: float, b: float) -> float:
    if opcode == ADD:
        return a + b
    if opcode == SUB:
        return a - b
    if opcode == MUL:
        return a * b
    if opcode == DIV:
        return a / b

    ignores_nan = opcode >= MAXNUM
    left = b if ignores_nan & (a != a) else a
    right = a if ignores_nan & (b != b) else b
    if opcode in (MAXIMUM, MAXNUM):
        return ieee_maximum(left, right)
    return -ieee_maximum(-left, -right)


@formula
def apply_to_each(opcode: int, a: In, b: In, out: Out) -> None:
    """Fill `out`. One of the operands may be a single element, which is then broadcast."""
    if len(a) < len(out):
        scalar = a[0]
        for i in range(len(out)):
            out[i] = apply_opcode(opcode, scalar, b[i])
    elif len(b) < len(out):
        scalar = b[0]
        for i in range(len(out)):
            out[i] = apply_opcode(opcode, a[i], scalar)
    else:
        for i in range(len(out)):
            out[i] = apply_opcode(opcode, a[i], b[i])


@formula
def apply_to_chunk(opcode: int, a: In, b: In, out: Out) -> None:
    """Pass each common opcode on as a constant, so that it is compiled to loops of its own."""
    if opcode == ADD:
        apply_to_each(ADD, a, b, out)
    elif opcode == SUB:
        apply_to_each(SUB, a, b, out)
    elif opcode == MUL:
        apply_to_each(MUL, a, b, out)
    elif opcode == DIV:
        apply_to_each(DIV, a, b, out)
    elif opcode == MAXIMUM:
        apply_to_each(MAXIMUM, a, b, out)
    elif opcode == MINIMUM:
        apply_to_each(MINIMUM, a, b, out)
    else:
        apply_to_each(opcode, a, b, out)


@formula
def apply_broadcast(
    a: In, b: In, out: Out, plan_fields: In, constant_fields: In, opcode: int
) -> None:
    """Apply an opcode along a `BroadcastPlan`, and round as the `EncodingConstants` say."""
    plan = read_broadcast_plan(plan_fields)
    computed = 0
    rounded = 0
    for i in range(plan.outer_extent):
        for j in range(plan.middle_extent):
            a_row = i * plan.a_outer_stride + j * plan.a_middle_stride
            b_row = i * plan.b_outer_stride + j * plan.b_middle_stride
            for start in range(0, plan.inner_extent, _CHUNK_ELEMENTS):
                count = min(_CHUNK_ELEMENTS, plan.inner_extent - start)
                a_start = a_row + start * plan.a_inner_stride
                b_start = b_row + start * plan.b_inner_stride
                a_chunk = window(a, a_start, a_start + (count if plan.a_inner_stride else 1))
                b_chunk = window(b, b_start, b_start + (count if plan.b_inner_stride else 1))
                apply_to_chunk(opcode, a_chunk, b_chunk, window(out, computed, computed + count))
                computed += count

                # Short rows are rounded several at a time.
                if computed - rounded >= _CHUNK_ELEMENTS or computed == len(out):
                    round_in_place(window(out, rounded, computed), constant_fields)
                    rounded = computed
