"""Intervals for sums and products of matrices, in any order of accumulation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilewright.compiler.native import Native
from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import intervals
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.tolerances.intervals import Interval, flattened

RULES = ("drift", "sqrt", "rigorous")
ASSUMPTIONS = {
    "drift": "Rounding errors of a sum may share a sign, but its order is unrelated to its values.",
    "sqrt": "Rounding errors of a sum are independent, as when it rounds to nearest.",
    "rigorous": "A sum may take any order, fuse or not, and round or truncate.",
}
FP8_SUM_BITS = 14
"""What Hopper's tensor cores keep of a sum of FP8 products."""
_enclose = Native(intervals.enclose_sums)
_NONE = np.empty(0)
_SINGLE_RANGE, _SINGLE_TERMS = (2.0**-30, 2.0**24), 1 << 16
"""Within these, squares of products and their sums stay normal float32 numbers."""


class Accumulator(NamedTuple):
    format: Format = FLOAT32
    bits: int | None = None
    """The bits that each addition keeps, if fewer than the format has."""

    @property
    def u(self) -> float:
        return 2.0 ** -(self.bits or self.format.fraction_bits + 1)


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
        shape, held = self.total.shape, accumulator.format

        def flat(array: Array | int) -> Array:
            return flattened(np.asarray(array, float), shape)

        is_uniform = isinstance(self.counts, int)
        counts = np.array([self.counts], float) if is_uniform else flat(self.counts)
        radii = flat(self.radii) if self.radii is not None else _NONE if is_uniform else flat(0)
        how = intervals.Summing(
            RULES.index(rule), accumulator.u, held.least, held.largest, self.is_whole
        )
        result = Interval(np.empty(shape), np.empty(shape))
        ends = result.low.reshape(-1), result.high.reshape(-1)
        _enclose(
            flat(self.total),
            flat(self.sizes),
            flat(self.squares),
            radii,
            counts,
            *ends,
            np.array(how),
        )
        return result


def _is_whole(values: Array) -> bool:
    first = values.flat[:16]
    return bool((np.rint(first) == first).all() and (np.rint(values) == values).all())


def terms(x: Interval) -> Terms:
    middle, radii = x.middle()
    return Terms(middle, np.abs(middle), middle * middle, radii, 1, _is_whole(middle))


def factor(x: Interval, least_normal: Array | float) -> Terms:
    """An operand of a product. A tensor core aligns a subnormal as if it were the least normal
    value, so it counts as that. Sizes are float32 where that is safe, for half the work."""
    middle, radii = x.middle()
    sizes = np.abs(middle)
    np.maximum(sizes, least_normal, out=sizes, where=sizes > 0)
    least, most = sizes.min(initial=1, where=sizes > 0), sizes.max(initial=1)
    if _SINGLE_RANGE[0] <= least and most <= _SINGLE_RANGE[1] and max(sizes.shape) <= _SINGLE_TERMS:
        sizes = sizes.astype(np.float32)
    return Terms(middle, sizes, sizes * sizes, radii, 1, _is_whole(middle))


def product(a: Terms, b: Terms) -> Terms:
    """Of two `factor`s."""
    depth, radii = a.total.shape[-1], None
    sizes, squares = a.sizes @ b.sizes, a.squares @ b.squares
    if np.float32 in (a.sizes.dtype, b.sizes.dtype):
        margin = 1 + (depth + 8) * 2.0**-23
        sizes, squares = (np.multiply(x, margin, dtype=float) for x in (sizes, squares))
    if a.radii is not None:
        radii = a.radii @ (np.abs(b.total) if b.radii is None else np.abs(b.total) + b.radii)
    if b.radii is not None:
        radii = np.abs(a.total) @ b.radii + (0.0 if radii is None else radii)
    return Terms(a.total @ b.total, sizes, squares, radii, depth, a.is_whole and b.is_whole)


def tolerance_text(rule: str, bits: int = 24) -> dict[str, object]:
    """For a manifest."""
    assumptions = [
        ASSUMPTIONS[rule],
        f"Each addition of a float32 sum keeps at least {bits} bits.",
        "Other steps round to nearest; approximate functions err by at most 4 float32 last places.",
        "A cast adds no radius.",
    ]
    return {"rule": rule, "also_stored": "rigorous", "u": 2.0**-bits, "assumptions": assumptions}
