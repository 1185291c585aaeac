"""Intervals for sums and products of matrices, in any order of accumulation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import intervals
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.numerics.intervals import Interval, flattened
from tilewright.runtime.native import Native

RULES = ("drift", "sqrt", "rigorous")
ASSUMPTIONS = {
    "drift": "Rounding errors of a sum may share a sign, but its order is unrelated to its values.",
    "sqrt": "Rounding errors of a sum are independent, as when it rounds to nearest.",
    "rigorous": "A sum may take any order, fuse or not, and round or truncate.",
}
FP8_SUM_BITS = 14
"""What Hopper's tensor cores keep of a sum of FP8 products."""
_enclose = Native(intervals.enclose_sums)
_size, _accumulate = Native(intervals.size_terms), Native(intervals.enclose_accumulated)
_NONE = np.empty(0)
_SINGLE_TERMS = 1 << 16
"""The most that are summed in float32."""


class Accumulator(NamedTuple):
    format: Format = FLOAT32
    bits: int | None = None
    """The bits that each addition keeps, if fewer than the format has."""

    @property
    def u(self) -> float:
        return 2.0 ** -(self.bits or self.format.fraction_bits + 1)

    def row(self, rule: str, is_whole: bool) -> Array:
        limits = self.format.least, self.format.largest
        return np.array(intervals.Summing(RULES.index(rule), self.u, *limits, is_whole))


class Terms(NamedTuple):
    """What the tolerance needs to know of some sums, or of single terms."""

    total: Array
    sizes: Array
    squares: Array
    radii: Array | None
    counts: Array | int
    is_whole: bool

    def plus(self, other: "Terms") -> "Terms":
        radii = [r for r in (self.radii, other.radii) if r is not None]
        return Terms(
            *(self.total + other.total, self.sizes + other.sizes, self.squares + other.squares),
            sum(radii[1:], radii[0]) if radii else None,
            self.counts + other.counts,
            self.is_whole and other.is_whole,
        )

    def summed(self, add_up: Callable[[Array], Array], counts: Array | int) -> "Terms":
        radii = None if self.radii is None else add_up(self.radii)
        total, sizes, squares = map(add_up, self[:3])
        return Terms(total, sizes, squares, radii, counts, self.is_whole)

    def interval(self, rule: str, accumulator: Accumulator) -> Interval:
        shape = self.total.shape

        def flat(array: Array | int) -> Array:
            return flattened(np.asarray(array, float), shape)

        is_uniform = isinstance(self.counts, int)
        counts = np.array([self.counts], float) if is_uniform else flat(self.counts)
        radii = flat(self.radii) if self.radii is not None else _NONE if is_uniform else flat(0)
        result, how = (
            Interval(np.empty(shape), np.empty(shape)),
            accumulator.row(rule, self.is_whole),
        )
        sums = flat(self.total), flat(self.sizes), flat(self.squares)
        _enclose(*sums, radii, counts, result.low.reshape(-1), result.high.reshape(-1), how)
        return result


def _sized(x: Interval, floors: Array | float, dtype: DTypeLike) -> tuple[Terms, int]:
    middle, radii = x.middle()
    sizes, squares = np.empty(middle.shape, dtype), np.empty(middle.shape, dtype)
    least = np.asarray(floors, float).ravel()
    found = _size(middle.ravel(), least, sizes.reshape(-1), squares.reshape(-1))
    return Terms(middle, sizes, squares, radii, 1, not found & intervals.FRACTIONAL), found


def terms(x: Interval) -> Terms:
    return _sized(x, 0.0, np.float64)[0]


def factor(x: Interval, least_normal: Array | float) -> Terms:
    """An operand of a product. A tensor core aligns a subnormal as if it were the least normal
    value, so it counts as that. Sizes are float32 where that is safe, for half the work."""
    single, found = _sized(x, least_normal, np.float32)
    if found & intervals.EXTREME or max(single.total.shape) > _SINGLE_TERMS:
        return _sized(x, least_normal, np.float64)[0]
    return single


def _product(a: Terms, b: Terms) -> tuple[Terms, float]:
    """And the factor by which its sizes and squares may fall short."""
    depth, radii = a.total.shape[-1], None
    if a.radii is not None:
        radii = a.radii @ (np.abs(b.total) if b.radii is None else np.abs(b.total) + b.radii)
    if b.radii is not None:
        radii = np.abs(a.total) @ b.radii + (0.0 if radii is None else radii)
    sums = a.total @ b.total, a.sizes @ b.sizes, a.squares @ b.squares
    is_single = np.float32 in (a.sizes.dtype, b.sizes.dtype)
    over = 1 + is_single * (depth + 8) * 2.0**-23
    return Terms(*sums, radii, depth, a.is_whole and b.is_whole), over


def product(a: Terms, b: Terms) -> Terms:
    """Of two `factor`s."""
    found, over = _product(a, b)
    sizes, squares = (np.multiply(x, over, dtype=float) for x in (found.sizes, found.squares))
    return found._replace(sizes=sizes, squares=squares)


def accumulated(a: Terms, b: Terms, c: Interval, rule: str, accumulator: Accumulator) -> Interval:
    """`a @ b + c`, with one pass over the result."""
    found, over = _product(a, b)
    shape = np.broadcast(found.total, c.low).shape
    result = Interval(*(np.array(np.broadcast_to(end, shape), order="C") for end in c))
    total, sizes, squares, radii = (_NONE if x is None else flattened(x, shape) for x in found[:4])
    how, (low, high) = accumulator.row(rule, found.is_whole), result.moved(np.ravel)
    _accumulate(total, sizes, squares, radii, low, high, how, a.total.shape[-1] + 1, over)
    return result


def tolerance_text(rule: str, bits: int = 24) -> dict[str, object]:
    """For a manifest."""
    assumptions = [
        ASSUMPTIONS[rule],
        f"Each addition of a float32 sum keeps at least {bits} bits.",
        "Other steps round to nearest; approximate functions err by at most 4 float32 last places.",
        "A cast adds no radius.",
    ]
    return {"rule": rule, "also_stored": "rigorous", "u": 2.0**-bits, "assumptions": assumptions}
