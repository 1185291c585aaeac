"""One decode step of a transformer layer, with paged attention and a mixture of experts.

`lengths` counts each sequence's tokens, including the new one, and `page_table` lists its pages.
"""

import pypto.language as pl
from blocks import (
    HEAD_SIZE,
    HIDDEN,
    INNER,
    PAGES,
    SLOTS,
    TOKENS,
    feed_forward,
    narrowed,
    paged_attention,
    project,
    rms_norm,
    widened,
)
from config import DTYPE, MODEL, PAGE

EXPERTS = MODEL.experts
CHOSEN = MODEL.experts_per_token


@pl.jit.inline
def append_to_cache(x, weight, cache, page_table, lengths):
    with pl.at(level=pl.Level.CORE_GROUP):
        rows = narrowed(pl.matmul(x, weight, out_dtype=pl.FP32))
        for token in pl.range(pl.dim(x, 0)):
            position = lengths[token] - 1
            slot = page_table[token, position // PAGE] * PAGE + position % PAGE
            cache[slot] = rows[token]


@pl.jit.inline
def route(x, router, choices, shares):
    """Write each token's best experts, and the softmax of their scores."""
    for token in pl.spmd(pl.dim(x, 0)):
        scores = pl.matmul(x[token : token + 1], router, out_dtype=pl.FP32)
        pairs = pl.sort32(scores, pl.arange(0, [1, EXPERTS], dtype=pl.UINT32))
        best = pl.set_validshape(pairs, 1, 2 * CHOSEN)
        top = pl.gather(best, mask_pattern=pl.tile.MaskPattern.P0101)
        weights = pl.row_expand_expdif(top, pl.row_max(top))
        shares[token] = pl.row_expand_div(weights, pl.row_sum(weights))
        choices[token] = pl.gather(
            best, mask_pattern=pl.tile.MaskPattern.P1010, output_dtype=pl.INT32
        )


@pl.jit
def decode_layer(
    x: pl.Tensor[[TOKENS, HIDDEN], DTYPE],
    norms: pl.Tensor[[2, HIDDEN], DTYPE],
    query: pl.Tensor[[HIDDEN, HIDDEN], DTYPE],
    key_value: pl.Tensor[[2, HIDDEN, HEAD_SIZE], DTYPE],
    router: pl.Tensor[[HIDDEN, EXPERTS], DTYPE],
    gate: pl.Tensor[[EXPERTS, HIDDEN, INNER], DTYPE],
    up: pl.Tensor[[EXPERTS, HIDDEN, INNER], DTYPE],
    down: pl.Tensor[[EXPERTS, INNER, HIDDEN], DTYPE],
    page_table: pl.Tensor[[TOKENS, PAGES], pl.INT32],
    lengths: pl.Tensor[[TOKENS], pl.INT32],
    cache: pl.InOut[pl.Tensor[[2, SLOTS, HEAD_SIZE], DTYPE]],
    out: pl.Out[pl.Tensor[[TOKENS, HIDDEN], pl.FP32]],
):
    tokens = pl.dim(x, 0)
    normed = pl.create_tensor([tokens, HIDDEN], DTYPE)
    q = pl.create_tensor([tokens, HIDDEN], DTYPE)
    attended = pl.create_tensor([tokens, HIDDEN], DTYPE)
    rms_norm(x, norms[0:1], normed)
    project(normed, query, q)
    for half in pl.unroll(2):
        append_to_cache(normed, key_value[half], cache[half], page_table, lengths)
    paged_attention(q, cache[0], cache[1], page_table, lengths, attended)

    residual = pl.create_tensor([tokens, HIDDEN], DTYPE)
    with pl.at(level=pl.Level.CORE_GROUP) as added:
        total = pl.add(widened(x), widened(attended))
        out[:, :] = total
        residual[:, :] = narrowed(total)
    rms_norm(residual, norms[1:2], normed)

    choices = pl.create_tensor([tokens, CHOSEN], pl.INT32)
    shares = pl.create_tensor([tokens, CHOSEN], pl.FP32)
    route(normed, router, choices, shares)
    for token in pl.parallel(tokens):
        for rank in pl.parallel(CHOSEN):
            expert = choices[token, rank]
            result = pl.create_tensor([1, HIDDEN], DTYPE)
            feed_forward(normed[token : token + 1], gate[expert], up[expert], down[expert], result)
            with pl.at(level=pl.Level.CORE_GROUP, deps=[added]):
                share = pl.mul(widened(result), shares[token, rank])
                pl.assemble(out, share, [token, 0], atomic=pl.AtomicType.Add)
