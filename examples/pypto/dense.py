"""A dense layer, relu(x @ w + bias), as two kernels that are joined by a temporary tensor."""

import pypto.language as pl

M, K, N = 64, 128, 64


@pl.jit.incore
def product(x: pl.Tensor, w: pl.Tensor, raw: pl.Out[pl.Tensor]):
    left = pl.move(pl.load(x, [0, 0], [M, K], target_memory=pl.Mem.Mat), pl.Mem.Left)
    right = pl.move(pl.load(w, [0, 0], [K, N], target_memory=pl.Mem.Mat), pl.Mem.Right)
    return pl.store(pl.matmul(left, right), [0, 0], raw)


@pl.jit.incore
def finish(raw: pl.Tensor, bias: pl.Tensor, y: pl.Out[pl.Tensor]):
    shifted = pl.col_expand_add(pl.load(raw, [0, 0], [M, N]), pl.load(bias, [0, 0], [1, N]))
    return pl.store(pl.relu(shifted), [0, 0], y)


@pl.jit
def dense(
    x: pl.Tensor[[M, K], pl.FP16],
    w: pl.Tensor[[K, N], pl.FP16],
    bias: pl.Tensor[[1, N], pl.FP32],
    y: pl.Out[pl.Tensor[[M, N], pl.FP32]],
):
    raw = product(x, w, pl.create_tensor([M, N], dtype=pl.FP32))
    return finish(raw, bias, y)
