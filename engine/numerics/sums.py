"""Intervals for sums and matrix products that a device may accumulate in any order.

The error bound of a sum depends only on a few totals over its terms, which `SumTerms` holds. For a
matrix product, each of those totals is itself a matrix product. `kernels/numerics/sums.py` states
the bounds, and defines the symbols n, u, S, Q and C.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tilewright.datasets.arrays import Array
from tilewright.kernels.numerics import sums as kernels
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.numerics.intervals import Interval, broadcast_flat
from tilewright.runtime.native import Native

_ASSUMPTIONS = {
    "drift": "Rounding errors of a sum may share a sign, but its order is unrelated to its values.",
    "sqrt": "Rounding errors of a sum are independent, as when it rounds to nearest.",
    "rigorous": "A sum may take any order, fuse or not, and round or truncate.",
}
TOLERANCE_RULES = tuple(_ASSUMPTIONS)
"""The rules that bound the rounding error of a sum, in the order of the kernel's numbers."""

FP8_SUM_BITS = 14
"""The significant bits that Hopper's tensor cores keep in a sum of FP8 products."""

_MAX_FLOAT32_TERMS = 1 << 16
"""The longest axis for which the magnitudes and squares of a product are summed in float32."""
_NO_RADII = np.empty(0)

_measure_terms = Native(kernels.measure_terms)
_enclose_sums = Native(kernels.enclose_sums)
_enclose_accumulated = Native(kernels.enclose_accumulated)


class Accumulator(NamedTuple):
    """The precision in which a device holds a running sum."""

    format: Format = FLOAT32
    bits: int | None = None
    """The significant bits that each addition keeps, if they are fewer than the format has."""

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of one addition that rounds to nearest (u)."""
        bits = self.bits or self.format.fraction_bits + 1
        return 2.0**-bits

    def kernel_parameters(self, rule: str, is_integral: bool) -> Array:
        """Return the kernel's `SumParameters`, as an array."""
        parameters = kernels.SumParameters(
            rule=TOLERANCE_RULES.index(rule),
            unit_roundoff=self.unit_roundoff,
            min_positive=self.format.least,
            largest=self.format.largest,
            is_integral=is_integral,
        )
        return np.array(parameters)


class SumTerms(NamedTuple):
    """The totals that bound the error of each sum in an array of sums.

    Each term is an interval, with a midpoint and a radius. A single term counts as a sum of one.
    """

    total: Array
    """The sum of the midpoints."""
    magnitudes: Array
    """The sum of the midpoints' magnitudes (S)."""
    squares: Array
    """The sum of the midpoints' squares (Q^2)."""
    radii: Array | None
    """The sum of the radii (C), or None if every term is exact."""
    counts: Array | int
    """The number of terms (n)."""
    is_integral: bool
    """Whether every midpoint of every sum is an integer."""

    def plus(self, other: "SumTerms") -> "SumTerms":
        """Return the sums that have the terms of both."""
        return SumTerms(
            total=self.total + other.total,
            magnitudes=self.magnitudes + other.magnitudes,
            squares=self.squares + other.squares,
            radii=_add_radii(self.radii, other.radii),
            counts=self.counts + other.counts,
            is_integral=self.is_integral and other.is_integral,
        )

    def summed(self, add_up: Callable[[Array], Array], counts: Array | int) -> "SumTerms":
        """Group single terms into sums of `counts` terms each, in the way that `add_up` does."""
        return SumTerms(
            total=add_up(self.total),
            magnitudes=add_up(self.magnitudes),
            squares=add_up(self.squares),
            radii=None if self.radii is None else add_up(self.radii),
            counts=counts,
            is_integral=self.is_integral,
        )

    def interval(self, rule: str, accumulator: Accumulator) -> Interval:
        """Return the interval of each sum under one of `TOLERANCE_RULES`."""
        shape = self.total.shape

        def flat(array: Array | int) -> Array:
            return broadcast_flat(np.asarray(array, np.float64), shape)

        if isinstance(self.counts, int):
            counts = np.array([self.counts], np.float64)
            radii = _NO_RADII if self.radii is None else flat(self.radii)
        else:
            counts = flat(self.counts)
            radii = flat(0 if self.radii is None else self.radii)

        result = Interval(np.empty(shape), np.empty(shape))
        _enclose_sums(
            flat(self.total),
            flat(self.magnitudes),
            flat(self.squares),
            radii,
            counts,
            result.low.reshape(-1),
            result.high.reshape(-1),
            accumulator.kernel_parameters(rule, self.is_integral),
        )
        return result


def _add_radii(first: Array | None, second: Array | None) -> Array | None:
    if first is None:
        return second
    return first if second is None else first + second


