"""MX quantisation under the FLOOR rule in NumPy, in cache-sized chunks."""

import ml_dtypes
import numpy as np

BLOCKS_PER_CHUNK = 2048


def quantize(x, dtype):
    """Return the elements in `dtype`, and the scale byte of each block of 32."""
    largest = np.float32(ml_dtypes.finfo(dtype).max)
    emax = int(np.frexp(largest)[1]) - 1
    blocks = x.reshape(-1, 32)
    elements = np.empty(blocks.shape, dtype)
    scales = np.empty(len(blocks), np.uint8)
    for start in range(0, len(blocks), BLOCKS_PER_CHUNK):
        part = blocks[start : start + BLOCKS_PER_CHUNK]
        # The scale comes from the exponent field of each block's largest float32.
        max_magnitude_bits = (part.view(np.int32) & 0x7FFFFFFF).max(axis=1)
        scale_byte = np.maximum((max_magnitude_bits >> 23) - emax, 0)
        scaled = part * ((254 - scale_byte) << 23).view(np.float32)[:, None]
        elements[start : start + BLOCKS_PER_CHUNK] = np.clip(scaled, -largest, largest, out=scaled)
        scales[start : start + BLOCKS_PER_CHUNK] = scale_byte
    return elements.reshape(x.shape), scales.reshape(*x.shape[:-1], -1)
