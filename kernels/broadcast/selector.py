"""Which leaf a normalised shape takes. Conditions stand in the device code's order."""

from tilewright.kernels.broadcast import leaves
from tilewright.kernels.broadcast.shape import BLOCKS_PER_VECTOR, HELPER_RANK, Axes, Register
from tilewright.kernels.jit import formula


@formula
def select_last(axes: Axes, register: Register) -> int:
    """The leaf's ending when the last axis is stretched."""
    rank, last, before = axes.rank, axes.d3, axes.d2
    plane = before * last
    if rank > HELPER_RANK:
        return leaves.LE_VL_UNALIGNED if last <= register.lanes else leaves.GT_VL_UNALIGNED

    if not register.is_b8 and last == register.block:
        if rank == 2:
            return leaves.E2B
        if rank == 3 and plane > register.half and before % BLOCKS_PER_VECTOR == 0 and axes.kept2:
            return leaves.E2B_GT_VL if plane > register.lanes else leaves.E2B_LE_VL
        if rank == 4 and axes.kept2 and before % BLOCKS_PER_VECTOR == 0:
            return leaves.E2B
    if (rank < 4 or not register.is_b8) and last < register.half:
        if rank == 2:
            return leaves.GATHER_ONE if plane < register.lanes else leaves.GATHER_TWO
        return leaves.GATHER
    aligned = last % register.block == 0
    if last <= register.lanes:
        return leaves.LE_VL_ALIGNED if rank > 2 and aligned else leaves.LE_VL_UNALIGNED
    return leaves.GT_VL_ALIGNED if aligned else leaves.GT_VL_UNALIGNED


@formula
def select_nlast(axes: Axes, register: Register) -> int:
    """The leaf's ending when the last axis is kept."""
    rank, last, before = axes.rank, axes.d3, axes.d2
    aligned = last % register.block == 0
    if (rank < 4 or not register.is_b8) and last < register.half:
        if rank > 2:
            return leaves.GATHER
        if aligned:
            return leaves.GATHERB_ONE if before * last < register.lanes else leaves.GATHERB_TWO
        return leaves.GATHER_ONE if before * last < register.lanes else leaves.GATHER_TWO
    if last <= register.lanes:
        return leaves.LE_VL_ALIGNED if rank > 3 and aligned else leaves.LE_VL_UNALIGNED
    if not aligned:
        return leaves.GT_VL_UNALIGNED
    whole = rank <= HELPER_RANK and last % register.lanes == 0
    if whole and (rank > 2 or before > BLOCKS_PER_VECTOR):
        return leaves.GT_VL_ALIGNED_VL
    return leaves.GT_VL_ALIGNED_BLOCK


@formula
def branch_of(last_kept: bool, rank: int, ending: int, fixed: bool) -> int:
    family = (4 if last_kept else 0) + min(rank, HELPER_RANK + 1) - 2
    return int(leaves.BRANCH_OF[int(fixed), family, ending])
