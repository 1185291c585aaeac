"""Intervals that hold every value that a device may give.

Both ends NaN means that the value is NaN. From -Inf to Inf means that it may be anything, NaN
included: it is *unbounded*.
"""

import math
from typing import NamedTuple

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.arithmetic import ADD, DIV, MUL, SUB
from tilewright.kernels.numerics.bits import exponent_of, power_of_two

DRIFT, SQRT, RIGOROUS = range(3)
FRACTIONAL, EXTREME = 1, 2
"""Without extreme factors, squares of products and their sums stay normal float32 numbers."""
Ends = tuple[float, float]
_OWN_ERROR = 2.0**-52
"""Of the float64 in which the ends are computed."""


@formula
def is_unbounded(low: float, high: float) -> bool:
    return (low == -math.inf) & (high == math.inf)


@formula
def combined(op: int, a: float, b: float, c: float, d: float) -> Ends:
    """[a, b] with [c, d]."""
    if op == ADD:
        p, q, r, s = a + c, b + d, a + d, b + c
    elif op == SUB:
        p, q, r, s = a - d, b - c, a - c, b - d
    elif op == MUL:
        p, q, r, s = a * c, a * d, b * c, b * d
    else:
        p, q, r, s = a / c, a / d, b / c, b / d
    is_nan = (a != a) | (c != c) | ((a == b) & (c == d) & (p != p))
    is_lost = (p != p) | (q != q) | (r != r) | (s != s) | is_unbounded(a, b) | is_unbounded(c, d)
    is_lost |= (op == DIV) & (c <= 0) & (d >= 0) & (c < d)
    low = -math.inf if is_lost else min(min(p, q), min(r, s))
    high = math.inf if is_lost else max(max(p, q), max(r, s))
    return (math.nan if is_nan else low), (math.nan if is_nan else high)


@formula
def combine_each(op: int, a: In, b: In, c: In, d: In, low: Out, high: Out) -> None:
    for i in range(len(low)):
        low[i], high[i] = combined(op, a[i], b[i], c[i], d[i])


@formula
def combine_intervals(a: In, b: In, c: In, d: In, low: Out, high: Out, op: int) -> None:
    if op == ADD:
        combine_each(ADD, a, b, c, d, low, high)
    elif op == SUB:
        combine_each(SUB, a, b, c, d, low, high)
    elif op == MUL:
        combine_each(MUL, a, b, c, d, low, high)
    else:
        combine_each(DIV, a, b, c, d, low, high)


@formula
def spread_doubt(given_low: In, given_high: In, low: Out, high: Out) -> None:
    """A result is unbounded if its operand is, or may lie on either side of its domain's edge."""
    for i in range(len(low)):
        has_nan = (low[i] != low[i]) | (high[i] != high[i])
        is_lost = is_unbounded(given_low[i], given_high[i]) | (
            has_nan & (given_low[i] < given_high[i])
        )
        low[i], high[i] = (-math.inf if is_lost else low[i]), (math.inf if is_lost else high[i])


@formula
def raised(end: float, bits: int, least: int, largest: float, ulps: float) -> float:
    """An upper end after an approximation of `ulps` and a rounding. Neither changes a sign."""
    exponent = min(exponent_of(end), 1022)
    if bits == 52:
        error = max(ulps, 1.0) * power_of_two(max(exponent - 52, -1022))
    else:
        place = max(exponent, least) - bits
        steps = end * power_of_two(-place)
        rounding = 0.0 if (ulps == 0) & (np.floor(steps) == steps) else power_of_two(place - 1)
        approximation = ulps * power_of_two(max(exponent, -126) - 23)
        error = max(rounding, approximation) if bits == 23 else rounding + approximation
    result = end + error * (1 + 2.0**-20)
    result = min(result, 0.0) if end <= 0 else result
    return math.inf if result > largest else result if abs(end) < math.inf else end


@formula
def widen_intervals(
    low: Out, high: Out, fraction_bits: int, least_exponent: int, largest: float, ulps: float
) -> None:
    """`ulps` are float32's, or float64's for that format. 0 stands for correct rounding."""
    for i in range(len(low)):
        low[i] = -raised(-low[i], fraction_bits, least_exponent, largest, ulps)
        high[i] = raised(high[i], fraction_bits, least_exponent, largest, ulps)


@formula
def loosen_exp(given_low: In, given_high: In, low: Out, high: Out) -> None:
    """Devices take exp2 of a product that is rounded, which moves the operand by two roundings.

    A subnormal result may become 0.
    """
    for i in range(len(low)):
        size = max(-given_low[i], given_high[i])
        error = 2.0001 * 2.0**-24 * (size if size < 1e3 else 1e3)
        lower = low[i] * (1 - error)
        low[i], high[i] = (0.0 if abs(lower) < 2.0**-126 else lower), high[i] * (1 + error)


