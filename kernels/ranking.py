"""How a compiled search keeps its best candidates: as a top-K heap, or as a Pareto front.

An *entry* describes one candidate as a tuple of int64 keys. Of two entries, the lexicographically
lower one is the better. A *slot* is the storage of one heap or front, which only one thread uses.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright.kernels.arithmetic import LARGEST
from tilewright.kernels.jit import formula

Words = NDArray[np.int64]
Entry = Any
"""A tuple of int64 keys, or a row of `TopKBuffer.entries`."""

OVERFULL = -1
"""The count of a slot that has become too small for its Pareto front."""


class TopKBuffer(NamedTuple):
    """The slots in which a search keeps its entries."""

    entries: Words
    """A matrix with a row for each entry. Slot `s` owns rows `starts[s]` up to `starts[s + 1]`."""
    starts: Words
    counts: Words
    """The number of entries in each slot."""
    limits: Words
    """For each problem, the highest first key with which a candidate can still be among its best.

    Threads share the limits without a lock, since whichever value wins a race is a valid limit.
    """
    top: int
    """The number of entries that a heap keeps."""


@formula
def real_key(value: float) -> int:
    """Return an integer key that sorts as `value` does, with NaN last and -0 equal to 0."""
    bits: int = np.float64(value + 0.0).view(np.int64)  # type: ignore[assignment]
    is_nan = value != value
    # Flipping all bits but the sign of a negative float reverses the order among negative floats.
    return LARGEST if is_nan else bits ^ (bits >> 63 & LARGEST)


@formula
def key_real(key: int) -> float:
    """Return the float that has this key. LARGEST gives NaN, which no float compares above."""
    return np.int64(key ^ (key >> 63 & LARGEST)).view(np.float64)


@formula
def precedes(a: Entry, b: Entry) -> bool:
    """Return whether entry `a` is strictly better than entry `b`."""
    for i in range(len(a)):
        if a[i] != b[i]:
            return bool(a[i] < b[i])
    return False


@formula
def put(entries: Words, row: int, entry: Entry) -> None:
    """Copy `entry` into a row of `entries`."""
    for i in range(len(entry)):
        entries[row, i] = entry[i]


@formula
def keep_top(buffer: TopKBuffer, slot: int, problem: int, entry: Entry) -> int:
    """Offer an entry to the heap in `slot`, and return the problem's limit after that.

    The heap has its worst entry at the root. Once it is full, the root's first key is a limit.
    """
    entries = buffer.entries
    root = buffer.starts[slot]
    count = buffer.counts[slot]

    if count < buffer.top:
        # Add the entry as a leaf, and sift it up.
        buffer.counts[slot] = count + 1
        node = count
        while node and precedes(entries[root + (node - 1) // 2], entry):
            parent = (node - 1) // 2
            put(entries, root + node, entries[root + parent])
            node = parent
        put(entries, root + node, entry)
    elif precedes(entry, entries[root]):
        # Replace the root with the entry, and sift it down.
        node = 0
        while 2 * node + 1 < count:
            child = 2 * node + 1
            if child + 1 < count and precedes(entries[root + child], entries[root + child + 1]):
                child += 1
            if not precedes(entry, entries[root + child]):
                break
            put(entries, root + node, entries[root + child])
            node = child
        put(entries, root + node, entry)

    limit: int = buffer.limits[problem]
    is_full = count + 1 >= buffer.top
    if is_full and entries[root, 0] < limit:
        limit = entries[root, 0]
        buffer.limits[problem] = limit
    return limit


@formula
def is_beaten(buffer: TopKBuffer, slot: int, limit: int, first_key: int, second_key: int) -> bool:
    """Return whether the heap would refuse every entry whose first two keys are at least these."""
    if first_key != limit:
        return first_key > limit
    is_full = buffer.counts[slot] == buffer.top
    return is_full and precedes(buffer.entries[buffer.starts[slot]][:2], (first_key, second_key))


@formula
def front_limit(buffer: TopKBuffer, slot: int, first_key: int) -> int:
    """Return the highest second key with which an entry can still join the Pareto front in `slot`.

    The limit holds for every entry whose first key is at least `first_key`.
    """
    start = buffer.starts[slot]

    # Find the first entry whose first key is above `first_key`.
    low = start
    high = start + buffer.counts[slot]
    while low < high:
        middle = (low + high) >> 1
        if buffer.entries[middle, 0] <= first_key:
            low = middle + 1
        else:
            high = middle
    if low == start:
        return LARGEST

    # An entry that ties with its predecessor on both keys may still win on a later key.
    second_key: int = buffer.entries[low - 1, 1]
    return second_key if buffer.entries[low - 1, 0] == first_key else second_key - 1


@formula
def keep_front(buffer: TopKBuffer, slot: int, entry: Entry) -> None:
    """Offer an entry to the Pareto front in `slot`, and remove the entries that it dominates.

    Along the front, the first key rises and the second key falls.
    """
    entries = buffer.entries
    start = buffer.starts[slot]
    count = buffer.counts[slot]
    if count == OVERFULL:
        return
    end = start + count

    # Find the position of the new entry. Only its predecessor can dominate it.
    position = start
    high = end
    while position < high:
        middle = (position + high) // 2
        if precedes(entries[middle], entry):
            position = middle + 1
        else:
            high = middle
    if position > start and entries[position - 1, 1] <= entry[1]:
        return

    # The entries that it dominates follow it directly, and the tail after them stays.
    tail = position
    while tail < end and entries[tail, 1] >= entry[1]:
        tail += 1
    shift = position + 1 - tail
    if end + shift > buffer.starts[slot + 1]:
        buffer.counts[slot] = OVERFULL
        return

    if shift != 0:
        for i in range(end - tail):
            # A move towards the end starts from the last row, so that no row is overwritten.
            row = end - 1 - i if shift > 0 else tail + i
            put(entries, row + shift, entries[row])
    put(entries, position, entry)
    buffer.counts[slot] = count + shift
