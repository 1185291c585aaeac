"""Correctly rounded arithmetic on two operands that broadcast.

float32 has more than twice the bits of float16 and bfloat16, so computing in it and rounding again
gives what one rounding would.
"""

from tilewright.kernels.jit import formula, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.codes import to_nearest

ADD, SUB, MUL, DIV, MAXIMUM, MINIMUM, MAXNUM, MINNUM = range(8)
_RUN = 2048
"""Elements that stay in the first-level cache between computing and rounding."""


@formula
def larger(a: float, b: float) -> float:
    """NaN wins, and +0 is above -0."""
    return a + b if (a == 0) & (b == 0) else a if (a > b) | (a != a) else b


@formula
def applied(op: int, a: float, b: float) -> float:
    if op == ADD:
        return a + b
    if op == SUB:
        return a - b
    if op == MUL:
        return a * b
    if op == DIV:
        return a / b
    if op >= MAXNUM:
        a, b = b if a != a else a, a if b != b else b
    return larger(a, b) if op in (MAXIMUM, MAXNUM) else -larger(-a, -b)


@formula
def each(op: int, a: In, b: In, out: Out) -> None:
    if len(a) < len(out):
        first = a[0]
        for i in range(len(out)):
            out[i] = applied(op, first, b[i])
    elif len(b) < len(out):
        second = b[0]
        for i in range(len(out)):
            out[i] = applied(op, a[i], second)
    else:
        for i in range(len(out)):
            out[i] = applied(op, a[i], b[i])


@formula
def run(op: int, a: In, b: In, out: Out) -> None:
    """Each call has a constant, so that each operation gets loops of its own."""
    if op == ADD:
        each(ADD, a, b, out)
    elif op == SUB:
        each(SUB, a, b, out)
    elif op == MUL:
        each(MUL, a, b, out)
    elif op == DIV:
        each(DIV, a, b, out)
    elif op == MAXIMUM:
        each(MAXIMUM, a, b, out)
    elif op == MINIMUM:
        each(MINIMUM, a, b, out)
    else:
        each(op, a, b, out)


@formula
def arithmetic(a: In, b: In, out: Out, plan: In, coder: In, op: int) -> None:
    """`plan` has the result's three extents, then the strides of `a` and of `b` along them."""
    length, done, rounded = plan[2], 0, 0
    for i in range(plan[0]):
        for j in range(plan[1]):
            for start in range(0, length, _RUN):
                count = min(_RUN, length - start)
                at_a = i * plan[3] + j * plan[4] + start * plan[5]
                at_b = i * plan[6] + j * plan[7] + start * plan[8]
                left = window(a, at_a, at_a + (count if plan[5] else 1))
                right = window(b, at_b, at_b + (count if plan[8] else 1))
                run(op, left, right, window(out, done, done + count))
                done += count
                if done - rounded >= _RUN or done == len(out):
                    to_nearest(window(out, rounded, done), coder)
                    rounded = done
