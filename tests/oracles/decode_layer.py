"""`examples/pypto/decode_layer` in plain NumPy, on whole arrays and without tiles.

Each function takes arrays of one storage dtype, and computes in float32. Sums are made in float64
and rounded once, as in a golden. The benchmarks use these functions as their rival.
"""

import numpy as np

EPSILON = np.float32(1e-6)
CHOSEN = 2


def product(a, b):
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32)


def row_sums(x):
    return x.sum(-1, np.float64, keepdims=True).astype(np.float32)


def widened(x):
    return x.astype(np.float32, copy=False)


def exp(x):
    return np.exp(x, dtype=np.float64).astype(np.float32)


def rms_norm(x, weight):
    rows = widened(x)
    mean = row_sums(rows * rows) * np.float32(1 / x.shape[1])
    return (rows / np.sqrt(mean + EPSILON) * widened(weight)).astype(x.dtype, copy=False)


def feed_forward(x, gate, up, down):
    gated = product(x, gate)
    inner = gated / (exp(-gated) + 1) * product(x, up)
    return product(inner.astype(x.dtype, copy=False), down).astype(x.dtype, copy=False)


def slots_of(pages, length, page_size):
    positions = np.arange(length)
    return pages[positions // page_size] * page_size + positions % page_size


def paged_attention(q, keys, values, page_table, lengths, page_size):
    head_size = keys.shape[1]
    out = np.empty_like(q)
    for token, length in enumerate(lengths):
        slots = slots_of(page_table[token], length, page_size)
        scores = product(q[token].reshape(-1, head_size), keys[slots].T) * np.float32(
            head_size**-0.5
        )
        weights = exp(scores - scores.max(1, keepdims=True))
        mixed = product(weights.astype(q.dtype, copy=False), values[slots])
        out[token] = (mixed / row_sums(weights)).ravel()
    return out


def decode_layer(
    x, norms, query, key_value, router, gate, up, down, page_table, lengths, cache, page_size
):
    """Return the layer's output and the new cache."""
    normed = rms_norm(x, norms[0])
    cache = cache.copy()
    for token, length in enumerate(lengths):
        slot = slots_of(page_table[token], length, page_size)[-1]
        cache[:, slot] = product(normed[token], key_value)
    q = product(normed, query).astype(x.dtype)
    out = widened(x) + widened(paged_attention(q, *cache, page_table, lengths, page_size))

    normed = rms_norm(out.astype(x.dtype), norms[1])
    for token, scores in enumerate(product(normed, router)):
        experts = np.argsort(-scores)[:CHOSEN]
        shares = exp(scores[experts] - scores.max())
        for expert, share in zip(experts, shares / shares.sum(), strict=True):
            result = feed_forward(normed[token : token + 1], gate[expert], up[expert], down[expert])
            out[token] += share * widened(result[0])
    return {"out": out, "cache": cache}
