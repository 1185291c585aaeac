"""The ways in which blocks of narrow elements share scales: MX, NVFP4 and block FP8.

A value is its *element*, times the *scale* of its block, times the *global scale* of its matrix if
there is one. The blocks run along the last axis, and one at an edge may be short. `mx.py`,
`nvfp4.py` and `block_fp8.py` hold the rules that choose the scales.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.numerics.mx import MX_BLOCK_SIZE
from tilewright.numerics.formats import E4M3, E8M0, FLOAT32, Format
from tilewright.numerics.padding import pad_to_multiples


class BlockScaling(NamedTuple):
    """The shape of the blocks that share a scale, and the format of that scale."""

    name: str
    rows: int
    """The extent of a block along the second last axis."""
    length: int
    """The extent of a block along the last axis."""
    scale_format: Format
    has_global_scale: bool = False

    @property
    def block_text(self) -> str:
        return f"{self.rows}x{self.length}"

    def scales_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Return the shape of the scales for elements of this shape."""
        outer = list(shape[:-1])
        if self.rows > 1:
            outer[-1] = cdiv(outer[-1], self.rows)
        return (*outer, cdiv(shape[-1], self.length))

    def check_axes(self, array: Array, name: str) -> None:
        """Raise InputError if an array has too few axes to hold blocks."""
        if array.ndim == 0:
            raise InputError(
                f"{name} is a scalar, but it needs at least one axis to hold {self.name} blocks"
            )
        if array.ndim == 1 and self.rows > 1:
            raise InputError(f"{name} has one axis, but blocks of {self.block_text} need two")

    def check_scales_shape(self, elements: Array, scales: Array) -> None:
        """Raise InputError unless there is exactly one scale for each block."""
        self.check_axes(elements, "elements")
        expected_shape = self.scales_shape(elements.shape)
        if scales.shape != expected_shape:
            block = self.block_text if self.rows > 1 else self.length
            raise InputError(
                f"elements of shape {elements.shape} need scales of shape {expected_shape}, one "
                f"for each block of {block}, but scales has the shape {scales.shape}"
            )

    def for_each_row(self, scales: Array, shape: Sequence[int]) -> Array:
        """Return the scales of elements of this shape, repeated for each row of a block."""
        if self.rows == 1:
            return scales
        return scales.take(np.arange(shape[-2]) // self.rows, axis=-2)

    def dequantized(self, elements: Array, row_scales: Array) -> Array:
        """Return each element times its scale, in float64. Each row has its own scales."""
        padded = pad_to_multiples(elements, self.length)
        factors = row_scales[..., None].astype(np.float64)
        blocks = padded.reshape(*row_scales.shape, self.length) * factors
        return blocks.reshape(padded.shape)[..., : elements.shape[-1]]


MX = BlockScaling("MX", rows=1, length=MX_BLOCK_SIZE, scale_format=E8M0)
NVFP4 = BlockScaling("NVFP4", rows=1, length=16, scale_format=E4M3, has_global_scale=True)
FP8_ROWS = BlockScaling("block FP8", rows=1, length=128, scale_format=FLOAT32)
FP8_TILES = FP8_ROWS._replace(rows=128)