def _measure(x: Interval, min_magnitudes: Array | float, dtype: DTypeLike) -> tuple[SumTerms, int]:
    """Return each element as a term, with magnitudes in `dtype`, and the kernel's flags."""
    midpoints, radii = x.midpoints_and_radii()
    magnitudes = np.empty(midpoints.shape, dtype)
    squares = np.empty(midpoints.shape, dtype)
    minimums = np.asarray(min_magnitudes, np.float64).ravel()
    flags = _measure_terms(midpoints.ravel(), minimums, magnitudes.reshape(-1), squares.reshape(-1))
    is_integral = not flags & kernels.HAS_FRACTION
    return SumTerms(midpoints, magnitudes, squares, radii, counts=1, is_integral=is_integral), flags


def single_terms(x: Interval) -> SumTerms:
    """Return each element as a single term of a sum."""
    measured, _ = _measure(x, 0.0, np.float64)
    return measured


def product_operand(x: Interval, min_normal: Array | float) -> SumTerms:
    """Prepare a matrix to be an operand of a product.

    A tensor core aligns a subnormal operand as if it were `min_normal`, so that is the magnitude
    that it counts as. Magnitudes and squares are float32 where that is safe, which halves the work
    of multiplying them.
    """
    measured, flags = _measure(x, min_normal, np.float32)
    if flags & kernels.NEEDS_FLOAT64 or max(measured.total.shape) > _MAX_FLOAT32_TERMS:
        measured, _ = _measure(x, min_normal, np.float64)
    return measured


def _multiply(a: SumTerms, b: SumTerms) -> SumTerms:
    """Return the sums of `a @ b`, with magnitudes and squares that still need `_float32_margin`.

    The product of x +- r and y +- t has the radius r(|y| + t) + |x|t.
    """
    from_a = None
    if a.radii is not None:
        largest_b = np.abs(b.total) if b.radii is None else np.abs(b.total) + b.radii
        from_a = a.radii @ largest_b
    from_b = None if b.radii is None else np.abs(a.total) @ b.radii
    return SumTerms(
        total=a.total @ b.total,
        magnitudes=a.magnitudes @ b.magnitudes,
        squares=a.squares @ b.squares,
        radii=_add_radii(from_a, from_b),
        counts=a.total.shape[-1],
        is_integral=a.is_integral and b.is_integral,
    )


def _float32_margin(a: SumTerms, b: SumTerms) -> float:
    """Return a factor that makes up for any rounding down in float32 magnitudes and squares.

    It allows one float32 ULP for each addition, and 8 more for the operands and their product.
    """
    if np.float32 not in (a.magnitudes.dtype, b.magnitudes.dtype):
        return 1.0
    depth: int = a.total.shape[-1]
    return 1 + (depth + 8) * 2.0**-FLOAT32.fraction_bits


def product_terms(a: SumTerms, b: SumTerms) -> SumTerms:
    """Return the sums that make up `a @ b`, for two prepared operands."""
    sums = _multiply(a, b)
    margin = _float32_margin(a, b)
    return sums._replace(
        magnitudes=np.multiply(sums.magnitudes, margin, dtype=np.float64),
        squares=np.multiply(sums.squares, margin, dtype=np.float64),
    )


def enclose_product_plus(
    a: SumTerms, b: SumTerms, c: Interval, rule: str, accumulator: Accumulator
) -> Interval:
    """Return the intervals of `a @ b + c` in one pass, counting `c` as one more term."""
    sums = _multiply(a, b)
    shape = np.broadcast(sums.total, c.low).shape
    low, high = (np.array(np.broadcast_to(end, shape), order="C") for end in c)
    _enclose_accumulated(
        broadcast_flat(sums.total, shape),
        broadcast_flat(sums.magnitudes, shape),
        broadcast_flat(sums.squares, shape),
        _NO_RADII if sums.radii is None else broadcast_flat(sums.radii, shape),
        low.ravel(),
        high.ravel(),
        accumulator.kernel_parameters(rule, sums.is_integral),
        a.total.shape[-1] + 1,
        _float32_margin(a, b),
    )
    return Interval(low, high)


def tolerance_metadata(rule: str, bits: int = 24) -> dict[str, object]:
    """Return the "tolerance" entry of a golden's manifest, for sums that keep `bits` bits."""
    assumptions = [
        _ASSUMPTIONS[rule],
        f"Each addition of a float32 sum keeps at least {bits} bits.",
        "Other steps round to nearest; approximate functions err by at most 4 float32 ULPs.",
        "A cast adds no radius.",
    ]
    return {"rule": rule, "also_stored": "rigorous", "u": 2.0**-bits, "assumptions": assumptions}
