"""The global memory of a launch, and the interval of each element in it that is not exact.

All buffers lie in one array of bytes, the *arena*. An address holds a buffer's number in its high
bits and a byte offset in the rest. An *index* counts elements of one format from the start of the
arena, and is -1 for a lane that is masked off. The *shadow* of a format has an entry for each
index, in which the interval of an inexact element is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilewright.cases.expected import bounds_dtype
from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, values_of
from tilewright.kernels.numerics import memory as kernels
from tilewright.kernels.numerics.memory import OFFSET_BITS
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BOOL, Format
from tilewright.numerics.intervals import Interval, broadcast_flat
from tilewright.runtime.native import Native

T = TypeVar("T")

_locate = Native(kernels.locate)
_gather = Native(kernels.gather)
_scatter = Native(kernels.scatter)
_store_intervals = Native(kernels.store_intervals)

_ALIGNMENT_BYTES = 64
_NO_MASK = np.empty(0, bool)
_UNBOUNDED = Interval(np.array([-np.inf]), np.array([np.inf]))


class PerFormat(dict[Format, T]):
    """A dictionary that makes its entry for a format on first use."""

    def __init__(self, make: Callable[[Format], T]) -> None:
        self._make = make

    def __missing__(self, element: Format) -> T:
        self[element] = self._make(element)
        return self[element]


class NamedBuffer(NamedTuple):
    """The initial bytes of a buffer, and its name in messages."""

    name: str
    data: Array


class WriteRace(NamedTuple):
    """The lanes of one store that wrote where another program instance had written."""

    lane_count: int
    lane: int
    """One of those lanes, as a flat position in the store."""
    earlier_instance: int
    """The instance whose value that lane overwrote."""


class _Shadow(NamedTuple):
    """The intervals of one format's elements. The ends count only where `is_inexact` is set."""

    is_inexact: Array
    low: Array
    high: Array


def base_address(buffer: int) -> int:
    """Return the address at which the buffer with this number starts."""
    return buffer << OFFSET_BITS


