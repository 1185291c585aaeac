"""Checked loads, stores and atomics on the simulated memory of a Triton launch.

An *address* holds a buffer's number in its high bits, and a byte offset into that buffer in its low
bits. The *arena* is the buffers laid end to end. An *index* counts elements of the access's width
from the start of the arena, and is -1 for a lane that is masked off. A loop that takes one buffer's
`data` also takes the index of its `first` element, and skips the lanes that are not in it.

The lanes of an access take effect one after another, in order.
"""

import math

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.arithmetic import MAXNUM, MINNUM, apply_opcode
from tilewright.kernels.numerics.bits import FRACTION_BITS64, MIN_NORMAL32
from tilewright.kernels.numerics.rounding import FLOAT, RINT, read_cast_target, round_value

OFFSET_BITS = 48
"""The low bits of an address that hold the byte offset. They can hold any of the host's own."""
IN_ONE_BUFFER = -1
IN_SEVERAL_BUFFERS = -2
PAGE_BYTES = 4096

# The kinds of atomic update.
ADD, AND, OR, XOR, MAX, MIN, UMAX, UMIN, EXCHANGE, SWAP_IF_EQUAL, INCREMENT, DECREMENT = range(12)


@formula
def buffer_number(address: int, buffer_count: int) -> int:
    """Return the number of the buffer that starts nearest to an address."""
    nearest = (address + (1 << (OFFSET_BITS - 1))) >> OFFSET_BITS
    return min(max(nearest, 0), buffer_count - 1)


@formula
def locate(addresses: In, mask: In, starts: In, sizes: In, index: Out, width_log2: int) -> int:
    """Write each lane's index, and return the first lane that is out of bounds or misaligned.

    If every lane is valid, the result is IN_ONE_BUFFER, which is that of the first address, or else
    IN_SEVERAL_BUFFERS. An empty mask enables every lane. `starts` and `sizes` give each buffer's
    place in the arena in bytes, and an element takes 2^width_log2 bytes.
    """
    width = 1 << width_log2
    is_masked = len(mask) > 0

    # Nearly always every lane is in the first lane's buffer. The loop for that case vectorises.
    number = buffer_number(addresses[0], len(sizes))
    base = number << OFFSET_BITS
    max_offset = sizes[number] - width
    start = starts[number]
    any_missed = 0
    for i in range(len(index)):
        offset = addresses[i] - base
        is_enabled = mask[i] if is_masked else True
        is_miss = (offset < 0) | (offset > max_offset) | (offset & (width - 1) != 0)
        any_missed |= is_enabled & is_miss
        index[i] = (start + offset) >> width_log2 if is_enabled else -1
    if not any_missed:
        return IN_ONE_BUFFER

    first_invalid = IN_SEVERAL_BUFFERS
    for i in range(len(index)):
        if is_masked and not mask[i]:
            continue
        number = buffer_number(addresses[i], len(sizes))
        offset = addresses[i] - (number << OFFSET_BITS)
        is_valid = 0 <= offset <= sizes[number] - width and offset & (width - 1) == 0
        index[i] = (starts[number] + offset) >> width_log2 if is_valid else -1
        if first_invalid < 0 and not is_valid:
            first_invalid = i
    return first_invalid


@formula
def gather(data: In, index: In, out: Out, first: int) -> None:
    """Load the lanes that are in one buffer."""
    size = np.uint64(len(data))
    for i in range(len(index)):
        element = np.uint64(index[i] - first)
        if element < size:
            out[i] = data[element]


@formula
def scatter(codes: In, index: In, data: Out, first: int) -> None:
    """Store the lanes that are in one buffer."""
    size = np.uint64(len(data))
    for i in range(len(index)):
        element = np.uint64(index[i] - first)
        if element < size:
            data[element] = codes[i]


@formula
def save_pages(index: In, data: In, saved: Out, is_saved: Out, first: int, width_log2: int) -> int:
    """Copy each page of a buffer's bytes that holds a lane, unless it was copied before.

    Return the number of pages that were copied.
    """
    size = np.uint64(len(data))
    copied = 0
    for i in range(len(index)):
        offset = np.uint64((index[i] - first) << width_log2)
        page = offset // np.uint64(PAGE_BYTES)
        if offset < size and not is_saved[page]:
            is_saved[page] = True
            copied += 1
            start = page * np.uint64(PAGE_BYTES)
            for byte in range(start, min(start + np.uint64(PAGE_BYTES), size)):
                saved[byte] = data[byte]
    return copied


@formula
def store_intervals(
    index: In, low: In, high: In, shadow_is_inexact: Out, shadow_low: Out, shadow_high: Out
) -> None:
    """Store each lane's interval in the shadow arrays, which run parallel to the arena."""
    for i in range(len(index)):
        if index[i] >= 0:
            element = np.uint64(index[i])
            shadow_is_inexact[element] = low[i] < high[i]
            shadow_low[element] = low[i]
            shadow_high[element] = high[i]


@formula
def unsigned_less(a: int, b: int) -> bool:
    return bool(np.uint64(a) < np.uint64(b))


@formula
def integer_update(kind: int, old: int, value: int, expected: int) -> int:
    """Return what an atomic leaves in memory. Only a compare-and-swap reads `expected`."""
    if kind == ADD:
        return old + value
    if kind == AND:
        return old & value
    if kind == OR:
        return old | value
    if kind == XOR:
        return old ^ value
    if kind == MAX:
        return max(old, value)
    if kind == MIN:
        return min(old, value)
    if kind == UMAX:
        return value if unsigned_less(old, value) else old
    if kind == UMIN:
        return old if unsigned_less(old, value) else value
    if kind == INCREMENT:
        return old + 1 if unsigned_less(old, value) else 0
    if kind == DECREMENT:
        return value if old == 0 or unsigned_less(value, old) else old - 1
    return value if kind == EXCHANGE or old == expected else old


@formula
def integer_atomics(
    slots: In, values: In, expected: In, state: Out, old: Out, kind: int, bits: int
) -> None:
    """Apply each lane's atomic to its slot of `state`, and write what the lane read to `old`.

    Integers of fewer `bits` are sign-extended to int64, which also keeps their unsigned order.
    """
    unused_bits = 64 - bits
    for i in range(len(slots)):
        old[i] = state[slots[i]]
        new = integer_update(kind, old[i], values[i], expected[i])
        state[slots[i]] = (new << unused_bits) >> unused_bits


@formula
def flush_subnormal(value: float) -> float:
    """Return the value, or a zero of the same sign if the value is subnormal in float32."""
    return math.copysign(0.0, value) if abs(value) < MIN_NORMAL32 else value


@formula
def float_atomics(
    slots: In, values: In, target_fields: In, state: Out, old: Out, kind: int, flushes: bool
) -> None:
    """Apply each lane's ADD, MAX or MIN to its slot of `state`, and write what it read to `old`.

    Every sum is rounded to the `CastTarget`. With `flushes`, subnormals count as zero.
    """
    target = read_cast_target(target_fields)
    for i in range(len(slots)):
        before = state[slots[i]]
        old[i] = before
        if kind == ADD:
            if flushes:
                after = flush_subnormal(before) + flush_subnormal(values[i])
            else:
                after = before + values[i]
            if target.fraction_bits < FRACTION_BITS64:
                after = round_value(target, FLOAT, RINT, after)
        else:
            after = apply_opcode(MAXNUM if kind == MAX else MINNUM, before, values[i])
        state[slots[i]] = flush_subnormal(after) if flushes else after
