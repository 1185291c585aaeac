"""Simulated kernels, correct and faulty, each with a PyPTO program for what it should do.

A kernel takes the matrices `x` and `w` and a `SimulatedDevice`, which says how sums are formed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ROWS = 8
"""The rows of `x`."""
OUTPUTS = 16
"""The columns of `w`."""
DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "positive": lambda rng, shape: rng.uniform(0.5, 1.5, shape),
    "small": lambda rng, shape: rng.normal(0, 0.01, shape),
    "offset": lambda rng, shape: rng.normal(100, 1, shape),
    "integer": lambda rng, shape: rng.choice([-3, -2, -1, 1, 2, 3], shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(2.5, shape),
    "constant": lambda rng, shape: np.full(shape, rng.uniform(0.1, 1)),
}


def truncated(x, bits):
    """Round toward zero, to this many significant bits."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.trunc(np.ldexp(fraction, bits)), exponent - bits)


def sum_forward(terms):
    return np.cumsum(terms, axis=-1, dtype=np.float32)[..., -1]


def sum_in_groups(terms, size, axis):
    """Cut the terms into rows of `size`, and sum along `axis` before the other axis."""
    padded = np.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % size)])
    return sum_forward(
        sum_forward(np.moveaxis(padded.reshape(*terms.shape[:-1], -1, size), axis, -1))
    )


def sum_stepwise(terms, rounding, block=1):
    """Add `block` exact terms at a time, and apply `rounding` to the running total."""
    total = np.zeros(terms.shape[:-1])
    for start in range(0, terms.shape[-1], block):
        total = rounding(total + terms[..., start : start + block].sum(axis=-1)).astype(float)
    return total.astype(np.float32)


SUM_ORDERS = {
    "forward": sum_forward,
    "backward": lambda terms: sum_forward(terms[..., ::-1]),
    "shuffled": lambda terms: sum_forward(np.random.default_rng(0).permutation(terms, axis=-1)),
    "sorted": lambda terms: sum_forward(np.sort(terms, axis=-1)),
    "pairwise": lambda terms: np.ascontiguousarray(terms, np.float32).sum(axis=-1),
    "32 lanes": lambda terms: sum_in_groups(terms, 32, -2),
    "blocks of 64": lambda terms: sum_in_groups(terms, 64, -1),
    "fused": lambda terms: sum_stepwise(terms, np.float32),
    "truncating": lambda terms: sum_stepwise(terms, lambda x: truncated(x, 24)),
    "truncating blocks": lambda terms: sum_stepwise(terms, lambda x: truncated(x, 24), 16),
}


class SimulatedDevice(NamedTuple):
    """The choices in which a device may differ from the reference, rightly or wrongly."""

    add: Callable = sum_forward
    """Sums an array along its last axis."""
    eps: float = 1e-5
    """What layer norm adds to the variance."""
    operand: Callable = np.asarray
    """Rounds an operand of a matrix product."""


class SimulatedKernel(NamedTuple):
    run: Callable
    pypto_lines: list[str]
    """The same computation in PyPTO. `t` is `x` in float32, and the last line is the result."""


def dot(x, w, device):
    return device.add(device.operand(x).astype(float)[:, None] * device.operand(w).T)


def softmax(x, w, device):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / device.add(weights)[:, None]


def layer_norm(x, w, device):
    count = x.dtype.type(x.shape[1])
    centred = x - device.add(x)[:, None] / count
    variance = device.add(centred * centred)[:, None] / count
    return centred / np.sqrt(variance + x.dtype.type(device.eps))


def chain(x, w, device):
    y = np.abs(x * np.float32(0.75) + np.float32(0.25))
    y = np.sqrt(y * y + np.float32(1)) - x * np.float32(0.5)
    return np.maximum(y / np.float32(3), x * np.float32(0.125))


def row_sum(x, w, device):
    return device.add(x)[:, None]


KERNELS = {
    "dot": SimulatedKernel(dot, ["pl.matmul(x, w, out_dtype=pl.FP32)"]),
    "row sum": SimulatedKernel(row_sum, ["pl.row_sum(t)"]),
    "softmax": SimulatedKernel(
        softmax,
        ["e = pl.exp(pl.row_expand_sub(t, pl.row_max(t)))", "pl.row_expand_div(e, pl.row_sum(e))"],
    ),
    "layer norm": SimulatedKernel(
        layer_norm,
        [
            "c = pl.row_expand_sub(t, pl.div(pl.row_sum(t), K))",
            "pl.row_expand_div(c, pl.sqrt(pl.add(pl.div(pl.row_sum(pl.mul(c, c)), K), 1e-5)))",
        ],
    ),
    "chain": SimulatedKernel(
        chain,
        [
            "y = pl.abs(pl.add(pl.mul(t, 0.75), 0.25))",
            "y = pl.sub(pl.sqrt(pl.add(pl.mul(y, y), 1.0)), pl.mul(t, 0.5))",
            "pl.maximum(pl.div(y, 3.0), pl.mul(t, 0.125))",
        ],
    ),
}


def pypto_source(kernel, dtype, depth):
    """Return a kernel's program, for inputs and an output of `dtype` and sums of `depth` terms."""
    *steps, result = KERNELS[kernel].pypto_lines
    widened = "x"
    if dtype != "float32":
        pypto_dtype = {"float16": "FP16", "bfloat16": "BF16"}[dtype]
        widened = "pl.cast(x, pl.FP32)"
        result = f'pl.cast({result}, pl.{pypto_dtype}, mode="rint")'
    body = "\n    ".join([f"t = {widened}", *steps, f"return {result}"])
    return f"K = {depth}\n@pl.jit\ndef f(x: pl.Tensor, w: pl.Tensor):\n    {body}"


def faulty_outputs(kernel, x, w, dtype):
    """Yield the name and the output of each fault that applies, before the cast to `dtype`."""
    run = KERNELS[kernel].run

    def run_with(**choices):
        return run(x, w, SimulatedDevice(**choices))

    def without_last_term(terms):
        return sum_forward(terms[..., :-1])

    def without_tail_block(terms):
        return sum_forward(terms[..., : (x.shape[1] - 1) // 16 * 16])

    def in_narrow_accumulator(terms):
        return sum_stepwise(terms, lambda total: total.astype(dtype), block=8)

    if kernel != "chain":
        yield "last element dropped", run_with(add=without_last_term)
        yield "tail block dropped", run_with(add=without_tail_block)
        if dtype != "float32":
            yield "narrow accumulator", run_with(add=in_narrow_accumulator)

    shifted = x.copy()
    shifted[:, -1] = np.roll(x[:, 0], -1)
    yield "last column off by one", run(shifted, w, SimulatedDevice())
    if kernel == "layer norm":
        yield "wrong eps", run_with(eps=1e-6)
    if dtype != "float32":
        yield "wrong rounding mode", truncated(run_with(), 11 if dtype == "float16" else 8)
    elif kernel == "dot":
        yield "tf32 for fp32", run_with(operand=lambda matrix: truncated(matrix, 11))
