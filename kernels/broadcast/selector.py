"""The choice of a leaf for a normalised shape. The conditions are in the device code's order.

In this module a *row* is the last axis, and a *plane* is the last two axes.
"""

from tilewright.kernels.broadcast import leaves
from tilewright.kernels.broadcast.shape import BLOCKS_PER_VECTOR, HELPER_RANK, Axes, Register
from tilewright.kernels.jit import formula


@formula
def select_last(axes: Axes, register: Register) -> int:
    """Return the leaf's variant for a shape whose last axis is stretched."""
    rank = axes.rank
    row_length = axes.d3
    rows = axes.d2
    plane = rows * row_length
    if rank > HELPER_RANK:
        return leaves.LE_VL_UNALIGNED if row_length <= register.lanes else leaves.GT_VL_UNALIGNED

    if not register.is_b8 and row_length == register.block:
        if rank == 2:
            return leaves.E2B
        if rank == 3 and plane > register.half and rows % BLOCKS_PER_VECTOR == 0 and axes.kept2:
            return leaves.E2B_GT_VL if plane > register.lanes else leaves.E2B_LE_VL
        if rank == 4 and axes.kept2 and rows % BLOCKS_PER_VECTOR == 0:
            return leaves.E2B

    if (rank < 4 or not register.is_b8) and row_length < register.half:
        if rank == 2:
            return leaves.GATHER_ONE if plane < register.lanes else leaves.GATHER_TWO
        return leaves.GATHER

    is_aligned = row_length % register.block == 0
    if row_length <= register.lanes:
        return leaves.LE_VL_ALIGNED if rank > 2 and is_aligned else leaves.LE_VL_UNALIGNED
    return leaves.GT_VL_ALIGNED if is_aligned else leaves.GT_VL_UNALIGNED


@formula
def select_nlast(axes: Axes, register: Register) -> int:
    """Return the leaf's variant for a shape whose last axis is kept."""
    rank = axes.rank
    row_length = axes.d3
    rows = axes.d2
    is_aligned = row_length % register.block == 0

    if (rank < 4 or not register.is_b8) and row_length < register.half:
        if rank > 2:
            return leaves.GATHER
        plane = rows * row_length
        if is_aligned:
            return leaves.GATHERB_ONE if plane < register.lanes else leaves.GATHERB_TWO
        return leaves.GATHER_ONE if plane < register.lanes else leaves.GATHER_TWO

    if row_length <= register.lanes:
        return leaves.LE_VL_ALIGNED if rank > 3 and is_aligned else leaves.LE_VL_UNALIGNED
    if not is_aligned:
        return leaves.GT_VL_UNALIGNED
    has_whole_registers = rank <= HELPER_RANK and row_length % register.lanes == 0
    if has_whole_registers and (rank > 2 or rows > BLOCKS_PER_VECTOR):
        return leaves.GT_VL_ALIGNED_VL
    return leaves.GT_VL_ALIGNED_BLOCK


@formula
def branch_index(axes: Axes, variant: int, is_fixed: bool) -> int:
    """Return the index in `leaves.BRANCHES` of the leaf with this variant in the shape's family."""
    rank_2_family = leaves.NLAST2 if axes.kept3 else leaves.LAST2
    family = rank_2_family + min(axes.rank, HELPER_RANK + 1) - 2
    return int(leaves.BRANCH_TABLE[int(is_fixed), family, variant])
