"""Prices the transfer of a window of a tensor between global memory and the chip."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tilewright.chips.programs import transfer_costs
from tilewright.ir.ops import Shape, Type
from tilewright.kernels.transfer import Runs, load_cycles, store_cycles

_MAX_OUTER_AXES = 3
"""One transfer steps through this many axes around its rows. Further axes repeat the transfer."""


class StridedAxis(NamedTuple):
    """An axis of a window in global memory. Both fields are in elements."""

    extent: int
    stride: int


def _merge_contiguous_axes(tensor_shape: Shape, window_shape: Shape) -> list[StridedAxis]:
    """Return the fewest axes that describe a window, outermost first. The last has stride 1."""
    axes = [StridedAxis(extent=1, stride=1)]
    stride = 1
    for size, extent in zip(reversed(tensor_shape), reversed(window_shape), strict=True):
        inner = axes[0]
        if inner.extent * inner.stride == stride:
            axes[0] = StridedAxis(inner.extent * extent, inner.stride)
        elif extent > 1:
            axes.insert(0, StridedAxis(extent, stride))
        stride *= size
    return axes


def transfer_cycles(
    costs: Mapping[str, float], tensor: Type, window: Type, cores: int, is_load: bool
) -> float:
    """Return the cycles to load or store a window of a tensor, while `cores` share the bandwidth.

    `costs` is the `program_costs` table of the chip's file.
    """
    *outer_axes, row = _merge_contiguous_axes(tensor.shape, window.shape)
    outer_extents = [axis.extent for axis in outer_axes]
    moved = Runs(
        runs=math.prod(outer_extents[-_MAX_OUTER_AXES:]),
        elements=row.extent,
        gap_elements=outer_axes[-1].stride - row.extent if outer_axes else 0,
        element_bytes=window.element.bits // 8,
    )
    transfers = math.prod(outer_extents[:-_MAX_OUTER_AXES])
    cycles = load_cycles if is_load else store_cycles
    return transfers * cycles(transfer_costs(costs), moved, cores)
