"""What a golden expects of one tensor: its values, and the bounds within which a device passes.

The *radius* of an element is the distance from its golden value to the farther of its two bounds.
An element is *undecided* if its bounds are -Inf and Inf, so that any value could be correct, or if
its radius exceeds both its own magnitude and the typical one of its tensor.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, interval_of, values_of
from tilewright.kernels.numerics.intervals import interval_radii
from tilewright.numerics import intervals
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval
from tilewright.runtime.native import Native

_interval_radii = Native(interval_radii)

MAX_UNDECIDED_SHARE = 0.5
"""An output is undecided as a whole if more than this share of its elements are."""
_LEAST_WIDE = 1e-30
"""A radius below this only allows for flushing, so it is not wide even around zeros."""
_MAGNITUDE_OF_ZEROS = 1e-3
"""What stands for the magnitude of a tensor that has none, such as a residual that cancels."""
_BLOCK_ELEMENTS = 1 << 16
_MAX_SQUARED = 1e140


class ToleranceBounds(NamedTuple):
    """The lowest and the highest value that pass, for each element of a tensor."""

    low: Array
    high: Array
    rigorous: Array | Callable[[], Array]
    """The radius under the rigorous rule, or a picklable function that computes it.

    A function defers the work until the golden is saved or a mismatch is to be proven.
    """

    def rigorous_radius(self) -> Array:
        return self.rigorous() if callable(self.rigorous) else self.rigorous

    def arrays(self) -> tuple[Array, Array, Array]:
        """Return the three fields in order, computing the rigorous radius if it was deferred."""
        return self.low, self.high, self.rigorous_radius()


class ExpectedTensor(NamedTuple):
    """The golden values of one output or intermediate tensor, with their bounds."""

    spec: TensorSpec
    values: Array
    bounds: ToleranceBounds | None = None
    """The bounds of each element, or None if a device must match every value exactly."""

    @property
    def tolerance(self) -> Array:
        """The radius of each element. It is 0 for an exact element and Inf for an undecided one."""
        if self.bounds is None:
            return np.zeros(self.values.shape, bounds_dtype(self.spec.format))
        return _radius(self.values, self.bounds.low, self.bounds.high)

    def is_undecided(self, typical: float) -> Array:
        """Mark the undecided elements, given the `typical_magnitude` of the whole tensor."""
        if self.bounds is None:
            return np.zeros(self.values.shape, bool)
        is_unbounded = Interval(self.bounds.low, self.bounds.high).unbounded
        element = self.spec.format
        if not element.is_float:
            return is_unbounded
        limit = np.maximum(np.abs(self.values), max(typical, element.least, _LEAST_WIDE))
        return is_unbounded | (self.tolerance > limit)

    def map(self, rearrange: Callable[[Array], Array]) -> "ExpectedTensor":
        """Return the tensor with the same elements picked from its values and from its bounds."""
        values = rearrange(self.values)
        bounds = self.bounds
        if bounds is None:
            return ExpectedTensor(self.spec, values)
        picked = ToleranceBounds(
            low=rearrange(bounds.low),
            high=rearrange(bounds.high),
            rigorous=lambda: rearrange(bounds.rigorous_radius()),
        )
        return ExpectedTensor(self.spec, values, picked)


def typical_magnitude(values: Array) -> float:
    """Return the root mean square of the finite values, unless they are all zero."""
    flat = values.ravel()
    total = 0.0
    count = 0
    for start in range(0, flat.size, _BLOCK_ELEMENTS):
        block = flat[start : start + _BLOCK_ELEMENTS].astype(float)
        finite = block[np.abs(block) < _MAX_SQUARED]
        total += float(finite @ finite)
        count += finite.size
    return math.sqrt(total / count) if total else _MAGNITUDE_OF_ZEROS


def bounds_dtype(element: Format) -> np.dtype[Any]:
    """Return the dtype in which the bounds and radii of this format are stored."""
    return np.dtype(np.float32 if element.is_float and element.bits <= 32 else np.float64)


def make_bounds(
    values: Array, element: Format, interval: Interval, rigorous: Interval
) -> ToleranceBounds:
    """Return the bounds of `values`, from their intervals under the chosen and the rigorous rule.

    The ends of both intervals must already be values of the format.
    """
    dtype = bounds_dtype(element)
    with np.errstate(over="ignore"):
        low = interval.low.astype(dtype)
        high = interval.high.astype(dtype)
        rigorous_low = low if rigorous is interval else rigorous.low.astype(dtype)
        rigorous_high = high if rigorous is interval else rigorous.high.astype(dtype)
    return ToleranceBounds(low, high, _radius(values, rigorous_low, rigorous_high))


def expected_tensor(spec: TensorSpec, judged: Any, rigorous: Any) -> ExpectedTensor:
    """Return the expected tensor for one result of the interpreter.

    `judged` is the result under the chosen tolerance rule, and `rigorous` is the same result under
    the rigorous rule. They may be the same object.
    """
    values = materialize(values_of(judged), spec)
    if type(judged) is not BoundedValue:
        return ExpectedTensor(spec, values)
    interval = _stored_interval(judged, spec)
    rigorous_interval = interval if rigorous is judged else _stored_interval(rigorous, spec)
    return ExpectedTensor(
        spec, values, make_bounds(values, spec.format, interval, rigorous_interval)
    )


def materialize(array: Array, spec: TensorSpec) -> Array:
    """Return an array of the interpreter as a contiguous array of the tensor's shape.

    The interpreter's arrays have an extra leading axis, and keep a broadcast axis at length 1.
    """
    tensor = array[0]
    if array.shape[1:] != spec.shape:
        tensor = np.broadcast_to(tensor, spec.shape)
    return np.asarray(tensor, order="C")


def _stored_interval(result: Any, spec: TensorSpec) -> Interval:
    """Return a result's interval in the tensor's shape, narrowed to values of its format."""
    interval = intervals.shrink_to_format(interval_of(result), spec.format)
    return interval.map_ends(lambda end: materialize(end, spec))


def _radius(values: Array, low: Array, high: Array) -> Array:
    radii = np.empty(values.shape, low.dtype)
    flat_values = values.astype(low.dtype, copy=False).ravel()
    _interval_radii(flat_values, low.ravel(), high.ravel(), radii.reshape(-1))
    return radii
