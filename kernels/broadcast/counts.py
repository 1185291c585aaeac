"""The MicroAPIs that each leaf issues, as closed forms of the device's loops.

A *row* is the last axis. An unaligned leaf stores a row that is longer than a register in
`length // lanes + 1` pieces, because it issues the store for the tail even when the tail is empty.
"""

from collections.abc import Sequence

from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.broadcast import leaves
from tilewright.kernels.broadcast.instructions import LeafCost, counts, leaf_cost
from tilewright.kernels.broadcast.shape import BLOCKS_PER_VECTOR, HELPER_RANK, Axes, Register
from tilewright.kernels.jit import formula


@formula
def count_last(variant: int, axes: Axes, register: Register, prices: Sequence[int]) -> LeafCost:
    """Return the cost of a leaf that stretches the last axis and does not gather."""
    calls = axes.outer
    rows = axes.d0 * axes.d1 * axes.d2
    row_length = axes.d3

    if variant == leaves.GT_VL_UNALIGNED:
        stores = rows * (row_length // register.lanes + 1)
        per_call = counts(load_brc=rows, store_unaligned=stores, store_unaligned_post=1)
        return leaf_cost(per_call, calls, prices)

    if variant == leaves.GT_VL_ALIGNED:
        registers_per_row = cdiv(row_length, register.lanes)
        stores = rows * registers_per_row
        if axes.rank == 4:
            # This routine loads again for every store, and shares each mask along `d1`.
            loads = stores
            masks = axes.d0 * axes.d2 * registers_per_row
        else:
            loads = rows
            masks = stores
        per_call = counts(load_brc=loads, store_aligned=stores, update_mask=masks, create_mask=1)
        return leaf_cost(per_call, calls, prices)

    if variant == leaves.LE_VL_UNALIGNED:
        per_call = counts(load_brc=rows, store_unaligned=rows, store_unaligned_post=1)
        return leaf_cost(per_call, calls, prices)

    if variant == leaves.LE_VL_ALIGNED:
        per_call = counts(load_brc=rows, store_aligned=rows, update_mask=1)
        return leaf_cost(per_call, calls, prices)

    # In the remaining `e2b` variants a row is one block, so a register holds eight rows.
    stores = axes.d0 * axes.d1 * cdiv(axes.d2, BLOCKS_PER_VECTOR)
    masks = 1 if variant == leaves.E2B_LE_VL else stores
    per_call = counts(load_e2b=stores, store_aligned=stores, update_mask=masks)
    return leaf_cost(per_call, calls, prices)


@formula
def count_nlast_aligned(
    variant: int, axes: Axes, register: Register, prices: Sequence[int]
) -> LeafCost:
    """Return the cost of an aligned leaf that keeps the last axis and does not gather."""
    calls = axes.outer
    rows = axes.d0 * axes.d1 * axes.d2
    if variant == leaves.LE_VL_ALIGNED:
        per_call = counts(load_aligned=rows, store_aligned=rows, update_mask=1)
        return leaf_cost(per_call, calls, prices)

    registers_per_row = cdiv(axes.d3, register.lanes)
    stores = rows * registers_per_row
    if variant == leaves.GT_VL_ALIGNED_VL:
        # At rank 2 there is one source row, and each of its registers is loaded only once.
        loads = registers_per_row if axes.rank == 2 else stores
        per_call = counts(load_aligned=loads, store_aligned=stores, create_mask=1)
        return leaf_cost(per_call, calls, prices)

    # The remaining variant, GT_VL_ALIGNED_BLOCK, updates its mask inside the loop over one axis.
    mask_loop_extent = axes.d2 if axes.rank == 2 else axes.d1
    masks = mask_loop_extent * registers_per_row
    per_call = counts(load_aligned=stores, store_aligned=stores, update_mask=masks, create_mask=1)
    return leaf_cost(per_call, calls, prices)


@formula
def count_nlast_unaligned(
    variant: int, axes: Axes, register: Register, is_fixed: bool, prices: Sequence[int]
) -> LeafCost:
    """Return the cost of an unaligned leaf that keeps the last axis and does not gather."""
    calls = axes.outer
    rows = axes.d0 * axes.d1 * axes.d2
    row_fits_register = variant == leaves.LE_VL_UNALIGNED
    stores = rows if row_fits_register else rows * (axes.d3 // register.lanes + 1)
    masks = 1 if row_fits_register else 0

    if axes.rank == 2 and (row_fits_register or is_fixed):
        # The only source row starts on a block boundary, and its tail is loaded once for all rows.
        per_call = counts(
            load_aligned=stores - rows + 1,
            store_unaligned=stores,
            store_unaligned_post=1,
            update_mask=masks,
        )
        return leaf_cost(per_call, calls, prices)

    per_call = counts(
        load_unaligned_pre=rows,
        load_unaligned=stores,
        store_unaligned=stores,
        store_unaligned_post=1,
        update_mask=masks,
    )
    return leaf_cost(per_call, calls, prices)


@formula
def count_gather_rank_2(
    variant: int, axes: Axes, register: Register, prices: Sequence[int]
) -> LeafCost:
    """Return the cost of a gather of rank 2, which stores as many whole rows as fit a register."""
    stores = cdiv(axes.d2, register.lanes // axes.d3)
    if variant == leaves.GATHERB_ONE or variant == leaves.GATHERB_TWO:
        masks = 1 if variant == leaves.GATHERB_ONE else 2
        per_call = counts(
            create_mask=1, offset_load=1, gather_block=1, store_aligned=stores, update_mask=masks
        )
        return leaf_cost(per_call, 1, prices)

    index_registers = register.index_registers
    is_single_store = variant == leaves.GATHER_ONE
    # If the last axis is kept, a lane's index is its number modulo the row length. That takes a Mul
    # and a Sub after the Div, but one gathered register then serves every store.
    modulo_steps = index_registers if axes.kept3 else 0
    advances_indices = not (is_single_store or axes.kept3)
    gathers = stores if advances_indices else 1
    advance_setups = 1 if advances_indices else 0

    aligned_stores = 1 if is_single_store else 0
    unaligned_stores = 0 if is_single_store else stores
    unaligned_posts = 0 if is_single_store else 1
    per_call = counts(
        gen_create_mask=index_registers,
        gen_arange=index_registers,
        gen_duplicate=index_registers,
        gen_div=index_registers,
        gen_store=index_registers,
        gen_mul=modulo_steps,
        gen_sub=modulo_steps,
        idx_create_mask=1,
        idx_load=index_registers,
        idx_duplicate=advance_setups,
        idx_muls=gathers - 1,
        idx_add=index_registers * (gathers - 1),
        idx_adds=index_registers * advance_setups,
        idx_gather=index_registers * gathers,
        deinterleave=(index_registers - 1) * gathers,
        store_aligned=aligned_stores,
        update_mask=aligned_stores,
        store_unaligned=unaligned_stores,
        store_unaligned_post=unaligned_posts,
    )
    return leaf_cost(per_call, 1, prices)


@formula
def count_gather(axes: Axes, register: Register, prices: Sequence[int]) -> LeafCost:
    """Return the cost of a gather of rank 3 or more.

    The routine walks along the first axis whose slices are smaller than a register, and stores as
    many whole slices as fit at a time. The axes before that one form up to two loops around it.
    """
    rank = min(axes.rank, HELPER_RANK)
    index_registers = register.index_registers
    plane = axes.d2 * axes.d3
    if rank == 4 and axes.d1 * plane < register.lanes:
        outer_loop = 1
        inner_loop = 1
        slices = axes.d0
        slice_lanes = axes.d1 * plane
    elif plane < register.lanes:
        outer_loop = 1
        inner_loop = axes.d0
        slices = axes.d1
        slice_lanes = plane
    else:
        outer_loop = axes.d0
        inner_loop = axes.d1
        slices = axes.d2
        slice_lanes = axes.d3

    walks = outer_loop * inner_loop
    stores = walks * (slices // (register.lanes // slice_lanes) + 1)
    index_updates = stores + walks + (outer_loop if rank == 4 else 0)
    per_call = counts(
        gen_create_mask=1,
        gen_arange=index_registers,
        gen_duplicate=2 * rank,
        gen_div=index_registers * rank,
        gen_sub=index_registers * rank,
        gen_mul=index_registers * (rank + 1),
        gen_mul_add_dst=index_registers * (rank - 1),
        gen_store=index_registers,
        idx_create_mask=1,
        idx_load=index_registers,
        idx_duplicate=rank - 1,
        idx_muls=index_updates,
        idx_add=index_registers * index_updates,
        idx_gather=index_registers * stores,
        deinterleave=(index_registers - 1) * stores,
        store_unaligned=stores,
        store_unaligned_post=1,
    )
    return leaf_cost(per_call, axes.outer, prices)


@formula
def count_leaf(
    variant: int, axes: Axes, register: Register, is_fixed: bool, prices: Sequence[int]
) -> LeafCost:
    """Return the cost of the leaf that has this variant in the shape's family."""
    is_gather = leaves.GATHER <= variant <= leaves.GATHERB_TWO
    if is_gather:
        if axes.rank == 2:
            return count_gather_rank_2(variant, axes, register, prices)
        return count_gather(axes, register, prices)
    if not axes.kept3:
        return count_last(variant, axes, register, prices)
    if variant == leaves.LE_VL_UNALIGNED or variant == leaves.GT_VL_UNALIGNED:
        return count_nlast_unaligned(variant, axes, register, is_fixed, prices)
    return count_nlast_aligned(variant, axes, register, prices)
