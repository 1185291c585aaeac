"""The two ways in which a Hopper GPU accumulates a matrix product: tensor cores and FMA chains.

A tensor core walks K in blocks. For each block and each element of the result, it does this:

1. It forms the products exactly. The exponent of a product is the sum of its operands' exponents,
   without normalising.
2. It finds the *alignment exponent*, the largest among those of the products and the accumulator.
3. It truncates each of these terms to a fixed number of bits below that exponent, and adds them.
4. It rounds the sum to the accumulator's format.

The first three steps are exact in float64, so the emulation matches the device bit for bit.
"""

import math

import numpy as np

from tilewright.kernels.jit import formula, fused, window
from tilewright.kernels.numerics import In, Out
from tilewright.kernels.numerics.bits import exponent_of, power_of_two
from tilewright.kernels.numerics.rounding import FLOAT, CastTarget, read_cast_target, round_value

_MIN_ALIGNMENT_EXPONENT = -133
_IGNORED_EXPONENT = -(1 << 14)
"""The exponent given to zero, Inf and NaN. It is too low ever to decide the alignment."""
_FLOAT32_OVERFLOW = 2.0**128


@formula
def stored_exponent(value: float, min_exponent: int) -> int:
    """Return the exponent that a value is stored with, which for a subnormal is `min_exponent`."""
    if 0 < abs(value) < math.inf:
        return max(exponent_of(value), min_exponent)
    return _IGNORED_EXPONENT


@formula
def stored_exponents(values: In, out: Out, min_exponent: int) -> None:
    for i in range(len(values)):
        out[i] = stored_exponent(values[i], min_exponent)


@formula
def accumulate_block(
    a: In,
    a_exponents: In,
    b: In,
    b_exponents: In,
    c: Out,
    alignments: Out,
    scales: Out,
    target: CastTarget,
    kept_bits: int,
) -> None:
    """Add one block of K to one row `c` of the accumulator.

    `a` is the block's part of one row, and `b` starts at the block's first row.
    """
    n = len(c)
    for j in range(n):
        alignments[j] = max(stored_exponent(c[j], target.min_exponent), _MIN_ALIGNMENT_EXPONENT)
    for k in range(len(a)):
        a_exponent = a_exponents[k]
        b_row_exponents = window(b_exponents, k * n, k * n + n)
        for j in range(n):
            alignments[j] = max(alignments[j], np.int32(a_exponent + b_row_exponents[j]))

    # The terms are scaled so that the last bit that is kept has the value 1.
    for j in range(n):
        scales[j] = power_of_two(kept_bits - alignments[j])
        c[j] = np.trunc(c[j] * scales[j])
    for k in range(len(a)):
        a_value = a[k]
        b_row = window(b, k * n, k * n + n)
        for j in range(n):
            c[j] += np.trunc(a_value * b_row[j] * scales[j])

    # Unlike an IEEE truncation, a tensor core turns -0 into +0 and overflows to Inf.
    for j in range(n):
        total = c[j] * power_of_two(alignments[j] - kept_bits)
        result = round_value(target, FLOAT, target.mode, total) + 0.0
        c[j] = total * math.inf if abs(total) >= _FLOAT32_OVERFLOW else result


@formula
def tensor_core_product(
    a: In,
    a_exponents: In,
    b: In,
    b_exponents: In,
    c: Out,
    alignments: Out,
    scales: Out,
    target_fields: In,
    m: int,
    k: int,
    block_k: int,
    kept_bits: int,
) -> None:
    """Compute `c += a @ b` for a batch of matrices, as a tensor core does.

    `alignments` and `scales` are scratch arrays, each as long as a row of `c`.
    """
    n = len(alignments)
    target = read_cast_target(target_fields)
    for row in range(len(c) // n):
        matrix = row // m
        for start in range(0, k, block_k):
            a_start = row * k + start
            a_stop = row * k + min(start + block_k, k)
            b_start = (matrix * k + start) * n
            b_stop = (matrix + 1) * k * n
            accumulate_block(
                window(a, a_start, a_stop),
                window(a_exponents, a_start, a_stop),
                window(b, b_start, b_stop),
                window(b_exponents, b_start, b_stop),
                window(c, row * n, row * n + n),
                alignments,
                scales,
                target,
                kept_bits,
            )


@formula
def fma_chain_product(a: In, b: In, c: Out, m: int, k: int, n: int) -> None:
    """Compute `c += a @ b` for a batch, by fused multiply-adds in the arrays' type, in K order."""
    for row in range(len(c) // n):
        c_row = window(c, row * n, row * n + n)
        for step in range(k):
            a_value = a[row * k + step]
            b_start = (row // m * k + step) * n
            b_row = window(b, b_start, b_start + n)
            for j in range(n):
                c_row[j] = fused(a_value, b_row[j], c_row[j])


@formula
def fused_multiply_add(a: In, b: In, c: In, out: Out) -> None:
    for i in range(len(out)):
        out[i] = fused(a[i], b[i], c[i])
