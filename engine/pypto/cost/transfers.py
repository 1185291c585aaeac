"""Transfers between global memory and the chip (Huawei CANN graph-autofusion 8d0b4fb)."""

import math
from collections.abc import Mapping

from tilewright.ir.ops import Shape

_AXES = 4
"""Of one transfer. Further axes repeat it."""


def merged(whole: Shape, window: Shape) -> list[tuple[int, int]]:
    """A window's extents and strides, with contiguous axes merged. The last stride is 1."""
    axes, stride = [(1, 1)], 1
    for size, extent in zip(reversed(whole), reversed(window), strict=True):
        inner, step = axes[0]
        if inner * step == stride:
            axes[0] = inner * extent, step
        elif extent > 1:
            axes.insert(0, (extent, stride))
        stride *= size
    return axes


def transfer(
    costs: Mapping[str, float], is_load: bool, whole: Shape, window: Shape, size: int, cores: int
) -> float:
    """Cycles, for elements of `size` bytes."""
    *outer, (length, _) = merged(whole, window)
    extents = [extent for extent, _ in outer]
    rows, repeats = math.prod(extents[1 - _AXES :]), math.prod(extents[: 1 - _AXES])
    gap, run = (outer[-1][1] - length) * size if outer else 0, length * size
    direction = "load" if is_load else "store"
    kind = "short_load" if is_load and length <= costs["short_load_elements"] else direction
    counted = max(run, costs["cache_line_bytes"]) if is_load and gap else run
    rate = costs[f"{kind}_rate"] + costs[f"{kind}_shared_rate"] / cores
    between = costs[f"{direction}_gap"] * rows * min(gap, costs["longest_gap_bytes"])
    return repeats * (rows * counted / rate + costs["transfer_head"] + between)
