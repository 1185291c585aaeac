"""The building blocks of the decode layer. Each takes any number of tokens."""

import pypto.language as pl
from config import COLUMNS, DEPTH, DTYPE, MODEL, NORM_ROWS, PAGE, ROWS

HIDDEN = MODEL.hidden_size
HEADS = MODEL.heads
HEAD_SIZE = MODEL.head_size
INNER = MODEL.expert_size
TOKENS = pl.dynamic("TOKENS")
SLOTS = pl.dynamic("SLOTS")
PAGES = pl.dynamic("PAGES")


@pl.jit.inline
def widened(x):
    if DTYPE == pl.FP32:
        return x
    return pl.cast(x, pl.FP32)


@pl.jit.inline
def narrowed(x):
    if DTYPE == pl.FP32:
        return x
    return pl.cast(x, DTYPE, mode="rint")


@pl.jit.inline
def rms_norm(
    x: pl.Tensor[[TOKENS, HIDDEN], DTYPE],
    weight: pl.Tensor[[1, HIDDEN], DTYPE],
    out: pl.Out[pl.Tensor[[TOKENS, HIDDEN], DTYPE]],
):
    tokens = pl.dim(x, 0)
    for block in pl.spmd((tokens + NORM_ROWS - 1) // NORM_ROWS):
        first = block * NORM_ROWS
        rows = widened(pl.slice(x, [NORM_ROWS, HIDDEN], [first, 0], clamp=True))
        mean = pl.mul(pl.row_sum(pl.mul(rows, rows)), 1.0 / HIDDEN)
        scaled = pl.row_expand_div(rows, pl.sqrt(pl.add(mean, MODEL.epsilon)))
        pl.assemble(out, narrowed(pl.col_expand_mul(scaled, widened(weight))), [first, 0])


@pl.jit.inline
def product_tile(x, weight, row, column):
    """Return one FP32 tile of `x @ weight`, of which only the rows that exist are valid."""
    total = pl.set_validshape(
        pl.create_tensor([ROWS, COLUMNS], pl.FP32), pl.min(ROWS, pl.dim(x, 0) - row), COLUMNS
    )
    for k in pl.pipeline(0, pl.dim(x, 1), DEPTH, stage=2):
        left = pl.slice(x, [ROWS, DEPTH], [row, k], clamp=True)
        right = weight[k : k + DEPTH, column : column + COLUMNS]
        total = pl.matmul_acc(total, left, right, init_cond=k == 0)
    return total


@pl.jit.inline
def project(x, weight, out):
    column_tiles = pl.dim(out, 1) // COLUMNS
    for block in pl.spmd((pl.dim(x, 0) + ROWS - 1) // ROWS * column_tiles):
        row = block // column_tiles * ROWS
        column = block % column_tiles * COLUMNS
        pl.assemble(out, narrowed(product_tile(x, weight, row, column)), [row, column])


@pl.jit.inline
def feed_forward(
    x: pl.Tensor[[TOKENS, HIDDEN], DTYPE],
    gate: pl.Tensor[[HIDDEN, INNER], DTYPE],
    up: pl.Tensor[[HIDDEN, INNER], DTYPE],
    down: pl.Tensor[[INNER, HIDDEN], DTYPE],
    out: pl.Out[pl.Tensor[[TOKENS, HIDDEN], DTYPE]],
):
    """Compute `(silu(x @ gate) * (x @ up)) @ down`."""
    inner = pl.create_tensor([pl.dim(x, 0), INNER], DTYPE)
    column_tiles = INNER // COLUMNS
    for block in pl.spmd((pl.dim(x, 0) + ROWS - 1) // ROWS * column_tiles):
        row = block // column_tiles * ROWS
        column = block % column_tiles * COLUMNS
        gated = product_tile(x, gate, row, column)
        silu = pl.div(gated, pl.add(pl.exp(pl.neg(gated)), 1.0))
        pl.assemble(inner, narrowed(pl.mul(silu, product_tile(x, up, row, column))), [row, column])
    project(inner, down, out)


@pl.jit.inline
def paged_attention(
    q: pl.Tensor[[TOKENS, HIDDEN], DTYPE],
    keys: pl.Tensor[[SLOTS, HEAD_SIZE], DTYPE],
    values: pl.Tensor[[SLOTS, HEAD_SIZE], DTYPE],
    page_table: pl.Tensor[[TOKENS, PAGES], pl.INT32],
    lengths: pl.Tensor[[TOKENS], pl.INT32],
    out: pl.Out[pl.Tensor[[TOKENS, HIDDEN], DTYPE]],
):
    """Attend with one query for each sequence. All of its heads share one key and one value."""
    for token in pl.spmd(pl.dim(q, 0)):
        queries = pl.reshape(q[token], [HEADS, HEAD_SIZE])
        peak = pl.full([HEADS, 1], pl.FP32, -1e30)
        total = pl.full([HEADS, 1], pl.FP32, 0.0)
        mixed = pl.full([HEADS, HEAD_SIZE], pl.FP32, 0.0)
        length = lengths[token]
        for page in pl.range((length + PAGE - 1) // PAGE):
            start = [page_table[token, page] * PAGE, 0]
            valid = [pl.min(PAGE, length - page * PAGE), HEAD_SIZE]
            page_keys = pl.slice(keys, [PAGE, HEAD_SIZE], start, valid_shape=valid)
            scores = pl.matmul(queries, page_keys, out_dtype=pl.FP32, b_trans=True)
            scores = pl.mul(scores, HEAD_SIZE**-0.5)
            new_peak = pl.maximum(peak, pl.row_max(scores))
            weights = pl.row_expand_expdif(scores, new_peak)
            decay = pl.exp(pl.sub(peak, new_peak))
            total = pl.add(pl.mul(total, decay), pl.row_sum(weights))
            page_values = pl.slice(values, [PAGE, HEAD_SIZE], start, valid_shape=valid)
            mixed = pl.matmul_acc(pl.row_expand_mul(mixed, decay), narrowed(weights), page_values)
            peak = new_peak
        heads = pl.reshape(out[token], [HEADS, HEAD_SIZE])
        heads[:, :] = narrowed(pl.row_expand_div(mixed, total))
