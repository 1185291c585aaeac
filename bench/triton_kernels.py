"""Four everyday Triton kernels, each with a launch and its expected output.

Run as a script, this file launches one of them in Triton's own interpreter on request.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
import triton
import triton.language as tl


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * columns + lanes
    in_row = lanes < columns
    row = tl.load(x + offsets, mask=in_row, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + offsets, powers / tl.sum(powers, axis=0), mask=in_row)


@triton.jit
def layer_norm(x, gain, shift, out, columns, epsilon, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * columns + lanes
    in_row = lanes < columns
    row = tl.load(x + offsets, mask=in_row, other=0.0).to(tl.float32)
    centred = tl.where(in_row, row - tl.sum(row, axis=0) / columns, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, axis=0) / columns + epsilon)
    scaled = centred * scale * tl.load(gain + lanes, mask=in_row).to(tl.float32)
    result = scaled + tl.load(shift + lanes, mask=in_row).to(tl.float32)
    tl.store(out + offsets, result.to(tl.float16), mask=in_row)


@triton.jit
def matmul(a, b, bias, out, m, n, k, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    row_mask = rows[:, None] < m
    column_mask = columns[None, :] < n
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, STEP):
        depths = start + tl.arange(0, STEP)
        left = tl.load(a + rows[:, None] * k + depths[None, :], row_mask & (depths[None, :] < k), 0)
        right = tl.load(b + depths[:, None] * n + columns, column_mask & (depths[:, None] < k), 0)
        total = tl.dot(left, right, total)
    total += tl.load(bias + columns, columns < n, 0).to(tl.float32)[None, :]
    result = tl.maximum(total, 0.0).to(tl.float16)
    tl.store(out + rows[:, None] * n + columns[None, :], result, row_mask & column_mask)


@triton.jit
def attention(q, k, v, out, length, scale, TILE: tl.constexpr, WIDTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    lanes = tl.arange(0, WIDTH)
    head = tl.program_id(1) * length * WIDTH
    query_offsets = head + rows[:, None] * WIDTH + lanes[None, :]
    row_mask = rows[:, None] < length
    queries = tl.load(q + query_offsets, row_mask, 0)
    row_max = tl.full((TILE,), -float("inf"), tl.float32)
    denominator = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        keys = start + tl.arange(0, TILE)
        key_offsets = head + keys[:, None] * WIDTH + lanes[None, :]
        key_mask = keys[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + key_offsets, key_mask, 0))) * scale
        scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
        new_max = tl.maximum(row_max, tl.max(scores, axis=1))
        powers = tl.exp(scores - new_max[:, None])
        rescale = tl.exp(row_max - new_max)
        denominator = denominator * rescale + tl.sum(powers, axis=1)
        row_max = new_max
        total = tl.dot(
            powers.to(tl.float16), tl.load(v + key_offsets, key_mask, 0), total * rescale[:, None]
        )
    tl.store(out + query_offsets, (total / denominator[:, None]).to(tl.float16), row_mask)


class Launch(NamedTuple):
    kernel: Any
    grid: tuple
    args: list
    out: np.ndarray
    expected: np.ndarray
    """The output as NumPy computes it in float64."""


def _normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def _numpy_softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def softmax_launch(rows=4096, columns=1024):
    x, out = _normal("float32", *[(rows, columns)] * 2)
    args = [x, out, columns, triton.next_power_of_2(columns)]
    return Launch(softmax, (rows,), args, out, _numpy_softmax(x.astype(float)))


def layer_norm_launch(rows=4096, columns=1024):
    x, out, gain, shift = _normal("float16", (rows, columns), (rows, columns), columns, columns)
    centred = x - x.mean(axis=1, keepdims=True, dtype=float)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * gain + shift
    args = [x, gain, shift, out, columns, 1e-5, triton.next_power_of_2(columns)]
    return Launch(layer_norm, (rows,), args, out, expected)


def matmul_launch(m=1024, n=1024, k=1024):
    a, b, bias, out = _normal("float16", (m, k), (k, n), n, (m, n))
    grid = (-(-m // 64), -(-n // 64))
    expected = a.astype(float) @ b.astype(float) + bias
    return Launch(matmul, grid, [a, b, bias, out, m, n, k, 64, 32], out, np.maximum(expected, 0))


def attention_launch(heads=8, length=1024):
    q, k, v, out = _normal("float16", *[(heads, length, 64)] * 4)
    scores = np.where(np.tri(length), q.astype(float) @ k.astype(float).mT / 8, -np.inf)
    args = [q, k, v, out, length, 1 / 8, 64, 64]
    grid = (-(-length // 64), heads)
    return Launch(attention, grid, args, out, _numpy_softmax(scores) @ v.astype(float))


LAUNCHES = {
    "softmax": softmax_launch,
    "layer norm": layer_norm_launch,
    "matmul": matmul_launch,
    "causal attention": attention_launch,
}


class Tensor:
    """The few attributes of a torch tensor that the interpreter uses."""

    def __init__(self, array):
        self.array = array
        self.dtype = array.dtype.name

    def data_ptr(self):
        return self.array.ctypes.data


def interpret(launch):
    """Launch once for each line of input. TRITON_INTERPRET=1 must be set before the import."""
    from triton.runtime.interpreter import GridExecutor

    GridExecutor._init_args_hst = lambda self, args, keywords: (args, keywords)
    GridExecutor._restore_args_dev = lambda *_: None  # The arrays are on the host already.
    args = [Tensor(x) if isinstance(x, np.ndarray) else x for x in launch.args]
    print("ready", flush=True)
    for _ in sys.stdin:
        launch.kernel[launch.grid](*args)
        print("done", flush=True)
    np.testing.assert_allclose(launch.out, launch.expected, rtol=2e-3, atol=2e-3)


if __name__ == "__main__":
    interpret(LAUNCHES[sys.argv[1]](*map(int, sys.argv[2:])))
