"""Predicts whether Triton compiles a config of a GPU model's kernel, and Hopper launches it.

The tests compare these rules with Triton's own compiler for sm_90. They are wider than the models'
statuses, which also rule out tilings that are legal but slow, or too small for the formula.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from tilewright.kernels.gpu.hardware import MMA_DEPTH_BYTES, uses_wgmma
from tilewright.kernels.gpu.kernel import shared_buffers

_MAX_WARPS = 32
"""CUDA launches at most 1,024 threads in a block."""
_TILE_FIELDS = ("tile_m", "tile_n", "tile_q", "tile_k")


def is_legal(row: Mapping[str, Any], is_b_k_major: bool) -> bool:
    """Judge a row that holds the inputs, the hardware parameters and the outputs of a GPU model."""
    sizes = [row["warps"], *(row[name] for name in _TILE_FIELDS if name in row)]
    if any(size < 1 or size.bit_count() != 1 for size in sizes) or row["warps"] > _MAX_WARPS:
        return False
    if not row["element_bytes"]:  # Nothing more is known about a dtype that the model lacks.
        return True
    if row["tile_k"] < _least_depth(row["element_bytes"]):
        return False
    shared_bytes = (
        _matmul_shared_bytes(row, is_b_k_major) if "tile_m" in row else row["shared_used"]
    )
    return bool((shared_bytes or 0) <= row["shared_bytes_per_program"])


@cache
def _least_depth(element_bytes: int) -> int:
    """Return the least K of a product. It differs between releases, so ask Triton if it is here."""
    try:
        from triton.backends.nvidia.compiler import min_dot_size
        from triton.language import dtype
    except ImportError:
        return MMA_DEPTH_BYTES // element_bytes
    operand = dtype(f"int{8 * element_bytes}")
    *_, depth = min_dot_size(None)(operand, operand)
    return int(depth)


def _matmul_shared_bytes(row: Mapping[str, Any], is_b_k_major: bool) -> int:
    a_bytes, b_bytes = (
        row[name] * row["tile_k"] * row["element_bytes"] for name in ("tile_m", "tile_n")
    )
    is_wgmma = uses_wgmma(row["tile_m"], row["warps"])
    buffers = shared_buffers(max(row["stages"], 1), is_wgmma)
    # wgmma takes 8-bit operands only along K. Any other B goes through registers, into one buffer.
    is_b_transposed = is_wgmma and row["element_bytes"] == 1 and not is_b_k_major
    return int(buffers * a_bytes + (1 if is_b_transposed else buffers) * b_bytes)
