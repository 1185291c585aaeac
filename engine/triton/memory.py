"""The global memory of a launch, and the interval of each element in it that is not exact.

An address holds a buffer's number in its high bits and a byte offset in the rest. An *index* counts
elements of one format over all the buffers, as if they lay end to end, and is -1 for a lane that is
masked off. The *shadow* of a format has an entry for each index, in which the interval of an
inexact element is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilewright.cases.expected import bounds_dtype
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.ir.operation import BoundedValue, values_of
from tilewright.kernels.numerics import memory as kernels
from tilewright.kernels.numerics.memory import OFFSET_BITS
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BOOL, Format
from tilewright.numerics.intervals import Interval, broadcast_flat
from tilewright.runtime.native import Native
from tilewright.triton.buffers import MAX_BUFFERS, NamedBuffer, UndoLog, base_address, sparse_zeros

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


class Lanes(NamedTuple):
    """The places in memory of the lanes of one access."""

    place: Array
    """The index of each lane."""
    element: Format
    buffers: Collection[int]
    """The numbers of the buffers that may hold a lane."""


Scatter = Callable[[Array, Array, Array, int], None]
"""A function like `kernels.scatter`, which stores some codes into one buffer."""


class _Shadow(NamedTuple):
    """The intervals of one format's elements. The ends count only where `is_inexact` is set."""

    is_inexact: Array
    low: Array
    high: Array


