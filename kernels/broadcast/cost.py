"""One Broadcast, from query to cycles."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, cdiv, settle
from tilewright.kernels.broadcast import leaves, limits
from tilewright.kernels.broadcast.counts import count_leaf
from tilewright.kernels.broadcast.instructions import Counts, Priced, counts, priced
from tilewright.kernels.broadcast.selector import branch_of, select_last, select_nlast
from tilewright.kernels.broadcast.shape import (
    MAX_LANES,
    drop_leading_unit,
    is_fixed,
    normalise,
    outline,
    register_for,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK


class BroadcastCost(NamedTuple):
    status: int
    branch: int
    helper_calls: int
    counts: Counts
    cycles: int


@formula
def refused(status: int) -> BroadcastCost:
    return BroadcastCost(status=status, branch=0, helper_calls=0, counts=counts(), cycles=0)


@formula
def row(branch: int, calls: int, head: int, leaf: Priced) -> BroadcastCost:
    return BroadcastCost(
        status=OK, branch=branch, helper_calls=calls, counts=leaf.counts, cycles=head + leaf.cycles
    )


@formula
def broadcast(
    element_bytes: int,
    src: Sequence[int],
    dst: Sequence[int],
    const_rank: int,
    scalar: bool,
    vf_head_cycles: int,
    prices: Sequence[int],
) -> BroadcastCost:
    head = vf_head_cycles
    if not 0 <= head <= limits.MAX_PRICE:
        return refused(limits.HEAD)
    if const_rank == ABSENT:
        const_rank = len(dst)
    status = limits.check_query(element_bytes, src, dst, const_rank)
    if status != OK:
        return refused(status)
    shapes = outline(src, dst)
    if not shapes.is_legal:
        return refused(limits.SHAPE)

    register = register_for(element_bytes)
    copies = not scalar and shapes.is_copy
    lanes = shapes.elements * (2 if register.is_b64 and not copies else 1)
    if lanes > MAX_LANES:
        return refused(limits.ELEMENTS)
    if scalar:
        fills = cdiv(lanes, register.lanes)
        return row(leaves.SCALAR, 1, head, priced(counts(scalar_duplicate=fills), 1, prices))
    if copies:
        return row(leaves.COPY, 1, head, priced(counts(data_copy=1), 1, prices))
    if not register.is_b64 and shapes.has_one_element:
        loops = cdiv(lanes, register.lanes)
        if loops > limits.MAX_UINT16:
            return refused(limits.DUPLICATE_LOOPS)
        call = counts(load_brc=1, store_aligned=loops, update_mask=loops)
        return row(leaves.DUPLICATE, 1, head, priced(call, 1, prices))

    if not register.is_b64:  # the device picks a side before it looks at the other axes
        settle(src[-1] == dst[-1])
    axes = normalise(src, dst, const_rank, register.is_b64)
    axes = drop_leading_unit(axes, const_rank, register.is_b64)
    status = limits.check_axes(axes)
    if status != OK:
        return refused(status)
    fixed = is_fixed(const_rank)
    ending = select_nlast(axes, register) if axes.kept3 else select_last(axes, register)
    branch = branch_of(axes.kept3, axes.rank, ending, fixed)
    return row(branch, axes.outer, head, count_leaf(ending, axes, register, fixed, prices))
