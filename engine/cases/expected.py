"""What a golden expects of one tensor: its values, and the bounds within which a device passes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, span_of, values_of
from tilewright.kernels.numerics.intervals import interval_radii
from tilewright.numerics import intervals
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval
from tilewright.runtime.native import Native

_radii = Native(interval_radii)


class ToleranceBounds(NamedTuple):
    """The least and the greatest value that pass, and the radius under the rigorous rule."""

    low: Array
    high: Array
    rigorous: Array | Callable[[], Array]
    """It may wait until it is saved, or a mismatch is to be proven."""

    def arrays(self) -> tuple[Array, Array, Array]:
        return self.low, self.high, self.rigorous() if callable(self.rigorous) else self.rigorous


def bounds_dtype(element: Format) -> np.dtype[Any]:
    return np.dtype(np.float32 if element.is_float and element.bits <= 32 else np.float64)


def radius(values: Array, low: Array, high: Array) -> Array:
    """From the golden value to the farther end: Inf if that is undecided."""
    radii = np.empty(values.shape, low.dtype)
    _radii(
        values.astype(low.dtype, copy=False).ravel(), low.ravel(), high.ravel(), radii.reshape(-1)
    )
    return radii


def bounds_of(
    values: Array, element: Format, judged: Interval, rigorous: Interval
) -> ToleranceBounds:
    """The intervals' ends are values of the format."""
    with np.errstate(over="ignore"):
        spans = judged if rigorous is judged else (*judged, *rigorous)
        ends: list[Array] = [end.astype(bounds_dtype(element)) for end in spans]
    return ToleranceBounds(ends[0], ends[1], radius(values, ends[-2], ends[-1]))


class Expected(NamedTuple):
    spec: TensorSpec
    values: Array
    bounds: ToleranceBounds | None = None
    """None where the values are exact."""

    @property
    def tolerance(self) -> Array:
        if self.bounds is None:
            return np.zeros(self.values.shape, bounds_dtype(self.spec.format))
        return radius(self.values, self.bounds.low, self.bounds.high)


def materialize(array: Array, spec: TensorSpec) -> Array:
    """Without the leading axis, at its full size."""
    whole = array[0] if array.shape[1:] == spec.shape else np.broadcast_to(array[0], spec.shape)
    return np.asarray(whole, order="C")


def expected_of(spec: TensorSpec, judged: Any, rigorous: Any) -> Expected:
    """From the same value under the chosen rule and under the rigorous one."""
    values = materialize(values_of(judged), spec)
    if type(judged) is not BoundedValue:
        return Expected(spec, values)
    spans = [
        intervals.snapped(span_of(x), spec.format).moved(lambda end: materialize(end, spec))
        for x in ([judged] if rigorous is judged else [judged, rigorous])
    ]
    return Expected(spec, values, bounds_of(values, spec.format, spans[0], spans[-1]))
