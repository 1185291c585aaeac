"""Simulated kernels, correct and faulty, each beside a PyPTO program for what it should do."""

from typing import NamedTuple

import numpy as np

ROWS, OUTPUTS, F = 8, 16, np.float32
DATA = {
    "normal": lambda chance, shape: chance.normal(size=shape),
    "positive": lambda chance, shape: chance.uniform(0.5, 1.5, shape),
    "small": lambda chance, shape: chance.normal(0, 0.01, shape),
    "offset": lambda chance, shape: chance.normal(100, 1, shape),
    "integer": lambda chance, shape: chance.choice([-3, -2, -1, 1, 2, 3], shape),
    "heavy-tailed": lambda chance, shape: chance.standard_t(2.5, shape),
    "constant": lambda chance, shape: np.full(shape, chance.uniform(0.1, 1)),
}


def truncated(x, bits):
    """Toward zero, to this many significant bits."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.trunc(np.ldexp(fraction, bits)), exponent - bits)


def forward(terms):
    return np.cumsum(terms, axis=-1, dtype=F)[..., -1]


def in_groups(terms, size, axis):
    padded = np.pad(terms, [(0, 0)] * (terms.ndim - 1) + [(0, -terms.shape[-1] % size)])
    return forward(forward(np.moveaxis(padded.reshape(*terms.shape[:-1], -1, size), axis, -1)))


def stepwise(terms, rounding, block=1):
    total = np.zeros(terms.shape[:-1])
    for start in range(0, terms.shape[-1], block):
        total = rounding(total + terms[..., start : start + block].sum(axis=-1)).astype(float)
    return total.astype(F)


ORDERS = {
    "forward": forward,
    "backward": lambda t: forward(t[..., ::-1]),
    "shuffled": lambda t: forward(np.random.default_rng(0).permutation(t, axis=-1)),
    "sorted": lambda t: forward(np.sort(t, axis=-1)),
    "pairwise": lambda t: np.ascontiguousarray(t, F).sum(axis=-1),
    "32 lanes": lambda t: in_groups(t, 32, -2),
    "blocks of 64": lambda t: in_groups(t, 64, -1),
    "fused": lambda t: stepwise(t, F),
    "truncating": lambda t: stepwise(t, lambda x: truncated(x, 24)),
    "truncating blocks": lambda t: stepwise(t, lambda x: truncated(x, 24), 16),
}


class Device(NamedTuple):
    add: object = forward
    eps: float = 1e-5
    operand: object = np.asarray


def dot(x, w, device):
    return device.add(device.operand(x).astype(float)[:, None] * device.operand(w).T)


def softmax(x, w, device):
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / device.add(weights)[:, None]


def layer_norm(x, w, device):
    count = x.dtype.type(x.shape[1])
    centred = x - device.add(x)[:, None] / count
    return centred / np.sqrt(
        device.add(centred * centred)[:, None] / count + x.dtype.type(device.eps)
    )


def chain(x, w, device):
    y = np.abs(x * F(0.75) + F(0.25))
    y = np.sqrt(y * y + F(1)) - x * F(0.5)
    return np.maximum(y / F(3), x * F(0.125))


KERNELS = {
    "dot": (dot, "pl.matmul(x, w, out_dtype=pl.FP32)"),
    "row sum": (lambda x, w, device: device.add(x)[:, None], "pl.row_sum(t)"),
    "softmax": (
        softmax,
        "e = pl.exp(pl.row_expand_sub(t, pl.row_max(t))); pl.row_expand_div(e, pl.row_sum(e))",
    ),
    "layer norm": (
        layer_norm,
        "c = pl.row_expand_sub(t, pl.div(pl.row_sum(t), K)); "
        "pl.row_expand_div(c, pl.sqrt(pl.add(pl.div(pl.row_sum(pl.mul(c, c)), K), 1e-5)))",
    ),
    "chain": (
        chain,
        "y = pl.abs(pl.add(pl.mul(t, 0.75), 0.25)); "
        "y = pl.sub(pl.sqrt(pl.add(pl.mul(y, y), 1.0)), pl.mul(t, 0.5)); "
        "pl.maximum(pl.div(y, 3.0), pl.mul(t, 0.125))",
    ),
}


def source(kernel, dtype, depth):
    *steps, last = KERNELS[kernel][1].split("; ")
    name = {"float16": "FP16", "bfloat16": "BF16", "float32": "FP32"}[dtype]
    ending = last if name == "FP32" else f'pl.cast({last}, pl.{name}, mode="rint")'
    lines = [f"t = {'x' if name == 'FP32' else 'pl.cast(x, pl.FP32)'}", *steps, f"return {ending}"]
    return f"K = {depth}\n@pl.jit\ndef f(x: pl.Tensor, w: pl.Tensor):\n    " + "\n    ".join(lines)


def faults(kernel, x, w, dtype):
    """Each result is still to be cast to the output's type."""
    run, depth = KERNELS[kernel][0], x.shape[1]
    good = run(x, w, Device())
    if kernel != "chain":
        yield "last element dropped", run(x, w, Device(lambda t: forward(t[..., :-1])))
        yield (
            "tail block dropped",
            run(x, w, Device(lambda t: forward(t[..., : (depth - 1) // 16 * 16]))),
        )
        if dtype != "float32":
            yield (
                "narrow accumulator",
                run(x, w, Device(lambda t: stepwise(t, lambda s: s.astype(dtype), 8))),
            )
    shifted = x.copy()
    shifted[:, -1] = np.roll(x[:, 0], -1)
    yield "last column off by one", run(shifted, w, Device())
    if kernel == "layer norm":
        yield "wrong eps", run(x, w, Device(eps=1e-6))
    if dtype != "float32":
        yield "wrong rounding mode", truncated(good, 11 if dtype == "float16" else 8)
    elif kernel == "dot":
        yield "tf32 for fp32", run(x, w, Device(operand=lambda a: truncated(a, 11)))
