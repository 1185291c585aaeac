"""Arrays of intervals, from which the tolerance of each element is derived.

An interval encloses every value that a correct device may give for an element. The interval of an
operation's result is found in two steps:

1. Take the *exact range*: what the mathematical function gives over the operands' intervals. The
   functions here do that for each shape of function: monotone, with one turning point, and so on.
2. Widen the range by the device's error: its approximation, and its rounding to the result's
   format. Errors are counted in ULPs, the spacing of a format's values at the result's magnitude.

An interval from -Inf to +Inf is *unbounded*, which means that the value may be anything, even NaN.
Such an element is *indeterminate*, and a comparison reports it as undecided. An interval whose
ends are both NaN holds only NaN.
"""

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import intervals as kernels
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import FLOAT64, Format
from tilewright.runtime.native import Native

ArrayFunction = Callable[..., Array]
"""An elementwise function of arrays."""

_combine_intervals = Native(kernels.combine_intervals)
_propagate_unbounded = Native(kernels.propagate_unbounded)
_widen_intervals = Native(kernels.widen_intervals)
_widen_exp = Native(kernels.widen_exp)
_midpoints_and_radii = Native(kernels.midpoints_and_radii)

_UPWARD = Convention("ceil", "nonfinite")
_DOWNWARD = Convention("floor", "nonfinite")


class Interval(NamedTuple):
    """The ends of an interval for each element, as two float64 arrays of one shape.

    If all the values are exact, `low` and `high` may be the same array. That is called a *point*,
    and it lets most functions here do half the work.
    """

    low: Array
    high: Array

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def inexact(self) -> Array:
        """The mask of the elements that may have more than one value."""
        return self.low < self.high

    @property
    def unbounded(self) -> Array:
        """The mask of the elements that may have any value."""
        return (self.low == -np.inf) & (self.high == np.inf)  # type: ignore[no-any-return]

    @property
    def max_magnitude(self) -> Array:
        """The largest magnitude that each element may have."""
        return np.abs(self.low) if self.is_point else np.maximum(-self.low, self.high)

    def map_ends(self, function: Callable[[Array], Array]) -> "Interval":
        """Apply a function to both ends. A point stays a point."""
        low = function(self.low)
        return Interval(low, low if self.is_point else function(self.high))

    def unbounded_where(self, mask: Array | np.bool_) -> "Interval":
        """Return a copy that is unbounded where `mask` is true."""
        return Interval(np.where(mask, -np.inf, self.low), np.where(mask, np.inf, self.high))

    def midpoints_and_radii(self) -> tuple[Array, Array | None]:
        """Return the midpoints and the radii. For a point, the radii are None."""
        if self.is_point:
            return self.low, None
        midpoints = np.empty(self.low.shape)
        radii = np.empty(self.low.shape)
        _midpoints_and_radii(
            self.low.ravel(), self.high.ravel(), midpoints.reshape(-1), radii.reshape(-1)
        )
        return midpoints, radii


def point(values: Array) -> Interval:
    """Return the intervals that hold only the given values."""
    ends = values.astype(np.float64, copy=False)
    return Interval(ends, ends)


def where(mask: Array, if_true: Interval, if_false: Interval) -> Interval:
    """Choose between two intervals for each element, as `np.where` does between values."""
    return Interval(
        np.where(mask, if_true.low, if_false.low), np.where(mask, if_true.high, if_false.high)
    )


def hull(a: Interval, b: Interval) -> Interval:
    """Return the smallest intervals that hold both `a` and `b`."""
    is_only_one_nan = np.isnan(a.low) != np.isnan(b.low)
    return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high)).unbounded_where(
        is_only_one_nan
    )


def broadcast_flat(array: Array, shape: tuple[int, ...]) -> Array:
    """Return an array broadcast to `shape`, flat and contiguous, as a kernel takes it."""
    return (array if array.shape == shape else np.broadcast_to(array, shape)).ravel()


def _writable_end(end: Array) -> Array:
    flags = end.flags
    if flags.c_contiguous and flags.writeable and flags.owndata and end.dtype == np.float64:
        return end
    return np.array(end, np.float64, order="C")


def _writable(low: Array, high: Array) -> Interval:
    """Return two separate arrays that a kernel may overwrite, copying only where necessary."""
    if high is low:
        return Interval(_writable_end(low), np.array(high, np.float64, order="C"))
    return Interval(_writable_end(low), _writable_end(high))


# The exact ranges of functions.


def arithmetic_range(opcode: int, a: Interval, b: Interval) -> Interval:
    """Return the exact range of a sum, difference, product or quotient."""
    shape = a.low.shape if a.low.shape == b.low.shape else np.broadcast(a.low, b.low).shape
    flat_a = a.map_ends(lambda end: broadcast_flat(end, shape))
    flat_b = b.map_ends(lambda end: broadcast_flat(end, shape))
    result = Interval(np.empty(shape), np.empty(shape))
    _combine_intervals(*flat_a, *flat_b, result.low.reshape(-1), result.high.reshape(-1), opcode)
    return result