class Memory:
    """A launch's buffers, numbered from 1 and written in place. Buffer 0 is empty."""

    def __init__(self, buffers: Sequence[NamedBuffer]) -> None:
        if len(buffers) > MAX_BUFFERS:
            raise InputError(f"a launch has {len(buffers):,} buffers; the limit is {MAX_BUFFERS:,}")
        self._buffers = [NamedBuffer.of("no buffer", np.empty(0, np.uint8)), *buffers]
        sizes = [buffer.data.size for buffer in self._buffers]

        # A spare byte after every buffer leaves index -1 outside all of them, in any table.
        padded = [(size // _ALIGNMENT_BYTES + 1) * _ALIGNMENT_BYTES for size in sizes]
        *self._starts, self.total_bytes = accumulate(padded, initial=0)
        self._extents = np.array(self._starts), np.array(sizes)

        self.write_count = 0
        self._undo_logs: dict[int, UndoLog] = {}
        self._shadows = PerFormat(partial(_new_shadow, self.total_bytes))
        self._shadowed_buffers: dict[Format, set[int]] = defaultdict(set)
        """For each format, the buffers in which its shadow has been written."""

    @property
    def written_buffers(self) -> set[int]:
        return {number for number, log in self._undo_logs.items() if log.page_count}

    def undo(self) -> None:
        """Give every buffer its first contents again."""
        for number in self.written_buffers:
            self._undo_logs[number].restore(self.buffer_bytes(number))

    def initial_buffers(self) -> list[NamedBuffer]:
        """Return the buffers as they were at first. Those that have been written are copies."""
        buffers = self._buffers.copy()
        for number in self.written_buffers:
            buffers[number] = buffers[number]._replace(data=self.buffer_bytes(number).copy())
            self._undo_logs[number].restore(buffers[number].data)
        return buffers[1:]

    def buffer_bytes(self, buffer: int) -> Array:
        """Return a view of a buffer's bytes."""
        return self._buffers[buffer].data

    def first_index(self, buffer: int, element: Format) -> int:
        return self._starts[buffer] // element.code_dtype.itemsize

    def whole_buffer(self, buffer: int, element: Format) -> Lanes:
        """Return a lane for every element of a buffer."""
        first = self.first_index(buffer, element)
        return Lanes(np.arange(first, first + self._codes(buffer, element).size), element, [buffer])

    def lanes_at(self, index: Array, element: Format) -> Lanes:
        """Return the lanes that have these indices."""
        active = index if index.min(initial=0) >= 0 else index[index >= 0]
        if not active.size:
            return Lanes(index, element, [])
        starts = self._extents[0] // element.code_dtype.itemsize
        first, last = np.searchsorted(starts, [active.min(), active.max()], "right") - 1
        if first == last:
            return Lanes(index, element, [int(first)])
        return Lanes(index, element, np.unique(starts.searchsorted(active, "right") - 1).tolist())

    def locate(self, addresses: Array, mask: Array | None, element: Format) -> tuple[Lanes, int]:
        """Return the lanes, and the first one out of bounds or misaligned (else a negative)."""
        flat = addresses.ravel()
        index = np.empty(flat.size, np.int64)
        enabled = _NO_MASK if mask is None else mask.ravel()
        outcome = _locate(flat, enabled, *self._extents, index, _width_log2(element))
        if outcome == kernels.IN_ONE_BUFFER:
            number = kernels.buffer_number(flat.item(0), len(self._buffers))
            return Lanes(index, element, [number]), outcome
        if outcome >= 0:
            flat = self._from_host_addresses(flat)
            outcome = _locate(flat, enabled, *self._extents, index, _width_log2(element))
        return self.lanes_at(index, element), outcome

    def element_name(self, address: int, element: Format) -> str:
        """Name the element at an aligned address, as in "offset 20 of x"."""
        buffer, offset = self._split_address(address)
        part = self._buffers[buffer].part_at(offset)
        return f"offset {(offset - part.start) // element.code_dtype.itemsize:,} of {part.name}"

    def describe_fault(self, address: int, element: Format) -> str:
        """Name an address that cannot be accessed, and say why not."""
        buffer, offset = self._split_address(address)
        if not 0 < buffer < len(self._buffers):
            return f"the address {address:#x}, which is in no buffer"
        width = element.code_dtype.itemsize
        part = self._buffers[buffer].part_at(offset)
        if offset % width:
            place = f"byte offset {offset - part.start:,} of {part.name}"
            if part.start % width:
                return f"{place}, whose address is not a multiple of {width}"
            return f"{place}, which is not a multiple of {width}"
        size = (self.buffer_bytes(buffer).size - part.start) // width
        return f"{self.element_name(address, element)}, which has {size:,} elements"

    def read(self, lanes: Lanes) -> Any:
        """Return the flat run-time value of some lanes. A lane that is masked off gives 0."""
        index, element, buffers = lanes
        codes = np.zeros(index.size, element.code_dtype)
        for buffer in buffers:
            _gather(self._codes(buffer, element), index, codes, self.first_index(buffer, element))
        values = _decode(codes, element)
        shadowed_formats = self._shadowed_formats(buffers)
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
        """Return what `read` gives for a whole buffer, by slicing in the usual cases."""
        shadowed_formats = self._shadowed_formats([buffer])
        if shadowed_formats not in ([], [element]):
            return self.read(self.whole_buffer(buffer, element))
        values = _decode(self._codes(buffer, element), element).copy()
        if not shadowed_formats:
            return values

        first = self.first_index(buffer, element)
        part = slice(first, first + values.size)
        shadow = self._shadows[element]
        low = np.where(shadow.is_inexact[part], shadow.low[part], values).astype(float)
        high = np.where(shadow.is_inexact[part], shadow.high[part], values).astype(float)
        return BoundedValue(values, Interval(low, high))

    def write(self, lanes: Lanes, x: Any, scatter: Scatter = _scatter) -> None:
        """Write a run-time value that has an element for each lane."""
        index, element, buffers = lanes
        codes = codec.codes_of(values_of(x), element).ravel()
        self.write_count += 1
        for buffer in buffers:
            if buffer not in self._undo_logs:
                self._undo_logs[buffer] = UndoLog(self._buffers[buffer])
            first = self.first_index(buffer, element)
            self._undo_logs[buffer].save(index, first, _width_log2(element))
            if self._undo_logs[buffer].page_count:
                scatter(codes, index, self._codes(buffer, element), first)

        has_interval = type(x) is BoundedValue
        for shadowed in self._shadowed_formats(buffers):
            if shadowed is not element or not has_interval:
                overlapping = _overlapping_index(index, element, shadowed)
                self._shadows[shadowed].is_inexact[overlapping] = False
        if has_interval:
            self.set_intervals(lanes, intervals.shrink_to_format(x.interval, element))

    def set_intervals(self, lanes: Lanes, interval: Interval = _UNBOUNDED) -> None:
        """Record the intervals of some elements. By default they become indeterminate."""
        index, element, buffers = lanes
        low = broadcast_flat(interval.low.ravel(), index.shape)
        high = broadcast_flat(interval.high.ravel(), index.shape)
        _store_intervals(index, low, high, *self._shadows[element])
        self._shadowed_buffers[element].update(buffers)

    def _codes(self, buffer: int, element: Format) -> Array:
        data = self.buffer_bytes(buffer)
        spare_bytes = data.size % element.code_dtype.itemsize
        return (data[:-spare_bytes] if spare_bytes else data).view(element.code_dtype)

    def _from_host_addresses(self, addresses: Array) -> Array:
        """Translate the addresses of this process, such as a table of pointers holds."""
        hosts = np.array([buffer.host_address for buffer in self._buffers])
        order = np.argsort(hosts, kind="stable")
        numbers = order[np.maximum(hosts[order].searchsorted(addresses, "right") - 1, 0)]
        offsets = addresses - hosts[numbers]
        is_host = (hosts[numbers] > 0) & (offsets <= self._extents[1][numbers])
        return np.where(is_host, (numbers << OFFSET_BITS) + offsets, addresses)

    def _split_address(self, address: int) -> tuple[int, int]:
        """Return the buffer that starts nearest to an address, and the signed offset from it."""
        address = self._from_host_addresses(np.array([address])).item()
        buffer = kernels.buffer_number(address, len(self._buffers) + 1)
        return buffer, address - base_address(buffer)

    def _shadowed_formats(self, buffers: Collection[int]) -> list[Format]:
        """Return the formats whose shadows have been written in any of these buffers."""
        shadowed = self._shadowed_buffers.items()
        return [element for element, numbers in shadowed if not numbers.isdisjoint(buffers)]


def new_table(total_bytes: int, dtype: Any, element: Format) -> Array:
    """Return a zero for each index of a format, in a memory of this size."""
    return sparse_zeros(total_bytes // element.code_dtype.itemsize, dtype)


def _new_shadow(total_bytes: int, element: Format) -> _Shadow:
    return _Shadow(
        is_inexact=new_table(total_bytes, bool, element),
        low=new_table(total_bytes, bounds_dtype(element), element),
        high=new_table(total_bytes, bounds_dtype(element), element),
    )


def _width_log2(element: Format) -> int:
    return element.code_dtype.itemsize.bit_length() - 1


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
