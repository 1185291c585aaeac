"""What torchao makes of a matrix in NVFP4 and in block FP8.

`python tests/oracles/torchao_codes.py tests/data/torchao.npz` records its answers for `SAMPLES`.
"""

import hashlib
import sys

import numpy as np

CALIBRATED_SCALE = 2.0**-9 * 1.25
"""A global scale that is too small for the sample's largest blocks, so that they saturate."""


def sample(rows, columns):
    """Return float32 values that do not depend on any library's random numbers.

    Their few significant bits give many rounding ties, and each run of 16 has its own magnitude.
    """
    size = rows * columns
    noise = np.frombuffer(hashlib.shake_128(b"sample").digest(size + size // 16), np.int8)
    exponents = np.repeat(noise[size:] % 24 - 20, 16)
    return np.ldexp(noise[:size].astype(np.float32), exponents).reshape(rows, columns)


SAMPLES = {
    "nvfp4": sample(32, 256),
    "calibrated": sample(8, 256),
    "1x128": sample(16, 256),
    "128x128": sample(256, 256),
}


def quantized(kind, matrix):
    """Return the bytes of the elements, the scales as float32 and, for NVFP4, the global scale."""
    import torch
    from torchao.prototype.mx_formats import nvfp4_tensor
    from torchao.quantization import Float8Tensor, PerBlock

    x = torch.from_numpy(matrix)
    if kind in ("1x128", "128x128"):
        result = Float8Tensor.from_hp(x, granularity=PerBlock(list(map(int, kind.split("x")))))
        return [result.qdata.view(torch.uint8).numpy(), result.scale.numpy()]
    if kind == "calibrated":
        global_scale = torch.tensor(CALIBRATED_SCALE)
    else:
        global_scale = nvfp4_tensor.per_tensor_amax_to_scale(x.abs().max())
    scales, packed = nvfp4_tensor.nvfp4_quantize(x, per_tensor_scale=global_scale)
    return [packed.numpy(), scales.float().numpy(), global_scale.numpy()]


def recording():
    return {
        f"{kind}.{number}": array
        for kind, matrix in SAMPLES.items()
        for number, array in enumerate(quantized(kind, matrix))
    }


if __name__ == "__main__":
    np.savez_compressed(sys.argv[1], **recording())