class Memory:
    """Copies of a launch's buffers, numbered from 1. Buffer 0 is empty, for the null pointer."""

    def __init__(self, buffers: Sequence[NamedBuffer]) -> None:
        self._names = ["no buffer", *(buffer.name for buffer in buffers)]
        self._sizes = np.array([0, *(buffer.data.size for buffer in buffers)])

        # Every buffer is followed by at least one spare byte, so even buffer 0 takes up room. The
        # lanes that are masked off use the spare room at the two ends of the arena.
        ends = np.cumsum((self._sizes // _ALIGNMENT_BYTES + 1) * _ALIGNMENT_BYTES)
        self._starts = np.concatenate([[0], ends[:-1]])
        self._arena = np.zeros(ends[-1], np.uint8)
        for number, buffer in enumerate(buffers, start=1):
            self.buffer_bytes(number)[:] = buffer.data

        self.written_buffers: set[int] = set()
        self._last_writers = PerFormat(lambda element: self.new_table(element, np.int32))
        self._shadows = PerFormat(self._new_shadow)
        self._shadowed_buffers: dict[Format, set[int]] = defaultdict(set)
        """For each format, the buffers in which its shadow has been written."""

    def new_table(self, element: Format, dtype: Any) -> Array:
        """Return a zero for each index. Pages of zeros take no memory until they are written."""
        return np.zeros(self._arena.size // element.code_dtype.itemsize, dtype)

    def buffer_bytes(self, buffer: int) -> Array:
        """Return a view of a buffer's bytes."""
        start = self._starts[buffer]
        return self._arena[start : start + self._sizes[buffer]]

    def buffer_index(self, buffer: int, element: Format) -> Array:
        """Return the index of every element of a buffer."""
        width = element.code_dtype.itemsize
        first = int(self._starts[buffer]) // width
        return np.arange(first, first + self._sizes[buffer] // width)

    def buffers_at(self, index: Array, element: Format) -> set[int]:
        """Return the numbers of the buffers that some lanes are in."""
        active = index if index.min(initial=0) >= 0 else index[index >= 0]
        if not active.size:
            return set()
        starts = self._starts // element.code_dtype.itemsize
        first, last = np.searchsorted(starts, [active.min(), active.max()], "right") - 1
        if first == last:
            return {int(first)}
        return set((np.searchsorted(starts, active, "right") - 1).tolist())

    def locate(self, addresses: Array, mask: Array | None, element: Format) -> tuple[Array, int]:
        """Return each lane's index, and the first lane out of bounds or misaligned (else -1)."""
        index = np.empty(addresses.size, np.int64)
        log2_width = element.code_dtype.itemsize.bit_length() - 1
        lanes = _NO_MASK if mask is None else mask.ravel()
        faulty = _locate(addresses.ravel(), lanes, self._starts, self._sizes, index, log2_width)
        return index, faulty

    def element_name(self, address: int, element: Format) -> str:
        """Name the element at an aligned address, as in "offset 20 of x"."""
        buffer, offset = _split_address(address)
        return f"offset {offset // element.code_dtype.itemsize:,} of {self._names[buffer]}"

    def describe_fault(self, address: int, element: Format) -> str:
        """Name an address that cannot be accessed, and say why not."""
        buffer, offset = _split_address(address)
        if not 0 < buffer < len(self._names):
            return f"the address {address:#x}, which is in no buffer"
        width = element.code_dtype.itemsize
        if offset % width:
            name = self._names[buffer]
            return f"byte offset {offset:,} of {name}, which is not a multiple of {width}"
        size = self._sizes[buffer] // width
        return f"{self.element_name(address, element)}, which has {size:,} elements"

    def read(self, index: Array, element: Format) -> Any:
        """Return the flat run-time value at some indices. A lane that is masked off gives 0."""
        codes = np.empty(index.size, element.code_dtype)
        _gather(self._arena.view(codes.dtype), index, codes)
        values = _decode(codes, element)
        if not self._shadowed_buffers:
            return values
        shadowed_formats = self._shadowed_formats(self.buffers_at(index, element))
        if not shadowed_formats:
            return values

        interval = intervals.point(values)
        for shadowed in shadowed_formats:
            shadow = self._shadows[shadowed]
            if shadowed is element:
                is_inexact = shadow.is_inexact[index]
                low = np.where(is_inexact, shadow.low[index], interval.low)
                high = np.where(is_inexact, shadow.high[index], interval.high)
                interval = Interval(low, high)
            else:  # The bits of an inexact value could be anything when read as another format.
                overlapping = _overlapping_index(index, element, shadowed)
                interval = interval.unbounded_where(shadow.is_inexact[overlapping].any(axis=1))
        return BoundedValue(values, interval)

    def read_buffer(self, buffer: int, element: Format) -> Any:
        """Return what `read` gives for a whole buffer, by slicing in the usual case."""
        if self._shadowed_formats({buffer}) != [element]:
            return self.read(self.buffer_index(buffer, element), element)

        codes = self.buffer_bytes(buffer).view(element.code_dtype)
        values = _decode(codes, element).copy()
        first = self._starts[buffer] // codes.itemsize
        part = slice(first, first + codes.size)
        shadow = self._shadows[element]
        low = np.where(shadow.is_inexact[part], shadow.low[part], values).astype(float)
        high = np.where(shadow.is_inexact[part], shadow.high[part], values).astype(float)
        return BoundedValue(values, Interval(low, high))

    def write(
        self, index: Array, element: Format, x: Any, instances: Array | None = None
    ) -> WriteRace | None:
        """Write a full run-time value, and return the race that this makes, if any.

        Each of `instances` has an equal share of the lanes. An atomic passes none: it cannot race,
        and has no lane that is masked off.
        """
        codes = codec.codes_of(values_of(x), element).ravel()
        arena = self._arena.view(codes.dtype)
        race = None
        if instances is None:
            arena[index] = codes
        else:
            example = np.zeros(2, np.int64)  # The kernel sets this to a lane and an instance.
            count = _scatter(codes, index, instances, arena, self._last_writers[element], example)
            if count:
                race = WriteRace(count, *example.tolist())

        buffers = self.buffers_at(index, element)
        self.written_buffers |= buffers
        has_interval = type(x) is BoundedValue
        for shadowed in self._shadowed_formats(buffers):
            if shadowed is not element or not has_interval:
                overlapping = _overlapping_index(index, element, shadowed)
                self._shadows[shadowed].is_inexact[overlapping] = False
        if has_interval:
            self.set_intervals(index, element, intervals.shrink_to_format(x.interval, element))
        return race

    def set_intervals(self, index: Array, element: Format, interval: Interval = _UNBOUNDED) -> None:
        """Record the intervals of some elements. By default they become indeterminate."""
        low = broadcast_flat(interval.low.ravel(), index.shape)
        high = broadcast_flat(interval.high.ravel(), index.shape)
        _store_intervals(index, low, high, *self._shadows[element])
        self._shadowed_buffers[element] |= self.buffers_at(index, element)

    def _new_shadow(self, element: Format) -> _Shadow:
        return _Shadow(
            is_inexact=self.new_table(element, bool),
            low=self.new_table(element, bounds_dtype(element)),
            high=self.new_table(element, bounds_dtype(element)),
        )

    def _shadowed_formats(self, buffers: set[int]) -> list[Format]:
        """Return the formats whose shadows have been written in any of these buffers."""
        return [element for element, numbers in self._shadowed_buffers.items() if numbers & buffers]


def _split_address(address: int) -> tuple[int, int]:
    """Return the buffer that starts nearest to an address, and the signed byte offset from it."""
    buffer = (address + base_address(1) // 2) >> OFFSET_BITS
    return buffer, address - base_address(buffer)


def _decode(codes: Array, element: Format) -> Array:
    if element is BOOL:
        return np.not_equal(codes, 0)
    return codec.decoded(codes, element)


def _overlapping_index(index: Array, element: Format, other: Format) -> Array:
    """Return, for each lane, a row of the indices of another format that share its bytes."""
    width = element.code_dtype.itemsize
    other_width = other.code_dtype.itemsize
    first: Array = index * width // other_width
    return first[:, None] + np.arange(max(1, width // other_width))
