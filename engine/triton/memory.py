"""The buffers of a launch, and what is known about each element that is not exact."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilewright.cases.expected import bounds_dtype
from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, values_of
from tilewright.kernels.numerics import memory
from tilewright.kernels.numerics.memory import SPAN_BITS
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BOOL, Format
from tilewright.numerics.intervals import Interval, flattened
from tilewright.runtime.native import Native

_locate, _gather, _scatter = Native(memory.locate), Native(memory.gather), Native(memory.scatter)
_shade, _UNBOUNDED = Native(memory.shade), Interval(np.array([-np.inf]), np.array([np.inf]))
_ALIGNMENT, _NO_MASK = 64, np.empty(0, bool)
T = TypeVar("T")


class ByElement(dict[Format, T]):
    """Made on first use. Pages of zeros take no memory until they are written."""

    def __init__(self, make: Callable[[Format], T]) -> None:
        self._make = make

    def __missing__(self, element: Format) -> T:
        self[element] = made = self._make(element)
        return made


class Shadow(NamedTuple):
    is_loose: Array
    low: Array
    high: Array


class Memory:
    def __init__(self, buffers: Sequence[tuple[str, Array]]) -> None:
        """Each is a name and bytes, which are copied. Buffer 0 is empty, for the null pointer."""
        self.names = ["no buffer", *(name for name, _ in buffers)]
        self.sizes = np.array([0, *(data.size for _, data in buffers)])
        ends = np.cumsum(self.sizes // _ALIGNMENT * _ALIGNMENT + _ALIGNMENT)
        self.starts = np.concatenate([[0], ends[:-1]])
        self._arena = np.zeros(ends[-1], np.uint8)
        for number, (_, data) in enumerate(buffers, start=1):
            self.bytes_of(number)[:] = data
        self._writers = ByElement(lambda element: self.zeros(element, np.int32))
        self._shadows = ByElement(self._new_shadow)
        self._loose: dict[Format, set[int]] = defaultdict(set)
        """The buffers in which each shadow holds something."""
        self.written: set[int] = set()

    def zeros(self, element: Format, dtype: Any) -> Array:
        """One for each element that the arena could hold."""
        return np.zeros(self._arena.size // element.code_dtype.itemsize, dtype)

    def _new_shadow(self, element: Format) -> Shadow:
        return Shadow(
            self.zeros(element, bool),
            *(self.zeros(element, bounds_dtype(element)) for _ in range(2)),
        )

    @staticmethod
    def address(number: int) -> int:
        return number << SPAN_BITS

    def bytes_of(self, number: int) -> Array:
        return self._arena[self.starts[number] :][: self.sizes[number]]

    def index_of(self, number: int, element: Format) -> Array:
        width = element.code_dtype.itemsize
        return np.arange(self.sizes[number] // width) + self.starts[number] // width  # type: ignore[no-any-return]

    def locate(self, addresses: Array, mask: Array | None, element: Format) -> tuple[Array, int]:
        """Each lane's index, and the first lane that is astray or -1."""
        index, shift = (
            np.empty(addresses.size, np.int64),
            element.code_dtype.itemsize.bit_length() - 1,
        )
        lanes = _NO_MASK if mask is None else mask.ravel()
        return index, _locate(addresses.ravel(), lanes, self.starts, self.sizes, index, shift)

    def whereabouts(self, address: int, element: Format) -> str:
        number = (address + (1 << SPAN_BITS - 1)) >> SPAN_BITS
        if not 0 < number < len(self.names):
            return f"the address {address:#x}, which is in no buffer"
        width, offset = element.code_dtype.itemsize, address - self.address(number)
        if offset % width:
            return (
                f"byte offset {offset:,} of {self.names[number]}, which is no multiple of {width}"
            )
        name, count = self.names[number], self.sizes[number] // width
        return f"offset {offset // width:,} of {name}, which has {count:,} elements"

    def buffers_at(self, index: Array, element: Format) -> set[int]:
        used = index if index.min(initial=0) >= 0 else index[index >= 0]
        if not used.size:
            return set()
        starts = self.starts // element.code_dtype.itemsize
        first, last = np.searchsorted(starts, [used.min(), used.max()], "right") - 1
        return (
            {int(first)}
            if first == last
            else set((np.searchsorted(starts, used, "right") - 1).tolist())
        )

    def read(self, index: Array, element: Format) -> Any:
        """A lane that is masked off gives 0."""
        codes = np.empty(index.size, element.code_dtype)
        _gather(self._arena.view(codes.dtype), index, codes)
        values = codes != 0 if element is BOOL else codec.decoded(codes, element)
        touched = self.buffers_at(index, element) if self._loose else set()
        shadows = [other for other, numbers in self._loose.items() if numbers & touched]
        if not shadows:
            return values
        span = intervals.point(values)
        for other in shadows:
            is_loose, low, high = self._shadows[other]
            if other is element:
                lanes = is_loose[index]
                ends = (
                    np.where(lanes, low[index], span.low),
                    np.where(lanes, high[index], span.high),
                )
                span = Interval(*ends)
            else:  # the bits of a value that is not exact could be anything
                span = span.lost(is_loose[self._covered(index, element, other)].any(axis=1))
        return BoundedValue(values, span)

    def whole(self, number: int, element: Format) -> Any:
        """What `read` gives for all of a buffer."""
        shadows = [other for other, numbers in self._loose.items() if number in numbers]
        if shadows != [element]:
            return self.read(self.index_of(number, element), element)
        codes = self.bytes_of(number).view(element.code_dtype)
        values = codes != 0 if element is BOOL else codec.decoded(codes, element).copy()
        first = self.starts[number] // codes.itemsize
        is_loose, *ends = (array[first : first + codes.size] for array in self._shadows[element])
        return BoundedValue(
            values, Interval(*(np.where(is_loose, e, values).astype(float) for e in ends))
        )

    @staticmethod
    def _covered(index: Array, element: Format, other: Format) -> Array:
        """For each lane, the elements of another type that share its bytes. The last are spare."""
        width, theirs = element.code_dtype.itemsize, other.code_dtype.itemsize
        return (index * width // theirs)[:, None] + np.arange(max(1, width // theirs))  # type: ignore[no-any-return]

    def write(
        self, index: Array, element: Format, x: Any, programs: Array | None = None
    ) -> tuple[int, int, int]:
        """Returns how many lanes wrote where another program had, with one's lane and writer."""
        codes, clash = codec.codes_of(values_of(x), element).ravel(), np.zeros(2, np.int64)
        arena, numbers = self._arena.view(codes.dtype), self.buffers_at(index, element)
        if programs is None:
            arena[index], count = codes, 0
        else:
            count = _scatter(codes, index, programs, arena, self._writers[element], clash)
        self.written |= numbers
        for other, loose in self._loose.items():
            if loose & numbers and (other is not element or type(x) is not BoundedValue):
                self._shadows[other].is_loose[self._covered(index, element, other)] = False
        if type(x) is BoundedValue:
            self.loosen(index, element, intervals.snapped(x.span, element))
        return count, int(clash[0]), int(clash[1])

    def loosen(self, index: Array, element: Format, span: Interval | None = None) -> None:
        """Without an interval, the elements become undecided."""
        low, high = (flattened(x.ravel(), index.shape) for x in span or _UNBOUNDED)
        _shade(index, low, high, *self._shadows[element])
        self._loose[element] |= self.buffers_at(index, element)
