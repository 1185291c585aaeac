"""Prices transfers between global memory and the chip.

The formula and its constants come from Huawei's CANN graph-autofusion, commit 8d0b4fb. A transfer
moves rows, each of which is contiguous in global memory. A gap is the space between two rows.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from tilewright.ir.ops import Shape, Type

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
    rows = math.prod(outer_extents[-_MAX_OUTER_AXES:])
    transfers = math.prod(outer_extents[:-_MAX_OUTER_AXES])

    element_bytes = window.element.bits // 8
    row_bytes = row.extent * element_bytes
    gap_bytes = (outer_axes[-1].stride - row.extent) * element_bytes if outer_axes else 0
    if is_load and gap_bytes:
        row_bytes_moved = max(row_bytes, costs["cache_line_bytes"])
    else:
        row_bytes_moved = row_bytes

    direction = "load" if is_load else "store"
    is_short_load = is_load and row.extent <= costs["short_load_elements"]
    rate_name = "short_load" if is_short_load else direction
    bytes_per_cycle = costs[f"{rate_name}_rate"] + costs[f"{rate_name}_shared_rate"] / cores
    gap_cycles = costs[f"{direction}_gap"] * rows * min(gap_bytes, costs["longest_gap_bytes"])
    data_cycles = rows * row_bytes_moved / bytes_per_cycle
    return transfers * (data_cycles + costs["transfer_head"] + gap_cycles)