@formula
def middle_of(low: float, high: float) -> Ends:
    """The midpoint and the radius. Where an end is infinite and the other is not, the radius is."""
    radius = high * 0.5 - low * 0.5 if low < high else 0.0
    return (low + radius if radius < math.inf else 0.0), radius


@formula
def middles(low: In, high: In, middle: Out, radii: Out) -> None:
    for i in range(len(low)):
        middle[i], radii[i] = middle_of(low[i], high[i])


@formula
def size_terms(values: In, floors: In, sizes: Out, squares: Out) -> int:
    """No size but 0 is below its floor, which may be one for all. Returns what any term is."""
    found, is_uniform, first = 0, len(floors) == 1, floors[0]
    for i in range(len(values)):
        size = abs(values[i])
        found |= FRACTIONAL * (np.floor(size) != size)
        size = max(size, first if is_uniform else floors[i]) if size > 0 else size
        found |= EXTREME * ((size != 0) & (not 2.0**-30 <= size <= 2.0**24))
        sizes[i], squares[i] = size, size * size
    return found


@formula
def sum_radius(rule: int, n: float, u: float, s: float, S: float, Q: float, C: float) -> float:
    """Of n terms: s is their sum's size, S the sum of their sizes, Q their norm, C their radii."""
    g = 2 * u * (n + 2)
    rigorous = g / (1 - g) * ((S + s) / 2 + C) if g < 1 else math.inf
    independent = 4 * u * math.sqrt(n) * (s + Q + C)
    drift = u * n * (s + 3 * Q + C) if rule == DRIFT else 0.0
    return rigorous if rule == RIGOROUS else min(rigorous, independent + drift)


class Summing(NamedTuple):
    rule: int
    u: float
    least: float
    largest: float
    """Of the accumulator's format."""
    is_whole: bool
    """Every term is an integer."""


@formula
def sum_ends(how: Summing, n: float, total: float, S: float, squares: float, C: float) -> Ends:
    s = abs(total)
    radius = sum_radius(how.rule, n, how.u, s, S, math.sqrt(squares), C)
    radius += C + n * (how.least + _OWN_ERROR * S)
    is_exact = (C == 0) & ((S == 0) | (how.is_whole & (S * how.u <= 1)))
    is_finite = s < math.inf
    radius = radius if is_finite & (not is_exact) else 0.0
    is_lost = (not math.inf > C) | (is_finite & (not (S + s) / 2 + radius <= how.largest))
    return (-math.inf if is_lost else total - radius), (math.inf if is_lost else total + radius)


@formula
def enclose_sums(
    total: In, sizes: In, squares: In, radii: In, counts: In, low: Out, high: Out, row: In
) -> None:
    """`counts` may be one for all, and then `radii` may be empty. `row` is a `Summing`."""
    how, n = Summing(int(row[0]), row[1], row[2], row[3], row[4] != 0), counts[0]
    if len(radii) == 0:
        for i in range(len(total)):
            low[i], high[i] = sum_ends(how, n, total[i], sizes[i], squares[i], 0.0)
    elif len(counts) == 1:
        for i in range(len(total)):
            low[i], high[i] = sum_ends(how, n, total[i], sizes[i], squares[i], radii[i])
    else:
        for i in range(len(total)):
            low[i], high[i] = sum_ends(how, counts[i], total[i], sizes[i], squares[i], radii[i])


@formula
def enclose_accumulated(
    total: In, sizes: In, squares: In, radii: In, low: Out, high: Out, row: In, n: int, over: float
) -> None:
    """The same for n terms, of which the last lies in the intervals that the result replaces.

    `radii` may be empty. The sizes and squares may fall short by the factor `over`.
    """
    how, has_radii = Summing(int(row[0]), row[1], row[2], row[3], row[4] != 0), len(radii) > 0
    for i in range(len(total)):
        last, radius = middle_of(low[i], high[i])
        own = Summing(
            how.rule, how.u, how.least, how.largest, how.is_whole & (np.floor(last) == last)
        )
        S, Q2 = sizes[i] * over + abs(last), squares[i] * over + last * last
        C = radius + radii[i] if has_radii else radius
        low[i], high[i] = sum_ends(own, n, total[i] + last, S, Q2, C)


@formula
def interval_radii(values: In, low: In, high: In, radii: Out) -> None:
    """From each value to the farther end, rounded up. It is 0 for a point and Inf if undecided."""
    for i in range(len(values)):
        farther = max(np.float64(high[i]) - values[i], np.float64(values[i]) - low[i])
        farther = (farther if farther == farther else math.inf) if low[i] < high[i] else 0.0
        is_held = radii.dtype.type(farther) >= farther
        radii[i] = farther if is_held else farther * (1 + 2.0**-23)
