"""Keeping the best candidates of a search.

An *entry* is a tuple of int64 keys, and the lexicographically lower entry is the better. A *slot*
keeps entries in rows `starts[slot]` up to `starts[slot + 1]` of one matrix, `counts[slot]` of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewright.kernels.arithmetic import LARGEST
from tilewright.kernels.jit import formula

Words = NDArray[np.int64]
Entry = Any

OVERFULL = -1
"""The count of a slot whose Pareto front outgrew it."""


class TopKBuffer(NamedTuple):
    entries: Words
    starts: Words
    counts: Words
    limits: Words
    """For each problem, a first key past which no candidate can be among its best.

    Threads share it without a lock: whichever value wins a race is a valid limit.
    """
    top: int


@formula
def real_key(value: float) -> int:
    """An integer that sorts as the float does, with NaN last and -0 as 0."""
    bits: int = np.float64(value + 0.0).view(np.int64)  # type: ignore[assignment]
    return LARGEST if value != value else bits ^ (bits >> 63 & LARGEST)


@formula
def key_real(key: int) -> float:
    """The float that has this key. LARGEST gives NaN, above which nothing lies."""
    return np.int64(key ^ (key >> 63 & LARGEST)).view(np.float64)


@formula
def precedes(a: Entry, b: Entry) -> bool:
    for i in range(len(a)):
        if a[i] != b[i]:
            return bool(a[i] < b[i])
    return False


@formula
def put(entries: Words, row: int, entry: Entry) -> None:
    for i in range(len(entry)):
        entries[row, i] = entry[i]


@formula
def keep_top(keeper: TopKBuffer, slot: int, problem: int, entry: Entry) -> int:
    """Offer an entry to a heap that has its worst first. Returns the problem's limit."""
    entries, first, count = keeper.entries, keeper.starts[slot], keeper.counts[slot]
    if count < keeper.top:
        keeper.counts[slot] = count + 1
        at = count
        while at and precedes(entries[first + (at - 1) // 2], entry):
            put(entries, first + at, entries[first + (at - 1) // 2])
            at = (at - 1) // 2
        put(entries, first + at, entry)
    elif precedes(entry, entries[first]):
        at = 0
        while 2 * at + 1 < count:
            child = 2 * at + 1
            if child + 1 < count and precedes(entries[first + child], entries[first + child + 1]):
                child += 1
            if not precedes(entry, entries[first + child]):
                break
            put(entries, first + at, entries[first + child])
            at = child
        put(entries, first + at, entry)
    limit: int = keeper.limits[problem]
    if count + 1 >= keeper.top and entries[first, 0] < limit:
        keeper.limits[problem] = limit = entries[first, 0]
    return limit


@formula
def is_beaten(keeper: TopKBuffer, slot: int, limit: int, first_key: int, second_key: int) -> bool:
    """Whether no entry whose first two keys are at least these can be kept."""
    if first_key != limit:
        return first_key > limit
    is_full = keeper.counts[slot] == keeper.top
    return is_full and precedes(keeper.entries[keeper.starts[slot]][:2], (first_key, second_key))


@formula
def front_limit(keeper: TopKBuffer, slot: int, first_key: int) -> int:
    """The highest second key that can still join a front, with a first key of at least this."""
    first = keeper.starts[slot]
    at, high = first, first + keeper.counts[slot]
    while at < high:
        middle = (at + high) >> 1
        at, high = (middle + 1, high) if keeper.entries[middle, 0] <= first_key else (at, middle)
    if at == first:
        return LARGEST
    second_key: int = keeper.entries[at - 1, 1]
    return second_key if keeper.entries[at - 1, 0] == first_key else second_key - 1


@formula
def keep_front(keeper: TopKBuffer, slot: int, entry: Entry) -> None:
    """Offer an entry to a Pareto front, along which the first key rises and the second falls."""
    entries, first, count = keeper.entries, keeper.starts[slot], keeper.counts[slot]
    if count == OVERFULL:
        return
    end = first + count
    at, high = first, end
    while at < high:
        middle = (at + high) // 2
        at, high = (middle + 1, high) if precedes(entries[middle], entry) else (at, middle)
    if at > first and entries[at - 1, 1] <= entry[1]:
        return
    after = at
    while after < end and entries[after, 1] >= entry[1]:
        after += 1
    shift = at + 1 - after
    if end + shift > keeper.starts[slot + 1]:
        keeper.counts[slot] = OVERFULL
        return
    for i in range(end - after if shift else 0):
        row = end - 1 - i if shift > 0 else after + i
        put(entries, row + shift, entries[row])
    put(entries, at, entry)
    keeper.counts[slot] = count + shift
