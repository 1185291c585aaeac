"""MX quantisation under the FLOOR rule, in NumPy: cache-sized chunks, and scales from the bits."""

import ml_dtypes
import numpy as np

BLOCKS = 2048


def quantize(x, dtype):
    largest = np.float32(ml_dtypes.finfo(dtype).max)
    emax = int(np.frexp(largest)[1]) - 1
    blocks = x.reshape(-1, 32)
    elements, scales = np.empty(blocks.shape, dtype), np.empty(len(blocks), np.uint8)
    for start in range(0, len(blocks), BLOCKS):
        part = blocks[start : start + BLOCKS]
        top = (part.view(np.int32) & 0x7FFFFFFF).max(axis=1)
        byte = np.maximum((top >> 23) - emax, 0)
        scaled = part * ((254 - byte) << 23).view(np.float32)[:, None]
        elements[start : start + BLOCKS] = np.clip(scaled, -largest, largest, out=scaled)
        scales[start : start + BLOCKS] = byte
    return elements.reshape(x.shape), scales.reshape(*x.shape[:-1], -1)
