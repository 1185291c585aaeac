"""Programs that run in step, and parting them where their paths do."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, moved, span_of, values_of
from tilewright.ir.ops import Type
from tilewright.numerics.intervals import Interval


def picked(x: Any, lanes: Array) -> Any:
    return x if len(values_of(x)) == 1 else moved(x, lambda array: array[lanes])


class ValueFrame(dict[int, Any]):
    """The values of `count` runners, by number. Runners are programs, or the elements of a region.

    What it lacks it takes from its parent, of whose runners `lanes` says which each of its own is.
    """

    def __init__(
        self,
        count: int,
        parent: "ValueFrame | None" = None,
        lanes: Callable[[], Array] | None = None,
    ) -> None:
        self.count, self._parent, self._find_lanes = count, parent, lanes

    @staticmethod
    def of(programs: Array) -> "ValueFrame":
        frame = ValueFrame(len(programs))
        frame.programs, frame.is_doubted = programs, np.zeros(1, bool)
        return frame

    def part(self, lanes: Array) -> "ValueFrame":
        return ValueFrame(len(lanes), self, lambda: lanes)

    def spread(self, each: int) -> "ValueFrame":
        """With this many runners for each of these."""
        return ValueFrame(self.count * each, self, lambda: np.arange(self.count * each) // each)

    @cached_property
    def _lanes(self) -> Array:
        assert self._find_lanes
        return self._find_lanes()

    def _inherited(self, x: Any) -> Any:
        return x if len(values_of(x)) == 1 else picked(x, self._lanes)

    def __missing__(self, number: int) -> Any:
        if self._parent is None:
            raise KeyError(number)
        self[number] = value = self._inherited(self._parent[number])
        return value

    @cached_property
    def programs(self) -> Array:
        """Each runner's number in the grid."""
        assert self._parent is not None
        return self._parent.programs[self._lanes]

    @cached_property
    def is_doubted(self) -> Array:
        """Whether each came here by a branch that hinges on a rounding."""
        assert self._parent is not None
        return self._inherited(self._parent.is_doubted)  # type: ignore[no-any-return]

    def doubting(self, doubt: Array | None) -> "ValueFrame":
        if doubt is None:
            return self
        frame = self.part(np.arange(self.count))
        frame.is_doubted = self.is_doubted | doubt
        return frame


def doubt_in(*values: Any) -> Array | None:
    """Of scalars: the runners for which one is not known."""
    doubts = [x.span.low < x.span.high for x in values if type(x) is BoundedValue]
    return np.logical_or.reduce(np.broadcast_arrays(*doubts)) if doubts else None


def undecided(x: Any, doubt: Array | None) -> Any:
    """`doubt` has the leading axes of the value."""
    if doubt is None or not doubt.any():
        return x
    values = values_of(x)
    span = span_of(x).lost(doubt.reshape(*doubt.shape, *[1] * (values.ndim - doubt.ndim)))
    return BoundedValue(np.broadcast_to(values, span.low.shape), span)


def combined(parts: Sequence[Any], combine: Callable[[Sequence[Array]], Array]) -> Any:
    values = combine([values_of(part) for part in parts])
    if not any(type(part) is BoundedValue for part in parts):
        return values
    return BoundedValue(values, Interval(*map(combine, zip(*map(span_of, parts), strict=True))))


def merged(
    count: int, parts: Sequence[tuple[Array, Sequence[Any]]], kinds: Sequence[Type]
) -> list[Any]:
    """The results of several groups of runners, each with its lanes, as those of all."""
    if len(parts) == 1:
        return list(parts[0][1])

    def scattered(kind: Type) -> Callable[[Sequence[Array]], Array]:
        def combine(arrays: Sequence[Array]) -> Array:
            whole = np.empty((count, *kind.shape), arrays[0].dtype)
            for (lanes, _), array in zip(parts, arrays, strict=True):
                whole[lanes] = array
            return whole

        return combine

    return [
        combined([results[i] for _, results in parts], scattered(kind))
        for i, kind in enumerate(kinds)
    ]


def spelt(x: Any, kind: Type, count: int) -> Any:
    """At its full size, for every runner."""
    shape = (count, *kind.shape)
    return moved(x, lambda array: array if array.shape == shape else np.broadcast_to(array, shape))
