"""The MicroAPIs that one call of each leaf issues, in closed form.

An unaligned row is stored in `last // lanes + 1` pieces: the last one is issued even when empty.
"""

from collections.abc import Sequence

from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.broadcast import leaves
from tilewright.kernels.broadcast.instructions import Priced, counts, priced
from tilewright.kernels.broadcast.shape import BLOCKS_PER_VECTOR, Axes, Register
from tilewright.kernels.jit import formula


@formula
def count_last(ending: int, axes: Axes, register: Register, prices: Sequence[int]) -> Priced:
    """The leaves without indices that stretch the last axis."""
    calls, rows, last = axes.outer, axes.d0 * axes.d1 * axes.d2, axes.d3
    if ending == leaves.GT_VL_UNALIGNED:
        pieces = rows * (last // register.lanes + 1)
        call = counts(load_brc=rows, store_unaligned=pieces, store_unaligned_post=1)
        return priced(call, calls, prices)
    if ending == leaves.GT_VL_ALIGNED:
        per_row = cdiv(last, register.lanes)
        stores = rows * per_row
        loads = stores if axes.rank == 4 else rows
        masks = axes.d0 * axes.d2 * per_row if axes.rank == 4 else stores
        call = counts(load_brc=loads, store_aligned=stores, update_mask=masks, create_mask=1)
        return priced(call, calls, prices)
    if ending == leaves.LE_VL_UNALIGNED:
        call = counts(load_brc=rows, store_unaligned=rows, store_unaligned_post=1)
        return priced(call, calls, prices)
    if ending == leaves.LE_VL_ALIGNED:
        return priced(counts(load_brc=rows, store_aligned=rows, update_mask=1), calls, prices)
    groups = axes.d0 * axes.d1 * cdiv(axes.d2, BLOCKS_PER_VECTOR)
    masks = 1 if ending == leaves.E2B_LE_VL else groups
    return priced(counts(load_e2b=groups, store_aligned=groups, update_mask=masks), calls, prices)


@formula
def count_nlast_aligned(
    ending: int, axes: Axes, register: Register, prices: Sequence[int]
) -> Priced:
    """The aligned leaves without indices that keep the last axis."""
    calls, rows = axes.outer, axes.d0 * axes.d1 * axes.d2
    if ending == leaves.LE_VL_ALIGNED:
        return priced(counts(load_aligned=rows, store_aligned=rows, update_mask=1), calls, prices)
    per_row = cdiv(axes.d3, register.lanes)
    stores = rows * per_row
    if ending == leaves.GT_VL_ALIGNED_VL:
        loads = per_row if axes.rank == 2 else stores
        call = counts(load_aligned=loads, store_aligned=stores, create_mask=1)
        return priced(call, calls, prices)
    masks = (axes.d2 if axes.rank == 2 else axes.d1) * per_row
    call = counts(load_aligned=stores, store_aligned=stores, update_mask=masks, create_mask=1)
    return priced(call, calls, prices)


@formula
def count_nlast_unaligned(
    ending: int, axes: Axes, register: Register, fixed: bool, prices: Sequence[int]
) -> Priced:
    """The unaligned leaves without indices that keep the last axis."""
    calls, rows = axes.outer, axes.d0 * axes.d1 * axes.d2
    short = ending == leaves.LE_VL_UNALIGNED
    pieces = rows if short else rows * (axes.d3 // register.lanes + 1)
    masks = 1 if short else 0
    if axes.rank == 2 and (short or fixed):  # the one source row starts on a block boundary
        call = counts(
            load_aligned=pieces - rows + 1,
            store_unaligned=pieces,
            store_unaligned_post=1,
            update_mask=masks,
        )
        return priced(call, calls, prices)
    call = counts(
        load_unaligned_pre=rows,
        load_unaligned=pieces,
        store_unaligned=pieces,
        store_unaligned_post=1,
        update_mask=masks,
    )
    return priced(call, calls, prices)


@formula
def count_gather2(ending: int, axes: Axes, register: Register, prices: Sequence[int]) -> Priced:
    """The gathers of rank 2. With the last axis kept, one gathered register serves every store."""
    stores = cdiv(axes.d2, register.lanes // axes.d3)
    if ending == leaves.GATHERB_ONE or ending == leaves.GATHERB_TWO:
        masks = 1 if ending == leaves.GATHERB_ONE else 2
        call = counts(
            create_mask=1, offset_load=1, gather_block=1, store_aligned=stores, update_mask=masks
        )
        return priced(call, 1, prices)

    z = register.index_registers
    one = 1 if ending == leaves.GATHER_ONE else 0
    kept = 1 if axes.kept3 else 0
    stepping = (1 - one) * (1 - kept)
    gathers = stores if stepping else 1
    call = counts(
        gen_create_mask=z,
        gen_arange=z,
        gen_duplicate=z,
        gen_div=z,
        gen_store=z,
        gen_mul=z * kept,
        gen_sub=z * kept,
        idx_create_mask=1,
        idx_load=z,
        idx_duplicate=stepping,
        idx_muls=gathers - 1,
        idx_add=z * (gathers - 1),
        idx_adds=z * stepping,
        idx_gather=z * gathers,
        deinterleave=(z - 1) * gathers,
        store_aligned=one,
        update_mask=one,
        store_unaligned=(1 - one) * stores,
        store_unaligned_post=1 - one,
    )
    return priced(call, 1, prices)


@formula
def count_gather(axes: Axes, register: Register, prices: Sequence[int]) -> Priced:
    """The gathers of ranks 3 and 4, which walk the first axis whose slices fit a register."""
    n, z, lanes = min(axes.rank, 4), register.index_registers, register.lanes
    plane = axes.d2 * axes.d3
    if n == 4 and axes.d1 * plane < lanes:
        a, b, extent, slice_size = 1, 1, axes.d0, axes.d1 * plane
    elif plane < lanes:
        a, b, extent, slice_size = 1, axes.d0, axes.d1, plane
    else:
        a, b, extent, slice_size = axes.d0, axes.d1, axes.d2, axes.d3
    stores = a * b * (extent // (lanes // slice_size) + 1)
    updates = stores + a * b + (a if n == 4 else 0)
    call = counts(
        gen_create_mask=1,
        gen_arange=z,
        gen_duplicate=2 * n,
        gen_div=z * n,
        gen_sub=z * n,
        gen_mul=z * (n + 1),
        gen_mul_add_dst=z * (n - 1),
        gen_store=z,
        idx_create_mask=1,
        idx_load=z,
        idx_duplicate=n - 1,
        idx_muls=updates,
        idx_add=z * updates,
        idx_gather=z * stores,
        deinterleave=(z - 1) * stores,
        store_unaligned=stores,
        store_unaligned_post=1,
    )
    return priced(call, axes.outer, prices)


@formula
def count_leaf(
    ending: int, axes: Axes, register: Register, fixed: bool, prices: Sequence[int]
) -> Priced:
    if leaves.GATHER <= ending <= leaves.GATHERB_TWO:
        if axes.rank == 2:
            return count_gather2(ending, axes, register, prices)
        return count_gather(axes, register, prices)
    if not axes.kept3:
        return count_last(ending, axes, register, prices)
    if ending == leaves.LE_VL_UNALIGNED or ending == leaves.GT_VL_UNALIGNED:
        return count_nlast_unaligned(ending, axes, register, fixed, prices)
    return count_nlast_aligned(ending, axes, register, prices)
