"""Arrays of intervals. `kernels/numerics/intervals.py` says what NaN and Inf mean in one."""

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import intervals
from tilewright.numerics import codec
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import Format
from tilewright.runtime.native import Native

_combine = Native(intervals.combine_intervals)
_spread = Native(intervals.spread_doubt)
_widen = Native(intervals.widen_intervals)
_middles, _loosen_exp = Native(intervals.middles), Native(intervals.loosen_exp)
Real = Callable[..., Array]


class Interval(NamedTuple):
    """float64 arrays of one shape. For exact values they are one array."""

    low: Array
    high: Array

    @property
    def is_point(self) -> bool:
        return self.low is self.high

    @property
    def unbounded(self) -> Array:
        return (self.low == -np.inf) & (self.high == np.inf)  # type: ignore[no-any-return]

    @property
    def size(self) -> Array:
        """The largest magnitude."""
        return np.abs(self.low) if self.is_point else np.maximum(-self.low, self.high)

    def moved(self, move: Callable[[Array], Array]) -> "Interval":
        low = move(self.low)
        return Interval(low, low if self.is_point else move(self.high))

    def lost(self, where: Array | np.bool_) -> "Interval":
        return Interval(np.where(where, -np.inf, self.low), np.where(where, np.inf, self.high))

    def middle(self) -> tuple[Array, Array | None]:
        """Midpoints and radii."""
        if self.is_point:
            return self.low, None
        middle, radii = np.empty(self.low.shape), np.empty(self.low.shape)
        _middles(self.low.ravel(), self.high.ravel(), middle.reshape(-1), radii.reshape(-1))
        return middle, radii


def point(values: Array) -> Interval:
    wide = values.astype(np.float64, copy=False)
    return Interval(wide, wide)


def flattened(array: Array, shape: tuple[int, ...]) -> Array:
    return (array if array.shape == shape else np.broadcast_to(array, shape)).ravel()


def _owned(end: Array) -> Array:
    flags = end.flags
    is_fit = flags.c_contiguous and flags.writeable and flags.owndata and end.dtype == np.float64
    return end if is_fit else np.array(end, float, order="C")


def _own(low: Array, high: Array) -> Interval:
    """Two separate, contiguous arrays that may be written."""
    return Interval(_owned(low), np.array(high, float, order="C") if high is low else _owned(high))


def combine(op: int, a: Interval, b: Interval) -> Interval:
    shape = a.low.shape if a.low.shape == b.low.shape else np.broadcast(a.low, b.low).shape
    result = Interval(np.empty(shape), np.empty(shape))
    ends = (*a.moved(lambda x: flattened(x, shape)), *b.moved(lambda x: flattened(x, shape)))
    _combine(*ends, result.low.reshape(-1), result.high.reshape(-1), op)
    return result


def settled(low: Array, high: Array, *operands: Interval) -> Interval:
    """A function's ends, unbounded wherever an operand leaves them in doubt."""
    result = _own(low, high)
    for operand in operands:
        if not operand.is_point:
            given = operand.moved(lambda x: flattened(x, low.shape))
            _spread(given.low, given.high, result.low.reshape(-1), result.high.reshape(-1))
    return result


def corners(function: Real, *operands: Interval) -> Interval:
    """For a function that only rises or only falls in each argument."""
    ends = [operand[:1] if operand.is_point else operand for operand in operands]
    values = [np.asarray(function(*corner), float) for corner in product(*ends)]
    low, high = reduce(np.minimum, values), reduce(np.maximum, values)
    is_given = any(low is end for operand in operands for end in operand)
    return settled(low.copy() if is_given else low, high, *operands)


def rising(function: Real, x: Interval) -> Interval:
    """For a function that never falls."""
    return settled(*x.moved(function), x)


def turning(function: Real, at: float, x: Interval) -> Interval:
    """For a function with one minimum or maximum."""
    ends = corners(function, x)
    if x.is_point:
        return ends
    middle = function(np.clip(at, x.low, x.high))
    return Interval(np.minimum(ends.low, middle), np.maximum(ends.high, middle))


def sloped(function: Real, x: Interval) -> Interval:
    """For a function whose slope is at most 1."""
    middle, radius = x.middle()
    value = function(middle)
    return settled(value, value) if radius is None else settled(value - radius, value + radius, x)


def pointwise(function: Real, *operands: Interval) -> Interval:
    """For a function of which nothing is known between two points."""
    value = np.asarray(function(*(operand.low for operand in operands)), float)
    doubts = [operand.low < operand.high for operand in operands]
    return Interval(value, value).lost(reduce(np.logical_or, doubts))


def padded(x: Interval, slack: Array | float) -> Interval:
    slack = np.where(np.isfinite(slack), slack, 0.0)
    return Interval(x.low - slack, x.high + slack)


def as_devices_exp(found: Interval, x: Interval) -> Interval:
    """It writes over `found`, the exact range of exp over `x`."""
    own = _own(*found)
    _loosen_exp(x.low.ravel(), x.high.ravel(), own.low.reshape(-1), own.high.reshape(-1))
    return own


def hull(a: Interval, b: Interval) -> Interval:
    either = np.isnan(a.low) != np.isnan(b.low)
    return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high)).lost(either)


def widened(x: Interval, result: Format, ulps: float = 0.0) -> Interval:
    """After an approximation of `ulps` and the rounding to a format. It writes over `x`."""
    own = _own(*x)
    sizes = result.fraction_bits, result.least_exponent, float(result.largest)
    _widen(own.low.reshape(-1), own.high.reshape(-1), *sizes, float(ulps))
    return own


def _rounded(end: Array, target: Format, convention: Convention) -> Array:
    out = np.empty(end.shape)
    if target.name == "float64":
        return end
    codec.round_into(end.ravel(), out.reshape(-1), target, convention, marks_overflow=True)
    return out


def cast(x: Interval, target: Format, convention: Convention) -> Interval:
    """A cast never reverses an order, so it adds no radius. Inf marks an overflow to NaN."""
    result = x.moved(lambda end: _rounded(end, target, convention))
    return result if x.is_point or result.low is x.low else settled(*result, x)


def snapped(x: Interval, held: Format) -> Interval:
    """Narrowed to values of the format, for a value that is known to be stored in it."""
    if x.is_point or not held.is_float or held.bits == 64:
        return x
    inward = Convention("ceil", "nonfinite"), Convention("floor", "nonfinite")
    return Interval(_rounded(x.low, held, inward[0]), _rounded(x.high, held, inward[1]))
