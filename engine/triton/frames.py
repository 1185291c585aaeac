"""The values of program instances that run in lockstep, and how they diverge and reconverge.

An *invocation* is one execution of a region: a program instance or, in the region of a reduction,
a scan or a map, one element of an instance. A run-time value has a leading axis with an entry for
each invocation, or a single entry if all of them agree.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, interval_of, rearrange, values_of
from tilewright.ir.ops import Type
from tilewright.numerics.intervals import Interval


class ValueFrame(dict[int, Any]):
    """The run-time values of `count` invocations, by the values' numbers.

    A frame that has a parent inherits its values, each when it is first read.
    """

    def __init__(
        self,
        count: int,
        parent: "ValueFrame | None" = None,
        find_parent_indices: Callable[[], Array] | None = None,
    ) -> None:
        """`find_parent_indices` is put off, because many regions inherit only uniform values."""
        self.count = count
        self._parent = parent
        self._find_parent_indices = find_parent_indices

    @staticmethod
    def for_batch(instances: Array) -> "ValueFrame":
        """Return an empty frame for the program instances with these numbers."""
        frame = ValueFrame(len(instances))
        frame.instances = instances
        frame.is_indeterminate = np.zeros(1, bool)
        return frame

    def subset(self, indices: Array) -> "ValueFrame":
        """Return a child frame for some of the invocations."""
        return ValueFrame(len(indices), self, lambda: indices)

    def repeat(self, times: int) -> "ValueFrame":
        """Return a child frame with `times` consecutive invocations for each one of this frame."""
        count = self.count * times
        return ValueFrame(count, self, lambda: np.arange(count) // times)

    def with_indeterminate(self, is_indeterminate: Array | None) -> "ValueFrame":
        """Return a frame in which these invocations, too, are on an indeterminate path."""
        if is_indeterminate is None:
            return self
        frame = self.subset(np.arange(self.count))
        frame.is_indeterminate = self.is_indeterminate | is_indeterminate
        return frame

    @cached_property
    def instances(self) -> Array:
        """The number of each invocation's program instance, counted over the launch grid."""
        assert self._parent is not None
        return self._parent.instances[self._parent_indices]

    @cached_property
    def is_indeterminate(self) -> Array:
        """Whether each invocation came here by a branch that a device might not have taken."""
        assert self._parent is not None
        return self._inherit(self._parent.is_indeterminate)  # type: ignore[no-any-return]

    def __missing__(self, number: int) -> Any:
        if self._parent is None:
            raise KeyError(number)
        value = self._inherit(self._parent[number])
        self[number] = value
        return value

    @cached_property
    def _parent_indices(self) -> Array:
        """For each invocation, the invocation of the parent that it belongs to."""
        assert self._find_parent_indices is not None
        return self._find_parent_indices()

    def _inherit(self, x: Any) -> Any:
        return x if len(values_of(x)) == 1 else take(x, self._parent_indices)


RegionRunner = Callable[[ValueFrame, Sequence[Any]], list[Any]]
"""A function that runs a region on a frame, from its block arguments to its results."""


class GroupResults(NamedTuple):
    """The results of the invocations that took one path."""

    indices: Array
    results: Sequence[Any]


def take(x: Any, selection: Array) -> Any:
    """Return a run-time value for the invocations that indices or a mask select."""
    return x if len(values_of(x)) == 1 else rearrange(x, lambda array: array[selection])


def materialize(x: Any, value_type: Type, count: int) -> Any:
    """Broadcast a run-time value to its type's full shape, for `count` invocations."""
    shape = (count, *value_type.shape)
    return rearrange(
        x, lambda array: array if array.shape == shape else np.broadcast_to(array, shape)
    )


def assemble(parts: Sequence[Any], join: Callable[[Sequence[Array]], Array]) -> Any:
    """Make one run-time value from several. `join` is applied to their intervals' ends too."""
    values = join([values_of(part) for part in parts])
    if not any(type(part) is BoundedValue for part in parts):
        return values
    lows, highs = zip(*map(interval_of, parts), strict=True)
    return BoundedValue(values, Interval(join(lows), join(highs)))


def merge_groups(
    count: int, groups: Sequence[GroupResults], result_types: Sequence[Type]
) -> list[Any]:
    """Return the results of all `count` invocations, from those of the groups that they formed."""
    if len(groups) == 1:
        return list(groups[0].results)

    def scatter(result_type: Type, arrays: Sequence[Array]) -> Array:
        merged = np.empty((count, *result_type.shape), arrays[0].dtype)
        for group, array in zip(groups, arrays, strict=True):
            merged[group.indices] = array
        return merged

    return [
        assemble([group.results[i] for group in groups], partial(scatter, result_type))
        for i, result_type in enumerate(result_types)
    ]


def find_inexact(*scalars: Any) -> Array | None:
    """Return a mask of the invocations in which some scalar is not one known value.

    The result is None if no scalar has an interval.
    """
    masks = [x.interval.inexact for x in scalars if type(x) is BoundedValue]
    return np.logical_or.reduce(np.broadcast_arrays(*masks)) if masks else None


def mark_indeterminate(x: Any, where: Array | None) -> Any:
    """Make a run-time value indeterminate under a mask, which covers its leading axes."""
    if where is None or not where.any():
        return x
    values = values_of(x)
    trailing_axes = (1,) * (values.ndim - where.ndim)
    interval = interval_of(x).unbounded_where(where.reshape(where.shape + trailing_axes))
    return BoundedValue(np.broadcast_to(values, interval.low.shape), interval)