def range_from_ends(low: Array, high: Array, *operands: Interval) -> Interval:
    """Return a function's range from its computed ends, which may be overwritten.

    The range is unbounded where an operand is unbounded. It is also unbounded where an end is NaN
    and an operand is inexact, since that operand may lie on either side of the domain's edge.
    """
    result = _writable(low, high)
    for operand in operands:
        if not operand.is_point:
            flat = operand.map_ends(lambda end: broadcast_flat(end, low.shape))
            _propagate_unbounded(*flat, result.low.reshape(-1), result.high.reshape(-1))
    return result


def monotone_range(function: ArrayFunction, *operands: Interval) -> Interval:
    """Return the exact range of a function that is monotone in each argument.

    Such a function takes its extremes where every operand is at one of its ends.
    """
    ends = [(operand.low,) if operand.is_point else operand for operand in operands]
    values = [np.asarray(function(*corner), np.float64) for corner in product(*ends)]
    low = reduce(np.minimum, values)
    high = reduce(np.maximum, values)
    if any(low is end for operand in operands for end in operand):
        low = low.copy()  # The function returned its argument, which must not be overwritten.
    return range_from_ends(low, high, *operands)


def increasing_range(function: ArrayFunction, x: Interval) -> Interval:
    """Return the exact range of a function that never decreases."""
    return range_from_ends(*x.map_ends(function), x)


def unimodal_range(function: ArrayFunction, turning_point: float, x: Interval) -> Interval:
    """Return the exact range of a function that is monotone on each side of `turning_point`."""
    at_ends = monotone_range(function, x)
    if x.is_point:
        return at_ends
    at_turn = function(np.clip(turning_point, x.low, x.high))
    return Interval(np.minimum(at_ends.low, at_turn), np.maximum(at_ends.high, at_turn))


def unit_slope_range(function: ArrayFunction, x: Interval) -> Interval:
    """Enclose the range of a function whose slope is from -1 to 1, such as the sine.

    Such a function stays within the operand's radius of its value at the operand's midpoint.
    """
    midpoints, radii = x.midpoints_and_radii()
    values = function(midpoints)
    if radii is None:
        return range_from_ends(values, values)
    return range_from_ends(values - radii, values + radii, x)


def opaque_range(function: ArrayFunction, *operands: Interval) -> Interval:
    """Enclose the range of an arbitrary function. It is unbounded where an operand is inexact."""
    values = np.asarray(function(*(operand.low for operand in operands)), np.float64)
    any_inexact = reduce(np.logical_or, [operand.inexact for operand in operands])
    return Interval(values, values).unbounded_where(any_inexact)


# The errors that a device adds.


def ulp(values: Array, element: Format) -> Array:
    """Return the spacing of the format's values at each of these values."""
    if not element.is_float:
        return np.ones(values.shape)
    _, exponents = np.frexp(np.maximum(np.abs(values), element.least_normal))
    return np.ldexp(1.0, exponents - 1 - element.fraction_bits)  # type: ignore[no-any-return]


def widen_by_ulps(x: Interval, result: Format, ulps: float = 0.0) -> Interval:
    """Widen an exact range by the error of computing it in a format. This may overwrite `x`.

    `ulps` is the error of the approximation in float32 ULPs, or in float64 ULPs for a float64
    result. If it is 0, the operation is correctly rounded, and errs by half a ULP of `result`.
    """
    wider = _writable(*x)
    _widen_intervals(
        wider.low.reshape(-1),
        wider.high.reshape(-1),
        result.fraction_bits,
        result.least_exponent,
        float(result.largest),
        float(ulps),
    )
    return wider


def widen_absolute(x: Interval, error: Array | float) -> Interval:
    """Widen intervals by an absolute error on each side. An error that is not finite is ignored."""
    error = np.where(np.isfinite(error), error, 0.0)
    return Interval(x.low - error, x.high + error)


def widen_exp(exact: Interval, x: Interval) -> Interval:
    """Widen the exact range of exp(x) by the error of going through exp2. This may overwrite it."""
    wider = _writable(*exact)
    _widen_exp(x.low.ravel(), x.high.ravel(), wider.low.reshape(-1), wider.high.reshape(-1))
    return wider


def _round_end(end: Array, target: Format, convention: Convention) -> Array:
    if target is FLOAT64:
        return end
    out = np.empty(end.shape)
    codec.round_into(end.ravel(), out.reshape(-1), target, convention, overflow_to_inf=True)
    return out


def cast(x: Interval, target: Format, convention: Convention) -> Interval:
    """Return the intervals after a cast.

    A cast is monotone and the same on every device, so casting the ends adds no radius. An end
    that overflows to NaN is given as Inf.
    """
    result = x.map_ends(lambda end: _round_end(end, target, convention))
    if x.is_point or result.low is x.low:
        return result
    return range_from_ends(*result, x)


def shrink_to_format(x: Interval, stored_as: Format) -> Interval:
    """Shrink intervals to the values of a format, for elements that are stored in that format."""
    if x.is_point or not stored_as.is_float or stored_as is FLOAT64:
        return x
    return Interval(_round_end(x.low, stored_as, _UPWARD), _round_end(x.high, stored_as, _DOWNWARD))
