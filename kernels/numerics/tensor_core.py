"""Hopper's tensor-core sum, and a chain of fused multiply-adds. Every step is exact in float64."""

import math

import numpy as np

from tilewright.kernels.jit import formula, fused, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import exponent_of, power_of_two
from tilewright.kernels.numerics.rounding import FLOAT, CastTarget, rounded, target_of

LEAST_ALIGNMENT = -133
_NONE = -(1 << 14)
"""The exponent of a term that takes no part in the alignment."""


@formula
def stored_exponent(value: float, least: int) -> int:
    """A subnormal has its format's least normal exponent."""
    return max(exponent_of(value), least) if 0 < abs(value) < math.inf else _NONE


@formula
def stored_exponents(values: In, out: Out, least: int) -> None:
    for i in range(len(values)):
        out[i] = stored_exponent(values[i], least)


@formula
def add_block(
    a: In,
    a_exponents: In,
    b: In,
    b_exponents: In,
    row: Out,
    tops: Out,
    scales: Out,
    target: CastTarget,
    kept: int,
) -> None:
    """One row of the accumulator takes one block of K. A product's exponent is the sum of its
    operands', and each term is cut `kept` bits below the largest of them."""
    n = len(row)
    for j in range(n):
        tops[j] = max(stored_exponent(row[j], target.least_exponent), LEAST_ALIGNMENT)
    for k in range(len(a)):
        own, theirs = a_exponents[k], window(b_exponents, k * n, k * n + n)
        for j in range(n):
            tops[j] = max(tops[j], np.int32(own + theirs[j]))
    for j in range(n):
        scales[j] = power_of_two(kept - tops[j])
        row[j] = np.trunc(row[j] * scales[j])
    for k in range(len(a)):
        left, right = a[k], window(b, k * n, k * n + n)
        for j in range(n):
            row[j] += np.trunc(left * right[j] * scales[j])
    for j in range(n):
        total = row[j] * power_of_two(tops[j] - kept)
        result = rounded(target, FLOAT, target.mode, total) + 0.0
        row[j] = total * math.inf if abs(total) >= 2.0**128 else result


@formula
def tensor_core(
    a: In,
    a_exponents: In,
    b: In,
    b_exponents: In,
    c: Out,
    tops: Out,
    scales: Out,
    row: In,
    m: int,
    k: int,
    block: int,
    kept: int,
) -> None:
    """`c += a @ b` for a batch of matrices. `tops` and `scales` are a row of scratch each."""
    n, target = len(tops), target_of(row)
    for i in range(len(c) // n):
        for start in range(0, k, block):
            first, last = i * k + start, i * k + min(start + block, k)
            left = window(a, first, last), window(a_exponents, first, last)
            first, last = (i // m * k + start) * n, (i // m + 1) * k * n
            right = window(b, first, last), window(b_exponents, first, last)
            add_block(*left, *right, window(c, i * n, i * n + n), tops, scales, target, kept)


@formula
def fused_chain(a: In, b: In, c: Out, m: int, k: int, n: int) -> None:
    """The same, in the arrays' own type, with k ascending."""
    for i in range(len(c) // n):
        row = window(c, i * n, i * n + n)
        for step in range(k):
            left, start = a[i * k + step], (i // m * k + step) * n
            right = window(b, start, start + n)
            for j in range(n):
                row[j] = fused(left, right[j], row[j])


@formula
def fused_multiply_add(a: In, b: In, c: In, out: Out) -> None:
    for i in range(len(out)):
        out[i] = fused(a[i], b[i], c[i])
