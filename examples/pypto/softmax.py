"""Softmax over each row of a matrix, computed BAND rows at a time."""

import pypto.language as pl

ROWS, WIDTH, BAND = 64, 256, 16


@pl.jit
def softmax(x: pl.Tensor[[ROWS, WIDTH], pl.FP32], y: pl.Out[pl.Tensor[[ROWS, WIDTH], pl.FP32]]):
    with pl.at(level=pl.Level.CORE_GROUP):
        for top in pl.range(0, ROWS, BAND):
            band = pl.load(x, [top, 0], [BAND, WIDTH])
            scratch = pl.create_tile([BAND, WIDTH], dtype=pl.FP32)
            peak = pl.row_max(band, scratch)
            shifted = pl.row_expand_sub(band, peak)
            weights = pl.exp(shifted)
            total = pl.row_sum(weights, scratch)
            pl.store(pl.row_expand_div(weights, total), [top, 0], y)
    return y
