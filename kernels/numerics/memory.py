"""Checked addresses, and the lanes of an access taken one after another.

All buffers lie in one arena. An address is a buffer's number above SPAN_BITS, and an offset into
it. An *index* counts elements of the access's width from the start of the arena, and is -1 for a
lane that is masked off.
"""

import math

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.arithmetic import MAXNUM, MINNUM, applied
from tilewright.kernels.numerics.rounding import FLOAT, RINT, rounded, target_of

SPAN_BITS = 40
ADD, AND, OR, XOR, MAX, MIN, UMAX, UMIN, EXCHANGE, SWAP_IF_EQUAL, INCREMENT, DECREMENT = range(12)
_LEAST_NORMAL = 2.0**-126


@formula
def locate(addresses: In, mask: In, starts: In, sizes: In, index: Out, shift: int) -> int:
    """The first lane that is astray or misaligned, or -1. An empty mask lets every lane through."""
    width, is_masked, astray = 1 << shift, len(mask) > 0, 0
    number = min(max(addresses[0] >> SPAN_BITS, 0), len(sizes) - 1)
    base, last, start = number << SPAN_BITS, sizes[number] - width, starts[number]
    for i in range(len(index)):  # nearly always there is one buffer, and this loop vectorises
        offset, is_on = addresses[i] - base, mask[i] if is_masked else True
        astray |= is_on & ((offset < 0) | (offset > last) | (offset & (width - 1) != 0))
        index[i] = (start + offset) >> shift if is_on else -1
    first = -1
    for i in range(len(index) if astray else 0):
        if not is_masked or mask[i]:
            number = min(max(addresses[i] >> SPAN_BITS, 0), len(sizes) - 1)
            offset = addresses[i] - (number << SPAN_BITS)
            is_sound = 0 <= offset <= sizes[number] - width and offset & (width - 1) == 0
            index[i] = (starts[number] + offset) >> shift if is_sound else -1
            first = i if first < 0 and not is_sound else first
    return first


@formula
def gather(arena: In, index: In, out: Out) -> None:
    """The arena's first element is 0, and belongs to no buffer."""
    for i in range(len(index)):
        out[i] = arena[np.uint64(max(index[i], 0))]


@formula
def scatter(codes: In, index: In, programs: In, arena: Out, writers: Out, clash: Out) -> int:
    """Returns how many lanes wrote where another program had. `clash` gets one's lane and writer.

    Each program has an equal share of the lanes. `writers` holds its number plus 1.
    """
    share, count = len(index) // len(programs), 0
    for p in range(len(programs)):
        mark = programs[p] + 1
        for i in range(p * share, (p + 1) * share):
            if index[i] >= 0:
                place = np.uint64(index[i])
                if writers[place] != 0 and writers[place] != mark:
                    clash[0], clash[1], count = i, writers[place] - 1, count + 1
                arena[place], writers[place] = codes[i], mark
    return count


@formula
def shade(index: In, low: In, high: In, is_loose: Out, lows: Out, highs: Out) -> None:
    """Store each lane's interval beside the arena."""
    for i in range(len(index)):
        if index[i] >= 0:
            place = np.uint64(index[i])
            is_loose[place], lows[place], highs[place] = low[i] < high[i], low[i], high[i]


@formula
def is_below(a: int, b: int) -> bool:
    return bool(np.uint64(a) < np.uint64(b))


@formula
def updated(kind: int, old: int, value: int, expected: int) -> int:
    if kind <= XOR:
        return (old + value, old & value, old | value, old ^ value)[kind]
    if kind <= UMIN:
        is_less = old < value if kind <= MIN else is_below(old, value)
        return value if is_less == (kind in (MAX, UMAX)) else old
    if kind == INCREMENT:
        return old + 1 if is_below(old, value) else 0
    if kind == DECREMENT:
        return value if old == 0 or is_below(value, old) else old - 1
    return value if kind == EXCHANGE or old == expected else old


@formula
def integer_atomics(
    places: In, values: In, expected: In, state: Out, old: Out, kind: int, bits: int
) -> None:
    """Narrower integers are sign-extended, which keeps their unsigned order too."""
    for i in range(len(places)):
        old[i] = state[places[i]]
        state[places[i]] = updated(kind, old[i], values[i], expected[i]) << 64 - bits >> 64 - bits


@formula
def flushed(value: float) -> float:
    return math.copysign(0.0, value) if abs(value) < _LEAST_NORMAL else value


@formula
def float_atomics(
    places: In, values: In, row: In, state: Out, old: Out, kind: int, flushes: bool
) -> None:
    """`row` is the format's rounding `Target`."""
    target = target_of(row)
    for i in range(len(places)):
        old[i] = before = state[places[i]]
        if kind != ADD:
            after = applied(MAXNUM if kind == MAX else MINNUM, before, values[i])
        else:
            after = flushed(before) + flushed(values[i]) if flushes else before + values[i]
            after = rounded(target, FLOAT, RINT, after) if target.fraction_bits < 52 else after
        state[places[i]] = flushed(after) if flushes else after
