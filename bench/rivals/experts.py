"""A quantised layer of experts in NumPy and ml_dtypes, which take all the weights as one tensor.

`python experts.py FORMAT INPUTS.npz OUT.npy ROWS...` saves the output, but derives no tolerance.
"""

import sys

import ml_dtypes
import numpy as np


def round_in_place(values, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    values[...] = np.clip(values, -largest, largest, out=values).astype(dtype)


def peaks(blocks, axis):
    return np.maximum(blocks.max(axis, keepdims=True), -blocks.min(axis, keepdims=True))


def nvfp4(matrices):
    """Return what a stack of float32 matrices becomes, in float64. The stack is overwritten."""
    blocks = matrices.reshape(len(matrices), -1, 16)
    block_peaks = peaks(blocks, 2)
    global_scales = block_peaks.max(1, keepdims=True) / np.float32(6 * 448)
    scales = np.maximum(block_peaks / 6 / global_scales, 2**-6)
    round_in_place(scales, ml_dtypes.float8_e4m3fn)
    blocks *= 1 / global_scales / scales
    round_in_place(blocks, ml_dtypes.float4_e2m1fn)
    return (blocks * (scales.astype(float) * global_scales)).reshape(matrices.shape)


def block_fp8(matrices, height):
    """Do as `nvfp4` does, for FP8 in blocks of `height` x 128."""
    blocks = matrices.reshape(-1, height, matrices.shape[-1] // 128, 128)
    scales = peaks(blocks, (1, 3)) / 448
    blocks /= scales
    round_in_place(blocks, ml_dtypes.float8_e4m3fn)
    return (blocks * scales.astype(float)).reshape(matrices.shape)


def main(kind, inputs, out, *groups):
    with np.load(inputs) as file:
        a = file["a"][None].astype(np.float32)
        b = file["b"].swapaxes(1, 2).astype(np.float32, order="C")
    a, b = (nvfp4(a), nvfp4(b)) if kind == "nvfp4" else (block_fp8(a, 1), block_fp8(b, 128))
    runs = np.split(a[0], np.cumsum(list(map(int, groups)))[:-1])
    product = np.concatenate([rows @ weights.T for rows, weights in zip(runs, b, strict=True)])
    np.save(out, product.astype(np.float32).astype(ml_dtypes.bfloat16))


if __name__ == "__main__":
    main(*sys.argv[1:])
