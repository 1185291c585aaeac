"""Slow, obvious versions of NVFP4 and block FP8, which take one block of a matrix at a time."""

import ml_dtypes
import numpy as np

F32 = np.float32


def _blocks(shape, height, width):
    """Yield the position of each block among the scales, and its slices of the matrix."""
    for i, top in enumerate(range(0, shape[0], height)):
        for j, left in enumerate(range(0, shape[1], width)):
            yield (i, j), np.s_[top : top + height, left : left + width]


def _saturated(values, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(values, -largest, largest).astype(dtype).astype(F32)


def _scales_for(matrix, height, width):
    return np.full((-(-matrix.shape[0] // height), -(-matrix.shape[1] // width)), np.nan, F32)


def nvfp4(matrix, global_scale=None):
    """Return the elements, the scales and the global scale of a float32 matrix, as float32."""
    finite = [each for each in _blocks(matrix.shape, 1, 16) if np.isfinite(matrix[each[1]]).all()]
    if global_scale is None:
        peak = max((np.abs(matrix[block]).max() for _, block in finite), default=0)
        global_scale = max(peak / F32(6 * 448), 2.0**-120) if peak else 1
    global_scale = F32(global_scale)

    elements = np.zeros(matrix.shape, F32)
    scales = _scales_for(matrix, 1, 16)
    for position, block in finite:
        ideal = np.abs(matrix[block]).max() / F32(6) / global_scale
        scales[position] = _saturated(max(ideal, F32(2**-6)), "float8_e4m3fn")
        reciprocal = F32(1) / global_scale / scales[position]
        elements[block] = _saturated(matrix[block] * reciprocal, "float4_e2m1fn")
    return elements, scales, global_scale


def block_fp8(matrix, height, dtype="float8_e4m3fn"):
    """Return the elements and the scales of a float32 matrix, as float32."""
    elements = np.zeros(matrix.shape, F32)
    scales = _scales_for(matrix, height, 128)
    for position, block in _blocks(matrix.shape, height, 128):
        peak = np.abs(matrix[block]).max()
        if np.isfinite(peak):
            largest = F32(ml_dtypes.finfo(dtype).max)
            scales[position] = max(peak / largest, 2.0**-126) if peak else 1
            elements[block] = _saturated(matrix[block] / scales[position], dtype)
    return elements, scales


def dequantized(elements, scales, height, width, global_scale=1):
    """Return the float64 values of a matrix whose blocks have this height and width."""
    values = elements.astype(float)
    for position, block in _blocks(values.shape, height, width):
        values[block] *= float(scales[position]) * float(global_scale)
    return values
